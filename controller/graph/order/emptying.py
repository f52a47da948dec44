"""Which of the contents of a Namespace or CRD are deleted in order, and which go with another."""

from collections.abc import Collection, Iterable, Sequence
from typing import TypeVar

from controller.graph.kinds import is_builtin
from controller.graph.order.ordering import Node
from controller.kube.objects import GroupKind, Meta, Resource

N = TypeVar("N", bound=Node)

# kube-controller-manager creates these again until their Namespace is terminating.
_IN_EVERY_NAMESPACE = {("ServiceAccount", "default"), ("ConfigMap", "kube-root-ca.crt")}
_ENDPOINTS, _SERVICE = GroupKind("", "Endpoints"), GroupKind("", "Service")


def deleted_directly(contents: Sequence[N], going: Collection[str]) -> list[N]:
    """Leaves out what a controller would create again, because what it belongs to is still there.

    `going` has the UIDs of the objects that go before their Namespace or CRD does.
    """
    services = {each.meta.key for each in contents if each.resource.group_kind == _SERVICE}
    return [
        each
        for each in contents
        if not is_in_every_namespace(each.resource, each.meta)
        and not (each.resource.group_kind == _ENDPOINTS and each.meta.key in services)
        and not _goes_with_its_owners(each.resource, each.meta, going)
    ]


def with_owners(uids: Iterable[str], objects: Sequence[Node]) -> set[str]:
    """These UIDs, and those of the objects whose deletion could take one of them along."""
    found = list(uids)
    owners = {each.meta.uid: each.meta.owner_references for each in objects} if found else {}
    for uid in found:
        found += (owner.uid for owner in owners.pop(uid, ()))
    return set(found)


def is_in_every_namespace(resource: Resource, meta: Meta) -> bool:
    return not resource.group and (resource.kind, meta.name) in _IN_EVERY_NAMESPACE


def _goes_with_its_owners(resource: Resource, meta: Meta, going: Collection[str]) -> bool:
    owners = meta.owner_references
    if not owners or not all(owner.uid in going for owner in owners):
        return False
    # A built-in owner may go after the operator that has to remove a custom resource's finalizer.
    needs_operator = bool(meta.finalizers) and not is_builtin(resource.group)
    groups = (GroupKind.of(owner.api_version, owner.kind).group for owner in owners)
    return not (needs_operator and any(map(is_builtin, groups)))
