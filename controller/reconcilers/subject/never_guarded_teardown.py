"""How the teardown of a subject that was never guarded differs from that of a held one.

Its record takes the finalizer's place: it is written first, it holds the subject's last state, and
the teardown ends by closing it. A safeguard that would have held the subject waits for `approve`.
"""

import time
from collections.abc import Callable, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from controller.api.record import LastState, Reason, Record
from controller.engine import approvals
from controller.engine.snapshots.collect import holds_secret_values
from controller.kube.item import Item
from controller.kube.objects import Meta, ObjectRef, Resource
from controller.policy import last_state
from controller.policy.decision import PolicyFacts, StartFacts, SubjectFacts
from controller.policy.outcome import Outcome
from controller.reconcilers.registry import ActivePolicy, PolicyEntry
from controller.reconcilers.services import Services
from controller.reconcilers.subject.deadlocks import DeadlockDetector
from controller.reconcilers.subject.governing import EntryMatch
from controller.reconcilers.subject.state import SubjectState
from controller.reconcilers.subject.teardown import Teardown


class Departure(NamedTuple):
    """What is known of one subject's deletion."""

    state: LastState
    """Unlike the record's copy, it may hold a Secret's values."""
    deleted_at: str


class NeverGuardedTeardown(Teardown):
    def __init__(
        self,
        services: Services,
        entry: PolicyEntry,
        resource: Resource,
        subject: Meta,
        deadlocks: DeadlockDetector,
        notify: Callable[[], None],
        departure: Departure,
    ) -> None:
        super().__init__(services, entry, resource, subject, deadlocks, notify)
        self._departure = departure
        is_secret = holds_secret_values(Item(resource, subject))
        self._stored_state = last_state.for_record(departure.state, is_secret=is_secret)

    @property
    def is_approved(self) -> bool:
        return Reason.NEVER_GUARDED in self.approvals.given

    async def load(self) -> None:
        await super().load()
        if not self.publisher.file.written:
            await self.publisher.save()

    def facts(self) -> PolicyFacts:
        facts = super().facts()
        start = facts.start
        if self.is_approved and start and start.hold and start.hold.reason == Reason.DELAYED:
            start = start._replace(hold=None)
        if not self._started and (causes := self._causes_to_ask()):
            # A hold that has an approval of its own is shown first.
            start = start or StartFacts()
            if not start.hold or start.hold.reason == Reason.DELAYED:
                again_in = start.hold.again_in if start.hold else None
                start = start._replace(hold=self._ask(causes, again_in))
        return facts._replace(start=start)

    def summary(self) -> Outcome | None:
        summary = super().summary()
        if summary and summary.reason == Reason.IS_BEING_USED:
            return self._ask([*self._causes_to_ask(), summary.message])
        return summary

    def _causes_to_ask(self) -> list[str]:
        """One approval lifts them all, so the record must show them all."""
        if self.is_approved:
            return self._risks_to_successor()
        subject, registry, policy = (
            self.publisher.subject,
            self._services.registry,
            self.entry.policy,
        )
        strict = [each.name for each in registry.guarding(subject) if each.before_delete]
        causes = [f"policy {name} would have refused that DELETE" for name in strict]
        causes += self._risks_to_successor()
        if policy and self._start and time.time() < self._start.held_since + policy.delay:
            causes.append("the policy's `delay` is not over")
        return causes

    @property
    def _namesake(self) -> Meta | None:
        kind = self.publisher.resource.group_kind
        return self._services.registry.cached(kind, self.publisher.subject.key)

    def _risks_to_successor(self) -> list[str]:
        policy, subject, given = self.entry.policy, self.publisher.subject, self.approvals.given
        steps = policy.steps if policy and not policy.audits else ()
        risks = (approvals.risk_to_successor(s, subject, self._namesake, given) for s in steps)
        return list(filter(None, risks))

    def _ask(self, causes: Sequence[str], again_in: float | None = None) -> Outcome:
        resource, subject = self.publisher.resource, self.publisher.subject
        successor = self._namesake if self._risks_to_successor() else None
        hold = approvals.never_guarded(resource, subject, ", and ".join(causes), successor)
        return hold.but(again_in=again_in)

    def _follow(self, active: ActivePolicy, subject: Meta) -> None:
        super()._follow(active, subject)
        assert self._context
        self._context.last_state = self._departure.state

    def _record(self) -> Record:
        record = super()._record()
        subject = replace(record.spec.subject, deleted_at=self._departure.deleted_at)
        spec = replace(record.spec, subject=subject, last_state=self._stored_state)
        return Record(spec, record.status)


class NeverGuardedState(SubjectState):
    """It has one teardown. The subject's other policies only pause it, or find it in use."""

    def __init__(self, services: Services, ref: ObjectRef, uid: str, departure: Departure) -> None:
        super().__init__(services, ref, uid)
        self.departure = departure
        self.preconditions.subject_is_gone = True

    def new_teardown(self, entry: PolicyEntry, resource: Resource, subject: Meta) -> Teardown:
        return NeverGuardedTeardown(
            self._services, entry, resource, subject, self._deadlocks, self._notify, self.departure
        )

    async def call_off(self, entry: PolicyEntry, resource: Resource, subject: Meta) -> None:
        await self._open(entry, resource, subject)
        await self.end_those_not_holding(subject, ())

    def _facts(
        self, resource: Resource, subject: Meta, matches: Sequence[EntryMatch], *, refused: bool
    ) -> SubjectFacts:
        facts = super()._facts(resource, subject, matches, refused=refused)
        if all(Reason.NEVER_GUARDED not in t.approvals.given for t in self.teardowns.values()):
            return facts
        # What refers to the name may mean a successor, and then never goes.
        policies = [each._replace(checks_use=False) for each in facts.policies]
        return facts._replace(policies=policies, cached_use=None)

    async def _release(self, resource: Resource, subject: Meta, done: Sequence[Teardown]) -> float:
        for each in done:
            await self._end(each, each.conclusion())
        return 0
