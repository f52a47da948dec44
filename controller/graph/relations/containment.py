"""A Namespace contains its objects, and a CRD the objects of its kind."""

from collections.abc import Iterable

from controller.graph.edges import Edge, Relation
from controller.graph.kinds import is_builtin
from controller.graph.objects import ObjectGraph
from controller.kube.item import Item
from controller.kube.objects import CRD, NAMESPACE, ObjectRef, Resource

CONTAINER_KINDS = (NAMESPACE, CRD)


def is_container(item: Item) -> bool:
    return item.resource.group_kind in CONTAINER_KINDS


def container_refs(item: Item) -> list[ObjectRef]:
    """The object's Namespace and its CRD, if it can have them. They need not exist."""
    refs = [ObjectRef(*NAMESPACE, "", item.meta.namespace)] if item.meta.namespace else []
    if not is_builtin(item.resource.group):
        refs.append(ObjectRef(*CRD, "", str(item.resource)))
    return refs


def containers(graph: ObjectGraph, item: Item) -> list[Item]:
    return [found for ref in container_refs(item) if (found := graph.get(ref))]


def contents(graph: ObjectGraph, item: Item) -> list[Item]:
    """Empty for anything but a Namespace or a CRD."""
    if item.resource.group_kind == NAMESPACE:
        return graph.everything(item.meta.name)
    defined = kind_defined_by(graph, item)
    return graph.objects(defined.group_kind) if defined else []


def kind_defined_by(graph: ObjectGraph, item: Item) -> Resource | None:
    """None unless the object is a CRD whose kind is served."""
    if item.resource.group_kind != CRD:
        return None
    by_name = graph.cached("kinds by name", lambda: {str(r): r for r in graph.resources.values()})
    return by_name.get(item.meta.name)


def container_edges(items: Iterable[Item], container: Item) -> list[Edge]:
    how = f"{'in' if container.resource.group_kind == NAMESPACE else 'defined by'} {container.ref}"
    return [Edge(item, Relation.CONTAINED_IN, container, how) for item in items]


def container_edge(item: Item, container: Item) -> Edge:
    return container_edges([item], container)[0]
