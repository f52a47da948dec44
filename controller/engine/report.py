"""Puts a teardown's state into the words of its record."""

from collections.abc import Sequence

from controller.api.record import Reason, StepStatus
from controller.engine.actions import ACTIONS
from controller.engine.steps.preview import Preview
from controller.engine.target import Target
from controller.policy.outcome import FINISHED, Outcome, listing, waiting

WORKING = waiting("the steps are under way")
ABOUT_REFERRERS = (Reason.IS_BEING_USED, Reason.DEPENDENCY_CYCLE)
CALLED_OFF = Outcome(
    "finished", Reason.CALLED_OFF, "the subject no longer matches, or the request was withdrawn"
)
# The steps have their own messages, so the summary need not hold them all.
_STEPS_IN_A_SUMMARY = 6


def blocks(outcome: Outcome) -> bool:
    return outcome.state == "blocked" or outcome.reason == Reason.IS_BEING_USED


def summary(blockers: Sequence[Outcome]) -> Outcome | None:
    if len(blockers) <= 1:
        return blockers[0] if blockers else None
    messages = [each.message for each in blockers[:_STEPS_IN_A_SUMMARY]]
    return blockers[0].but(message="; ".join(messages))


def completed(steps: Sequence[StepStatus], gave_up: bool) -> Outcome:
    late = [each for each in steps if each.state == "TimedOut"]
    if late or gave_up:
        return _incomplete(Reason.TIMED_OUT, "released after a timeout", late)
    if skipped := [each for each in steps if each.state not in ("Done", "Skipped")]:
        return _incomplete(Reason.ABANDONED, "someone marked it as finished", skipped)
    kept = sum(each.kept for each in steps)
    spared = f"; objects kept: {kept:,}" if kept else ""
    notes = "".join(f"; step {step.name}: {step.message}" for step in steps if step.message)
    return Outcome("finished", Reason.COMPLETED, f"every step has finished{spared}{notes}")


def abandoned(
    steps: Sequence[StepStatus], how: str = "someone else removed the finalizer"
) -> Outcome:
    unfinished = [each for each in steps if each.state not in ("Done", "Skipped")]
    return _incomplete(Reason.ABANDONED, how, unfinished)


def _incomplete(reason: Reason, how: str, steps: Sequence[StepStatus]) -> Outcome:
    remaining = sum(each.remaining for each in steps)
    message = how
    if steps:
        message += f"; unfinished steps: {listing([each.name for each in steps])}"
    if remaining:
        objects = [found for each in steps for found in each.objects]
        message += f"; left behind: {listing(objects, remaining)}"
    return Outcome("finished", reason, message, remaining)


def audited(previews: Sequence[Preview], use: Outcome | None, *, started: bool) -> Outcome:
    doings = [f"would hold: {use.message}"] if use else []
    doings += [f"{each.step.name}: {_would(each)}" for each in previews[:_STEPS_IN_A_SUMMARY]]
    effect = "audit, so nothing was changed"
    if started:
        effect = "switched to audit, so the steps stopped part-way"
    return Outcome("finished", Reason.AUDITED, f"{effect}. {'; '.join(doings)}".strip())


def audited_step(preview: Preview) -> StepStatus:
    def note(_: Target) -> str:
        return f"would {ACTIONS[preview.step.action.name].verb} it"

    outcome = preview.plan.describe(preview.plan.hold or FINISHED, note)
    return StepStatus(
        preview.step.name,
        "Skipped" if preview.skipped else "Audited",
        outcome.remaining,
        outcome.reason,
        _would(preview),
        list(outcome.objects),
        outcome.kept,
        list(outcome.kept_objects),
    )


def _would(preview: Preview) -> str:
    plan = preview.plan
    if preview.skipped:
        return "would be skipped"
    if plan.hold:
        return f"would hold: {plan.hold.message}"
    if plan.note:
        return f"would {plan.note}"
    return (
        f"would {ACTIONS[preview.step.action.name].verb} {plan.names()}"
        if plan.layers
        else "nothing to do"
    )
