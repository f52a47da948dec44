"""Reconciles one subject: matches it against the policies, guards it, and tears it down."""

from collections.abc import Hashable, Iterator

from controller.api import names
from controller.kube.allowance import TooSlowForLoopError
from controller.kube.flow import FLOW
from controller.kube.objects import GroupKind, Key, Meta, ObjectRef, Resource
from controller.kube.offloading import on_loop
from controller.reconcilers.registry import PolicyEntry
from controller.reconcilers.services import Services
from controller.reconcilers.subject.expiration import Expiration
from controller.reconcilers.subject.governing import EntryMatch, match_entries, match_entry
from controller.reconcilers.subject.guarding import guard
from controller.reconcilers.subject.never_guarded import NeverGuardedSubjects
from controller.reconcilers.subject.state import SubjectState
from controller.runtime.limiter import ConcurrencyLimiter

# Enough open teardowns to keep every worker writing while others wait for a shared read.
_OPEN_PER_WORKER = 128
# A flow is chosen for every subject at once, so only a very cheap `when` is evaluated for it.
_FLOW_NANOSECONDS = 500e3


class SubjectReconciler:
    def __init__(self, services: Services) -> None:
        self.states: dict[ObjectRef, SubjectState] = {}
        """The subjects that are being torn down."""
        self._services, self._registry = services, services.registry
        self._limiter = ConcurrencyLimiter(
            services.workers * _OPEN_PER_WORKER, services.subject_queue.add
        )
        self._written: dict[ObjectRef, str] = {}
        """The resourceVersion that our last write replaced, until the cache has moved on."""
        self.expiration = Expiration(services, self._note_write)
        self.never_guarded = NeverGuardedSubjects(services)

    def flow(self, ref: ObjectRef) -> Hashable:
        """Each set of policies has flows of its own, for guarding, starting and finishing.

        Subjects that have a record have been waiting, and are kept apart so that they delay no
        fresh teardown.
        """
        subject = self._registry.cached(ref.group_kind, ref.key)
        if subject and subject.terminating:
            ours = filter(names.policy_of, subject.finalizers)
            return ref in self.states, self._has_record(subject), *ours
        entries = self._registry.claimants(ref.group_kind)
        if not subject or len(entries) == 1:
            return ref.kind
        matches = (match_entry(each, ref.group_kind, subject) for each in entries)
        governing = (each.entry.name for each in matches if each.match.governs)
        try:
            return on_loop(_FLOW_NANOSECONDS * len(entries), lambda: (ref.kind, *governing))
        except TooSlowForLoopError:
            return ref.kind

    def queue_all(self, kind: GroupKind) -> None:
        queue = self._services.subject_queue
        self.never_guarded.wake_all(kind)
        for ref in self.states:
            if ref.group_kind == kind:
                queue.add(ref)
        claim = self._registry.claim(kind)
        for subject in claim.view.store if claim else ():
            is_urgent = names.is_ending(subject) and not self._has_record(subject)
            queue.add(ObjectRef(*kind, *subject.key), background=not is_urgent)

    def held(self) -> Iterator[tuple[str, str, float]]:
        """For each teardown: its policy, what it waits for, and when it began."""
        for state in (*self.states.values(), *self.never_guarded.states()):
            for policy, teardown in state.teardowns.items():
                summary = teardown.summary()
                reason = str(summary.reason) if summary else "Working"
                yield policy, reason, teardown.publisher.began

    def use_changed(self, entry: PolicyEntry, kind: GroupKind, key: Key | None) -> None:
        """`key` names the subject whose users have changed. None means that anyone's may have."""
        denies = bool(entry.policy and entry.policy.denies)
        refs = [ObjectRef(*kind, *key)] if key else [r for r in self.states if r.group_kind == kind]
        for ref in refs:
            self.never_guarded.wake(ref)
            if state := self.states.get(ref):
                state.preconditions.wake()
            elif denies and self._registry.cached(kind, ref.key):
                self._services.subject_queue.add(ref)
        if key is None:
            self._services.policy_queue.add(entry.name)
            self.queue_all(kind)

    async def reconcile(self, ref: ObjectRef) -> float | None:
        keeps_its_place = False
        self.never_guarded.wake(ref)
        try:
            again_in = await self._reconcile(ref)
            state = self.states.get(ref)
            keeps_its_place = bool(state and (state.waits_only_for_us or state.owes_record))
            return again_in
        finally:
            if not keeps_its_place and ref in self._limiter:
                self._limiter.leave(ref)

    async def _reconcile(self, ref: ObjectRef) -> float | None:
        entries, state = self._registry.claimants(ref.group_kind), self.states.get(ref)
        if state:
            state.keep_only(entries)
        if not (claim := self._registry.claim(ref.group_kind)):
            self._written.pop(ref, None)
            if state and not state.teardowns:
                self.states.pop(ref).close()
            return None
        subject = claim.view.store.get(ref.key)
        if state and (not subject or subject.uid != state.uid):
            await state.end_those_not_holding(None, ())
            self.states.pop(ref).close()
        if subject and self._written.get(ref) == subject.resource_version:
            return None
        self._written.pop(ref, None)
        if not subject:
            for entry in entries:
                entry.set_unguarded(ref, None)
                entry.set_not_expiring(ref, None)
            return None

        matches = await match_entries(entries, ref.group_kind, subject)
        holding = [each for each in matches if each.holds(subject)]
        FLOW.set(tuple(each.entry.name for each in matches if each.match.governs is not False))
        if state := self.states.get(ref):
            await state.end_those_not_holding(subject, [each.entry.name for each in holding])
        if await guard(self._services, claim.resource, subject, matches):
            self._note_write(ref, subject)
            return None
        again_in = await self.expiration.advance(claim.resource, subject, matches)
        if holding:
            return await self._tear_down(ref, claim.resource, subject, matches, holding)
        if state:
            self.states.pop(ref).close()
        return again_in

    def _note_write(self, ref: ObjectRef, replaced: Meta) -> None:
        self._written[ref] = replaced.resource_version

    async def _tear_down(
        self,
        ref: ObjectRef,
        resource: Resource,
        subject: Meta,
        matches: list[EntryMatch],
        holding: list[EntryMatch],
    ) -> float | None:
        if ref not in self.states:
            line = self._has_record(subject), *(each.entry.name for each in holding)
            if not self._limiter.admit(ref, line):
                return None
            self.states[ref] = SubjectState(self._services, ref, subject.uid)
        return await self.states[ref].advance(resource, subject, matches)

    def _has_record(self, subject: Meta) -> bool:
        records = self._services.records.store
        policies = names.policies_on(subject) if len(records) else ()
        return any(records.get(("", names.record_name(each, subject.uid))) for each in policies)
