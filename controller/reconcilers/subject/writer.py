"""The controller's `StepWriter`: it stores progress in the record, and logs each change."""

from collections.abc import Callable, Iterable, Sequence

import structlog

from controller.api import names
from controller.api.record import KubeconfigRef
from controller.engine import approvals
from controller.engine.change_log import Change
from controller.engine.context import Context
from controller.engine.target import Target
from controller.engine.writer import StepWriter
from controller.graph.cascade import DeleteRequest
from controller.kube import clock, editing
from controller.kube.objects import Json, Meta, Resource
from controller.policy import ownership
from controller.policy.outcome import HeldError, waiting
from controller.policy.progress import Progress
from controller.policy.steps import Step
from controller.reconcilers.registry import PolicyEntry
from controller.reconcilers.services import Services
from controller.reconcilers.subject.deadlocks import DeadlockDetector
from controller.reconcilers.subject.publisher import Publisher
from controller.reconcilers.subject.snapshot import SubjectSnapshot
from controller.runtime.fair_semaphore import FairSemaphore, Turn

log = structlog.get_logger()


class RecordingWriter(StepWriter):
    __slots__ = ("_context", "_deadlocks", "_entry", "_publisher", "_snapshot", "_workers")

    def __init__(
        self,
        progress: Progress,
        context: Context,
        services: Services,
        entry: PolicyEntry,
        deadlocks: DeadlockDetector,
        publisher: Publisher,
    ) -> None:
        super().__init__(progress)
        self._context, self._workers, self._entry = context, services.workers, entry
        self._deadlocks, self._publisher = deadlocks, publisher
        self._snapshot = context.policy.snapshot and SubjectSnapshot(context, publisher, services)

    def turn(self, server: KubeconfigRef | str | None) -> Turn:
        """The subjects' namespaces take turns."""
        semaphore = self._entry.turns.get(server)
        if semaphore is None:
            semaphore = self._entry.turns[server] = FairSemaphore(self._workers)
        return Turn(semaphore, self._context.subject.namespace)

    async def save(self) -> Json:
        return ownership.reference_to(names.RECORDS, await self._publisher.save())

    async def save_what_a_restart_needs(self) -> None:
        written, progress = self._publisher.file.written, self.progress
        saved = {(s.name, s.digest): s.state for s in written.status.steps} if written else {}
        pinned = written.spec.inventories if written else {}
        unpinned = progress.inventories and self._publisher.record().spec.inventories != pinned
        if unpinned or any(
            saved.get((step.name, own.digests.step)) != own.ended
            for step in progress.policy.steps
            if (own := progress.steps[step.name]).ended and not progress.can_redo(step)
        ):
            await self.save()

    async def snapshot(
        self, step: Step | None = None, due: Sequence[Target] = (), later: Sequence[Target] = ()
    ) -> None:
        if self._snapshot:
            await self._snapshot.save(step, due, later)

    async def snapshot_along(self, step: Step, requests: Sequence[DeleteRequest]) -> None:
        if self._snapshot:
            await self._snapshot.save_along(step, requests)

    async def confirm_held(self, step: Step, targets: Iterable[Target] | None = None) -> None:
        """Asks the server whether the subject is still held, unless all `targets` predate that.

        A younger object may belong to a successor that the cache has not shown us yet. And after
        a hold, a person may have released the subject in order to keep the older ones.
        """
        context = self._context
        if context.last_state:
            await self._confirm_record_is_open(step)
            return
        began = clock.stamp(clock.deletion_began(context.subject))
        created = (each.meta.creation_timestamp or began for each in targets or ())
        # A guest cluster has a clock of its own, so its timestamps prove nothing.
        in_doubt = targets is None or step.cluster or self.progress.held_at
        if in_doubt or max(created, default="") >= began:
            subject = await editing.same(context.home.client, context.resource, context.subject)
            guarded = subject and self._entry.finalizer in subject.finalizers
            if not (subject and guarded and names.is_ending(subject)):
                raise HeldError(waiting(f"{context.ref} is no longer held", retry=True))

    async def _confirm_record_is_open(self, step: Step) -> None:
        """For a subject that was never guarded, the record takes the place of the finalizer."""
        context, client = self._context, self._context.home.client
        record = await client.get_meta(names.RECORDS, "", self._publisher.file.name)
        if not record or names.RELEASED in record.annotations:
            raise HeldError(waiting(f"{context.ref} has been released", retry=True))
        if not step.action.deletes:
            resource, subject = context.resource, context.subject
            namesake = await client.get_meta(resource, *subject.key)
            if risk := approvals.risk_to_successor(
                step, subject, namesake, approvals.given(record)
            ):
                raise HeldError(approvals.never_guarded(resource, subject, risk, namesake))

    def check_current(self) -> None:
        if self._entry.policy is not self._context.policy:
            raise HeldError(waiting(f"policy {self._entry.name} has been edited", retry=True))

    def changed(self, step: Step, change: Change, resource: Resource, meta: Meta) -> None:
        super().changed(step, change, resource, meta)
        if change == "deleted":
            self._entry.metrics.deleted[resource.kind] += 1
        self._context.log_change(change, resource, meta, step.name, step.cluster or "")

    def sent(self, step: Step, result: str) -> None:
        super().sent(step, result)
        subject, policy = str(self._context.ref), self._entry.name
        log.info("request sent", detail=result, subject=subject, policy=policy, step=step.name)

    def waits_for_subject(self, target: Target, wake: Callable[[], None]) -> bool:
        return self._deadlocks.waits_for_subject(target.ref, target.meta, wake)

    def queues_behind_subject(self, target: Target) -> bool:
        return self._deadlocks.queues_behind_subject(target.ref)

    def only_subject_uses(self, target: Target, wake: Callable[[], None]) -> bool:
        return self._deadlocks.only_subject_uses(target.ref, target.meta, wake)
