"""What `--cascade` and `--force` cannot do for the objects of a plan. No I/O."""

from controller.api import names
from controller.api.record import Reason
from controller.kube.objects import POD
from controller.ops.plan.deletion_plan import DeletionPlan
from controller.ops.plan.output import Hold, planned
from controller.policy.outcome import listing


def add_to_plan(plan: DeletionPlan) -> None:
    target = plan.target
    subjects = [
        item for item in plan.members if plan.previews.governs(item) or names.policies_on(item.meta)
    ]
    if subjects and target.propagation == "Orphan":
        message = (
            "--cascade=orphan would not stop the policy of "
            f"{listing([item.ref for item in subjects])}; leave it out, or put a "
            "keep mark on what should stay"
        )
        plan.refusals.append(Hold(str(Reason.ORPHANED), message, [*map(planned, subjects)]))
    elif subjects and target.propagation == "Foreground":
        plan.notes.append(
            "A policy's subject is deleted in the background despite --cascade=foreground, so that "
            "what it owns outlasts the steps."
        )
    if target.grace_seconds != 0:
        return
    if pods := [item.ref for item in plan.members if item.resource.group_kind == POD]:
        plan.warnings.append(
            f"--force does not wait for the node, so the containers of {listing(pods)} "
            "may go on running, and writing to their volumes."
        )
    if any(item.meta.finalizers for item in plan.members):
        plan.notes.append("--force removes no finalizer. If one is stuck, run `teardown fix`.")
