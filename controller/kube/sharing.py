"""Lets many callers share one live read.

An answer always comes from a read that began after the question was asked. A lone caller is
served at once; a stream of callers is gathered, so that reading takes a small part of the time
however long one read is.
"""

import asyncio
import time
from collections import deque
from collections.abc import Awaitable, Callable, Hashable
from contextlib import suppress
from itertools import islice
from typing import Any, Generic, NamedTuple, TypeVar

from controller.kube.errors import KubeError, UnreachableError
from controller.kube.informer import Spawn

Q = TypeVar("Q")
A = TypeVar("A")

# While questions keep coming, rest this many times as long as the last read took.
_REST_FACTOR = 20
_REST_BOUNDS = (0.5, 20.0)
# A pause between questions as long as the last read, within these bounds, ends the gathering.
# With no write in flight nobody else is about to ask, so the shortest pause will do.
_LULL_BOUNDS = (0.01, 0.25)


class _Caller(NamedTuple, Generic[Q, A]):
    question: Q
    read: Callable[[list[Q]], Awaitable[A]]
    answer: asyncio.Future[A]


class SharedReads(Generic[Q, A]):
    def __init__(
        self,
        spawn: Spawn,
        weigh: Callable[[Q], int] = lambda _: 0,
        capacity: int = 0,
        is_writing: Callable[[], bool] = lambda: True,
        rest_bounds: tuple[float, float] = _REST_BOUNDS,
        expects_bursts: bool = False,
    ) -> None:
        """With `expects_bursts`, the rest after a slow read lasts even while nobody asks. The first
        caller of the next burst then waits for the others, instead of having a read to itself."""
        self._is_writing, self._rest_bounds = is_writing, rest_bounds
        self._expects_bursts = expects_bursts
        self._spawn, self._weigh, self._capacity = spawn, weigh, capacity
        self._waiting: dict[Hashable, deque[_Caller[Q, A]]] = {}
        self._asked: dict[Hashable, asyncio.Event] = {}
        self._tasks: dict[Hashable, asyncio.Task[Any]] = {}

    async def ask(self, topic: Hashable, question: Q, read: Callable[[list[Q]], Awaitable[A]]) -> A:
        """Callers with an equal `topic` must pass an equivalent `read`, and share its result."""
        answer: asyncio.Future[A] = asyncio.get_running_loop().create_future()
        if topic not in self._waiting:
            self._waiting[topic], self._asked[topic] = deque(), asyncio.Event()
            self._tasks[topic] = self._spawn(self._serve(topic))
        self._waiting[topic].append(_Caller(question, read, answer))
        self._asked[topic].set()
        return await answer

    def stop(self) -> None:
        for task in self._tasks.values():
            task.cancel()

    async def _serve(self, topic: Hashable) -> None:
        waiting = self._waiting[topic]
        batch: list[_Caller[Q, A]] = []
        try:
            while batch := self._take(waiting):
                started = time.monotonic()
                try:
                    # An earlier caller's `read` may use what that caller has since closed.
                    result = await batch[0].read([each.question for each in batch])
                except KubeError as error:
                    _fail(batch, error)
                else:
                    for each in batch:
                        if not each.answer.done():
                            each.answer.set_result(result)
                    del result
                batch = []
                await self._gather(topic, time.monotonic() - started)
        finally:
            _fail([*batch, *waiting], UnreachableError("the connection was closed"))
            del self._waiting[topic], self._asked[topic], self._tasks[topic]

    async def _gather(self, topic: Hashable, took: float) -> None:
        waiting, rest = self._waiting[topic], _clamp(took * _REST_FACTOR, self._rest_bounds)
        deadline = time.monotonic() + rest
        if self._expects_bursts and took > _LULL_BOUNDS[1] and not waiting:
            self._asked[topic].clear()
            with suppress(TimeoutError):
                async with asyncio.timeout(rest):
                    await self._asked[topic].wait()
        now = last_asked = time.monotonic()
        before = weight = 0
        while now < deadline:
            weight += sum(self._weigh(each.question) for each in islice(waiting, before, None))
            if weight > self._capacity:
                return  # The next read is full, so resting would save none.
            before = len(waiting)
            await asyncio.sleep(_LULL_BOUNDS[0])
            now = time.monotonic()
            if len(waiting) > before:
                last_asked = now
            elif not self._is_writing() or now - last_asked >= _clamp(took, _LULL_BOUNDS):
                return

    def _take(self, waiting: deque[_Caller[Q, A]]) -> list[_Caller[Q, A]]:
        batch, weight = [], 0
        while waiting and weight <= self._capacity:
            if not (caller := waiting.popleft()).answer.done():
                batch.append(caller)
                weight += self._weigh(caller.question)
        return batch


def _fail(batch: list[_Caller[Q, A]], error: KubeError) -> None:
    for each in batch:
        if not each.answer.done():
            each.answer.set_exception(error)


def _clamp(value: float, bounds: tuple[float, float]) -> float:
    return min(max(value, bounds[0]), bounds[1])
