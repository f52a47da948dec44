"""Blank and misspelt fields that the API server lets through."""

import json

import pytest

from controller.engine.actions import ACTIONS
from controller.policy import tracker
from controller.policy.faults import PolicyError
from controller.policy.policy import Policy
from tests.e2e.trackers.trackers import labelled
from tests.support.policies import delete, owned, spec

LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"


def document(body, kind="TeardownPolicy", name="test"):
    head = {"apiVersion": "teardown.dev/v1alpha1", "kind": kind}
    return head | {"metadata": {"name": name}, "spec": body}


def parse(doc):
    return Policy.parse(doc, ACTIONS) if doc["kind"] == "TeardownPolicy" else tracker.parse(doc)


def blank_label(**fields):
    return owned(labelSelector={"matchLabels": {"tier": "db", "app": None}}, **fields)


WIDENED = [
    (document(spec(delete("a", blank_label()))), "app"),
    (document(spec(delete("a", owned() | {"where": None}))), "where"),
    (document(spec(delete("a", owned() | {"name": None}))), "name"),
    (document(spec(delete("a", owned(wehre="false")))), "wehre"),
    (document(spec(delete("a", owned(wehre="false"), when=None))), "when"),
    (document(spec(subject={"labelSelector": None})), "labelSelector"),
    (document(spec(mode=None)), "mode"),
    (document(spec(serviceAccount=None)), "serviceAccount"),
    (document(spec(limits={"objects": None})), "objects"),
    (document(spec(pasued=True)), "pasued"),
    (document({"adopt": [blank_label(namespace="a")]}, "ResourceTracker"), "app"),
    (document({"adopt": [labelled(wehre="false")]}, "ResourceTracker"), "wehre"),
    (document({"serviceAccount": None}, "ResourceTracker"), "serviceAccount"),
]


@pytest.mark.parametrize(("doc", "field"), WIDENED)
def test_the_controller_refuses_what_gets_past_the_server(doc, field):
    with pytest.raises(PolicyError) as caught:
        parse(doc)
    assert any(fault.field.endswith(f".{field}") for fault in caught.value.faults)


def test_a_value_patched_in_replaces_the_blank_that_was_applied():
    stored = as_kubectl_applies(document(spec(subject={"when": None})))
    stored["spec"]["subject"]["when"] = "false"

    assert parse(stored).when.source == "false"


def test_a_field_that_is_both_misspelt_and_blank_is_missed():
    stored = as_kubectl_applies(document(spec(delete("a", owned() | {"wehre": None}))))

    with pytest.raises(PolicyError, match="wehre: no such field"):
        parse(stored)


def test_a_selector_that_kubectl_dropped_whole_is_missed():
    stored = as_kubectl_applies(document(spec(subject={"labelSelector": {"matchLabels": None}})))
    del stored["spec"]["subject"]["labelSelector"]

    with pytest.raises(PolicyError, match=r"subject\.labelSelector\.matchLabels: .* blank"):
        parse(stored)


def as_kubectl_applies(doc):
    """What client-side apply sends: the object without its nulls, and a copy that has them."""
    sent = json.loads(
        json.dumps(doc), object_hook=lambda o: {k: v for k, v in o.items() if v is not None}
    )
    sent["metadata"]["annotations"] = {LAST_APPLIED: json.dumps(doc)}
    return sent


def fields(value, path=()):
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield (*path, key)
            yield from fields(value[key], (*path, key))
