"""Keeps a deletion from destroying data: retains volumes, or stops at one that the plan lacks."""

from collections.abc import Callable, Sequence

from controller.api import names
from controller.engine.reader import GraphReader
from controller.graph.objects import ObjectGraph
from controller.graph.relations import binds
from controller.graph.relations.ownership import owner_uids
from controller.kube import editing
from controller.kube.client import Client
from controller.kube.cluster import Cluster
from controller.kube.concurrency import concurrently
from controller.kube.decoding import meta_of
from controller.kube.errors import KubeError, NotFoundError
from controller.kube.item import Item
from controller.kube.objects import Json, Meta
from controller.ops.plan.data_loss import DataAtRisk, cannot_keep, data_at_risk
from controller.ops.plan.deletion_plan import DATA_LOSS, DeletionPlan
from controller.ops.plan.harms import is_meant_to_go
from controller.policy.outcome import refusal

OWN_POLICY = "teardown.dev/policy-before-retain"
"""An annotation on a volume that we have set to Retain: the policy that it had, a slash, and the
UID of its claim. Only a restore of that claim puts the policy back."""


def retaining(policy: str, claim_uid: str) -> Json:
    """The metadata of a patch that sets Retain in place of this policy."""
    return {"annotations": {OWN_POLICY: f"{policy}/{claim_uid}"}}


def policy_before_retain(volume: Meta, claim_uid: str) -> str:
    """Empty unless we have set Retain for the deletion of this claim."""
    policy, _, uid = volume.annotations.get(OWN_POLICY, "").partition("/")
    return policy if uid in ("", claim_uid) else ""


async def retain(
    client: Client, risks: Sequence[DataAtRisk], report: Callable[[str], None]
) -> None:
    """Raises `HeldError` unless every one of them is retained."""

    async def patch(risk: DataAtRisk) -> None:
        if risk.error:
            raise refusal(cannot_keep(risk))
        volume = risk.subject
        field = binds.STORAGE[volume.resource.group_kind].policy_field

        async def write(seen: Meta) -> bool:
            if not (live := await client.get(volume.resource, *seen.key)):
                return False
            meta = meta_of(live)
            details = binds.volume_details(live, meta)
            if meta.uid != seen.uid or details.is_retained:
                return False
            metadata = retaining(details.own_policy, details.claim_uid)
            metadata["annotations"][names.RETAINED_FOR_TRASH] = None
            change = {"metadata": metadata, "spec": {field: "Retain"}}
            await client.merge_patch(volume.resource, meta, change)
            return True

        try:
            changed = await editing.retrying(client, volume.resource, volume.meta, write)
        except NotFoundError:
            return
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
    if DATA_LOSS in plan.options.allowed and not plan.options.keeps_volumes:
        return
    risks = await GraphReader(cluster).ask(
        lambda graph: data_at_risk(graph, [*going, *_claims_owned_by(graph, plan, going)])
    )
    if plan.options.keeps_volumes:
        await retain(cluster.client, risks, report)
        return
    shown = {risk.subject.meta.uid for risk in plan.data_at_risk}
    for risk in risks:
        if risk.subject.meta.uid not in shown and not is_meant_to_go(risk, plan.target):
            raise refusal(
                f"{risk.message} The plan did not show that, so run the command again to see it"
            )


def _claims_owned_by(graph: ObjectGraph, plan: DeletionPlan, going: Sequence[Item]) -> list[Item]:
    """A cascade would find them too, but only by listing every kind before every layer."""
    orphaning = {uid for uid, each in plan.cascade.going.items() if each.propagation == "Orphan"}
    owners = (plan.uids | {item.meta.uid for item in going}) - orphaning
    return [
        claim
        for storage in binds.STORAGE.values()
        # The empty namespace of a cluster-scoped object stands for all: it may own a claim in any.
        for namespace in {item.meta.namespace for item in going}
        for claim in binds.claims(graph, storage.claim, namespace)
        if (own := owner_uids(claim.meta)) and own <= owners
    ]
