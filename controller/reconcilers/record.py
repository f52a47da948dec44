"""The record reconciler: what is left to do once no teardown is working on a record.

It closes a record whose subject went without us, lifts freezes once the subject is gone or the
teardown is called off, and deletes the snapshot and the record when their time is up.
"""

import time
from functools import partial

import msgspec
import structlog

from controller.api import names
from controller.api.record import FreezeRef, Reason, Record, RecordSpec, SnapshotRef
from controller.api.schema import seconds
from controller.engine import admission, approvals, records, report
from controller.engine.change_log import log_change
from controller.engine.snapshots import in_secrets
from controller.engine.tasks import Task
from controller.kube import clock
from controller.kube.client import Query
from controller.kube.errors import ForbiddenError, NotFoundError
from controller.kube.informer import View
from controller.kube.objects import Meta, ObjectRef, Resource
from controller.kube.store import by_key
from controller.policy.outcome import HeldError, Outcome, waiting
from controller.policy.selection import KindRef
from controller.reconcilers.services import Services
from controller.reconcilers.subject.reconciler import SubjectReconciler
from controller.runtime.queue import WorkQueue

log = structlog.get_logger()

_NOT_YET = waiting("the record or its subject has to change first")
# The teardown should write the ending itself, but nothing announces that it has failed to.
_STILL_RUNNING = _NOT_YET.but(again_in=1.0)


class Records:
    def __init__(self, services: Services, subjects: SubjectReconciler, ttl: float) -> None:
        self.queue = WorkQueue[str]("teardown-record")
        self._services, self._subjects, self._ttl = services, subjects, ttl
        self._home = services.home
        self._tasks: dict[str, Task] = {}
        self._watches: dict[str, View] = {}

    def changed(self, old: Meta | None, new: Meta | None) -> None:
        meta = new or old or Meta()
        self.queue.add(meta.name)
        if task := self._tasks.get(meta.name):
            task.hurry()
        summary: Record | None = meta.extract(records.SUMMARY)
        if summary and not new:
            self._subjects.never_guarded.record_deleted(summary.spec.subject.ref, meta.name)
        if not summary or (new and approvals.given(old) == approvals.given(new)):
            return
        if state := self._subjects.states.get(summary.spec.subject.ref):
            if not new and (teardown := state.teardowns.get(summary.spec.policy)):
                teardown.record_deleted(meta.uid)
            state.preconditions.wake()

    def queue_all(self) -> None:
        for meta in self._services.records.store:
            self.queue.add(meta.name, background=True)

    async def reconcile(self, name: str) -> float | None:
        meta = self._services.records.store.get(("", name))
        summary: Record | None = meta.extract(records.SUMMARY) if meta else None
        entry = summary and self._services.registry.policies.get(summary.spec.policy)
        if not meta or not summary or (entry and not entry.ours):
            self._forget(name)
            return None
        if self._subjects.never_guarded.takes(meta, summary):
            self._forget(name)
            return None
        status = summary.status
        expires_in = (clock.moment(status.finished_at) or time.time()) + self._ttl - time.time()
        if status.phase != "Done" or status.freezes:
            if name not in self._tasks:
                work, notify = partial(self._close_or_lift, name), partial(self.queue.add, name)
                self._tasks[name] = self._services.tasks.new(work, notify)
            outcome = self._tasks[name].poll()
            if status.phase != "Done" or not (outcome and outcome.state == "blocked"):
                return None
            if expires_in <= 0:
                log.warning("a freeze could not be lifted", record=name, detail=outcome.message)
        else:
            self._forget(name)
        if snapshot := summary.spec.snapshot:
            # The record owns the snapshot's Secrets, so it has to stay for as long as they do.
            if (left := expires_in - self._ttl + seconds(snapshot.ttl)) > 0:
                return left
            await self._remove_snapshot(summary, snapshot)
        if expires_in > 0:
            return expires_in
        await self._home.client.delete(names.RECORDS, meta)
        return None

    async def _remove_snapshot(self, summary: Record, snapshot: SnapshotRef) -> None:
        spec, client = summary.spec, self._home.client
        try:
            await in_secrets.remove(client, snapshot.namespace, spec.policy, spec.subject.uid)
        except ForbiddenError as error:
            log.warning(
                "an expired snapshot stays until its record expires",
                subject=str(spec.subject.ref),
                policy=spec.policy,
                detail=str(error),
            )

    async def _close_or_lift(self, name: str) -> Outcome:
        meta = self._services.records.store.get(("", name))
        summary: Record | None = meta.extract(records.SUMMARY) if meta else None
        if not summary:
            return _NOT_YET
        spec = summary.spec
        resource = await self._home.discovery.resolve(
            *KindRef.of(spec.subject.api_version, spec.subject.kind)
        )
        if resource:
            cached = await self._watch_subject(name, resource, spec.subject.ref)
            if not _is_over(summary, cached):
                return _NOT_YET
            if self._is_running(summary):
                return _STILL_RUNNING
        document = await self._home.client.get(names.RECORDS, "", name)
        current = records.parse(document)
        key = spec.subject.ref.key
        subject = await self._home.client.get_meta(resource, *key) if resource else None
        if not document or not current or not _is_over(current, subject):
            return _NOT_YET
        if self._is_running(current):
            return _STILL_RUNNING
        status = current.status
        if status.phase == "Done":
            for freeze in status.freezes:
                await self._lift(freeze, spec)
            status, ending = msgspec.structs.replace(status, freezes=[]), None
        else:
            ending = _ending(current, subject)
            status = msgspec.structs.replace(
                status,
                phase="Done",
                reason=ending.reason,
                message=ending.message,
                referrers=[],
                finished_at=clock.now(),
            )
        await self._home.client.replace(names.RECORDS, document | {"status": status})
        if ending and (entry := self._services.registry.policies.get(spec.policy)):
            entry.metrics.ended(ending, None)
        return _NOT_YET

    def _is_running(self, current: Record) -> bool:
        """Whether a teardown is working on it. That one will write its ending."""
        if current.status.phase == "Done":
            return False
        subject = current.spec.subject
        state = self._subjects.states.get(subject.ref)
        return bool(state and state.uid == subject.uid and current.spec.policy in state.teardowns)

    async def _watch_subject(self, name: str, resource: Resource, ref: ObjectRef) -> Meta | None:
        """This shares the cache that the policy has, if it still has one."""
        if name not in self._watches:
            wake = self._tasks[name].wake
            self._watches[name] = self._home.view(Query(resource), on_state=wake)
            self._watches[name].subscribe(wake, by_key, ref.key)
        try:
            await self._watches[name].ready()
        except NotFoundError:
            self._watches.pop(name).close()
            await self._home.discovery.refresh()
            raise
        return self._watches[name].store.get(ref.key)

    async def _lift(self, freeze: FreezeRef, spec: RecordSpec) -> None:
        subject = str(spec.subject.ref)
        changed = partial(log_change, subject=subject, policy=spec.policy, step=freeze.step)
        if not freeze.guest:
            await admission.remove(self._home.client, freeze.name, changed)
            return
        link = self._services.guests.link(freeze.guest)
        try:
            await admission.remove(
                (await link.cluster(last_known=True)).client, freeze.name, changed
            )
        except HeldError as error:
            raise HeldError(error.outcome.but(retry=True)) from None
        finally:
            link.close()

    def _forget(self, name: str) -> None:
        if task := self._tasks.pop(name, None):
            task.cancel()
        if view := self._watches.pop(name, None):
            view.close()


def _is_over(current: Record, subject: Meta | None) -> bool:
    """For an open record, whether it can be closed. For a closed one, whether its freezes end."""
    if not subject or subject.uid != current.spec.subject.uid or not names.is_ending(subject):
        return True
    if current.status.phase == "Done":
        return current.status.reason in (Reason.CALLED_OFF, Reason.ABANDONED)
    return names.finalizer(current.spec.policy) not in subject.finalizers


def _ending(current: Record, subject: Meta | None) -> Outcome:
    steps = current.status.steps
    if subject and subject.uid == current.spec.subject.uid and not subject.terminating:
        return report.CALLED_OFF
    if steps and all(each.state in ("Done", "Skipped", "TimedOut") for each in steps):
        return report.completed(steps, gave_up=False)
    if current.spec.subject.deleted_at:
        return report.abandoned(steps, "someone released it, or removed its policy")
    return report.abandoned(steps)
