"""One held subject. Each reconcile gathers the facts, asks `decide`, and does what it says."""

import time
from collections.abc import Collection, Iterator, Sequence

from controller.api import names
from controller.api.record import Reason
from controller.engine import finalizer, report
from controller.engine.change_log import log_change
from controller.graph.kinds import is_builtin
from controller.kube.errors import KubeError
from controller.kube.objects import Meta, ObjectRef, Resource
from controller.kube.retry import Backoff
from controller.policy.decision import Do, PolicyFacts, SubjectFacts, decide
from controller.policy.outcome import Outcome, explain
from controller.policy.progress import Moment, next_moment
from controller.reconcilers.registry import PolicyEntry
from controller.reconcilers.services import Services
from controller.reconcilers.subject.deadlocks import DeadlockDetector
from controller.reconcilers.subject.governing import EntryMatch
from controller.reconcilers.subject.preconditions import Preconditions
from controller.reconcilers.subject.teardown import Teardown

# Between tries at a release that the server refuses, as it does behind a dead webhook.
_RELEASE_BACKOFF = Backoff(0.2, 30.0)


class SubjectState:
    def __init__(self, services: Services, ref: ObjectRef, uid: str) -> None:
        self.uid = uid
        self.teardowns: dict[str, Teardown] = {}
        """By the name of the policy."""
        self.waits_only_for_us = False
        """Whether the latest reconcile found nothing to wait for but the controller's own work."""
        self._services, self._ref = services, ref
        self._deadlocks = DeadlockDetector(services.home, services.registry, ref, uid, self.wake)
        self.preconditions = Preconditions(services, self._deadlocks, self._notify)
        self._released: set[str] = set()
        """Policies that have let go, although the cache may still show their finalizers."""
        self._confirmed_at: Moment = 0
        self._refusal: Outcome | None = None
        self._refusals, self._retry_at = 0, 0.0

    async def advance(
        self, resource: Resource, subject: Meta, matches: Sequence[EntryMatch]
    ) -> float | None:
        """Returns the seconds after which the subject needs another reconcile, if it does."""
        holding = {
            each.entry.name: each
            for each in matches
            if each.holds(subject) and each.entry.name not in self._released
        }
        for match in holding.values():
            await (await self._open(match.entry, resource, subject)).read_approvals()

        # Nothing is awaited from here until the decision has been acted on, so that it cannot be
        # overtaken by an edit.
        now = time.time()
        for name, match in holding.items():
            if self.teardowns[name].update(subject, match, now):
                self._confirmed_at = next_moment()
        refused_for = self._retry_at - time.monotonic()
        decision = decide(self._facts(resource, subject, matches, refused=refused_for > 0))
        self.preconditions.act_on(decision)
        for name, todo in decision.next.items():
            self.teardowns[name].act_on(todo, now)
        if done := [
            self.teardowns[n] for n, todo in decision.next.items() if todo.do is Do.RELEASE
        ]:
            refused_for = await self._release(resource, subject, done)

        waits = [refused_for if refused_for > 0 else None]
        waits += [todo.hold.again_in for todo in decision.next.values() if todo.hold]
        self.waits_only_for_us = bool(self.teardowns)
        for teardown in list(self.teardowns.values()):
            self.waits_only_for_us &= not teardown.summary()
            waits.append(await teardown.publish())
            # Measured from `now`, a deadline that passes during a write is still owed a reconcile.
            if deadline := teardown.progress and teardown.progress.next_deadline(now):
                waits.append(deadline - time.time())
        return min((each for each in waits if each is not None), default=None)

    async def end_those_not_holding(self, subject: Meta | None, holding: Collection[str]) -> None:
        """Ends the teardown of each policy that no longer holds the subject, or whose subject is
        gone, although we did not release it."""
        for name in [name for name in self.teardowns if name not in holding]:
            teardown = self.teardowns[name]
            teardown.close()
            if subject and (not subject.terminating or names.finalizer(name) in subject.finalizers):
                ending = report.CALLED_OFF
            else:
                ending = teardown.ending_without_us()
            await teardown.publisher.conclude(ending)
            teardown.publisher.ended(ending)
            del self.teardowns[name]
            self.preconditions.expire_reads()

    def keep_only(self, entries: Sequence[PolicyEntry]) -> None:
        """Leaves the other policies' teardowns as they are recorded, for whoever has them now."""
        for name in [name for name, each in self.teardowns.items() if each.entry not in entries]:
            self.teardowns.pop(name).close()

    def close(self) -> None:
        self.keep_only(())
        self.preconditions.close()
        self._deadlocks.close()

    @property
    def owes_record(self) -> bool:
        """Whether it has begun to wait, but too recently to have a record."""
        return any(each.publisher.owes_record for each in self.teardowns.values())

    def new_teardown(self, entry: PolicyEntry, resource: Resource, subject: Meta) -> Teardown:
        return Teardown(self._services, entry, resource, subject, self._deadlocks, self._notify)

    async def _open(self, entry: PolicyEntry, resource: Resource, subject: Meta) -> Teardown:
        if entry.name not in self.teardowns:
            teardown = self.new_teardown(entry, resource, subject)
            await teardown.load()
            self.teardowns[entry.name] = teardown
        return self.teardowns[entry.name]

    def _facts(
        self, resource: Resource, subject: Meta, matches: Sequence[EntryMatch], *, refused: bool
    ) -> SubjectFacts:
        guarding = [
            e for e in self._services.registry.guarding(subject) if e.name not in self._released
        ]
        policies = [self._facts_of(entry) for entry in guarding]
        if not subject.terminating:
            policies += self._yet_to_judge(subject, matches)
        checking = [entry for entry in guarding if entry.checks_use]
        cached_use = self.preconditions.cached_use(resource, subject, checking)
        has_steps = any(e.spec and e.spec.steps and not e.audits for e in guarding)
        cleared = any(
            each.has_acted or Reason.DEFINITION_DELETED in each.approvals.given
            for each in self.teardowns.values()
        )
        may_go_with_crd = subject.terminating and not is_builtin(resource.group)
        return SubjectFacts(
            terminating=subject.terminating,
            policies=policies,
            cached_use=cached_use,
            use_read=self.preconditions.use_read,
            use_changed_at=self.preconditions.use_changed_at,
            confirmed_at=self._confirmed_at,
            check_crd=has_steps and not cleared and may_go_with_crd,
            crd_read=self.preconditions.crd_read,
            refusal=self._refusal if refused else None,
        )

    def _facts_of(self, entry: PolicyEntry) -> PolicyFacts:
        if teardown := self.teardowns.get(entry.name):
            return teardown.facts()
        # Its steps are not due yet, it is in another shard, or it has yet to watch this kind.
        starting = entry.ours and not entry.current
        return PolicyFacts(
            entry.name,
            steps_due=False,
            ready=bool(entry.policy) and not starting,
            fault=entry.fault,
            paused=entry.paused,
            checks_use=entry.checks_use,
        )

    def _yet_to_judge(self, subject: Meta, matches: Sequence[EntryMatch]) -> Iterator[PolicyFacts]:
        """The policies for this kind that may still want to start a teardown before the DELETE.

        One that cannot judge the subject counts only if its steps would have to come first.
        """
        found = {each.entry.name: each.match for each in matches}
        for entry in self._services.registry.ours():
            if entry.subject_kind != self._ref.group_kind or entry.name in self.teardowns:
                continue
            match = found.get(entry.name)
            if (match and match.governs is not None) or entry.meta.terminating:
                continue
            faulty = bool(entry.fault or (match and match.fault))
            if entry.before_delete or not (faulty or entry.finalizer in subject.finalizers):
                checks_use = entry.checks_use and not faulty
                yield PolicyFacts(
                    entry.name, guards=False, steps_due=False, ready=False, checks_use=checks_use
                )

    async def _release(self, resource: Resource, subject: Meta, done: Sequence[Teardown]) -> float:
        """If the server refuses, this returns the seconds until the next try."""
        client = self._services.home.client
        endings = {each.entry.name: each.conclusion() for each in done}
        why = {"subject": str(self._ref), "policy": ",".join(endings)}
        try:
            for each in done:
                # The ending is written first, so that no kill can lose it. After a refusal only the
                # steps are, or the record would flap between the refusal and Done.
                if subject.terminating and not self._refusal:
                    await each.publisher.conclude(endings[each.entry.name])
                else:
                    await each.publisher.save_steps(endings[each.entry.name])
            if not subject.terminating:
                if await finalizer.delete_requested(client, resource, subject):
                    log_change("deleted", resource, subject, **why)
                return 0
            await finalizer.release(client, resource, subject, endings)
            log_change("patched", resource, subject, **why, detail="released")
        except KubeError as error:
            message = f"the steps are finished, but the subject cannot be let go: {error}"
            self._refusal, self._refusals = explain(error).but(message=message), self._refusals + 1
            pause = _RELEASE_BACKOFF.pause(self._refusals)
            self._retry_at = time.monotonic() + pause
            for each in done:
                each.refused(self._refusal)
            return pause
        for each in done:
            await self._end(each, endings[each.entry.name])
        return 0

    async def _end(self, teardown: Teardown, ending: Outcome) -> None:
        await teardown.publisher.conclude(ending)
        teardown.publisher.ended(ending)
        self._released.add(teardown.entry.name)
        self.teardowns.pop(teardown.entry.name).close()

    def _notify(self) -> None:
        self._services.subject_queue.add(self._ref)

    def wake(self, *_: object) -> None:
        for teardown in self.teardowns.values():
            teardown.wake()
        self.preconditions.wake()
