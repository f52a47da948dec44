"""A `DeletionPlan` as the data that `plan` prints or draws."""

from collections.abc import Collection, Iterable

import msgspec

from controller.graph.relations.containment import container_refs
from controller.kube.item import Item
from controller.ops.plan.deletion_plan import DeletionPlan
from controller.ops.plan.dependents import describe_along, what_precedes
from controller.ops.plan.harms import harms_of, not_allowed
from controller.ops.plan.output import (
    OTHER_FINALIZER,
    Break,
    Hold,
    Plan,
    PlannedObject,
    SetPlan,
    planned,
)
from controller.ops.plan.policies.governing import Policies
from controller.ops.plan.policies.one_subject import plan_without_policy

_CASCADE = (
    "--cascade does not change the steps. With --cascade=foreground, Kubernetes deletes what the "
    "subject owns at once, whatever the order here."
)


def document_of(plan: DeletionPlan) -> Plan | SetPlan:
    target = plan.target
    whole = SetPlan(
        target.title,
        layers=[_planned(layer) for layer in plan.layers],
        breaks=[
            Break(planned(e.dependent), planned(e.dependency), e.how, e.confidence)
            for e in plan.breaks
        ],
        harms=harms_of(plan),
        kept=[planned(item, why) for item, why in plan.kept],
        hooks=[
            msgspec.structs.replace(hook.planned, after_layer=layers)
            for hooks, layers in ((target.before, 0), (target.after, plan.first_layer_after_hooks))
            for hook in hooks
        ],
        holds=[*plan.refusals, *plan.holds],
        warnings=list(plan.warnings),
        notes=list(plan.notes),
    )
    whole.goes_along = describe_along(plan.along, plan.unlisted_kinds, whole.warnings, whole.notes)
    plans = {item.meta.uid: _own_plan(plan, item) for item in plan.members}
    plans |= {uid: _copy(each) for uid, each in plan.plans.items() if uid not in plans}
    if target.single:
        return _of_one_object(plan, whole, plans)
    _attribute_dependents(plan, whole.goes_along, plans)
    whole.plans = list(plans.values())
    return whole


def is_clear(document: Plan | SetPlan, allowed: Collection[str]) -> bool:
    """Whether it has no hold, refusal or harm that is not allowed. A finalizer with an operator is
    no hold."""
    plans = document.plans if isinstance(document, SetPlan) else [document]
    holds = [*document.holds, *(hold for each in plans for hold in each.all_holds)]
    return not (
        not_allowed(document.harms, allowed)
        or any(hold.reason != OTHER_FINALIZER for hold in holds)
        or any(policy.missing_permissions for each in plans for policy in each.policies)
    )


def _planned(items: Iterable[Item]) -> list[PlannedObject]:
    return [planned(item, what_precedes(item.resource, item.meta)) for item in items]


def _own_plan(plan: DeletionPlan, item: Item) -> Plan:
    if own := plan.plans.get(item.meta.uid):
        return _copy(own)
    return plan_without_policy(Policies({}, complete=False), item.resource, item.meta)


def _copy(plan: Plan) -> Plan:
    return msgspec.structs.replace(plan, goes_along=list(plan.goes_along))


def _of_one_object(plan: DeletionPlan, whole: SetPlan, plans: dict[str, Plan]) -> Plan:
    """Whatever the policies of other objects would do is folded into the named object's plan."""
    own = plans.pop(plan.members[0].meta.uid)
    by_other_steps = [
        planned(item, f"by the steps of {plans[subject].subject}")
        for item in plan.by_steps
        if (subject := plan.subject_of[item.meta.uid]) in plans
    ]
    other_holds = [
        Hold(hold.reason, f"{other.subject}: {hold.message}", hold.objects)
        for other in plans.values()
        for hold in other.all_holds
        if hold.reason != OTHER_FINALIZER
    ]
    has_steps = any(each.steps for each in own.policies)
    return msgspec.structs.replace(
        own,
        layers=whole.layers,
        breaks=whole.breaks,
        harms=whole.harms,
        kept=whole.kept,
        holds=[*own.holds, *whole.holds, *other_holds],
        goes_along=[*whole.goes_along, *by_other_steps, *own.goes_along],
        warnings=[*whole.warnings, *own.warnings, *(w for p in plans.values() for w in p.warnings)],
        notes=[*own.notes, *whole.notes, *([_CASCADE] if has_steps else [])],
    )


def _attribute_dependents(
    plan: DeletionPlan, along: list[PlannedObject], plans: dict[str, Plan]
) -> None:
    """Adds each object that goes along to the plan of the object that it goes because of."""
    emptied = {item.ref: item.meta.uid for item in plan.emptied}
    causes = {
        item.meta.uid: emptied[ref]
        for item in (plan.deleted_directly if emptied else ())
        for ref in container_refs(item)
        if ref in emptied
    }
    causes |= plan.subject_of | {e.dependent.meta.uid: e.dependency.meta.uid for e in plan.along}
    for each in along:
        chain = [causes[each.uid]]
        while chain[-1] not in plans and causes.get(chain[-1]) not in (None, *chain):
            chain.append(causes[chain[-1]])
        if chain[-1] in plans:
            plans[chain[-1]].goes_along.append(each)
