"""Watches every kind for deletions, and keeps no living object.

Where a watch cannot take up from where the last one stopped, as after a restart, `catch_up` reads
the history from there on. It also reads a flood, for which the kind's watch is closed for a while.
"""

import asyncio
import math
import random
import time
from collections import deque
from collections.abc import Sequence
from contextlib import suppress
from copy import copy
from dataclasses import replace
from functools import partial

import structlog
from msgspec import structs

from controller.engine.history import exact_lists
from controller.engine.history.reader import (
    Gap,
    History,
    as_stored,
    is_recorded,
    read_record_before,
)
from controller.engine.history.timeline import DeletedObject, Timeline
from controller.engine.snapshots.in_trash import TrashGap
from controller.graph.kinds import is_builtin
from controller.graph.relations.containment import CONTAINER_KINDS
from controller.kube import decoding
from controller.kube.client import Query
from controller.kube.cluster import Cluster
from controller.kube.errors import ApiError, KubeError, NotFoundError
from controller.kube.objects import CRD, SECRET, Resource
from controller.kube.resources import NAMESPACES
from controller.kube.status import error_from
from controller.kube.watch import BACKOFF, WATCH_SECONDS, lines_of
from controller.reconcilers.trash.catch_up import CatchUp
from controller.reconcilers.trash.pending import SETTLING_SECONDS, PendingDeletions
from controller.reconcilers.trash.store import KindProgress, TrashStore

log = structlog.get_logger()

# How long the other kinds wait for one whose watch is broken, since it may have their cause.
_PATIENCE_SECONDS = 30.0
# A kind that is no longer served is remembered for as long as the history may have its objects.
_ENDED_SECONDS = 600.0
_READ_TRIES = 3
# Expired; the kind was removed; or the server was restored to an earlier state.
_CANNOT_RESUME = (410, 404, 504)
# To send each event by itself adds about a sixth to the server's work for a deletion. A flood is
# therefore left in its watch cache, which keeps an event for 75 seconds, and is read in one go.
_FLOOD_DELETIONS, _FLOOD_SECONDS, _FLOOD_PAUSE_SECONDS = 50, 1.0, 15.0


class DeletionWatches:
    def __init__(self, home: Cluster, pending: PendingDeletions, store: TrashStore) -> None:
        """Nothing in the store's namespace is recorded."""
        self.errors: dict[str, KubeError] = {}
        """The kinds that cannot be followed just now."""
        self.has_news, self.has_room = asyncio.Event(), asyncio.Event()
        self.caught_up_from = 0.0
        """When it last began to read the history."""
        self._home, self._pending, self._store = home, pending, store
        self._progress: dict[str, KindProgress] = {}
        """How far each kind's deletions are in `pending`."""
        self._watched: dict[str, Resource] = {}
        self._read_before: set[str] = set()
        self._ended: dict[str, tuple[Resource, float]] = {}
        self._behind_since: dict[str, float] = {}
        self._open_since: dict[str, float] = {}
        self._failed_reads: dict[str, int] = {}
        self._kinds_changed = asyncio.Event()

    @property
    def read_until(self) -> float:
        """The time up to which no kind is known to be behind, of those that are worth the wait."""
        now = time.monotonic()
        times = (
            since
            for name, since in self._behind_since.items()
            if not self._is_following(name)
            and (name not in self.errors or since > now - _PATIENCE_SECONDS)
        )
        return min(times, default=now)

    def _is_following(self, name: str) -> bool:
        """A watch that cannot resume says so at once."""
        return time.monotonic() - self._open_since.get(name, math.inf) > SETTLING_SECONDS

    def progress(self) -> dict[str, KindProgress]:
        newest = max(each.position for each in self._progress.values())
        for name in filter(self._is_following, self._watched):
            self._progress[name].level, self._progress[name].level_at = newest, time.time()
        return {name: copy(each) for name, each in self._progress.items()}

    @property
    def resources(self) -> list[Resource]:
        return [*self._watched.values(), *(resource for resource, _ in self._ended.values())]

    def look_for_kinds(self) -> None:
        self._kinds_changed.set()

    def unseen(self, root: DeletedObject, taken: Sequence[DeletedObject]) -> dict[str, str]:
        """The kinds that a deletion takes and that may be missing, with the causes."""
        history = History(self.resources, list(self._home.discovery.stale))
        history.deleted = {
            each.saved.meta.uid: each for each in taken if each.resource.group_kind == CRD
        }
        for resource in filter(is_recorded, self._home.discovery):
            error = self.errors.get(name := str(resource))
            reach = self._progress[name].reach if name in self._progress else 0
            history.gaps[resource] = Gap(None, error) if error else Gap(reach)
        if root.is_late:
            # An earlier process may have saved its beginning, and then only the gaps matter.
            return history.unseen(root) | history.unseen(replace(root, is_late=False, intact_at=0))
        return history.unseen(root)

    def resume_from(self, checkpoint: dict[str, KindProgress]) -> None:
        """It must have Namespaces, which stand for the kinds that it lacks."""
        self._progress = checkpoint

    async def run(self) -> None:
        failures = 0
        while True:
            self._kinds_changed.clear()
            try:
                is_whole = await self._follow_new_kinds()
            except KubeError as error:
                log.warning("the trash cannot read the server's history", error=str(error))
                is_whole = False
            failures = 0 if is_whole else failures + 1
            await asyncio.sleep(SETTLING_SECONDS / 4)  # Many watches break together.
            with suppress(TimeoutError):
                async with asyncio.timeout(BACKOFF.pause(failures) or None):
                    await self._kinds_changed.wait()

    async def _follow_new_kinds(self) -> bool:
        """Returns false if any has to be tried again."""
        discovery = self._home.discovery
        await discovery.refresh()
        served = {str(each): each for each in discovery if is_recorded(each) and each.watchable}
        due = [each for name, each in served.items() if name not in self._watched]
        oldest = min(each.position for each in self._progress.values())
        for name in map(str, due):
            if name not in self._progress or name in self._ended:
                self._progress[name] = structs.replace(
                    self._progress[str(NAMESPACES)], position=oldest, reach=0
                )
                self._ended.pop(name, None)
            self._note_behind(name)
        self._forget_all_but(served)
        reader = CatchUp(self._home.client, self._pending, self._observe, self._add)
        for are_containers in (True, False):
            kinds = [each for each in due if (each.group_kind in CONTAINER_KINDS) == are_containers]
            self.caught_up_from = time.monotonic()
            await asyncio.gather(*map(partial(self._catch_up, reader), kinds))
        return all(str(each) in self._watched for each in due) and not discovery.stale

    def _forget_all_but(self, served: dict[str, Resource]) -> None:
        recent = time.monotonic() - _ENDED_SECONDS
        self._ended = {name: each for name, each in self._ended.items() if each[1] > recent}
        silent = self._home.discovery.stale
        for name in self._progress.keys() - served.keys() - self._watched.keys():
            for facts in (self.errors, self._behind_since, self._failed_reads):
                facts.pop(name, None)
            self._read_before.discard(name)
            if name != str(NAMESPACES) and name.partition(".")[2] not in silent:
                del self._progress[name]

    async def _catch_up(self, reader: CatchUp, served: Resource) -> None:
        name, resource = str(served), await as_stored(self._home.client, served)
        progress, began = self._progress[name], time.time()
        try:
            position, present, gap = await reader.read(
                resource, progress.position, is_first=name not in self._read_before
            )
        except KubeError as error:
            self._note_error(name, error)
            return
        failures = self._failed_reads[name] = self._failed_reads.get(name, 0) + 1
        if gap.error:
            self._note_error(name, gap.error)
            if failures < _READ_TRIES:
                return
        if gap.hides(min(progress.position, present)):
            progress.reach = gap.reach or present
        if gap.hides(min(max(progress.position, progress.level), present)):
            self._store.note_gap(TrashGap("missed", progress.level_at, began, [name]))
        progress.position, progress.level, progress.level_at = position, present, began
        del self._failed_reads[name], self._behind_since[name]
        self._read_before.add(name)
        self._watched[name] = resource
        self._home.spawn(self._follow(resource))
        self.has_news.set()

    async def _follow(self, resource: Resource) -> None:
        name, failures = str(resource), 0
        while True:
            opened = time.monotonic()
            try:
                if await self._watch_until_flooded(resource):
                    self._note_behind(name)
                    self._progress[name].level = 0
                    await asyncio.sleep(_FLOOD_PAUSE_SECONDS)
                    break
            except KubeError as error:
                self._note_behind(name)
                if isinstance(error, NotFoundError):
                    self._ended[name] = resource, time.monotonic()
                if isinstance(error, ApiError) and error.status in _CANNOT_RESUME:
                    break
                self._note_error(name, error)
            is_healthy = name not in self.errors and time.monotonic() - opened > SETTLING_SECONDS
            failures = 0 if is_healthy else failures + 1
            await asyncio.sleep(BACKOFF.pause(failures) * random.uniform(0.75, 1.0))
        del self._watched[name]
        self.look_for_kinds()

    async def _watch_until_flooded(self, resource: Resource) -> bool:
        """Returns false if the watch has simply ended."""
        name, seconds = str(resource), random.randint(*WATCH_SECONDS)
        progress, times = self._progress[name], deque[float](maxlen=_FLOOD_DELETIONS)
        # The objects of a deleted CRD cannot be read once it has gone.
        may_pause = resource.group_kind not in CONTAINER_KINDS and is_builtin(resource.group)
        async with self._home.client.watch(
            Query(resource), str(progress.position), metadata_only=False, seconds=seconds
        ) as stream:
            self.errors.pop(name, None)
            self._open_since.setdefault(name, time.monotonic())
            async for lines in lines_of(stream):
                for event in map(decoding.event, lines):
                    if event.type == "ERROR":
                        raise error_from(bytes(event.object), secret=resource.group_kind == SECRET)
                    version = decoding.identity(event.object).resource_version
                    position = exact_lists.as_number(version)
                    if event.type != "BOOKMARK":
                        await self._observe(resource, progress.position, event)
                    progress.position = position
                    if event.type == "DELETED" and may_pause:
                        times.append(now := time.monotonic())
                        if len(times) == _FLOOD_DELETIONS and now - times[0] < _FLOOD_SECONDS:
                            return True
        return False

    async def _observe(self, resource: Resource, position: int, event: decoding.Event) -> None:
        """What happened up to `position` has been saved."""
        # A timeline that lasted would keep a copy of each of Helm's records.
        timeline = Timeline(resource)
        meta = timeline.observe(event)
        is_saved = int(meta.resource_version) <= position
        if meta.namespace == self._store.namespace:
            if resource.group_kind == SECRET:
                self._store.observe(meta, is_gone=event.type == "DELETED")
        elif deleted := timeline.deleted.get(meta.uid):
            if deleted.uninstalls and not (is_saved or self._pending.known(meta.uid)):
                await self._read_record_before(deleted)
            await self._add(deleted, is_saved)
            if deleted.gone_at and not is_saved and resource.group_kind in CONTAINER_KINDS:
                self._pending.note_gone(deleted)
        else:
            self._pending.note_intact(meta)

    async def _read_record_before(self, record: DeletedObject) -> None:
        """However long that takes, the release's objects must wait for what they went with."""
        name = str(record.resource)
        if open_since := self._open_since.get(name):
            self._note_behind(name)
        await read_record_before(self._home.client, record)
        if open_since:
            self._open_since[name] = open_since

    async def _add(self, deleted: DeletedObject, is_saved: bool) -> None:
        if deleted.saved.meta.namespace == self._store.namespace:
            return
        name = str(deleted.resource)
        while not self._pending.has_room_for(deleted.resource):
            if name in self._watched:
                self._note_behind(name)
                self._progress[name].level = 0
            self.has_room.clear()
            await self.has_room.wait()
            if name in self._watched:
                self._open_since[name] = time.monotonic()
        self._pending.add(deleted, time.monotonic(), is_saved=is_saved)
        self.has_news.set()

    def _note_behind(self, name: str) -> None:
        if self._is_following(name) or name not in self._behind_since:
            self._behind_since[name] = time.monotonic()
        self._open_since.pop(name, None)

    def _note_error(self, name: str, error: KubeError) -> None:
        if name not in self.errors:
            log.warning("the trash cannot watch a kind", resource=name, error=str(error))
        self.errors[name] = error
