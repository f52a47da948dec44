"""The subject reconciler. For each policy, two facts decide:

    has our finalizer   is being deleted
    no                  no                  add the finalizer, if it matches
    yes                 no                  drop the finalizer, if it has stopped matching
    yes                 yes                 the same; and if it still matches, tear it down
    no                  yes                 nothing: no finalizer can be added any more

A policy that is paused, invalid or unable to judge the subject changes nothing.
"""

from collections.abc import Hashable, Iterator

from controller.engine.editing import CONFLICT_TRIES
from controller.engine.outcome import Outcome, blocked, explain
from controller.engine.policies.registry import KnownPolicy
from controller.engine.services import Services
from controller.engine.subjects import finalizer
from controller.engine.subjects.case import Case, Standing
from controller.engine.subjects.finalizer import Marks
from controller.engine.subjects.intake import Intake
from controller.kube.errors import ConflictError, KubeError, NoSuchObjectError
from controller.kube.objects import GroupKind, Key, Meta, ObjectRef, Resource
from controller.policy import names
from controller.policy.faults import PolicyError
from controller.policy.record import Reason
from controller.runtime.garbage import Sweeper

# Enough to keep every worker writing while full shared reads gather on either side of the writes.
_OPEN_PER_WORKER = 128
_NO_REQUESTS = blocked(
    Reason.FORBIDDEN,
    f"the admission rule that reserves {names.REQUESTED} is not in force; see the policy's status",
)


class Subjects:
    def __init__(self, services: Services) -> None:
        self.cases: dict[ObjectRef, Case] = {}
        self._services, self._registry = services, services.registry
        self._sweeper = Sweeper()
        self._intake = Intake(services.workers * _OPEN_PER_WORKER, services.subject_queue.add)
        self._marked: dict[ObjectRef, str] = {}
        """The resourceVersion that our last write replaced, until the cache has moved on."""

    def lane(self, ref: ObjectRef) -> Hashable:
        """Each set of policies has its own lanes, for guarding, starting and finishing."""
        subject = self._registry.cached(ref.group_kind, ref.key)
        if not subject or not subject.terminating:
            return ref.kind
        return ref in self.cases, *(each for each in subject.finalizers if names.policy_of(each))

    def queue_all(self, kind: GroupKind) -> None:
        queue = self._services.subject_queue
        for ref in self.cases:
            if ref.group_kind == kind:
                queue.add(ref)
        claim = self._registry.claim(kind)
        for subject in claim.view.store if claim else ():
            queue.add(ObjectRef(*kind, *subject.key), background=not names.is_ending(subject))

    def use_changed(self, known: KnownPolicy, kind: GroupKind, key: Key | None) -> None:
        denies = bool(known.policy and known.policy.denies)
        refs = (
            [r for r in self.cases if r.group_kind == kind]
            if key is None
            else [ObjectRef(*kind, *key)]
        )
        for ref in refs:
            if case := self.cases.get(ref):
                case.gate.wake()
            elif denies and self._registry.cached(kind, ref.key):
                self._services.subject_queue.add(ref)
        if key is None:
            self._services.policy_queue.add(known.name)
            self.queue_all(kind)

    async def reconcile(self, ref: ObjectRef) -> float | None:
        failed = True
        try:
            again_in = await self._reconcile(ref)
            failed = False
            return again_in
        finally:
            case = self.cases.get(ref)
            if ref in self._intake and (failed or not case or not case.waits_only_for_us):
                self._intake.leave(ref)

    async def _reconcile(self, ref: ObjectRef) -> float | None:
        claimants = self._registry.claimants(ref.group_kind)
        case = self.cases.get(ref)
        for name, publisher in list(case.publishers.items()) if case else ():
            if case and publisher.teardown.known not in claimants:
                case.forget(name)
        claim = self._registry.claim(ref.group_kind)
        if not claim:
            self._marked.pop(ref, None)
            if case and not case.publishers:
                self._close(ref)
            return None
        subject = claim.view.store.get(ref.key)
        if case and (not subject or subject.uid != case.uid):
            for name in list(case.publishers):
                await case.end(name, called_off=False)
            self._close(ref)
        if not subject:
            self._marked.pop(ref, None)
            for known in claimants:
                known.set_unguarded(ref, None)
            return None
        if self._marked.get(ref) == subject.resource_version:
            return None
        self._marked.pop(ref, None)
        standings = [self._standing(known, ref, subject) for known in claimants]
        await self._end_teardowns(ref, subject, standings)
        if await self._mark(ref, claim.resource, subject, standings):
            return None
        return await self._tear_down(ref, claim.resource, subject, standings)

    def _close(self, ref: ObjectRef) -> None:
        self.cases.pop(ref).close()
        self._sweeper.ended(len(self.cases))

    def _standing(
        self, known: KnownPolicy, ref: ObjectRef, subject: Meta, read_as: Resource | None = None
    ) -> Standing:
        """`read_as` says that `subject` was just read, with every extract of that resource."""
        if known.fault:
            message = f"policy {known.name} is not valid: {known.fault.message}"
            return Standing(known, fault=known.fault.but(message=message))
        enforcement = known.current
        if not enforcement:
            return Standing(known)
        if enforcement.resource.group_kind != ref.group_kind:
            return Standing(known, matches=False)
        if enforcement.resource != read_as:
            own = enforcement.view.store.get(ref.key)
            if not own or own.resource_version != subject.resource_version:
                return Standing(known)  # It watches another version, whose event is on its way.
            subject = own
        try:
            matches = enforcement.policy.matches(enforcement.resource, subject)
        except PolicyError as error:
            return Standing(known, fault=explain(error))
        if matches and known.holds(subject) and not (subject.terminating or known.takes_requests):
            return Standing(known, fault=None if known.takes_requests is None else _NO_REQUESTS)
        return Standing(known, enforcement, subject, matches=matches)

    def _marks(self, subject: Meta, standings: list[Standing]) -> Marks:
        marks = Marks([], [], {}, {})
        for standing in standings:
            known = standing.known
            has, held = known.finalizer in subject.finalizers, known.holds(subject)
            if known.meta.terminating and not held:
                wanted = False
            elif standing.matches is None or (has and known.paused):
                wanted = has
            else:
                wanted = standing.matches and (has or not subject.terminating)
            if wanted != has:
                (marks.add if wanted else marks.drop).append(known.finalizer)
            labelled = known.label in subject.labels
            if (label := wanted and _wants_label(standing, subject, labelled)) != labelled:
                marks.labels[known.label] = "true" if label else None
        if not names.is_ending(subject) and names.is_finished(subject):
            marks.annotations[names.FINISHED] = None
        holders = [each.known for each in standings if each.known.holds(subject)]
        if holders and not subject.terminating and all(p.finalizer in marks.drop for p in holders):
            # Or whoever opted it in again would set the deletion off, with no right to delete.
            marks.annotations.update({names.REQUESTED: None, names.FINISHED: None})
        return marks

    async def _mark(
        self, ref: ObjectRef, resource: Resource, subject: Meta, standings: list[Standing]
    ) -> bool:
        """Brings our finalizers and labels in line. True if the subject has changed."""
        if marks := self._marks(subject, standings):
            policies = [each.known for each in standings]
            for known in policies:
                known.writes_in_flight += 1
            try:
                await self._write_marks(ref, resource, subject, marks, policies)
            except KubeError as error:
                why = explain(error).but(message=f"cannot update the finalizer of {ref}: {error}")
                for known in policies:
                    if known.finalizer in (*marks.add, *marks.drop) or known.label in marks.labels:
                        self._report(known, resource, subject, why)
                raise
            finally:
                for known in policies:
                    known.writes_in_flight -= 1
            self._marked[ref] = subject.resource_version
        for known, _, _, fault, _ in standings:
            if known.current or not known.fault:
                unjudged = fault and known.finalizer not in subject.finalizers
                self._report(known, resource, subject, fault if unjudged else None)
        return bool(marks)

    async def _write_marks(
        self,
        ref: ObjectRef,
        resource: Resource,
        subject: Meta,
        marks: Marks,
        policies: list[KnownPolicy],
    ) -> None:
        client = self._services.home.client
        for _ in range(CONFLICT_TRIES):
            try:
                return await finalizer.mark(client, resource, subject, marks)
            except NoSuchObjectError:
                return None
            except ConflictError:
                bodies = {p.policy.body for p in policies if p.policy and p.policy.body}
                fresh = await client.get_meta(resource, *ref.key, bodies)
            if not fresh or fresh.uid != subject.uid:
                return None
            subject = fresh
            marks = self._marks(fresh, [self._standing(p, ref, fresh, resource) for p in policies])
            if not marks:
                return None
        raise ConflictError(409, "Conflict", "something else keeps changing it")

    def _report(
        self, known: KnownPolicy, resource: Resource, subject: Meta, why: Outcome | None
    ) -> None:
        if known.set_unguarded(resource.ref(*subject.key), why) and why:
            message = f"policy {known.name}: {why.message}"
            self._services.events.emit(resource, subject, why.reason, message, warning=True)

    async def _end_teardowns(
        self, ref: ObjectRef, subject: Meta, standings: list[Standing]
    ) -> None:
        """Stops the work of each policy that no longer holds the subject."""
        if case := self.cases.get(ref):
            holding = {each.known.name for each in _holding(subject, standings)}
            for name in case.publishers.keys() - holding:
                stripped = subject.terminating and names.finalizer(name) not in subject.finalizers
                await case.end(name, called_off=not stripped)

    async def _tear_down(
        self, ref: ObjectRef, resource: Resource, subject: Meta, standings: list[Standing]
    ) -> float | None:
        case = self.cases.get(ref)
        holding = list(_holding(subject, standings))
        if not holding:
            if case:
                self._close(ref)
            return None
        if not case:
            if not self._intake.admit(ref, tuple(each.known.name for each in holding)):
                return None
            case = self.cases[ref] = Case(self._services, ref, subject.uid)
        holding = [each for each in holding if each.known.name not in case.released]
        return await case.advance(resource, subject, holding) if holding else None


def _holding(subject: Meta, standings: list[Standing]) -> Iterator[Standing]:
    for each in standings:
        if each.known.holds(subject) and (each.matches is not False or each.known.paused):
            yield each


def _wants_label(standing: Standing, subject: Meta, labelled: bool) -> bool:
    """While the use is unknown, the subject keeps what it has."""
    enforcement = standing.enforcement
    if not enforcement or subject.terminating:
        return labelled
    if not enforcement.policy.denies or not enforcement.usage:
        return False
    use = enforcement.usage.of(subject)
    return bool(use.users) or (labelled and use.doubt is not None)
