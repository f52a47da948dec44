"""Replays what the API server's watch cache remembers of one kind.

The cache has a kind's last 100 events, and more if they came within about 75 seconds. It outlasts
a compaction of etcd, but not a restart of the server.
"""

import asyncio
import re
from collections.abc import Callable

import aiohttp

from controller.engine.history.exact_lists import as_number, latest_version
from controller.kube import decoding
from controller.kube.client import Client, Query
from controller.kube.errors import ApiError, UnreachableError
from controller.kube.objects import SECRET
from controller.kube.status import error_from
from controller.kube.watch import lines_of

# Nothing marks the end of a replay, so the server is asked to close the watch as soon as it can.
# A watch that was silent for its last half second had caught up.
_WATCH_SECONDS, _SILENCE = 1, 0.5
_TRIES = 6
_OLDEST = re.compile(rb"too old resource version: \d+ \((\d+)\)")


class _TooOldError(Exception):
    def __init__(self, oldest: int) -> None:
        self.oldest = oldest


class _Silence:
    """Whether a watch has stayed open for a while after its last event, if it had any.

    A clock read at its end would also count the time in which we were busy with other kinds. A
    timer does not, since the event loop reads its sockets before it runs one.
    """

    def __init__(self, stream: aiohttp.StreamReader) -> None:
        self.is_long_enough = True
        self._stream = stream
        self._timer: asyncio.TimerHandle | None = None

    def start_again(self) -> None:
        if self._timer:
            self._timer.cancel()
        self.is_long_enough = False
        self._timer = asyncio.get_running_loop().call_later(_SILENCE, self._look)

    def _look(self) -> None:
        self.is_long_enough = not self._stream.is_eof()


async def replay(client: Client, query: Query, observe: Callable[[decoding.Event], object]) -> int:
    """Gives `observe` each event up to the present, and returns the version after which it has
    seen them all. Raises `KubeError`."""
    start = position = 1
    present, failures = None, 0

    async def watch() -> bool:
        """Whether it has caught up."""
        nonlocal position
        async with client.watch(
            query, str(position), metadata_only=False, seconds=_WATCH_SECONDS
        ) as stream:
            silence = _Silence(stream)
            async for lines in lines_of(stream):
                for event in map(decoding.event, lines):
                    if event.type == "ERROR":
                        raise _error(query, bytes(event.object))
                    position = as_number(decoding.identity(event.object).resource_version)
                    if event.type != "BOOKMARK":
                        observe(event)
                        silence.start_again()
            return silence.is_long_enough
        raise UnreachableError("the watch was cut off")

    while present is None or position < present:
        try:
            if await watch():
                break
            present = present or await latest_version(client, query)
        except _TooOldError as error:
            if (failures := failures + 1) == _TRIES:
                raise UnreachableError("its events expire faster than they can be read") from None
            # The cache of a busy kind moves on between two requests, so aim ahead of it.
            lead = 2 * (error.oldest - position) if failures > 1 else 0
            start = position = error.oldest + lead
        except ApiError as error:
            is_busy = error.status == 429 and not error.is_caused_by("WatchCacheNotReady")
            if not is_busy or (failures := failures + 1) == _TRIES:
                raise
            await asyncio.sleep(error.retry_after or 1)
    return start


def _error(query: Query, status: bytes) -> Exception:
    if found := _OLDEST.search(status):
        return _TooOldError(int(found[1]))
    return error_from(status, secret=query.resource.group_kind == SECRET)
