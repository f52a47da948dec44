"""Reads what was deleted lately in a cluster or a namespace, with the caller's rights.

What could not be read is never passed off as nothing: see `History.gaps` and `History.unseen`.
"""

import asyncio
from collections.abc import Awaitable, Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

from controller.engine.history import exact_lists
from controller.engine.history.exact_lists import CompactionPoint, EarlierDeletions
from controller.engine.history.replay import Observer, Replayed, replay
from controller.engine.history.timeline import DeletedObject, Timeline, copy_of, is_ending
from controller.engine.snapshots.stored_version import in_stored_version
from controller.graph.kinds import METRICS_GROUPS, is_builtin
from controller.graph.relations import containment
from controller.kube import clock, decoding
from controller.kube.client import Client, Query
from controller.kube.cluster import Cluster
from controller.kube.concurrency import concurrently
from controller.kube.errors import ApiError, ForbiddenError, KubeError, UnreachableError
from controller.kube.objects import CLAIM, CRD, NAMESPACE, STATEFUL_SET, Meta, Resource
from controller.kube.resources import LEASES

# Each watch takes a connection. macOS gives a process 256 open files by default.
_WATCHES_AT_ONCE = 220
# For one kind. One that is behind a dead conversion webhook must not use up the others' history.
_KIND_SECONDS = 45.0
EVERY_KIND = "objects of any kind"
WITHOUT_CRD = "they cannot be read until their CRD is restored"
_EXPIRED = "the server's history of them does not reach back that far"


def is_recorded(resource: Resource) -> bool:
    """Events and Leases change all the time, and nobody wants one back."""
    return resource.can_linger and resource.group_kind != LEASES.group_kind


class Gap(NamedTuple):
    """A kind of which the history is known only from some version on, or not at all."""

    reach: int | None
    error: KubeError | None = None

    def hides(self, version: int) -> bool:
        return self.reach is None or version < self.reach

    @property
    def cause(self) -> str:
        if isinstance(self.error, ForbiddenError):
            return "you may not list them"
        return str(self.error or _EXPIRED)


@dataclass
class History:
    resources: list[Resource]
    """The kinds that are served."""
    silent_groups: list[str] = field(default_factory=list)
    deleted: dict[str, DeletedObject] = field(default_factory=dict)
    """By UID."""
    gaps: dict[Resource, Gap] = field(default_factory=dict)
    """One for each kind that was to be read."""
    listed: set[tuple[str, Resource]] = field(default_factory=set)
    """The UID of a Namespace or CRD, and a kind of which all that it had is in `deleted`."""
    unwatched: dict[Resource, KubeError] = field(default_factory=dict)
    """The kinds that are known only from lists, which can miss a short-lived object."""
    since: float | None = None
    """The time of `reach`, or a later one, if any can be told."""

    @property
    def reach(self) -> int:
        """The version from which on every kind is known, of those that could be read."""
        return max((gap.reach or 0 for gap in self.gaps.values() if not gap.error), default=0)

    def unseen(self, root: DeletedObject) -> dict[str, str]:
        """The kinds that may have gone with `root` and may be missing, with the causes."""
        kind, meta = root.resource.group_kind, root.saved.meta
        is_release = root.uninstalls is not None
        is_container = containment.is_container(root.item)
        # Nothing says which kinds these had, and hardly any user may read every kind.
        allowed = (k for k, gap in self.gaps.items() if not isinstance(gap.error, ForbiddenError))
        kinds = kinds_in(root, self.gaps) if is_container else _kinds_taken_by(root, allowed)
        if root.is_late and (kinds or is_container):
            return {EVERY_KIND: "the deletion began before the server's history does"}
        found = {
            str(each): self.gaps[each].cause
            for each in kinds
            if self.gaps[each].hides(root.intact_at) and (meta.uid, each) not in self.listed
        }
        if kind == NAMESPACE:
            found |= self.unanswered()
        for crd in self.absent_definitions() if is_container or is_release else ():
            is_namespaced = decoding.document(crd.saved.raw)["spec"]["scope"] == "Namespaced"
            went_later = crd.intact_at > root.intact_at
            if crd is root or (went_later and kind != CRD and (is_namespaced or is_release)):
                found[crd.saved.meta.name] = WITHOUT_CRD
        return found

    def unanswered(self) -> dict[str, str]:
        """The API groups that may have had objects, and whose kinds are unknown, with the cause."""
        groups = (each for each in self.silent_groups if each not in METRICS_GROUPS)
        return dict.fromkeys(groups, "their API server is not answering")

    def absent_definitions(self) -> list[DeletedObject]:
        served = set(map(str, self.resources))
        crds = (each for each in self.deleted.values() if each.resource.group_kind == CRD)
        return [each for each in crds if each.saved.meta.name not in served]


def kinds_in(container: DeletedObject, resources: Iterable[Resource]) -> list[Resource]:
    if container.resource.group_kind == NAMESPACE:
        return [each for each in resources if each.namespaced]
    return [each for each in resources if str(each) == container.saved.meta.name]


def _kinds_taken_by(root: DeletedObject, resources: Iterable[Resource]) -> list[Resource]:
    """What any other built-in kind owns is made again by its controller."""
    resource = root.resource
    if root.uninstalls:
        return list(resources)
    if resource.group_kind == STATEFUL_SET:
        return [each for each in resources if each.group_kind == CLAIM]
    if is_builtin(resource.group):
        return []
    reaches_out = root.saved.meta.finalizers or not resource.namespaced
    return [each for each in resources if each.namespaced or reaches_out]


async def read_history(
    cluster: Cluster,
    namespace: str = "",
    opens: Callable[[DeletedObject], bool] = lambda _: True,
    *,
    only_contents: bool = False,
    after: int = 0,
) -> History:
    """What was deleted in one namespace and at cluster scope, or by default everywhere.

    `opens` chooses the deleted Namespaces and CRDs whose contents are also listed as they were just
    before. That costs a request for each kind, and finds what has yet to go as well.

    With `only_contents`, other deletions inside the namespace may be missed, to save time: its
    built-in kinds are watched only briefly, and the others not at all, unless a list fails.

    No lists are compared for the time before the version `after`.
    """
    await cluster.discovery.refresh()
    resources = await concurrently(partial(as_stored, cluster.client), list(cluster.discovery))
    history = History(resources, list(cluster.discovery.stale))
    reader = _Reader(cluster.client, namespace, history, opens, after, only_contents=only_contents)
    await reader.read()
    return history


async def as_stored(client: Client, resource: Resource) -> Resource:
    with suppress(KubeError):  # Reading its objects will fail too, and say why.
        return await in_stored_version(client, resource)
    return resource


async def time_of(client: Client, version: int) -> float | None:
    """Versions have no time, but the control plane renews its Leases every few seconds."""
    with suppress(KubeError):
        leases = exact_lists.objects_at(client, Query(LEASES, "kube-system"), version)
        specs = [decoding.document(raw).get("spec") or {} async for _, raw in leases]
        return max(filter(None, (clock.moment(s.get("renewTime")) for s in specs)), default=None)
    return None


async def read_record_before(client: Client, record: DeletedObject) -> None:
    """Gives a record of Helm's the state that it had before the uninstall rewrote it."""
    query = Query(record.resource, record.saved.meta.namespace, name=record.saved.meta.name)
    with suppress(KubeError):
        async for meta, raw in exact_lists.objects_at(client, query, record.intact_at):
            if meta.uid == record.saved.meta.uid and not is_ending(record.resource, meta):
                record.saved, record.is_late = copy_of(record.resource, raw), False


async def _replay_from_first_deletion(client: Client, query: Query, observe: Observer) -> Replayed:
    """For a kind with large objects that are seldom deleted, the metadata is read first."""
    versions = []

    async def look(event: decoding.Event) -> None:
        if (meta := decoding.meta(event.object)).terminating or event.type == "DELETED":
            versions.append(int(meta.resource_version) - 1)

    outline = await replay(client, query, look, metadata_only=True)
    if not versions:
        return outline
    whole = await replay(client, query, observe, after=versions[0])
    return whole._replace(start=outline.start) if whole.start == versions[0] else whole


_Contents = dict[Resource, list[tuple[Meta, bytes]]]


class _Reader:
    def __init__(
        self,
        client: Client,
        namespace: str,
        history: History,
        opens: Callable[[DeletedObject], bool],
        after: int,
        *,
        only_contents: bool,
    ) -> None:
        self._client, self._namespace, self._history = client, namespace, history
        self._opens, self._after = opens, after
        self._kinds = list(filter(is_recorded, history.resources))
        self._brief = {each for each in self._kinds if only_contents and each.namespaced}
        self._compaction = CompactionPoint(client)
        self._watches = asyncio.Semaphore(_WATCHES_AT_ONCE)
        self._creations: list[tuple[int, str]] = []
        self._replayed: dict[Resource, Replayed] = {}
        self._one_listing = asyncio.Lock()
        self._opened: list[str] = []
        self._listings: dict[tuple[str, int], asyncio.Task[_Contents]] = {}

    async def read(self) -> None:
        history = self._history
        try:
            # The watches come first, because a compaction cannot take away what they have read.
            watched = (k for k in self._kinds if is_builtin(k.group) or k not in self._brief)
            await asyncio.gather(*(self._attempt(self._replay, each) for each in watched))
            of_containers = [
                each for each in self._kinds if each.group_kind in containment.CONTAINER_KINDS
            ]
            await concurrently(partial(self._attempt, self._go_back), of_containers)
            opened = list(filter(self._is_opened, history.deleted.values()))
            self._opened = [each.saved.meta.uid for each in opened]
            # The earliest comes last, so that its copy of an object that two of them held is kept.
            for container in sorted(opened, key=lambda each: -each.intact_at):
                if not container.is_late:
                    self._add_contents(container, await self._listing(container))
        finally:
            for task in self._listings.values():
                task.cancel()
        unlisted = self._settle_brief_kinds(opened)
        await asyncio.gather(*(self._attempt(self._replay, each) for each in unlisted))
        others = [k for k in self._kinds if k not in of_containers and k not in self._brief]
        await concurrently(partial(self._attempt, self._go_back), others)
        later = (stamp for version, stamp in self._creations if version >= history.reach)
        moment = await time_of(self._client, history.reach) or clock.moment(min(later, default=""))
        history.since = moment

    def _is_opened(self, deleted: DeletedObject) -> bool:
        return containment.is_container(deleted.item) and self._opens(deleted)

    def _settle_brief_kinds(self, opened: list[DeletedObject]) -> list[Resource]:
        """Returns those whose lists have failed, which have to be read in full after all."""
        history = self._history
        unlisted = [
            kind
            for kind in self._brief
            if any((uid, kind) not in history.listed for uid in self._opened)
        ]
        self._brief.difference_update(unlisted)
        for kind in self._brief:
            gap = history.gaps.get(kind, Gap(None))
            known = filter(None, (gap.reach, *(each.intact_at for each in opened)))
            # A brief watch alone says nothing of how far back the history reaches.
            history.gaps[kind] = gap._replace(reach=min(known, default=None) if opened else None)
        return unlisted

    def _query(self, resource: Resource) -> Query:
        if resource.group_kind == NAMESPACE:
            return Query(resource, name=self._namespace)
        return Query(resource, self._namespace if resource.namespaced else "")

    async def _attempt(self, read: Callable[[Resource], Awaitable[None]], kind: Resource) -> None:
        gaps = self._history.gaps
        try:
            async with self._watches, asyncio.timeout(_KIND_SECONDS):
                await read(kind)
            return
        except TimeoutError:
            failure: KubeError = UnreachableError(f"no full answer in {_KIND_SECONDS:.0f}s")
        except KubeError as error:
            if isinstance(error, ApiError) and error.status == 401:
                raise
            failure = error
        gaps[kind] = gaps.get(kind, Gap(None))._replace(error=failure)

    async def _replay(self, resource: Resource) -> None:
        query, timeline = self._query(resource), Timeline(resource)

        async def observe(event: decoding.Event) -> None:
            meta = timeline.observe(event)
            if event.type == "ADDED" and meta.creation_timestamp:
                self._creations.append((int(meta.resource_version), meta.creation_timestamp))
            elif (
                (deleted := timeline.deleted.get(meta.uid))
                and not deleted.is_late
                and self._is_opened(deleted)
            ):
                self._listing(deleted)  # It runs while the watches wait for their bookmarks.

        try:
            if resource.group_kind == CRD:
                replayed = await _replay_from_first_deletion(self._client, query, observe)
            else:
                is_brief = resource in self._brief
                replayed = await replay(self._client, query, observe, is_brief=is_brief)
            self._replayed[resource], reach = replayed, replayed.start
            self._history.unwatched.pop(resource, None)
        except KubeError as error:
            # Lists need other rights than a watch, and no cache.
            self._replayed.pop(resource, None)
            self._history.unwatched[resource] = error
            reach = await exact_lists.latest_version(self._client, query)
        for uid, each in timeline.deleted.items():
            self._history.deleted.setdefault(uid, each)
        self._history.gaps[resource] = Gap(reach)
        for each in timeline.deleted.values():
            if each.is_late and each.uninstalls:
                await read_record_before(self._client, each)

    async def _go_back(self, resource: Resource) -> None:
        """Compares lists for the time before the replay, and after it if its end is unproven."""
        history, query = self._history, self._query(resource)
        if (until := history.gaps[resource].reach) is None:
            return
        is_listed = any((uid, resource) in history.listed for uid in self._opened)

        async def add(found: DeletedObject) -> None:
            if seen := history.deleted.get(found.saved.meta.uid):
                found.gone_at = seen.gone_at
            history.deleted[found.saved.meta.uid] = found

        def known() -> list[str]:
            return [uid for uid, each in history.deleted.items() if each.resource == resource]

        if (replayed := self._replayed.get(resource)) and not replayed.is_complete:
            history.gaps[resource], until = Gap(None), max(until, self._after)
            rest = (
                max(replayed.end, self._after),
                await exact_lists.latest_version(self._client, query),
            )
            later = EarlierDeletions(self._client, query, rest, known(), add)
            await later.read(self._compaction, thorough=True)
        earlier = EarlierDeletions(
            self._client, query, (self._after, until), known() if is_listed else (), add
        )
        try:
            await earlier.read(self._compaction, thorough=not is_listed)
        finally:
            history.gaps[resource] = Gap(earlier.reach)

    def _listing(self, container: DeletedObject) -> asyncio.Task[_Contents]:
        key = container.saved.meta.uid, container.intact_at
        if key not in self._listings:
            self._listings[key] = asyncio.create_task(self._list_contents(container))
        return self._listings[key]

    async def _list_contents(self, container: DeletedObject) -> _Contents:
        is_namespace = container.resource.group_kind == NAMESPACE
        namespace = container.saved.meta.name if is_namespace else self._namespace
        contents: _Contents = {}

        async def read(resource: Resource) -> None:
            query = Query(resource, namespace if resource.namespaced else "")
            version, gap = container.intact_at, self._history.gaps.get(resource, Gap(None))
            if version < self._compaction.version or isinstance(gap.error, ForbiddenError):
                return
            try:
                found = exact_lists.objects_at(self._client, query, version)
                contents[resource] = [each async for each in found]
            except KubeError as error:
                # The kind's gap says whether anything may be missing.
                if exact_lists.is_compacted(error):
                    with suppress(KubeError):
                        await self._compaction.move_past(version, query)

        async with self._one_listing:
            await concurrently(read, kinds_in(container, self._kinds))
        return contents

    def _add_contents(self, container: DeletedObject, contents: _Contents) -> None:
        history, version = self._history, container.intact_at
        for resource, objects in contents.items():
            for meta, raw in objects:
                if not is_ending(resource, meta):
                    saved = copy_of(resource, raw)
                    found = DeletedObject(resource, saved, version)
                    found = history.deleted.setdefault(meta.uid, found)
                    found.saved, found.is_late = saved, False
                elif seen := history.deleted.get(meta.uid):
                    seen.intact_at = min(seen.intact_at, version - 1)
            history.listed.add((container.saved.meta.uid, resource))
