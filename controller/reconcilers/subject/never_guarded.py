"""Runs the teardowns of subjects that were never guarded. `NeverGuardedSubjects.add` starts one.

They have a queue of their own, because a successor of the same name may be guarded or held
meanwhile. Once the record is written, a restart takes the teardown up again from there.
"""

import dataclasses
from collections.abc import Callable, Iterator
from contextlib import suppress

from controller.api import names
from controller.api.record import LastState, Reason, Record
from controller.engine import records
from controller.kube import clock
from controller.kube.allowance import TooSlowForLoopError
from controller.kube.decoding import meta_of
from controller.kube.objects import GroupKind, Json, Meta, ObjectRef, Resource
from controller.kube.offloading import compute, on_loop
from controller.policy import last_state
from controller.policy.faults import PolicyError
from controller.policy.matching import PolicyMatch, match
from controller.policy.outcome import blocked, listing
from controller.policy.policy import Policy
from controller.reconcilers.registry import PolicyEntry
from controller.reconcilers.services import Services
from controller.reconcilers.subject.governing import EntryMatch, unready_match
from controller.reconcilers.subject.never_guarded_teardown import Departure, NeverGuardedState
from controller.runtime.queue import WorkQueue

_WHEN_NANOSECONDS = 1e6


@dataclasses.dataclass(eq=False)
class _OpenRecord:
    entry: PolicyEntry
    state: NeverGuardedState | None = None
    """None until the record of an earlier process has been read."""
    resource: Resource | None = None
    is_released: bool = False
    subject: Meta | None = None
    subject_basis: object = None
    """The policy and the finalizers that `subject` was built for."""


class NeverGuardedSubjects:
    def __init__(self, services: Services) -> None:
        self.queue = WorkQueue[ObjectRef]("teardown-never-guarded")
        self.on_stop: Callable[[str], None] = lambda _: None
        """Is told the name of each record that is left open, for the record reconciler to close."""
        self._services = dataclasses.replace(services, subject_queue=self.queue)
        self._open: dict[ObjectRef, dict[str, _OpenRecord]] = {}
        """By the subject, and then by the record's name."""

    def add(self, entry: PolicyEntry, resource: Resource, document: Json, seen_at: float) -> None:
        """Tears a subject down by `entry`'s policy, which must be valid and must govern it.

        The caller vouches that the subject was created while this generation was enforcing, that
        the finalizer never held it, and that it has no finished record. `document` is the object
        of the watch event that began its deletion, with that event's resourceVersion. `seen_at` is
        a time by which that had happened.
        """
        assert entry.policy
        meta = meta_of(document)
        ref, name = resource.ref(*meta.key), names.record_name(entry.name, meta.uid)
        if name in self._open.get(ref, ()):
            return
        latest = max(clock.stamp(seen_at), meta.creation_timestamp or "")
        deleted_at = clock.stamp(clock.deletion_began(meta)) or latest
        departure = Departure(last_state.capture(entry.policy, resource, document), deleted_at)
        state = NeverGuardedState(self._services, ref, meta.uid, departure)
        self._register(ref, meta.uid, deleted_at, _OpenRecord(entry, state, resource))

    def takes(self, meta: Meta, summary: Record) -> bool:
        """Whether the record is of a teardown that runs here. Resumes one of an earlier process."""
        subject = summary.spec.subject
        if opened := self._open.get(subject.ref, {}).get(meta.name):
            opened.is_released |= names.RELEASED in meta.annotations
            self.queue.add(subject.ref)
            return True
        entry = self._services.registry.policies.get(summary.spec.policy)
        is_open = summary.status.phase != "Done" and names.RELEASED not in meta.annotations
        if not (subject.deleted_at and is_open and entry and entry.ours):
            return False
        self._register(subject.ref, subject.uid, subject.deleted_at, _OpenRecord(entry))
        return True

    def record_deleted(self, ref: ObjectRef, name: str) -> None:
        """A restart would find nothing to go on with, so this counts as a release."""
        if opened := self._open.get(ref, {}).get(name):
            opened.is_released = True
            self.queue.add(ref)

    def wake(self, ref: ObjectRef) -> None:
        """Says that a successor, a user of the name, or a circuit breaker may have changed."""
        for each in self._open.get(ref, {}).values():
            if each.state:
                each.state.wake()
            self.queue.add(ref)

    def wake_all(self, kind: GroupKind) -> None:
        for ref in self._open:
            if ref.group_kind == kind:
                self.wake(ref)

    def states(self) -> Iterator[NeverGuardedState]:
        return (each.state for same in self._open.values() for each in same.values() if each.state)

    async def reconcile(self, ref: ObjectRef) -> float | None:
        waits = [await self._advance(ref, *each) for each in list(self._open.get(ref, {}).items())]
        return min((each for each in waits if each is not None), default=None)

    async def _advance(self, ref: ObjectRef, name: str, opened: _OpenRecord) -> float | None:
        entry = opened.entry
        if opened.is_released or not entry.ours:
            self._close(ref, name)
            self.on_stop(name)
            return None
        if claim := entry.claims.get(ref.group_kind):
            opened.resource = claim.resource
        if not (resource := opened.resource):
            return None  # The policy queues it again once it watches the kind.
        state = opened.state = opened.state or await self._read(ref, name)
        again_in = None
        if state:
            subject = self._subject(ref, opened, state.departure)
            found = await compute(_match, entry, ref.group_kind, subject, state.departure)
            if found.holds(subject):
                again_in = await state.advance(resource, subject, [found])
            else:
                await state.call_off(entry, resource, subject)
        if not (state and state.teardowns):
            self._close(ref, name)
        return again_in

    async def _read(self, ref: ObjectRef, name: str) -> NeverGuardedState | None:
        """None if the record has ended, which the cache may have yet to show."""
        record = records.parse(await self._services.home.client.get(names.RECORDS, "", name))
        if not record or record.status.phase == "Done" or not record.spec.last_state:
            return None
        departure = Departure(record.spec.last_state, record.spec.subject.deleted_at)
        return NeverGuardedState(self._services, ref, record.spec.subject.uid, departure)

    def _subject(self, ref: ObjectRef, opened: _OpenRecord, departure: Departure) -> Meta:
        """The same object for as long as the policies stay, since a new one is evaluated anew."""
        finalizers = [
            each.finalizer
            for each in self._services.registry.policies.values()
            if each is opened.entry or _may_govern(each.policy, ref.group_kind, departure.state)
        ]
        policy = opened.entry.policy
        if not opened.subject or opened.subject_basis != (policy, finalizers):
            opened.subject = last_state.as_held(*departure, policy, finalizers)
            opened.subject_basis = policy, finalizers
        return opened.subject

    def _register(self, ref: ObjectRef, uid: str, deleted_at: str, opened: _OpenRecord) -> None:
        name = names.record_name(opened.entry.name, uid)
        self._open.setdefault(ref, {})[name] = opened
        opened.entry.never_guarded[name] = ref, Meta(uid=uid, deletion_timestamp=deleted_at)
        opened.entry.on_news()
        self.queue.add(ref)

    def _close(self, ref: ObjectRef, name: str) -> None:
        opened = self._open[ref].pop(name)
        if not self._open[ref]:
            del self._open[ref]
        if opened.state:
            opened.state.close()
        del opened.entry.never_guarded[name]
        opened.entry.on_news()


def _may_govern(policy: Policy | None, kind: GroupKind, state: LastState) -> bool:
    """Another policy's `when` is taken to be true if it reads what was not kept, fails, or is
    costly: this is asked at every reconcile."""
    if not policy or policy.audits or policy.subject.kind != kind:
        return False
    if not policy.selector.matches(state.object["metadata"].get("labels", {})):
        return False
    if policy.when and not last_state.lacking(state, policy, policy.when.reads("subject")):
        with suppress(PolicyError, TooSlowForLoopError):
            return on_loop(_WHEN_NANOSECONDS, policy.when.holds, {"subject": state.object})
    return True


def _match(entry: PolicyEntry, kind: GroupKind, subject: Meta, departure: Departure) -> EntryMatch:
    if unready := unready_match(entry, kind):
        return unready
    active = entry.current
    assert active
    if fields := last_state.lacking(departure.state, active.policy):
        message = (
            f"the subject is gone, and its record lacks {listing(fields)}, which the "
            "policy reads. A record keeps only what the policy read at the time, up to a size, and "
            "no Secret's value. Change the policy, or clean up by hand and run `teardown release`"
        )
        fault = blocked(Reason.INVALID_EXPRESSION, message)
        return EntryMatch(entry, PolicyMatch(None, fault=fault))
    found = match(active.policy, active.resource, subject, deleted=entry.meta.terminating)
    # While another finalizer keeps the subject, it can opt out as a guarded one can.
    cached = active.view.store.get(subject.key)
    if cached and cached.uid == subject.uid and not entry.paused:
        latest = match(active.policy, active.resource, cached)
        found = latest if latest.governs is False else found
    return EntryMatch(entry, found, None if found.fault else subject, active)
