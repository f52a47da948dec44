"""Writes and deletes the Secrets of the trash. A method that raises can be called again."""

import time
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress

import msgspec
import structlog

from controller.engine.change_log import log_change
from controller.engine.history import exact_lists
from controller.engine.history.timeline import DeletedObject
from controller.engine.snapshots import collect, in_trash
from controller.engine.snapshots.format import ClusterIdentity, Header
from controller.engine.snapshots.in_trash import Coverage, GapCause, IndexRow, PartName, TrashGap
from controller.kube import editing
from controller.kube.client import FEW_NAMESPACES, Client, Query
from controller.kube.decoding import meta_of
from controller.kube.errors import ApiError, KubeError, NoSuchObjectError
from controller.kube.objects import Json, Meta, Resource
from controller.kube.resources import NAMESPACES, SECRETS
from controller.reconcilers.trash.pending import DeletionPart
from controller.reconcilers.trash.space import TrashSpace

log = structlog.get_logger()

# The index of an entry is an annotation, and those hold 256 KiB.
_MOST_DELETIONS, _LARGEST_INDEX = 400, 255 << 10
_MOST_GAPS_OF_A_CAUSE, _SAME_GAP_SECONDS = 3, 300.0


class KindProgress(msgspec.Struct, array_like=True):
    """What the checkpoint says of one kind."""

    position: int
    """Its deletions up to this version are known."""
    level: int
    """The newest version of any kind while its watch was well. A quiet kind's position stays
    behind, so this only tells whether a history that begins after the position lacks anything.
    It is 0 while events are known to wait unread, as in a flood."""
    level_at: float
    """The time up to which its deletions are known, by the wall clock. A gap would begin there."""
    reach: int = 0
    """Some of its deletions before this version could not be read."""


def hold_back(
    progress: Mapping[str, KindProgress], unsaved: Iterable[tuple[Resource, int]], since: float
) -> None:
    """Keeps a checkpoint before the deletions that are not stored, which have waited from the time
    `since`. If they are never stored, that is when the gap begins."""
    for resource, version in unsaved:
        if kind := progress.get(str(resource)):
            kind.position, kind.level = min(kind.position, version), min(kind.level, version)
            kind.level_at = min(kind.level_at, since)


_checkpoints = msgspec.json.Decoder(dict[str, KindProgress])


class NewEntry:
    """Parts of deletions in one namespace."""

    def __init__(self, parts: Sequence[DeletionPart], unseen: Mapping[str, str]) -> None:
        self.parts, self.unseen = parts, dict(unseen)
        self.namespace = parts[0].root.namespace
        self.id, self.made_at = time.time_ns(), time.time()

    @property
    def objects(self) -> list[DeletedObject]:
        return [each for part in self.parts for each in part.objects]

    @property
    def index_bytes(self) -> int:
        return len(msgspec.json.encode([*map(_row, self.parts)]))

    def secrets(self, cluster: ClusterIdentity) -> dict[PartName, Json]:
        objects, root = self.objects, self.parts[0].root
        target = f"{root.title}, and more" if self.parts[1:] else root.title
        header = Header.now(cluster, target, (each.resource for each in objects))
        header = msgspec.structs.replace(header, unseen=self.unseen)
        rows, saved = list(map(_row, self.parts)), [each.saved for each in objects]
        return in_trash.secrets_of(self.id, self.namespace, header, rows, saved)


def _row(part: DeletionPart) -> IndexRow:
    root, refs = part.root, (each.saved.ref for each in part.objects)
    namespaces = sorted({ref.namespace for ref in refs if not ref.is_named_by(root.title)})
    namespaces = [""] if len(namespaces) > FEW_NAMESPACES else namespaces
    return IndexRow(
        root.deleted.saved.meta.uid, root.title, len(part.objects), namespaces, part.outcome
    )


def packed(
    parts: Sequence[DeletionPart], most_bytes: int, unseen: Mapping[str, str]
) -> Iterator[NewEntry]:
    """Small deletions share an entry, or a flood of them would cost one write each."""
    open_entries: dict[str, list[DeletionPart]] = {}
    sizes: Counter[str] = Counter()
    for part in parts:
        namespace, size = part.root.namespace, sum(len(each.saved.raw) for each in part.objects)
        earlier = open_entries.get(namespace, ())
        if earlier and (sizes[namespace] + size > most_bytes or len(earlier) == _MOST_DELETIONS):
            yield NewEntry(open_entries.pop(namespace), unseen)
            del sizes[namespace]
        open_entries.setdefault(namespace, []).append(part)
        sizes[namespace] += size
    yield from (NewEntry(each, unseen) for each in open_entries.values())


def is_rejection(error: KubeError) -> bool:
    """Whether the server may well accept a write of another Secret just now."""
    return isinstance(error, ApiError) and error.status in (400, 403, 413, 422)


class TrashStore:
    def __init__(self, client: Client, namespace: str, limit: int) -> None:
        self.space = TrashSpace(limit)
        self.saved = 0
        """Objects."""
        self.dropped = {"evicted": 0, "refused": 0, "rejected": 0}
        """Entries."""
        self.gaps: list[TrashGap] = []
        self.has_new_gap = False
        """Whether the checkpoint lacks one."""
        self.namespace, self._client = namespace, client
        self._cluster = ClusterIdentity("")
        self._listed_at = 0

    async def open(self) -> dict[str, KindProgress]:
        """Returns the checkpoint. If there is none, it writes one that begins now."""
        self._cluster = await collect.identify(self._client)
        query = in_trash.query(self.namespace)
        secrets, version = await self._client.list_meta(query, identities=True)
        self._listed_at = exact_lists.as_number(version)
        for each in secrets:
            if name := PartName.parse(each.name):
                self.space.add(name, each)
        if stored := await self._client.get(SECRETS, self.namespace, in_trash.CHECKPOINT):
            if coverage := Coverage.of(meta_of(stored)):
                self.gaps = [each for each in coverage.gaps if each.cause != "behind"]
            with suppress(msgspec.DecodeError):
                found = _checkpoints.decode(in_trash.content_of(stored))
                if str(NAMESPACES) in found:
                    return found
        if saved_at := max((each.entry / 1e9 for each in self.space.secrets), default=0):
            since = saved_at - in_trash.HISTORY_SECONDS
            self.note_gap(TrashGap("reset", since, time.time(), [in_trash.ANY_KIND]))
        now = await exact_lists.latest_version(self._client, Query(NAMESPACES))
        await self.write_checkpoint(first := {str(NAMESPACES): KindProgress(now, now, time.time())})
        return first

    def observe(self, secret: Meta, *, is_gone: bool) -> None:
        """A person may delete an entry, and the answer to a write may be lost."""
        if name := PartName.parse(secret.name):
            if is_gone:
                self.space.remove(name)
            elif int(secret.resource_version) > self._listed_at:
                self.space.add(name, secret)

    def note_gap(self, gap: TrashGap) -> None:
        alike = [each for each in self.gaps if each.cause == gap.cause]
        is_near = alike and gap.since < alike[-1].until + _SAME_GAP_SECONDS
        if is_near or len(alike) == _MOST_GAPS_OF_A_CAUSE:
            alike[-1].absorb(gap)
        else:
            self.gaps.append(gap)
        if gap.cause == "missed":
            log.warning(
                "the server's history does not reach back to the trash's", resource=gap.what[0]
            )
        self.has_new_gap = True

    def note_dropped(self, cause: GapCause, namespace: str, since: float, until: float) -> None:
        self.dropped[cause] += 1
        where = f"namespace {namespace}" if namespace else "cluster scope"
        self.note_gap(TrashGap(cause, since, until, [where]))

    async def write_checkpoint(self, progress: Mapping[str, KindProgress]) -> None:
        now, self.has_new_gap = time.time(), False
        late = {
            k: p.level_at
            for k, p in progress.items()
            if p.level_at < now - in_trash.HISTORY_SECONDS
        }
        behind = [TrashGap("behind", min(late.values()), now, sorted(late))] if late else []
        secret = in_trash.secret_with(in_trash.CHECKPOINT, msgspec.json.encode(progress))
        coverage = msgspec.json.encode(Coverage(now, self.gaps + behind)).decode()
        secret["metadata"]["annotations"] = {in_trash.COVERAGE: coverage}
        try:
            await self._client.replace(SECRETS, self._here(secret))
        except NoSuchObjectError:
            await self._client.create(SECRETS, self._here(secret))

    async def save(self, entry: NewEntry) -> bool:
        """Returns false if the entry is refused."""
        # A failed attempt may have left Secrets, which a second header would not fit.
        await self._delete([each for each in self.space.secrets if each.entry == entry.id], "")
        entry.id = time.time_ns()
        secrets, count = entry.secrets(self._cluster), len(entry.objects)
        spared = {earlier for part in entry.parts for earlier in part.root.entries}
        size, what = sum(name.size for name in secrets), entry.parts[0].root.title
        # An entry without objects only says how a stored deletion has ended, so it always fits.
        evicted = self.space.to_evict(entry.namespace, size, spared) if count else []
        # The name of a Role has no limit.
        if evicted is None or entry.index_bytes > _LARGEST_INDEX:
            self.note_dropped("refused", entry.namespace, entry.made_at, entry.made_at)
            for part in entry.parts:
                log.warning("the trash has no room", deletion=part.root.title)
            return False
        await self._delete(evicted, "its namespace has outgrown its share of the trash")
        for saved_at in sorted({name.entry / 1e9 for name in evicted}):
            self.note_dropped("evicted", entry.namespace, saved_at, saved_at)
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
        self.gaps = [each for each in self.gaps if each.until * 1e9 > latest]
        await self._delete(expired, "its time in the trash is over")
        oldest = min((each.entry / 1e9 for each in self.space.secrets), default=time.time())
        return oldest + ttl - time.time()

    async def _delete(self, doomed: Sequence[PartName], why: str) -> None:
        """One that cannot be deleted does not keep the others."""
        rejection = None
        for name in sorted(doomed):
            if secret := self.space.secrets.get(name):
                try:
                    await editing.delete(self._client, SECRETS, secret)
                except KubeError as error:
                    if not is_rejection(rejection := error):
                        raise
                else:
                    self.space.remove(name)
                    log_change("deleted", SECRETS, secret, detail=why)
        if rejection:
            raise rejection

    def _here(self, secret: Json) -> Json:
        return secret | {"metadata": secret["metadata"] | {"namespace": self.namespace}}
