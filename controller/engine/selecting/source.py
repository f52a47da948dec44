"""Where one search looks: the caches that it shares with other subjects, or the server itself."""

from collections.abc import Callable, Hashable, Iterator
from functools import lru_cache
from typing import NamedTuple

from controller.kube.client import FEW_NAMESPACES, Query
from controller.kube.cluster import Cluster
from controller.kube.errors import ForbiddenError
from controller.kube.freshness import CacheFreshness
from controller.kube.informer import LINGER_SECONDS, View
from controller.kube.lister import Interest
from controller.kube.objects import Key, Meta
from controller.kube.store import Index, Store, by_key
from controller.policy.expressions.fields import Projection
from controller.policy.search import Search

# A wide cache can take seconds to fill. After this long, the subject's own namespace is read,
# unless so many subjects or namespaces wait that their reads would cost as much as filling it.
_PATIENCE_SECONDS, _FEW = 0.25, 8
# A list that two namespaces share spans the cluster, and makes each wait for the other's objects.
# So a namespace has live reads of its own while the cache fills, or if it has this many subjects.
_CROWD = 64


class _ByParts(NamedTuple):
    """Indexes objects by the parts of a search that differ from subject to subject."""

    namespace: bool
    name: bool
    labels: tuple[str, ...]

    def __call__(self, meta: Meta, /) -> tuple[Hashable]:
        place = meta.namespace if self.namespace else "", meta.name if self.name else ""
        return ((*place, *map(meta.labels.get, self.labels)),)


_by_parts = lru_cache(_ByParts)
"""Thousands of subjects share one index, and need not each keep a copy of its description."""


class SearchSource:
    def __init__(
        self, cluster: Cluster, search: Search, projection: Projection | None, group: str
    ) -> None:
        """Only the sources of one `group` share their live reads."""
        self.search, self.projection = search, projection
        self._cluster, self._group = cluster, group
        self._views: dict[str, View] = {}
        self._wake: Callable[..., None] | None = None
        self._index: Index = by_key
        self._values: dict[str, list[Hashable]] = {}
        """For each namespace that can hold a match, what to look up in the index."""
        if search.keys is None:
            labels = tuple(key for key, _ in search.distinguishing)
            self._index = _by_parts(bool(search.namespace), bool(search.name), labels)
            value = search.namespace, search.name, *(value for _, value in search.distinguishing)
            self._values[search.namespace] = [value]
        for key in search.keys or ():
            self._values.setdefault(key[0], []).append(key)
        # Labels keep a wide watch small, and it then serves the subjects of every namespace.
        # A tenant's account is unlikely to be allowed one.
        shared = search.common_labels and not search.common_namespace and not cluster.client.user
        self._wide = "" not in self._values and (bool(shared) or len(self._values) > FEW_NAMESPACES)

    async def cached(self, wake: Callable[..., None]) -> list[Meta]:
        """What the cache has. From now on, any change to that calls `wake`."""
        try:
            self._open(wake)
            for view in self._views.values():
                if not await view.ready(_PATIENCE_SECONDS if self._wide else None):
                    if max(len(view.demand), self._subjects_in_namespace()) > _FEW:
                        await view.ready()
                        continue
                    found = await self.live()
                    return found if self._views else await self.cached(wake)
        except ForbiddenError:
            if not self._narrow():
                raise
            return await self.cached(wake)
        held = (m for place, view in self._views.items() for m in self._pick(view.store, place))
        return list(filter(self.search.admits, self._cluster.lister.cached(held, self.projection)))

    async def live(self) -> list[Meta]:
        found: list[Meta] = []
        keys: frozenset[Key] | None = self.search.keys
        is_filling = not all(view.synced for view in self._views.values())
        namespace, subjects = self.search.namespace, self._subjects_in_namespace()
        reads_apart = is_filling or self.is_crowded
        is_quiet = bool(namespace) and 0 < subjects <= _FEW
        try:
            for place in self._places():
                here = keys and (frozenset(k for k in keys if k[0] == place) if place else keys)
                store = await self._cluster.lister.live(
                    self._cluster.client,
                    self._query(place),
                    Interest(namespace, self.search.distinguishing, here, is_quiet),
                    self.projection,
                    (self._group, namespace if reads_apart else None),
                )
                found += filter(self.search.admits, self._pick(store, place))
        except ForbiddenError:
            if not self._narrow():
                raise
            return await self.live()
        return found

    @property
    def is_crowded(self) -> bool:
        return self._subjects_in_namespace() >= _CROWD

    def is_current(self, moment: float) -> bool:
        views = self._views.values()
        return bool(views) and all(each.freshness.covers(moment) for each in views)

    def cache_of(self, meta: Meta) -> CacheFreshness | None:
        view = self._view_of(meta)
        return view.freshness if view else None

    def has_cached(self, meta: Meta) -> bool:
        """Whether the cache knows this object, with all that decides its place in the order."""
        view = self._view_of(meta)
        known = view.store.get(meta.key) if view else None
        return bool(known and known.uid == meta.uid and known.annotations == meta.annotations)

    def close(self) -> None:
        for view in self._views.values():
            view.close(LINGER_SECONDS)
        self._views, self._wake = {}, None

    def _subjects_in_namespace(self) -> int:
        """How many searches use the wide cache for this one's namespace."""
        view = self._views.get("")
        return view.demand.get(self.search.namespace, 0) if view else 0

    def _view_of(self, meta: Meta) -> View | None:
        return self._views.get(meta.namespace) or self._views.get("")

    def _open(self, wake: Callable[..., None]) -> None:
        if self._views:
            return
        self._wake = wake
        for place in self._places():
            view = self._views[place] = self._cluster.view(
                self._query(place), self.projection, wake
            )
            view.look_in(self.search.namespace)
            for value in self._values_in(place):
                view.subscribe(wake, self._index, value)

    def _narrow(self) -> bool:
        """The wide read was only an economy, and the rights may be namespace by namespace."""
        was_wide, self._wide = self._wide, False
        if was_wide:
            if self._wake:
                self._wake()  # Nothing is watching until the next call of `cached`.
            self.close()
        return was_wide

    def _places(self) -> list[str]:
        return [""] if self._wide else list(self._values)

    def _query(self, place: str) -> Query:
        return Query(
            self.search.resource, place, self.search.common_labels, self.search.common_name
        )

    def _values_in(self, place: str) -> Iterator[Hashable]:
        for namespace in self._values if self._wide else (place,):
            yield from self._values[namespace]

    def _pick(self, store: Store, place: str) -> Iterator[Meta]:
        for value in self._values_in(place):
            yield from store.find(self._index, value)
