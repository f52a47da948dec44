"""How far one teardown has come under one policy: its steps, their clocks, and what they made.

This is plain state. It reads no clock and sends nothing: the step runner tells it what has
happened, and the release decision reads it.
"""

from collections.abc import Collection
from dataclasses import dataclass, field
from hashlib import sha256
from itertools import count
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import msgspec
from msgspec.structs import replace

from controller.api.record import FreezeRef, JobRef, Reason, StepState
from controller.kube.objects import Json
from controller.policy.inventory import Entries
from controller.policy.outcome import Outcome, blocked, waiting
from controller.policy.policy import Policy
from controller.policy.steps import Step

Moment = int
"""A sequence number that orders the events in this process. Zero is before it started."""
next_moment = count(1).__next__

FIRST_TRY_SECONDS = 10.0
"""A timeout ends work that has given no result yet only once it has been running this long."""

# The fields of a step that say when it runs and for how long, rather than what it does.
_SCHEDULING = ("name", "when", "after", "timeout", "onTimeout")


class Digests(NamedTuple):
    step: str
    """Of the whole step, and of the definition of its cluster."""
    action: str
    """Of only what it does, and where. A Job or a freeze is reused while this stays the same."""

    @classmethod
    def of(cls, step: Json, policy: Policy) -> "Digests":
        cluster = policy.spec.clusters.get(step.get("cluster", ""))
        if step.get("delete", {}).get("ifShared") == "Delete":
            # Stored records and approvals have digests that leave this value out.
            options = {key: value for key, value in step["delete"].items() if key != "ifShared"}
            step = {**step, "delete": options}
        action = {key: value for key, value in step.items() if key not in _SCHEDULING}
        return cls(_digest(step, cluster), _digest(action, cluster))


def _digest(*parts: Any) -> str:
    return sha256(msgspec.json.encode(parts, order="sorted")).hexdigest()[:16]


_DIGESTS = WeakKeyDictionary[Policy, dict[str, Digests]]()


def digests_of(policy: Policy) -> dict[str, Digests]:
    if policy not in _DIGESTS:
        specs = ((step.name, msgspec.to_builtins(step.spec)) for step in policy.steps)
        _DIGESTS[policy] = {name: Digests.of(spec, policy) for name, spec in specs}
    return _DIGESTS[policy]


@dataclass(slots=True, eq=False)
class StepProgress:
    digests: Digests
    """Of the step as it was run. For a step that has ended, the policy may have changed since."""
    started: float | None = None
    ended: StepState | None = None
    outcome: Outcome | None = None
    """The latest result. Once the step has ended, it says what was kept or left behind."""
    touched: bool = False
    """Whether the step has changed any object."""
    writing: bool = False
    """Whether it is sending changes whose answers have not come yet."""
    reopened: bool = False
    ended_at: Moment = 0
    read_at: Moment = 0
    """When the latest live read that found nothing left to do began."""
    may_time_out_at: float | None = None
    """From this time on, a timeout may end the step. None while it is not running."""


@dataclass(slots=True, eq=False)
class Progress:
    policy: Policy
    steps: dict[str, StepProgress] = field(default_factory=dict)
    started: float | None = None
    suspended: float | None = None
    """When the clocks were stopped, if they are."""
    gave_up: bool = False
    prepared: bool = True
    """False until inventories are pinned, the subject is saved, and superseded work has ended."""
    check_failure: Outcome | None = None
    """Why preparing, or confirming that nothing is left, has not succeeded."""
    may_time_out_at: float | None = None
    """As for a step, but for preparing."""
    held_at: Moment = 0
    """The latest moment at which something other than its own steps held the teardown."""
    inventories: dict[str, Entries] = field(default_factory=dict)
    receipts: dict[str, str] = field(default_factory=dict)
    freezes: list[FreezeRef] = field(default_factory=list)
    jobs: list[JobRef] = field(default_factory=list)

    def follow(self, policy: Policy) -> None:
        """Takes the policy as it is now. Nothing may be running.

        An unchanged step keeps its progress. A changed or added step starts afresh, unless it had
        finished and a later step has touched something: running it now would be out of order.
        """
        old, self.steps, self.policy = self.steps, {}, policy
        touched = [s for s in policy.steps if s.name in old and old[s.name].touched]
        for name, digests in digests_of(policy).items():
            before = old.pop(name, None)
            too_late = before and before.ended and any(name in s.ancestors for s in touched)
            if before and (before.digests == digests or too_late):
                self.steps[name] = before
                continue
            self.steps[name] = StepProgress(digests, touched=bool(before and before.touched))
            if before and before.digests.action != digests.action:
                self._supersede(name)
        for name in old:
            self._supersede(name)
        wanted = {each.digest for step in policy.steps for each in step.inventories}
        for digest in self.inventories.keys() - wanted:
            del self.inventories[digest]
        self.gave_up = self.gave_up and all(each.ended for each in self.steps.values())
        self.check_failure = None
        self.prepared = not (wanted or self.has_superseded_work or policy.snapshot)

    def _supersede(self, name: str) -> None:
        self.receipts.pop(name, None)
        self.jobs[:] = [replace(j, superseded=True) if j.step == name else j for j in self.jobs]
        self.freezes[:] = [
            replace(each, superseded=True) if each.step == name else each for each in self.freezes
        ]

    @property
    def has_superseded_work(self) -> bool:
        return any(j.superseded for j in self.jobs) or any(f.superseded for f in self.freezes)

    @property
    def steps_ended(self) -> bool:
        return self.gave_up or (self.prepared and all(s.ended for s in self.steps.values()))

    @property
    def changed_at(self) -> Moment:
        """The latest moment at which a step ended."""
        return max((each.ended_at for each in self.steps.values()), default=0)

    def is_outdated(self, step: Step) -> bool:
        """Whether the step stays finished although it has been changed since."""
        return self.steps[step.name].digests != digests_of(self.policy)[step.name]

    def is_confirmable(self, step: Step) -> bool:
        """Whether the step is checked again before the release, for objects that have come back."""
        own = self.steps[step.name]
        same_action = own.digests.action == digests_of(self.policy)[step.name].action
        return own.ended == "Done" and step.action.deletes and not step.cluster and same_action

    def can_redo(self, step: Step) -> bool:
        """Whether a restart could find out again, without the record, how the step has ended."""
        ended = self.steps[step.name].ended
        return ended != "TimedOut" and (ended != "Done" or step.repeatable)

    def runnable(self) -> list[Step]:
        """The steps that have not ended, and that follow only steps that have."""
        steps = self.steps
        return [
            step
            for step in (self.policy.steps if self.prepared else ())
            if not steps[step.name].ended and all(steps[name].ended for name in step.ancestors)
        ]

    def unconfirmed(self, since: Moment) -> list[Step]:
        """The steps whose latest live read began before `since`, or before another step ended."""
        stale = []
        for step in filter(self.is_confirmable, () if self.gave_up else self.policy.steps):
            own = self.steps[step.name]
            others = (each.ended_at for each in self.steps.values() if each is not own)
            if own.read_at <= max(since, *others, 0):
                stale.append(step)
        return stale

    def start(self, now: float) -> None:
        """Starts the clocks of the teardown and of each runnable step, or lets them run again."""
        if self.started is None:
            self.started = now
        if self._awaits_approval():
            self.suspended = self.suspended or now
        else:
            self._resume(now)
        if not self.prepared and self.may_time_out_at is None:
            self.may_time_out_at = now + FIRST_TRY_SECONDS
        for step in self.runnable():
            own = self.steps[step.name]
            if own.started is None:
                own.started = self.suspended or now
                if step.cluster:
                    own.outcome = waiting(f"waiting for an answer from cluster {step.cluster}")
            if own.may_time_out_at is None:
                own.may_time_out_at = now + FIRST_TRY_SECONDS

    def stop(self, name: str | None = None) -> None:
        """Notes that the work on one step, or all work, has been cancelled."""
        for each in [self.steps[name]] if name else self.steps.values():
            each.touched, each.writing, each.may_time_out_at = (
                each.touched or each.writing,
                False,
                None,
            )
        if not name:
            self.may_time_out_at = None

    def hold(self, now: float) -> None:
        """Stops the clocks. Objects may come back meanwhile, so earlier reads no longer count."""
        if self.started is not None:
            self.suspended = self.suspended or now
        self.held_at, self.check_failure = next_moment(), None

    def report(self, name: str, outcome: Outcome, began: Moment) -> None:
        """Takes in the result of a run of one step, which began at that moment."""
        own = self.steps[name]
        answer_was_lost = outcome.reason in (Reason.UNREACHABLE, Reason.INTERNAL_ERROR)
        own.touched = own.touched or (own.writing and answer_was_lost)
        own.outcome, own.writing, own.may_time_out_at = outcome, False, 0.0
        if outcome.finished:
            own.read_at = began
            self._end(name, "Skipped" if outcome.state == "skipped" else "Done")

    def report_preparation(self, outcome: Outcome) -> None:
        self.prepared, self.may_time_out_at = outcome.finished, 0.0
        self.check_failure = None if outcome.finished else outcome

    def report_confirmation(
        self, began: Moment, empty: Collection[str], returned: Collection[str]
    ) -> None:
        """Takes in a live read of finished steps. Those whose objects have returned run again."""
        self.check_failure = None
        for name in empty:
            self.steps[name].read_at = began
        for name in returned:
            self.reopen(name)

    def report_failed_confirmation(self, outcome: Outcome, now: float) -> None:
        self.check_failure = outcome
        self._resume(now)

    def reopen(self, name: str) -> None:
        """The step's clock starts again, but only once: objects may come back for ever."""
        own = self.steps[name]
        own.ended = own.outcome = own.may_time_out_at = None
        if not own.reopened:
            own.started, own.reopened = None, True

    def expire(self, now: float) -> None:
        """Applies the timeouts that move on or release. Each runnable step is tried first."""
        if self.started is None or self.suspended is not None or self.gave_up:
            return
        if self._awaits_approval():
            return
        for step in self.runnable():
            tried = _was_tried(self.steps[step.name].may_time_out_at, now)
            if tried and step.spec.on_timeout == "Continue" and self.is_late(now, step):
                self._end(step.name, "TimedOut")
        if self.policy.spec.on_timeout != "Release" or not self.is_late(now):
            return
        if self.steps_ended:
            stuck = self.check_failure is not None
        else:
            work = [self.steps[step.name].may_time_out_at for step in self.runnable()] or [
                self.may_time_out_at
            ]
            stuck = all(_was_tried(each, now) for each in work)
        if stuck:
            self._give_up()

    def is_late(self, now: float, step: Step | None = None) -> bool:
        """Whether the timeout of the step, or by default of the teardown, has passed."""
        deadline = self._deadline(step)
        return deadline is not None and (self.suspended or now) >= deadline

    def next_deadline(self, after: float) -> float | None:
        """The first time past `after` at which a timeout may pass or take effect."""
        if self.suspended is not None or self.gave_up:
            return None
        deadlines = [self._deadline(each) for each in (None, *self.runnable())]
        if any(each is not None and each <= after for each in deadlines):
            deadlines += [
                self.may_time_out_at,
                *(each.may_time_out_at for each in self.steps.values()),
            ]
        return min((each for each in deadlines if each and each > after), default=None)

    def blocker(self, step: Step, now: float) -> Outcome | None:
        """What a step is waiting for, or is blocked by."""
        own = self.steps[step.name]
        if own.ended or own.started is None:
            return None
        if step.spec.on_timeout == "Hold" and self.is_late(now, step):
            latest = own.outcome or waiting("no answer yet")
            if latest.reason == Reason.TIMED_OUT:  # As a record stored it.
                return latest
            message = f"not finished after {step.spec.timeout}: {latest.message}"
            return latest.but(state="blocked", reason=Reason.TIMED_OUT, message=message)
        return own.outcome

    def blockers(self, now: float) -> list[Outcome]:
        """What the teardown is waiting for. Whatever may need a person comes first."""
        found = [self.check_failure] if self.check_failure else []
        for step in self.runnable():
            if outcome := self.blocker(step, now):
                found.append(outcome.but(message=f"step {step.name}: {outcome.message}"))
        found.sort(key=lambda each: each.state != "blocked")
        unfinished = self.check_failure or not self.steps_ended
        if unfinished and self.policy.spec.on_timeout == "Hold" and self.is_late(now):
            late = f"the teardown is not finished after {self.policy.spec.timeout}"
            found.insert(0, blocked(Reason.TIMED_OUT, late))
        return found

    def _deadline(self, step: Step | None) -> float | None:
        started = self.steps[step.name].started if step else self.started
        timeout = step.timeout if step else self.policy.timeout
        return None if started is None or timeout is None else started + timeout

    def _awaits_approval(self) -> bool:
        outcomes = (each.outcome for each in self.steps.values() if not each.ended)
        asking = (Reason.LIMIT_EXCEEDED, Reason.NEVER_GUARDED)
        return any(each and each.reason in asking for each in outcomes)

    def _resume(self, now: float) -> None:
        if self.started is None or self.suspended is None:
            return
        pause, self.suspended = now - self.suspended, None
        self.started += pause
        for each in self.steps.values():
            if each.started is not None and not each.ended:
                each.started += pause

    def _end(self, name: str, state: StepState) -> None:
        self.stop(name)
        self.steps[name].ended, self.steps[name].ended_at = state, next_moment()

    def _give_up(self) -> None:
        why = next(iter(self.blockers(0)), None)
        for name, each in self.steps.items():
            if not each.ended:
                each.outcome = each.outcome or (why and why.but(remaining=0, objects=()))
                self._end(name, "TimedOut")
        self.gave_up, self.check_failure = True, None


def _was_tried(may_time_out_at: float | None, now: float) -> bool:
    return may_time_out_at is not None and now >= may_time_out_at
