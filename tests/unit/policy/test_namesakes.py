"""Which selections a subject shares with one of the same name in another namespace."""

import pytest

from controller.engine.actions import ACTIONS
from controller.policy.namesakes import namesake_warnings
from controller.policy.policy import Policy

NAME, NAMESPACE = "${subject.metadata.name}", "${subject.metadata.namespace}"
MAPS = {"apiVersion": "v1", "kind": "ConfigMap"}
EVERYWHERE = MAPS | {"allNamespaces": True}
ROLES = {"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "ClusterRole"}
SAME_NAME = "object.metadata.name == subject.metadata.name"
INVENTORY = {"inventory": {"entries": "object.spec.parts"}}
NOT_OWN = {"key": "namespace", "operator": "NotIn", "values": [NAMESPACE]}


def labels(**values):
    return {"labelSelector": {"matchLabels": values}}


def guest(**secret):
    return {"clusters": {"guest": {"kubeconfigSecret": {"name": NAME, **secret}}}}


def warnings(selection, action="delete", options=None, step=None, subject=None, **spec):
    subject = {"apiVersion": "example.com/v1", "kind": "Shop"} | (subject or {})
    steps = [{"name": "a", action: {"objects": [selection], **(options or {})}, **(step or {})}]
    document = {"metadata": {"name": "test"}, "spec": {"subject": subject, "steps": steps, **spec}}
    scopes = {"Shop": True, "ConfigMap": True, "ClusterRole": False, "Region": False}
    return namesake_warnings(Policy.parse(document, ACTIONS), lambda kind: scopes.get(kind.kind))


@pytest.mark.parametrize(
    "selection",
    [
        EVERYWHERE | labels(shop=NAME),
        EVERYWHERE | {"where": SAME_NAME},
        EVERYWHERE | {"where": f"{SAME_NAME} && object.data.of != subject.metadata.namespace"},
        EVERYWHERE | {"name": NAME, "labelSelector": {"matchExpressions": [NOT_OWN]}},
        MAPS | {"namespace": "data", "name": "${subject.spec.map}"},
        MAPS | {"namespace": NAME, "all": True},
        ROLES | {"name": NAME},
        ROLES | {"name": "shared"},
        INVENTORY,
        INVENTORY | {"where": SAME_NAME},
    ],
)
def test_a_selection_that_a_namesake_shares_is_warned_of(selection):
    (warning,) = warnings(selection)

    assert warning.field.startswith("spec.steps[0].delete.objects[0]")
    assert "subject.metadata.namespace" in warning.cause
    assert not warnings(selection, subject={"kind": "Region"})
    assert not warnings(selection, subject={"when": "subject.metadata.namespace == 'a'"})
    assert warnings(selection, subject={"when": "subject.metadata.namespace != 'a'"})


@pytest.mark.parametrize(
    "selection",
    [
        MAPS | {"name": NAME},
        MAPS | {"namespace": f"{NAMESPACE}-data", "name": NAME},
        EVERYWHERE | labels(shop=NAME, namespace=NAMESPACE),
        ROLES | labels(shop="${subject.metadata.uid}"),
        ROLES | {"name": f"{NAME}.{NAMESPACE}"},
        INVENTORY | {"where": "object.metadata.namespace == subject.metadata.namespace"},
    ],
)
def test_a_selection_that_is_tied_to_the_subject_is_not_warned_of(selection):
    assert not warnings(selection)


def test_an_inventory_is_confined_by_an_account_that_differs_by_namespace():
    assert not warnings(INVENTORY, serviceAccount={"name": "cleaner"})
    assert warnings(INVENTORY, serviceAccount={"name": NAME, "namespace": "shared"})


def test_a_guest_is_shared_if_its_kubeconfig_is():
    everything, step = EVERYWHERE | {"all": True}, {"cluster": "guest"}

    assert not warnings(everything, step=step, **guest())
    assert warnings(everything, step=step, **guest(namespace="clusters"))


def test_a_shared_object_may_be_waited_for_or_lose_the_subjects_own_part():
    shared = ROLES | {"name": "shared"}

    assert not warnings(shared, "waitFor")
    assert not warnings(shared, "patch", {"remove": [{"path": f"/metadata/labels/{NAMESPACE}"}]})
    assert warnings(shared, "patch", {"remove": [{"path": f"/metadata/labels/{NAME}"}]})
    assert warnings(shared, "freeze")
    assert warnings(ROLES | {"name": NAME}, "waitFor")


def test_a_warning_says_when_the_subjects_scope_is_not_known():
    (warning,) = warnings(ROLES | {"name": NAME}, subject={"kind": "Widget"})

    assert warning.cause.startswith("if Widget is namespaced")
