"""The policy reconciler: puts each policy in force, says whether it is, and takes it out again.

A policy has its own finalizer, and has a kind in `status.kinds`, before any subject of that kind
gets its finalizer. Both go only when a live list shows that no subject has it any more.
"""

from contextlib import suppress
from functools import partial

import msgspec
import structlog

from controller.engine.admission import Admission
from controller.engine.condition_place import find_place
from controller.engine.kinds import resolve
from controller.engine.outcome import EXPECTED, HeldError, blocked, explain
from controller.engine.readiness import Readiness, check_kinds
from controller.engine.registry import POLICY_BODY, Claim, Enforcement, KnownPolicy, by_finalizer
from controller.engine.services import Services
from controller.engine.shards import note_split_kinds
from controller.engine.subjects import Subjects
from controller.engine.usage import Usage, references_of
from controller.kube.client import Query
from controller.kube.decoding import meta_of
from controller.kube.errors import ConflictError, NoSuchObjectError, NotFoundError
from controller.kube.objects import GroupKind, Json, Meta, ObjectRef, Resource
from controller.policy import api, names
from controller.policy.faults import PolicyError
from controller.policy.policy import Policy
from controller.policy.record import Reason
from controller.policy.selection import KindRef
from controller.policy.selector import Selector

log = structlog.get_logger()

# Counts change with every subject, so the status follows them at this pace.
_STATUS_SECONDS = 1.0
# Discovery learns of a CRD a moment after its event, and of an APIService later still.
_DISCOVERY_DELAYS = (0.1, 1.0, 5.0)
_SOON = 0.2


class Policies:
    def __init__(self, services: Services, subjects: Subjects, shard: Selector) -> None:
        self._services, self._subjects, self._shard = services, subjects, shard
        self._home, self._registry = services.home, services.registry
        self._queue = services.policy_queue
        self._admission = Admission(services.home, self._queue.add, services.events)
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
        if known.ours:
            self._queue.add(name)
        else:
            self._leave(known)
        if before != (known.spec, known.meta.terminating, known.ours):
            for kind in kinds | ({known.policy.subject.kind} if known.policy else set()):
                self._subjects.queue_all(kind)
        note_split_kinds(self._registry)

    def kinds_changed(self, *_: object) -> None:
        """A CRD or an APIService has come, gone or changed."""
        for name, readiness in self._readiness.items():
            if readiness.misses_kinds:
                readiness.looks = list(_DISCOVERY_DELAYS)
                self._queue.add_after(name, readiness.looks.pop(0))

    async def reconcile(self, name: str) -> float | None:
        known = self._registry.policies.get(name)
        if not known or not known.ours:
            return None
        readiness = self._readiness.setdefault(name, Readiness())
        spec, problem, waits = known.spec, None, []
        try:
            if not known.meta.terminating and names.POLICY_FINALIZER not in known.meta.finalizers:
                finalizers = [*known.meta.finalizers, names.POLICY_FINALIZER]
                await self._write(known, {"metadata": {"finalizers": finalizers}})
            await self._watch_claimed_kinds(known)
            if known.policy and not await self._enforce(known, known.policy, readiness):
                waits.append(_SOON)
            if not await self._let_go_of_kinds(known):
                waits.append(_SOON)
            if known.meta.terminating and not known.status.kinds:
                await self._retire(known)
                return None
        except (ConflictError, NoSuchObjectError, _SupersededError):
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

    async def _watch_claimed_kinds(self, known: KnownPolicy) -> None:
        usage = known.enforcement and known.enforcement.usage
        errors = [usage and usage.error, *(claim.view.error for claim in known.claims.values())]
        if any(isinstance(each, NotFoundError) for each in errors):
            await self._home.discovery.refresh()
        for claimed in known.status.kinds:
            kind = KindRef.of(claimed.api_version, claimed.kind)
            if known.policy and known.policy.subject.kind == kind.kind:
                kind = known.policy.subject
            resource = await self._home.discovery.resolve(*kind)
            self._still_ours(known)
            self._claim(known, kind.kind, resource)

    def _claim(self, known: KnownPolicy, kind: GroupKind, resource: Resource | None) -> None:
        old = known.claims.get(kind)
        if (old and old.resource) == resource:
            return
        if resource:
            view = self._home.view(Query(resource), on_state=partial(self._refresh, known, kind))
            view.subscribe(partial(self._subject_changed, known, kind))
            known.claims[kind] = Claim(resource, view)
        else:
            del known.claims[kind]
        if old:
            old.view.close()
        self._registry.claims_changed()
        self._subjects.queue_all(kind)

    async def _enforce(self, known: KnownPolicy, policy: Policy, readiness: Readiness) -> bool:
        """False while its admission rules have yet to take effect."""
        kind = policy.subject.kind
        try:
            readiness.misses_kinds = True
            resource = await self._subject_resource(policy)
            unserved = await check_kinds(self._home, policy, resource)
            references = await references_of(self._home, policy, resource)
            readiness.misses_kinds = bool(unserved)
        except EXPECTED as error:
            self._still_ours(known, policy)
            if (fault := explain(error)) != known.fault:
                known.fault = fault
                for each in known.claims:
                    self._subjects.queue_all(each)
            raise
        self._still_ours(known, policy)
        known.note(
            "kinds", ", ".join(unserved) and f"not served, so taken as empty: {', '.join(unserved)}"
        )
        if all(GroupKind.of(c.api_version, c.kind) != kind for c in known.status.kinds):
            if known.meta.terminating:
                return True
            claimed = api.ClaimedKind(resource.api_version, resource.kind)
            await self._write(known, {"status": {"kinds": [*known.status.kinds, claimed]}})
            self._still_ours(known, policy)
        if policy.before_delete and not known.enforcement:
            # A guarded subject is then always one whose DELETE is refused and whose request counts.
            with suppress(*EXPECTED):  # It is met again below, once the subjects are guarded.
                if not await self._admission.sync(known, policy, resource):
                    return False
            self._still_ours(known, policy)
        old = known.enforcement
        wanted = policy, resource, references
        if (
            known.fault
            or not old
            or wanted != (old.policy, old.resource, old.usage.references if old.usage else [])
        ):
            view = self._home.view(
                Query(resource), policy.body, partial(self._refresh, known, kind)
            )
            on_use = partial(self._subjects.use_changed, known, kind)
            usage = Usage(self._home, references, on_use) if references else None
            known.enforcement, known.fault = Enforcement(policy, resource, view, usage), None
            if old:
                old.close()
            self._claim(known, kind, resource)
            while known.on_enforcement:
                known.on_enforcement.pop()()
            for each in known.claims:
                self._subjects.queue_all(each)
        await find_place(self._home.client, known, resource)
        self._still_ours(known, policy)
        takes_requests: bool | None = False
        try:
            in_force = await self._admission.sync(known, policy, resource)
            takes_requests = (in_force and policy.before_delete) or None
        finally:
            if known.policy is policy and known.takes_requests != takes_requests:
                known.takes_requests = takes_requests
                self._subjects.queue_all(kind)
        self._still_ours(known, policy)
        return in_force

    async def _subject_resource(self, policy: Policy) -> Resource:
        resource = await resolve(
            self._home, policy.subject, "spec.subject", exact=bool(policy.body)
        )
        if not resource:
            message = f"spec.subject: the server does not serve {policy.subject.kind}"
            raise HeldError(blocked(Reason.UNKNOWN_KIND, message))
        if not {"watch", "patch"} <= resource.verbs:
            raise PolicyError("spec.subject", f"{resource.kind} cannot be watched and patched")
        return resource

    async def _let_go_of_kinds(self, known: KnownPolicy) -> bool:
        """Forgets the kinds that it has finished with. False if it must look again soon."""
        for claimed in known.status.kinds:
            kind = GroupKind.of(claimed.api_version, claimed.kind)
            governed = not known.current or known.current.resource.group_kind == kind
            if governed and not known.meta.terminating:
                continue
            if claim := known.claims.get(kind):
                if not claim.view.synced or known.count_in(claim):
                    continue
                if known.writes_in_flight:
                    return False
                subjects, _ = await self._home.client.list_meta(Query(claim.resource))
                if any(
                    known.finalizer in s.finalizers or known.label in s.labels for s in subjects
                ):
                    return False
            remaining = [each for each in known.status.kinds if each != claimed]
            await self._write(known, {"status": {"kinds": remaining}})
            self._claim(known, kind, None)
        return True

    async def _retire(self, known: KnownPolicy) -> None:
        await self._admission.remove(known)
        if names.POLICY_FINALIZER in known.meta.finalizers:
            finalizers = [each for each in known.meta.finalizers if each != names.POLICY_FINALIZER]
            await self._write(known, {"metadata": {"finalizers": finalizers}})

    async def _report(self, known: KnownPolicy, ready: api.Condition) -> None:
        old = known.status
        status = api.PolicyStatus(known.meta.generation, [ready], known.counts(), old.kinds)
        if status != old:
            await self._write(known, {"status": msgspec.to_builtins(status)})
            if old.conditions != status.conditions:
                log.info("policy", policy=known.name, reason=ready.reason, detail=ready.message)

    async def _write(self, known: KnownPolicy, patch: Json) -> None:
        subresource = "status" if "status" in patch else ""
        seen = known.meta
        document = await self._home.client.merge_patch(
            names.POLICIES, seen, patch, subresource=subresource
        )
        if known.meta is seen:
            known.update(meta_of(document, (POLICY_BODY,)))
        self._still_ours(known)

    def _still_ours(self, known: KnownPolicy, policy: Policy | None = None) -> None:
        if not known.ours or (policy and known.policy is not policy):
            raise _SupersededError

    def _leave(self, known: KnownPolicy) -> None:
        """The policy is gone, or in another shard. Its subjects stay as they are."""
        known.close()
        self._registry.claims_changed()
        self._readiness.pop(known.name, None)
        self._admission.forget(known.name)

    def _refresh(self, known: KnownPolicy, kind: GroupKind) -> None:
        self._queue.add(known.name)
        self._subjects.queue_all(kind)

    def _subject_changed(
        self, known: KnownPolicy, kind: GroupKind, old: Meta | None, new: Meta | None
    ) -> None:
        self._services.subject_queue.add(ObjectRef(*kind, *(new or old or Meta()).key))
        before, after = (list(by_finalizer(each)) if each else [] for each in (old, new))
        if before != after:
            self._queue.add_after(known.name, _SOON if known.meta.terminating else _STATUS_SECONDS)


class _SupersededError(Exception):
    """The policy changed while it was being put in force. Its event has queued it again."""
