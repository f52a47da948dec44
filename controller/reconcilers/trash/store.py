"""Writes and deletes the Secrets of the trash. A method that raises can be called again."""

import time
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress

import msgspec
import structlog

from controller.engine.change_log import log_change
from controller.engine.snapshots import collect, in_trash
from controller.engine.snapshots.format import ClusterIdentity, Header
from controller.engine.snapshots.in_trash import IndexRow, PartName
from controller.kube import editing
from controller.kube.client import FEW_NAMESPACES, Client
from controller.kube.decoding import meta_of
from controller.kube.errors import NoSuchObjectError
from controller.kube.objects import Json, Meta
from controller.kube.resources import SECRETS
from controller.reconcilers.trash.pending import DeletionPart
from controller.reconcilers.trash.space import TrashSpace

log = structlog.get_logger()

# The index of an entry is an annotation, and those hold 256 KiB.
_MOST_DELETIONS, _LARGEST_INDEX = 400, 255 << 10


class NewEntry:
    """Parts of deletions in one namespace."""

    def __init__(self, parts: Sequence[DeletionPart], unseen: Mapping[str, str]) -> None:
        self.parts, self.unseen = parts, dict(unseen)
        self.namespace = parts[0].root.namespace
        self.id = time.time_ns()

    @property
    def index_bytes(self) -> int:
        return len(msgspec.json.encode([*map(_row, self.parts)]))

    def secrets(self, cluster: ClusterIdentity) -> dict[PartName, Json]:
        objects, root = [o for each in self.parts for o in each.objects], self.parts[0].root
        target = f"{root.title}, and more" if self.parts[1:] else root.title
        header = Header.now(cluster, target, (each.resource for each in objects))
        header = msgspec.structs.replace(header, unseen=self.unseen)
        rows, saved = list(map(_row, self.parts)), [each.saved for each in objects]
        return in_trash.secrets_of(self.id, self.namespace, header, rows, saved)


def _row(part: DeletionPart) -> IndexRow:
    root, refs = part.root, (each.saved.ref for each in part.objects)
    namespaces = sorted({ref.namespace for ref in refs if str(ref) != root.title})
    namespaces = [""] if len(namespaces) > FEW_NAMESPACES else namespaces
    return IndexRow(
        root.deleted.saved.meta.uid, root.title, len(part.objects), namespaces, part.outcome
    )


def packed(parts: Sequence[DeletionPart], most_bytes: int) -> Iterator[NewEntry]:
    """Small deletions share an entry, or a flood of them would cost one write each."""
    open_entries: dict[str, list[DeletionPart]] = {}
    sizes: Counter[str] = Counter()
    for part in parts:
        namespace, size = part.root.namespace, sum(len(each.saved.raw) for each in part.objects)
        earlier = open_entries.get(namespace, ())
        if earlier and (sizes[namespace] + size > most_bytes or len(earlier) == _MOST_DELETIONS):
            yield NewEntry(open_entries.pop(namespace), {})
            del sizes[namespace]
        open_entries.setdefault(namespace, []).append(part)
        sizes[namespace] += size
    yield from (NewEntry(each, {}) for each in open_entries.values())


class TrashStore:
    def __init__(self, client: Client, namespace: str, limit: int) -> None:
        self.space = TrashSpace(limit)
        self.saved = 0
        """Objects."""
        self.dropped = {"evicted": 0, "refused": 0}
        """Entries."""
        self._client, self._namespace = client, namespace
        self._cluster = ClusterIdentity("")

    async def open(self) -> dict[str, int]:
        """Returns the checkpoint, which is empty the first time."""
        self._cluster = await collect.identify(self._client)
        secrets, _ = await self._client.list_meta(in_trash.query(self._namespace), identities=True)
        for each in secrets:
            self.note(each, False)
        if stored := await self._client.get(SECRETS, self._namespace, in_trash.CHECKPOINT):
            with suppress(msgspec.DecodeError):
                return msgspec.json.decode(in_trash.content_of(stored), type=dict[str, int])
        return {}

    def note(self, secret: Meta, is_gone: bool) -> None:
        """A person may delete an entry, to make room."""
        if name := PartName.parse(secret.name):
            if is_gone:
                self.space.remove(name)
            else:
                self.space.add(name, secret)

    async def write_checkpoint(self, positions: Mapping[str, int]) -> None:
        secret = self._here(
            in_trash.secret_with(in_trash.CHECKPOINT, msgspec.json.encode(positions))
        )
        try:
            await self._client.replace(SECRETS, secret)
        except NoSuchObjectError:
            await self._client.create(SECRETS, secret)

    async def save(self, entry: NewEntry) -> bool:
        """Returns false if the entry is refused."""
        # A failed attempt may have left Secrets, which a second header would not fit.
        await self._delete([each for each in self.space.secrets if each.entry == entry.id], "")
        entry.id = time.time_ns()
        secrets, count = entry.secrets(self._cluster), sum(len(e.objects) for e in entry.parts)
        spared = {earlier for part in entry.parts for earlier in part.root.entries}
        size, what = sum(name.size for name in secrets), entry.parts[0].root.title
        # An entry without objects only says how a stored deletion has ended, so it always fits.
        evicted = self.space.to_evict(entry.namespace, size, spared) if count else []
        # The name of a Role has no limit. The server's rejection would be retried for ever.
        if evicted is None or entry.index_bytes > _LARGEST_INDEX:
            self.dropped["refused"] += 1
            for part in entry.parts:
                log.warning("the trash has no room", deletion=part.root.title)
            return False
        await self._delete(evicted, "its namespace has outgrown its share of the trash")
        self.dropped["evicted"] += len({name.entry for name in evicted})
        detail = f"{what} is in the trash, in an entry with this many objects: {count:,}"
        for name, secret in secrets.items():
            stored = meta_of(await self._client.create(SECRETS, self._here(secret)))
            self.space.add(name, stored)
            log_change("created", SECRETS, stored, detail=detail)
        for part in entry.parts:
            part.root.entries.append(entry.id)
        self.saved += count
        return True

    async def expire(self, ttl: float) -> float:
        """Returns the seconds for which nothing more can expire."""
        latest = (time.time() - ttl) * 1e9
        expired = [each for each in self.space.secrets if each.entry <= latest]
        await self._delete(expired, "its time in the trash is over")
        oldest = min((each.entry / 1e9 for each in self.space.secrets), default=time.time())
        return oldest + ttl - time.time()

    async def _delete(self, doomed: Sequence[PartName], why: str) -> None:
        for name in sorted(doomed):
            if secret := self.space.secrets.get(name):
                await editing.delete(self._client, SECRETS, secret)
                self.space.remove(name)
                log_change("deleted", SECRETS, secret, detail=why)

    def _here(self, secret: Json) -> Json:
        return secret | {"metadata": secret["metadata"] | {"namespace": self._namespace}}
