"""What is deleted with an object, though no ownerReference says so.

Kubernetes' own rules are the entries of `_RULES`. What a well-known tool's finalizer deletes is
data, which reaches the graph as its `finalizer_rules`.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from controller.graph.edges import Edge, Relation
from controller.graph.objects import FinalizerRule, ObjectGraph
from controller.kube.item import Item
from controller.kube.objects import GroupKind, Key

_ENDPOINTS, _SERVICE = GroupKind("", "Endpoints"), GroupKind("", "Service")


class _Rule(NamedTuple):
    kind: GroupKind
    """The kind that is deleted."""
    holder: GroupKind
    """The kind that it is deleted with."""
    pairs: Callable[[ObjectGraph, str], Iterable[tuple[Item, Key]]]
    """The objects of `kind` in a namespace, each with the namespace and name of its holder."""


def _endpoints(graph: ObjectGraph, namespace: str) -> Iterator[tuple[Item, Key]]:
    """The API server itself deletes the Endpoints of a Service's name, past admission."""
    return ((each, each.meta.key) for each in graph.objects(_ENDPOINTS, namespace))


_RULES = [_Rule(_ENDPOINTS, _SERVICE, _endpoints)]


def deleted_with(graph: ObjectGraph, holder: Item) -> Iterator[Edge]:
    """The edges from what is deleted with this object."""
    kind = holder.resource.group_kind
    for rule in _RULES:
        if rule.holder == kind:
            for item in _by_holder(graph, rule, holder.meta.namespace).get(holder.meta.key, ()):
                yield _edge(item, holder)
    for finalizer_rule in graph.finalizer_rules if holder.meta.finalizers else ():
        if finalizer_rule.kind == kind:
            yield from _by_finalizer(graph, finalizer_rule, holder)


def deleters_of(graph: ObjectGraph, item: Item) -> list[Edge]:
    """The edges to the objects that this one is deleted with."""

    def index() -> dict[str, list[Edge]]:
        edges = [
            _edge(each, holder)
            for rule in _RULES
            if rule.kind == item.resource.group_kind
            for each, key in rule.pairs(graph, item.meta.namespace)
            if (holder := _holder(graph, rule, key))
        ]
        return _by_dependent(edges)

    def index_of_finalizers() -> dict[str, list[Edge]]:
        return _by_dependent(
            edge
            for rule in graph.finalizer_rules
            for holder in graph.objects(rule.kind)
            for edge in _by_finalizer(graph, rule, holder)
        )

    indexes = (
        graph.cached(("deleters", item.resource.group_kind, item.meta.namespace), index),
        graph.cached("deleted by finalizers", index_of_finalizers),
    )
    return [edge for each in indexes for edge in each.get(item.meta.uid, ())]


def _holder(graph: ObjectGraph, rule: _Rule, key: Key) -> Item | None:
    resource = graph.resources.get(rule.holder)
    return graph.get(resource.ref(*key)) if resource else None


def _by_holder(graph: ObjectGraph, rule: _Rule, namespace: str) -> dict[Key, list[Item]]:
    def index() -> dict[Key, list[Item]]:
        found = defaultdict(list)
        for item, key in rule.pairs(graph, namespace):
            found[key].append(item)
        return found

    return graph.cached((rule, namespace), index)


def _by_dependent(edges: Iterable[Edge]) -> dict[str, list[Edge]]:
    found = defaultdict(list)
    for edge in edges:
        found[edge.dependent.meta.uid].append(edge)
    return found


def _edge(item: Item, holder: Item) -> Edge:
    return Edge(item, Relation.DELETED_WITH, holder, f"deleted with {holder.ref}")


def _by_finalizer(graph: ObjectGraph, rule: FinalizerRule, holder: Item) -> Iterator[Edge]:
    if finalizer := rule.finalizer_on(holder.meta):
        how = f"deleted by the finalizer of {holder.ref}"
        for item in rule.deletes(graph, holder):
            yield Edge(item, Relation.DELETED_WITH, holder, how, finalizer=finalizer)
