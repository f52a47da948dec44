"""Saves what a command is about to delete. Call `prepare` before asking, and `save` after a yes.

A command that is run again after an interruption adds to the snapshot of its first run, so that
one `restore` brings everything back. If objects have been put back since that run, their present
state is what counts, so the sum goes into a new file and the first one stays as it is.
"""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path

from controller.api import names
from controller.engine.snapshots import collect
from controller.engine.snapshots import format as snapshot
from controller.engine.snapshots.format import Header, SnapshotError
from controller.graph.order.ordering import Node
from controller.kube.client import Client
from controller.kube.errors import KubeError
from controller.kube.objects import CLAIM, VOLUME
from controller.ops.snapshots import files
from controller.policy.outcome import listing


@dataclass
class Saver:
    file: Path | None = None
    """By default, a new file in the default directory."""
    enabled: bool = True
    with_secrets: bool = False
    _written: Path | None = None
    """Further calls of `save` add to this file."""

    def prepare(
        self, doomed: Sequence[Node], *, keeps_volumes: bool = False, has_unread_kinds: bool = False
    ) -> list[str]:
        """Sentences for the prompt: whether a snapshot is saved, and what it cannot bring back.

        Raises `SnapshotError` if the file that the user has named cannot be written.
        """
        if not self.enabled:
            return ["No snapshot is saved, so this cannot be undone."]
        directory = self.file.resolve().parent if self.file else files.default_directory()
        try:
            if not self.file:
                directory.mkdir(0o700, parents=True, exist_ok=True)
            elif self.file.exists() and not self.file.is_file():
                raise self._failure(self.file, "that is not a regular file")
            files.check_writable(directory)
        except OSError as error:
            if self.file:
                raise self._failure(self.file, error.strerror) from None
            self.enabled = False
            return [
                f"No snapshot can be saved in {directory} ({error.strerror}), so this cannot be "
                "undone. To save one elsewhere, pass --snapshot FILE."
            ]
        lost = []
        if secret := sorted(each.ref for each in doomed if self._omits_values(each)):
            lost.append(f"{listing(secret, len(secret))} (pass --snapshot-secrets to save values)")
        if not keeps_volumes and any(each.ref.group_kind in (CLAIM, VOLUME) for each in doomed):
            lost.append("the data on volumes that are not retained (pass --keep-volumes)")
        if has_unread_kinds:
            lost.append("objects of the kinds that could not be listed")
        lost.append("anything outside this cluster")
        return [f"A snapshot is saved first. It cannot bring back: {'; '.join(lost)}."]

    async def save(self, client: Client, target: str, doomed: Sequence[Node]) -> Path | None:
        """The file, if one was wanted. If it raises `SnapshotError`, nothing may be deleted."""
        if not self.enabled or not doomed:
            return None
        path = self.file.resolve() if self.file else files.new_path(target)
        try:
            cluster = await collect.identify(client)
            header = Header.now(cluster, target, (each.resource for each in doomed))
            earlier = self._written or self._first_run(header, doomed)
            outdated = _outdated(earlier, doomed) if earlier and not self._written else set()
            if outdated and self.file:
                raise SnapshotError("that file has objects that have been created again since")
            path = earlier if earlier and not outdated else path
            await self._write(client, path, header, doomed, earlier, outdated)
        except OSError as error:
            raise self._failure(path, error.strerror) from None
        except (KubeError, SnapshotError) as error:
            raise self._failure(path, error) from None
        files.remove_expired()
        self._written = path
        return path

    def _omits_values(self, node: Node) -> bool:
        return not self.with_secrets and collect.holds_secret_values(node)

    def _first_run(self, header: Header, doomed: Sequence[Node]) -> Path | None:
        """The snapshot of an earlier attempt at this deletion, which has some of these UIDs."""
        uids = {each.meta.uid for each in doomed}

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
            for path, found in files.headers()
            if isinstance(found, Header)
            and found.target == header.target
            and found.cluster.is_same(header.cluster)
        ]
        return max(alike)[1] if alike and overlaps(max(alike)[1]) else None

    async def _write(
        self,
        client: Client,
        path: Path,
        header: Header,
        doomed: Sequence[Node],
        earlier: Path | None,
        outdated: Collection[str],
    ) -> None:
        fresh = {each.meta.uid: each for each in doomed}
        if earlier:
            with files.reading(earlier) as (first, _):
                header.kinds.update(first.kinds)
        encoder = snapshot.Encoder(header)
        with files.writing(path) as stream:

            async def add(raw: bytes) -> None:
                stream.write(encoder.add(raw))

            if earlier:
                with files.reading(earlier) as (_, objects):
                    for saved in (each for each in objects if each.meta.uid not in outdated):
                        # What the first run saved is better than what is left of an object now.
                        live = fresh.get(saved.meta.uid)
                        has_values = snapshot.WITHOUT_VALUES not in saved.meta.annotations
                        if not live or (
                            has_values and (names.is_ending(live.meta) or self._omits_values(live))
                        ):
                            fresh.pop(saved.meta.uid, None)
                            await add(saved.raw)
            for each in filter(self._omits_values, fresh.values()):
                await add(collect.without_values(each))
            whole = (each for each in fresh.values() if not self._omits_values(each))
            await collect.collect(client, whole, add)
            stream.write(encoder.finish())

    def _failure(self, path: Path, cause: object) -> SnapshotError:
        return SnapshotError(
            f"cannot save a snapshot in {path}: {cause}. Nothing {'more ' * bool(self._written)}"
            "was deleted. Name another file with --snapshot, or pass --no-snapshot"
        )


def _outdated(earlier: Path, doomed: Sequence[Node]) -> set[str]:
    """The UIDs of the saved objects that somebody has put back, and of all that those owned.

    What a controller has made again does not count: it may be only an empty stand-in.
    """
    uncontrolled = {
        each.ref: each.meta.uid
        for each in doomed
        if not any(owner.controller for owner in each.meta.owner_references)
    }
    found: list[str] = []
    owned: defaultdict[str, list[str]] = defaultdict(list)
    with files.reading(earlier) as (_, objects):
        for each in objects:
            if uncontrolled.get(each.ref, each.meta.uid) != each.meta.uid:
                found.append(each.meta.uid)
            for owner in each.meta.owner_references:
                owned[owner.uid].append(each.meta.uid)
    for uid in found:
        found += owned.pop(uid, ())
    return set(found)
