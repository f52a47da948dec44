"""Doing one thing to many objects, a bounded number at a time."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from typing import Any, TypeVar

T = TypeVar("T")
R = TypeVar("R")

# Enough to keep an API server busy with one large step, and half of what one kind may have.
_AT_ONCE = 16


async def concurrently(
    work: Callable[[T], Awaitable[R]], items: Sequence[T], at_once: int = _AT_ONCE
) -> list[R]:
    """The results in order. After a failure nothing more starts, and the first one is raised
    once those under way have ended."""
    if len(items) == 1:
        return [await work(items[0])]
    results: dict[int, R] = {}
    failures: list[Exception] = []
    pending = enumerate(items)

    async def drain() -> None:
        for position, item in pending:
            if failures:
                return
            try:
                results[position] = await work(item)
            except Exception as error:
                failures.append(error)

    async with asyncio.TaskGroup() as group:
        for _ in range(min(at_once, len(items))):
            group.create_task(drain())
    if failures:
        raise failures[0]
    return [results[position] for position in range(len(items))]


async def together(*calls: Callable[[], Awaitable[Any]]) -> list[Any]:
    """Like `concurrently`, for a few calls that have nothing in common."""
    return await concurrently(lambda call: call(), calls)
