"""One subject's teardown under one policy: its progress, and the record that stores it.

Whatever could not be worked out again from the cluster is in the record before anything is built
on it, so a restart loses nothing.
"""

import time
from collections.abc import Callable, Sequence

import msgspec
from msgspec.structs import replace

from controller.api import names
from controller.api.record import (
    Reason,
    Record,
    RecordSpec,
    RecordStatus,
    SnapshotRef,
    StepStatus,
    SubjectRef,
)
from controller.engine import approvals, report
from controller.engine.context import Context
from controller.engine.steps.preview import Preview, hold_by_use, preview
from controller.engine.steps.runner import StepRunner
from controller.engine.tasks import Task
from controller.kube import clock
from controller.kube.objects import Meta, Resource
from controller.policy import stored_progress
from controller.policy.decision import Do, Next, PolicyFacts
from controller.policy.inventory import PackedInventories
from controller.policy.outcome import FINISHED, Outcome
from controller.policy.progress import Progress
from controller.reconcilers.registry import ActivePolicy, PolicyEntry
from controller.reconcilers.services import Services
from controller.reconcilers.subject.approvals import Approvals
from controller.reconcilers.subject.deadlocks import DeadlockDetector
from controller.reconcilers.subject.governing import EntryMatch
from controller.reconcilers.subject.publisher import Publisher
from controller.reconcilers.subject.start import StartConditions, is_orphaned
from controller.reconcilers.subject.writer import RecordingWriter


class Teardown:
    def __init__(
        self,
        services: Services,
        entry: PolicyEntry,
        resource: Resource,
        subject: Meta,
        deadlocks: DeadlockDetector,
        notify: Callable[[], None],
    ) -> None:
        self.entry = entry
        self.publisher = Publisher(services, entry, resource, subject, self._record)
        self.approvals = Approvals(services, self.publisher.file)
        self.progress: Progress | None = None
        """None until the policy has been ready once."""
        self._services, self._deadlocks, self._notify = services, deadlocks, notify
        self._stored: Record | None = None
        """What an earlier process recorded, until `progress` has taken it over."""
        self._match: EntryMatch | None = None
        self._active: ActivePolicy | None = None
        """The generation of the policy that `progress` follows."""
        self._context: Context | None = None
        self._start: StartConditions | None = None
        """Set while the policy has conditions for a first step that has yet to start."""
        self._runner: StepRunner | None = None
        self._auditing: Task | None = None
        self._audit: tuple[Sequence[Preview], Outcome | None] | None = None
        """What each step would do, and what would hold the subject."""
        self._hold: Outcome | None = None
        self._refusal: Outcome | None = None
        self._snapshot: SnapshotRef | None = None
        """Once set it stays, so that the Secrets expire even if the policy drops `snapshot`."""
        self._packed = PackedInventories()

    @property
    def has_acted(self) -> bool:
        """Whether any of its steps has been allowed to start."""
        return self._started and bool(self.entry.spec and self.entry.spec.steps)

    @property
    def _started(self) -> bool:
        if self.progress:
            return self.progress.started is not None
        stored = self._stored
        return bool(stored and stored.has_progress and stored.status.started_at)

    @property
    def _awaits_approval_to_orphan(self) -> bool:
        return bool(self._start and Reason.ORPHANED in self._start.awaits_approval)

    @property
    def _marked_finished(self) -> bool:
        return self.entry.before_delete and names.is_finished(self.publisher.subject)

    async def load(self) -> None:
        """Takes up where an earlier process left off, if one did."""
        file = self.publisher.file
        if self._services.records.store.get(("", file.name)):
            self._stored = await file.load()
            self._snapshot = self._stored.spec.snapshot if self._stored else None
            if not (self._stored and self._stored.has_progress):
                await self.approvals.withdraw()

    async def read_approvals(self) -> None:
        if await self.approvals.read(self.entry.policy):
            self.wake(hurry=True)

    def update(self, subject: Meta, match: EntryMatch, now: float) -> bool:
        """Takes in the subject, the policy, and the results of the steps. Returns true if a check
        for objects that have come back has just ended."""
        if subject.resource_version != self.publisher.subject.resource_version:
            self.wake()
        self.publisher.subject, active = subject, self.entry.current
        if self._active and self._active is not active:
            self.close()  # The policy has been edited: nothing of the old one may go on.
        if match.subject and active and match.judged_by is active:
            self._follow(active, match.subject)
        self._match = match
        return bool(self._runner and self._runner.collect(now))

    def facts(self) -> PolicyFacts:
        entry, match = self.entry, self._match
        assert match
        start = None
        if self._start and self._context and not self._marked_finished:
            start = self._start.facts(self._context, self.approvals.given, time.time())
        return PolicyFacts(
            entry.name,
            ready=bool(match.subject and self._active and match.judged_by is self._active),
            fault=match.match.fault,
            paused=entry.paused,
            checks_use=entry.checks_use,
            audits=entry.audits,
            progress=self.progress,
            steps_waived=bool(self._audit) or self._marked_finished,
            start=start,
        )

    def act_on(self, todo: Next, now: float) -> None:
        self._hold = todo.hold
        match todo.do:
            case Do.RUN_STEPS:
                self._refusal = None
                self._steps().run(now)
                if self._start:
                    self._drop_start_conditions()
                    self._notify()  # A policy without steps has nothing else to queue it.
            case Do.CHECK_NAMESPACE:
                assert self._start and self._context  # noqa: PT018
                self._start.read_namespace_again(self._context)
            case Do.CONFIRM:
                self._steps().confirm(todo.steps)
            case Do.AUDIT:
                self._auditing = self._auditing or self._services.tasks.new(
                    self._run_audit, self._notify
                )
                self._auditing.poll()
            case Do.HOLD:
                self._stop()
                self._stop_clocks(now)
            case Do.WAIT if self._active and self._match and not self._match.subject:
                pass  # The policy's own cache lags by one event. What is running may go on.
            case Do.WAIT | Do.RELEASE:
                self._stop()

    def refused(self, why: Outcome) -> None:
        """The server has refused the release. The record says so until one succeeds."""
        self.publisher.ending, self._refusal = None, why
        self._stop_clocks(time.time())

    def wake(self, *, hurry: bool = False) -> None:
        if self._runner:
            self._runner.wake(hurry=hurry)

    def record_deleted(self, uid: str) -> None:
        """The record owned the freezes, so the garbage collector is removing them."""
        if self.publisher.file.forget(uid) and self.progress:
            for freeze in self.progress.freezes:
                step = self.progress.steps.get(freeze.step)
                if step and step.ended == "Done" and not freeze.superseded:
                    self.progress.reopen(freeze.step)

    def close(self) -> None:
        self._stop()
        if self._start:
            self._start.stop()
        if self._context:
            self._context.close()
        self._active = self._context = self._runner = self._audit = None

    def summary(self) -> Outcome | None:
        """How it ended or what it waits for. None while it waits only for the controller."""
        if self.publisher.ending or self._hold:
            return self.publisher.ending or self._hold
        works = self.progress and not self.entry.audits and not self._marked_finished
        blockers = self.progress.blockers(time.time()) if self.progress and works else ()
        return report.summary(blockers) or self._refusal

    async def publish(self) -> float | None:
        """Returns the seconds until there will be more to write, if that has to wait."""
        progress = self.progress
        # Only the record can tell the next process that the deletion was an orphaning one.
        timed = bool(progress and progress.next_deadline(0)) or self._awaits_approval_to_orphan
        return await self.publisher.publish(self.summary(), working=bool(self._runner), timed=timed)

    def conclusion(self) -> Outcome:
        """How it ends if it is released now."""
        if self._audit:
            return report.audited(*self._audit, started=self._started)
        return report.completed(
            self._step_statuses(), bool(self.progress and self.progress.gave_up)
        )

    def ending_without_us(self) -> Outcome:
        """How it ended, given that its finalizer has gone. A release of ours that seemed to fail
        may only have lost its answer."""
        ended = self.progress and self.progress.steps_ended and not self.progress.check_failure
        if (
            self._marked_finished
            or self._refusal
            or (ended and self.progress and self.progress.steps)
        ):
            return self.conclusion()
        return report.abandoned(self._step_statuses())

    def _follow(self, active: ActivePolicy, subject: Meta) -> None:
        services, policy = self._services, active.policy
        stored = self._stored
        status = stored.status if stored and stored.has_progress else None
        orphaned = policy.denies_orphan and (
            self._awaits_approval_to_orphan or is_orphaned(self.entry, subject, status)
        )
        if self._started or not (policy.has_start_conditions or orphaned):
            self._drop_start_conditions()
        elif not self._start:
            self._start = StartConditions(
                services, self.entry, self.publisher, status, self._notify
            )
        if policy.snapshot:
            self._snapshot = SnapshotRef(services.snapshot_namespace, policy.snapshot.ttl)
        if not self.progress:
            self.progress, self._stored = stored_progress.restore(self._stored, policy), None
        elif self.progress.policy is not policy:
            self.progress.follow(policy)
        if not self._context:
            self._active = active
            self._context = Context(
                services.home, services.guests, policy, active.resource, subject, self._hurry
            )
            self._context.inventories = self.progress.inventories
        self._context.subject = subject
        self._context.over_limit_approved = approvals.approved_steps(self.approvals.given, policy)

    def _drop_start_conditions(self) -> None:
        if self._start:
            self._start.stop()
            self._start = None

    def _steps(self) -> StepRunner:
        if not self._runner:
            assert self._context and self.progress  # noqa: PT018
            writer = RecordingWriter(
                self.progress,
                self._context,
                self._services,
                self.entry,
                self._deadlocks,
                self.publisher,
            )
            self._runner = StepRunner(self._context, writer, self._services.tasks, self._notify)
        return self._runner

    def _hurry(self) -> None:
        self.wake(hurry=True)

    def _stop(self) -> None:
        if self._runner:
            self._runner.stop()
        if self._auditing:
            self._auditing.cancel()

    def _stop_clocks(self, now: float) -> None:
        if self.progress:
            self.progress.hold(now)
        elif self._stored and self._started and not self._stored.status.suspended_at:
            status = replace(self._stored.status, suspended_at=clock.stamp(now, precise=True))
            self._stored = Record(self._stored.spec, status)

    async def _run_audit(self) -> Outcome:
        assert self._context
        use = await hold_by_use(self._context)
        self._audit = await preview(self._context, self._context.policy.steps), use
        return FINISHED

    def _step_statuses(self) -> list[StepStatus]:
        if self._audit:
            return [report.audited_step(each) for each in self._audit[0]]
        if self.progress and (self._started or not self._marked_finished):
            return stored_progress.step_statuses(self.progress, time.time())
        if self._stored and self._started:
            return self._stored.status.steps
        steps = self.entry.spec.steps if self.entry.spec else ()
        return [
            StepStatus(s.name, "Done" if self._marked_finished else "Pending", 0) for s in steps
        ]

    def _record(self) -> Record:
        resource, meta = self.publisher.resource, self.publisher.subject
        subject = SubjectRef(
            resource.api_version, resource.kind, meta.name, meta.uid, meta.namespace
        )
        spec = RecordSpec(self.entry.name, subject, snapshot=self._snapshot)
        status = RecordStatus("Running", "")
        if progress := self.progress:
            spec = replace(
                spec,
                policy_generation=progress.policy.generation,
                steps=msgspec.to_builtins(progress.policy.spec.steps),
                inventories=self._packed.of(progress.inventories),
            )
            status = replace(
                status,
                started_at=clock.stamp(progress.started, precise=True),
                suspended_at=clock.stamp(progress.suspended, precise=True),
                receipts=dict(progress.receipts),
                freezes=list(progress.freezes),
                jobs=list(progress.jobs),
                held_since=clock.stamp(self._start.held_since, precise=True) if self._start else "",
                awaits_approval=self._start.awaits_approval if self._start else [],
            )
        elif self._stored and self._stored.has_progress:
            spec, status = self._stored.spec, self._stored.status
        elif self._stored:
            status = replace(status, freezes=self._stored.status.freezes)
        summary, ending = self.summary() or report.WORKING, self.publisher.ending
        about_use = self._hold and summary.reason in report.ABOUT_REFERRERS
        status = replace(
            status,
            phase="Done" if ending else "Blocked" if report.blocks(summary) else "Running",
            reason=summary.reason,
            message=summary.message,
            cause=summary.cause,
            steps=self._step_statuses(),
            referrers=list(summary.objects) if about_use else [],
            finished_at=self.publisher.finished_at if ending else "",
        )
        return Record(spec, status)
