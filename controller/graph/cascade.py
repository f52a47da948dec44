"""What goes when some objects are deleted, because of what, and how early.

It assumes that every finalizer is removed in the end, and that admission refuses nothing.
"""

import heapq
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator
from itertools import count
from typing import Literal, NamedTuple

from controller.graph.edges import Edge, Relation
from controller.graph.objects import ObjectGraph
from controller.graph.relations import containment, ownership
from controller.graph.relations.deleted_with import deleted_with
from controller.kube.item import Item
from controller.kube.objects import NAMESPACE, GroupKind, ObjectRef

Propagation = Literal["Background", "Foreground", "Orphan"]
Moment = tuple[int, ...]
"""Moments compare as tuples do. What goes along with an object has that object's moment, and one
more zero, so it comes after that object and before whatever is requested next."""


class DeleteRequest(NamedTuple):
    item: Item
    propagation: Propagation = "Background"
    moment: Moment = (0,)


class Going(NamedTuple):
    item: Item
    propagation: Propagation
    moment: Moment
    cause: Edge | None
    """The first relation that takes it along. None if its own request comes first."""


class Cascade:
    def __init__(self, requests: Iterable[DeleteRequest]) -> None:
        self.requested = {each.item.meta.uid: each for each in requests}
        self.going: dict[str, Going] = {}
        """By UID, the earliest first."""
        self.causes: defaultdict[str, list[Edge]] = defaultdict(list)
        """By UID, every relation that would take the object along, even if it is requested."""

    def goes(self, item: Item) -> bool:
        return item.meta.uid in self.going

    def goes_before(self, first: Item, second: Item, *, or_with: bool = False) -> bool:
        early, late = self.going.get(first.meta.uid), self.going.get(second.meta.uid)
        if not (early and late):
            return False
        return early.moment < late.moment or (or_with and early.moment == late.moment)

    @property
    def items(self) -> list[Item]:
        return [each.item for each in self.going.values()]

    @property
    def along(self) -> list[Edge]:
        """One edge from each object that goes without being requested, in the order of names.

        Where several relations take it, the edge is the most particular: an owner says more than
        the Namespace does.
        """
        edges = (
            min(causes, key=lambda edge: edge.relation == Relation.CONTAINED_IN)
            for uid, causes in self.causes.items()
            if uid not in self.requested
        )
        return sorted(edges, key=lambda edge: edge.dependent.ref)

    def holders(self, item: Item) -> list[Edge]:
        """The edges on every way from the object up to a request, the nearest first."""
        edges, seen = list(self.causes.get(item.meta.uid, ())), {item.meta.uid}
        for edge in edges:
            if (uid := edge.dependency.meta.uid) not in seen:
                seen.add(uid)
                edges += self.causes.get(uid, ())
        return edges


def cascade(
    graph: ObjectGraph,
    requests: Iterable[DeleteRequest],
    absent: Collection[ObjectRef] = (),
    is_cut: Callable[[Edge], bool] = lambda _: False,
    *,
    other_owners_stay: bool = True,
) -> Cascade:
    """`absent` names objects that an earlier attempt may have deleted, ahead of what they owned.

    `is_cut` accepts the relations that the caller will end first, as by retaining a volume.

    Turn `other_owners_stay` off if someone else may be deleting those at the same time, as another
    teardown may. An object then counts as going with any one of its owners.
    """
    result, tie_breaker = Cascade(requests), count()
    queue: list[tuple[Moment, bool, int, Going]] = []

    def schedule(going: Going) -> None:
        # Of two owners that go at once, the one that orphans may be first. Then the other still
        # takes the dependent along, which is the outcome to plan for.
        heapq.heappush(
            queue, (going.moment, going.propagation != "Orphan", next(tie_breaker), going)
        )

    def take(edge: Edge, holder: Going) -> None:
        result.causes[edge.dependent.meta.uid].append(edge)
        if not result.goes(edge.dependent):
            propagation = _propagation_along(edge, holder)
            schedule(Going(edge.dependent, propagation, (*holder.moment, 0), edge))

    for item, propagation, moment in result.requested.values():
        schedule(Going(item, _propagation_under_way(item) or propagation, moment, None))
    for edge in _left_by_absent_owners(graph, result.requested.values(), absent):
        if not is_cut(edge):
            take(edge, Going(edge.dependency, "Background", (), None))
    while queue:
        going = heapq.heappop(queue)[-1]
        if not result.goes(going.item):
            result.going[going.item.meta.uid] = going
            for edge in _taken_along(graph, going, result, other_owners_stay):
                if not is_cut(edge):
                    take(edge, going)
    return result


def may_take_along(graph: ObjectGraph, request: DeleteRequest) -> bool:
    """False if the object would go alone. It costs less than `cascade`, and reads no more."""
    item = request.item
    orphans = (_propagation_under_way(item) or request.propagation) == "Orphan"
    return (
        containment.is_container(item)
        or (not orphans and bool(ownership.dependents(graph, item)))
        or any(deleted_with(graph, item))
    )


def _taken_along(
    graph: ObjectGraph, going: Going, so_far: Cascade, other_owners_stay: bool
) -> Iterator[Edge]:
    holder = going.item

    def is_going(uid: str) -> bool:
        return uid in so_far.going or not other_owners_stay

    for item in ownership.dependents(graph, holder) if going.propagation != "Orphan" else ():
        if ownership.is_collected(graph, item, is_going):
            yield ownership.owner_edge(item, holder)
            for uid in sorted(ownership.owner_uids(item.meta) - {holder.meta.uid}):
                if (other := so_far.going.get(uid)) and other.propagation != "Orphan":
                    yield ownership.owner_edge(item, other.item)
    yield from deleted_with(graph, holder)
    if containment.is_container(holder):
        yield from containment.container_edges(containment.contents(graph, holder), holder)


def _propagation_under_way(item: Item) -> Propagation | None:
    """Nobody deletes a terminating object again, so its first DELETE has decided."""
    return _propagation_of_finalizers(item) if item.meta.terminating else None


def _propagation_of_finalizers(item: Item) -> Propagation:
    if ownership.ORPHAN_FINALIZER in item.meta.finalizers:
        return "Orphan"
    return "Foreground" if ownership.FOREGROUND_FINALIZER in item.meta.finalizers else "Background"


def _propagation_along(edge: Edge, holder: Going) -> Propagation:
    """A DELETE that names its propagation overrides the object's own `orphan` finalizer. The
    namespace controller's does, and so does the collector's for a foreground owner."""
    if under_way := _propagation_under_way(edge.dependent):
        return under_way
    if edge.relation == Relation.OWNED_BY and holder.propagation == "Foreground":
        return "Foreground"
    if edge.relation == Relation.CONTAINED_IN and edge.dependency.resource.group_kind == NAMESPACE:
        return "Background"
    return _propagation_of_finalizers(edge.dependent)


def _left_by_absent_owners(
    graph: ObjectGraph, requests: Iterable[DeleteRequest], absent: Collection[ObjectRef]
) -> Iterator[Edge]:
    """The collector takes up to 30 s to learn of a new kind. If an object of that kind has been
    deleted meanwhile, its dependents are still there, and they stay for good once the CRD goes."""
    defined = (containment.kind_defined_by(graph, each.item) for each in requests)
    kinds: set[GroupKind] = {resource.group_kind for resource in defined if resource}
    namespaces = {ref.namespace for ref in absent}
    for namespace in [""] if kinds or "" in namespaces else sorted(namespaces):
        for item in graph.everything(namespace):
            for owner in ownership.missing_owners(graph, item):
                is_meant = owner.ref in absent or owner.resource.group_kind in kinds
                if is_meant and ownership.is_collected(graph, item, lambda _: False):
                    edge = ownership.owner_edge(item, owner)
                    yield edge._replace(how=f"{edge.how}, which is gone")
