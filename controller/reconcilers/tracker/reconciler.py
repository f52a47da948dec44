"""The tracker reconciler: adds the finalizer, runs the tasks, writes the status, and releases.

A tracker gets its finalizer before it adopts or changes anything. When it is deleted, its changes
are restored first, because a shared object may refer to something that the tracker owns.
"""

import time
from collections.abc import Sequence
from contextlib import suppress
from functools import partial

import msgspec
import structlog

from controller.api import names
from controller.api import policy as api
from controller.api.tracker import TrackerStatus
from controller.engine.kinds import as_discovery_catches_up
from controller.engine.tasks import Tasks
from controller.kube import clock
from controller.kube.client import Query
from controller.kube.cluster import Cluster
from controller.kube.errors import ConflictError, ForbiddenError, NoSuchObjectError
from controller.kube.objects import Json, Meta, Resource
from controller.policy import ownership
from controller.policy.faults import PolicyError
from controller.policy.outcome import Outcome, explain, listing, waiting
from controller.policy.selector import Selector
from controller.reconcilers.tracker.adoption import Adoption
from controller.reconcilers.tracker.canary import Canary
from controller.reconcilers.tracker.changes import Changes
from controller.reconcilers.tracker.state import (
    OUTDATED,
    READY,
    Revision,
    TrackerChangedError,
    TrackerState,
    body_of,
    release,
    tracker_body,
)
from controller.reconcilers.tracker.tasks import TrackerTasks
from controller.reconcilers.tracker.undo_log import UndoLogs, by_target
from controller.runtime.events import Recorder
from controller.runtime.queue import WorkQueue

log = structlog.get_logger()

# The counts change with every object, so the status is written at most this often.
_STATUS_SECONDS = 0.5
_LEFT_TO_COLLECTOR = waiting(
    "Waiting for the garbage collector to delete owned objects that the controller may not delete"
)
_UNINSTALLING = Outcome(
    "waiting",
    "Uninstalling",
    f"The tracker is idle while it has the annotation {names.UNINSTALLING}",
)


class Trackers:
    def __init__(
        self, home: Cluster, tasks: Tasks, events: Recorder, shard: Selector, namespace: str
    ) -> None:
        """`namespace` is the controller's own, where the canaries are kept."""
        self._namespace = namespace
        self.queue = WorkQueue[str]("resourcetracker")
        self._home, self._tasks, self._events, self._shard = home, tasks, events, shard
        self._undo_logs = UndoLogs(home)
        self._trackers: dict[str, TrackerTasks] = {}
        self._view = home.view(Query(names.TRACKERS), tracker_body, self._listed)
        self._view.subscribe(self._changed)

    def kinds_changed(self, *_: object) -> None:
        as_discovery_catches_up(self._look_for_missing_kinds)

    def _look_for_missing_kinds(self) -> None:
        for tasks in self._trackers.values():
            for part, task in ((tasks.changes, tasks.changing), (tasks.adoption, tasks.adopting)):
                if part.has_unserved_kinds:
                    task.task.wake()

    async def reconcile(self, name: str) -> None:
        if tasks := self._trackers.get(name):
            # Either way the tracker has changed, and its event queues it again.
            with suppress(TrackerChangedError, NoSuchObjectError):
                await self._reconcile(tasks)

    async def _reconcile(self, tasks: TrackerTasks) -> None:
        meta, tracker = tasks.state.meta, tasks.compiled()
        revision = Revision.of(meta)
        if revision.uninstalling:
            # `teardown uninstall` waits for this status before it removes the references.
            if not (tasks.changing.running or tasks.adopting.running):
                await self._report(tasks, revision, _UNINSTALLING)
            return
        if revision.terminating and not revision.guarded:
            return
        if tasks.state.orphaning and not body_of(meta).status.orphaning:
            await tasks.state.update_status(revision, lambda _: {"orphaning": True})
        if isinstance(tracker, PolicyError):
            await self._report(tasks, revision, explain(tracker))
            return
        if not revision.guarded:
            patch = {"metadata": {"finalizers": [*meta.finalizers, ownership.FINALIZER]}}
            with suppress(ConflictError):
                await self._home.client.merge_patch(names.TRACKERS, meta, patch)
            return
        outcomes = [tasks.changing.poll(tracker, revision)]
        if not revision.terminating or _is_ready(outcomes[0]):
            outcomes.append(tasks.adopting.poll(tracker, revision))
        if problem := next((each for each in outcomes if each and not _is_ready(each)), None):
            await self._report(tasks, revision, problem)
        elif not all(outcomes):
            return
        elif not revision.terminating:
            notes = (each.message for each in outcomes if each and each.message)
            await self._report(
                tasks, revision, READY.but(message="; ".join(("The tracker is in force", *notes)))
            )
        else:
            await self._release(tasks, revision)

    async def _release(self, tasks: TrackerTasks, revision: Revision) -> None:
        state, client = tasks.state, self._home.client
        live = await state.confirm(revision)
        if body_of(live).status.changes or "orphan" in live.finalizers:
            return
        if state.orphaning:
            if not body_of(live).status.orphaning:
                return  # The canary must stay as it is until the status says what it showed.
            await tasks.adoption.canary.attach(revision)
        elif not tasks.adoption.searched_every_kind:
            # The collector sees every kind, and waits for references with blockOwnerDeletion.
            await self._report(tasks, revision, _LEFT_TO_COLLECTOR, at_once=True)
            live = await state.confirm(revision)
            if not state.orphaning:
                with suppress(ForbiddenError):
                    await client.delete(names.TRACKERS, live, propagation="Foreground")
        await release(client, state.meta)
        log.info("tracker released", tracker=state.meta.name, orphaned=state.orphaning)

    async def _report(
        self, tasks: TrackerTasks, revision: Revision, outcome: Outcome, *, at_once: bool = False
    ) -> None:
        if outcome.reason == OUTDATED.reason:
            return
        meta, reason = tasks.state.meta, str(outcome.reason)

        def fields(status: TrackerStatus) -> Json:
            old = next((each for each in status.conditions if each.type == "Ready"), None)
            ready = api.Condition(
                "Ready",
                "True" if _is_ready(outcome) else "False",
                reason,
                outcome.message,
                clock.now(),
                revision.generation,
            )
            if old and old.status == ready.status:
                ready = msgspec.structs.replace(
                    ready, last_transition_time=old.last_transition_time
                )
            owned, objects = tasks.adoption.owned, list(outcome.objects)
            stored = old, status.owned, status.objects, status.cause
            if (ready, owned, objects, outcome.cause) == stored:
                return {}
            return {
                "observedGeneration": revision.generation,
                "conditions": [ready],
                "owned": owned,
                "objects": objects or None,
                # A merge patch would otherwise keep the name of the previous cause.
                "cause": outcome.cause and msgspec.structs.asdict(outcome.cause),
            }

        cached = body_of(meta).status
        if not fields(cached):
            return
        is_new = [(c.reason, c.observed_generation) for c in cached.conditions] != [
            (reason, revision.generation)
        ]
        if (
            not (is_new or at_once)
            and (early := tasks.reported_at + _STATUS_SECONDS - time.monotonic()) > 0
        ):
            self.queue.add_after(meta.name, early)
            return
        tasks.reported_at = time.monotonic()
        await tasks.state.update_status(revision, fields)
        if is_new:
            log.info("tracker", tracker=meta.name, reason=reason, detail=outcome.message)
            if not _is_ready(outcome):
                warning = outcome.state == "blocked"
                self._events.emit(names.TRACKERS, meta, reason, outcome.message, warning=warning)

    def _listed(self) -> None:
        for meta in self._view.store:
            if meta.name not in self._trackers:
                self._changed(None, meta)

    def _changed(self, old: Meta | None, new: Meta | None) -> None:
        name = (new or old or Meta()).name
        if not new or not self._shard.matches(new.labels):
            if tasks := self._trackers.pop(name, None):
                tasks.close()
        else:
            if name not in self._trackers:
                self._trackers[name] = self._start(new)
            self._trackers[name].state.see(new)
            self.queue.add(name)
        before, after = (body_of(each).status.changes if each else [] for each in (old, new))
        if before != after:
            targets = {each.target.ref for each in (*before, *after)}
            others = (m.name for ref in targets for m in self._view.store.find(by_target, ref))
            for each in {name, *others} & self._trackers.keys():
                self._trackers[each].changing.task.wake()

    def _start(self, meta: Meta) -> TrackerTasks:
        state = TrackerState(self._home.client, meta)
        changes = Changes(self._home, state, self._view, self._undo_logs, self._on_not_restored)
        notify = partial(self.queue.add, meta.name)
        adoption = Adoption(self._home, state, Canary(self._home.client, self._namespace, state))
        return TrackerTasks(state, changes, adoption, self._tasks, notify)

    def _on_not_restored(
        self, name: str, resource: Resource, target: Meta, paths: Sequence[str]
    ) -> None:
        message = (
            f"ResourceTracker {name} did not restore {listing(paths)} of "
            f"{resource.ref(*target.key)}: someone else has changed it since"
        )
        log.warning("not restored", tracker=name, detail=message)
        self._events.emit(resource, target, "NotRestored", message, warning=True)
        if tracker := self._view.store.get(("", name)):
            self._events.emit(names.TRACKERS, tracker, "NotRestored", message, warning=True)


def _is_ready(outcome: Outcome | None) -> bool:
    return outcome is not None and outcome.reason == READY.reason
