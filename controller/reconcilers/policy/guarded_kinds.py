"""The kinds whose objects may carry a policy's finalizer, and the caches of those objects.

A kind is in the policy's `status.kinds` before any object of it gets the finalizer, and leaves it
only when a live list shows that none has it any more.
"""

from functools import partial

from controller.api import policy as api
from controller.kube.client import Query
from controller.kube.errors import NotFoundError
from controller.kube.objects import GroupKind, Meta, ObjectRef, Resource
from controller.policy.selection import KindRef
from controller.reconcilers.registry import Claim, PolicyEntry, by_finalizer
from controller.reconcilers.services import Services
from controller.reconcilers.subject.reconciler import SubjectReconciler


def _kind_of(listed: api.ClaimedKind) -> GroupKind:
    return GroupKind.of(listed.api_version, listed.kind)


class GuardedKinds:
    def __init__(self, services: Services, subjects: SubjectReconciler) -> None:
        self._services, self._subjects = services, subjects
        self._home, self._registry = services.home, services.registry

    async def add(self, entry: PolicyEntry, resource: Resource) -> bool:
        """Puts the kind in `status.kinds`. Returns false if the policy is already being deleted."""
        if all(_kind_of(each) != resource.group_kind for each in entry.status.kinds):
            if entry.meta.terminating:
                return False
            listed = api.ClaimedKind(resource.api_version, resource.kind)
            await entry.write(
                self._home.client, {"status": {"kinds": [*entry.status.kinds, listed]}}
            )
        return True

    async def watch_all(self, entry: PolicyEntry) -> None:
        """Watches every kind in `status.kinds`, at a version that the server still serves."""
        usage = entry.active and entry.active.usage
        errors = [usage and usage.error, *(claim.view.error for claim in entry.claims.values())]
        if any(isinstance(each, NotFoundError) for each in errors):
            await self._home.discovery.refresh()
        for listed in entry.status.kinds:
            kind = KindRef.of(listed.api_version, listed.kind)
            if entry.policy and entry.policy.subject.kind == kind.kind:
                kind = entry.policy.subject
            resource = await self._home.discovery.resolve(*kind)
            entry.require()
            self.watch(entry, kind.kind, resource)

    def watch(self, entry: PolicyEntry, kind: GroupKind, resource: Resource | None) -> None:
        """Starts or replaces the watch of one kind. Without a `resource`, stops it."""
        old = entry.claims.get(kind)
        if (old and old.resource) == resource:
            return
        if resource:
            view = self._home.view(Query(resource), on_state=partial(self.requeue, entry))
            view.subscribe(partial(self._subject_changed, entry, kind))
            entry.claims[kind] = Claim(resource, view)
        else:
            del entry.claims[kind]
        if old:
            old.view.close()
        self._registry.claims_changed()
        self._subjects.queue_all(kind)

    async def remove_finished(self, entry: PolicyEntry) -> bool:
        """Removes from `status.kinds` each former subject kind whose objects are all unguarded.

        Returns false if the cache is behind the server, so that this must be called again soon.
        """
        current, terminating = entry.current, entry.meta.terminating
        for listed in entry.status.kinds:
            kind = _kind_of(listed)
            governed = not current or current.resource.group_kind == kind
            if governed and not terminating:
                continue
            if claim := entry.claims.get(kind):
                if not claim.view.synced or entry.count_in(claim):
                    continue
                if any(ref.group_kind == kind for ref, _ in entry.never_guarded.values()):
                    continue
                if entry.writes_in_flight:
                    return False
                subjects, _ = await self._home.client.list_meta(Query(claim.resource))
                if any(
                    entry.finalizer in s.finalizers or entry.label in s.labels for s in subjects
                ):
                    return False
            remaining = [each for each in entry.status.kinds if each != listed]
            await entry.write(self._home.client, {"status": {"kinds": remaining}})
            self.watch(entry, kind, None)
        return True

    def requeue(self, entry: PolicyEntry) -> None:
        """Queues the policy and every object of its kinds."""
        self._services.policy_queue.add(entry.name)
        for kind in entry.claims:
            self._subjects.queue_all(kind)

    def _subject_changed(
        self, entry: PolicyEntry, kind: GroupKind, old: Meta | None, new: Meta | None
    ) -> None:
        self._services.subject_queue.add(ObjectRef(*kind, *(new or old or Meta()).key))
        entry.orphaned.observe(old, new)
        before, after = (list(by_finalizer(each)) if each else [] for each in (old, new))
        if before != after:
            entry.on_news()
