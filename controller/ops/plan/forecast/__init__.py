"""What would follow from a deletion: what would break or hang, and whose data would be lost."""

from copy import copy

from controller.graph.breaks import breaks
from controller.graph.kinds import is_builtin
from controller.graph.objects import ObjectGraph
from controller.graph.relations.containment import is_container
from controller.kube.errors import ForbiddenError
from controller.ops.plan.data_loss import cannot_keep, data_at_risk
from controller.ops.plan.deletion_plan import DeletionPlan
from controller.ops.plan.dependents import unlisted_kinds
from controller.ops.plan.forecast.holds import holds_of
from controller.ops.plan.forecast.warnings import WARNINGS
from controller.ops.plan.harms import HARMS
from controller.ops.plan.others import unlisted_in
from controller.ops.plan.output import Hold
from controller.policy.outcome import explain, listing

__all__ = ["forecast", "not_put_in_order"]


def forecast(graph: ObjectGraph, drafted: DeletionPlan) -> DeletionPlan:
    """A copy of the draft, with the fields filled in that the objects alone decide."""
    plan = copy(drafted)
    plan.refusals, plan.notes = list(plan.refusals), list(plan.notes)
    plan.warnings = [*plan.warnings, *(line for find in WARNINGS for line in find(graph, plan))]
    plan.breaks, plan.holds = breaks(graph, plan.cascade), holds_of(graph, plan)
    _add_data_at_risk(graph, plan)
    _add_what_is_unread(graph, plan)
    _refuse_if_the_server_failed(graph, plan)
    return plan


def _add_data_at_risk(graph: ObjectGraph, plan: DeletionPlan) -> None:
    # A claim that is not bound yet may be by the time that it is deleted, so it has to be keepable.
    keeps_volumes = plan.options.keeps_volumes
    plan.data_at_risk = data_at_risk(graph, plan.items, even_unbound=keeps_volumes)
    for risk in plan.data_at_risk:
        if not keeps_volumes:
            plan.warnings.append(risk.message)
        elif risk.error:
            plan.refusals.append(Hold(str(explain(risk.error).reason), cannot_keep(risk)))
        else:
            bound = f", which is bound to {risk.claim.ref}," if risk.claim else ""
            plan.notes.append(f"{risk.subject.ref}{bound} is set to Retain first.")


def _add_what_is_unread(graph: ObjectGraph, plan: DeletionPlan) -> None:
    plan.unlisted_kinds = unlisted_kinds(graph, plan.items) if plan.options.dependents else []
    # What a step deletes is the choice of its policy, which can have a snapshot of its own.
    plan.unlisted_containers = [
        (item, sorted(map(str, kinds)))
        for item in filter(is_container, plan.items)
        if not (item.ref in plan.target.typed or item.meta.uid in plan.subject_of)
        and not item.meta.terminating
        and (kinds := unlisted_in(graph, item))
    ]
    if kinds_in_emptied := sorted({str(r) for i in plan.emptied for r in unlisted_in(graph, i)}):
        plan.notes.append(not_put_in_order("could not be listed", kinds_in_emptied))
    denied = sorted(str(r) for r, e in graph.unread.items() if isinstance(e, ForbiddenError))
    failed = sorted({*map(str, graph.unread)} - {*denied})
    for cause, names in (("you may not list every one of", denied), ("it could not list", failed)):
        if names:
            plan.notes.append(
                f"More may break or hang than this plan shows, because {cause} these kinds: "
                f"{listing(names)}."
            )


def _refuse_if_the_server_failed(graph: ObjectGraph, plan: DeletionPlan) -> None:
    """Missing rights and a broken add-on last, so they are only noted. A failed read of a built-in
    kind usually passes, and meanwhile it may hide any harm."""
    if plan.is_under_way or plan.options.allowed.issuperset(HARMS):
        return
    for resource, error in graph.unread.items():
        if is_builtin(resource.group) and not isinstance(error, ForbiddenError):
            message = (
                f"cannot read {resource} to see what this would harm ({error}); try again, or "
                "pass --allow all"
            )
            plan.refusals.append(Hold(str(explain(error).reason), message))
            return


def not_put_in_order(problem: str, kinds: list[str]) -> str:
    return (
        f"Kinds that {problem} are not put in order, and go with their Namespace or CRD: "
        f"{listing(kinds)}."
    )
