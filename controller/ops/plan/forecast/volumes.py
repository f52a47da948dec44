"""The PersistentVolumes whose data a deletion would destroy."""

from controller.kube.item import Item
from controller.kube.objects import CLAIM, VOLUME, Json, Key
from controller.kube.resources import VOLUMES
from controller.ops.plan.forecast.surroundings import Surroundings
from controller.ops.plan.model import Hold
from controller.ops.plan.removal import Forecast
from controller.policy.outcome import explain, listing

RECLAIM_POLICY = "persistentVolumeReclaimPolicy"


async def add_those_at_risk(around: Surroundings, forecast: Forecast) -> None:
    """Adds the volumes whose reclaim policy is not Retain, and says what becomes of them."""
    claims = {claim.meta.key: claim for claim in around.going[CLAIM]}
    if not (claims or around.going[VOLUME]):
        return
    by_volume = await _bound_claims(around, claims)
    documents = await around.reader.documents(VOLUMES)
    if documents is None:
        # A claim that is not bound yet may be by the time that it is deleted.
        at_risk = claims if around.removal.keeps_volumes else by_volume
        _add_unknown([*at_risk.values(), *around.going[VOLUME]], around, forecast)
    for document in documents or ():
        volume, policy = Item.of(VOLUMES, document), document["spec"].get(RECLAIM_POLICY)
        claim = _claim_of(document, claims, by_volume)
        if policy == "Retain" or not (claim or around.timeline.goes(volume)):
            continue
        forecast.volumes.append(volume)
        size = document["spec"].get("capacity", {}).get("storage", "unknown size")
        named = f"{volume.ref} ({size}{f', bound to {claim.ref}' if claim else ''})"
        if around.removal.keeps_volumes:
            forecast.notes.append(f"The reclaim policy of {named} is set to Retain first.")
        else:
            forecast.warnings.append(
                f"The data on {named} would be destroyed, because its reclaim policy is {policy}. "
                "`teardown delete --keep-volumes` keeps it."
            )


async def _bound_claims(around: Surroundings, claims: dict[Key, Item]) -> dict[str, Item]:
    """The claims by the name of the volume that each asks for."""
    namespaces = {namespace for namespace, _ in claims}
    return {
        reference.target.name: claims[claim.meta.key]
        for claim, references in (await around.referrers(CLAIM, namespaces) if claims else ())
        for reference in references
        if claim.meta.key in claims and reference.target.group_kind == VOLUME
    }


def _claim_of(volume: Json, claims: dict[Key, Item], by_volume: dict[str, Item]) -> Item | None:
    """The volume's own `claimRef` decides, if it has one yet."""
    if not (reference := volume["spec"].get("claimRef")):
        return by_volume.get(volume["metadata"]["name"])
    claim = claims.get((reference.get("namespace", ""), reference.get("name", "")))
    return claim if claim and reference.get("uid", claim.meta.uid) == claim.meta.uid else None


def _add_unknown(items: list[Item], around: Surroundings, forecast: Forecast) -> None:
    named = listing(sorted(item.ref for item in items), len(items))
    if items and around.removal.keeps_volumes:
        error = around.failures[VOLUMES]
        message = f"--keep-volumes cannot keep the data of {named}: {error}"
        forecast.refusals.append(Hold(str(explain(error).reason), message))
    elif items:
        forecast.warnings.append(
            f"The data of {named} may be destroyed. That depends on the reclaim policy of each "
            "volume, which could not be read."
        )
