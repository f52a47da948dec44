"""Reading a ResourceTracker with no cluster."""

import pytest

from controller.policy.faults import InvalidPolicyError
from controller.policy.tracker import needs, parse
from tests.e2e.trackers.trackers import labelled

TARGET = {"apiVersion": "example.com/v1", "kind": "Gateway", "namespace": "edge", "name": "shared"}
MERGE = {"spec": {"a": 1}}


def tracker(**spec):
    return parse({"metadata": {"name": "a.b"}, "spec": spec})


@pytest.mark.parametrize(
    ("change", "field", "cause"),
    [
        ({"target": TARGET | {"apiVersion": "v1", "kind": "Secret"}}, ".target", "a Secret"),
        ({"target": TARGET | {"name": "a/b"}}, ".target.name", "'/'"),
        ({"merge": None}, "", "give merge or add"),
        ({"merge": {"metadata": {"finalizers": []}}}, ".merge", "finalizer"),
        ({"add": [{"path": "/metadata/finalizers", "item": "a"}]}, ".add[0].path", "finalizer"),
        ({"add": [{"path": "spec", "item": "a"}]}, ".add[0].path", "starts with '/'"),
        ({"remove": []}, ".remove", "no such field"),
    ],
)
def test_a_faulty_change_is_refused_with_its_field(change, field, cause):
    with pytest.raises(InvalidPolicyError, match=cause) as caught:
        tracker(changes=[{"target": TARGET, "merge": MERGE} | change])
    assert caught.value.field == f"spec.changes[0]{field}"


def test_every_faulty_selection_is_reported():
    other_version = labelled(kind="Shop", apiVersion="example.com/v2")
    adopt = [{"inventory": {"entries": "[]"}}, labelled(kind="Shop"), other_version]
    with pytest.raises(InvalidPolicyError) as caught:
        tracker(adopt=adopt)
    fields = [fault.field for fault in caught.value.faults]
    assert fields == ["spec.adopt[0].inventory", "spec.adopt[2].apiVersion"]


def test_a_tracker_with_no_spec_needs_nothing():
    assert not list(needs(parse({"metadata": {"name": "bare"}})))


def test_with_an_account_the_controller_needs_only_to_impersonate():
    parsed = tracker(
        adopt=[labelled()],
        changes=[{"target": TARGET, "merge": MERGE}],
        serviceAccount={"namespace": "team", "name": "installer"},
    )
    assert [(n.kind.kind.kind, n.verbs[-1], n.name, n.by_account) for n in needs(parsed)] == [
        ("ServiceAccount", "impersonate", "installer", False),
        ("ConfigMap", "delete", "", True),
        ("Gateway", "patch", "shared", True),
    ]
