"""A semaphore whose waiters are served flow by flow, so that a flood in one delays no other."""

import asyncio
from collections import Counter
from collections.abc import Hashable
from operator import itemgetter
from typing import NamedTuple

from controller.runtime.fair_queue import FairQueue


class FairSemaphore:
    def __init__(self, places: int) -> None:
        self.free = places
        # An eighth is left for others, who would otherwise wait until one flow's slow work ends.
        self._most_per_flow = places - places // 8
        self._held: Counter[Hashable] = Counter()
        self._full: set[Hashable] = set()
        self._waiters = FairQueue[tuple[Hashable, asyncio.Future[None]]](itemgetter(0))

    def locked(self, flow: Hashable) -> bool:
        return not self.free or flow in self._full

    async def acquire(self, flow: Hashable) -> None:
        if not self.locked(flow):
            self._take(flow)
            return
        granted = asyncio.get_running_loop().create_future()
        self._waiters.push((flow, granted))
        try:
            await granted
        except asyncio.CancelledError:
            self._waiters.discard((flow, granted))
            if not granted.cancelled():
                self.release(flow)  # It was given a place that it will not use.
            raise

    def release(self, flow: Hashable) -> None:
        self.free += 1
        self._held -= Counter([flow])
        self._full.discard(flow)
        while self.free and self._waiters.has_key_outside(self._full):
            (following, granted), *_ = self._waiters.pop(self._full)
            if not granted.done():
                self._take(following)
                granted.set_result(None)

    def _take(self, flow: Hashable) -> None:
        self.free -= 1
        self._held[flow] += 1
        if self._held[flow] == self._most_per_flow:
            self._full.add(flow)


class Turn(NamedTuple):
    """One flow's use of a semaphore, for `async with`."""

    semaphore: FairSemaphore
    flow: Hashable = None

    def locked(self) -> bool:
        return self.semaphore.locked(self.flow)

    async def __aenter__(self) -> None:
        await self.semaphore.acquire(self.flow)

    async def __aexit__(self, *_: object) -> None:
        self.semaphore.release(self.flow)
