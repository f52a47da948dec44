"""Gathers the facts that can keep one teardown from starting: the policy's `delay`, its circuit
breaker, `onNamespaceDeleted` and `onOrphan`. `policy.decision` decides what the facts mean."""

import shlex
import time
from collections.abc import Callable, Collection

from controller.api import names
from controller.api.record import Reason, RecordStatus
from controller.engine.context import Context
from controller.engine.selecting import inventories
from controller.engine.steps.runner import Attempts
from controller.kube import clock
from controller.kube.client import Query
from controller.kube.errors import KubeError
from controller.kube.informer import LINGER_SECONDS, View
from controller.kube.lister import Interest
from controller.kube.objects import Meta
from controller.kube.resources import NAMESPACES
from controller.kube.store import by_key
from controller.policy.decision import StartFacts
from controller.policy.outcome import FINISHED, Outcome, blocked, explain
from controller.reconcilers.registry import PolicyEntry
from controller.reconcilers.services import Services
from controller.reconcilers.subject.publisher import Publisher


def is_orphaned(entry: PolicyEntry, subject: Meta, stored: RecordStatus | None) -> bool:
    """Whether the subject's deletion orphans its dependents, and no admission rule refused it."""
    return subject in entry.orphaned or bool(stored and Reason.ORPHANED in stored.awaits_approval)


class StartConditions:
    def __init__(
        self,
        services: Services,
        entry: PolicyEntry,
        publisher: Publisher,
        stored: RecordStatus | None,
        notify: Callable[[], None],
    ) -> None:
        """`stored` is what an earlier process recorded of this teardown."""
        now, began = time.time(), clock.deletion_began(publisher.subject)
        # A deletionTimestamp is rounded down to the second, and the delay must not end early.
        self.held_since = (stored and clock.moment(stored.held_since)) or min(
            now, began + 1 if began else now
        )
        self._services, self._entry = services, entry
        self._publisher, self._notify = publisher, notify
        self._tripped = False
        self._orphaned = self._orphan_awaits_approval = is_orphaned(
            entry, publisher.subject, stored
        )
        self._namespace_deleted = bool(
            stored and Reason.NAMESPACE_DELETED in stored.awaits_approval
        )
        """Once true it stays true, even if the request to delete the Namespace is withdrawn."""
        self._namespace_awaits_approval = self._namespace_deleted
        self._reading: Attempts | None = None
        self._namespaces: View | None = None
        self._read_for = ""
        """The cached version of the ending Namespace that last led to a live read."""

    @property
    def awaits_approval(self) -> list[str]:
        return [
            *([Reason.NAMESPACE_DELETED] if self._namespace_awaits_approval else []),
            *([Reason.ORPHANED] if self._orphan_awaits_approval else []),
            *([Reason.TOO_MANY_DELETIONS] if self._tripped else []),
        ]

    def facts(self, context: Context, approved: Collection[str], now: float) -> StartFacts:
        policy, counted, hold = context.policy, True, None
        if (limit := policy.spec.limits.subjects) and Reason.TOO_MANY_DELETIONS not in approved:
            breaker = self._services.breakers.of(self._entry)
            counted, hold = breaker.verdict(context.ref, context.subject.uid, limit)
        self._tripped = bool(hold and hold.reason == Reason.TOO_MANY_DELETIONS)
        self._orphaned = self._orphaned or context.subject in self._entry.orphaned
        self._orphan_awaits_approval = (
            self._orphaned and policy.denies_orphan and Reason.ORPHANED not in approved
        )
        if self._orphan_awaits_approval:
            hold = blocked(
                Reason.ORPHANED,
                f"The deletion of {context.ref} orphans its dependents, which the steps may "
                f"delete. {_approve_or_release(context)}",
            )
        if not hold and (left := self.held_since + policy.delay - now) > 0 and policy.delay:
            message = (
                f"The policy has a delay of {policy.spec.delay}, so no step starts before "
                f"{clock.stamp(self.held_since + policy.delay)}. To skip the steps and keep the "
                f"subject's dependents, run `teardown release {_arguments(context)}`"
            )
            hold = Outcome("waiting", Reason.DELAYED, message, again_in=left)
        check_namespace = bool(
            policy.holds_for_namespace
            and context.ref.namespace
            and Reason.NAMESPACE_DELETED not in approved
        )
        if check_namespace:
            self._watch_namespace(context)
        self._namespace_awaits_approval = check_namespace and self._namespace_deleted
        read = self._reading.read() if self._reading else None
        return StartFacts(hold, counted, check_namespace, read)

    def read_namespace_again(self, context: Context) -> None:
        if not self._reading or self._reading.task.finished:
            self._reading = Attempts(
                self._services.tasks, lambda: self._read_namespace(context), self._notify
            )
        self._reading.task.poll()

    def stop(self) -> None:
        if self._reading:
            self._reading.task.cancel()
        if self._namespaces:
            self._namespaces.close(LINGER_SECONDS)
        self._reading = self._namespaces = None

    def _watch_namespace(self, context: Context) -> None:
        """Whatever else holds the subject, its inventories must be pinned before they go."""
        key = "", context.ref.namespace
        if not self._namespaces:
            self._namespaces = self._services.home.view(Query(NAMESPACES), on_state=self._notify)
            self._namespaces.subscribe(lambda *_: self._notify(), by_key, key)
        cached = self._namespaces.store.get(key)
        version = cached.resource_version if cached and names.is_ending(cached) else ""
        # A read that began earlier may miss the change, so this one waits until that has ended.
        if not self._reading or (version != self._read_for and self._reading.task.finished):
            self._read_for = version
            self.read_namespace_again(context)
        else:
            self._reading.task.poll()

    async def _read_namespace(self, context: Context) -> Outcome:
        home, name = self._services.home, context.ref.namespace
        if not self._namespace_deleted:
            try:
                # Subjects of many namespaces can share a read that names none.
                interest = Interest(keys=frozenset({("", name)}))
                found = await home.lister.live(home.client, Query(NAMESPACES), interest)
            except KubeError as error:
                message = f"Cannot tell whether Namespace {name} is being deleted: {error}"
                return explain(error).but(message=message)
            if (namespace := found.get(("", name))) and not names.is_ending(namespace):
                return FINISHED
            self._namespace_deleted = self._namespace_awaits_approval = True
        hold = blocked(
            Reason.NAMESPACE_DELETED,
            f"{context.ref} is going because Namespace {name} is being deleted. "
            f"{_approve_or_release(context)}",
        )
        if failures := await inventories.pin(context, context.policy.steps, even_optional=True):
            hold = hold.but(
                message=f"{hold.message}. An inventory could not be saved, so a teardown would not "
                f"find its objects: {'; '.join(each.message for each in failures)}",
                retry=any(each.retry for each in failures),
            )
        await self._publisher.save()
        return hold


def _approve_or_release(context: Context) -> str:
    return (
        f"To tear it down, run `teardown approve {_arguments(context)}`. "
        f"To keep its dependents, run `teardown release {_arguments(context)}`"
    )


def _arguments(context: Context) -> str:
    namespace, name = context.ref.key
    return shlex.join([str(context.resource), name, *(("-n", namespace) if namespace else ())])
