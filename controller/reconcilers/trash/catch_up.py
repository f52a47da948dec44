"""Reads the deletions that a watch has not seen from the server's history, as `restore` does.

Each is passed on as it is found. So it holds a few pages of objects, and the UIDs of the few kinds
whose lists it is comparing.
"""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from typing import NamedTuple

from controller.engine.history import exact_lists
from controller.engine.history.exact_lists import CompactionPoint, EarlierDeletions
from controller.engine.history.reader import Gap, kinds_in
from controller.engine.history.replay import replay
from controller.engine.history.timeline import DeletedObject, copy_of, is_ending
from controller.graph.relations.containment import CONTAINER_KINDS
from controller.kube import decoding, editing
from controller.kube.client import Client, Query
from controller.kube.errors import KubeError
from controller.kube.objects import NAMESPACE, Resource
from controller.reconcilers.trash.pending import PendingDeletions

_LISTED_AT_ONCE = 4


class CaughtUp(NamedTuple):
    position: int
    """The version to watch from."""
    present: int
    """The version of etcd when the read began."""
    gap: Gap


class CatchUp:
    def __init__(
        self,
        client: Client,
        pending: PendingDeletions,
        observe: Callable[[Resource, int, decoding.Event], Awaitable[None]],
        add: Callable[[DeletedObject, bool], Awaitable[None]],
    ) -> None:
        """`observe` takes a kind's position and an event. `add` takes what lists have found, and
        whether that was saved before. Both wait while `pending` has no room."""
        self._client, self._pending, self._observe, self._add = client, pending, observe, add
        self._compaction = CompactionPoint(client)
        self._listing = asyncio.Semaphore(_LISTED_AT_ONCE)

    async def read(self, resource: Resource, position: int, *, is_first: bool) -> CaughtUp:
        """Namespaces and CRDs must be read before the other kinds. Raises `KubeError`.

        A process's first read of a kind begins before `position`, since what was deleted then may
        be the cause of what went later.
        """
        query = Query(resource)
        present = await exact_lists.latest_version(self._client, query)
        # The server may have been restored to an earlier state.
        position, start, end = min(position, present), present, present
        observe = partial(self._observe, resource, position)
        with suppress(KubeError):  # Lists need no cache.
            after = 1 if is_first else position
            start, end, _ = await replay(self._client, query, observe, after=after)
        gap = Gap(start)
        # A Namespace that began to go before the position may be taking its contents still.
        earliest = 0 if is_first and resource.group_kind == NAMESPACE else position
        if earliest < start:
            async with self._listing:
                gap = await self._compare_lists(resource, position, (earliest, start))
        return CaughtUp(max(position, end), present, gap)

    async def _compare_lists(
        self, resource: Resource, position: int, versions: tuple[int, int]
    ) -> Gap:
        holds_others = resource.group_kind in CONTAINER_KINDS

        async def add(found: DeletedObject) -> None:
            is_dated = holds_others or bool(found.deleted_at)
            await self._add(found, is_dated and found.intact_at < position)
            if holds_others and not await editing.same(self._client, resource, found.saved.meta):
                self._pending.note_gone(found)

        earlier = None
        try:
            listed = await self._list_contents(resource, versions)
            earlier = EarlierDeletions(self._client, Query(resource), versions, listed, add)
            earlier.accepts_undated = not holds_others
            await earlier.read(self._compaction, thorough=not listed)
            return Gap(earlier.reach)
        except KubeError as error:
            return Gap(earlier.reach if earlier else versions[1], error)

    async def _list_contents(self, resource: Resource, versions: tuple[int, int]) -> set[str]:
        """Adds what the Namespaces and CRDs had that were going then, and returns its UIDs."""
        listed, (first, last) = set(), versions
        for container in self._pending.containers():
            version = container.intact_at
            was_going = version < last and (container.gone_at or last) > first
            if container.is_late or not (was_going and kinds_in(container, [resource])):
                continue
            is_namespace = container.resource.group_kind == NAMESPACE
            query = Query(resource, container.saved.meta.name if is_namespace else "")
            try:
                async for meta, raw in exact_lists.objects_at(self._client, query, version):
                    if not is_ending(resource, meta):
                        listed.add(meta.uid)
                        await self._add(
                            DeletedObject(resource, copy_of(resource, raw), version), False
                        )
                    elif seen := self._pending.known(meta.uid):
                        seen.intact_at = min(seen.intact_at, version - 1)
            except KubeError as error:
                if not exact_lists.is_compacted(error):
                    raise
        return listed
