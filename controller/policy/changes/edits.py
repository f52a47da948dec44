"""One reversible edit of a document: making it, and taking it back if it still stands.

An `Edit` is stored in a tracker's status and must stay readable: fields may be added, with
defaults, but never renamed or given a new meaning. Values are stored as JSON text, which the
server neither prunes nor defaults, so null (`"null"`) and absent (no text) stay distinct.
"""

from collections.abc import Iterator, Sequence
from typing import Any, Literal

import msgspec
from msgspec.structs import replace

from controller.kube.objects import Json
from controller.policy.changes.patching import same
from controller.policy.changes.pointer import ABSENT, Path


class Edit(msgspec.Struct, rename="camel", omit_defaults=True, frozen=True):
    action: Literal["Set", "Delete", "Add", "EnsureMap"]
    path: Path
    """Keys of maps, never positions in lists. For `Add`, it names the list."""
    value: str | None = None
    """The value or item that was asked for."""
    stored: str | None = None
    """The same with the server's defaults, if it has any."""
    original: str | None = None
    """What the field held."""
    added: bool = False
    """Whether the item was added, rather than found there."""
    emptied: bool = False
    """Whether the deleted field was the last of its map, which the server may then drop."""
    created: int = 0
    """How many of the innermost maps and lists on the path were created for this edit."""
    replaced: str | None = None
    """What stood where the outermost of those now is."""
    defaults: str | None = None
    """What the server's defaults alone make of the outermost of those."""

    @property
    def container(self) -> Path:
        return self.path[:-1] if self.action in ("Set", "Delete") else self.path

    @property
    def outermost(self) -> Path:
        return self.container[: len(self.container) - self.created + 1]

    @property
    def written(self) -> Any:
        return from_text(self.stored or self.value)


def to_text(value: Any) -> str | None:
    return None if value is ABSENT else msgspec.json.encode(value, order="sorted").decode()


def from_text(text: str | None) -> Any:
    return ABSENT if text is None else msgspec.json.decode(text)


def field(document: Any, path: Path) -> Any:
    """Like `pointer.resolve`, but a key is never taken for a position in a list."""
    for key in path:
        document = document.get(key, ABSENT) if isinstance(document, dict) else ABSENT
    return document


def covers(found: Any, wanted: Any) -> bool:
    """Whether `found` is `wanted`, give or take fields that defaulting could have added."""
    if isinstance(found, dict) and isinstance(wanted, dict):
        return all(covers(found.get(key, ABSENT), value) for key, value in wanted.items())
    if isinstance(found, list) and isinstance(wanted, list):
        return len(found) == len(wanted) and all(map(covers, found, wanted))
    return same(found, wanted)


def edits_of_merge(merge: Json, path: Path = ()) -> Iterator[Edit]:
    for key, value in merge.items():
        if value is None:
            yield Edit("Delete", (*path, key))
        elif not isinstance(value, dict):
            yield Edit("Set", (*path, key), to_text(value))
        elif value:
            yield from edits_of_merge(value, (*path, key))
        else:
            yield Edit("EnsureMap", (*path, key))


def position(document: Json, edit: Edit) -> int | None:
    """Where an `Add`'s item is. One that it added counts only while it is exactly as stored."""
    items = field(document, edit.path)
    if not isinstance(items, list):
        return None
    matches, item = (same, edit.written) if edit.added else (covers, from_text(edit.value))
    return next((at for at in reversed(range(len(items))) if matches(items[at], item)), None)


def stands(document: Json, edit: Edit) -> bool:
    """Whether the document is still as the edit left it."""
    if edit.action == "Add":
        return position(document, edit) is not None
    found = field(document, edit.path)
    if edit.action == "EnsureMap":
        return isinstance(found, dict)
    if edit.action == "Delete" and edit.original is not None:
        return found is ABSENT and _has_room(document, edit)
    return same(found, edit.written)


def _has_room(document: Json, edit: Edit) -> bool:
    """Whether a deleted field can return without undoing someone's deletion of its parent."""
    parent = field(document, edit.container)
    if parent is ABSENT and (edit.emptied or edit.path[0] == "metadata"):
        parent = field(document, edit.container[:-1])
    return isinstance(parent, dict)


def make(document: Json, edit: Edit, following: Sequence[Any] = ()) -> Edit:
    """Makes the edit in place, and returns it with what is needed to take it back.

    An item goes to the end of its list, but ahead of those in `following`.
    """
    made = Edit(edit.action, edit.path, edit.value, edit.stored)
    if edit.action == "Delete":
        parent = field(document, edit.container)
        if not isinstance(parent, dict) or edit.path[-1] not in parent:
            return made
        original = parent.pop(edit.path[-1])
        return replace(made, original=to_text(original), emptied=not parent)

    container: Any = document
    for depth, key in enumerate(edit.container, start=1):
        shape = list if edit.action == "Add" and depth == len(edit.path) else dict
        if not isinstance(found := container.get(key, ABSENT), shape):
            if not made.created:
                made = replace(
                    made, created=len(edit.container) - depth + 1, replaced=to_text(found)
                )
            container[key] = shape()
        container = container[key]

    if edit.action == "Set":
        made = replace(made, original=to_text(container.get(edit.path[-1], ABSENT)))
        container[edit.path[-1]] = edit.written
    elif edit.action == "Add" and position(document, made) is None:
        at = len(container)
        for follower in reversed(following):
            if at and same(container[at - 1], follower):
                at -= 1
        container.insert(at, edit.written)
        made = replace(made, added=True)
    return made


def take_back(document: Json, edit: Edit) -> None:
    """Reverses an edit that `stands`, in place, but for the containers that it created."""
    if edit.action == "Add":
        if edit.added:
            del field(document, edit.path)[position(document, edit)]
    elif edit.action == "Set" or edit.original is not None:
        if field(document, edit.container) is ABSENT:
            _put(document, edit.container, {})
        _put(document, edit.path, from_text(edit.original))


def drop_containers(document: Json, edit: Edit) -> None:
    """Removes what was created for an edit, as far as nobody has put anything else in it."""
    if not edit.created:
        return
    for depth in range(len(edit.container), len(edit.outermost), -1):
        if field(document, edit.container[:depth]) in ({}, []):
            _put(document, edit.container[:depth], ABSENT)
    found = field(document, edit.outermost)
    if found in ({}, []) or (edit.defaults and same(found, from_text(edit.defaults))):
        _put(document, edit.outermost, from_text(edit.replaced))


def _put(document: Json, path: Path, value: Any) -> None:
    parent = field(document, path[:-1])
    if value is ABSENT:
        del parent[path[-1]]
    else:
        parent[path[-1]] = value
