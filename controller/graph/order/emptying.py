"""Which of the contents of a Namespace or CRD are deleted in order, and which go with another."""

from collections.abc import Collection, Sequence
from typing import TypeVar

from controller.graph.kinds import IN_EVERY_NAMESPACE, is_builtin, runs_pods
from controller.graph.objects import ObjectGraph
from controller.graph.order.ordering import Node
from controller.graph.relations import ownership
from controller.graph.relations.deleted_with import HOLDER_KINDS, deleters_of
from controller.kube.item import Item
from controller.kube.objects import Meta, Resource

N = TypeVar("N", bound=Node)

# The label is new in Kubernetes 1.33. Endpoints have no owner, whoever made them.
_SET_BY_ENDPOINTS_CONTROLLER = {
    "endpoints.kubernetes.io/managed-by",
    "endpoints.kubernetes.io/last-change-trigger-time",
}


def deleted_directly(contents: Sequence[N], going: Collection[str]) -> list[N]:
    """Leaves out what a controller would create again, because what it belongs to is still there.

    `going` has the UIDs of the objects that go before their Namespace or CRD does.
    """
    holders = (each for each in contents if each.resource.group_kind in HOLDER_KINDS)
    graph = ObjectGraph.of(Item(each.resource, each.meta) for each in holders)
    return [
        each
        for each in contents
        if not is_in_every_namespace(each.resource, each.meta)
        and not deleters_of(graph, Item(each.resource, each.meta))
        and not _goes_with_its_owners(each.resource, each.meta, going)
    ]


def is_in_every_namespace(resource: Resource, meta: Meta) -> bool:
    return not resource.group and (resource.kind, meta.name) in IN_EVERY_NAMESPACE


def is_generated(resource: Resource, meta: Meta) -> bool:
    """Whether a controller made the object as a matter of course, so that no person chose it."""
    return (
        is_in_every_namespace(resource, meta)
        or ownership.is_made_by_controller(resource.group_kind, meta)
        or not _SET_BY_ENDPOINTS_CONTROLLER.isdisjoint(
            (*meta.labels, *meta.annotations) if resource.kind == "Endpoints" else ()
        )
    )


def _goes_with_its_owners(resource: Resource, meta: Meta, going: Collection[str]) -> bool:
    if not ownership.has_only_owners(meta, going):
        return False
    # Pods must stop before their Services and Secrets go, and an owner such as a ConfigMap is
    # deleted at the same time as those.
    if runs_pods(resource.group_kind) and not ownership.controller_of(meta):
        kinds = map(ownership.kind_of, ownership.references(meta))
        if any(is_builtin(kind.group) and not runs_pods(kind) for kind in kinds):
            return False
    # A built-in owner may go after the operator that has to remove a custom resource's finalizer.
    needs_operator = bool(meta.finalizers) and not is_builtin(resource.group)
    return not (needs_operator and ownership.builtin_owner_uids(meta))
