"""What a `patch` step makes of a document, and the smallest request that gets it there.

No input is changed, finalizers and identity cannot be, and no message quotes the document.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from controller.kube.objects import Json
from controller.policy.changes.pointer import ABSENT, Path, resolve, spell

_FINALIZERS = "a finalizer is for its owner to remove"
_IDENTITY = "this field identifies the object"
_SERVERS = "the server maintains it"
_PROTECTED: dict[Path, str] = {
    ("metadata", "finalizers"): _FINALIZERS,
    ("spec", "finalizers"): _FINALIZERS,  # where a Namespace has its own
    ("apiVersion",): _IDENTITY,
    ("kind",): _IDENTITY,
    ("metadata", "name"): _IDENTITY,
    ("metadata", "namespace"): _IDENTITY,
    ("metadata", "uid"): _IDENTITY,
    ("metadata", "resourceVersion"): _SERVERS,
    ("metadata", "generation"): _SERVERS,
    ("metadata", "creationTimestamp"): _SERVERS,
    ("metadata", "deletionTimestamp"): _SERVERS,
    ("metadata", "deletionGracePeriodSeconds"): _SERVERS,
    ("metadata", "managedFields"): _SERVERS,
}


class PatchError(ValueError):
    """The patch may not, or cannot, be applied to this document."""


class FieldRemoval(NamedTuple):
    path: Path
    where: Callable[[Any, str | int], bool] | None = None
    """Picks what to drop from the list or map at `path`, given an item and its index or key."""


def forbidden(path: Sequence[str]) -> str | None:
    """Why the value at `path` may not be removed or replaced, if it may not."""
    path = tuple(path)
    if path in ((), ("metadata",)):
        whole = spell(path) or "the object"
        return f"{whole} cannot be changed as a whole: name a field inside it"
    for protected in (path[:1], path[:2]):
        if reason := _PROTECTED.get(protected):
            return f"{spell(protected)} cannot be changed: {reason}"
    return None


def forbidden_in_merge(merge: Json | None) -> str | None:
    """Why a merge patch may not be applied to anything, if it may not."""
    if merge and not isinstance(merge.get("metadata", {}), dict):
        return forbidden(("metadata",))
    return next(
        (forbidden(path) for path in _PROTECTED if resolve(merge, path) is not ABSENT), None
    )


def refuse_protected_changes(before: Json, after: Json) -> None:
    for path in _PROTECTED:
        if not same(resolve(before, path), resolve(after, path)):
            raise PatchError(forbidden(path))


def same(left: Any, right: Any) -> bool:
    """Equality as JSON has it: Python's would take `true` for 1."""
    if isinstance(left, dict) and isinstance(right, dict):
        return left.keys() == right.keys() and all(same(left[key], right[key]) for key in left)
    if isinstance(left, list) and isinstance(right, list):
        return len(left) == len(right) and all(map(same, left, right))
    return isinstance(left, bool) == isinstance(right, bool) and bool(left == right)


def copied(value: Any) -> Any:
    """A deep copy in which no two places share a value, as YAML anchors make them do."""
    if isinstance(value, dict):
        return {key: copied(item) for key, item in value.items()}
    if isinstance(value, list):
        return [copied(item) for item in value]
    return value


def patched(document: Json, merge: Json | None, removals: Sequence[FieldRemoval]) -> Json:
    """The document after a merge patch (RFC 7386) and then the removals.

    A missing path is done. So, unlike in the RFC, nulls alone never create or replace a parent.
    """
    result: Json = copied(document)
    _merge(result, merge or {})
    for removal in removals:
        _remove(result, removal)
    refuse_protected_changes(document, result)
    return result


def _merge(target: Json, patch: Json) -> None:
    for key, value in patch.items():
        if value is None:
            target.pop(key, None)
        elif not isinstance(value, dict):
            target[key] = copied(value)
        elif isinstance(target.get(key), dict):
            _merge(target[key], value)
        else:
            created: Json = {}
            _merge(created, value)
            if created or not value:
                target[key] = created


def _remove(document: Json, removal: FieldRemoval) -> None:
    path, where = removal
    if not path:
        raise PatchError(forbidden(path))
    if where is None:
        parent = resolve(document, path[:-1])
        if isinstance(parent, list):
            raise PatchError(
                f"{spell(path)} names a list element by position, which the next element would "
                f"then take: use the path {spell(path[:-1])} with `where` to pick the element"
            )
        if isinstance(parent, dict):
            parent.pop(path[-1], None)
        return
    found = resolve(document, path)
    if isinstance(found, list):
        found[:] = [item for index, item in enumerate(found) if not where(item, index)]
    elif isinstance(found, dict):
        for key in [key for key, item in found.items() if where(item, key)]:
            del found[key]
    elif found is not ABSENT and found is not None:
        raise PatchError(
            f"{spell(path)} is neither a list nor a map, so `where` has nothing to pick from: "
            "correct the path, or leave out `where` to remove the field"
        )


def difference(before: Json, after: Json) -> Json:
    """The smallest merge patch between two documents; empty if they are the same.

    A merge patch cannot set a field to null, and `patched` never does. `operations` can.
    """
    patch: Json = {key: None for key in before if key not in after}
    for key, value in after.items():
        old = before.get(key, ABSENT)
        if isinstance(old, dict) and isinstance(value, dict):
            if inner := difference(old, value):
                patch[key] = inner
        elif not same(old, value):
            patch[key] = value
    return patch


def operations(before: Json, after: Json, path: Path = ()) -> list[Json]:
    """The same difference as a JSON patch (RFC 6902). Lists are replaced whole."""
    patch: list[Json] = [
        {"op": "remove", "path": spell((*path, key))} for key in before if key not in after
    ]
    for key, value in after.items():
        old = before.get(key, ABSENT)
        if isinstance(old, dict) and isinstance(value, dict):
            patch += operations(old, value, (*path, key))
        elif not same(old, value):
            patch.append({"op": "add", "path": spell((*path, key)), "value": value})
    return patch
