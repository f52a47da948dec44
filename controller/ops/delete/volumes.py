"""`--keep-volumes`: sets the reclaim policy of volumes to Retain before their claims go."""

from collections.abc import Callable, Sequence

from controller.kube import editing, list_all
from controller.kube.client import Client, Query
from controller.kube.concurrency import concurrently
from controller.kube.errors import ForbiddenError, KubeError
from controller.kube.item import Item
from controller.kube.objects import CLAIM, NAMESPACE, Json
from controller.kube.resources import CLAIMS, VOLUMES
from controller.ops.plan.forecast.volumes import RECLAIM_POLICY
from controller.policy.outcome import refusal

_RETAIN = {"spec": {RECLAIM_POLICY: "Retain"}}


async def retain(client: Client, volumes: Sequence[Item], report: Callable[[str], None]) -> None:
    """Raises `HeldError` unless every one of them is retained."""

    async def patch(volume: Item) -> None:
        try:
            changed = await editing.edit(client, volume.resource, volume.meta, lambda _: _RETAIN)
        except KubeError as error:
            raise refusal(f"cannot keep {volume.ref}: {error}") from None
        if changed:
            report(f"Set the reclaim policy of {volume.ref} to Retain.")

    await concurrently(patch, volumes)


async def retain_unplanned(
    client: Client, going: Sequence[Item], report: Callable[[str], None]
) -> None:
    """Retains the volume of each claim that is among these objects, or in or owned by one of them.

    The plan lacks a volume whose claim was created or bound later, or could not be listed.
    """
    claims, unlisted = await _claims_that_go(client, going)
    namespaces = _namespaces_among(going)
    if not (claims or namespaces):
        return

    def is_at_risk(volume: Json) -> bool:
        claim = volume["spec"].get("claimRef") or {}
        return (
            volume["spec"].get(RECLAIM_POLICY) != "Retain"
            and (claim.get("uid") in claims or claim.get("namespace") in namespaces)
            and volume.get("status", {}).get("phase") not in ("Released", "Failed")
        )

    try:
        documents = await client.list_documents(Query(VOLUMES))
    except ForbiddenError as error:
        if claims or namespaces & unlisted:
            raise refusal(f"--keep-volumes cannot read the volumes: {error}") from None
        return
    await retain(client, [Item.of(VOLUMES, each) for each in documents if is_at_risk(each)], report)


async def _claims_that_go(client: Client, going: Sequence[Item]) -> tuple[set[str], set[str]]:
    """The UIDs of those claims, and the namespaces in which claims may not be listed."""
    uids, namespaces = {item.meta.uid for item in going}, _namespaces_among(going)
    claims = {item.meta.uid for item in going if item.resource.group_kind == CLAIM}
    unlisted = set()

    async def look_in(namespace: str) -> None:
        try:
            found = await list_all.items(client, CLAIMS, namespace)
        except ForbiddenError:
            unlisted.add(namespace)
            return
        claims.update(
            claim.meta.uid
            for claim in found
            if claim.meta.namespace in namespaces
            or any(owner.uid in uids for owner in claim.meta.owner_references)
        )

    # The empty namespace of a cluster-scoped object stands for all, as it may own a claim in any.
    await concurrently(look_in, list(namespaces | {item.meta.namespace for item in going}))
    return claims, unlisted


def _namespaces_among(items: Sequence[Item]) -> set[str]:
    return {item.meta.name for item in items if item.resource.group_kind == NAMESPACE}
