"""What follows from ending a wait, worked out by the planner that `delete` uses."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from typing import NamedTuple

import msgspec

from controller.api import names
from controller.engine.reader import GraphReader
from controller.graph.cascade import DeleteRequest, cascade
from controller.graph.edges import Edge, Relation
from controller.graph.objects import ObjectGraph
from controller.graph.spare import spare
from controller.kube.cluster import Cluster
from controller.kube.errors import ForbiddenError
from controller.kube.item import Item
from controller.kube.objects import CLAIM, ObjectRef
from controller.ops.plan.checks import refusals
from controller.ops.plan.data_loss import DataAtRisk
from controller.ops.plan.deletion_plan import DATA_LOSS, DeletionPlan
from controller.ops.plan.harms import harms_of
from controller.ops.plan.output import Harm, planned
from controller.ops.plan.planning import PlanOptions, plan_deletion
from controller.ops.plan.policies.governing import Policies
from controller.ops.plan.targets.object_set import ObjectSet
from controller.ops.why.remedies import (
    Approve,
    DeleteObject,
    DropFinalizer,
    DropOwnFinalizer,
    Remedy,
)
from controller.policy.outcome import refusal


class Consequences(NamedTuple):
    harms: list[Harm]
    dependents: list[Item]
    """What goes because of the remedies' own objects, and so has to be saved with them."""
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

    Raises `HeldError` if a protected object would go along, or a remedy would delete a kept one.
    """
    removed = {
        each.target.meta.uid: each.target
        for each in remedies
        if isinstance(each, DeleteObject | DropFinalizer | Approve)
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
        if isinstance(remedy, DropOwnFinalizer):  # Its steps are skipped.
            policies.by_name.pop(names.policy_of(remedy.finalizer) or "", None)
    target = ObjectSet(str(named), list(going.values()), named=True, typed={named})
    options = PlanOptions(ordered=False, keeps_volumes=keep_volumes)
    reader = GraphReader(cluster)
    plan = await plan_deletion(reader, target, options, policies)
    by_steps, edges = taken_along(plan, removed)
    for hold in refusals.by_locks([], edges):
        raise refusal(hold.message)
    for objection in await reader.ask(lambda graph: objections(graph, remedies, stuck)):
        raise refusal(objection)
    dependents = [*by_steps, *(edge.dependent for edge in edges)]
    harms = [*harms_of(plan), *unseen_data_loss(reader.graph, target.members[0])]
    return Consequences(harms, dependents, plan.data_at_risk)


def unseen_data_loss(graph: ObjectGraph, item: Item) -> list[Harm]:
    """`delete` refuses a plan that a failing server has left incomplete. `fix` has to work in a
    cluster that is unwell, so it asks for consent, and only if data could be lost."""
    return [
        Harm(
            DATA_LOSS, planned(item), f"Claims may go with {item.ref}, but cannot be read: {error}"
        )
        for resource, error in graph.unread.items()
        if resource.group_kind == CLAIM and not isinstance(error, ForbiddenError)
    ]


def taken_along(plan: DeletionPlan, removed: Collection[str]) -> tuple[list[Item], list[Edge]]:
    """What goes because of the objects with these UIDs: the objects of their policies' steps, and
    an edge from each other. A Namespace or CRD that is terminating is being emptied anyway."""
    steps_of, edges_to = defaultdict(list), defaultdict(list)
    for item in plan.by_steps:
        steps_of[plan.subject_of[item.meta.uid]].append(item)
    for edge in (each for causes in plan.cascade.causes.values() for each in causes):
        if not (edge.relation == Relation.CONTAINED_IN and edge.dependency.meta.terminating):
            edges_to[edge.dependency.meta.uid].append(edge)
    by_steps, edges, pending, seen = [], [], list(removed), set(plan.cascade.requested)
    for uid in pending:
        for item in steps_of.pop(uid, ()):
            by_steps.append(item)
            pending.append(item.meta.uid)
        for edge in edges_to.pop(uid, ()):
            if edge.dependent.meta.uid not in seen:
                seen.add(edge.dependent.meta.uid)
                edges.append(edge)
                pending.append(edge.dependent.meta.uid)
    return by_steps, edges


def objections(graph: ObjectGraph, remedies: Sequence[Remedy], stuck: Item | None) -> list[str]:
    """Why some of the remedies' deletions must not be sent. The user has not named their objects,
    so keep marks count, except on what Kubernetes deletes with the `stuck` object anyway."""
    deleted = [
        r.target for r in remedies if isinstance(r, DeleteObject) and not r.target.meta.terminating
    ]
    if deleted and stuck and stuck.meta.terminating:
        under_way = cascade(graph, [DeleteRequest(stuck)])
        deleted = [item for item in deleted if not under_way.goes(item)]
    spared = spare(cascade(graph, map(DeleteRequest, deleted)))
    return [f"{i.ref} has to stay: {spared[i.meta.uid]}" for i in deleted if i.meta.uid in spared]
