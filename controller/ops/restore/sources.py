"""Finds snapshots, among the user's files and the controller's Secrets, and reads one whole."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from controller.engine.snapshots import collect, in_secrets
from controller.engine.snapshots.format import (
    OF_CLUSTER,
    ClusterIdentity,
    Header,
    Saved,
    SnapshotError,
)
from controller.kube import clock
from controller.kube.client import Client
from controller.kube.errors import KubeError
from controller.kube.objects import GroupKind
from controller.ops.snapshots import files, merging


class Source(NamedTuple):
    saved_at: float
    target: str
    place: Path | in_secrets.StoredSnapshot

    @property
    def origin(self) -> str:
        place = self.place
        return str(place) if isinstance(place, Path) else f"policy {', '.join(place.policies)}"


@dataclass
class Snapshot:
    source: Source
    kinds: dict[str, list[str]] = field(default_factory=dict)
    objects: dict[object, Saved] = field(default_factory=dict)
    """One for each cluster and name."""

    def add(self, header: Header, objects: Iterable[Saved]) -> None:
        """An object may have been saved more than once. Give the older copies first."""
        self.kinds |= header.kinds
        for each in objects:
            key = each.meta.annotations.get(OF_CLUSTER), each.ref
            if key not in self.objects or _is_better(each, self.objects[key]):
                self.objects[key] = each

    def has(self, kind: str, namespace: str, name: str) -> bool:
        kinds = _kinds_called(kind, self.kinds)
        return any(
            (each.ref.group_kind in kinds and each.ref.key in ((namespace, name), ("", name)))
            for each in self.objects.values()
        )


def _is_better(later: Saved, earlier: Saved) -> bool:
    """A namesake with another UID only appeared because the original was being deleted."""
    return later.meta.uid == earlier.meta.uid and merging.is_better(later, earlier)


def _kinds_called(word: str, kinds: dict[str, list[str]]) -> set[GroupKind]:
    """Discovery cannot tell, because a kind's CRD may be among what was deleted."""
    name, _, qualifier = word.lower().partition(".")
    named = (GroupKind(*reversed(k.partition(".")[::2])) for k in kinds if name in kinds[k])
    return {k for k in named if qualifier in ("", k.group) or qualifier.endswith(f".{k.group}")}


class Sources:
    """The snapshots of one cluster. Its methods raise `SnapshotError` or `KubeError`."""

    def __init__(self, client: Client, namespace: str) -> None:
        self.notes: list[str] = []
        self._client, self._namespace = client, namespace
        self._cluster = ClusterIdentity("")
        self._damaged: list[tuple[float, SnapshotError]] = []

    async def all(self) -> list[Source]:
        """Newest first. What cannot be read becomes a note."""
        self._cluster = await collect.identify(self._client)
        found, elsewhere = [], 0
        for path, header in files.headers():
            if isinstance(header, SnapshotError):
                self.notes.append(f"A file is left out: {header}.")
                with suppress(OSError):
                    self._damaged.append((path.stat().st_mtime, header))
            elif header.cluster.is_same(self._cluster):
                found.append(_file(path, header))
            else:
                elsewhere += 1
        if elsewhere:
            self.notes.append(f"Snapshots of other clusters are left out: {elsewhere:,}.")
        try:
            stored = await in_secrets.stored(self._client, self._namespace)
            found += (Source(each.saved_at, each.subject, each) for each in stored)
        except KubeError as error:
            self.notes.append(f"The snapshots of policies are left out: {error}.")
        return sorted(found, key=lambda each: each.saved_at, reverse=True)

    async def from_file(self, path: Path) -> Snapshot:
        self._cluster = await collect.identify(self._client)
        with files.reading(path) as (header, _):
            return await self._read(_file(path, header))

    async def last(self) -> Snapshot:
        sources = await self.all()
        for saved_at, error in self._damaged:
            if not sources or saved_at > sources[0].saved_at:
                raise error  # An older snapshot is not what the user has asked for.
        if not sources:
            raise self._none("There is no snapshot of this cluster")
        return await self._whole(await self._read(sources[0]), sources)

    async def holding(self, kind: str, namespace: str, name: str) -> Snapshot:
        """The newest snapshot that has the object."""
        sources = await self.all()
        for source in sources:
            notes = len(self.notes)
            try:
                snapshot = await self._read(source)
            except SnapshotError as error:
                if source.target.endswith((f" {name}", f" {namespace}/{name}")):
                    raise
                self.notes.append(f"A newer snapshot is left out: {error}.")
                continue
            if snapshot.has(kind, namespace, name):
                return await self._whole(snapshot, sources)
            del self.notes[notes:]
        raise self._none(f"No snapshot has {kind} {name}, in namespace {namespace} or in none")

    def _none(self, what: str) -> SnapshotError:
        hint = "`teardown restore` lists them, and -f reads one that was saved with --snapshot FILE"
        return SnapshotError(" ".join([f"{what}; {hint}.", *self.notes]))

    async def _whole(self, snapshot: Snapshot, sources: list[Source]) -> Snapshot:
        """A command's snapshot and those of the policies that it set off are one deletion."""
        if not isinstance(stored := snapshot.source.place, Path):
            older = (each for each in sources if each.saved_at < snapshot.source.saved_at)
            file = next((each for each in older if isinstance(each.place, Path)), None)
            try:
                of_command = file and await self._read(file)
            except SnapshotError:
                return snapshot
            if not of_command or stored.subject_uid not in _uids(of_command):
                return snapshot
            snapshot = of_command
        uids = _uids(snapshot)
        for each in reversed(sources):
            if not isinstance(each.place, Path) and each.place.subject_uid in uids:
                await self._read(each, snapshot)
        return snapshot

    async def _read(self, source: Source, into: Snapshot | None = None) -> Snapshot:
        snapshot = into or Snapshot(source)
        if isinstance(source.place, Path):
            with files.reading(source.place) as (header, objects):
                self._check_cluster(header, source.origin)
                snapshot.add(header, objects)
            return snapshot
        for header, batch in await source.place.read(self._client, self.notes):
            if self._cluster.uid:  # The controller knows the server by another address.
                self._check_cluster(header, f"the snapshot of {source.target}")
            snapshot.add(header, batch)
        return snapshot

    def _check_cluster(self, header: Header, name: str) -> None:
        if not header.cluster.is_same(self._cluster):
            raise SnapshotError(
                f"cannot use {name}, because it is from another cluster, which was at "
                f"{header.cluster.server}; choose that one with --context"
            )


def _file(path: Path, header: Header) -> Source:
    return Source(clock.moment(header.saved_at) or 0, header.target, path)


def _uids(snapshot: Snapshot) -> set[str]:
    return {each.meta.uid for each in snapshot.objects.values()}
