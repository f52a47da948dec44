"""What a deletion has come to. Each object of the plan is deleted, kept or left."""

from controller.engine.target import Target
from controller.graph.keep import keep_mark
from controller.ops.delete.deletion import Deletion
from controller.ops.plan.deletion_plan import DeletionPlan
from controller.ops.plan.output import DeleteReport, PlannedObject, planned

CREATED_AGAIN = "created again"
MAY_GO_LATER = "Kubernetes will probably delete it later"
_UNCONFIRMED = "not seen to go, because you may no longer read it"
_NOT_DELETED = "not deleted"


def before_start(plan: DeletionPlan) -> DeleteReport:
    return DeleteReport(kept=_kept(plan), left=[planned(i, _NOT_DELETED) for i in plan.items])


async def settle(deletion: Deletion) -> None:
    """After a success, reads whatever goes along and has not been seen to go."""
    remaining = deletion.remaining
    unseen = [i for uid, i in remaining.present.items() if uid not in remaining.hidden]
    await remaining.update(unseen, live=True)


def report_of(deletion: Deletion) -> DeleteReport:
    remaining, gc = deletion.remaining, deletion.gc
    report = DeleteReport([planned(item) for item in remaining.gone.values()], _kept(deletion.plan))
    for uid, item in remaining.present.items():
        if uid in remaining.hidden:
            report.left.append(planned(item, _UNCONFIRMED))
        elif uid in deletion.plan.subject_of and (
            mark := keep_mark(item.meta, item.ref.group_kind)
        ):
            report.kept.append(planned(item, mark))
        elif uid in gc.due and gc.has_new_owners(item):
            report.kept.append(planned(item, "its owners have changed since the plan"))
        elif uid in gc.retained:
            report.kept.append(planned(item, "it has been set to Retain since the plan"))
        elif uid in gc.uncertain:
            report.left.append(planned(item, MAY_GO_LATER))
        else:
            result = deletion.sender.result(item)
            note = Target.of(item.resource, item.meta).holder() or (result and result.value)
            report.left.append(planned(item, note or _NOT_DELETED))
    report.left += (planned(item, CREATED_AGAIN) for item in deletion.created_again)
    return report


def _kept(plan: DeletionPlan) -> list[PlannedObject]:
    kept: dict[object, PlannedObject] = {
        each.uid: each
        for subject in plan.plans.values()
        for policy in subject.policies
        for step in policy.steps
        for each in step.kept
        if step.deletes and each.uid not in plan.uids
    }
    # An object that the user may not read has a name, but no UID.
    kept.update((item.meta.uid or item.ref, planned(item, why)) for item, why in plan.kept)
    return list(kept.values())
