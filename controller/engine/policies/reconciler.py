"""The policy reconciler: puts each policy in force, says whether it is, and takes it out again.

A policy has its own finalizer before any subject gets the policy's, and until none has it.
"""

from functools import partial

import msgspec
import structlog

from controller.engine.kinds import as_discovery_catches_up
from controller.engine.outcome import EXPECTED, explain
from controller.engine.policies.claims import Claims
from controller.engine.policies.enforcer import Enforcer
from controller.engine.policies.readiness import Readiness
from controller.engine.policies.registry import (
    KnownPolicy,
    SupersededError,
)
from controller.engine.policies.shards import note_split_kinds
from controller.engine.services import Services
from controller.engine.subjects.reconciler import Subjects
from controller.kube.errors import ConflictError, NoSuchObjectError
from controller.kube.objects import Meta
from controller.policy import api, names
from controller.policy.selector import Selector

log = structlog.get_logger()

# Counts change with every subject, so the status follows them at this pace.
_STATUS_SECONDS = 1.0
_SOON = 0.2


class Policies:
    def __init__(self, services: Services, subjects: Subjects, shard: Selector) -> None:
        self._services, self._subjects, self._shard = services, subjects, shard
        self._home, self._registry = services.home, services.registry
        self._queue = services.policy_queue
        self._claims = Claims(services, subjects)
        self._enforcer = Enforcer(services, subjects, self._claims)
        self._readiness: dict[str, Readiness] = {}

    def changed(self, old: Meta | None, new: Meta | None) -> None:
        """Takes in a policy's event at once, so that no subject is judged by an older one."""
        name = (new or old or Meta()).name
        known = self._registry.policies.get(name)
        if new and not known:
            on_news = partial(self._queue.add_after, name, _STATUS_SECONDS)
            known = self._registry.policies[name] = KnownPolicy(new, on_news)
        if not known:
            return
        before = known.spec, known.meta.terminating, known.ours
        kinds = {*known.claims}
        if new:
            known.update(new)
        else:
            del self._registry.policies[name]
        known.ours = new is not None and self._shard.matches(new.labels)
        edited = not old or before != (known.spec, known.meta.terminating, known.ours)
        if not known.ours:
            self._leave(known)
        elif edited or names.POLICY_FINALIZER not in known.meta.finalizers:
            self._queue.add(name)
        else:
            known.on_news()  # Our own status write comes back this way: answer it slowly.
        if edited:
            for kind in kinds | ({known.policy.subject.kind} if known.policy else set()):
                self._subjects.queue_all(kind)
        note_split_kinds(self._registry)

    def kinds_changed(self, *_: object) -> None:
        as_discovery_catches_up(self._look_for_missing_kinds)

    def _look_for_missing_kinds(self) -> None:
        for name, readiness in self._readiness.items():
            if readiness.misses_kinds:
                self._queue.add(name)

    async def reconcile(self, name: str) -> float | None:
        known = self._registry.policies.get(name)
        if not known or not known.ours:
            return None
        readiness = self._readiness.setdefault(name, Readiness())
        spec, problem, waits = known.spec, None, []
        try:
            if not known.meta.terminating and names.POLICY_FINALIZER not in known.meta.finalizers:
                finalizers = [*known.meta.finalizers, names.POLICY_FINALIZER]
                await known.write(self._home.client, {"metadata": {"finalizers": finalizers}})
            await self._claims.watch_all(known)
            try:
                if known.policy and not await self._enforcer.enforce(
                    known, known.policy, readiness
                ):
                    waits.append(_SOON)
            except ConflictError:
                raise
            except EXPECTED as error:
                problem = explain(error)  # It can be deleted all the same.
            if not await self._claims.let_go(known):
                waits.append(_SOON)
            if known.meta.terminating and not known.status.kinds:
                await self._retire(known)
                return None
        except (ConflictError, NoSuchObjectError, SupersededError):
            return _SOON
        except EXPECTED as error:
            problem = explain(error)
        if known.spec is not spec or not known.ours:
            return None
        ready = await readiness.judge(self._home, known, problem, pending=bool(waits))
        if ready and known.spec is spec:
            try:
                await self._report(known, ready)
            except (ConflictError, NoSuchObjectError):
                return _SOON
        return min([*waits, *readiness.waits()], default=None)

    async def _retire(self, known: KnownPolicy) -> None:
        await self._enforcer.admission.remove(known)
        if names.POLICY_FINALIZER in known.meta.finalizers:
            finalizers = [each for each in known.meta.finalizers if each != names.POLICY_FINALIZER]
            await known.write(self._home.client, {"metadata": {"finalizers": finalizers}})

    async def _report(self, known: KnownPolicy, ready: api.Condition) -> None:
        old = known.status
        status = api.PolicyStatus(known.meta.generation, [ready], known.counts(), old.kinds)
        if status != old:
            await known.write(self._home.client, {"status": msgspec.to_builtins(status)})
            if old.conditions != status.conditions:
                log.info("policy", policy=known.name, reason=ready.reason, detail=ready.message)

    def _leave(self, known: KnownPolicy) -> None:
        """The policy is gone, or in another shard. Its subjects stay as they are."""
        known.close()
        self._registry.claims_changed()
        self._readiness.pop(known.name, None)
        self._enforcer.admission.forget(known.name)
