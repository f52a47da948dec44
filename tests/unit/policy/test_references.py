"""Which subjects a referrer names, and which it holds when its expression fails."""

import pytest

from controller.api import policy as api
from controller.kube import decoding
from controller.kube.objects import GroupKind, Resource
from controller.kube.resources import SECRETS
from controller.policy.faults import PolicyError
from controller.policy.references import References, Referrer

PODS = Resource("", "v1", "Pod", "pods", True)
ORDERS = Resource("example.com", "v1", "Order", "orders", True)
PULL_SECRETS = "object.spec.?imagePullSecrets.orValue([]).map(s, s.?name.orValue(''))"
ENV = """(object.spec.containers + object.spec.?initContainers.orValue([])).map(c,
    c.?env.orValue([]).map(e, e.?valueFrom.?secretKeyRef.?name.orValue(''))).flatten()"""


def named_by(resource, spec, *sources):
    entries = [
        Referrer.of(
            api.ReferrerSpec(resource.api_version, resource.kind, source), 0, SECRETS.group_kind
        )
        for source in sources
    ]
    references = References.of(resource, entries, SECRETS)
    document = {"metadata": {"namespace": "own", "name": "x"}, "spec": spec}
    return {"/".join(key) for key in references.index(decoding.meta_of(document, [references]))}


@pytest.mark.parametrize("source", [None, PULL_SECRETS])
def test_a_slash_in_a_pull_secret_does_not_reach_another_namespace(source):
    spec = {"imagePullSecrets": [{"name": "parts/db"}, {"name": "pull"}]}
    assert named_by(PODS, spec, source) == {"own/pull"}


def test_a_result_can_still_name_another_namespace():
    assert named_by(ORDERS, {"uses": ["parts/db", "b"]}, "object.spec.uses") == {
        "parts/db",
        "own/b",
    }
    spec = {"containers": [{"env": [{"value": "parts/db"}]}]}
    assert named_by(PODS, spec, "object.spec.containers[0].env[0].value") == {"parts/db"}
    spec = {"imagePullSecrets": [{"name": "db"}]}
    assert named_by(PODS, spec, PULL_SECRETS + ".map(n, 'parts/' + n)") == {"parts/db"}


def test_a_pod_with_8000_variables_is_read_whole():
    variables = [{"valueFrom": {"secretKeyRef": {"name": f"key-{n}"}}} for n in range(8_000)]
    spec, expected = {"containers": [{"env": variables}]}, {f"own/key-{n}" for n in range(8_000)}
    assert named_by(PODS, spec, None) == named_by(PODS, spec, ENV) == expected


def test_a_pod_with_too_many_variables_holds_at_most_its_own_namespace():
    variable = {"name": "parts/db", "valueFrom": {"secretKeyRef": {"name": "key"}}}
    spec = {"containers": [{"env": [variable] * 10_001}]}
    assert named_by(PODS, spec, None) == {"own/key"}
    assert named_by(PODS, spec, ENV) == {"own/"}


@pytest.mark.parametrize(
    ("source", "spec", "held"),
    [
        ("object.spec.uses", {"image": "library/nginx"}, {"own/"}),
        ("object.spec.uses", {"uses": [7, "parts/db"]}, {"own/", "parts/"}),
        ("object.spec['example.com/uses']", {}, {"own/"}),
        ("object.metadata.namespace + '/' + object.spec.name", {}, {"own/"}),
        ("object.spec.namespace + '/' + object.spec.name", {}, {"/"}),
        ("['parts/db'] + object.spec.more", {}, {"/"}),
    ],
)
def test_a_failed_referrer_holds_the_namespaces_that_it_could_name(source, spec, held):
    assert named_by(ORDERS, spec, source) == held


def test_one_failed_entry_does_not_hide_what_another_names():
    assert named_by(ORDERS, {}, "object.spec.uses", "'parts/db'") == {"own/", "parts/db"}


def test_references_are_required_where_the_table_has_none():
    with pytest.raises(PolicyError, match=r"inUseBy\[2\].references: .*from Pod to Shop.example"):
        Referrer.of(api.ReferrerSpec("v1", "Pod"), 2, GroupKind("example.com", "Shop"))
