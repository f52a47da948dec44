"""What must stay so that a kept object does.

An object is kept if it has a keep mark or a lock, or if the API server never lets it be deleted.
Kubernetes ignores keep marks, so whatever would take such an object along has to stay as well.
"""

from collections.abc import Iterable

from controller.graph.cascade import Cascade
from controller.graph.edges import Edge
from controller.graph.keep import UNDELETABLE, keep_mark
from controller.graph.objects import ObjectGraph
from controller.graph.relations import containment, ownership
from controller.graph.relations.deleted_with import deleters_of
from controller.kube.item import Item


def why_kept(item: Item) -> str | None:
    if item.ref in UNDELETABLE:
        return "the API server does not allow this object to be deleted"
    return keep_mark(item.meta, item.ref.group_kind)


def spare(deletion: Cascade, also_kept: Iterable[Item] = ()) -> dict[str, str]:
    """By UID, the requests that must not be sent, each with the reason.

    `also_kept` are objects that the caller keeps for reasons of its own.
    """
    reasons = {i.meta.uid: reason for i in deletion.items if (reason := why_kept(i))}
    kept = [deletion.going[uid].item for uid in reasons]
    kept += (item for item in also_kept if deletion.goes(item))
    pending = [(item, item) for item in sorted(kept, key=lambda item: item.ref)]
    for item, origin in pending:
        for edge in deletion.causes.get(item.meta.uid, ()):
            if (holder := edge.dependency).meta.uid not in reasons:
                reasons[holder.meta.uid] = f"deleting it would delete {origin.ref}, which is kept"
                pending.append((holder, origin))
    return {uid: reason for uid, reason in reasons.items() if uid in deletion.requested}


def holders(graph: ObjectGraph, item: Item) -> list[Edge]:
    """One edge to each object whose deletion could take this one along, the nearest first."""
    found: list[Edge] = []
    seen, pending = {item.meta.uid}, [item]
    for each in pending:
        for edge in (
            *(ownership.owner_edge(each, owner) for owner in ownership.owners(graph, each)),
            *deleters_of(graph, each),
            *(containment.container_edge(each, c) for c in containment.containers(graph, each)),
        ):
            if edge.dependency.meta.uid not in seen:
                seen.add(edge.dependency.meta.uid)
                found.append(edge)
                pending.append(edge.dependency)
    return found
