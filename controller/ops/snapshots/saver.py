"""Saves what a command is about to delete. Call `prepare` before asking, and `save` after a yes.

All runs of one deletion add to one file, so that one `restore` brings everything back. A run reads
its objects first, and then holds a lock while it merges them into the file as it is by then. No
merge drops an object. If objects have been put back since an earlier run, their present state is
what counts, so the sum goes into a new file and the earlier one stays as it is.

The file also says which objects no run has begun to delete. If one of those is gone, somebody else
has deleted it, perhaps on purpose.
"""

import asyncio
import io
import tempfile
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from functools import partial
from pathlib import Path

import msgspec

from controller.api import names
from controller.engine.snapshots import collect
from controller.engine.snapshots.format import (
    ClusterIdentity,
    Header,
    Saved,
    SnapshotError,
    parse_object,
)
from controller.graph.kinds import METRICS_GROUPS
from controller.graph.order.ordering import Node
from controller.kube.client import Client
from controller.kube.concurrency import together
from controller.kube.errors import KubeError
from controller.kube.objects import CLAIM, NAMESPACE, VOLUME, is_later_version
from controller.ops.snapshots import files, merging
from controller.ops.snapshots.encryption import KEY_VARIABLE, SnapshotKey
from controller.policy.outcome import listing


class SecretValues(Enum):
    """How the values of Secrets, and of Helm's records, are saved."""

    ENCRYPTED = auto()
    IN_THE_CLEAR = auto()
    LEFT_OUT = auto()


@dataclass
class Saver:
    file: Path | None = None
    """By default, a new file in the default directory."""
    enabled: bool = True
    secrets: SecretValues = SecretValues.ENCRYPTED
    _key: SnapshotKey = field(default_factory=SnapshotKey)
    _written: Path | None = None
    """Further saves add to this file."""
    _header: Header | None = None
    _unseen: dict[str, str] = field(default_factory=dict)
    _versions: dict[str, str] = field(default_factory=dict)
    """By UID, the resourceVersion at which each object was last read and saved."""
    _waiting: dict[str, Node] = field(default_factory=dict)
    _pending: set[str] | None = None
    """The UIDs of the objects that this run has yet to begin deleting. None if it has no layers."""
    _turn: asyncio.Lock = field(default_factory=asyncio.Lock)

    def prepare(
        self,
        doomed: Sequence[Node],
        *,
        keeps_volumes: bool = False,
        unlisted_kinds: Sequence[str] = (),
        unlisted_containers: Sequence[tuple[Node, Sequence[str]]] = (),
    ) -> list[str]:
        """Sentences for the prompt: whether a snapshot is saved, and what it cannot bring back.

        Raises `SnapshotError` if the snapshot could not be saved, or would lack the contents of one
        of `unlisted_containers`, of which each comes with the kinds that cannot be listed.
        """
        if not self.enabled:
            return ["No snapshot is saved, so this cannot be undone."]
        for container, kinds in unlisted_containers:
            raise SnapshotError(
                f"cannot save all that is in {container.ref}, because these kinds cannot be "
                f"listed: {listing(kinds)}. {self._what_was_done()} To delete it "
                "anyway, name it on the command line, or pass --allow others or --no-snapshot"
            )
        self._check_writable()
        lost = []
        if secret := sorted(each.ref for each in doomed if self._omits_values(each)):
            lost.append(f"{listing(secret)} (because of --no-snapshot-secrets)")
        if not keeps_volumes and any(each.ref.group_kind in (CLAIM, VOLUME) for each in doomed):
            lost.append("the data on volumes that are not retained (pass --keep-volumes)")
        if any(each.ref.group_kind == NAMESPACE for each in doomed):
            unseen = (each for each in unlisted_kinds if each not in METRICS_GROUPS)
            self._unseen = dict.fromkeys(unseen, "the command that deleted it could not list them")
        if unlisted_kinds:
            lost.append("objects of the kinds that could not be listed")
        lost.append("anything outside this cluster")
        lines = [f"A snapshot is saved first. It cannot bring back: {'; '.join(lost)}."]
        if any(map(self._encrypts, doomed)):
            self._check_key()
            lines.append(f"Its Secrets are encrypted with {self._key}.")
        return lines

    def _check_writable(self) -> None:
        directory = self.file.resolve().parent if self.file else files.default_directory()
        try:
            if not self.file:
                directory.mkdir(0o700, parents=True, exist_ok=True)
            elif self.file.exists() and not self.file.is_file():
                raise self._failure(self.file, "that is not a regular file")
            files.check_writable(directory)
        except OSError as error:
            raise self._failure(self.file or directory, error.strerror) from None

    def _check_key(self) -> None:
        try:
            self._key.make_if_absent()
        except SnapshotError as error:
            raise SnapshotError(
                f"cannot encrypt the Secrets for the snapshot: {error}. {self._what_was_done()} "
                f"Set ${KEY_VARIABLE}, or pass --no-snapshot-secrets to lose their values"
            ) from None

    async def save(self, client: Client, target: str, doomed: Sequence[Node]) -> Path | None:
        """The file, if one was wanted. If it raises `SnapshotError`, nothing may be deleted."""
        await self.save_changed(client, target, doomed)
        return self._written

    def expect(self, uids: Iterable[str]) -> None:
        """Call it before the first `save`, and then `begin` before any of these is deleted."""
        self._pending = set(uids)

    async def begin(self, uids: Collection[str]) -> None:
        """Notes in the file that these are about to be deleted. Raises `SnapshotError`."""
        if not self._pending or self._pending.isdisjoint(uids):
            return
        async with self._turn:
            self._pending.difference_update(uids)
            if (path := self._written) and self._header:
                try:
                    with files.locked(path.parent):
                        self._merge(path, self._header, merging.FreshCopies(io.BytesIO()), path)
                except OSError as error:
                    raise self._failure(path, error.strerror) from None

    async def save_changed(
        self, client: Client, target: str, current: Sequence[Node]
    ) -> dict[str, str]:
        """Saves those that are new to this run, or have a later resourceVersion than was saved.

        Returns, by UID, the resourceVersion on which the DELETE of each must be conditional. One
        that turned out to be gone is left out. If nothing has changed, it does no I/O. Calls that
        are made at the same time share a write. Raises `SnapshotError`.
        """
        if not self.enabled:
            return {each.meta.uid: each.meta.resource_version for each in current}
        for meta in (each.meta for each in current):
            if names.is_ending(meta) and meta.uid in self._versions:
                # No copy of it would replace the saved one, so it is not read again.
                self._versions[meta.uid] = meta.resource_version
        if changed := {each.meta.uid: each for each in current if self._has_changed(each)}:
            self._waiting |= changed
            async with self._turn:
                if due := dict(self._waiting):
                    await self._save(client, target, due.values())
                self._waiting = {u: n for u, n in self._waiting.items() if due.get(u) is not n}
        uids = (each.meta.uid for each in current)
        return {uid: self._versions[uid] for uid in uids if uid in self._versions}

    def _has_changed(self, node: Node) -> bool:
        saved, seen = self._versions.get(node.meta.uid), node.meta.resource_version
        return saved is None or not (seen == saved or is_later_version(saved, seen))

    def _encrypts(self, node: Node | Saved) -> bool:
        return self.secrets == SecretValues.ENCRYPTED and collect.holds_secret_values(node)

    def _omits_values(self, node: Node) -> bool:
        return self.secrets == SecretValues.LEFT_OUT and collect.holds_secret_values(node)

    async def _save(self, client: Client, target: str, doomed: Collection[Node]) -> None:
        path = self._written or (self.file.resolve() if self.file else files.new_path(target))
        uids = {each.meta.uid for each in doomed}
        try:
            with tempfile.TemporaryFile(dir=path.parent) as spool:
                fresh = merging.FreshCopies(spool)
                cluster, _ = await together(
                    partial(self._identify, client),
                    partial(self._read, client, doomed, fresh),
                )
                with files.locked(path.parent):
                    header = Header.now(cluster, target, (each.resource for each in doomed))
                    self._header = msgspec.structs.replace(header, unseen=self._unseen)
                    self._written = self._write(path, self._header, uids, fresh)
        except OSError as error:
            raise self._failure(path, error.strerror) from None
        except (KubeError, SnapshotError) as error:
            raise self._failure(path, error) from None
        for uid in uids - fresh.versions.keys():
            self._versions.pop(uid, None)
        self._versions |= fresh.versions

    async def _identify(self, client: Client) -> ClusterIdentity:
        return self._header.cluster if self._header else await collect.identify(client)

    async def _read(
        self, client: Client, doomed: Collection[Node], fresh: merging.FreshCopies
    ) -> None:
        async def add(raw: bytes) -> None:
            saved = parse_object(raw)
            fresh.add(self._key.encrypt(saved) if self._encrypts(saved) else raw)

        for each in filter(self._omits_values, doomed):
            fresh.add(collect.without_values(each.resource.api_version, each.ref.kind, each.meta))
        await collect.collect(client, (n for n in doomed if not self._omits_values(n)), add)

    def _write(
        self, path: Path, header: Header, uids: Collection[str], fresh: merging.FreshCopies
    ) -> Path | None:
        """Returns the file that has this deletion's objects, if there are any."""
        earlier = self._written or self._earlier_run(header, uids)
        if not fresh.versions:
            return earlier  # An empty snapshot would hide the last one from `restore --last`.
        outdated: Collection[str] = ()
        if not self._written:
            outdated = merging.created_again(earlier, fresh) if earlier else ()
            if outdated and self.file:
                raise SnapshotError("that file has objects that have been created again since")
            path = earlier if earlier and not outdated else path
        self._merge(path, header, fresh, earlier, outdated)
        if not self._written:
            files.remove_expired()
        return path

    def _merge(
        self,
        path: Path,
        header: Header,
        fresh: merging.FreshCopies,
        earlier: Path | None,
        outdated: Collection[str] = (),
    ) -> None:
        saved = {*self._versions, *fresh.versions}
        pending = saved & (self._pending or set())
        is_whole_plan = self._pending is not None and not self._written
        progress = merging.RunProgress(saved - pending, pending, is_whole_plan)
        merging.write(path, header, fresh, earlier, outdated, progress)

    def _earlier_run(self, header: Header, uids: Collection[str]) -> Path | None:
        """The snapshot of another attempt at this deletion, which has some of these UIDs."""

        def overlaps(path: Path) -> bool:
            try:
                with files.reading(path) as (_, objects):
                    return sum(each.meta.uid in uids for each in objects) > 0
            except SnapshotError:
                return False

        if self.file:
            if not self.file.exists() or not self.file.stat().st_size:
                return None
            if not overlaps(self.file):
                raise SnapshotError("that file exists, and is not from a run of this deletion")
            return self.file.resolve()
        alike = [
            (found.saved_at, path)
            for path, found in files.headers(header.target)
            if isinstance(found, Header)
            and found.target == header.target
            and found.cluster.is_same(header.cluster)
        ]
        return max(alike)[1] if alike and overlaps(max(alike)[1]) else None

    def _failure(self, path: Path, cause: object) -> SnapshotError:
        return SnapshotError(
            f"cannot save a snapshot in {path}: {cause}. {self._what_was_done()} "
            "Name another file with --snapshot, or pass --no-snapshot"
        )

    def _what_was_done(self) -> str:
        return "Nothing more was deleted." if self._written else "Nothing was deleted."
