"""The part of the cluster that a scan is about. An empty namespace stands for all of it."""

from collections import defaultdict

from controller.graph.objects import Extract, ObjectGraph, T
from controller.kube.item import Item
from controller.kube.objects import GroupKind


def scanned(graph: ObjectGraph, namespace: str, kind: GroupKind) -> list[Item]:
    """The objects of this kind that can be findings."""

    def index() -> dict[GroupKind, list[Item]]:
        by_kind = defaultdict(list)
        for item in graph.everything(namespace):
            by_kind[item.resource.group_kind].append(item)
        return by_kind

    by_kind = graph.cached(("scanned", namespace), index)
    return [*by_kind.get(kind, ())]


def visible_extracts(
    graph: ObjectGraph, kind: GroupKind, namespace: str, extractor: Extract[T]
) -> list[tuple[Item, T]]:
    """From all namespaces, or from the scanned one for whoever may read no others."""
    found = graph.extracts(kind, "", extractor)
    return graph.extracts(kind, namespace, extractor) if graph.failure(kind) else found
