"""The list-and-watch protocol. Its sink sees every change in order, or a fresh list instead.

A kind that cannot be watched, such as ComponentStatus, is listed again and again.
"""

import asyncio
import random
import time
from collections.abc import AsyncIterator, Collection
from contextlib import suppress
from typing import NoReturn, Protocol

import aiohttp

from controller.kube import decoding
from controller.kube.client import Client, Query
from controller.kube.errors import ApiError, KubeError, UnreachableError
from controller.kube.objects import SECRET, Extractor, Meta
from controller.kube.offloading import compute
from controller.kube.retry import Backoff
from controller.kube.status import error_from

# client-go's figures, which API servers are sized for.
BACKOFF = Backoff(0.8, 30.0)
WATCH_SECONDS = (300, 600)
# How long past its `timeoutSeconds` a watch may run before we end it ourselves.
_DEADLINE_GRACE = 30
# A watch that ends sooner than this counts as a failure, so that the backoff grows.
_HEALTHY_SECONDS = 1.0
# Far above etcd's limit on one object. A longer line is not from an API server.
_MAX_EVENT_BYTES = 64 << 20
# Reading a page takes about three times its size in memory.
_METADATA_PAGE_BYTES = 1 << 20
# The pause between two lists of a kind that cannot be watched: this long, or for a large
# collection this many times as long as its list took.
_POLL_SECONDS, _POLL_PAUSE_FACTOR = 2.0, 10


class Sink(Protocol):
    @property
    def extractors(self) -> Collection[Extractor]: ...
    def replace(self, objects: list[Meta], as_of: float) -> None: ...
    def merge(self, objects: list[Meta], as_of: float) -> None: ...
    def change(self, meta: Meta, event: decoding.Event) -> None: ...
    def set_error(self, error: KubeError | None) -> None: ...


class Watcher:
    """With no `_version` it must list; with one it watches from there."""

    def __init__(self, client: Client, query: Query, sink: Sink) -> None:
        self._client, self._query, self._sink = client, query, sink
        self._version: str | None = None
        self._polls = not query.resource.watchable

    async def run(self) -> NoReturn:
        failures = 0
        while True:
            opened = None
            try:
                if self._version is None:
                    await self._list()
                opened = time.monotonic()
                await (self._poll() if self._polls else self._watch())
            except KubeError as error:
                self._recover(error)
                if isinstance(error, UnreachableError):
                    opened = None
            if opened is not None and time.monotonic() - opened >= _HEALTHY_SECONDS:
                failures = 0
            await asyncio.sleep(BACKOFF.pause(failures) * random.uniform(0.75, 1.0))
            failures += 1

    async def _list(self) -> None:
        began, extractors = time.monotonic(), self._sink.extractors
        objects, self._version = await self._client.list_meta(
            self._query, extractors, page_bytes=0 if extractors else _METADATA_PAGE_BYTES
        )
        self._sink.replace(objects, began)

    async def _poll(self) -> NoReturn:
        self._version = None  # After a failure, start again with a list that replaces the cache.
        took = 0.0
        while True:
            await asyncio.sleep(max(_POLL_SECONDS, took * _POLL_PAUSE_FACTOR))
            began = time.monotonic()
            objects, _ = await self._client.list_meta(self._query, self._sink.extractors)
            self._sink.merge(objects, began)
            took = time.monotonic() - began

    async def _watch(self) -> None:
        seconds = random.randint(*WATCH_SECONDS)
        async with self._client.watch(
            self._query,
            self._version or "",
            metadata_only=not self._sink.extractors,
            seconds=seconds,
        ) as stream:
            self._sink.set_error(None)
            with suppress(TimeoutError):
                async with asyncio.timeout(seconds + _DEADLINE_GRACE):
                    async for lines in lines_of(stream):
                        for line in lines:
                            await self._apply(decoding.event(line))

    async def _apply(self, event: decoding.Event) -> None:
        if event.type == "ERROR":
            # Whatever the error, the stream's position can no longer be trusted.
            self._version = None
            raise error_from(bytes(event.object), secret=self._query.resource.group_kind == SECRET)
        if event.type == "BOOKMARK":
            self._version = decoding.meta(event.object).resource_version
            return
        if extractors := self._sink.extractors:
            meta = await compute(decoding.meta, event.object, extractors)
        else:
            meta = decoding.meta(event.object)
        self._version = meta.resource_version
        self._sink.change(meta, event)

    def _recover(self, error: KubeError) -> None:
        status = error.status if isinstance(error, ApiError) else None
        # Expired; the kind was removed; or the server was restored to an earlier state.
        if status in (410, 404, 504):
            self._version = None
        if status == 405 and self._version is not None:
            self._polls = True  # The list worked, so it is the watch that the kind lacks.
        elif status != 410:
            self._sink.set_error(error)


async def lines_of(stream: aiohttp.StreamReader) -> AsyncIterator[list[bytes]]:
    """Complete lines. aiohttp's own line reader refuses one as long as a large object."""
    partial = bytearray()
    async for chunk in stream.iter_any():
        *lines, rest = chunk.split(b"\n")
        if lines:
            lines[0] = bytes(partial) + lines[0]
            partial.clear()
            yield [line for line in lines if line]
        partial += rest
        if len(partial) > _MAX_EVENT_BYTES:
            raise UnreachableError("a watch event is larger than any object can be")
