"""Reads objects `live` from the server, or `cached` with our own writes taken into account.

A cache lags behind the server. Until its watch catches up, `cached` substitutes what we have
learned from the answers to our own requests, so that nobody repeats a write.

Callers that need the same collection live at the same time share one list.
A labelled list makes the server scan the whole collection, so one list per caller would be
quadratic. One list asks for what all the waiting callers want, and each picks out its own.

A list that names no resourceVersion may go to etcd, and decode every object there. Given one that
is known to be fresh, the server answers from its memory, just as consistently.
"""

import asyncio
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from typing import NamedTuple

import msgspec

from controller.kube.client import Client, Query
from controller.kube.errors import ApiError, NoSuchObjectError
from controller.kube.freshness import CacheFreshness
from controller.kube.informer import Informers, Spawn
from controller.kube.objects import Extractor, Key, Meta, Resource
from controller.kube.sharing import SharedReads
from controller.kube.store import Store

# Proxies commonly refuse a request line above 8 KB.
_SELECTOR_BYTES = 6000
# Up to this many named objects, asking for each is cheaper than listing their neighbours.
_FEW_NAMES = 3
# One object is cheap to read, so a stream of callers is gathered for only this long. Every teardown
# of a custom resource reads its CRD, and would otherwise wait for seconds beside a flood.
_ONE_OBJECT_REST = (0.05, 0.1)
# An answer is remembered for between one and two of these periods. If a watch lags for longer,
# the cost is one conditional write that fails.
_REMEMBER_SECONDS = 30.0


class Interest(NamedTuple):
    """The part of a query's objects that one caller needs. The answer may hold more."""

    namespace: str = ""
    labels: tuple[tuple[str, str], ...] = ()
    keys: frozenset[Key] | None = None
    is_quiet: bool = False
    """Whether little is going on in the namespace, so that listing it from etcd is quicker than
    waiting for a fresh resourceVersion behind the events of all others."""


class _Newer(NamedTuple):
    """What we know of an object that a cache may not know yet."""

    outdated: tuple[str, ...]
    """The resourceVersions that are known to have passed."""
    meta: Meta | None
    """The newest state that we have seen. None if the object is gone."""


_GONE = _Newer((), None)


def _weight(interest: Interest) -> int:
    return sum(len(value) + len("%2C") for _, value in interest.labels)


class Lister:
    def __init__(self, spawn: Spawn, informers: Informers, is_writing: Callable[[], bool]) -> None:
        self._informers = informers
        self._lists: SharedReads[Interest, Store] = SharedReads(
            spawn, _weight, _SELECTOR_BYTES, is_writing
        )
        self._single_objects: SharedReads[Interest, Store] = SharedReads(
            spawn, _weight, _SELECTOR_BYTES, is_writing, _ONE_OBJECT_REST
        )
        self._newer: dict[tuple[str, str], _Newer] = {}
        self._expiring: dict[tuple[str, str], _Newer] = {}
        """Both are keyed by UID and name, since some aggregated APIs share one UID among names."""
        self._expiry: asyncio.TimerHandle | None = None

    def cached(self, metas: Iterable[Meta], extractor: Extractor | None = None) -> list[Meta]:
        """Objects from a cache, each in its `latest` state. That may not match the query now."""
        if not self._expiry:
            return list(metas)
        return [newest for meta in metas if (newest := self.latest(meta, extractor))]

    def latest(self, cached: Meta, extractor: Extractor | None = None) -> Meta | None:
        """The newest known state of a cached object, or None if it is known to be gone."""
        if not (newer := self._known(cached)):
            return cached
        if not newer.meta:
            return None
        is_usable = extractor is None or extractor in (newer.meta.extracts or ())
        return newer.meta if is_usable and cached.resource_version in newer.outdated else cached

    def replaced(self, seen: Meta, now: Meta | None) -> None:
        """Records the server's word that `seen` has become `now`, or is gone."""
        newer = _GONE
        if now:
            outdated, before = self._known(seen) or _GONE
            if before and before.extracts and before.resource_version == now.resource_version:
                now = msgspec.structs.replace(now, extracts=before.extracts | (now.extracts or {}))
            newer = _Newer(tuple({*outdated, seen.resource_version}), now)
        self._newer[seen.uid, seen.name] = newer
        if not self._expiry:
            self._expiry = asyncio.get_running_loop().call_later(_REMEMBER_SECONDS, self._expire)

    @contextmanager
    def writing(self, seen: Meta, cache: CacheFreshness | None = None) -> Iterator[None]:
        """Surrounds a write that is conditional on `seen`. If the write is sure to change the
        object, pass the `cache` that follows it."""
        try:
            with cache.writing(seen) if cache else nullcontext():
                yield
        except NoSuchObjectError:
            self.replaced(seen, None)
            raise

    async def reread(
        self, client: Client, resource: Resource, seen: Meta, extractor: Extractor | None = None
    ) -> Meta | None:
        """A live read of one object after a conflict. None if this UID is gone."""
        extractors = () if extractor is None else (extractor,)
        found = await client.get_meta(resource, *seen.key, extractors)
        now = found if found and found.uid == seen.uid else None
        self.replaced(seen, now)
        return now

    async def live(
        self,
        client: Client,
        query: Query,
        interest: Interest,
        extractor: Extractor | None = None,
        group: Hashable = None,
    ) -> Store:
        """A consistent read. Only callers in one `group` share it, so groups do not interfere."""
        extractors = () if extractor is None else (extractor,)

        async def read(interests: list[Interest]) -> Store:
            found: list[Meta] = []
            namespace = interests[0].namespace
            is_quiet = all(each.is_quiet and each.namespace == namespace for each in interests)
            version = "" if is_quiet else await self._informers.fresh_version(client, query)
            for narrowed in _narrow(query, interests):
                found += await _list(client, narrowed, extractors, version)
            return Store(found)

        shape = tuple(key for key, _ in interest.labels)
        is_one = query.name and (query.namespace or not query.resource.namespaced)
        reads = self._single_objects if is_one else self._lists
        return await reads.ask((group, client.user, query, extractor, shape), interest, read)

    def stop(self) -> None:
        self._lists.stop()
        self._single_objects.stop()
        if self._expiry:
            self._expiry.cancel()

    def _known(self, meta: Meta) -> _Newer | None:
        identity = meta.uid, meta.name
        return self._newer.get(identity) or self._expiring.get(identity)

    def _expire(self) -> None:
        self._expiring, self._newer, self._expiry = self._newer, {}, None
        if self._expiring:
            self._expiry = asyncio.get_running_loop().call_later(_REMEMBER_SECONDS, self._expire)


async def _list(
    client: Client, query: Query, extractors: Collection[Extractor], version: str
) -> list[Meta]:
    if version:
        # One of several API servers may be behind, and an aggregated one may not know the option.
        with suppress(ApiError):
            return (await client.list_meta(query, extractors, not_older_than=version))[0]
    return (await client.list_meta(query, extractors))[0]


def _narrow(query: Query, interests: list[Interest]) -> list[Query]:
    if all(each.keys is not None and len(each.keys) <= _FEW_NAMES for each in interests):
        keys = {key for each in interests for key in each.keys or ()}
        if len(keys) <= _FEW_NAMES:
            return [query._replace(namespace=namespace, name=name) for namespace, name in keys]
    terms = [query.labels] if query.labels else []
    for position, (key, _) in enumerate(interests[0].labels):
        values = sorted({each.labels[position][1] for each in interests})
        terms.append(f"{key} in ({','.join(values)})")
    namespaces = {each.namespace for each in interests}
    shared = namespaces.pop() if len(namespaces) == 1 else ""
    return [query._replace(namespace=query.namespace or shared, labels=",".join(terms))]
