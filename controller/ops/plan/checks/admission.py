"""What to do about a DELETE that a dry run says an admission rule would not let pass."""

import re
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

from controller.api.record import Reason
from controller.kube.client import Client
from controller.kube.cluster import Cluster
from controller.kube.concurrency import concurrently
from controller.kube.errors import KubeError
from controller.kube.item import Item
from controller.kube.objects import NAMESPACE
from controller.kube.resources import ADMISSION_POLICIES
from controller.ops.plan.deletion_plan import DeletionPlan
from controller.ops.plan.output import Hold, planned
from controller.ops.why.admission_rules import EXPLAINED_BY_POLICY
from controller.ops.why.explanation import CauseName
from controller.policy.outcome import listing

_STOPPED_BY_ADMISSION = (CauseName.DELETE_REFUSED, CauseName.ADMISSION_WEBHOOK)
_NAMESPACE_CONTROLLER = "system:serviceaccount:kube-system:namespace-controller"
_TERMINATION = re.compile(r"namespaceObject\.\??(metadata\.\??deletionTimestamp|status\.\??phase)")


class RefusedDeletes(NamedTuple):
    refusals: list[Hold]
    left_to_namespace: list[Item]
    """The contents of an emptied Namespace that its controller may delete, but not the user."""


async def refused_deletes(
    cluster: Cluster, plan: DeletionPlan, outages: Sequence[Hold]
) -> RefusedDeletes:
    """`outages` rest on a few objects of each kind. Of a kind that failed, this tries them all."""
    failed = {
        (each.api_version, each.kind)
        for hold in outages
        if hold.reason in _STOPPED_BY_ADMISSION
        for each in hold.objects
    }
    tried: list[Item] = []
    for layer in plan.layers:
        tried += (
            item
            for item in layer
            if (item.resource.api_version, item.resource.kind) in failed
            and not item.meta.terminating
        )
        if any(item.resource.group == ADMISSION_POLICIES.group for item in layer):
            break  # The rule may be gone by the next layer.
    errors = await concurrently(lambda item: _dry_run(cluster.client, item), tried)
    refused = [(i, e) for i, e in zip(tried, errors, strict=True) if e and _is_from_admission(e)]
    emptied = {item.meta.name for item in plan.emptied if item.ref.group_kind == NAMESPACE}
    members = {item.meta.uid for item in plan.members}
    left: list[Item] = []
    stopped: list[tuple[Item, KubeError]] = []

    async def judge(refusal: tuple[Item, KubeError]) -> None:
        item, error = refusal
        is_content = item.meta.namespace in emptied and item.meta.uid not in members
        if is_content and await _goes_with_namespace(cluster, item, error):
            left.append(item)
        else:
            stopped.append(refusal)

    await concurrently(judge, refused)
    if not stopped:
        return RefusedDeletes([], left)
    first, error = min(stopped, key=lambda refusal: refusal[0].ref)
    hook = error.cause and error.cause.name_if("WebhookFailed")
    message = f"{first.ref} cannot be deleted: "
    message += f"webhook {hook} is not answering" if hook else str(error)
    if first.meta.namespace in emptied and not hook:
        message += "; if the namespace controller is exempt from that rule, pass --no-order"
    objects = [planned(first)]
    return RefusedDeletes([Hold(str(Reason.REJECTED), message, objects)], left)


def add_to_plan(refused: RefusedDeletes, plan: DeletionPlan) -> None:
    plan.refusals += refused.refusals
    if left := {item.meta.uid: item.ref for item in refused.left_to_namespace}:
        plan.holds = [
            hold
            for hold in plan.holds
            if hold.reason not in _STOPPED_BY_ADMISSION
            or any(each.uid not in left for each in hold.objects)
        ]
        plan.notes.append(
            "An admission rule lets these go only with their Namespace, so they are left to that: "
            f"{listing(sorted(left.values()))}."
        )


async def _dry_run(client: Client, item: Item) -> KubeError | None:
    try:
        await client.delete(item.resource, item.meta, dry_run=True)
    except KubeError as error:
        return error
    return None


def _is_from_admission(error: KubeError) -> bool:
    """Our own rules are part of the plan: the command requests the teardown, or waits."""
    return bool(
        error.cause
        and error.cause.type in ("WebhookFailed", "WebhookDenied", "AdmissionPolicyDenied")
        and not error.cause.name.endswith(EXPLAINED_BY_POLICY)
    )


async def _goes_with_namespace(cluster: Cluster, item: Item, error: KubeError) -> bool:
    """A rule exempts either the namespace controller or a terminating Namespace. No dry run can
    show the latter beforehand, so it is enough that the admission policy reads that field."""
    if name := error.cause and error.cause.name_if("AdmissionPolicyDenied"):
        with suppress(KubeError):
            policy = await cluster.client.get(ADMISSION_POLICIES, "", name)
            if policy and _TERMINATION.search(str(policy["spec"])):
                return True
    return not await _dry_run(cluster.client.as_user(_NAMESPACE_CONTROLLER), item)
