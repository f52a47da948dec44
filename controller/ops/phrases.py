"""Pieces of text that the commands' messages share."""

import shlex
import time

from controller.graph import locks
from controller.kube.item import Item
from controller.kube.objects import Key, Resource

_UNITS = ((86400, "d"), (3600, "h"), (60, "m"))


def command_line(start: str, resource: Resource | str, key: Key, *more: str) -> str:
    """A command about one object, quoted so that it can be pasted into a shell."""
    namespace, name = key
    flags = [*(("-n", namespace) if namespace else ()), *more]
    words = [*flags, "--", name] if name.startswith("-") else [name, *flags]
    return f"{start} {shlex.join([str(resource), *words])}"


def command(start: str, resource: Resource | str, key: Key, *more: str) -> str:
    """`command_line` in backticks, for use in a sentence."""
    return f"`{command_line(start, resource, key, *more)}`"


def unlock_command(item: Item) -> str:
    """The command that lifts an object's own protection, or else the first lock that it holds."""
    below = () if locks.is_protected(item.meta) else locks.recorded_on(item.meta).values()
    lock = next(iter(below), locks.Lock.of(item.resource, item.meta))
    return command("teardown unprotect", lock.resource, lock.key)


def age(since: float) -> str:
    """The time since a moment, as kubectl's AGE column shows it."""
    seconds = max(int(time.time() - since), 0)
    for size, unit in _UNITS:
        if seconds >= 2 * size:
            return f"{seconds // size}{unit}"
    return f"{seconds}s"


def count(number: int, noun: str) -> str:
    """Such as `1 Pod` or `1,200 Pods`."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
