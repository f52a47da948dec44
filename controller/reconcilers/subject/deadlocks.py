"""Recognises objects that wait for a subject, so that the subject never waits for them in turn."""

from collections import deque
from collections.abc import Callable, Iterator

from controller.engine.in_use.usage import Usage, Use, User, combined
from controller.kube.client import Query
from controller.kube.cluster import Cluster
from controller.kube.informer import LINGER_SECONDS, View
from controller.kube.objects import POD, Key, Meta, ObjectRef
from controller.kube.resources import NAMESPACES
from controller.kube.store import by_key
from controller.reconcilers.registry import PolicyEntry, Registry

Wake = Callable[[], None]
# Objects that are held through more than this many others are waited for like any other.
_LONGEST_CHAIN = 100


class DeadlockDetector:
    __slots__ = ("_listening", "_namespaces", "_ref", "_registry", "_uid")

    def __init__(
        self, home: Cluster, registry: Registry, ref: ObjectRef, uid: str, wake: Callable[..., None]
    ) -> None:
        self._registry, self._ref, self._uid = registry, ref, uid
        self._listening: set[tuple[Usage, Key, Wake]] = set()
        self._namespaces: View | None = None
        if ref.group_kind == POD:
            self._namespaces = home.view(Query(NAMESPACES), on_state=wake)
            self._namespaces.subscribe(wake, by_key, ("", ref.namespace))

    def close(self) -> None:
        while self._listening:
            usage, key, wake = self._listening.pop()
            usage.unlisten(key, wake)
        if self._namespaces:
            self._namespaces.close(LINGER_SECONDS)

    @property
    def blocks_namespace(self) -> bool:
        """A terminating namespace deletes nothing else until its Pods are gone."""
        namespace = self._namespaces and self._namespaces.store.get(("", self._ref.namespace))
        return bool(namespace and namespace.terminating)

    def queues_behind_subject(self, ref: ObjectRef) -> bool:
        return (
            self.blocks_namespace and ref.namespace == self._ref.namespace and ref.group_kind != POD
        )

    def only_subject_uses(self, ref: ObjectRef, meta: Meta, wake: Wake) -> bool:
        """Whether the object is used, but only by the subject or by objects that wait for that."""
        return self._only_subject_uses(ref, meta, wake, {})

    def waits_for_subject(self, ref: ObjectRef, meta: Meta, wake: Wake) -> bool:
        """Whether the object is being deleted, and stays only because the subject uses it."""
        return self._is_held_by_us(meta, wake) and self.only_subject_uses(ref, meta, wake)

    def cycle(self) -> list[ObjectRef]:
        """A chain of held objects, each used by the next, from the subject back to itself.

        The search follows what the subject uses, which is little, rather than its many users.
        """
        user_of: dict[ObjectRef, ObjectRef] = {}
        frontier = deque([self._ref])
        while frontier and self._ref not in user_of:
            user = frontier.popleft()
            for used in self._held_by(user):
                if used not in user_of:
                    user_of[used] = user
                    frontier.append(used)
        if self._ref not in user_of:
            return []
        chain = [self._ref, user_of[self._ref]]
        while chain[-1] != self._ref:
            chain.append(user_of[chain[-1]])
        return chain

    def _held_by(self, user: ObjectRef) -> Iterator[ObjectRef]:
        for entry in self._registry.policies.values():
            if (active := entry.active) and (usage := _usage_of(entry)):
                for key in usage.used_by(user):
                    meta, ref = active.view.store.get(key), active.resource.ref(*key)
                    if meta and ref != user and entry.holds(meta):
                        yield ref

    def _is_held_by_us(self, meta: Meta, wake: Wake) -> bool:
        policies = self._registry.guarding(meta)
        for each in policies:
            if each.paused:
                each.on_active.add(wake)
        return (
            any(each.holds(meta) for each in policies)
            and 0 < len(policies) == len(meta.finalizers)
            and not any(each.paused for each in policies)
        )

    def _only_subject_uses(
        self, ref: ObjectRef, meta: Meta, wake: Wake, verdicts: dict[str, bool]
    ) -> bool:
        def waits(user: User) -> bool:
            if user.meta.uid == self._uid:
                return True
            held = self._registry.cached(user.ref.group_kind, user.ref.key)
            if not held or held.uid != user.meta.uid or len(verdicts) > _LONGEST_CHAIN:
                return False
            # The referrers' cache may be the first to learn that it is terminating.
            ending = self._is_held_by_us(user.meta, wake) or self._is_held_by_us(held, wake)
            return ending and self._only_subject_uses(user.ref, held, wake, verdicts)

        if meta.uid not in verdicts:
            verdicts[meta.uid] = False  # Objects that use each other would stay anyway.
            use = self._cached_use(ref, meta, wake)
            verdicts[meta.uid] = (
                not use.doubt and 0 < use.total == len(use.users) and all(map(waits, use.users))
            )
        return verdicts[meta.uid]

    def _cached_use(self, ref: ObjectRef, meta: Meta, wake: Wake) -> Use:
        uses = []
        for entry in self._registry.guarding(meta):
            active, usage = entry.active, _usage_of(entry)
            if not active and entry.ours:
                # The policy may not be in force yet.
                entry.on_active.add(wake)
            elif active and usage and active.resource.group_kind == ref.group_kind:
                usage.listen(meta.key, wake)
                self._listening.add((usage, meta.key, wake))
                if not usage.settled:
                    return Use()
                uses.append(usage.of(meta))
        return combined(uses)


def _usage_of(entry: PolicyEntry) -> Usage | None:
    """None unless the policy holds its subjects while they are in use."""
    active = entry.active
    return active.usage if active and not active.policy.audits else None
