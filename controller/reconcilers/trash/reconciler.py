"""Runs the trash: saves the deletions that the watches find, and deletes what has expired.

The checkpoint moves only past deletions that are stored or refused, so after a kill the rest is
found again in the server's history. What is saved twice is merged when it is read.
"""

import asyncio
import time
from collections import defaultdict
from collections.abc import Awaitable, Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from typing import TypeVar

import structlog
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily
from prometheus_client.metrics_core import Metric
from prometheus_client.registry import Collector

from controller.api import names
from controller.engine.history.timeline import DeletedObject
from controller.engine.kinds import as_discovery_catches_up
from controller.graph.relations import containment
from controller.kube.client import Query
from controller.kube.cluster import Cluster
from controller.kube.errors import KubeError
from controller.kube.flow import FLOW
from controller.kube.resources import API_SERVICES, CRDS
from controller.kube.watch import BACKOFF
from controller.policy.known_finalizers import known_finalizers
from controller.reconcilers.settings import TrashSettings
from controller.reconcilers.trash.pending import SETTLING_SECONDS, DeletionPart, PendingDeletions
from controller.reconcilers.trash.rejected import RejectedEntries
from controller.reconcilers.trash.store import (
    KindProgress,
    NewEntry,
    TrashStore,
    hold_back,
    is_rejection,
    packed,
)
from controller.reconcilers.trash.volumes import TrashVolumes
from controller.reconcilers.trash.watches import DeletionWatches
from controller.runtime.metrics import REGISTRY

log = structlog.get_logger()
T = TypeVar("T")

# An old checkpoint would make any restart look like a gap, and an outage look like a quiet time.
_CHECKPOINT_SECONDS = 60.0
_UNDATED = "too many were deleted while the trash was behind"
_LARGEST_PACK = 1 << 20


class Trash(Collector):
    def __init__(self, home: Cluster, namespace: str, settings: TrashSettings) -> None:
        self.has_tried = asyncio.Event()
        """Set once a kill would lose nothing, or once the first attempt to start has failed."""
        self._home, self._settings = home, settings
        self._store = TrashStore(home.client, namespace, settings.size)
        self._pending = PendingDeletions(known_finalizers())
        self._watches = DeletionWatches(home, self._pending, self._store)
        self._rejected = RejectedEntries()
        self._crds = home.view(Query(CRDS), on_state=self._kinds_changed)
        self._failing = self._checkpoint_failures = 0
        self._checkpoint_due = 0.0

    async def run(self) -> None:
        FLOW.set("trash")
        REGISTRY.register(self)
        for view in (self._crds, self._home.view(Query(API_SERVICES))):
            view.subscribe(self._kinds_changed)
        if self._settings.keeps_volumes:
            volumes = TrashVolumes(self._home, self._settings.ttl, self._is_uninstalling)
            self._home.spawn(volumes.run())
        self._watches.resume_from(await self._insist(self._store.open))
        self._checkpoint_due = time.monotonic() + _CHECKPOINT_SECONDS
        self.has_tried.set()
        self._home.spawn(self._watches.run())
        self._home.spawn(self._expire())
        while True:
            await self._wait_until_due()
            watches, now = self._watches, time.monotonic()
            parts = self._pending.take(now, watches.resources, watches.read_until)
            progress, waited = watches.progress(), now - (self._pending.waiting_since or now)
            hold_back(progress, self._pending.unsaved(), time.time() - waited)
            watches.has_room.set()
            entries = [*self._rejected.due(now), *self._entries(parts)]
            await self._save(entries)
            if entries or self._store.has_new_gap or now >= self._checkpoint_due:
                hold_back(progress, self._rejected.unsaved(), self._rejected.waiting_since)
                await self._write_checkpoint(progress)

    async def _wait_until_due(self) -> None:
        pending, watches = self._pending, self._watches
        await asyncio.sleep(SETTLING_SECONDS / 20)  # What is due may be waiting for its cause.
        while (left := min(self._checkpoint_due, self._rejected.next_at) - time.monotonic()) > 0:
            if (since := pending.waiting_since) is None:
                if self._store.has_new_gap:
                    return
                watches.has_news.clear()
                with suppress(TimeoutError):
                    await asyncio.wait_for(watches.has_news.wait(), left)
            elif watches.read_until - since > 2 * SETTLING_SECONDS or (
                # The kinds with few deletions get a moment to add the causes of a flood.
                pending.is_full and time.monotonic() - watches.caught_up_from > SETTLING_SECONDS
            ):
                return
            else:
                await asyncio.sleep(SETTLING_SECONDS / 10)

    def _entries(self, parts: Sequence[DeletionPart]) -> Iterator[NewEntry]:
        parts = [
            each for each in parts if each.objects or each.root.has_entry or each.root.is_stored
        ]
        taken = [each for part in parts for each in part.objects]
        by_unseen = defaultdict(list)
        for part in parts:
            part.root.has_entry = True
            by_unseen[tuple(self._unseen(part, taken).items())].append(part)
        for unseen, alike in by_unseen.items():
            yield from packed(alike, min(self._store.space.share // 2, _LARGEST_PACK), dict(unseen))

    async def _save(self, entries: Iterable[NewEntry]) -> None:
        store, rejected = self._store, self._rejected
        lost: list[NewEntry] = []
        for entry in entries:
            is_saved = None
            if not rejected.hold_up(entry):
                is_saved = await self._insist(partial(self._save_unless_rejected, entry))
            if is_saved is None:
                rejected.add(entry, time.monotonic())
            else:
                rejected.discard(entry)
                lost += () if is_saved else (entry,)
        for entry in rejected.give_up(time.monotonic()):
            log.warning("the trash gives up an entry", deletion=entry.parts[0].root.title)
            store.note_dropped("rejected", entry.namespace, entry.made_at, entry.made_at)
            lost.append(entry)
        notices = []
        for root in (part.root for entry in lost for part in entry.parts):
            if not root.is_marked_as_partial and (root.is_stored or rejected.has_part_of(root)):
                root.is_marked_as_partial = True
                notices.append(DeletionPart(root, [], "Refused"))
        if notices:
            await self._save(packed(notices, _LARGEST_PACK, {}))

    async def _save_unless_rejected(self, entry: NewEntry) -> bool | None:
        try:
            return await self._store.save(entry)
        except KubeError as error:
            if not is_rejection(error):
                raise
            title = entry.parts[0].root.title
            log.warning("the trash cannot save an entry", deletion=title, error=str(error))
            return None

    async def _write_checkpoint(self, progress: dict[str, KindProgress]) -> None:
        """A failure holds up no entry."""
        self._checkpoint_due = time.monotonic() + _CHECKPOINT_SECONDS
        if self._is_uninstalling():
            self._store.has_new_gap = False
            return
        try:
            await self._store.write_checkpoint(progress)
            self._checkpoint_failures = 0
        except KubeError as error:
            log.warning("the trash cannot write its checkpoint", error=str(error))
            self._checkpoint_failures += 1
            self._checkpoint_due = time.monotonic() + BACKOFF.pause(self._checkpoint_failures)

    def _unseen(self, part: DeletionPart, taken: Sequence[DeletedObject]) -> dict[str, str]:
        """A chart may have a Namespace or a CRD, and a Namespace may own one."""
        candidates = [*part.objects, *([part.root.deleted] if part.outcome else ())]
        holders = (e for e in candidates if e.uninstalls or containment.is_container(e.item))
        found = {k: why for each in holders for k, why in self._watches.unseen(each, taken).items()}
        found |= dict.fromkeys(sorted(map(str, part.root.may_lack)), _UNDATED)
        undated = (each for each in part.objects if each.is_undated)
        return found | {f"the last changes to {each.resource}": _UNDATED for each in undated}

    async def _expire(self) -> None:
        while True:
            seconds = await self._insist(partial(self._store.expire, self._settings.ttl))
            await asyncio.sleep(seconds)

    async def _insist(self, work: Callable[[], Awaitable[T]]) -> T:
        """Retries for ever. The watches stop once `pending` is full, and take up from there."""
        failures = 0
        while True:
            try:
                if not self._is_uninstalling():
                    return await work()
            except KubeError as error:
                log.warning("the trash cannot write; retrying", error=str(error))
            self.has_tried.set()
            failures += 1
            self._failing += 1
            await asyncio.sleep(BACKOFF.pause(failures))
            self._failing -= 1

    def _is_uninstalling(self) -> bool:
        """`teardown uninstall` deletes the CRDs before it empties the trash."""
        crd = self._crds.store.get(("", str(names.POLICIES)))
        return self._crds.synced and (not crd or crd.terminating)

    def _kinds_changed(self, *_: object) -> None:
        as_discovery_catches_up(self._watches.look_for_kinds)

    def collect(self) -> Iterator[Metric]:
        cannot_write = bool(self._failing or self._checkpoint_failures or self._rejected)
        store, failing = self._store, len(self._watches.errors) + cannot_write
        missed = max((g.until for g in store.gaps if g.cause in ("missed", "reset")), default=0)
        gauges = {
            "bytes": ("How much the trash holds.", store.space.used),
            "limit_bytes": ("How much it may hold.", store.space.limit),
            "failing": ("Kinds that it cannot watch, and one more if it cannot write.", failing),
            # A counter would miss it, since a gap is found before a new Pod's first scrape.
            "gap_timestamp_seconds": ("When it last found that the history had run out.", missed),
        }
        for name, (meaning, value) in gauges.items():
            yield GaugeMetricFamily(f"teardown_trash_{name}", meaning, value)
        yield CounterMetricFamily("teardown_trash_saved_objects", "Objects saved.", store.saved)
        meaning = "Entries that were evicted before their TTL, refused, or rejected by the server."
        dropped = CounterMetricFamily("teardown_trash_dropped", meaning, labels=["reason"])
        for reason, value in store.dropped.items():
            dropped.add_metric([reason], value)
        yield dropped
