"""What the policies would do about one object's deletion. It stores nothing in any cluster."""

from collections.abc import Collection, Sequence
from functools import partial
from typing import NamedTuple

from controller.api import names
from controller.engine.reader import GraphReader
from controller.graph.cascade import DeleteRequest, cascade
from controller.graph.edges import Edge
from controller.graph.objects import ObjectGraph
from controller.graph.relations.containment import CONTAINER_KINDS
from controller.graph.relations.operates.finder import needs_an_operator
from controller.kube.cluster import Cluster
from controller.kube.decoding import meta_of
from controller.kube.errors import NoSuchObjectError
from controller.kube.item import Item
from controller.kube.objects import Key, Meta, Resource
from controller.ops.plan.dependents import describe_along, unlisted_kinds
from controller.ops.plan.output import OTHER_FINALIZER, Hold, Plan, PlannedObject, PolicyPlan
from controller.ops.plan.policies.governing import Policies, governance
from controller.policy import ownership

NO_POLICY = "PolicyMissing"
_OUR_OWN = {
    ownership.FINALIZER: "The controller first undoes the tracker's changes to shared objects.",
    names.POLICY_FINALIZER: "Its teardowns under way finish first; other subjects are released.",
}


class ObjectPlan(NamedTuple):
    plan: Plan
    """Its `goes_along` covers other clusters only."""
    by_steps: Sequence[DeleteRequest] = ()
    """What the steps delete in the home cluster."""


async def plan_object(
    cluster: Cluster,
    policies: Policies,
    resource: Resource,
    key: Key,
    *,
    controller_user: str | None = None,
    dependents: bool = False,
    deleted_too: Collection[str] = (),
) -> ObjectPlan:
    """The rights of `controller_user` are checked, if it is given. Raises `KubeError`."""
    document = await cluster.client.get(resource, *key)
    if not document:
        raise NoSuchObjectError(404, "NotFound", f"{resource.ref(*key)} does not exist")
    meta = meta_of(document)
    matches, notes, warnings = await governance(cluster, policies, Item(resource, meta), document)
    plan = plan_without_policy(policies, resource, meta)
    plan.notes[:0], plan.warnings = notes, warnings
    if not matches:
        return ObjectPlan(plan)

    from controller.engine.guests import Guests
    from controller.ops.plan.policies.steps import PolicyPlanner
    from controller.policy.namesakes import served_namesake_warnings

    plan.under_way |= names.is_requested(meta) and any(
        each.policy and each.policy.before_delete for each in matches
    )
    guests = Guests(cluster)
    planners = [PolicyPlanner(cluster, guests, each, deleted_too) for each in matches]
    by_steps: list[DeleteRequest] = []
    try:
        for planner in planners:
            await planner.fill_in(controller_user, under_way=plan.under_way)
            plan.policies.append(planner.plan)
            plan.warnings += _warnings(planner.plan, resource, meta)
            for name, (in_cluster, deleted) in planner.deletions.items():
                if not name:
                    by_steps += deleted
                elif dependents:
                    reader = GraphReader(in_cluster)
                    along, unlisted = await reader.ask(partial(_along, requests=deleted))
                    plan.goes_along += describe_along(
                        along, unlisted, plan.warnings, plan.notes, name
                    )
    finally:
        await guests.close()
        for planner in planners:
            planner.close()
    plan.warnings += (
        f"Policy {match.name}, {warning}."
        for match in matches
        if match.policy
        for warning in served_namesake_warnings(match.policy, cluster.discovery)
    )
    return ObjectPlan(plan, by_steps)


def plan_without_policy(policies: Policies, resource: Resource, meta: Meta) -> Plan:
    plan = Plan(PlannedObject.of(resource, meta), meta.terminating)
    for finalizer in meta.finalizers:
        if finalizer in _OUR_OWN:
            plan.notes.append(_OUR_OWN[finalizer])
        elif needs_an_operator(finalizer, resource):
            message = f"the object stays until an operator removes finalizer {finalizer}"
            plan.holds.append(Hold(OTHER_FINALIZER, message))
        elif (
            (name := names.policy_of(finalizer))
            and policies.complete
            and name not in policies.by_name
        ):
            message = (
                f"{plan.subject} has finalizer {finalizer}, but there is no policy {name}; "
                "run `teardown release`"
            )
            plan.holds.append(Hold(NO_POLICY, message))
    return plan


def _along(graph: ObjectGraph, requests: Sequence[DeleteRequest]) -> tuple[list[Edge], list[str]]:
    deletion = cascade(graph, requests)
    return deletion.along, unlisted_kinds(graph, deletion.items)


def _warnings(policy: PolicyPlan, resource: Resource, meta: Meta) -> list[str]:
    warnings, ref = [], resource.ref(*meta.key)
    if not policy.guarded and meta.terminating:
        warnings.append(
            f"{ref} began terminating without {names.finalizer(policy.name)}, or has been "
            f"released: policy {policy.name} will run no step."
        )
    elif not policy.guarded and policy.installed:
        warnings.append(
            f"{ref} does not have {names.finalizer(policy.name)} yet. If it is deleted now, "
            f"policy {policy.name} runs no step. Is the controller running, and the policy Ready?"
        )
    if resource.group_kind in CONTAINER_KINDS and policy.trigger == "OnDelete" and policy.steps:
        warnings.append(
            f"A finalizer does not save the contents of a {resource.kind}: they go at once, "
            f"whatever the order here. Give policy {policy.name} trigger: BeforeDelete."
        )
    return warnings
