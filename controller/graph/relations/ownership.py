"""Owners and dependents, by the rules of Kubernetes' garbage collector.

No other module reads an object's ownerReferences.
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator

import msgspec

from controller.graph.edges import Edge, Relation
from controller.graph.kinds import is_builtin
from controller.graph.objects import ObjectGraph
from controller.kube.item import Item
from controller.kube.objects import (
    CLAIM,
    CONTROLLER_REVISION,
    ENDPOINT_SLICE,
    JOB,
    POD,
    REPLICA_SET,
    SECRET,
    GroupKind,
    Json,
    Meta,
    ObjectRef,
    OwnerReference,
)

FOREGROUND_FINALIZER, ORPHAN_FINALIZER = "foregroundDeletion", "orphan"
# For each kind, the kinds of built-in controller that make it.
_MADE_BY = {
    REPLICA_SET: ("Deployment",),
    CONTROLLER_REVISION: ("StatefulSet", "DaemonSet"),
    JOB: ("CronJob",),
    ENDPOINT_SLICE: ("Service", "Endpoints"),
    CLAIM: ("Pod",),
}


def controller_of(meta: Meta) -> OwnerReference | None:
    """The owner that manages the object, and would create it again."""
    return next((each for each in meta.owner_references if each.controller), None)


def is_made_by_controller(kind: GroupKind, meta: Meta) -> bool:
    """Whether its controller would make a second one beside a copy of it.

    That is not true of an operator's other objects, which may hold what it cannot make again.
    """
    if not (owner := controller_of(meta)):
        return False
    if kind == JOB and meta.annotations.get("cronjob.kubernetes.io/instantiate") == "manual":
        return False  # `kubectl create job --from` names the CronJob as the controller.
    has_random_name = bool(meta.generate_name) and kind not in (CLAIM, SECRET)
    return kind == POD or has_random_name or owner.kind in _MADE_BY.get(kind, ())


def owner_uids(meta: Meta) -> set[str]:
    return {each.uid for each in meta.owner_references}


def builtin_owner_uids(meta: Meta) -> set[str]:
    return {each.uid for each in meta.owner_references if is_builtin(kind_of(each).group)}


def references(
    meta: Meta, where: Callable[[OwnerReference], bool] = lambda _: True
) -> list[OwnerReference]:
    """For code that writes references, or picks out our own. It must not follow them."""
    return [each for each in meta.owner_references if where(each)]


def has_only_owners(meta: Meta, uids: Collection[str]) -> bool:
    """Whether the object has owners, and none but these."""
    return bool(meta.owner_references) and all(each.uid in uids for each in meta.owner_references)


def with_owners(uids: Iterable[str], objects: Iterable[Meta]) -> set[str]:
    """These UIDs, and those of their owners, and so on for as far as `objects` go."""
    found = list(uids)
    owners_of = {each.uid: each.owner_references for each in objects} if found else {}
    for uid in found:
        found += (owner.uid for owner in owners_of.pop(uid, ()))
    return set(found)


def blocked_owners(meta: Meta) -> list[OwnerReference]:
    """The owners whose foreground deletion waits for the object."""
    return [each for each in meta.owner_references if each.block_owner_deletion]


def kind_of(reference: OwnerReference) -> GroupKind:
    return GroupKind.of(reference.api_version, reference.kind)


def owner_edge(dependent: Item, owner: Item) -> Edge:
    return Edge(dependent, Relation.OWNED_BY, owner, f"owned by {owner.ref}")


def dependents(graph: ObjectGraph, owner: Item) -> list[Item]:
    """What the object owns. A namespaced object can own only what is in its namespace."""
    return _by_owner(graph, owner.meta.namespace).get(owner.meta.uid, [])


def dependents_in_any_scope(graph: ObjectGraph, owner: Item) -> list[Item]:
    """What names the object as its owner. In a foreground or an orphaning deletion the collector
    goes by UID alone, so it also waits for a dependent in the wrong scope."""

    def cluster_scoped() -> dict[str, list[Item]]:
        kinds = [k for k, r in graph.resources.items() if r.can_linger and not r.namespaced]
        return _index_by_owner(item for kind in kinds for item in graph.objects(kind))

    uid, found = owner.meta.uid, dependents(graph, owner)
    if owner.meta.namespace:
        found = found + graph.cached("cluster-scoped dependents", cluster_scoped).get(uid, [])
    # Listing the whole cluster is slow, and is needed only if nothing is found nearby.
    return found if found or graph.is_lacking else _by_owner(graph, "").get(uid, [])


def blocks_owner(meta: Meta, owner_uid: str) -> bool:
    """Whether a foreground deletion of that owner waits for this object."""
    return any(e.uid == owner_uid and e.block_owner_deletion for e in meta.owner_references)


def unblocking_patch(meta: Meta, owner_uid: str) -> list[Json]:
    """The JSON patch after which a foreground deletion of that owner does not wait for it."""
    operations: list[Json] = []
    for position, reference in enumerate(meta.owner_references):
        if reference.uid == owner_uid:
            path = f"/metadata/ownerReferences/{position}"
            operations.append({"op": "test", "path": f"{path}/uid", "value": owner_uid})
            operations.append({"op": "add", "path": f"{path}/blockOwnerDeletion", "value": False})
    return operations


def orphaning_patch(meta: Meta, owner_uid: str) -> Json:
    """The merge patch that takes one owner off the object, as the collector does to orphan it."""
    others = [each for each in meta.owner_references if each.uid != owner_uid]
    return {"metadata": {"ownerReferences": msgspec.to_builtins(others)}}


def owners(graph: ObjectGraph, item: Item) -> list[Item]:
    """Those of the object's owners that exist, and could be read."""
    found = (_owner(graph, item, each) for each in item.meta.owner_references)
    return [owner for owner in found if owner]


def owner_chain(graph: ObjectGraph, item: Item) -> list[Item]:
    """The object's controller or first owner, that one's, and so on. The last is what somebody
    deployed. An owner that cannot be read ends the chain, with only its name and UID."""
    chain = [item]
    while listed := chain[-1].meta.owner_references:
        reference = controller_of(chain[-1].meta) or listed[0]
        ref = _locate(graph, chain[-1], reference)
        # A Node owns its static Pods, but is not what anybody deployed.
        if not ref or ref.group_kind == ("", "Node"):
            break
        owner = _owner(graph, chain[-1], reference)
        if not owner and not graph.is_known(ref):
            owner = _stand_in(graph, ref, reference)
        if not owner or any(each.meta.uid == reference.uid for each in chain):
            break
        chain.append(owner)
    return chain[1:]


def is_collected(graph: ObjectGraph, item: Item, is_going: Callable[[str], bool]) -> bool:
    """Whether the object would have no owner left, if those went whose UIDs `is_going` accepts.

    The collector never deletes an object that has an owner which it cannot look up.
    """

    def is_lost(reference: OwnerReference) -> bool:
        ref = _locate(graph, item, reference)
        return bool(ref and (is_going(reference.uid) or _is_gone(graph, ref, reference)))

    listed = item.meta.owner_references
    return bool(listed) and all([*map(is_lost, listed)])


def missing_owners(graph: ObjectGraph, item: Item) -> Iterator[Item]:
    """The owners that the object names and that are gone, each with only its name and UID."""
    for reference in item.meta.owner_references:
        if (ref := _locate(graph, item, reference)) and _is_gone(graph, ref, reference):
            yield _stand_in(graph, ref, reference)


def _by_owner(graph: ObjectGraph, namespace: str) -> dict[str, list[Item]]:
    return graph.cached(
        ("dependents", namespace), lambda: _index_by_owner(graph.everything(namespace))
    )


def _index_by_owner(items: Iterable[Item]) -> dict[str, list[Item]]:
    by_owner = defaultdict(list)
    for item in items:
        for reference in item.meta.owner_references:
            by_owner[reference.uid].append(item)
    return by_owner


def _locate(graph: ObjectGraph, item: Item, reference: OwnerReference) -> ObjectRef | None:
    """Where the collector looks for an owner. It cannot look for one whose kind is not served, or
    for a namespaced owner of a cluster-scoped object."""
    resource = graph.resources.get(kind_of(reference))
    if not resource or (resource.namespaced and not item.meta.namespace):
        return None
    return resource.ref(item.meta.namespace if resource.namespaced else "", reference.name)


def _owner(graph: ObjectGraph, item: Item, reference: OwnerReference) -> Item | None:
    ref = _locate(graph, item, reference)
    found = graph.get(ref) if ref else None
    return found if found and found.meta.uid == reference.uid else None


def _is_gone(graph: ObjectGraph, ref: ObjectRef, reference: OwnerReference) -> bool:
    found = graph.get(ref)
    return found.meta.uid != reference.uid if found else graph.is_known(ref)


def _stand_in(graph: ObjectGraph, ref: ObjectRef, reference: OwnerReference) -> Item:
    return Item(graph.resources[ref.group_kind], Meta(ref.name, ref.namespace, reference.uid))
