"""A Pod mounts a claim, by the rules of the controller that protects claims in use.

A Pod counts from when it has a node until it is gone, even if it has finished.
"""

from collections import defaultdict
from collections.abc import Iterable

from controller.graph.builtin_references import references_in
from controller.graph.edges import Edge, Relation
from controller.graph.objects import ObjectGraph
from controller.kube.item import Item
from controller.kube.objects import CLAIM, POD, STATEFUL_SET, Json, Meta


def _mounted_claims(pod: Json, _: Meta, /) -> frozenset[str] | None:
    if not (pod.get("spec") or {}).get("nodeName"):
        return None
    references = references_in(POD, pod, to=CLAIM)
    return frozenset(each.target.name for each in references if not each.optional) or None


def claim_prefixes(stateful_set: Json, meta: Meta, /) -> tuple[str, ...] | None:
    """The names of a StatefulSet's claims, without the ordinal."""
    templates = (stateful_set.get("spec") or {}).get("volumeClaimTemplates") or ()
    return tuple(f"{each['metadata'].get('name')}-{meta.name}" for each in templates) or None


def claims_made_for(graph: ObjectGraph, item: Item) -> list[Item]:
    """The claims of a StatefulSet, also those of replicas that it has lost. Only their names say
    so, since by default it does not own them. Empty for any other kind."""
    if item.resource.group_kind != STATEFUL_SET:
        return []
    prefixes = graph.extract(item, claim_prefixes) or ()
    return claims_named(graph, item.meta.namespace, prefixes)


def claims_named(graph: ObjectGraph, namespace: str, prefixes: Iterable[str]) -> list[Item]:
    """The claims whose name is one of the prefixes and an ordinal."""

    def index() -> dict[str, list[Item]]:
        by_prefix = defaultdict(list)
        for claim in graph.objects(CLAIM, namespace):
            prefix, _, ordinal = claim.meta.name.rpartition("-")
            if ordinal.isdigit():
                by_prefix[prefix].append(claim)
        return by_prefix

    claims = graph.cached(("claims by prefix", namespace), index)
    return [claim for prefix in prefixes for claim in claims.get(prefix, ())]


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
