"""A claim is bound to a volume. This is the one way from either to the other.

If the volumes cannot be listed, `graph.failure(VOLUME)` says why, and `volume_name` still works.
"""

from typing import NamedTuple

from controller.graph.edges import Edge, Relation
from controller.graph.objects import ObjectGraph
from controller.kube.item import Item
from controller.kube.objects import CLAIM, VOLUME, Json, Key, Meta


class VolumeDetails(NamedTuple):
    claim: Key | None
    """The claim that `claimRef` names. It need not exist."""
    claim_uid: str
    """Empty if the volume is only reserved for a claim of that name."""
    reclaim_policy: str
    size: str
    phase: str
    driver: str
    """The CSI driver, if it has one."""


def volume_details(volume: Json, _: Meta, /) -> VolumeDetails:
    spec = volume.get("spec") or {}
    claim = spec.get("claimRef") or {}
    return VolumeDetails(
        (claim.get("namespace", ""), claim.get("name", "")) if claim else None,
        claim.get("uid", ""),
        spec.get("persistentVolumeReclaimPolicy", "Retain"),
        (spec.get("capacity") or {}).get("storage", ""),
        (volume.get("status") or {}).get("phase", ""),
        (spec.get("csi") or {}).get("driver", ""),
    )


def _volume_name(claim: Json, _: Meta, /) -> str | None:
    return (claim.get("spec") or {}).get("volumeName") or None


def volumes(graph: ObjectGraph) -> dict[str, tuple[Item, VolumeDetails]]:
    """Every volume, by name."""
    return graph.cached(
        "volumes",
        lambda: {each[0].meta.name: each for each in graph.extracts(VOLUME, "", volume_details)},
    )


def volume_name(graph: ObjectGraph, claim: Item) -> str | None:
    """The volume that the claim asks for, which may belong to another claim."""
    return graph.extract(claim, _volume_name)


def volume_of(graph: ObjectGraph, claim: Item) -> Item | None:
    """Binding takes two writes, so one side's word is enough unless the other contradicts it."""
    known, name = volumes(graph), volume_name(graph, claim)
    if name:
        volume, details = known.get(name, (None, None))
        return volume if details and (not details.claim or _names(details, claim)) else None

    def index() -> dict[Key, list[tuple[Item, VolumeDetails]]]:
        by_claim: dict[Key, list[tuple[Item, VolumeDetails]]] = {}
        for each in known.values():
            if key := each[1].claim:
                by_claim.setdefault(key, []).append(each)
        return by_claim

    candidates = graph.cached("volumes by claim", index).get(claim.meta.key, ())
    return next((volume for volume, details in candidates if _names(details, claim)), None)


def claim_of(graph: ObjectGraph, volume: Item) -> Item | None:
    """None also for a released volume, even if a new claim has taken the old one's name."""
    if not (details := graph.extract(volume, volume_details)):
        return None
    if not details.claim:

        def index() -> dict[str, Item]:
            return {name: claim for claim, name in graph.extracts(CLAIM, "", _volume_name)}

        return graph.cached("claims by volume", index).get(volume.meta.name)
    resource = graph.resources.get(CLAIM)
    claim = graph.get(resource.ref(*details.claim)) if resource else None
    if not claim or not _names(details, claim):
        return None
    return claim if volume_name(graph, claim) in (None, volume.meta.name) else None


def claims_bound_to(graph: ObjectGraph, item: Item) -> list[Edge]:
    """The edge from a volume's claim. Empty for any other kind."""
    claim = claim_of(graph, item) if item.resource.group_kind == VOLUME else None
    return [Edge(claim, Relation.BOUND_TO, item, "bound volume")] if claim else []


def _names(details: VolumeDetails, claim: Item) -> bool:
    return details.claim == claim.meta.key and details.claim_uid in ("", claim.meta.uid)
