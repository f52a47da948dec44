"""Progress as a record stores it, and back. Records of every earlier release are read too."""

from collections.abc import Iterator

from controller.api.record import JobRef, Reason, Record, StepState, StepStatus
from controller.kube import clock
from controller.kube.resources import JOBS
from controller.policy import inventory
from controller.policy.outcome import FINISHED, Outcome
from controller.policy.policy import Policy
from controller.policy.progress import Digests, Progress, StepProgress, next_moment

_OUTDATED = (
    "The step was changed after it had finished. It is not run again, because a later step has "
    "already changed objects"
)


def step_statuses(progress: Progress, now: float) -> list[StepStatus]:
    statuses = []
    for step in progress.policy.steps:
        own = progress.steps[step.name]
        outcome = progress.blocker(step, now) or own.outcome or FINISHED
        state: StepState = "Blocked" if outcome.state == "blocked" else "Running"
        statuses.append(
            StepStatus(
                step.name,
                own.ended or ("Pending" if own.started is None else state),
                outcome.remaining,
                outcome.reason,
                _OUTDATED if progress.is_outdated(step) else outcome.message,
                list(outcome.objects),
                outcome.kept,
                list(outcome.kept_objects),
                clock.stamp(own.started, precise=True),
                outcome.cause,
                *own.digests,
                touched=own.touched or own.writing,
            )
        )
    return statuses


def stored_digests(record: Record, policy: Policy) -> dict[str, Digests]:
    """Of the steps that the record shows. Early records hold only the steps themselves."""
    digests = {each["name"]: Digests.of(each, policy) for each in record.spec.steps}
    for each in record.status.steps:
        if each.digest:
            digests[each.name] = Digests(each.digest, each.action_digest)
    return digests


def restore(record: Record | None, policy: Policy) -> Progress:
    """The progress in `record`, following `policy` as it is now."""
    progress = Progress(policy, freezes=list(record.status.freezes) if record else [])
    if record and record.has_progress:
        status, digests = record.status, stored_digests(record, policy)
        progress.started = clock.moment(status.started_at)
        progress.suspended = clock.moment(status.suspended_at)
        progress.held_at = next_moment() if progress.suspended or not progress.started else 0
        progress.receipts = dict(status.receipts)
        progress.jobs = list(status.jobs) or list(_jobs_of_early_record(record))
        progress.inventories = {
            digest: inventory.unpack(packed) for digest, packed in record.spec.inventories.items()
        }
        progress.steps = {
            each.name: _step(each, digests[each.name])
            for each in status.steps
            if each.name in digests and status.reason != Reason.AUDITED
        }
    progress.follow(policy)
    return progress


def _step(saved: StepStatus, digests: Digests) -> StepProgress:
    step = StepProgress(digests, clock.moment(saved.started_at), touched=saved.touched)
    if not saved.digest:  # An early record does not say, so a step that has run may have.
        step.touched = saved.state in ("Running", "Done", "TimedOut")
    if saved.state in ("Done", "Skipped", "TimedOut"):
        step.ended = saved.state
    if step.ended or saved.reason:
        step.outcome = Outcome(
            "blocked" if saved.state == "Blocked" else "waiting",
            saved.reason,
            "" if saved.message == _OUTDATED else saved.message,
            saved.remaining,
            saved.objects,
            saved.kept,
            saved.kept_objects,
            cause=saved.cause,
        )
    return step


def _jobs_of_early_record(record: Record) -> Iterator[JobRef]:
    """An early record names a running Job only among the objects that its step waits for."""
    for step in record.status.steps:
        if token := not step.digest and record.status.receipts.get(step.name):
            for each in step.objects:
                if each.kind == JOBS.kind and each.name.endswith(token):
                    yield JobRef(each.namespace, each.name, step.name)
