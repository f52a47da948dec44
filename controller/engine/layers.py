"""Deletes layer after layer, for `delete` steps and for the command.

No DELETE is sent before its object has been checked and saved, and no layer is begun before the
one ahead of it has gone. The command waits for that. A step stops instead, and plans again when its
cache shows a change.
"""

from collections.abc import Awaitable, Callable, Iterable, Sequence
from typing import TypeVar

T = TypeVar("T")


async def delete_layers(
    layers: Iterable[Sequence[T]],
    *,
    due: Callable[[Sequence[T]], Sequence[T]],
    check_and_save: Callable[[Sequence[T]], Awaitable[None]],
    send: Callable[[Sequence[T]], Awaitable[None]],
    has_gone: Callable[[Sequence[T]], Awaitable[bool]],
) -> None:
    """`due` picks the objects of a layer that need a DELETE. Any callback may raise, to stop."""
    for layer in layers:
        if objects := due(layer):
            await check_and_save(objects)
            await send(objects)
        if not await has_gone(layer):
            return
