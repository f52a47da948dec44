"""The volumes and volume snapshots whose data a deletion would destroy."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from controller.api import names
from controller.graph.kinds import is_builtin
from controller.graph.objects import ObjectGraph
from controller.graph.relations import binds
from controller.graph.relations.binds import Storage, VolumeDetails
from controller.kube.errors import KubeError
from controller.kube.item import Item
from controller.kube.objects import CLAIM, NAMESPACE, STATEFUL_SET, VOLUME, Json, Meta


class DataAtRisk(NamedTuple):
    """A volume, or the content of a volume snapshot, that would not be retained."""

    subject: Item
    """The volume. If that cannot be read, the claim, or what would take the claim along."""
    claim: Item | None
    message: str
    error: KubeError | None = None
    """Why the volume cannot be read."""
    is_of_owner: bool = False
    """Whether `subject` only may own claims, which cannot be listed."""


def data_at_risk(
    graph: ObjectGraph, going: Sequence[Item], *, even_unbound: bool = False
) -> list[DataAtRisk]:
    """The data of these objects, and of the claims in the Namespaces among them, that is not
    retained. Whatever cannot be read is at risk."""
    return [
        risk
        for storage in binds.STORAGE.values()
        if storage.claim in graph.resources and storage.volume in graph.resources
        for risk in _at_risk(graph, storage, going, even_unbound)
    ]


def cannot_keep(risk: DataAtRisk) -> str:
    return (
        f"--keep-volumes cannot read the volumes, so it cannot keep the data of "
        f"{risk.subject.ref}: {risk.error}"
    )


def _at_risk(
    graph: ObjectGraph, storage: Storage, going: Sequence[Item], even_unbound: bool
) -> Iterator[DataAtRisk]:
    claims = {i.meta.key: i for i in going if i.resource.group_kind == storage.claim}
    volumes = {i.meta.uid: i for i in going if i.resource.group_kind == storage.volume}
    unlisted: dict[str, Item] = {}
    for namespace in (item for item in going if item.resource.group_kind == NAMESPACE):
        claims |= {i.meta.key: i for i in binds.claims(graph, storage.claim, namespace.meta.name)}
        if graph.failure(storage.claim, namespace.meta.name):
            unlisted[namespace.meta.name] = namespace
    for owner in going if storage.claim == CLAIM and graph.unread else ():
        error = graph.failure(CLAIM, owner.meta.namespace)
        if error and owner.meta.namespace not in unlisted and _may_own_claims(graph, owner):
            message = f"{owner.ref} would take along any claims that it owns, and those could not "
            yield DataAtRisk(owner, None, f"{message}be listed.", error, is_of_owner=True)
    if not (claims or volumes or unlisted):
        return
    known = binds.volumes(graph, storage.volume)
    bound = {v.meta.uid: claim for claim in claims.values() if (v := binds.volume_of(graph, claim))}
    if error := graph.failure(storage.volume):
        maybe_bound = (
            claim
            for claim in claims.values()
            if even_unbound or storage.claim != CLAIM or binds.volume_name(graph, claim) != ""
        )
        for item in (*maybe_bound, *volumes.values(), *unlisted.values()):
            yield _unknown(storage, item, error)
        return
    for volume, details in known.values():
        claim, is_released = bound.get(volume.meta.uid), details.phase in ("Released", "Failed")
        has_hidden_claim = details.claim and details.claim[0] in unlisted and not is_released
        goes = claim or has_hidden_claim or volume.meta.uid in volumes
        if goes and not details.is_retained:
            yield DataAtRisk(volume, claim, _describe(volume, claim, details))


def _may_own_claims(graph: ObjectGraph, item: Item) -> bool:
    kind = item.resource.group_kind
    if kind == STATEFUL_SET:
        return bool(graph.extract(item, _deletes_its_claims))
    is_storage = any(kind in (each.claim, each.volume) for each in binds.STORAGE.values())
    is_ours = kind in (names.POLICIES.group_kind, names.RECORDS.group_kind)
    return not (is_builtin(kind.group) or is_storage or is_ours)


def _deletes_its_claims(stateful_set: Json, _: Meta, /) -> bool:
    policy = stateful_set["spec"].get("persistentVolumeClaimRetentionPolicy") or {}
    return policy.get("whenDeleted") == "Delete"


def _describe(volume: Item, claim: Item | None, details: VolumeDetails) -> str:
    facts = ", ".join(filter(None, (details.size, claim and f"bound to {claim.ref}")))
    name = "reclaim" if volume.resource.group_kind == VOLUME else "deletion"
    cause = f"its {name} policy is {details.reclaim_policy}"
    if details.own_policy != details.reclaim_policy:
        cause = "the trash retains it only for its TTL"
    return (
        f"The data on {volume.ref}{f' ({facts})' if facts else ''} would be destroyed, because "
        f"{cause}. `teardown delete --keep-volumes` keeps it."
    )


def _unknown(storage: Storage, item: Item, error: KubeError) -> DataAtRisk:
    what = f"any {storage.claim.kind} in " if item.resource.group_kind == NAMESPACE else ""
    message = (
        f"The data of {what}{item.ref} may be destroyed. That depends on the policy of its "
        f"{storage.volume.kind}, which could not be read."
    )
    return DataAtRisk(item, None, message, error)
