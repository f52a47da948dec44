"""Adds objects that have just been read to a snapshot file, which keeps one copy of each UID."""

import os
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import ExitStack
from functools import cache
from pathlib import Path
from typing import IO, NamedTuple

from msgspec.structs import replace

from controller.api import names
from controller.engine.snapshots import format as snapshot
from controller.engine.snapshots.format import Header, Saved
from controller.graph.relations import helm, ownership
from controller.kube.objects import ObjectRef, is_later_version
from controller.ops.snapshots import files


class FreshCopies:
    """Objects that wait to be merged. They are in a temporary file, so memory stays small."""

    def __init__(self, spool: IO[bytes]) -> None:
        self.versions: dict[str, str] = {}
        """The resourceVersion of each, by UID."""
        self.uncontrolled: dict[ObjectRef, str] = {}
        """The UID of each that has no controller."""
        self._spool = spool
        self._places: dict[str, tuple[int, int]] = {}

    def add(self, raw: bytes) -> None:
        _, ref, meta, *_ = snapshot.parse_object(raw)
        self.versions[meta.uid] = meta.resource_version
        if not ownership.controller_of(meta):
            self.uncontrolled[ref] = meta.uid
        self._places[meta.uid] = self._spool.seek(0, os.SEEK_END), len(raw)
        self._spool.write(raw)

    def read(self, uid: str) -> bytes:
        offset, size = self._places[uid]
        self._spool.seek(offset)
        return self._spool.read(size)


class RunProgress(NamedTuple):
    """How far one run is, by the UIDs of the objects that it has saved."""

    begun: Collection[str]
    pending: Collection[str]
    is_whole_plan: bool
    """Whether this is the first save of a `delete`, which has all that it found."""


_NO_RUN = RunProgress((), (), is_whole_plan=False)


def write(
    path: Path,
    header: Header,
    fresh: FreshCopies,
    earlier: Path | None,
    left_out: Collection[str],
    run: RunProgress = _NO_RUN,
) -> None:
    """`path` gets the fresh copies, and all objects of `earlier` but the UIDs in `left_out`."""
    with ExitStack() as stack:
        saved: Iterable[Saved] = ()
        pending, dropped = set(run.pending), set[str]()

        @cache
        def begun() -> set[str]:
            return _uids_in(earlier).difference(pending, dropped, left_out) if earlier else set()

        if earlier:
            new = pending - _uids_in(earlier) if run.is_whole_plan else set()
            first, objects = stack.enter_context(files.reading(earlier))
            pending, dropped = _still_pending(first, run, new)
            header.kinds.update(first.kinds)
            saved = (each for each in objects if each.meta.uid not in left_out)
        encoder = snapshot.Encoder(
            replace(header, pending=sorted(pending), dropped=sorted(dropped))
        )
        with files.writing(path) as stream:
            stream.writelines(map(encoder.add, _merged(saved, fresh, begun)))
            stream.write(encoder.finish())


def _uids_in(path: Path) -> set[str]:
    with files.reading(path) as (_, objects):
        return {each.meta.uid for each in objects}


def _still_pending(earlier: Header, run: RunProgress, new: set[str]) -> tuple[set[str], set[str]]:
    """An object is pending or dropped until any run begins to delete it, and never after that."""
    before = {*earlier.pending, *earlier.dropped}.difference(run.begun)
    missing = before if run.is_whole_plan else before.intersection(earlier.dropped)
    dropped = missing.difference(run.pending)
    return (before - dropped) | new, dropped


def _merged(
    saved: Iterable[Saved], fresh: FreshCopies, begun: Callable[[], set[str]]
) -> Iterator[bytes]:
    """Each object keeps its place, because `restore` prefers the first of two with one name."""
    unused = dict(fresh.versions)
    for each in saved:
        if unused.pop(each.meta.uid, None) is not None:
            copy = snapshot.parse_object(fresh.read(each.meta.uid))
            yield (_keeping_owners(copy, each, begun) if is_better(copy, each) else each).raw
        else:
            yield each.raw
    yield from map(fresh.read, unused)


def _keeping_owners(copy: Saved, saved: Saved, begun: Callable[[], set[str]]) -> Saved:
    """When one of several owners goes, the garbage collector takes its reference off the object.
    That is no edit. `begun` gives the UIDs of the objects that this deletion has reached."""
    now = {each.uid: each for each in ownership.references(copy.meta)}
    has_controller = ownership.controller_of(copy.meta)
    references = [
        now.pop(each.uid, each)
        for each in ownership.references(saved.meta)
        if each.uid in now or (each.uid in begun() and not (each.controller and has_controller))
    ]
    references += now.values()
    is_unchanged = len(references) == len(ownership.references(copy.meta))
    return copy if is_unchanged else copy.with_owners(references)


def is_better(copy: Saved, saved: Saved) -> bool:
    """Whether a copy of the same object should replace the saved one.

    The latest state wins, except for what is left of an object once its deletion has begun.
    """
    if copy.lacks_values != saved.lacks_values:
        return saved.lacks_values
    if names.is_ending(copy.meta) or helm.is_uninstalling(copy.ref.group_kind, copy.meta):
        return False
    return not is_later_version(saved.meta.resource_version, copy.meta.resource_version)


def created_again(earlier: Path, fresh: FreshCopies) -> set[str]:
    """The UIDs of the saved objects that somebody has put back, and of all that those owned.

    What a controller has made again does not count: it may be only an empty stand-in.
    """
    found: list[str] = []
    owned: defaultdict[str, list[str]] = defaultdict(list)
    with files.reading(earlier) as (_, objects):
        for each in objects:
            if fresh.uncontrolled.get(each.ref, each.meta.uid) != each.meta.uid:
                found.append(each.meta.uid)
            for owner in ownership.owner_uids(each.meta):
                owned[owner].append(each.meta.uid)
    for uid in found:
        found += owned.pop(uid, ())
    return set(found)
