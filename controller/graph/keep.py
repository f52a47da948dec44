"""The marks that keep an object from being deleted. `spare.py` says what has to stay with it."""

from collections.abc import Sequence

from controller.graph.locks import outlives_its_holders, why_locked
from controller.graph.order.emptying import with_owners
from controller.graph.order.ordering import Node
from controller.kube.objects import CRD, NAMESPACE, GroupKind, Meta, ObjectRef

_MARKS = {
    "teardown.dev/keep": "true",
    "helm.sh/resource-policy": "keep",
    "cli-utils.sigs.k8s.io/on-remove": "keep",
    "client.lifecycle.config.k8s.io/deletion": "detach",
    "kustomize.toolkit.fluxcd.io/prune": "disabled",
    "kapp.k14s.io/delete-strategy": "orphan",
}
_ARGO_OPTIONS = "argocd.argoproj.io/sync-options"
_ARGO_KEEP = "Delete=false"
# The NamespaceLifecycle admission plugin and the PriorityClass registry refuse these DELETEs with
# a 403, whatever the caller's rights.
UNDELETABLE = frozenset(
    {
        ObjectRef(*NAMESPACE, "", "default"),
        ObjectRef(*NAMESPACE, "", "kube-public"),
        ObjectRef(*NAMESPACE, "", "kube-system"),
        ObjectRef("scheduling.k8s.io", "PriorityClass", "", "system-cluster-critical"),
        ObjectRef("scheduling.k8s.io", "PriorityClass", "", "system-node-critical"),
    }
)


def keep_mark(meta: Meta, kind: GroupKind | None = None) -> str | None:
    """The annotation or label that spares an object, as `key: value`, or else its lock.

    Case and surrounding spaces are ignored: whoever wrote `Keep` meant to keep it. Without `kind`,
    a lock label that an operator has copied to a Pod counts as a lock.
    """
    if meta.raw_labels and (lock := why_locked(meta, kind)):
        return lock
    return mark_of_a_tool(meta)


def mark_of_a_tool(meta: Meta) -> str | None:
    """A keep mark other than a lock."""
    for marks in (meta.raw_annotations, meta.raw_labels):
        if not marks:
            continue
        for key, value in _MARKS.items():
            if key in marks and marks[key].strip().lower() == value:
                return f"{key}: {value}"
        if (options := marks.get(_ARGO_OPTIONS)) and any(
            option.strip().lower() == _ARGO_KEEP.lower() for option in options.split(",")
        ):
            return f"{_ARGO_OPTIONS}: {_ARGO_KEEP}"
    return None


def kept(
    objects: Sequence[Node], dependents: Sequence[Node] = (), staying: Sequence[Node] = ()
) -> dict[int, str]:
    """The reason for keeping each object that is kept, by its index.

    The owners of each protected object among `dependents` are kept too. Only `teardown protect`
    marks owners, and the deletion of one that is not marked would wait for ever, or strand it.

    So is a Namespace or CRD that contains a kept object, or one of `staying`. It has neither a
    Namespace nor a CRD of its own, so one pass finds them all.
    """
    marks = (keep_mark(node.meta, node.resource.group_kind) for node in objects)
    reasons = {index: mark for index, mark in enumerate(marks) if mark}
    protected = (
        each for each in dependents if each.meta.raw_labels and outlives_its_holders(each.meta)
    )
    if owners := with_owners((each.meta.uid for each in protected), dependents):
        for index, node in enumerate(objects):
            if node.meta.uid in owners:
                reasons.setdefault(index, "it owns a protected object")
    contents: dict[ObjectRef, ObjectRef] = {}
    for node in (*(objects[index] for index in reasons), *staying):
        for container in (
            ObjectRef(*NAMESPACE, "", node.ref.namespace),
            ObjectRef(*CRD, "", str(node.resource)),
        ):
            contents[container] = min(node.ref, contents.get(container, node.ref))
    for index, node in enumerate(objects):
        if node.ref in UNDELETABLE:
            reasons[index] = "the API server does not allow this object to be deleted"
        elif index not in reasons and (inside := contents.get(node.ref)):
            reasons[index] = f"deleting it would delete {inside}, which is kept"
    return reasons
