"""Shared, reference-counted caches that follow the server.

There is one informer per identity and query. It holds metadata, plus whatever its users'
extractors keep, and stops some time after its last user has left.
"""

import asyncio
from collections import Counter
from collections.abc import Callable, Coroutine, Hashable, Iterator, Mapping
from contextlib import suppress
from typing import Any

from controller.kube.client import Client, Query
from controller.kube.decoding import Event, stand_alone
from controller.kube.errors import KubeError
from controller.kube.freshness import CacheFreshness
from controller.kube.objects import Extractor, Json, Meta
from controller.kube.store import Index, Store
from controller.kube.watch import Watcher

Spawn = Callable[[Coroutine[Any, Any, Any]], asyncio.Task[Any]]
"""Starts a supervised task: `TaskGroup.create_task`."""
Handler = Callable[[Meta | None, Meta | None], None]
"""Called with an object's old and new state, or None. A new UID is a deletion and an addition."""

# Teardowns come in bursts, and listing again for each would cost more than the watch.
LINGER_SECONDS = 60.0


def _everything(_: Meta) -> tuple[None]:
    return (None,)


def extract_nothing(_document: Json, _meta: Meta, /) -> None:
    """With it, watch events carry whole objects, and the cache keeps the labels and annotations
    that `stands_alone` drops."""


def _differs(old: Meta | None, new: Meta) -> bool:
    if old and new.resource_version:
        return old.resource_version != new.resource_version
    return old != new  # The objects of some kinds are computed, and have no resourceVersion.


class _Informer:
    def __init__(self, client: Client, query: Query, spawn: Spawn, on_stop: Callable[[], object]):
        self.store = Store()
        self.error: KubeError | None = None
        self.event: Event | None = None
        self.listed: set[Extractor | None] = set()
        self.extractors: tuple[Extractor, ...] = ()
        self.views: set[View] = set()
        self.demand: Counter[str] = Counter()
        self.handlers: dict[Index, dict[Hashable, list[Handler]]] = {}
        self._client, self._query, self._spawn, self._on_stop = client, query, spawn, on_stop
        self._users: Counter[Extractor | None] = Counter()
        self._expiries: dict[Extractor | None, asyncio.TimerHandle] = {}
        self._task: asyncio.Task[Any] | None = None
        self.freshness = CacheFreshness(lambda key: self.store.get(key))

    def acquire(self, extractor: Extractor | None) -> None:
        if expiry := self._expiries.pop(extractor, None):
            expiry.cancel()
        self._users[extractor] += 1
        before, self.extractors = self.extractors, self._wanted()
        widened = any(each not in before for each in self.extractors)
        if widened or not self._task:
            # What is cached lacks the new extract, so it has to be listed again.
            if self._task:
                self._task.cancel()
            self._task = self._spawn(Watcher(self._client, self._query, self).run())

    def release(self, extractor: Extractor | None, linger: float) -> None:
        self._users[extractor] -= 1
        if self._users[extractor] or not self._task:
            return
        if linger and not self.error:
            loop = asyncio.get_running_loop()
            self._expiries[extractor] = loop.call_later(linger, self._expire, extractor)
        else:
            self._expire(extractor)

    def stop(self) -> None:
        for expiry in self._expiries.values():
            expiry.cancel()
        if self._task:
            self._task.cancel()
            self._task = None
            self._on_stop()

    def _wanted(self) -> tuple[Extractor, ...]:
        wanted = tuple(each for each in self._users if each is not None)
        return (*wanted, extract_nothing) if None in self._users and stand_alone(wanted) else wanted

    def _expire(self, extractor: Extractor | None) -> None:
        self._expiries.pop(extractor, None)
        del self._users[extractor]
        self.extractors = self._wanted()
        if stand_alone(self.extractors):
            self.listed.discard(None)
        if extractor is not None:
            self.listed.discard(extractor)
            self.store.forget_indexes()
        if not self._users:
            self.stop()

    def replace(self, objects: list[Meta], as_of: float) -> None:
        self.freshness.listed(as_of)
        before, self.store = self.store, Store(objects)
        first, self.listed = not self.listed, {None, *self.extractors}
        if stand_alone(self.extractors):
            self.listed.discard(None)
        self.error = None
        if not first:
            for old in before:
                if not self.store.get(old.key):
                    self._announce(old, None)
            for new in objects:
                if _differs(known := before.get(new.key), new):
                    self._announce(known, new)
        self._announce_state()

    def merge(self, objects: list[Meta], as_of: float) -> None:
        """Applies a poll as the events that a watch would have sent. Only changes are announced."""
        present = {meta.key for meta in objects}
        for old in [meta for meta in self.store if meta.key not in present]:
            self._announce(self.store.put(old.key, None), None)
        for new in objects:
            if _differs(self.store.get(new.key), new):
                self._announce(self.store.put(new.key, new), new)
        self.freshness.listed(as_of)

    def change(self, meta: Meta, event: Event) -> None:
        self.freshness.last_event = meta.resource_version
        new, self.event = None if event.type == "DELETED" else meta, event
        self._announce(self.store.put(meta.key, new), new)
        self.event = None

    def set_error(self, error: KubeError | None) -> None:
        changed = str(error) != str(self.error)
        self.error = error
        if error and not self.views:
            self.stop()
        elif changed:
            self._announce_state()

    def _announce(self, old: Meta | None, new: Meta | None) -> None:
        if old and new and old.uid != new.uid:
            self._announce(old, None)
            old = None
        for index, by_value in list(self.handlers.items()):
            for value in {*(index(old) if old else ()), *(index(new) if new else ())}:
                for handler in tuple(by_value.get(value, ())):
                    handler(old, new)

    def _announce_state(self) -> None:
        for view in tuple(self.views):
            view.state_changed()


class View:
    """One user's share of an informer. Objects in the first list are not announced one by one:
    `on_state` is called after each list, and whenever the watch starts or stops failing."""

    __slots__ = ("_extractor", "_informer", "_namespace", "_on_state", "_subscriptions", "_waiter")

    def __init__(
        self, informer: _Informer, extractor: Extractor | None, on_state: Callable[[], None] | None
    ) -> None:
        self._informer, self._extractor, self._on_state = informer, extractor, on_state
        self._subscriptions: list[tuple[Index, Hashable, Handler]] = []
        self._waiter: asyncio.Event | None = None
        self._namespace: str | None = None
        informer.views.add(self)
        informer.acquire(extractor)

    @property
    def store(self) -> Store:
        return self._informer.store

    @property
    def demand(self) -> Mapping[str, int]:
        """By namespace, how many open views have said that they `look_in` it."""
        return self._informer.demand

    @property
    def synced(self) -> bool:
        return self._extractor in self._informer.listed

    @property
    def error(self) -> KubeError | None:
        """Why the cache is not following the server just now."""
        return self._informer.error

    @property
    def event(self) -> Event | None:
        """For a handler, the watch event that it is told of. None if a list showed the change."""
        return self._informer.event

    @property
    def freshness(self) -> CacheFreshness:
        return self._informer.freshness

    async def ready(self, patience: float | None = None) -> bool:
        """Whether the cache is filled, within `patience`. Raises if it cannot follow the server."""
        if not self.synced:
            with suppress(TimeoutError):
                async with asyncio.timeout(patience):
                    while not self.synced and not self.error:
                        self._waiter = self._waiter or asyncio.Event()
                        await self._waiter.wait()
        if self.error:
            raise self.error.with_traceback(None)
        return self.synced

    def subscribe(
        self, handler: Handler, index: Index = _everything, value: Hashable = None
    ) -> None:
        """Calls `handler` for changes to objects that have, or had, `value` in `index`."""
        self._informer.handlers.setdefault(index, {}).setdefault(value, []).append(handler)
        self._subscriptions.append((index, value, handler))

    def look_in(self, namespace: str) -> None:
        self._namespace = namespace
        self._informer.demand[namespace] += 1

    def close(self, linger: float = 0) -> None:
        if self not in self._informer.views:
            return
        self._informer.views.remove(self)
        if self._namespace is not None:
            self._informer.demand[self._namespace] -= 1
            if not self._informer.demand[self._namespace]:
                del self._informer.demand[self._namespace]
        handlers = self._informer.handlers
        for index, value, handler in self._subscriptions:
            handlers[index][value].remove(handler)
            if not handlers[index][value]:
                del handlers[index][value]
                if not handlers[index]:
                    del handlers[index]
        self._subscriptions.clear()
        self._on_state = None
        self._informer.release(self._extractor, linger)

    def state_changed(self) -> None:
        if waiter := self._waiter:
            self._waiter = None
            waiter.set()
        if self._on_state:
            self._on_state()


class Informers:
    """The informers of one cluster."""

    def __init__(self, spawn: Spawn) -> None:
        self._spawn = spawn
        self._running: dict[tuple[str, Query], _Informer] = {}

    def __len__(self) -> int:
        return len(self._running)

    def health(self) -> Iterator[tuple[str, bool]]:
        """Each informer's resource, and whether it is failing."""
        for (_, query), informer in self._running.items():
            yield str(query.resource), informer.error is not None

    async def fresh_version(self, client: Client, query: Query) -> str:
        """See `CacheFreshness.fresh_version`. Empty if no informer is running for the query."""
        informer = self._running.get((client.user, query))
        return await informer.freshness.fresh_version() if informer else ""

    def view(
        self,
        client: Client,
        query: Query,
        extractor: Extractor | None = None,
        on_state: Callable[[], None] | None = None,
    ) -> View:
        key = client.user, query
        if key not in self._running:
            self._running[key] = _Informer(
                client, query, self._spawn, lambda: self._running.pop(key)
            )
        return View(self._running[key], extractor, on_state)

    def stop(self) -> None:
        for informer in tuple(self._running.values()):
            informer.stop()
