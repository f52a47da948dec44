"""What follows from ending a wait, worked out by the planner that `delete` uses."""

from collections.abc import Sequence
from typing import NamedTuple

import msgspec

from controller.api import names
from controller.engine.reader import GraphReader
from controller.graph.edges import Relation
from controller.kube.cluster import Cluster
from controller.kube.item import Item
from controller.kube.objects import ObjectRef
from controller.ops.plan.checks import refusals
from controller.ops.plan.data_loss import DataAtRisk
from controller.ops.plan.harms import harms_of
from controller.ops.plan.output import Harm
from controller.ops.plan.planning import PlanOptions, plan_deletion
from controller.ops.plan.policies.governing import Policies
from controller.ops.plan.targets.object_set import ObjectSet
from controller.ops.why.remedies import Approve, Delete, DropFinalizer, Release, Remedy
from controller.policy.outcome import refusal


class Consequences(NamedTuple):
    harms: list[Harm]
    dependents: list[Item]
    """What goes along with the remedies' own objects, other than by being inside them."""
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
        if isinstance(remedy, DropFinalizer):  # That finalizer will delete nothing.
            item = going[remedy.target.meta.uid]
            rest = tuple(each for each in item.meta.finalizers if each != remedy.finalizer)
            going[item.meta.uid] = item._replace(
                meta=msgspec.structs.replace(item.meta, finalizers=rest)
            )
        if isinstance(remedy, Release):  # Its steps are skipped.
            policies.by_name.pop(names.policy_of(remedy.finalizer) or "", None)
    target = ObjectSet(str(named), list(going.values()), named=True, typed={named})
    options = PlanOptions(ordered=False, keeps_volumes=keep_volumes)
    plan = await plan_deletion(GraphReader(cluster), target, options, policies)
    taken, edges = set(removed), []
    for uid in plan.cascade.going:
        for edge in () if uid in plan.cascade.requested else plan.cascade.causes[uid]:
            if edge.relation != Relation.CONTAINED_IN and edge.dependency.meta.uid in taken:
                taken.add(uid)
                edges.append(edge)
                break
    for hold in refusals.by_locks([], edges):
        raise refusal(hold.message)
    return Consequences(harms_of(plan), [edge.dependent for edge in edges], plan.data_at_risk)
