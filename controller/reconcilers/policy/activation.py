"""Activates one generation of a policy: its kinds, its caches and its admission rules."""

from contextlib import suppress
from functools import partial

from controller.api.record import Reason
from controller.engine.in_use.usage import Usage, references_of
from controller.engine.kinds import resolve
from controller.kube.client import Query
from controller.kube.cluster import Cluster
from controller.kube.informer import extract_nothing
from controller.kube.objects import Resource
from controller.policy import last_state
from controller.policy.faults import PolicyError
from controller.policy.namesakes import served_namesake_warnings
from controller.policy.outcome import EXPECTED, HeldError, blocked, explain, listing
from controller.policy.policy import Policy
from controller.policy.references import References
from controller.reconcilers.policy.admission import AdmissionRules
from controller.reconcilers.policy.guarded_kinds import GuardedKinds
from controller.reconcilers.policy.missed import MissedSubjects
from controller.reconcilers.policy.missed_earlier import EarlierSubjects
from controller.reconcilers.policy.readiness import Readiness, check_kinds
from controller.reconcilers.registry import ActivePolicy, PolicyEntry
from controller.reconcilers.services import Services
from controller.reconcilers.subject.condition_schema import find_place
from controller.reconcilers.subject.reconciler import SubjectReconciler


class Activator:
    def __init__(
        self, services: Services, subjects: SubjectReconciler, kinds: GuardedKinds
    ) -> None:
        self.admission = AdmissionRules(services.home, services.policy_queue.add, services.events)
        self._home, self._subjects, self._kinds = services.home, subjects, kinds

    async def activate(self, entry: PolicyEntry, policy: Policy, readiness: Readiness) -> bool:
        """Returns false while the policy's admission rules have not taken effect yet."""
        resource, references = await self._resolve(entry, policy, readiness)
        if not await self._kinds.add(entry, resource):
            return True
        if policy.before_delete and not entry.active:
            # The rule comes first, so that no guarded subject accepts what it refuses. If it fails,
            # the subjects are still guarded, and the second `sync` below reports the error.
            with suppress(*EXPECTED):
                if not await self.admission.sync(entry, policy, resource):
                    return False
        entry.require(policy)
        self._open_caches(entry, policy, resource, references)
        await find_place(self._home.client, entry, resource)
        entry.require(policy)
        takes_requests: bool | None = False
        expiry_reserved = False
        try:
            in_force = await self.admission.sync(entry, policy, resource)
            takes_requests = (in_force and policy.before_delete) or None
            expiry_reserved = in_force and policy.expires
        finally:
            state = takes_requests, expiry_reserved
            if entry.policy is policy and (entry.takes_requests, entry.expiry_reserved) != state:
                entry.takes_requests, entry.expiry_reserved = state
                self._subjects.queue_all(resource.group_kind)
        if (active := entry.active) and policy.steps and not active.opened_at:
            active.opened_at = await self._home.client.latest_version(Query(resource))
        entry.require(policy)
        return in_force

    async def _resolve(
        self, entry: PolicyEntry, policy: Policy, readiness: Readiness
    ) -> tuple[Resource, list[References]]:
        """Looks up the policy's kinds. If the policy does not fit them, it counts as invalid."""
        try:
            readiness.misses_kinds = True
            resource = await self._subject_resource(policy)
            unserved = ", ".join(await check_kinds(self._home, policy, resource))
            references = await references_of(self._home, policy, resource)
            readiness.misses_kinds = bool(unserved)
        except EXPECTED as error:
            entry.require(policy)
            if (fault := explain(error)) != entry.fault:
                entry.fault = fault
                self._kinds.requeue(entry)
            raise
        entry.require(policy)
        note = f"some kinds are not served, so taken as empty: {unserved}"
        entry.note("kinds", note if unserved else None)
        entry.note("namesakes", _namesake_note(policy, self._home))
        return resource, references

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

    def _open_caches(
        self, entry: PolicyEntry, policy: Policy, resource: Resource, references: list[References]
    ) -> None:
        old, kind = entry.active, resource.group_kind
        previous = old and (old.policy, old.resource, old.usage.references if old.usage else [])
        if previous == (policy, resource, references) and not entry.fault:
            return
        body = policy.body or (extract_nothing if last_state.needs_whole_object(policy) else None)
        view = self._home.view(Query(resource), body, partial(self._kinds.requeue, entry))
        on_use = partial(self._subjects.use_changed, entry, kind)
        usage = Usage(self._home, references, on_use) if references else None
        entry.active, entry.fault = ActivePolicy(policy, resource, view, usage), None
        missed = MissedSubjects(self._home, entry, entry.active, self._subjects)
        view.subscribe(missed.changed)
        was_seen = entry.status.observed_generation == entry.meta.generation
        if missed.tears_down and was_seen and not old:
            self._home.spawn(EarlierSubjects(self._home.client, entry, entry.active, missed).run())
        if not view.synced:
            entry.active.opened_at = "0"  # Every event will follow the list that is under way.
        if old:
            old.close()
        self._kinds.watch(entry, kind, resource)
        while entry.on_active:
            entry.on_active.pop()()
        self._kinds.requeue(entry)


def _namesake_note(policy: Policy, home: Cluster) -> str | None:
    if not (warnings := served_namesake_warnings(policy, home.discovery)):
        return None
    fields = listing([warning.field for warning in warnings])
    return f"warning: {fields}: {warnings[0].cause}"
