"""A Pod mounts a claim, by the rules of the controller that protects claims in use.

A Pod counts from when it has a node until it is gone, even if it has finished.
"""

from collections import defaultdict

from controller.graph.builtin_references import references_in
from controller.graph.edges import Edge, Relation
from controller.graph.objects import ObjectGraph
from controller.kube.item import Item
from controller.kube.objects import CLAIM, POD, Json, Meta


def _mounted_claims(pod: Json, _: Meta, /) -> frozenset[str] | None:
    if not (pod.get("spec") or {}).get("nodeName"):
        return None
    references = references_in(POD, pod, to=CLAIM)
    return frozenset(each.target.name for each in references if not each.optional) or None


def pods_mounting(graph: ObjectGraph, item: Item) -> list[Edge]:
    """The edges from the Pods that mount a claim. Empty for any other kind."""
    if item.resource.group_kind != CLAIM:
        return []

    def index() -> dict[str, list[Item]]:
        by_claim = defaultdict(list)
        for pod, claims in graph.extracts(POD, item.meta.namespace, _mounted_claims):
            for name in claims:
                by_claim[name].append(pod)
        return by_claim

    pods = graph.cached(("mounts", item.meta.namespace), index).get(item.meta.name, ())
    return [Edge(pod, Relation.MOUNTS, item, "volume") for pod in pods]
