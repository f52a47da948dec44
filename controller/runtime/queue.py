"""The work queue.

A key is queued once, is never worked on twice at a time, and runs again if it was added
meanwhile. Flows take turns, and background keys wait until no flow has other work. One flow can be
kept to a share of the workers, so that slow writes in it never hold up another.
"""

import asyncio
from collections import Counter, deque
from collections.abc import Callable, Hashable
from functools import partial
from time import perf_counter
from typing import Generic

from controller.runtime.delay import Delays
from controller.runtime.fair_queue import FairQueue, K
from controller.runtime.metrics import QueueMetrics
from controller.runtime.ratelimit import Retries


class WorkQueue(Generic[K]):
    def __init__(
        self, name: str, flow: Callable[[K], Hashable] | None = None, per_flow: int | None = None
    ) -> None:
        """`flow` is asked when a key is queued, and must not raise. At most `per_flow` keys of one
        flow are worked on at a time."""
        self.name, self.per_flow = name, per_flow
        self._urgent, self._background = FairQueue[K](flow), FairQueue[K](flow)
        self._started: dict[K, float] = {}
        self._flow_of: dict[K, Hashable] = {}
        self._active: Counter[Hashable] = Counter()
        self._full: set[Hashable] = set()
        self._again: dict[K, bool] = {}
        """Keys that were added while being worked on, and whether only in the background."""
        self._idle: deque[asyncio.Future[None]] = deque()
        self._delays = Delays[K](partial(self.add, background=True))
        self._retries = Retries[K](self.add, flow)
        self._metrics = QueueMetrics(name, self.__len__, self._started.values())

    def __len__(self) -> int:
        """How many keys are waiting for a worker."""
        return len(self._urgent) + len(self._background)

    def add(self, key: K, *, background: bool = False) -> None:
        if key in self._started:
            self._again[key] = background and self._again.get(key, True)
        elif key in self._background.members:
            if not background:
                self._background.discard(key)
                self._urgent.push(key)
                self._wake_one()
        elif key not in self._urgent.members:
            (self._background if background else self._urgent).push(key)
            self._metrics.adds += 1
            self._wake_one()

    def add_after(self, key: K, seconds: float) -> None:
        """Adds the key later, in the background, so that a wave of timers delays no fresh event.

        Of several such requests for one key, only the earliest is kept.
        """
        if seconds <= 0:
            self.add(key)
        else:
            self._delays.set(key, seconds)

    def retry(self, key: K) -> None:
        """Adds the key after a pause that doubles each time, until `forget`."""
        self._metrics.retries += 1
        self._retries.schedule(key)

    def forget(self, key: K) -> None:
        """Drops the key's backoff and pending retry. What `add_after` asked for still happens."""
        self._retries.forget(key)

    async def get(self) -> K:
        """Takes the next key. The caller owes one `done` for it."""
        while not (source := self._with_work()):
            await self._sleep()
        key, since, flow = source.pop(self._full)
        self._flow_of[key] = flow
        self._active[flow] += 1
        if self._active[flow] == self.per_flow:
            self._full.add(flow)
        now = self._started[key] = perf_counter()
        self._metrics.waited.observe(now - since)
        return key

    def done(self, key: K) -> None:
        self._metrics.worked.observe(perf_counter() - self._started.pop(key))
        flow = self._flow_of.pop(key)
        self._active[flow] -= 1
        if not self._active[flow]:
            del self._active[flow]
        if flow in self._full:
            self._full.remove(flow)
            self._wake_one()
        if key in self._again:
            self.add(key, background=self._again.pop(key))

    def _with_work(self) -> FairQueue[K] | None:
        if self._urgent.has_key_outside(self._full):
            return self._urgent
        return self._background if self._background.has_key_outside(self._full) else None

    async def _sleep(self) -> None:
        woken = asyncio.get_running_loop().create_future()
        self._idle.append(woken)
        try:
            await woken
        except asyncio.CancelledError:
            if not woken.cancelled():
                self._wake_one()  # this worker was woken for a key that it will not take
            elif woken in self._idle:
                self._idle.remove(woken)
            raise

    def _wake_one(self) -> None:
        while self._idle and self._with_work():
            if not (woken := self._idle.popleft()).done():
                woken.set_result(None)
                return
