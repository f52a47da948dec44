"""Carries the difference between two documents over to a third, in which others may have written.

Doing so twice changes nothing more, so it is safe when nobody knows whether it has been done.
"""

from collections import Counter
from collections.abc import Collection
from typing import Any

from controller.kube.objects import Json
from controller.policy.changes.edits import covers, to_text
from controller.policy.changes.patching import same
from controller.policy.changes.pointer import ABSENT, Path


def trimmed(before: Json, after: Json) -> tuple[Json, Json]:
    """Both documents without the fields on which they agree."""
    old, new = dict(before), dict(after)
    for key in before.keys() & after.keys():
        if same(before[key], after[key]):
            del old[key], new[key]
        elif isinstance(before[key], dict) and isinstance(after[key], dict):
            old[key], new[key] = trimmed(before[key], after[key])
    return old, new


def carried_over(
    before: Json, after: Json, live: Json, whole: Collection[Path]
) -> tuple[Json, list[Path]]:
    """The result, and the fields left alone as someone else's. Those in `whole` are not merged."""
    conflicts: list[Path] = []

    def merge(old: Any, new: Any, found: Any, path: Path) -> Any:
        if same(found, old):
            return new
        if same(old, new) or same(found, new):
            return found
        for shape in () if path in whole else (dict, list):
            concerned = isinstance(old, shape) or isinstance(new, shape)
            if concerned and (isinstance(found, shape) or found is ABSENT):
                sides: list[Any] = [
                    v if isinstance(v, shape) else shape() for v in (old, new, found)
                ]
                inside = (
                    maps(sides[0], sides[1], sides[2], path) if shape is dict else _lists(*sides)
                )
                if not inside and found is ABSENT:
                    return ABSENT
                return inside if inside or isinstance(new, shape) else new
        if not covers(found, new):
            conflicts.append(path)
        return found

    def maps(old: Json, new: Json, found: Json, path: Path) -> Json:
        result = dict(found)
        for key in {**old, **new}:
            sides = old.get(key, ABSENT), new.get(key, ABSENT), found.get(key, ABSENT)
            result[key] = merge(*sides, (*path, key))
        return {key: value for key, value in result.items() if value is not ABSENT}

    return maps(before, after, live, ()), conflicts


def _lists(old: list[Any], new: list[Any], found: list[Any]) -> list[Any]:
    """Items are known by their content, so a list may have been reordered."""
    had, wanted, has = (Counter(map(to_text, items)) for items in (old, new, found))
    # With another count than at first, either the item has been removed or a twin has been added.
    surplus = Counter(
        {text: count for text, count in (had - wanted).items() if has[text] == had[text]}
    )
    result = []
    for item in reversed(found):
        surplus[text := to_text(item)] -= 1
        if surplus[text] < 0:
            result.append(item)
    result.reverse()
    for item in new:
        if to_text(item) not in had and not any(covers(other, item) for other in result):
            result.append(item)
    return result
