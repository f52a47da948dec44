"""What must stay so that a kept object does.

An object is kept if it has a keep mark or a lock, or if the API server never lets it be deleted.
Kubernetes ignores keep marks, so whatever would take such an object along has to stay as well.
"""

from collections.abc import Iterable, Sequence

from controller.graph.cascade import Cascade, DeleteRequest, cascade
from controller.graph.edges import Edge
from controller.graph.keep import UNDELETABLE, keep_mark, mark_of_a_tool
from controller.graph.locks import outlives_its_holders
from controller.graph.objects import ObjectGraph
from controller.graph.order.emptying import is_generated
from controller.graph.order.ordering import Node
from controller.graph.relations import containment, ownership
from controller.graph.relations.deleted_with import claim_with_its_data, deleters_of
from controller.kube.item import Item
from controller.kube.objects import (
    CONTROLLER_REVISION,
    ENDPOINT_SLICE,
    ENDPOINTS,
    JOB,
    POD,
    REPLICA_SET,
)

# Their controllers copy labels or annotations to these, and do not always take them off again.
_GET_COPIES = frozenset({POD, REPLICA_SET, CONTROLLER_REVISION, JOB, ENDPOINTS, ENDPOINT_SLICE})


def why_kept(item: Node) -> str | None:
    """Why no DELETE is sent for the object itself."""
    if item.ref in UNDELETABLE:
        return "the API server does not allow this object to be deleted"
    mark = keep_mark(item.meta, item.resource.group_kind)
    if mark and not keeps_its_holders(item):
        return f"{mark}, but only by a label, so it goes when its owner or Namespace does"
    return mark


def keeps_its_holders(item: Node) -> bool:
    """Whether whatever would take the object along has to stay.

    A lock label that `teardown protect` has not confirmed on an object with a controller owner may
    be an operator's copy. The admission rule lets such an object go along, and so does this.
    """
    meta = item.meta
    is_locked = bool(meta.raw_labels) and outlives_its_holders(meta)
    return is_locked or bool(mark_of_a_tool(meta)) or item.ref in UNDELETABLE


def kept_along(deletion: Cascade) -> list[Item]:
    """The kept objects that would go without being requested, except for a mark that is a copy."""

    def is_copy(item: Item) -> bool:
        gets_copies = item.resource.group_kind in _GET_COPIES
        is_locked = outlives_its_holders(item.meta)
        return gets_copies and not is_locked and is_generated(item.resource, item.meta)

    along = (item for item in deletion.items if item.meta.uid not in deletion.requested)
    kept = (i for i in along if keeps_its_holders(i) and not (i.meta.terminating or is_copy(i)))
    return sorted(kept, key=lambda item: item.ref)


def spare(deletion: Cascade, also_kept: Iterable[Item] = ()) -> dict[str, str]:
    """By UID, the requests that must not be sent, each with the reason.

    `also_kept` are objects that the caller keeps for reasons of its own.
    """
    reasons = {i.meta.uid: reason for i in deletion.items if (reason := why_kept(i))}
    kept = [item for uid in reasons if keeps_its_holders(item := deletion.going[uid].item)]
    followed = {item.meta.uid for item in kept}
    kept += (item for item in also_kept if deletion.goes(item))
    pending = [(item, item) for item in sorted(kept, key=lambda item: item.ref)]
    for item, origin in pending:
        for edge in deletion.causes.get(item.meta.uid, ()):
            if (holder := edge.dependency).meta.uid not in followed:
                followed.add(holder.meta.uid)
                reasons[holder.meta.uid] = f"deleting it would delete {origin.ref}, which is kept"
                pending.append((holder, origin))
    return {uid: reason for uid, reason in reasons.items() if uid in deletion.requested}


def spare_holders(
    graph: ObjectGraph,
    requests: Iterable[DeleteRequest],
    kept: Sequence[Item],
    *,
    other_owners_stay: bool = False,
) -> dict[str, str]:
    """What `spare` says of the requests that could take one of `kept` along.

    It works upwards from those few objects, so the other requests cost nothing. Teardowns run side
    by side, so by default it counts on no other owner to stay.
    """
    above = {edge.dependency.meta.uid for item in kept for edge in holders(graph, item)}
    risky = (each for each in requests if each.item.meta.uid in above)
    return spare(cascade(graph, risky, other_owners_stay=other_owners_stay), kept)


def holders(graph: ObjectGraph, item: Item, *, to_lock: bool = False) -> list[Edge]:
    """One edge to each object whose deletion could take this one along, the nearest first.

    A lock lasts, so `to_lock` adds every claim that could come to destroy a volume's data. It
    leaves out a Pod's Node, since a lock would not keep the machine, and would stop the autoscaler.
    """
    found: list[Edge] = []
    seen, pending = {item.meta.uid}, [item]
    for each in pending:
        for edge in (
            *(ownership.owner_edge(each, owner) for owner in ownership.owners(graph, each)),
            *deleters_of(graph, each, only_proven=to_lock),
            *(claim_with_its_data(graph, each) if to_lock else ()),
            *(containment.container_edge(each, c) for c in containment.containers(graph, each)),
        ):
            if edge.dependency.meta.uid not in seen:
                seen.add(edge.dependency.meta.uid)
                found.append(edge)
                pending.append(edge.dependency)
    return found
