"""Runs the trash: saves the deletions that the watches find, and deletes what has expired.

The checkpoint moves only past deletions that are stored or refused, so after a kill the rest is
found again in the server's history. What is saved twice is merged when it is read.
"""

import asyncio
import time
from collections.abc import Awaitable, Callable, Iterator, Sequence
from functools import partial
from typing import TypeVar

import structlog
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily
from prometheus_client.metrics_core import Metric
from prometheus_client.registry import Collector

from controller.api import names
from controller.engine.history import exact_lists
from controller.engine.history.timeline import DeletedObject
from controller.engine.kinds import as_discovery_catches_up
from controller.graph.relations import containment
from controller.kube.client import Query
from controller.kube.cluster import Cluster
from controller.kube.errors import KubeError
from controller.kube.flow import FLOW
from controller.kube.resources import API_SERVICES, CRDS, NAMESPACES
from controller.kube.watch import BACKOFF
from controller.policy.known_finalizers import known_finalizers
from controller.reconcilers.settings import TrashSettings
from controller.reconcilers.trash.pending import SETTLING_SECONDS, DeletionPart, PendingDeletions
from controller.reconcilers.trash.store import NewEntry, TrashStore, packed
from controller.reconcilers.trash.volumes import TrashVolumes
from controller.reconcilers.trash.watches import DeletionWatches
from controller.runtime.metrics import REGISTRY

log = structlog.get_logger()
T = TypeVar("T")

# Deletions are saved after this long even if some watch is always behind.
_LONGEST_WAIT_SECONDS = 45.0
_LARGEST_PACK = 1 << 20


class Trash(Collector):
    def __init__(self, home: Cluster, namespace: str, settings: TrashSettings) -> None:
        self.has_tried = asyncio.Event()
        """Set once a kill would lose nothing, or once the first attempt to start has failed."""
        self._home, self._settings = home, settings
        self._store = TrashStore(home.client, namespace, settings.size)
        self._pending = PendingDeletions(known_finalizers())
        self._watches = DeletionWatches(home, self._pending, namespace, self._store.note)
        self._crds = home.view(Query(CRDS), on_state=self._kinds_changed)
        self._failing = 0

    async def run(self) -> None:
        FLOW.set("trash")
        REGISTRY.register(self)
        for view in (self._crds, self._home.view(Query(API_SERVICES))):
            view.subscribe(self._kinds_changed)
        if self._settings.keeps_volumes:
            volumes = TrashVolumes(self._home, self._settings.ttl, self._is_uninstalling)
            self._home.spawn(volumes.run())
        await self._insist(self._open)
        self.has_tried.set()
        self._home.spawn(self._watches.run())
        self._home.spawn(self._expire())
        while True:
            await self._wait_until_due()
            parts = self._pending.take(time.monotonic(), self._watches.resources)
            positions = dict(self._watches.positions)
            for resource, version in self._pending.unsaved():
                if (name := str(resource)) in positions:
                    positions[name] = min(positions[name], version)
            self._watches.has_room.set()
            if parts:
                await self._save(parts)
                await self._insist(partial(self._store.write_checkpoint, positions))

    async def _open(self) -> None:
        if not (positions := await self._store.open()):
            now = await exact_lists.latest_version(self._home.client, Query(NAMESPACES))
            await self._store.write_checkpoint(positions := {str(NAMESPACES): now})
        self._watches.positions = positions

    async def _wait_until_due(self) -> None:
        pending, watches = self._pending, self._watches
        while (since := pending.waiting_since) is None:
            watches.has_news.clear()
            await watches.has_news.wait()
        while not pending.is_full:
            waited = time.monotonic() - since
            if waited > (2 * SETTLING_SECONDS if watches.are_level else _LONGEST_WAIT_SECONDS):
                return
            await asyncio.sleep(SETTLING_SECONDS / 4)

    async def _save(self, parts: Sequence[DeletionPart]) -> None:
        parts = [each for each in parts if each.objects or each.root.is_stored]
        taken = [each for part in parts for each in part.objects]
        unseen = {part.root: self._unseen(part, taken) for part in parts}
        entries = [NewEntry([each], unseen[each.root]) for each in parts if unseen[each.root]]
        whole = [each for each in parts if not unseen[each.root]]
        entries += packed(whole, min(self._store.space.share // 2, _LARGEST_PACK))
        notices = []
        for entry in entries:
            if not await self._insist(partial(self._store.save, entry)):
                for root, *_ in entry.parts:
                    if root.is_stored and not root.is_marked_as_partial:
                        root.is_marked_as_partial = True
                        notices.append(DeletionPart(root, [], "Refused"))
        for entry in packed(notices, _LARGEST_PACK):
            await self._insist(partial(self._store.save, entry))

    def _unseen(self, part: DeletionPart, taken: Sequence[DeletedObject]) -> dict[str, str]:
        """A chart may have a Namespace or a CRD, and a Namespace may own one."""
        candidates = [*part.objects, *([part.root.deleted] if part.outcome else ())]
        holders = (e for e in candidates if e.uninstalls or containment.is_container(e.item))
        return {k: why for each in holders for k, why in self._watches.unseen(each, taken).items()}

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
        store, failing = self._store, len(self._watches.errors) + bool(self._failing)
        gauges = {
            "bytes": ("How much the trash holds.", store.space.used),
            "limit_bytes": ("How much it may hold.", store.space.limit),
            "failing": ("Kinds that it cannot watch, and one more if it cannot write.", failing),
        }
        for name, (meaning, value) in gauges.items():
            yield GaugeMetricFamily(f"teardown_trash_{name}", meaning, value)
        yield CounterMetricFamily("teardown_trash_saved_objects", "Objects saved.", store.saved)
        meaning = "Entries that were evicted before their TTL, or refused."
        dropped = CounterMetricFamily("teardown_trash_dropped", meaning, labels=["reason"])
        for reason, value in store.dropped.items():
            dropped.add_metric([reason], value)
        yield dropped
