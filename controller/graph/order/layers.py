"""Corrects the order of kinds with what the graph knows: an object outlives all that needs it.

The order of kinds suits most custom resources. It does not suit a built-in object with an
operator's finalizer, an operator that a custom resource owns, or a volume, which comes last and
still needs its driver. Such an object moves ahead, and takes along all that must precede it.
"""

from collections.abc import Collection, Hashable, Iterator, Sequence

from controller.graph.cascade import Cascade
from controller.graph.holds import protectors
from controller.graph.objects import ObjectGraph
from controller.graph.order import digraph
from controller.graph.order.explicit_order import dependencies, has_explicit_order
from controller.graph.order.implicit_order import Part, part_of
from controller.graph.relations import backs, binds, containment
from controller.graph.relations.operates.duties import Duty, duties_in_deleting
from controller.graph.relations.operates.rights import candidates
from controller.graph.relations.operates.workloads import OPERATOR_KINDS
from controller.graph.relations.refers_to.index import needs_of, referrers
from controller.kube.item import Item
from controller.kube.objects import CLAIM, CRD

_Pair = tuple[Hashable, Hashable]
"""The first should be gone before the second is deleted. Each is the UID of a request, or a barrier
that stands between many requests and many others."""


def corrected_layers(
    graph: ObjectGraph,
    layers: Sequence[Sequence[Item]],
    deletion: Cascade,
    last: Collection[str] = (),
) -> list[list[Item]]:
    """`deletion` is the cascade of the objects in the layers. Its moments do not matter.

    The objects whose UIDs are in `last` go last, and no sync wave puts a Namespace or CRD ahead of
    its contents. Needs that form a cycle move nothing.
    """
    items = {item.meta.uid: item for layer in layers for item in layer}
    # Between two layers there is room for any chain of moves.
    room = 4 * len(deletion.going) + len(items) + 4
    places = {item.meta.uid: n * room for n, layer in enumerate(layers) for item in layer}
    places |= {uid: len(layers) * room for uid in last if uid in items}
    contained = list(_contained(items))
    _put_containers_after(contained, places)
    if any(each.resource.group_kind in OPERATOR_KINDS for each in deletion.items) and items:
        needs = _Needs(graph, deletion, items)
        if operated := list(needs.of_operators()):
            _move_ahead([*operated, *contained, *needs.of_others()], places)
            _put_containers_after(contained, places)
    corrected: dict[int, list[Item]] = {place: [] for place in sorted({*places.values()})}
    for item in sorted(items.values(), key=lambda each: each.ref):
        corrected[places[item.meta.uid]].append(item)
    return list(corrected.values())


def _contained(items: dict[str, Item]) -> Iterator[tuple[str, str]]:
    containers = {i.ref: uid for uid, i in items.items() if containment.is_container(i)}
    by_place: dict[Hashable, list[str]] = {}
    for uid, item in items.items() if containers else ():
        if (place := (item.resource, item.meta.namespace)) not in by_place:
            refs = containers.keys() & containment.container_refs(item)
            by_place[place] = [containers[ref] for ref in refs]
        for container in by_place[place]:
            yield uid, container


def _put_containers_after(contained: list[tuple[str, str]], places: dict[str, int]) -> None:
    for uid, container in contained:
        places[container] = max(places[container], places[uid] + 1)


def _move_ahead(pairs: list[_Pair], places: dict[str, int]) -> None:
    nodes = list(dict.fromkeys(node for pair in pairs for node in pair))
    numbers = {node: number for number, node in enumerate(nodes)}
    edges: list[list[int]] = [[] for _ in nodes]
    for first, second in pairs:
        edges[numbers[first]].append(numbers[second])
    component = digraph.components(edges)
    never = max(places.values()) + 2
    # For each component, the latest place for what has to precede it.
    limits = dict.fromkeys(component, never)
    for number in sorted(range(len(nodes)), key=lambda each: -component[each]):
        own, node = component[number], nodes[number]
        later = (limits[component[each]] for each in edges[number] if component[each] != own)
        limit = min(later, default=never)
        if isinstance(node, str):
            places[node] = min(places[node], limit)
            limit = places[node] - 1
        limits[own] = min(limits[own], limit)


class _Needs:
    """The needs between the objects that go, as pairs of the requests that take them."""

    def __init__(self, graph: ObjectGraph, deletion: Cascade, items: dict[str, Item]) -> None:
        self._graph, self._deletion, self._items = graph, deletion, items

    def of_operators(self) -> Iterator[_Pair]:
        going = self._deletion.items
        # Only its driver can unmount a volume, so even one that is retained needs it until then.
        claims = [each for each in going if each.resource.group_kind == CLAIM]
        bound = [(volume, c) for c in claims if (volume := binds.volume_of(self._graph, c))]
        retained = [(volume, claim) for volume, claim in bound if not self._deletion.goes(volume)]
        stand_ins = {volume.meta.uid: claim for volume, claim in retained}
        duties = duties_in_deleting(self._graph, [*going, *(volume for volume, _ in retained)])
        for barrier, duty in enumerate(duties):
            operators = [o.item for o in duty.found.operators if self._deletion.goes(o.item)]
            if not operators:
                continue
            needed = [*operators, *self._rest_of_driver(duty, operators)]
            later = {uid for each in needed for uid in self._requests(each)}
            yield from ((barrier, uid) for uid in later)
            for item in duty.items:
                uid = self._first_request(stand_ins.get(item.meta.uid, item))
                if uid and uid not in later and not has_explicit_order(self._items[uid].meta):
                    yield uid, barrier

    def of_others(self) -> Iterator[_Pair]:
        """What has to move along with an object that moves."""
        by_ref = {each.ref: each for each in self._deletion.items}
        for item in self._deletion.items:
            # A Pod that is not scheduled does not protect its claim, but may be by then.
            users = referrers(self._graph, item) if item.resource.group_kind == CLAIM else []
            for edge in (*protectors(self._graph, item), *users):
                yield from self._pairs(edge.dependent, item)
            if item.meta.uid in self._items:
                for ref in dependencies(item.ref, item.meta):
                    yield from self._pairs(item, by_ref[ref]) if ref in by_ref else ()
        for hook, server in self._servers_of_hooks():
            yield from self._pairs(hook, server)

    def _rest_of_driver(self, duty: Duty, workloads: list[Item]) -> Iterator[Item]:
        """A driver may keep its state in custom resources, which its webhooks admit."""
        if duty.role != "storage driver":
            return
        uids = {each.meta.uid for each in workloads}
        rules = (rule for uid in uids for rule in candidates(self._graph)[uid].writing_rules)
        groups = {group for rule in rules for group in rule.custom_groups}
        for item in self._deletion.items:
            is_definition = item.resource.group_kind == CRD
            group = item.meta.name.partition(".")[2] if is_definition else item.resource.group
            if group in groups:
                yield item
        yield from (hook for hook, server in self._servers_of_hooks() if server.meta.uid in uids)

    def _servers_of_hooks(self) -> Iterator[tuple[Item, Item]]:
        """Each webhook configuration and APIService, with its Services and their backends."""
        for hook in (each for each in self._deletion.items if part_of(each.resource) is Part.HOOK):
            for need in needs_of(self._graph, hook):
                if service := self._graph.get(need.target):
                    yield hook, service
                    yield from ((hook, e.dependency) for e in backs.backends(self._graph, service))

    def _pairs(self, dependent: Item, dependency: Item) -> Iterator[_Pair]:
        if first := self._first_request(dependent):
            yield from ((first, uid) for uid in self._requests(dependency) if uid != first)

    def _requests(self, item: Item) -> list[str]:
        """Every request that would take the object, the nearest first."""
        holders = (edge.dependency for edge in self._deletion.holders(item))
        return [each.meta.uid for each in (item, *holders) if each.meta.uid in self._items]

    def _first_request(self, item: Item) -> str | None:
        """The request to move, for the object to go earlier. A container would take much more."""
        requests = self._requests(item)
        return min(requests, key=lambda u: containment.is_container(self._items[u]), default=None)
