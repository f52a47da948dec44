"""Finds the objects that use a policy's subjects, from the cache or from the server.

If a referrer cannot be read, the answer says so, and the subjects that it could name are held.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import islice
from types import MappingProxyType
from typing import NamedTuple

from controller.api.record import LISTED_OBJECTS, Reason
from controller.engine.in_use.referrers import ReferrerIndex, Referrers
from controller.engine.kinds import resolve
from controller.engine.target import listed
from controller.graph.relations.ownership import blocked_owners
from controller.kube.client import Query
from controller.kube.cluster import Cluster
from controller.kube.concurrency import concurrently
from controller.kube.errors import KubeError, NotFoundError
from controller.kube.lister import Interest
from controller.kube.objects import POD, GroupKind, Key, Meta, ObjectRef, Resource
from controller.kube.store import Store
from controller.policy.expressions.fields import projection
from controller.policy.outcome import Outcome, blocked, explain, listing
from controller.policy.policy import Policy
from controller.policy.references import References, Referrer, wildcards_for

_FOREGROUND = ("foregroundDeletion",)


class User(NamedTuple):
    ref: ObjectRef
    resource: Resource
    meta: Meta
    """The labels and annotations may have been dropped, to save memory."""


class Use(NamedTuple):
    """What is known about the use of one subject."""

    users: Sequence[User] = ()
    """The first few users of each kind, sorted: as many as a record lists."""
    doubt: Outcome | None = None
    """Set if some referrers cannot be read, so that there may be more users than these."""
    counts: Mapping[GroupKind, int] = MappingProxyType({})

    @property
    def total(self) -> int:
        return sum(self.counts.values())

    def hold(self) -> Outcome | None:
        if not self.users:
            return self.doubt
        return Outcome(
            "waiting",
            Reason.IS_BEING_USED,
            f"the subject is used by {listing([each.ref for each in self.users], self.total)}",
            remaining=self.total,
            objects=[
                listed(each.resource, each.meta, "terminating" if each.meta.terminating else "")
                for each in self.users[:LISTED_OBJECTS]
            ],
        )


def combined(uses: Iterable[Use]) -> Use:
    """Merges the answers of several policies or kinds, and counts no user twice.

    If policies share a kind of referrer and have more users than are listed, the count is a
    lower bound.
    """
    all_uses = list(uses)
    if len(all_uses) <= 1:
        return all_uses[0] if all_uses else Use()
    users = {user.ref: user for each in all_uses for user in each.users}
    counts = Counter(ref.group_kind for ref in users)
    for each in all_uses:
        counts |= Counter(each.counts)
    doubt = next((each.doubt for each in all_uses if each.doubt), None)
    return Use([users[ref] for ref in sorted(users)], doubt, counts)


async def references_of(cluster: Cluster, policy: Policy, subjects: Resource) -> list[References]:
    """An extractor for each kind of referrer that is served."""
    by_kind: dict[Resource, list[Referrer]] = {}
    for referrer in policy.referrers:
        # Metadata, and the table of built-in references, suit every version of a kind.
        expression = referrer.references
        exact = bool(expression and projection([expression.reads("object")]))
        if resource := await resolve(cluster, referrer.kind, referrer.field, exact=exact):
            by_kind.setdefault(resource, []).append(referrer)
    return [References.of(resource, entries, subjects) for resource, entries in by_kind.items()]


async def live_use(
    cluster: Cluster,
    policy: Policy,
    subjects: Resource,
    subject: Meta,
    usage: "Usage | None" = None,
    *,
    blocks_namespace: bool = False,
) -> Use:
    """Asks the server what uses a subject. Concurrent callers share one list of each kind.

    With `usage`, cached referrers are not evaluated again.
    `blocks_namespace` is as for `Usage.of`.
    """

    async def of(references: References) -> Use:
        if referrers := usage and usage.kinds.get(references):
            return _use_in(await referrers.live(), subject, blocks_namespace)
        query = Query(references.referrer)
        store = await cluster.lister.live(cluster.client, query, Interest(), references)
        keys = (subject.key, *wildcards_for(subject.namespace))
        relevant = (meta for key in keys for meta in store.find(references.index, key))
        return _use_in(ReferrerIndex(references, Store(relevant)), subject, blocks_namespace)

    try:
        return combined(await concurrently(of, await references_of(cluster, policy, subjects)))
    except NotFoundError:
        await cluster.discovery.refresh()
        return combined(await concurrently(of, await references_of(cluster, policy, subjects)))


def _use_in(index: ReferrerIndex, subject: Meta, blocks_namespace: bool) -> Use:
    references, resource = index.references, index.references.referrer
    ignored = {each.key: each for each in _cannot_go_first(index.store, subject)}

    def first(key: Key, limit: int) -> tuple[list[Meta], int]:
        keys = index.users(key)
        count = len(keys) - sum(key in references.index(each) for each in ignored.values())
        counted: Iterable[Key] = (each for each in keys if each not in ignored)
        if blocks_namespace and resource.group_kind != POD:
            counted = [each for each in counted if each[0] != subject.namespace]
            count = len(counted)
        return [meta for each in islice(counted, limit) if (meta := index.store.get(each))], count

    metas, count = first(subject.key, LISTED_OBJECTS)
    failed = [meta for key in wildcards_for(subject.namespace) for meta in first(key, 1)[0]]
    return Use(
        [User(resource.ref(*each.key), resource, each) for each in metas],
        blocked(Reason.INVALID_EXPRESSION, references.failure(failed[0])) if failed else None,
        {resource.group_kind: count},
    )


def _cannot_go_first(store: Store, subject: Meta) -> Iterator[Meta]:
    """Referrers that cannot be deleted before the subject: the subject itself, and an owner
    whose foreground deletion waits for it."""
    if (itself := store.get(subject.key)) and itself.uid == subject.uid:
        yield itself
    for reference in blocked_owners(subject) if subject.terminating else ():
        owner = store.get((subject.namespace, reference.name)) or store.get(("", reference.name))
        if (
            owner
            and owner.uid == reference.uid
            and owner.terminating
            and owner.finalizers == _FOREGROUND
            and not owner.deletion_grace_period_seconds
        ):
            yield owner


class Usage:
    """Watches one policy's referrers, and answers from the cache what uses each subject."""

    def __init__(
        self,
        cluster: Cluster,
        references: Sequence[References],
        on_change: Callable[[Key | None], None],
    ) -> None:
        """`on_change` gets the subject whose users changed, or None if that could be any."""
        self.references = references
        self._on_change = on_change
        self._listeners: dict[Key, set[Callable[[], None]]] = {}
        self.kinds = {each: Referrers(cluster, each, self._changed) for each in references}

    @property
    def settled(self) -> bool:
        return all(each.view.synced or each.view.error for each in self.kinds.values())

    @property
    def error(self) -> KubeError | None:
        return next((each.view.error for each in self.kinds.values() if each.view.error), None)

    @property
    def failure(self) -> str | None:
        """What is wrong with the first referrer on which an expression fails, if there is one."""
        for references, referrers in self.kinds.items():
            if failed := referrers.cached.first_failure():
                return references.failure(failed)
        return None

    def of(self, subject: Meta, *, blocks_namespace: bool = False) -> Use:
        """`blocks_namespace` says that the subject is a Pod in a terminating namespace, which
        will delete no referrer of another kind until the subject has gone."""
        return combined(self._of(each, subject, blocks_namespace) for each in self.kinds.values())

    def used_by(self, user: ObjectRef) -> Iterator[Key]:
        """The subjects that one referrer names."""
        for references, referrers in self.kinds.items():
            if references.referrer.group_kind == user.group_kind:
                meta = referrers.cached.store.get(user.key)
                yield from sorted(references.index(meta)) if meta else ()

    def listen(self, key: Key, listener: Callable[[], None]) -> None:
        """Calls `listener` once, at the next change in the use of that subject."""
        self._listeners.setdefault(key, set()).add(listener)

    def unlisten(self, key: Key, listener: Callable[[], None]) -> None:
        if listeners := self._listeners.get(key):
            listeners.discard(listener)
            if not listeners:
                del self._listeners[key]

    def close(self) -> None:
        for each in self.kinds.values():
            each.view.close()
        self._notify(None)

    def _of(self, referrers: Referrers, subject: Meta, blocks_namespace: bool) -> Use:
        if error := referrers.view.error:
            # No retry is needed: the watch calls back when it recovers.
            message = (
                "cannot tell what uses the subject, because "
                f"{referrers.references.referrer} cannot be read: {error}"
            )
            return Use((), explain(error).but(message=message, retry=False))
        return _use_in(referrers.cached, subject, blocks_namespace)

    def _changed(self, key: Key | None) -> None:
        self._notify(key)
        self._on_change(key)

    def _notify(self, key: Key | None) -> None:
        for each in list(self._listeners) if key is None else (key,):
            for listener in self._listeners.pop(each, ()):
                listener()
