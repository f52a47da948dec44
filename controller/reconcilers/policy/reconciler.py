"""The policy reconciler: activates each policy, writes its status, and cleans up when it goes.

A policy gets its own finalizer before it guards any subject, and keeps it until it guards none.
"""

from functools import partial

import msgspec
import structlog

from controller.api import names
from controller.api import policy as api
from controller.engine.kinds import as_discovery_catches_up
from controller.kube.errors import ConflictError, NoSuchObjectError
from controller.kube.objects import Meta
from controller.policy.outcome import EXPECTED, explain
from controller.policy.selector import Selector
from controller.reconcilers.policy.activation import Activator
from controller.reconcilers.policy.guard_rules import GuardRules
from controller.reconcilers.policy.guarded_kinds import GuardedKinds
from controller.reconcilers.policy.readiness import Readiness
from controller.reconcilers.policy.shards import note_split_kinds
from controller.reconcilers.registry import PolicyEntry, SupersededError
from controller.reconcilers.services import Services
from controller.reconcilers.subject.reconciler import SubjectReconciler

log = structlog.get_logger()

# Counts change with every subject, so the status is written at most this often.
_STATUS_SECONDS = 1.0
_RETRY_SECONDS = 0.2


class PolicyReconciler:
    def __init__(self, services: Services, subjects: SubjectReconciler, shard: Selector) -> None:
        self._services, self._subjects, self._shard = services, subjects, shard
        self._home, self._registry = services.home, services.registry
        self._queue = services.policy_queue
        self._kinds = GuardedKinds(services, subjects)
        self._activator = Activator(services, subjects, self._kinds)
        self._guard_rules = GuardRules(services.home, self._queue.add)
        self._readiness: dict[str, Readiness] = {}

    def changed(self, old: Meta | None, new: Meta | None) -> None:
        """Applies a policy's watch event at once, so that no subject sees an older generation."""
        name = (new or old or Meta()).name
        entry = self._registry.policies.get(name)
        if new and not entry:
            on_news = partial(self._queue.add_after, name, _STATUS_SECONDS)
            entry = self._registry.policies[name] = PolicyEntry(new, on_news)
        if not entry:
            return
        before = entry.spec, entry.meta.terminating, entry.ours
        kinds = {*entry.claims, entry.subject_kind}
        if new:
            entry.update(new)
        else:
            del self._registry.policies[name]
        entry.ours = new is not None and self._shard.matches(new.labels)
        edited = not old or before != (entry.spec, entry.meta.terminating, entry.ours)
        if not entry.ours:
            self._deactivate(entry)
        elif edited or names.POLICY_FINALIZER not in entry.meta.finalizers:
            self._queue.add(name)
        else:
            entry.on_news()  # Probably the event for our own status write, so there is no hurry.
        self._services.breakers.policy_changed(entry)
        if edited:
            for kind in filter(None, {*kinds, entry.subject_kind}):
                self._subjects.queue_all(kind)
        note_split_kinds(self._registry)

    def kinds_changed(self, *_: object) -> None:
        as_discovery_catches_up(self._look_for_missing_kinds)

    def _look_for_missing_kinds(self) -> None:
        for name, readiness in self._readiness.items():
            if readiness.misses_kinds:
                self._queue.add(name)

    async def reconcile(self, name: str) -> float | None:
        entry = self._registry.policies.get(name)
        if not entry or not entry.ours:
            return None
        readiness = self._readiness.setdefault(name, Readiness(self._services.snapshot_namespace))
        spec, terminating, problem, pending = entry.spec, entry.meta.terminating, None, False
        try:
            if not terminating and names.POLICY_FINALIZER not in entry.meta.finalizers:
                finalizers = [*entry.meta.finalizers, names.POLICY_FINALIZER]
                await entry.write(self._home.client, {"metadata": {"finalizers": finalizers}})
            await self._kinds.watch_all(entry)
            try:
                if entry.policy:
                    pending = not await self._activator.activate(entry, entry.policy, readiness)
            except ConflictError:
                raise
            except EXPECTED as error:
                problem = explain(error)  # Go on, so that a broken policy can still be deleted.
            # A `BeforeDelete` rule comes before the guard rule, so that no guarded subject accepts
            # a plain DELETE. And the guard rule goes before the finalizers, or it could add more.
            pending = pending or not await self._guard_rules.sync(entry)
            entry.require()
            if (entry.spec, entry.meta.terminating) != (spec, terminating):
                raise SupersededError  # The guard rule may be one that the policy no longer wants.
            pending = pending or not await self._kinds.remove_finished(entry)
            if terminating and not entry.status.kinds:
                await self._finalize(entry)
                return None
        except (ConflictError, NoSuchObjectError, SupersededError):
            return _RETRY_SECONDS
        except EXPECTED as error:
            problem = explain(error)
        if entry.spec is not spec or not entry.ours:
            return None
        ready = await readiness.condition(self._home, entry, problem, pending=pending)
        if ready and entry.spec is spec:
            try:
                await self._write_status(entry, ready)
            except (ConflictError, NoSuchObjectError):
                return _RETRY_SECONDS
        delay = readiness.retry_delay()
        return _RETRY_SECONDS if pending else delay

    async def _finalize(self, entry: PolicyEntry) -> None:
        await self._activator.admission.remove(entry)
        if names.POLICY_FINALIZER in entry.meta.finalizers:
            finalizers = [each for each in entry.meta.finalizers if each != names.POLICY_FINALIZER]
            await entry.write(self._home.client, {"metadata": {"finalizers": finalizers}})

    async def _write_status(self, entry: PolicyEntry, ready: api.Condition) -> None:
        old = entry.status
        status = api.PolicyStatus(
            entry.meta.generation, [ready], entry.counts(), old.kinds, old.breaker, entry.guarded_at
        )
        if status != old:
            await entry.write(self._home.client, {"status": msgspec.to_builtins(status)})
            if old.conditions != status.conditions:
                log.info("policy", policy=entry.name, reason=ready.reason, detail=ready.message)

    def _deactivate(self, entry: PolicyEntry) -> None:
        """The policy is gone, or in another shard. Its subjects stay as they are."""
        entry.close()
        self._registry.claims_changed()
        self._readiness.pop(entry.name, None)
        self._activator.admission.forget(entry.name)
        self._guard_rules.forget(entry.name)
