"""The volumes and volume snapshots whose data a deletion would destroy."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

from controller.graph.locks import why_locked
from controller.kube.client import Query
from controller.kube.concurrency import concurrently
from controller.kube.errors import KubeError, UnknownKindError
from controller.kube.item import Item
from controller.kube.objects import CLAIM, NAMESPACE, VOLUME, GroupKind, Json, Resource
from controller.kube.resources import CLAIMS
from controller.ops.plan.catalog import Catalog
from controller.ops.plan.model import Hold
from controller.ops.plan.refusals import by_locks
from controller.ops.plan.removal import DataAtRisk, Forecast, Removal
from controller.policy.outcome import explain


class Storage(NamedTuple):
    """A namespaced claim, and the cluster-scoped object that stands for its data."""

    claim: GroupKind
    volume: GroupKind
    policy_field: str
    claim_field: str
    """The field of the volume's spec that refers to the claim."""


PERSISTENT_VOLUMES = Storage(CLAIM, VOLUME, "persistentVolumeReclaimPolicy", "claimRef")
VOLUME_SNAPSHOTS = Storage(
    GroupKind("snapshot.storage.k8s.io", "VolumeSnapshot"),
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


async def add_those_at_risk(removal: Removal, forecast: Forecast) -> None:
    # A claim that is not bound yet may be by the time that it is deleted, so it has to be keepable.
    forecast.data_at_risk = await data_at_risk(
        removal.catalog, removal.items, even_unbound=removal.keeps_volumes
    )
    for risk in forecast.data_at_risk:
        if not removal.keeps_volumes:
            forecast.warnings.append(risk.message)
            # A claim that `teardown protect` has marked is refused for its own lock.
            if risk.claim and not why_locked(risk.claim.meta):
                forecast.refusals += by_locks([], [risk.subject])
        elif risk.error:
            forecast.refusals.append(Hold(str(explain(risk.error).reason), cannot_keep(risk)))
        else:
            bound = f", which is bound to {risk.claim.ref}," if risk.claim else ""
            forecast.notes.append(f"{risk.subject.ref}{bound} is set to Retain first.")


def cannot_keep(risk: DataAtRisk) -> str:
    return (
        f"--keep-volumes cannot read the volumes, so it cannot keep the data of "
        f"{risk.subject.ref}: {risk.error}"
    )


async def data_at_risk(
    catalog: Catalog, going: Sequence[Item], *, even_unbound: bool = False
) -> list[DataAtRisk]:
    """The data of these objects, and of the claims in the Namespaces among them, that is not
    retained. Whatever cannot be read is at risk."""
    found = await concurrently(
        lambda each: _at_risk(catalog, each, going, even_unbound), list(STORAGE.values())
    )
    return [risk for risks in found for risk in risks]


def served(catalog: Catalog, kind: GroupKind) -> Resource | None:
    try:
        return catalog.cluster.discovery.lookup(kind)
    except UnknownKindError:
        return None


async def _at_risk(
    catalog: Catalog, storage: Storage, going: Sequence[Item], even_unbound: bool
) -> list[DataAtRisk]:
    claim_kind, volume_kind = served(catalog, storage.claim), served(catalog, storage.volume)
    if not claim_kind or not volume_kind:
        return []
    claims = {i.meta.key: i for i in going if i.resource.group_kind == storage.claim}
    volumes = {i.meta.uid: i for i in going if i.resource.group_kind == storage.volume}
    unlisted: dict[str, Item] = {}
    for namespace in (item for item in going if item.resource.group_kind == NAMESPACE):
        try:
            inside = await catalog.items_in(claim_kind, [namespace.meta.name])
            claims |= {item.meta.key: item for item in inside}
        except KubeError:
            unlisted[namespace.meta.name] = namespace
    if not (claims or volumes or unlisted):
        return []
    names = await _volume_names(catalog, claims.values())
    try:
        documents = await catalog.cluster.client.list_documents(Query(volume_kind))
    except KubeError as error:
        bound = (
            claim for claim in claims.values() if even_unbound or names.get(claim.meta.uid) != ""
        )
        unknown = (*bound, *volumes.values(), *unlisted.values())
        return [_unknown(storage, item, error) for item in unknown]

    # A claim may name a volume that does not refer back to it yet.
    asking = {names.get(claim.meta.uid): claim for claim in claims.values()}
    risks = []
    for document in documents:
        volume, spec = Item.of(volume_kind, document), document["spec"]
        reference = spec.get(storage.claim_field) or {}
        claim = claims.get((reference.get("namespace", ""), reference.get("name", "")))
        if not reference:
            claim = asking.get(volume.meta.name)
        elif claim and (reference.get("uid") or claim.meta.uid) != claim.meta.uid:
            claim = None
        is_released = (document.get("status") or {}).get("phase") in ("Released", "Failed")
        has_hidden_claim = reference.get("namespace") in unlisted and not is_released
        policy = spec.get(storage.policy_field)
        if policy != "Retain" and (claim or has_hidden_claim or volume.meta.uid in volumes):
            risks.append(DataAtRisk(volume, claim, _describe(volume, claim, spec, policy)))
    return risks


async def _volume_names(catalog: Catalog, claims: Collection[Item]) -> dict[str, str]:
    """By UID, the volume that each PersistentVolumeClaim asks for, if that can be read."""

    async def read(namespace: str) -> list[Json]:
        try:
            return await catalog.cluster.client.list_documents(Query(CLAIMS, namespace))
        except KubeError:
            return []

    namespaces = {claim.meta.namespace for claim in claims if claim.resource.group_kind == CLAIM}
    return {
        document["metadata"]["uid"]: document["spec"].get("volumeName", "")
        for documents in await concurrently(read, list(namespaces))
        for document in documents
    }


def _describe(volume: Item, claim: Item | None, spec: Json, policy: str) -> str:
    size = spec.get("capacity", {}).get("storage")
    details = ", ".join(filter(None, (size, claim and f"bound to {claim.ref}")))
    name = "reclaim" if volume.resource.group_kind == VOLUME else "deletion"
    return (
        f"The data on {volume.ref}{f' ({details})' if details else ''} would be destroyed, because "
        f"its {name} policy is {policy}. `teardown delete --keep-volumes` keeps it."
    )


def _unknown(storage: Storage, item: Item, error: KubeError) -> DataAtRisk:
    what = f"any {storage.claim.kind} in " if item.resource.group_kind == NAMESPACE else ""
    message = (
        f"The data of {what}{item.ref} may be destroyed. That depends on the policy of its "
        f"{storage.volume.kind}, which could not be read."
    )
    return DataAtRisk(item, None, message, error)
