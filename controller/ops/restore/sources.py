"""Finds snapshots, among the user's files and the controller's Secrets, and reads one whole."""

import math
from collections.abc import Collection, Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from controller.api import names
from controller.engine.history.reader import EVERY_KIND
from controller.engine.snapshots import collect, in_secrets, in_trash
from controller.engine.snapshots.format import (
    OF_CLUSTER,
    ClusterIdentity,
    Header,
    Saved,
    SnapshotError,
)
from controller.graph.kinds import is_builtin
from controller.graph.relations import helm
from controller.graph.relations.containment import is_container
from controller.kube import clock, editing
from controller.kube.client import Client
from controller.kube.errors import KubeError
from controller.kube.item import Item
from controller.kube.objects import STATEFUL_SET, GroupKind, Resource
from controller.ops.snapshots import files, merging

# An older snapshot of an object that is being deleted is from a deletion that was given up.
SAME_DELETION_SECONDS = 3600
_NOT_FOR_THE_ACCOUNT = "the policy's serviceAccount could not read them outside its namespaces"


class Source(NamedTuple):
    """One deletion, and where its objects are."""

    saved_at: float | None
    """For the server's history: when the deletion began, if that is known."""
    target: str
    place: Path | in_secrets.StoredSnapshot | in_trash.TrashedDeletion | None
    """None stands for the server's history."""
    deleted_uid: str = ""
    """Empty for a command's or a policy's snapshot. Otherwise, what somebody deleted."""
    deleted_at: float | None = None
    """For the trash, or a copy from the history: about when that was, if it is known."""

    @property
    def origin(self) -> str:
        place = self.place
        if place is None:
            return "the server's history"
        if isinstance(place, in_trash.TrashedDeletion):
            return "the trash"
        return str(place) if isinstance(place, Path) else f"policy {', '.join(place.policies)}"


class Wanted(NamedTuple):
    """An object as the user has named it."""

    kind: str
    namespace: str
    """It means nothing for a cluster-scoped kind."""
    name: str
    uid: str = ""

    @classmethod
    def of(cls, saved: Saved) -> "Wanted":
        return cls(str(saved.ref.group_kind), *saved.ref.key, saved.meta.uid)

    def is_of(self, kind: GroupKind, names: Collection[str]) -> bool:
        name, _, qualifier = self.kind.lower().partition(".")
        return name in names and (
            qualifier in ("", kind.group) or qualifier.endswith(f".{kind.group}")
        )

    def __str__(self) -> str:
        return f"{self.kind} {self.name}" + (f" with the UID {self.uid}" if self.uid else "")


@dataclass
class Snapshot:
    sources: list[Source]
    kinds: dict[str, list[str]] = field(default_factory=dict)
    objects: dict[object, Saved] = field(default_factory=dict)
    """One for each cluster and name."""
    namesakes: dict[str, Saved] = field(default_factory=dict)
    """By UID, those that lost their place in `objects` to another of the same name."""
    went_with: dict[str, set[str]] = field(default_factory=dict)
    """By UID, what is known to have been deleted because of an object, whatever their relation."""
    unseen: dict[str, dict[str, str]] = field(default_factory=dict)
    """By UID, the kinds that may have gone with an object and were not read, with the causes."""
    copies: list[Path] = field(default_factory=list)
    """The files in which its part from the history has been saved."""
    reread: list[Wanted] = field(default_factory=list)
    """What to look for in the history again, when it can show more."""
    pending: set[str] = field(default_factory=set)
    dropped: set[str] = field(default_factory=set)
    """As in a `Header`: the UIDs of the objects that a command saved, and did not delete."""

    @property
    def unreached(self) -> set[str]:
        return self.pending | self.dropped

    def add(self, objects: Iterable[Saved]) -> None:
        """Of two objects with one name the first stays, since the second may have appeared only
        because that was being deleted. The exception is if a command deleted only the second."""
        for each in objects:
            first = self.objects.get(key := _key(each))
            if not first:
                self.objects[key] = each
            elif first.meta.uid == each.meta.uid:
                self.objects[key] = each if _is_better(each, first) else first
            elif first.meta.uid in self.dropped and each.meta.uid not in self.unreached:
                self.objects[key], self.namesakes[first.meta.uid] = each, first
            else:
                self.namesakes[each.meta.uid] = each

    def prefer(self, uid: str) -> None:
        """Of the objects that have its name, only the one with this UID is to be restored."""
        if chosen := self.namesakes.pop(uid, None):
            self.objects[_key(chosen)] = chosen

    def merge(self, other: "Snapshot") -> None:
        self.sources += (each for each in other.sources if each not in self.sources)
        self.kinds |= other.kinds
        if self.unreached or other.unreached:
            deleted = (_uids(self) - self.unreached) | (_uids(other) - other.unreached)
            self.pending = (self.pending | other.pending) - deleted
            self.dropped = (self.dropped | other.dropped) - deleted
        self.add(other.objects.values())
        for uid, others in other.went_with.items():
            self.went_with.setdefault(uid, set()).update(others)
        self.unseen = other.unseen | self.unseen
        self.reread += other.reread
        self.copies += other.copies

    def note_late_start(self) -> None:
        """A Namespace or CRD that was saved only once it was terminating had been losing its
        objects before. The history and the trash say for themselves what they lack."""
        if any(each.deleted_uid for each in self.sources):
            return
        for each in self.objects.values():
            if each.meta.terminating and is_container(Item(self.resource(each), each.meta)):
                cause = f"{each.ref} was already being deleted when the snapshot was saved"
                self.unseen.setdefault(each.meta.uid, {})[EVERY_KIND] = cause

    def find(self, wanted: Wanted) -> list[Saved]:
        """Discovery cannot tell the kind, because its CRD may be among what was deleted."""
        return [
            each
            for each in self.objects.values()
            if each.ref.key in ((wanted.namespace, wanted.name), ("", wanted.name))
            and wanted.is_of(each.ref.group_kind, self.kinds.get(str(each.ref.group_kind), ()))
        ]

    def resource(self, saved: Saved) -> Resource:
        """The object's kind, as far as the snapshot knows it."""
        ref, version = saved.ref, saved.api_version.rpartition("/")[2]
        plural = next(iter(self.kinds.get(str(ref.group_kind), ())), "")
        return Resource(ref.group, version, ref.kind, plural, bool(ref.namespace))


def _key(saved: Saved) -> object:
    return saved.meta.annotations.get(OF_CLUSTER), saved.ref


def _is_better(later: Saved, earlier: Saved) -> bool:
    """Of two copies of one object."""
    is_intact = not (names.is_ending(later.meta) or later.lacks_values)
    if is_intact and names.is_ending(earlier.meta):
        # A deletion adds one to the generation. A copy from further back lacks edits.
        return later.meta.generation + 1 >= earlier.meta.generation
    return merging.is_better(later, earlier)


class Sources:
    """The saved snapshots of one cluster. Its methods raise `SnapshotError` or `KubeError`."""

    def __init__(self, client: Client, namespace: str) -> None:
        self.notes: list[str] = []
        self.trash_gaps: list[in_trash.TrashGap] = []
        """`all` fills it."""
        self._client, self._namespace = client, namespace
        self.cluster = ClusterIdentity("")
        self._listed: list[Source] | None = None
        self._damaged: list[tuple[float, SnapshotError]] = []

    async def all(self) -> list[Source]:
        """Newest first. What cannot be read becomes a note."""
        if self._listed is None:
            self._listed = await self._list()
        return self._listed

    async def _list(self) -> list[Source]:
        self.cluster = await collect.identify(self._client)
        found, elsewhere = [], 0
        for path, header in files.headers():
            if isinstance(header, SnapshotError):
                self.notes.append(f"A file is left out: {header}.")
                with suppress(OSError):
                    self._damaged.append((path.stat().st_mtime, header))
            elif header.cluster.is_same(self.cluster):
                found.append(_file(path, header))
            else:
                elsewhere += 1
        if elsewhere:
            self.notes.append(f"Snapshots of other clusters are left out: {elsewhere:,}.")
        try:
            stored = await in_secrets.stored(self._client, self._namespace)
            found += (Source(each.saved_at, each.subject, each) for each in stored)
            trashed, self.trash_gaps = await in_trash.trashed(
                self._client, self._namespace, self.notes
            )
            found += (Source(e.saved_at, e.target, e, e.uid, e.saved_at) for e in trashed)
        except KubeError as error:
            self.notes.append(f"The snapshots of policies and the trash are left out: {error}.")
        return sorted(found, key=lambda each: each.saved_at or 0, reverse=True)

    async def from_file(self, path: Path) -> Snapshot:
        self.cluster = await collect.identify(self._client)
        return self._read_file(path)

    async def last(self) -> Snapshot:
        sources = [each for each in await self.all() if not each.deleted_uid]
        for saved_at, error in self._damaged:
            if not sources or saved_at > (sources[0].saved_at or 0):
                raise error  # An older snapshot is not what the user has asked for.
        if not sources:
            what = (
                "No command or policy has saved a snapshot of this cluster. `teardown restore "
                "--recent` finds what other tools have deleted, and -f reads a file that was saved "
                "with --snapshot FILE."
            )
            raise SnapshotError(" ".join([what, *self.notes]))
        return await self.whole(await self.read(sources[0]))

    async def holding(self, wanted: Collection[Wanted]) -> list[Snapshot]:
        """The snapshots that have any of these objects, newest first.

        The cluster may store thousands, so once each object is found, only those are read whose
        subject has one of the names.
        """
        found, missing = [], set(wanted)
        endings = tuple(f"{mark}{each.name}" for each in wanted for mark in " /")
        for source in await self.all():
            is_about_it, notes = source.target.endswith(endings), len(self.notes)
            if not (missing or is_about_it or isinstance(source.place, Path)):
                continue
            if isinstance(place := source.place, in_trash.TrashedDeletion) and not (
                is_about_it or any(place.may_have_more_in(each.namespace) for each in missing)
            ):
                continue
            try:
                snapshot = await self.read(source)
            except SnapshotError as error:
                if is_about_it and missing:
                    raise
                self.notes.append(f"A snapshot is left out: {error}.")
                continue
            for each in wanted:
                snapshot.prefer(each.uid)
            if held := {each: saved for each in wanted if (saved := snapshot.find(each))}:
                found.append(snapshot)
                missing -= {w for w in held if any(w.uid in ("", s.meta.uid) for s in held[w])}
            else:
                del self.notes[notes:]
        return found

    async def whole(self, snapshot: Snapshot) -> Snapshot:
        """A command's snapshot, those of the policies that it set off, and that of a `fix` which
        ended its wait, are one deletion."""
        sources, first = [s for s in await self.all() if not s.deleted_uid], snapshot.sources[0]
        if isinstance(stored := first.place, in_secrets.StoredSnapshot):
            older = sources[sources.index(first) :]
            file = next((each for each in older if isinstance(each.place, Path)), None)
            try:
                of_command = file and await self.read(file)
            except SnapshotError:
                return snapshot
            if not of_command or stored.subject_uid not in _uids(of_command):
                return snapshot
            snapshot = of_command
        else:
            await self._add_held_deletions(snapshot, sources[sources.index(first) + 1 :])
        uids = _uids(snapshot)
        for each in reversed(sources):
            if isinstance(each.place, in_secrets.StoredSnapshot) and each.place.subject_uid in uids:
                snapshot.merge(await self.read(each))
        return snapshot

    async def _add_held_deletions(self, snapshot: Snapshot, older: Iterable[Source]) -> None:
        """Adds the snapshots of the commands that began to delete its terminating objects."""
        began = {
            each.meta.uid: clock.moment(each.meta.deletion_timestamp) or 0
            for each in snapshot.objects.values()
            if each.meta.terminating
        }
        since = min(began.values(), default=math.inf) - SAME_DELETION_SECONDS
        for source in older:
            if isinstance(source.place, Path) and (source.saved_at or 0) >= since:
                try:
                    earlier = await self.read(source)
                except SnapshotError as error:
                    self.notes.append(f"A snapshot is left out: {error}.")
                    continue
                if began.keys() & _uids(earlier):
                    snapshot.merge(earlier)

    async def read(self, source: Source) -> Snapshot:
        if isinstance(source.place, Path):
            return self._read_file(source.place)
        snapshot, root = Snapshot([source]), source.deleted_uid
        if isinstance(source.place, in_trash.TrashedDeletion):
            await self._read_trash(source.place, snapshot)
        elif source.place:
            root = source.place.subject_uid
            if unread := source.place.unread:
                snapshot.unseen[root] = dict.fromkeys(unread, _NOT_FOR_THE_ACCOUNT)
            for header, batch in await source.place.read(self._client, self.notes):
                if self.cluster.uid:  # The controller knows the server by another address.
                    self._check_cluster(header, f"the snapshot of {source.target}")
                snapshot.kinds |= header.kinds
                snapshot.add(batch)
        snapshot.went_with[root] = _uids(snapshot)
        return snapshot

    async def _read_trash(self, deletion: in_trash.TrashedDeletion, snapshot: Snapshot) -> None:
        unseen: dict[str, str] = {}
        root: Saved | None = None
        for header, objects in await deletion.read(self._client):
            if self.cluster.uid:
                self._check_cluster(header, f"the trash's copy of {deletion.target}")
            # After a restart, the controller may have seen only the end of a deletion.
            unseen |= {k: v for k, v in header.unseen.items() if k != EVERY_KIND or not root}
            snapshot.kinds |= header.kinds
            snapshot.add(objects)
            root = root or next((each for each in objects if each.meta.uid == deletion.uid), None)
        if "Refused" in deletion.outcomes:
            unseen[EVERY_KIND] = (
                "the trash had no room for a part of the deletion, or could not write it"
            )
        elif not root:
            unseen[EVERY_KIND] = "the beginning of the deletion is not in the trash"
        elif "Ended" not in deletion.outcomes:
            item = Item(snapshot.resource(root), root.meta)
            if not is_container(item):
                # Nothing marks the end of an owner's cascade or of an uninstall.
                takes_others = len(snapshot.objects) > 1 or _takes_others(item)
                if takes_others and any(map(deletion.may_reach_into, self.trash_gaps)):
                    unseen[EVERY_KIND] = "the trash has a gap at the time of the deletion"
            elif not await editing.same(self._client, item.resource, root.meta):
                unseen[EVERY_KIND] = "the trash has not seen the end of the deletion"
        snapshot.unseen = {deletion.uid: unseen}

    def _read_file(self, path: Path) -> Snapshot:
        """It opens the file only once, since that may be a pipe."""
        with files.reading(path) as (header, objects):
            self._check_cluster(header, str(path))
            snapshot = Snapshot([_file(path, header)], dict(header.kinds))
            snapshot.pending, snapshot.dropped = set(header.pending), set(header.dropped)
            snapshot.add(objects)
        named = (e.meta.uid for e in snapshot.objects.values() if e.ref.is_named_by(header.target))
        root = header.deleted_uid or next(named, "")
        snapshot.went_with[root] = _uids(snapshot)
        if header.deleted_uid or header.unseen:
            snapshot.unseen[root] = header.unseen
        return snapshot

    def _check_cluster(self, header: Header, name: str) -> None:
        if not header.cluster.is_same(self.cluster):
            raise SnapshotError(
                f"cannot use {name}, because it is from another cluster, which was at "
                f"{header.cluster.server}; choose that one with --context"
            )


def _takes_others(item: Item) -> bool:
    """What any other built-in kind owns is made again by its controller."""
    kind = item.resource.group_kind
    is_release = helm.release_stored_in(kind, item.meta) is not None
    return is_release or kind == STATEFUL_SET or not is_builtin(kind.group)


def _file(path: Path, header: Header) -> Source:
    saved_at, deleted_at = clock.moment(header.saved_at) or 0, clock.moment(header.deleted_at)
    return Source(saved_at, header.target, path, header.deleted_uid, deleted_at)


def _uids(snapshot: Snapshot) -> set[str]:
    return {each.meta.uid for each in snapshot.objects.values()}
