"""What a record keeps of a subject that was never guarded."""

import pytest

from controller.engine.actions import ACTIONS
from controller.kube.objects import Meta
from controller.kube.resources import SECRETS
from controller.policy import last_state
from controller.policy.policy import Policy
from tests.e2e.faults.shop import policy

SECRET = {
    "metadata": {"name": "a", "uid": "1", "annotations": {"team": "blue", "copy": "VALUE"}},
    "type": "Opaque",
    "data": {"key": "VALUE"},
}


def reading(expression):
    spec = policy() | {"subject": {"apiVersion": "v1", "kind": "Secret"}}
    spec["steps"][0]["when"] = f"size({expression}) > 0"
    return Policy.parse({"metadata": {"name": "test"}, "spec": spec}, ACTIONS)


@pytest.mark.parametrize(
    ("expression", "is_kept"),
    [
        ("subject.type", True),
        ("subject.metadata.labels", True),
        ("subject.metadata.annotations['team']", True),
        ("subject.metadata.annotations", False),
        ("subject.metadata", False),
        ("subject.data.key", False),
        ("subject", False),
    ],
)
def test_what_could_be_a_secrets_value_stays_in_memory(expression, is_kept):
    compiled = reading(expression)
    in_memory = last_state.capture(compiled, SECRETS, SECRET)
    stored = last_state.for_record(in_memory, is_secret=True)
    assert not last_state.lacking(in_memory, compiled)
    assert "VALUE" not in str(stored)
    assert last_state.lacking(stored, compiled) == ([] if is_kept else [expression])


def test_a_field_that_was_not_kept_does_not_pass_for_unset():
    state = last_state.capture(reading("subject.spec.a"), SECRETS, SECRET)
    assert not last_state.lacking(state, reading("subject.spec.a.b"))
    assert last_state.lacking(state, reading("subject.spec")) == ["subject.spec"]

    large = last_state.capture(reading("subject.spec"), SECRETS, SECRET | {"spec": "x" * 200_000})
    stored = last_state.for_record(large, is_secret=False)
    assert stored.object["metadata"] == {"name": "a", "uid": "1"}
    assert last_state.lacking(stored, reading("subject.spec")) == ["subject.spec"]


@pytest.mark.parametrize(
    ("second", "version", "is_reinstalled"),
    [(0, "10", False), (0, "30", False), (1, "10", False), (1, "30", True), (2, "30", True)],
)
def test_a_crd_that_is_replaced_within_a_second_is_noticed(second, version, is_reinstalled):
    """The controller may see the deletion only after the CRD is back."""
    at = "2030-01-01T00:00:0{}Z".format
    subject = Meta(resource_version="20", creation_timestamp=at(1), deletion_timestamp=at(3))
    crd = Meta(resource_version=version, creation_timestamp=at(second))
    assert last_state.is_reinstalled(crd, subject) is is_reinstalled
