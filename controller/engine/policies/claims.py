"""The kinds whose objects may carry a policy's finalizer, and the caches of those objects.

A kind is in the policy's `status.kinds` before any object of it gets the finalizer, and leaves it
only when a live list shows that none has it any more.
"""

from functools import partial

from controller.engine.policies.registry import Claim, KnownPolicy, by_finalizer
from controller.engine.services import Services
from controller.engine.subjects.reconciler import Subjects
from controller.kube.client import Query
from controller.kube.errors import NotFoundError
from controller.kube.objects import GroupKind, Meta, ObjectRef, Resource
from controller.policy import api
from controller.policy.selection import KindRef


class Claims:
    def __init__(self, services: Services, subjects: Subjects) -> None:
        self._services, self._subjects = services, subjects
        self._home, self._registry = services.home, services.registry

    async def stake(self, known: KnownPolicy, resource: Resource) -> bool:
        """False if the policy is being deleted, so that it is too late."""
        if all(
            GroupKind.of(c.api_version, c.kind) != resource.group_kind for c in known.status.kinds
        ):
            if known.meta.terminating:
                return False
            claimed = api.ClaimedKind(resource.api_version, resource.kind)
            await known.write(
                self._home.client, {"status": {"kinds": [*known.status.kinds, claimed]}}
            )
        return True

    async def watch_all(self, known: KnownPolicy) -> None:
        usage = known.enforcement and known.enforcement.usage
        errors = [usage and usage.error, *(claim.view.error for claim in known.claims.values())]
        if any(isinstance(each, NotFoundError) for each in errors):
            await self._home.discovery.refresh()
        for claimed in known.status.kinds:
            kind = KindRef.of(claimed.api_version, claimed.kind)
            if known.policy and known.policy.subject.kind == kind.kind:
                kind = known.policy.subject
            resource = await self._home.discovery.resolve(*kind)
            known.require()
            self.watch(known, kind.kind, resource)

    def watch(self, known: KnownPolicy, kind: GroupKind, resource: Resource | None) -> None:
        old = known.claims.get(kind)
        if (old and old.resource) == resource:
            return
        if resource:
            view = self._home.view(Query(resource), on_state=partial(self.refresh, known))
            view.subscribe(partial(self._subject_changed, known, kind))
            known.claims[kind] = Claim(resource, view)
        else:
            del known.claims[kind]
        if old:
            old.view.close()
        self._registry.claims_changed()
        self._subjects.queue_all(kind)

    async def let_go(self, known: KnownPolicy) -> bool:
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
            await known.write(self._home.client, {"status": {"kinds": remaining}})
            self.watch(known, kind, None)
        return True

    def refresh(self, known: KnownPolicy) -> None:
        """Has the policy, and every object of its kinds, looked at again."""
        self._services.policy_queue.add(known.name)
        for kind in known.claims:
            self._subjects.queue_all(kind)

    def _subject_changed(
        self, known: KnownPolicy, kind: GroupKind, old: Meta | None, new: Meta | None
    ) -> None:
        self._services.subject_queue.add(ObjectRef(*kind, *(new or old or Meta()).key))
        before, after = (list(by_finalizer(each)) if each else [] for each in (old, new))
        if before != after:
            known.on_news()
