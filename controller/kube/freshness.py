"""How up to date a cache is known to be.

A watch is in order, so once it has shown one of our own writes, it has shown all that came before
that write was sent. Moments are by the monotonic clock.
"""

import asyncio
import time
from collections import deque
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager

from controller.kube.objects import Key, Meta

# Forgetting one only makes the cache seem older than it is.
_WRITES_REMEMBERED = 256
_TIMEOUT_SECONDS, _POLL_SECONDS = 1.0, 0.01
# A healthy watch shows a write within milliseconds. After these pauses, a list is quicker.
_PAUSES_FOR_EVENT = (0, 0.002, 0.01, 0.05)


class CacheFreshness:
    def __init__(self, cached: Callable[[Key], Meta | None]) -> None:
        self.last_event = ""
        """The resourceVersion of the latest change, unless a list has come since."""
        self._cached = cached
        self._as_of = 0.0
        self._in_flight = 0
        self._writes: deque[tuple[float, Meta]] = deque(maxlen=_WRITES_REMEMBERED)
        """When each of our latest writes was sent, and the cached state that it replaced."""

    def listed(self, began: float) -> None:
        self._as_of, self.last_event = max(self._as_of, began), ""

    @contextmanager
    def writing(self, meta: Meta) -> Iterator[None]:
        """Surrounds a write that is conditional on `meta`. The write can prove something only if
        the cache holds that very state, because then its next event for the object is ours."""
        if not self._holds(meta):
            yield
            return
        sent = time.monotonic()
        self._in_flight += 1
        try:
            yield
        finally:
            self._in_flight -= 1
        self._writes.append((sent, meta))

    def covers(self, moment: float) -> bool:
        """Whether the cache has every change made before `moment`."""
        while self._writes:
            sent, meta = self._writes[0]
            if self._holds(meta):
                break
            self._as_of = max(self._as_of, sent)
            self._writes.popleft()
        return self._as_of >= moment

    async def fresh_version(self) -> str:
        """A resourceVersion that follows every change made before this call, if our writes soon
        yield one; else empty. It does not wait when none is under way."""
        asked = time.monotonic()
        while not self.covers(asked):
            expected = self._in_flight or (self._writes and self._writes[-1][0] >= asked)
            if not expected or time.monotonic() > asked + _TIMEOUT_SECONDS:
                return ""
            await asyncio.sleep(_POLL_SECONDS)
        return self.last_event

    async def shows_gone(self, keys: Collection[Key], since: float) -> bool:
        """Whether the watch soon shows the removal of these objects, deleted after `since`."""
        for pause in _PAUSES_FOR_EVENT:
            await asyncio.sleep(pause)
            if self.covers(since) and not any(map(self._cached, keys)):
                return True
        return False

    def _holds(self, meta: Meta) -> bool:
        cached = self._cached(meta.key)
        return cached is not None and cached.resource_version == meta.resource_version
