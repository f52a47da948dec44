"""Which `when` expressions an admission rule can evaluate."""

import pytest

from controller.engine.actions import ACTIONS
from controller.policy.admission_when import obstacle
from controller.policy.policy import Policy
from tests.e2e.faults.shop import policy


def spec(**subject):
    plain = policy()
    return plain | {"guardAt": "Admission", "subject": plain["subject"] | subject}


def document(spec):
    head = {"apiVersion": "teardown.dev/v1alpha1", "kind": "TeardownPolicy"}
    return head | {"metadata": {"name": "test"}, "spec": spec}


@pytest.mark.parametrize(
    ("kind", "when", "cause"),
    [
        ("Shop", "subject.spec.a in (['b']) && has(subject.metadata.labels)", None),
        ("Shop", "has(subject.status.ready)", "subject.status.ready"),
        ("Shop", "'uid' in subject.metadata", "subject.metadata,"),
        ("Shop", "[subject].all(each, has(each.status))", "reads subject,"),
        ("Shop", "string(subject.spec.ratio) == '1'", "string()"),
        ("Service", "subject.spec.type == 'LoadBalancer'", None),
        ("Service", "subject.spec.clusterIP == ''", "subject.spec.clusterIP"),
    ],
)
def test_which_when_qualifies(kind, when, cause):
    api_version = "example.com/v1" if kind == "Shop" else "v1"
    compiled = Policy.parse(document(spec(apiVersion=api_version, kind=kind, when=when)), ACTIONS)
    assert cause in obstacle(compiled) if cause else obstacle(compiled) is None
