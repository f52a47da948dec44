"""Watches every kind for deletions, and keeps no living object.

Where a watch cannot take up from where the last one stopped, as after a restart, the history is
read from there on with the same reader that `restore` uses.
"""

import asyncio
import random
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace

import structlog

from controller.engine.history import exact_lists
from controller.engine.history.reader import (
    Gap,
    History,
    is_recorded,
    read_history,
    read_record_before,
)
from controller.engine.history.timeline import DeletedObject, Timeline
from controller.graph.relations.containment import is_container
from controller.kube import decoding, editing
from controller.kube.client import Query
from controller.kube.cluster import Cluster
from controller.kube.concurrency import concurrently
from controller.kube.errors import ApiError, KubeError, NotFoundError
from controller.kube.objects import CRD, SECRET, Meta, Resource
from controller.kube.status import error_from
from controller.kube.watch import BACKOFF, WATCH_SECONDS, lines_of
from controller.policy.outcome import listing
from controller.reconcilers.trash.pending import SETTLING_SECONDS, PendingDeletions

log = structlog.get_logger()

# How long the other kinds wait for one whose watch is broken, since it may have their cause.
_PATIENCE_SECONDS = 30.0
# A kind that is no longer served is remembered for as long as the history may have its objects.
_ENDED_SECONDS = 600.0
_READ_TRIES = 3
# Expired; the kind was removed; or the server was restored to an earlier state.
_CANNOT_RESUME = (410, 404, 504)


class DeletionWatches:
    def __init__(
        self,
        home: Cluster,
        pending: PendingDeletions,
        own_namespace: str,
        on_own_secret: Callable[[Meta, bool], None],
    ) -> None:
        """Nothing in `own_namespace` is recorded. `on_own_secret` is told of each Secret there,
        and whether it is gone."""
        self.positions: dict[str, int] = {}
        """For each kind, the version up to which its deletions are in `pending`."""
        self.errors: dict[str, KubeError] = {}
        """The kinds that cannot be followed just now."""
        self.has_news, self.has_room = asyncio.Event(), asyncio.Event()
        self._home, self._pending = home, pending
        self._own_namespace, self._on_own_secret = own_namespace, on_own_secret
        self._watched: dict[str, Resource] = {}
        self._ended: dict[str, tuple[Resource, float]] = {}
        self._reach: dict[str, int] = {}
        """The kinds of which some deletions before this version could not be read."""
        self._behind_until: dict[str, float] = {}
        self._failed_reads: dict[str, int] = {}
        self._kinds_changed = asyncio.Event()

    @property
    def are_level(self) -> bool:
        """Whether no watch is known to be behind the others."""
        return max(self._behind_until.values(), default=0) < time.monotonic()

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
            history.gaps[resource] = Gap(None, error) if error else Gap(self._reach.get(name, 0))
        if root.is_late:
            # An earlier process may have saved its beginning, and then only the gaps matter.
            return history.unseen(root) | history.unseen(replace(root, is_late=False, intact_at=0))
        return history.unseen(root)

    async def run(self) -> None:
        """`positions` must have at least one kind, which stands for those that it lacks."""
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
        oldest = min(self.positions.values())
        for resource in due:
            self.positions.setdefault(str(resource), oldest)
            self._note_behind(str(resource))
        self._forget_all_but(served)
        versions = await concurrently(self._latest_version, due)
        present = {each: version for each, version in zip(due, versions, strict=True) if version}
        if present:
            await self._catch_up(present)
        return all(str(each) in self._watched for each in due) and not discovery.stale

    def _forget_all_but(self, served: dict[str, Resource]) -> None:
        recent = time.monotonic() - _ENDED_SECONDS
        self._ended = {name: each for name, each in self._ended.items() if each[1] > recent}
        silent = self._home.discovery.stale
        for name in self.positions.keys() - served.keys() - self._watched.keys():
            for facts in (self.errors, self._reach, self._behind_until, self._failed_reads):
                facts.pop(name, None)
            if name not in self._ended and name.partition(".")[2] not in silent:
                del self.positions[name]

    async def _latest_version(self, resource: Resource) -> int | None:
        try:
            return await exact_lists.latest_version(self._home.client, Query(resource))
        except KubeError as error:
            self._note_error(str(resource), error)
            return None

    async def _catch_up(self, present: dict[Resource, int]) -> None:
        """`present` has a version of each kind from before the history is read."""
        after = {str(each): min(self.positions[str(each)], at) for each, at in present.items()}
        history = await read_history(self._home, after=after)
        gone = {
            uid
            for uid, each in history.deleted.items()
            if is_container(each.item) and await self._has_gone(each, after)
        }
        for each in history.deleted.values():
            floor = after.get(str(each.resource))
            if floor is not None and each.saved.meta.namespace != self._own_namespace:
                # What was only listed in a Namespace or CRD may have gone much later than that.
                is_dated = bool(each.gone_at or each.deleted_at) or is_container(each.item)
                is_saved = is_dated and each.intact_at < floor
                self._pending.add(each, time.monotonic(), is_saved=is_saved)
                if each.saved.meta.uid in gone:
                    self._pending.note_gone(each, time.monotonic())
        self.has_news.set()
        gaps = {str(resource): gap for resource, gap in history.gaps.items()}
        incomplete: list[str] = []
        as_stored = {str(each): each for each in history.resources}
        for served, version in present.items():
            name = str(served)
            resource, gap = as_stored.get(name, served), gaps.get(name, Gap(None))
            failures = self._failed_reads[name] = self._failed_reads.get(name, 0) + 1
            if gap.error:
                self._note_error(name, gap.error)
            if gap.reach is None or (gap.error and failures < _READ_TRIES):
                continue
            if gap.hides(after[name]):
                self._reach[name] = gap.reach
                incomplete.append(name)
            del self._failed_reads[name]
            self.positions[name], self._watched[name] = version, resource
            self._home.spawn(self._follow(resource))
        if incomplete:
            kinds = listing(incomplete, len(incomplete))
            log.warning("the server's history does not reach back to the trash's", resources=kinds)

    async def _has_gone(self, container: DeletedObject, after: dict[str, int]) -> bool:
        if (floor := after.get(str(container.resource))) is None:
            return False
        if container.gone_at:
            return container.gone_at > floor
        return not await editing.same(self._home.client, container.resource, container.saved.meta)

    async def _follow(self, resource: Resource) -> None:
        name, failures = str(resource), 0
        while True:
            opened = time.monotonic()
            try:
                await self._watch(resource)
            except KubeError as error:
                self._note_behind(name)
                if isinstance(error, NotFoundError):
                    self._ended[name] = resource, time.monotonic()
                if isinstance(error, ApiError) and error.status in _CANNOT_RESUME:
                    del self._watched[name]
                    self.look_for_kinds()
                    return
                self._note_error(name, error)
            is_healthy = name not in self.errors and time.monotonic() - opened > SETTLING_SECONDS
            failures = 0 if is_healthy else failures + 1
            await asyncio.sleep(BACKOFF.pause(failures) * random.uniform(0.75, 1.0))

    async def _watch(self, resource: Resource) -> None:
        name, seconds = str(resource), random.randint(*WATCH_SECONDS)
        async with self._home.client.watch(
            Query(resource), str(self.positions[name]), metadata_only=False, seconds=seconds
        ) as stream:
            self.errors.pop(name, None)
            if self._behind_until.pop(name, None):
                self._behind_until[""] = time.monotonic() + SETTLING_SECONDS
            async for lines in lines_of(stream):
                for event in map(decoding.event, lines):
                    if event.type == "ERROR":
                        raise error_from(bytes(event.object), secret=resource.group_kind == SECRET)
                    version = decoding.identity(event.object).resource_version
                    position = exact_lists.as_number(version)
                    if event.type != "BOOKMARK":
                        await self._observe(resource, event)
                    self.positions[name] = position

    async def _observe(self, resource: Resource, event: decoding.Event) -> None:
        # A timeline that lasted would keep a copy of each of Helm's records.
        timeline = Timeline(resource)
        meta = timeline.observe(event)
        if meta.namespace == self._own_namespace:
            if resource.group_kind == SECRET:
                self._on_own_secret(meta, event.type == "DELETED")
        elif deleted := timeline.deleted.get(meta.uid):
            if deleted.uninstalls and not self._pending.known(meta.uid):
                await read_record_before(self._home.client, deleted)
            self._pending.add(deleted, time.monotonic())
            if deleted.gone_at and is_container(deleted.item):
                self._pending.note_gone(deleted, time.monotonic())
            self.has_news.set()
            while self._pending.is_full:
                self.has_room.clear()
                await self.has_room.wait()
        else:
            self._pending.note_intact(meta)

    def _note_behind(self, name: str) -> None:
        self._behind_until.setdefault(name, time.monotonic() + _PATIENCE_SECONDS)

    def _note_error(self, name: str, error: KubeError) -> None:
        if name not in self.errors:
            log.warning("the trash cannot watch a kind", resource=name, error=str(error))
        self.errors[name] = error
