"""The order in which a set of objects is deleted: dependents first.

`depends-on` and sync waves always hold. The rules of `implicit_order` hold too, except between
objects that they would put on a cycle with those. The result does not depend on the order of the
input. The work is linear in objects and edges, but for sorting the waves and the objects caught in
a contradiction.
"""

import heapq
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple, Protocol

from controller.graph.order import digraph
from controller.graph.order.explicit_order import (
    DEPENDS_ON,
    SYNC_WAVE,
    MalformedAnnotationError,
    dependencies,
    has_explicit_order,
    wave,
)
from controller.graph.order.implicit_order import Group, groups_before, groups_of, part_of
from controller.kube.objects import Meta, ObjectRef, Resource

__all__ = ["CycleError", "MalformedAnnotationError", "Node", "Order", "has_explicit_order", "order"]

_SPELT_OUT = 12
"""Objects named in a cycle's message, which has to fit in a status and an Event."""


class Node(Protocol):
    @property
    def resource(self) -> Resource: ...
    @property
    def meta(self) -> Meta: ...
    @property
    def ref(self) -> ObjectRef: ...


class Order(NamedTuple):
    layers: list[list[int]]
    """Indexes into the objects. Each is in the first layer after all that must precede it."""


class CycleError(ValueError):
    """The annotations ask for an order that cannot be."""


def order(objects: Sequence[Node]) -> Order:
    """Raises `CycleError` or `MalformedAnnotationError`, whichever objects they concern."""
    if not objects:
        return Order([])
    resource = objects[0].resource
    if all(node.resource is resource and not has_explicit_order(node.meta) for node in objects):
        return Order([list(range(len(objects)))])

    refs = [node.ref for node in objects]
    waves, needs = _read_annotations(objects, refs)
    if any(needs):
        _refuse_cycles(refs, needs)
        _refuse_backward_waves(refs, needs, waves)

    # Between two waves, every other edge is either redundant or overruled.
    by_wave = defaultdict(list)
    for index, number in enumerate(waves):
        by_wave[number].append(index)
    layers = []
    for number in sorted(by_wave, reverse=True):
        members = by_wave[number]
        place = {index: position for position, index in enumerate(members)}
        edges = [[place[need] for need in needs[index] if need in place] for index in members]
        depths = _Wave([objects[index] for index in members], edges).depths()
        in_wave: list[list[int]] = [[] for _ in range(max(depths) + 1)]
        for index, depth in zip(members, depths, strict=True):
            in_wave[depth].append(index)
        layers += in_wave
    return Order(layers)


def _read_annotations(
    objects: Sequence[Node], refs: list[ObjectRef]
) -> tuple[list[int], list[Sequence[int]]]:
    """Each object's wave, and the objects of the set that it depends on."""
    waves = [0] * len(objects)
    needs: list[Sequence[int]] = [()] * len(objects)
    annotated = [index for index, node in enumerate(objects) if has_explicit_order(node.meta)]
    if not annotated:
        return waves, needs
    indexes = defaultdict(list)
    for index, ref in enumerate(refs):
        indexes[ref].append(index)
    faults = []
    for index in annotated:
        ref, meta = refs[index], objects[index].meta
        try:
            waves[index] = wave(ref, meta)
            needs[index] = [at for need in dependencies(ref, meta) for at in indexes.get(need, ())]
        except MalformedAnnotationError as fault:
            faults.append(fault)
    if faults:
        raise min(faults, key=str)
    return waves, needs


def _refuse_cycles(refs: list[ObjectRef], needs: digraph.Edges) -> None:
    component = digraph.components(needs)

    def onward(index: int) -> list[int]:
        return [need for need in needs[index] if component[need] == component[index]]

    caught = [index for index in range(len(refs)) if onward(index)]
    if not caught:
        return
    walked: dict[int, int] = {}
    index = min(caught, key=refs.__getitem__)
    while index not in walked:
        walked[index] = len(walked)
        index = min(onward(index), key=refs.__getitem__)
    cycle = list(walked)[walked[index] :]
    names = [str(refs[member]) for member in cycle[:_SPELT_OUT]]
    if len(cycle) > _SPELT_OUT:
        names.append(f"({len(cycle) - _SPELT_OUT} more)")
    raise CycleError(
        f"Each of these depends on the next: {' -> '.join([*names, names[0]])}. "
        f"Remove one of the dependencies from the annotation {DEPENDS_ON}."
    )


def _refuse_backward_waves(refs: list[ObjectRef], needs: digraph.Edges, waves: list[int]) -> None:
    backward = [
        (refs[index], refs[need], waves[index], waves[need])
        for index, needed in enumerate(needs)
        for need in needed
        if waves[need] > waves[index]
    ]
    if backward:
        dependent, dependency, low, high = min(backward)
        raise CycleError(
            f"{dependent} (wave {low}) depends on {dependency} (wave {high}), whose higher wave is "
            f"deleted first. Change the annotation {DEPENDS_ON} or {SYNC_WAVE} so that they agree."
        )


class _Wave:
    """Layers the objects of one wave.

    The graph's first nodes are the objects. The rest are barriers, one for each group that some
    object waits for, and passed when all of the group's members are.
    """

    def __init__(self, objects: Sequence[Node], explicit: list[list[int]]) -> None:
        self._refs = [node.ref for node in objects]
        self._parts = [part_of(node.resource) for node in objects]
        self._explicit = explicit
        self._edges = edges = [list(successors) for successors in explicit]
        members: dict[Group, list[int]] = defaultdict(list)
        for index, ref in enumerate(self._refs):
            for group in groups_of(self._parts[index], ref):
                members[group].append(index)
        barriers: dict[Group, int] = {}
        for index, ref in enumerate(self._refs):
            for group in groups_before(self._parts[index], ref):
                if group not in members:
                    continue
                if group not in barriers:
                    barriers[group] = len(edges)
                    for member in members[group]:
                        edges[member].append(len(edges))
                    edges.append([])
                edges[barriers[group]].append(index)
        self._before = digraph.reverse(edges)
        self._waiting = [len(predecessors) for predecessors in self._before]
        self._depths = [0] * len(edges)

    def depths(self) -> list[int]:
        count = len(self._refs)
        ready = [index for index in range(count) if not self._waiting[index]]
        passed = self._pass(ready)
        if len(passed) < count:
            self._overrule(passed)
        return self._depths[:count]

    def _pass(self, ready: list[int]) -> list[int]:
        """Passes these nodes and all that they unblock, and returns the objects among them."""
        count, depths, waiting = len(self._refs), self._depths, self._waiting
        for node in ready:
            depth = depths[node] + (node < count)
            for successor in self._edges[node]:
                if waiting[successor]:
                    depths[successor] = max(depths[successor], depth)
                    waiting[successor] -= 1
                    if not waiting[successor]:
                        ready.append(successor)
        return [node for node in ready if node < count]

    def _overrule(self, passed: list[int]) -> None:
        """Whenever all is stuck, lets one object go ahead of its unpassed implicit predecessors.

        It still follows those that have been passed, so only rules on a cycle are dropped.
        """
        priorities = self._priorities()
        dependents = [len(predecessors) for predecessors in digraph.reverse(self._explicit)]
        candidates = [priorities[index] for index, count in enumerate(dependents) if not count]
        heapq.heapify(candidates)

        def unblocked_by(objects: list[int]) -> Iterator[int]:
            for index in objects:
                for need in self._explicit[index]:
                    dependents[need] -= 1
                    if not dependents[need]:
                        yield need

        while True:
            for index in unblocked_by(passed):
                heapq.heappush(candidates, priorities[index])
            while candidates and not self._waiting[candidates[0][-1]]:
                heapq.heappop(candidates)
            if not candidates:
                return
            chosen = heapq.heappop(candidates)[-1]
            self._waiting[chosen] = 0
            self._depths[chosen] = max(self._depths[at] for at in (chosen, *self._before[chosen]))
            passed = self._pass([chosen])

    def _priorities(self) -> list[tuple[int, int, int, ObjectRef, int]]:
        """Upstream cycles first; on a cycle, the object that holds back the earliest part."""
        component = digraph.components(self._edges)
        holds_back = list(self._parts)
        for index in digraph.postorder(self._explicit):
            for need in self._explicit[index]:
                if component[need] == component[index]:
                    holds_back[index] = min(holds_back[index], holds_back[need])
        return [
            (component[index], holds_back[index], self._parts[index], ref, index)
            for index, ref in enumerate(self._refs)
        ]
