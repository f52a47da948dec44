"""Keeps a deletion from destroying data: retains volumes, or stops at one that the plan lacks."""

from collections.abc import Callable, Sequence

from controller.kube import editing
from controller.kube.client import Client
from controller.kube.cluster import Cluster
from controller.kube.concurrency import concurrently
from controller.kube.errors import KubeError
from controller.kube.item import Item
from controller.ops.plan.catalog import Catalog
from controller.ops.plan.deletion_plan import DeletionPlan
from controller.ops.plan.forecast.volumes import STORAGE, cannot_keep, data_at_risk, served
from controller.ops.plan.harms import DATA_LOSS, is_meant_to_go
from controller.ops.plan.removal import DataAtRisk
from controller.policy.outcome import refusal


async def retain(
    client: Client, risks: Sequence[DataAtRisk], report: Callable[[str], None]
) -> None:
    """Raises `HeldError` unless every one of them is retained."""

    async def patch(risk: DataAtRisk) -> None:
        if risk.error:
            raise refusal(cannot_keep(risk))
        volume = risk.subject
        field = STORAGE[volume.resource.group_kind].policy_field
        try:
            changed = await editing.edit(
                client, volume.resource, volume.meta, lambda _: {"spec": {field: "Retain"}}
            )
        except KubeError as error:
            raise refusal(f"cannot keep {volume.ref}: {error}") from None
        if changed:
            report(f"Set the {field} of {volume.ref} to Retain.")

    await concurrently(patch, risks)


async def protect_data(
    cluster: Cluster, plan: DeletionPlan, going: Sequence[Item], report: Callable[[str], None]
) -> None:
    """Call it before each layer, since a claim may be created or bound after the plan is made.

    Retains such a volume under `--keep-volumes`. Otherwise it raises `HeldError`, unless the loss
    is allowed.
    """
    if DATA_LOSS in plan.allowed and not plan.removal.keeps_volumes:
        return
    catalog = Catalog(cluster)
    risks = await data_at_risk(catalog, [*going, *await _claims_owned_by(catalog, plan, going)])
    if plan.removal.keeps_volumes:
        await retain(cluster.client, risks, report)
        return
    shown = {risk.subject.meta.uid for risk in plan.forecast.data_at_risk}
    for risk in risks:
        if risk.subject.meta.uid not in shown and not is_meant_to_go(risk, plan.target):
            raise refusal(
                f"{risk.message} The plan did not show that, so run the command again to see it"
            )


async def _claims_owned_by(
    catalog: Catalog, plan: DeletionPlan, going: Sequence[Item]
) -> list[Item]:
    owners = (plan.removal.uids | {item.meta.uid for item in going}) - {*plan.removal.orphaning}
    # The empty namespace of a cluster-scoped object stands for all, as it may own a claim in any.
    namespaces = {item.meta.namespace for item in going}
    kinds = [kind for each in STORAGE.values() if (kind := served(catalog, each.claim))]
    listed = await concurrently(lambda k: catalog.items_in(k, namespaces, failures={}), kinds)
    return [
        claim
        for claims in listed
        for claim in claims
        if (references := claim.meta.owner_references) and all(o.uid in owners for o in references)
    ]
