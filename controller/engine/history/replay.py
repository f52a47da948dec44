"""Replays what the API server's watch cache remembers of one kind.

The cache has a kind's last 100 events, and more if they came within about 75 seconds. It outlasts
a compaction of etcd, but not a restart of the server.

Silence does not show that a replay is over, since the server may have stalled. The proof is an
event with the cache's own latest version, or a bookmark, which the server sends only after the
replay. It sends none unless its cache has moved past the kind's last event. So a watch of one
namespace or name has no proof if that event was another's, and etcd has reported no progress since.
"""

import asyncio
import re
import time
from collections.abc import Awaitable, Callable
from typing import NamedTuple

from controller.engine.history.exact_lists import as_number, cached_version, latest_version
from controller.kube import decoding
from controller.kube.client import Client, Query
from controller.kube.errors import ApiError, UnreachableError
from controller.kube.objects import SECRET
from controller.kube.status import error_from
from controller.kube.watch import lines_of

Observer = Callable[[decoding.Event], Awaitable[object]]

# The server schedules a bookmark two seconds before a watch ends, so a shorter one gets none.
_WATCH_SECONDS, _BRIEF_WATCH_SECONDS = 3, 1
_TRIES = 6
_OLDEST = re.compile(rb"too old resource version: \d+ \((\d+)\)")


class Replayed(NamedTuple):
    """The observer has had every event after `start`, up to `end`."""

    start: int
    end: int
    is_complete: bool
    """Whether the cache is proven to have had no later one. Without a filter, it always is."""


async def replay(
    client: Client,
    query: Query,
    observe: Observer,
    *,
    after: int = 1,
    is_brief: bool = False,
    metadata_only: bool = False,
) -> Replayed:
    """Gives `observe` each event up to the present. Raises `KubeError`.

    With `is_brief`, it watches for a second and seeks no proof.
    """
    return await _Replay(client, query, observe, after, metadata_only=metadata_only).run(
        is_brief=is_brief
    )


class _TooOldError(Exception):
    def __init__(self, oldest: int) -> None:
        self.oldest = oldest


class _Replay:
    def __init__(
        self, client: Client, query: Query, observe: Observer, after: int, *, metadata_only: bool
    ) -> None:
        self._metadata_only = metadata_only
        self._client, self._query, self._observe = client, query, observe
        self._start = self._position = after
        self._latest: int | None = None
        """The cache's version when the replay began."""
        self._has_bookmark = False

    @property
    def _is_complete(self) -> bool:
        return self._has_bookmark or (self._latest is not None and self._position >= self._latest)

    async def run(self, *, is_brief: bool) -> Replayed:
        client, query, failures = self._client, self._query, 0
        if not is_brief:
            # Since Kubernetes 1.31, a consistent read makes the cache catch up with etcd.
            await latest_version(client, query)
            self._latest = await cached_version(client, query)
        seconds = _BRIEF_WATCH_SECONDS if is_brief else _WATCH_SECONDS
        while not self._is_complete:
            try:
                position, quiet = self._position, await self._watch(seconds)
            except _TooOldError as error:
                if (failures := failures + 1) == _TRIES:
                    raise UnreachableError(
                        "its events expire faster than they can be read"
                    ) from None
                # The cache of a busy kind moves on between two requests, so aim ahead of it.
                ahead = error.oldest + (2 * (error.oldest - self._position) if failures > 1 else 0)
                self._start = self._position = max(error.oldest, min(ahead, self._latest or ahead))
            except ApiError as error:
                is_busy = error.status == 429 and not error.is_caused_by("WatchCacheNotReady")
                if not is_busy or (failures := failures + 1) == _TRIES:
                    raise
                await asyncio.sleep(error.retry_after or 1)
            else:
                if is_brief or ((query.namespace or query.name) and quiet > seconds / 2):
                    break
                if self._position == position and (failures := failures + 1) == _TRIES:
                    raise UnreachableError("its watch does not reach the present")
        return Replayed(self._start, self._position, self._is_complete)

    async def _watch(self, seconds: int) -> float:
        """Returns for how long it was open after its last event."""
        status = None
        async with self._client.watch(
            self._query, str(self._position), metadata_only=self._metadata_only, seconds=seconds
        ) as stream:
            last = time.monotonic()
            async for lines in lines_of(stream):
                for event in map(decoding.event, lines):
                    if event.type == "ERROR":
                        # A watch that is read to its end leaves a connection for the next one.
                        status = bytes(event.object)
                        continue
                    version = as_number(decoding.identity(event.object).resource_version)
                    if event.type == "BOOKMARK":
                        self._has_bookmark = True
                    else:
                        await self._observe(event)
                    self._position = version
                if self._is_complete:
                    return 0
                last = time.monotonic()
            if not status:
                return time.monotonic() - last
        if status and (found := _OLDEST.search(status)):
            raise _TooOldError(int(found[1]))
        if status:
            raise error_from(status, secret=self._query.resource.group_kind == SECRET)
        raise UnreachableError("the watch was cut off")
