"""Recognises objects that wait for a subject, so that the subject never waits for them in turn."""

from collections.abc import Callable

from controller.engine.registry import Registry
from controller.engine.usage import Use, User, combined
from controller.kube.client import Query
from controller.kube.cluster import Cluster
from controller.kube.informer import LINGER_SECONDS, View
from controller.kube.objects import POD, Meta, ObjectRef
from controller.kube.resources import NAMESPACES
from controller.kube.store import by_key
from controller.policy import names


class Neighbours:
    __slots__ = ("_namespaces", "_ref", "_registry", "_uid")

    def __init__(
        self, home: Cluster, registry: Registry, ref: ObjectRef, uid: str, wake: Callable[..., None]
    ) -> None:
        self._registry, self._ref, self._uid = registry, ref, uid
        self._namespaces: View | None = None
        if ref.group_kind == POD:
            self._namespaces = home.view(Query(NAMESPACES), on_state=wake)
            self._namespaces.subscribe(wake, by_key, ("", ref.namespace))

    def close(self) -> None:
        if self._namespaces:
            self._namespaces.close(LINGER_SECONDS)

    def queues_behind_subject(self, ref: ObjectRef) -> bool:
        """A terminating namespace deletes nothing else until its Pods are gone."""
        if not self._namespaces or ref.namespace != self._ref.namespace or ref.group_kind == POD:
            return False
        namespace = self._namespaces.store.get(("", ref.namespace))
        return bool(namespace and namespace.terminating)

    def only_subject_uses(self, ref: ObjectRef, meta: Meta, wake: Callable[[], None]) -> bool:
        use = self._cached_use(ref, meta, wake)
        return not use.doubt and {each.meta.uid for each in use.users} == {self._uid}

    def waits_for_subject(self, ref: ObjectRef, meta: Meta, wake: Callable[[], None]) -> bool:
        """Whether it is on its way out, and only our policies hold it, for the subject's use."""
        policies = self._registry.guarding(meta)
        return (
            names.is_ending(meta)
            and 0 < len(policies) == len(meta.finalizers)
            and self.only_subject_uses(ref, meta, wake)
        )

    def cycle(self, users: list[User], wake: Callable[[], None]) -> list[ObjectRef]:
        """A chain of held objects, each used by the next, from the subject back to itself."""
        paths = [(user, [self._ref]) for user in users]
        seen: set[str] = set()
        while paths:
            user, path = paths.pop()
            if user.meta.uid == self._uid:
                return [*path, self._ref]
            if user.meta.uid not in seen and user.meta.terminating:
                seen.add(user.meta.uid)
                onward = self._cached_use(user.ref, user.meta, wake).users
                paths += [(each, [*path, user.ref]) for each in onward]
        return []

    def _cached_use(self, ref: ObjectRef, meta: Meta, wake: Callable[[], None]) -> Use:
        uses = []
        for known in self._registry.guarding(meta):
            enforcement = known.enforcement
            if not enforcement:
                # It may not have started yet.
                known.on_enforcement.add(wake)
            elif enforcement.usage and enforcement.resource.group_kind == ref.group_kind:
                enforcement.usage.listen(meta.key, wake)
                uses.append(enforcement.usage.of(meta))
        return combined(uses)
