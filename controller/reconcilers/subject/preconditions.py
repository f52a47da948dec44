"""Gathers the facts that can hold a subject as a whole: its users, and the deletion of its CRD.

It only reads. What the facts mean is decided in `policy.decision`.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from controller.api.record import LISTED_OBJECTS, Reason
from controller.engine.in_use.usage import Usage, Use, combined, live_use
from controller.engine.steps.runner import Attempts
from controller.kube import clock
from controller.kube.client import Query
from controller.kube.errors import KubeError, NotFoundError
from controller.kube.lister import Interest
from controller.kube.objects import Meta, ObjectRef, Resource
from controller.kube.resources import CRDS
from controller.policy import last_state
from controller.policy.decision import Decision, LiveRead
from controller.policy.outcome import FINISHED, Outcome, blocked, explain
from controller.policy.policy import Policy
from controller.policy.progress import Moment, next_moment
from controller.reconcilers.registry import PolicyEntry
from controller.reconcilers.services import Services
from controller.reconcilers.subject.deadlocks import DeadlockDetector

# The cache may never announce a user that only a live read has seen, so that read is repeated.
_UNSEEN_USER_SECONDS = 5.0


class _UseCheck(NamedTuple):
    policy: Policy
    usage: Usage | None
    """None if no kind of referrer is served, or if the policy is in another shard."""


class Preconditions:
    def __init__(self, services: Services, deadlocks: DeadlockDetector, notify: Callable[[], None]):
        self.use_changed_at: Moment = 0
        self.subject_is_gone = False
        self._services, self._deadlocks, self._notify = services, deadlocks, notify
        self._subject: tuple[Resource, Meta] | None = None
        self._checks: list[_UseCheck] = []
        self._use: Attempts | None = None
        self._crd: Attempts | None = None
        self._cycle: list[ObjectRef] = []

    @property
    def use_read(self) -> LiveRead | None:
        return self._use.read() if self._use else None

    @property
    def crd_read(self) -> LiveRead | None:
        return self._crd.read() if self._crd else None

    def cached_use(
        self, resource: Resource, subject: Meta, entries: Sequence[PolicyEntry]
    ) -> Outcome | None:
        """Why the caches hold the subject. `entries` are the policies that check for its use."""
        checks = [
            _UseCheck(entry.policy, entry.current.usage if entry.current else None)
            for entry in entries
            if entry.policy
        ]
        was_terminating = self._subject[1].terminating if self._subject else subject.terminating
        if checks != self._checks or was_terminating != subject.terminating:
            self.expire_reads()
        self._subject, self._checks = (resource, subject), checks
        blocks = self._deadlocks.blocks_namespace
        uses = [each.usage.of(subject, blocks_namespace=blocks) for each in checks if each.usage]
        return self._hold_for(combined(uses))

    def act_on(self, decision: Decision) -> None:
        """Starts the live reads that the decision asks for."""
        if decision.held_by_cache:
            self.expire_reads()
        tasks = self._services.tasks
        if decision.read_use_after is not None:
            if (read := self.use_read) and read.began <= decision.read_use_after:
                self._stop_reading_use()
            self._use = self._use or Attempts(tasks, self._read_use, self._notify)
            self._use.task.poll()
        if decision.read_crd:
            self._crd = self._crd or Attempts(tasks, self._read_crd, self._notify)
            self._crd.task.poll()

    def expire_reads(self) -> None:
        """From now on, only live reads that have yet to begin count."""
        self.use_changed_at = next_moment()
        self._stop_reading_use()

    def wake(self) -> None:
        for each in filter(None, (self._use, self._crd)):
            each.task.hurry()
        self._notify()

    def close(self) -> None:
        self._stop_reading_use()
        if self._crd:
            self._crd.task.cancel()
        self._set_cycle([])

    def _stop_reading_use(self) -> None:
        if self._use:
            self._use.task.cancel()
            self._use = None

    def _hold_for(self, use: Use) -> Outcome | None:
        hold = use.hold()
        self._set_cycle(self._deadlocks.cycle() if use.users else [])
        if hold and self._cycle:
            chain = [str(each) for each in self._cycle]
            if len(chain) > LISTED_OBJECTS:
                chain[LISTED_OBJECTS - 1 : -1] = [f"({len(chain) - LISTED_OBJECTS:,} more)"]
            message = (
                f"each of these is held because the next uses it: {' -> '.join(chain)}; "
                "remove one of the references, or run `teardown release` on one of them"
            )
            return hold.but(state="blocked", reason=Reason.DEPENDENCY_CYCLE, message=message)
        return hold

    def _set_cycle(self, cycle: list[ObjectRef]) -> None:
        """Only one member hears of a change that makes or breaks a cycle. It queues the rest."""
        if cycle != self._cycle:
            for member in {*self._cycle[1:-1], *cycle[1:-1]}:
                self._services.subject_queue.add(member)
            self._cycle = cycle

    async def _read_use(self) -> Outcome:
        assert self._subject
        (resource, subject), home = self._subject, self._services.home
        blocks = self._deadlocks.blocks_namespace
        try:
            uses = [
                await live_use(home, policy, resource, subject, usage, blocks_namespace=blocks)
                for policy, usage in self._checks
            ]
        except KubeError as error:
            return explain(error).but(message=f"cannot tell what uses the subject: {error}")
        hold = self._hold_for(combined(uses))
        return hold.but(again_in=_UNSEEN_USER_SECONDS) if hold else FINISHED

    async def _read_crd(self) -> Outcome:
        assert self._subject
        (resource, subject), home = self._subject, self._services.home
        query = Query(CRDS, name=str(resource))
        crd = (await home.lister.live(home.client, query, Interest())).get(("", query.name))
        began = crd and clock.deletion_began(crd)
        if began and began <= (clock.deletion_began(subject) or 0):
            cause = f"is terminating because the CRD {resource} is being deleted;"
        elif self.subject_is_gone and await self._crd_went_too(crd):
            cause = f"has gone, and the CRD {resource} was deleted too; once that is installed,"
        else:
            return FINISHED
        return blocked(
            Reason.DEFINITION_DELETED,
            f"{resource.ref(*subject.key)} {cause} run `teardown approve` to tear it down, or "
            "`teardown release` to keep what it has",
        )

    async def _crd_went_too(self, crd: Meta | None) -> bool:
        """No finalizer made the CRD wait, so it may be gone, or may have been installed again."""
        assert self._subject
        resource, subject = self._subject
        if crd:
            return last_state.is_reinstalled(crd, subject)
        try:
            await self._services.home.client.latest_version(Query(resource))
        except NotFoundError:
            return True
        return False  # The kind is served by an aggregated API.
