"""Runs each policy's circuit breaker: counts the deletions in the cache, and stores the result.

A teardown may start only once its deletion is in the policy's status, so the count survives a
kill. Deletions are counted from the whole cache rather than one at a time, so a flood that began
while the controller was down trips the breaker before its first teardown starts.
"""

import asyncio
import time
from collections.abc import Callable, Iterator
from typing import NamedTuple

import msgspec
import structlog

from controller.api import names
from controller.api.policy import BreakerStatus, SubjectLimit, Trip
from controller.api.record import Reason, Record
from controller.engine import approvals
from controller.engine.records import SUMMARY
from controller.engine.tasks import Tasks
from controller.kube import clock
from controller.kube.client import Client, Query
from controller.kube.errors import ConflictError, KubeError
from controller.kube.informer import View
from controller.kube.objects import Meta, ObjectRef
from controller.policy.breaker import Breaker, CountedDeletion, approval_of, deletion_id
from controller.policy.outcome import Outcome, blocked, explain, waiting
from controller.reconcilers.registry import PolicyEntry
from controller.runtime.events import Recorder

log = structlog.get_logger()

# Deletions that arrive within this time are counted together, and stored in one write.
_BATCH_SECONDS = 0.1
_IDLE = waiting("every deletion has been counted")


class Verdict(NamedTuple):
    counted: bool
    hold: Outcome | None = None


class Breakers:
    def __init__(
        self,
        client: Client,
        tasks: Tasks,
        events: Recorder,
        records: View,
        queue_subject: Callable[[ObjectRef], None],
    ) -> None:
        self.client, self.tasks, self.events = client, tasks, events
        self.records, self.queue_subject = records, queue_subject
        self._by_policy: dict[str, PolicyBreaker] = {}

    def policy_changed(self, entry: PolicyEntry) -> None:
        if not entry.ours:
            if breaker := self._by_policy.pop(entry.name, None):
                breaker.task.cancel()
        elif _limit(entry) or entry.status.breaker:
            self.of(entry).task.hurry()

    def of(self, entry: PolicyEntry) -> "PolicyBreaker":
        if entry.name not in self._by_policy:
            self._by_policy[entry.name] = PolicyBreaker(self, entry)
        return self._by_policy[entry.name]


class PolicyBreaker:
    def __init__(self, shared: Breakers, entry: PolicyEntry) -> None:
        self._shared, self._entry = shared, entry
        self._breaker = Breaker(entry.status.breaker)
        self._counted: set[str] = set()
        """The deletions that have been counted and stored under `_counted_under`."""
        self._counted_under: SubjectLimit | None = None
        self._asking: set[ObjectRef] = set()
        """The subjects to queue once the count has been stored."""
        self._failure: Outcome | None = None
        self.task = shared.tasks.new(self._count, self._poll)
        self._poll()

    def verdict(self, ref: ObjectRef, uid: str, limit: SubjectLimit) -> Verdict:
        """Whether this subject's teardown may start. The subject is queued when that changes."""
        counted = limit == self._counted_under and deletion_id(uid) in self._counted
        if not counted:
            self._asking.add(ref)
            self.task.wake()
        if trip := self._breaker.trip_for(ref.namespace):
            return Verdict(counted, blocked(Reason.TOO_MANY_DELETIONS, self._why(trip, limit)))
        return Verdict(counted, None if counted else self._failure)

    def _poll(self) -> None:
        self.task.poll()

    async def _count(self) -> Outcome:
        await asyncio.sleep(_BATCH_SECONDS)
        if not self._entry.current:
            # A count without the subjects' cache would forget deletions that it still needs.
            return _IDLE if self._entry.fault else _IDLE.but(again_in=_BATCH_SECONDS)
        asking, self._asking = self._asking, set()
        trips, had_failed = dict(self._breaker.trips), self._failure
        try:
            cache_is_current = await self._lift_approved_trips()
            await self._count_and_store(asking)
            self._failure = None
        except KubeError as error:
            self._asking |= asking
            if not isinstance(error, ConflictError):
                message = f"Cannot store the count of deletions in the policy's status: {error}"
                self._failure = explain(error).but(message=message, retry=False)
            if self._failure == had_failed:
                asking = set()
            return explain(error)
        finally:
            if trips != self._breaker.trips:
                asking |= {ref for ref, _ in self._entry.held_subjects()}
            for ref in asking:
                self._shared.queue_subject(ref)
        return _IDLE if cache_is_current else _IDLE.but(again_in=_BATCH_SECONDS)

    async def _lift_approved_trips(self) -> bool:
        """Returns false while the cache has yet to show the approvals on the records, because
        their subjects would be counted again and trip the breaker anew."""
        given = approvals.given(self._entry.meta)
        if lifted := [trip for trip in self._breaker.trips.values() if approval_of(trip) in given]:
            query = Query(names.RECORDS, labels=f"{names.POLICY_LABEL}={self._entry.name}")
            live, _ = await self._shared.client.list_meta(query)
            cached = (
                self._shared.records.store.get(each.key) for each in live if _is_approved(each)
            )
            if not all(each and _is_approved(each) for each in cached):
                return False
            for trip in lifted:
                self._breaker.lift(trip)
                log.info("breaker lifted", policy=self._entry.name, namespace=trip.namespace)
        return True

    async def _count_and_store(self, asking: set[ObjectRef]) -> None:
        entry, now, limit = self._entry, time.time(), _limit(self._entry)
        if not entry.current:
            self._asking |= asking
            return  # The policy has just been edited, and that has made another count due.
        if limit:
            deletions = list(self._unstarted(asking, now))
            for trip in self._breaker.count(deletions, limit, now):
                self._announce(trip, limit)
            status = self._breaker.status(limit, now)
        else:
            self._breaker, status = Breaker(None), BreakerStatus()
        counted = set(self._breaker.deletions)
        stored = entry.status.breaker or BreakerStatus()
        # Entries that have merely grown old are not worth a write.
        if status.tripped != stored.tripped or not limit or {*status.recent} - {*stored.recent}:
            fields = {"tripped": msgspec.to_builtins(status.tripped), "recent": status.recent}
            if limit or entry.status.breaker:
                patch = {"status": {"breaker": fields if limit else None}}
                await entry.write(self._shared.client, patch)
        self._counted, self._counted_under = counted, limit

    def _unstarted(self, asking: set[ObjectRef], now: float) -> Iterator[CountedDeletion]:
        """The deletions whose teardown has neither started nor been approved."""
        for ref, subject in self._entry.held_subjects():
            name = names.record_name(self._entry.name, subject.uid)
            meta = self._shared.records.store.get(("", name))
            record: Record | None = meta.extract(SUMMARY) if meta else None
            status = record.status if record and record.has_progress else None
            if status and meta and _is_approved(meta):
                continue
            at = clock.deletion_began(subject) or (status and clock.moment(status.held_since))
            if not (status and status.started_at) or ref in asking:
                yield CountedDeletion(int(at or now), deletion_id(subject.uid), ref.namespace)

    def _announce(self, trip: Trip, limit: SubjectLimit) -> None:
        message, entry = self._why(trip, limit), self._entry
        reason = Reason.TOO_MANY_DELETIONS
        self._shared.events.emit(names.POLICIES, entry.meta, reason, message, warning=True)
        log.warning("breaker tripped", policy=entry.name, namespace=trip.namespace, detail=message)

    def _why(self, trip: Trip, limit: SubjectLimit) -> str:
        entry = self._entry
        where = f" in namespace {trip.namespace}" if trip.namespace else ""
        kind = entry.active.resource if entry.active else "KIND"
        scope = f"--all {kind} -n {trip.namespace}" if trip.namespace else f"--all {kind}"
        return (
            f"More than {limit.count:,} deletions were asked for{where} within {limit.per}, so no "
            "new teardown starts. To keep the subjects' dependents, run "
            f"`teardown release {scope} --policy {entry.name}`. To lift the circuit breaker and go "
            f"on, run `teardown approve {scope} --reason {Reason.TOO_MANY_DELETIONS}`"
        )


def _limit(entry: PolicyEntry) -> SubjectLimit | None:
    return entry.spec.limits.subjects if entry.spec and not entry.audits else None


def _is_approved(record: Meta) -> bool:
    return Reason.TOO_MANY_DELETIONS in approvals.given(record)
