"""The referrers of one kind: cached by what they refer to, and confirmed by the server.

Neither a change to one referrer nor a question about one subject walks the other referrers.
"""

from bisect import bisect_left
from collections.abc import Callable, Sequence

from controller.kube.client import Query
from controller.kube.cluster import Cluster
from controller.kube.objects import Key, Meta
from controller.kube.sharing import SharedReads
from controller.kube.store import Store
from controller.policy.references import UNKNOWN, References

# A message names the first referrer that fails, or the second if the first is the subject itself.
_NAMED_FAILURES = 2


class Roster:
    """For each subject, its referrers in a store. They are kept sorted, so that the first few,
    which a record lists, are at hand."""

    def __init__(self, references: References, store: Store) -> None:
        self.references, self.store = references, store
        self._users: dict[Key, list[Key]] = {}
        for meta in store:
            key = meta.key
            for subject in references.index(meta):
                self._users.setdefault(subject, []).append(key)
        for users in self._users.values():
            users.sort()

    def users(self, subject: Key) -> Sequence[Key]:
        return self._users.get(subject, ())

    def add(self, subject: Key, user: Key) -> None:
        users = self._users.setdefault(subject, [])
        at = bisect_left(users, user)
        if users[at : at + 1] != [user]:
            users.insert(at, user)

    def discard(self, subject: Key, user: Key) -> None:
        users = self._users.get(subject, [])
        at = bisect_left(users, user)
        if users[at : at + 1] == [user]:
            del users[at]
            if not users:
                del self._users[subject]


class Referrers:
    def __init__(
        self, cluster: Cluster, references: References, on_change: Callable[[Key | None], None]
    ) -> None:
        """`on_change` is told whose use has changed; None means anyone's."""
        self.references = references
        self._client, self._on_change = cluster.client, on_change
        self._query = Query(references.referrer)
        self._reads: SharedReads[None, Roster] = SharedReads(cluster.spawn)
        self._roster = Roster(references, Store())
        self.view = cluster.view(self._query, references, lambda: on_change(None))
        self.view.subscribe(self._changed)

    @property
    def cached(self) -> Roster:
        if self._roster.store is not self.view.store and self.view.synced:
            self._roster = Roster(self.references, self.view.store)
        return self._roster

    async def live(self) -> Roster:
        """As of one moment after the call. Those who ask at the same time share the read."""
        return await self._reads.ask(None, None, self._read)

    async def _read(self, _: list[None]) -> Roster:
        """Metadata is enough to show that the cache is up to date. If it is not, the referrers
        are read whole, and only those that the cache lacks are evaluated."""
        listed, _version = await self._client.list_meta(self._query, identities=True)
        referrers = [twin for each in listed if (twin := self._twin(each))]
        if len(referrers) < len(listed):
            extractor = self.references.recalling(self._twin)
            referrers, _version = await self._client.list_meta(self._query, (extractor,))
        return Roster(self.references, Store(referrers))

    def _twin(self, meta: Meta) -> Meta | None:
        twin = self.view.store.get(meta.key) if self.view.synced else None
        same = twin and (twin.uid, twin.resource_version) == (meta.uid, meta.resource_version)
        return twin if same else None

    def _changed(self, old: Meta | None, new: Meta | None) -> None:
        before, after = (set(self.references.index(each) if each else ()) for each in (old, new))
        roster, key, found = self.cached, (new or old or Meta()).key, self.references.found
        failures = list(roster.users(UNKNOWN)[:_NAMED_FAILURES])
        for subject in before - after:
            roster.discard(subject, key)
        for subject in after - before:
            roster.add(subject, key)
        moved_on = old and new and _departure(old) != _departure(new)
        for subject in (before | after if moved_on else before ^ after) - {UNKNOWN}:
            self._on_change(subject)
        reworded = key in failures and (old and found(old)) != (new and found(new))
        if reworded or failures != list(roster.users(UNKNOWN)[:_NAMED_FAILURES]):
            self._on_change(None)


def _departure(meta: Meta) -> object:
    """How far its own deletion has come, which decides whether it waits for the subject."""
    return meta.terminating and (meta.finalizers, meta.deletion_grace_period_seconds)
