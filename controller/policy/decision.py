"""What to do next about a subject whose deletion has been asked for. `decide` is a pure function.

The release rule. A policy lets its subject go only when all of these are true:

1. No policy of the subject is paused, nothing uses the subject, and it is not going merely because
   its CRD is, unless a person has approved that.
2. The policy's conditions for its first step were met (a delay, a circuit breaker, and that the
   subject is not going with its Namespace), and every step, as the policy is now, has ended.
3. A live read shows that nothing which its steps deleted has come back.
4. If a policy checks for use, or the subject has yet to be deleted, the same is true of every
   other policy, and after that a live read shows that the subject is still unused.

Rules 2 and 3 are waived by a timeout with `onTimeout: Release`, and by the annotation that marks a
requested subject as finished. A policy that only audits waits for nothing but its own pause. One
that stops matching has no say here: `reconcilers/subject/guarding.py` removes its finalizer.

A cache can hold a subject, but only a live read can release it. A read counts only if it began
after the last change that it must see, so each fact comes with the moment at which it happened.
"""

from collections.abc import Sequence
from enum import Enum, auto
from typing import NamedTuple

from controller.api.record import Reason
from controller.kube.errors import Cause
from controller.policy.outcome import Outcome, blocked
from controller.policy.progress import Moment, Progress
from controller.policy.steps import Step

# Nothing announces that a policy which never guarded the subject has turned out to be invalid.
_LOOK_AGAIN_SECONDS = 1.0


class LiveRead(NamedTuple):
    """The answer to a live read."""

    began: Moment
    hold: Outcome | None = None
    """What it found, or why it failed. None if the way is clear."""


class StartFacts(NamedTuple):
    """The conditions that a policy sets for its first step."""

    hold: Outcome | None = None
    """Why the circuit breaker or the delay holds the teardown."""
    counted: bool = True
    """Whether the circuit breaker has counted this deletion."""
    check_namespace: bool = False
    namespace_read: LiveRead | None = None


class PolicyFacts(NamedTuple):
    """A policy that has a say: its finalizer is on the subject, or may be about to be added."""

    name: str
    guards: bool = True
    """Whether the subject has its finalizer."""
    steps_due: bool = True
    """Whether its steps are due. Those of an `OnDelete` policy are not until the DELETE."""
    ready: bool = True
    """Whether its latest generation is in force, and has judged the subject."""
    fault: Outcome | None = None
    paused: bool = False
    checks_use: bool = False
    audits: bool = False
    progress: Progress | None = None
    """If the policy holds the subject and is ready, this follows its latest generation."""
    steps_waived: bool = False
    """Whether its steps need not run: the audit is done, or the subject is marked as finished."""
    start: StartFacts | None = None
    """None if the policy sets no conditions for its first step, or that step has started."""


class SubjectFacts(NamedTuple):
    terminating: bool
    """False for a subject whose `BeforeDelete` teardown has only been requested."""
    policies: Sequence[PolicyFacts]
    cached_use: Outcome | None = None
    """Why the caches say that the subject is, or may be, in use."""
    use_read: LiveRead | None = None
    use_changed_at: Moment = 0
    """The latest moment at which the caches held the subject, or its policies changed."""
    confirmed_at: Moment = 0
    """The latest moment at which a check for objects that have come back ended."""
    check_crd: bool = False
    """Whether no step may start until we know that the subject is not going with its CRD."""
    crd_read: LiveRead | None = None
    refusal: Outcome | None = None
    """Why the server refused the last release, until it is time to try again."""


class Do(Enum):
    HOLD = auto()
    """Stop the steps and their clocks, and say why."""
    WAIT = auto()
    """Stop the steps for the moment that an answer takes to come."""
    CHECK_NAMESPACE = auto()
    """Read the subject's Namespace again, because the last read began before a hold ended."""
    AUDIT = auto()
    RUN_STEPS = auto()
    CONFIRM = auto()
    """Read the objects of finished steps again."""
    RELEASE = auto()
    """Remove the finalizer or, if the subject is not terminating yet, delete the subject."""


class Next(NamedTuple):
    do: Do
    hold: Outcome | None = None
    steps: Sequence[Step] = ()


class Decision(NamedTuple):
    next: dict[str, Next]
    """For each policy that holds the subject."""
    read_use_after: Moment | None = None
    """If set, a live read of the subject's users is wanted that begins after this moment."""
    read_crd: bool = False
    held_by_cache: bool = False
    """If true, the caller moves `use_changed_at` on to the present."""


_WAIT, _AUDIT, _RUN_STEPS, _RELEASE = map(Next, (Do.WAIT, Do.AUDIT, Do.RUN_STEPS, Do.RELEASE))


def decide(facts: SubjectFacts) -> Decision:
    holders = [each for each in facts.policies if each.steps_due]
    checks_use = any(each.checks_use for each in facts.policies)

    def stop_all(stop: Next) -> dict[str, Next]:
        """An audit changes nothing, so only its own pause stops it."""
        return {
            each.name: _own_next(each, facts, [])
            if (each.audits and not each.paused) or (each.fault and stop is _WAIT)
            else stop
            for each in holders
        }

    # Rule 1: first by the caches, then by the server.
    if stop := _stop_by_cache(facts):
        return Decision(stop_all(stop), held_by_cache=True)
    read_after = facts.use_changed_at if checks_use else None
    stop = _stop_by_read(facts.crd_read, 0) if facts.check_crd else None
    if stop := stop or (
        _stop_by_read(facts.use_read, facts.use_changed_at) if checks_use else None
    ):
        return Decision(stop_all(stop), read_after, facts.check_crd)

    # Rules 2 and 3.
    todo = {each.name: _own_next(each, facts, holders) for each in holders}
    if any(each is not _RELEASE for each in todo.values()):
        for each in holders:
            if todo[each.name] is _RELEASE and _goes_last(each, facts):
                todo[each.name] = _WAIT  # The others are making their own last checks.
        return Decision(todo)

    # Rule 4.
    if checks_use:
        progress = [each.progress for each in holders if each.progress]
        changes = (max(each.changed_at, each.held_at) for each in progress)
        read_after = max(facts.use_changed_at, facts.confirmed_at, *changes)
        if stop := _stop_by_read(facts.use_read, read_after):
            return Decision(stop_all(stop), read_after)
    return Decision(todo)


def _stop_by_cache(facts: SubjectFacts) -> Next | None:
    for each in facts.policies:
        if each.paused and each.guards:
            cause = Cause("PolicyPaused", each.name)
            return _hold(blocked(Reason.PAUSED, f"policy {each.name} is paused", cause=cause))
    for each in facts.policies:
        if each.checks_use and each.fault:
            message = f"policy {each.name} cannot tell what uses the subject: {each.fault.message}"
            return _hold(each.fault.but(message=message))
        if each.checks_use and not each.ready:
            return _WAIT if each.guards else _wait_for_policies([each])
    return _hold(facts.cached_use) if facts.cached_use else None


def _stop_by_read(read: LiveRead | None, must_see: Moment) -> Next | None:
    if not read or read.began <= must_see:
        return _WAIT
    return _hold(read.hold) if read.hold else None


def _own_next(policy: PolicyFacts, facts: SubjectFacts, holders: Sequence[PolicyFacts]) -> Next:
    """What one policy does, given that nothing holds the subject as a whole."""
    if policy.fault:
        return _hold(policy.fault)
    if not policy.ready or not policy.progress:
        return _WAIT
    if policy.start:
        return _before_start(policy.start, max(policy.progress.held_at, facts.use_changed_at))
    if not _has_ended(policy):
        return _AUDIT if policy.audits else _RUN_STEPS
    if facts.refusal:
        return _hold(facts.refusal)
    must_see = max(policy.progress.held_at, facts.use_changed_at)
    if _goes_last(policy, facts):
        others = [each for each in holders if each is not policy]
        awaited = [each for each in others if not _has_ended(each) or _is_hindered(each)]
        awaited += [each for each in facts.policies if not each.guards]
        if awaited:
            return _wait_for_policies(awaited)
        must_see = max(must_see, *(each.progress.changed_at for each in others if each.progress), 0)
    if not policy.steps_waived and (steps := policy.progress.unconfirmed(must_see)):
        return Next(Do.CONFIRM, steps=steps)
    return _RELEASE


def _before_start(start: StartFacts, held_at: Moment) -> Next:
    read = start.namespace_read
    if start.check_namespace and (not read or read.hold):
        return _hold(read.hold) if read and read.hold else _WAIT
    if start.hold:
        return _hold(start.hold)
    if not start.counted:
        return _WAIT
    if start.check_namespace and read and read.began <= held_at:
        return Next(Do.CHECK_NAMESPACE)
    return _RUN_STEPS


def _goes_last(policy: PolicyFacts, facts: SubjectFacts) -> bool:
    """A policy that checks for use protects the subject during the other policies' steps too.
    And a subject that is not terminating yet is deleted once, on behalf of all its policies."""
    return policy.checks_use or not facts.terminating


def _has_ended(policy: PolicyFacts) -> bool:
    if policy.fault or policy.start or not policy.ready or not policy.progress:
        return False
    return policy.steps_waived or (not policy.audits and policy.progress.steps_ended)


def _is_hindered(policy: PolicyFacts) -> bool:
    """A last check that is merely under way does not count, or two policies would keep making
    each other's checks out of date."""
    return bool(policy.progress and policy.progress.check_failure and not policy.steps_waived)


def _wait_for_policies(awaited: Sequence[PolicyFacts]) -> Next:
    names = ", ".join(each.name for each in awaited)
    if all(each.guards for each in awaited):
        message = f"This policy's steps are finished; waiting for policy {names}"
        return _hold(Outcome("waiting", Reason.WAITING_FOR_POLICIES, message))
    message = (
        f"Waiting for policy {names} to say whether it governs the subject; "
        f"see `kubectl get teardownpolicy {awaited[-1].name} -o wide`"
    )
    outcome = Outcome("waiting", Reason.WAITING_FOR_POLICIES, message)
    return _hold(outcome.but(again_in=_LOOK_AGAIN_SECONDS))


def _hold(why: Outcome) -> Next:
    return Next(Do.HOLD, why)
