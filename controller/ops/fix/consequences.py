"""What follows from ending a wait, worked out by the planner that `delete` uses."""

from collections.abc import Sequence
from typing import NamedTuple

from controller.api import names
from controller.kube.cluster import Cluster
from controller.kube.item import Item
from controller.kube.objects import ObjectRef
from controller.ops.plan import refusals
from controller.ops.plan.along import nearest_cause
from controller.ops.plan.catalog import Catalog
from controller.ops.plan.governing import Policies
from controller.ops.plan.harms import harms_of
from controller.ops.plan.model import Harm
from controller.ops.plan.object_set import ObjectSet
from controller.ops.plan.removal import DataAtRisk
from controller.ops.plan.set_planner import PlanOptions, plan_deletion
from controller.ops.why.remedies import Approve, Delete, DropFinalizer, Release, Remedy
from controller.policy.outcome import refusal


class Consequences(NamedTuple):
    harms: list[Harm]
    dependents: list[Item]
    """What the garbage collector deletes once the remedies' own objects have gone."""
    data_at_risk: list[DataAtRisk]


async def consequences_of(
    cluster: Cluster,
    remedies: Sequence[Remedy],
    named: ObjectRef,
    stuck: Item | None,
    *,
    keep_volumes: bool,
) -> Consequences:
    """Any remedy may be the one that ends the wait, so the `stuck` object counts as going too.

    Raises `HeldError` if a protected object would go along.
    """
    removed = {
        each.target.meta.uid: each.target
        for each in remedies
        if isinstance(each, Delete | DropFinalizer | Approve)
    }
    going = removed | ({stuck.meta.uid: stuck} if stuck and names.is_ending(stuck.meta) else {})
    if not going:
        return Consequences([], [], [])
    policies = await Policies.read(cluster)
    for remedy in remedies:
        if isinstance(remedy, Release):  # Its steps are skipped.
            policies.by_name.pop(names.policy_of(remedy.finalizer) or "", None)
    target = ObjectSet(str(named), list(going.values()), named=True, typed={named})
    options = PlanOptions(ordered=False, keeps_volumes=keep_volumes)
    plan = await plan_deletion(Catalog(cluster), target, options, policies)
    owned = [each for each in plan.along.dependents if each.collected]
    causes = {each.item.meta.uid: each.cause for each in owned}
    dependents = [each.item for each in owned if nearest_cause(each.cause, causes, removed)]
    for hold in refusals.by_locks([], dependents):
        raise refusal(hold.message)
    return Consequences(harms_of(plan), dependents, plan.forecast.data_at_risk)
