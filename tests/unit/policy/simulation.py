"""One subject and its policies, with the real decision and progress but no server.

The simulation does what each decision says. It also keeps its own account of what is true in the
cluster, and asserts from that account alone that each step and each release was allowed.
"""

from dataclasses import dataclass, field, replace
from functools import cache

from controller.api.record import Reason, Record, RecordSpec, RecordStatus, SubjectRef
from controller.engine.actions import ACTIONS
from controller.kube import clock
from controller.policy import decision, stored_progress
from controller.policy.decision import Do, LiveRead, PolicyFacts, SubjectFacts
from controller.policy.outcome import FINISHED, Outcome, waiting
from controller.policy.policy import Policy
from controller.policy.progress import FIRST_TRY_SECONDS, Progress, next_moment
from tests.e2e.safety.shops import ORDERS
from tests.support.policies import delete, owned, spec
from tests.support.props import JOB_SPEC

JOB, *DELETING = STEPS = "job", "first", "second"
TIMEOUT = 5
IN_USE = Outcome("waiting", Reason.IS_BEING_USED)


@dataclass(frozen=True)
class Settings:
    """What a policy's author can edit. Each version of a step selects an object of its own."""

    versions: tuple = (0, 0, 0)
    paused: bool = False
    audits: bool = False
    checks_use: bool = False
    times_out: bool = False

    def target(self, step):
        return step, self.versions[STEPS.index(step)]


@cache
def compiled(settings):
    job = {"name": JOB, "job": {"spec": JOB_SPEC | {"backoffLimit": settings.versions[0]}}}
    deletes = [
        delete(s, owned(labelSelector=None, name=f"v{settings.target(s)[1]}")) for s in DELETING
    ]
    fields = {"paused": settings.paused, "mode": "Audit" if settings.audits else "Enforce"}
    fields |= {"inUseBy": ORDERS} if settings.checks_use else {}
    fields |= {"timeout": f"{TIMEOUT}s", "onTimeout": "Release"} if settings.times_out else {}
    return Policy.parse({"metadata": {"name": "p"}, "spec": spec(job, *deletes, **fields)}, ACTIONS)


@dataclass
class Request:
    """A request in flight. At worst it sees the cluster as it was when it began."""

    began: int
    saw: object
    at: float = 0.0


@dataclass(eq=False)
class Member:
    """One policy: its part of the cluster, and its part of the controller's memory."""

    name: str
    settings: Settings
    guards: bool = True
    released: bool = False
    slow: set = field(default_factory=set)
    created: dict = field(default_factory=dict)
    """When each object came back. One that is not listed has existed from the start."""
    gone: set = field(default_factory=set)
    finished: dict = field(default_factory=dict)
    """When each version of a step last finished."""
    touched: set = field(default_factory=set)
    held_at: int = 0
    record: Record | None = None
    progress: Progress | None = None
    follows: Policy | None = None
    running: dict = field(default_factory=dict)
    tried: set = field(default_factory=set)
    confirming: Request | None = None
    audited: bool = False

    @property
    def checks_use(self):
        return self.settings.checks_use and not self.settings.audits

    def stop(self):
        self.running, self.tried, self.confirming = {}, set(), None
        if self.progress:
            self.progress.stop()

    def is_too_late_for(self, step):
        later = STEPS[STEPS.index(step) + 1 :]
        return any(name == step for name, _ in self.finished) and self.touched.intersection(later)

    def owes(self, step):
        return self.settings.target(step) not in self.finished and not self.is_too_late_for(step)


class Simulation:
    def __init__(self, terminating, settings):
        self.terminating, self.now, self.down = terminating, 1e9, False
        self.members = [Member(f"p{n}", each) for n, each in enumerate(settings)]
        self.used_since, self.cache_shows_use = None, False
        self.use_request = self.use_read = self.checks = None
        self.use_changed_at = self.confirmed_at = 0

    @property
    def holders(self):
        return [each for each in self.members if each.guards and not each.released]

    # What happens to the controller.

    def kill(self, *, saved):
        for member in self.holders:
            if saved and member.progress:
                self._save(member)
            member.stop()
            member.progress, member.audited = None, False
        self.down, self.checks = True, None
        self._expire_use_reads()

    def edit(self, member, **changes):
        member.settings = replace(member.settings, **changes)

    def bring_back(self, member, step):
        if (target := member.settings.target(step)) in member.gone:
            member.gone.remove(target)
            member.created[target] = next_moment()

    def answer(self, member):
        """Answers this policy's requests in flight."""
        for step, request in list(member.running.items()):
            self._answer_step(member, step, request)
        if request := member.confirming:
            empty, returned = request.saw
            member.progress.report_confirmation(request.began, empty, returned)
            member.confirming, self.confirmed_at = None, next_moment()

    def answer_use(self):
        if request := self.use_request:
            self.use_request, self.use_read = None, LiveRead(request.began, request.saw)

    # What the controller does.

    def reconcile(self):
        if self.down or not self.holders:
            return
        for member in self.holders:
            self._update(member)
        checks = [each.settings for each in self.holders if each.checks_use]
        if checks != self.checks:
            self.checks = checks
            self._expire_use_reads()
        decided = decision.decide(self._facts())
        if decided.held_by_cache:
            self._expire_use_reads()
        if decided.read_use_after is not None and not self.use_request:
            self.use_request = Request(next_moment(), IN_USE if self.used_since else None)
        releasing = [each for each in self.holders if decided.next[each.name].do is Do.RELEASE]
        for member in self.holders:
            self._act(member, decided.next[member.name])
        # A subject that is only requested is deleted once, on behalf of every policy.
        if releasing and not self.terminating:
            assert all(m.guards for m in self.members), "deleted before a policy could guard it"
        for member in releasing if self.terminating or not releasing else self.members:
            self._check_release(member)
        for member in releasing:
            member.released = True

    def _update(self, member):
        policy = compiled(member.settings)
        if not member.progress:
            member.progress = stored_progress.restore(member.record, policy)
        elif member.follows is not policy:
            member.stop()
            member.progress.follow(policy)
            member.audited = False
        progress, member.follows = member.progress, policy
        due, had_given_up = [step.name for step in progress.runnable()], progress.gave_up
        progress.expire(self.now)
        if progress.gave_up and not had_given_up:
            for step in due:
                request = member.running.get(step)
                unanswered = request and self.now - request.at >= FIRST_TRY_SECONDS
                assert step in member.tried or unanswered, "a timeout ended a step before its try"
            member.stop()

    def _facts(self):
        policies = [
            PolicyFacts(
                each.name,
                paused=each.settings.paused,
                checks_use=each.checks_use,
                audits=each.settings.audits,
                progress=each.progress,
                steps_waived=each.audited,
            )
            for each in self.holders
        ]
        policies += [
            PolicyFacts(
                each.name, guards=False, steps_due=False, ready=False, checks_use=each.checks_use
            )
            for each in self.members
            if not each.guards
        ]
        cached = IN_USE if self.checks and self.cache_shows_use else None
        return SubjectFacts(
            self.terminating,
            policies,
            cached,
            self.use_read,
            self.use_changed_at,
            self.confirmed_at,
        )

    def _act(self, member, todo):
        progress = member.progress
        if todo.do is Do.RUN_STEPS:
            progress.start(self.now)
            for step in progress.runnable():
                self._check_step(member, step)
                exists = member.settings.target(step.name) not in member.gone
                member.running.setdefault(step.name, Request(next_moment(), exists, self.now))
        elif todo.do is Do.CONFIRM:
            names = {step.name for step in todo.steps}
            empty = {name for name in names if member.settings.target(name) in member.gone}
            member.confirming = member.confirming or Request(next_moment(), (empty, names - empty))
        elif todo.do is Do.AUDIT:
            self.audit(member)
        else:
            member.stop()
            if todo.do is Do.HOLD:
                member.held_at = next_moment()
                progress.hold(self.now)

    def audit(self, member):
        member.audited = True

    def _answer_step(self, member, step, request):
        progress, target, began = member.progress, member.settings.target(step), request.began
        del member.running[step]
        if request.saw:
            progress.steps[step].touched = True
            self._save(member)
            member.touched.add(step)
            if step in member.slow:
                member.tried.add(step)
                progress.report(step, waiting("slow"), began)
                return
            member.gone.add(target)
            began = next_moment()
        member.finished[target] = next_moment()
        member.tried.discard(step)
        progress.report(step, FINISHED, began)
        if step == JOB:
            self._save(member)

    def _save(self, member):
        progress = member.progress
        status = RecordStatus(
            "Running",
            Reason.WAITING_FOR_OBJECTS,
            steps=stored_progress.step_statuses(progress, self.now),
            started_at=clock.stamp(progress.started, precise=True),
            suspended_at=clock.stamp(progress.suspended, precise=True),
        )
        member.record = Record(
            RecordSpec(member.name, SubjectRef("v1", "Shop", "a", "uid")), status
        )

    def _expire_use_reads(self):
        self.use_changed_at, self.use_request, self.use_read = next_moment(), None, None

    # The promises, judged without asking the decision or the progress why.

    def _check_step(self, member, step):
        current = compiled(member.settings).steps[STEPS.index(step.name)]
        assert step.spec == current.spec, "a step of an old generation ran"
        assert not member.settings.audits, "an audit changed something"
        assert not any(each.settings.paused for each in self.holders), "a step ran during a pause"
        assert not (self.checks and self.cache_shows_use), "a step ran while the subject was in use"
        for earlier in STEPS[: STEPS.index(step.name)]:
            assert self._timed_out(member, earlier) or not member.owes(earlier), "out of order"

    def _check_release(self, member):
        assert not member.settings.paused, "released during a pause"
        if member.settings.audits:
            return
        goes_last = member.checks_use or not self.terminating
        awaited = [m for m in (self.members if goes_last else [member]) if not m.settings.audits]
        for each in awaited:
            for step in () if each.released else STEPS:
                assert self._timed_out(each, step) or not each.owes(step), "a step was never run"
        ends = [(m, target, at) for m in awaited for target, at in m.finished.items()]
        for step in () if member.progress.gave_up else DELETING:
            target = member.settings.target(step)
            if target in member.finished and target not in member.gone:
                others = [at for m, other, at in ends if (m, other) != (member, target)]
                is_excused = self._timed_out(member, step) or member.progress.is_outdated(
                    compiled(member.settings).steps[STEPS.index(step)]
                )
                in_time = member.created[target] < max([member.held_at, *others])
                assert is_excused or not in_time, "an object that came back was left"
        if self.used_since and any(each.checks_use for each in self.holders):
            last_change = max((at for _, _, at in ends), default=0)
            assert self.used_since > last_change, "released while in use"

    def _timed_out(self, member, step):
        return member.progress.steps[step].ended == "TimedOut"
