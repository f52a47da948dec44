"""A claim is bound to a volume, as a volume snapshot is to its content. This is the one way from
either to the other.

If the volumes cannot be listed, `graph.failure(VOLUME)` says why, and `volume_name` still works.
"""

from typing import NamedTuple

from controller.api import names
from controller.graph.edges import Edge, Relation
from controller.graph.objects import ObjectGraph
from controller.kube.item import Item
from controller.kube.objects import CLAIM, VOLUME, VOLUME_SNAPSHOT, GroupKind, Json, Key, Meta


class Storage(NamedTuple):
    """A namespaced claim, and the cluster-scoped object that stands for its data."""

    claim: GroupKind
    volume: GroupKind
    policy_field: str
    claim_field: str
    """The field of the volume's spec that refers to the claim."""


PERSISTENT_VOLUMES = Storage(CLAIM, VOLUME, "persistentVolumeReclaimPolicy", "claimRef")
VOLUME_SNAPSHOTS = Storage(
    VOLUME_SNAPSHOT,
    GroupKind("snapshot.storage.k8s.io", "VolumeSnapshotContent"),
    "deletionPolicy",
    "volumeSnapshotRef",
)
GROUP_SNAPSHOTS = Storage(
    GroupKind("groupsnapshot.storage.k8s.io", "VolumeGroupSnapshot"),
    GroupKind("groupsnapshot.storage.k8s.io", "VolumeGroupSnapshotContent"),
    "deletionPolicy",
    "volumeGroupSnapshotRef",
)
STORAGE = {each.volume: each for each in (PERSISTENT_VOLUMES, VOLUME_SNAPSHOTS, GROUP_SNAPSHOTS)}
_VOLUME_KINDS = {each.claim: each.volume for each in STORAGE.values()}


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
    has_deleter: bool
    """Whether anything can carry out the policy Delete: a provisioner, a CSI driver, or Kubernetes
    for a hostPath under /tmp. Any other volume only fails once it is released."""
    is_marked_for_trash: bool

    @property
    def is_retained(self) -> bool:
        """For good. The trash's Retain ends with its TTL."""
        return self.own_policy == "Retain"

    @property
    def own_policy(self) -> str:
        """The policy that it would have without the trash."""
        is_for_trash = self.reclaim_policy == "Retain" and self.is_marked_for_trash
        return "Delete" if is_for_trash else self.reclaim_policy

    @property
    def outlives_its_claim(self) -> bool:
        """Whether its data is still there after it has been released."""
        policy = self.reclaim_policy
        return policy == "Retain" or (policy == "Delete" and not self.has_deleter)


def volume_details(volume: Json, meta: Meta, /) -> VolumeDetails:
    spec = volume.get("spec") or {}
    # The items of a built-in kind's list do not say what they are.
    kind = GroupKind.of(volume.get("apiVersion", ""), volume.get("kind", ""))
    storage = STORAGE.get(kind, PERSISTENT_VOLUMES)
    claim = spec.get(storage.claim_field) or {}
    return VolumeDetails(
        (claim.get("namespace", ""), claim.get("name", "")) if claim else None,
        claim.get("uid", ""),
        spec.get(storage.policy_field, "Retain"),
        (spec.get("capacity") or {}).get("storage", ""),
        (volume.get("status") or {}).get("phase", ""),
        (spec.get("csi") or {}).get("driver", ""),
        storage is not PERSISTENT_VOLUMES
        or "pv.kubernetes.io/provisioned-by" in meta.annotations
        or "csi" in spec
        or (spec.get("hostPath") or {}).get("path", "").startswith("/tmp/"),
        names.RETAINED_FOR_TRASH in meta.annotations,
    )


def _volume_name(claim: Json, _: Meta, /) -> str:
    name: str = (claim.get("spec") or {}).get("volumeName") or ""
    return name


def volumes(graph: ObjectGraph, kind: GroupKind = VOLUME) -> dict[str, tuple[Item, VolumeDetails]]:
    """Every volume, by name."""
    return graph.cached(
        ("volumes", kind),
        lambda: {each[0].meta.name: each for each in graph.extracts(kind, "", volume_details)},
    )


def claims(graph: ObjectGraph, kind: GroupKind, namespace: str) -> list[Item]:
    """One list, which also answers `volume_name` for each of them."""
    return [claim for claim, _ in graph.extracts(kind, namespace, _volume_name)]


def volume_name(graph: ObjectGraph, claim: Item) -> str | None:
    """The volume that the claim asks for, which may belong to another claim. It is empty if the
    claim asks for none, and None if the claim cannot be read."""
    return graph.extract(claim, _volume_name)


def volume_of(graph: ObjectGraph, claim: Item) -> Item | None:
    """Binding takes two writes, so one side's word is enough unless the other contradicts it."""
    kind = _VOLUME_KINDS[claim.resource.group_kind]
    known, name = volumes(graph, kind), volume_name(graph, claim)
    if name:
        volume, details = known.get(name, (None, None))
        return volume if details and (not details.claim or _names(details, claim)) else None

    def index() -> dict[Key, list[tuple[Item, VolumeDetails]]]:
        by_claim: dict[Key, list[tuple[Item, VolumeDetails]]] = {}
        for each in known.values():
            if key := each[1].claim:
                by_claim.setdefault(key, []).append(each)
        return by_claim

    candidates = graph.cached(("volumes by claim", kind), index).get(claim.meta.key, ())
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
    return claim if volume_name(graph, claim) in (None, "", volume.meta.name) else None


def claims_bound_to(graph: ObjectGraph, item: Item) -> list[Edge]:
    """The edge from a volume's claim. Empty for any other kind."""
    claim = claim_of(graph, item) if item.resource.group_kind == VOLUME else None
    return [Edge(claim, Relation.BOUND_TO, item, "bound volume")] if claim else []


def _names(details: VolumeDetails, claim: Item) -> bool:
    return details.claim == claim.meta.key and details.claim_uid in ("", claim.meta.uid)
