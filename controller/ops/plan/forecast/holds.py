"""What the objects alone show would hang, including a policy that would wait for its subject."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import pairwise

from controller.api.record import Reason
from controller.graph.edges import Edge
from controller.graph.holds import holds, protectors, wait_leading_to
from controller.graph.objects import ObjectGraph
from controller.graph.relations.ownership import owner_chain
from controller.kube.item import Item
from controller.ops.plan.deletion_plan import DeletionPlan
from controller.ops.plan.output import Hold, Plan, PlannedObject, PolicyPlan, planned
from controller.ops.plan.policies.previews import steps_before
from controller.policy.outcome import listing

_LISTED_OBJECTS = 20
_IN_USE = ("ClaimInUse", "VolumeBound")


def holds_of(graph: ObjectGraph, plan: DeletionPlan) -> list[Hold]:
    found = [
        hold
        for subject in plan.plans.values()
        for policy in subject.policies
        if policy.mode != "Audit" and subject.subject.uid in plan.uids
        for hold in _cycles(graph, plan, subject, policy)
    ]
    for reason, held, by, cause, _ in holds(graph, plan.cascade):
        found.append(hold_on(held, reason, cause, by if reason in _IN_USE else ()))
    return found


def breaks_not_held(graph: ObjectGraph, plan: DeletionPlan) -> list[Edge]:
    """A policy's `inUseBy` keeps its subject for as long as a user exists, so no user breaks."""
    held_for = {
        (uid, each.meta.uid)
        for uid, subject in plan.plans.items()
        for policy in subject.policies
        if policy.guarded or not policy.installed
        for hold in policy.holds
        if hold.reason == Reason.IS_BEING_USED
        for user in filter(None, (graph.get(each.ref) for each in hold.objects))
        for each in (user, *owner_chain(graph, user))
    }
    return [e for e in plan.breaks if (e.dependency.meta.uid, e.dependent.meta.uid) not in held_for]


def hold_on(items: Sequence[Item], reason: str, cause: str, users: Sequence[Item] = ()) -> Hold:
    message = f"{listing([item.ref for item in items])} would not go: {cause}"
    return Hold(reason, message, [*map(planned, (*items[:_LISTED_OBJECTS], *users))])


def _cycles(
    graph: ObjectGraph, plan: DeletionPlan, own: Plan, policy: PolicyPlan
) -> Iterator[Hold]:
    """Follows what a subject's policy waits for, to see whether that leads back to the subject."""
    deletion, by_own_steps = plan.cascade, {each.uid for each in own.deleted}
    subject = deletion.going[own.subject.uid].item

    def is_deleted_first(by_then: set[str], item: Item) -> bool:
        if (uid := item.meta.uid) in by_own_steps:
            return uid in by_then
        return uid in deletion.requested and deletion.goes_before(item, subject)

    for opening, awaited, by_then in _waits(own, policy):
        # An object that a step only waits for is not part of the deletion, and has to be read.
        items = [
            going.item if (going := deletion.going.get(each.uid)) else graph.get(each.ref)
            for each in awaited
        ]
        for item in filter(None, items):
            if path := wait_leading_to(graph, item, subject, partial(is_deleted_first, by_then)):
                yield _cycle(graph, opening, path)
                break  # The step's other objects would only repeat the explanation.


def _waits(own: Plan, policy: PolicyPlan) -> Iterator[tuple[str, list[PlannedObject], set[str]]]:
    """Each wait in words, its objects, and the UIDs of what steps delete without waiting for it."""
    for hold in policy.holds:
        if hold.reason == Reason.IS_BEING_USED:
            yield f"policy {policy.name} waits until it is no longer used by", hold.objects, set()
    before = steps_before(policy)
    for step in policy.steps:
        if step.waits_until_gone and not step.cluster:
            by_then = {
                each.uid
                for other in own.policies
                if other.mode != "Audit"
                for deleting in other.steps
                if deleting.deletes and not (other is policy and step.name in before[deleting.name])
                for each in deleting.objects
            }
            yield f"step {step.name} of policy {policy.name} waits for", step.objects, by_then


def _cycle(graph: ObjectGraph, opening: str, path: list[Item]) -> Hold:
    links = ""
    for item, following in pairwise(path):
        link = "goes only after its owner"
        if any(each.dependent.meta.uid == following.meta.uid for each in protectors(graph, item)):
            link = "is mounted by" if following.resource.kind == "Pod" else "is bound to"
        links += f", which {link} {following.ref}"
    message = (
        f"{path[-1].ref} would wait for itself: {opening} {path[0].ref}{links}; delete "
        f"{path[-2:][0].ref} and others like it first, in an earlier step or by hand"
    )
    return Hold(str(Reason.DEPENDENCY_CYCLE), message, [*map(planned, path)])
