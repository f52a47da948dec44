"""Reads a kind as it was at past versions, which etcd has until it is compacted.

The API server compacts it every five minutes by default, to the version of five minutes before.
"""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Collection
from typing import NamedTuple

from controller.api import names
from controller.engine.history.timeline import DeletedObject, copy_of, is_ending
from controller.graph.relations import containment, ownership
from controller.kube import decoding
from controller.kube.client import Client, Query, path_of
from controller.kube.errors import ApiError, KubeError, UnreachableError
from controller.kube.objects import Meta

# An object may take a megabyte, so each page is sized by the objects of the one before it.
_FIRST_PAGE, _LARGEST_PAGE, _PAGE_BYTES = 20, 500, 2 << 20
_COMPACTED = 410
# How many objects of one kind may be listed to find short-lived ones, and to date deletions. Each
# request counts as a few more.
_SAMPLING_BUDGET, _DATING_BUDGET, _REQUEST_COST = 5_000, 100_000, 50


def is_compacted(error: KubeError) -> bool:
    return isinstance(error, ApiError) and error.status == _COMPACTED


def as_number(version: str) -> int:
    if not version.isdecimal():
        raise UnreachableError("its server keeps no history")
    return int(version)


async def latest_version(client: Client, query: Query) -> int:
    return as_number(await client.latest_version(_nothing_of(query)))


async def cached_version(client: Client, query: Query) -> int:
    """The version that the server's watch cache of the kind has reached."""
    page = await _page(client, _nothing_of(query), {"resourceVersion": "0"})
    return as_number(page.metadata.resource_version)


async def objects_at(
    client: Client, query: Query, version: int | str
) -> AsyncIterator[tuple[Meta, bytes]]:
    """Raises `KubeError`, even between two pages."""
    place = {"resourceVersion": str(version), "resourceVersionMatch": "Exact"}
    limit = _FIRST_PAGE
    while place:
        page = await _page(client, query, place | {"limit": str(limit)})
        for raw in page.items or ():
            yield decoding.meta(raw), bytes(raw)
        place = {"continue": page.metadata.next} if page.metadata.next else {}
        if page.items:
            fitting = len(page.items) * _PAGE_BYTES // sum(map(len, page.items))
            limit = max(1, min(fitting, _LARGEST_PAGE))


async def _page(client: Client, query: Query, place: dict[str, str]) -> decoding.Page:
    path = path_of(query.resource, query.namespace)
    return decoding.page(await client.request("GET", path, parameters=query.parameters() | place))


def _nothing_of(query: Query) -> Query:
    """A list for one name in one namespace reads a single key of etcd."""
    return query._replace(namespace=query.namespace or "default", name=query.name or "none")


class CompactionPoint:
    """The oldest version that etcd has, as far as that is known. All kinds share it."""

    def __init__(self, client: Client) -> None:
        self.version = 1
        self._client, self._turn = client, asyncio.Lock()

    async def move_past(self, refused: int, query: Query) -> None:
        """The server does not say which version is the oldest, so this is a binary search."""
        async with self._turn:
            if self.version > refused:
                return
            readable = max(await latest_version(self._client, query), refused + 1)
            while readable - refused > 1:
                middle = (refused + readable) // 2
                try:
                    _ = [
                        each async for each in objects_at(self._client, _nothing_of(query), middle)
                    ]
                    readable = middle
                except ApiError as error:
                    if not is_compacted(error):
                        raise
                    refused = middle
            self.version = readable


class _Stretch(NamedTuple):
    """These objects' deletions began after `first`, and no later than `last`."""

    first: int
    last: int
    objects: list[DeletedObject]


class EarlierDeletions:
    """Finds the deletions of one kind that began before its watch cache does, by comparing lists.

    It misses an object that was created and deleted between two of those lists, but not a Namespace
    or CRD that one of them shows terminating.
    """

    def __init__(
        self,
        client: Client,
        query: Query,
        versions: tuple[int, int],
        known: Collection[str],
        found: Callable[[DeletedObject], Awaitable[None]],
    ) -> None:
        """It looks between the two `versions`, but not for the UIDs in `known`."""
        self._after, until = versions
        self._found = found
        self.reach = until
        """The version after which `found` has had the deletions."""
        self.accepts_undated = False
        """Whether a deletion that would take too many lists to date is better than none."""
        self._client, self._query, self._until = client, query, until
        self._known = set(known)
        self._ending: dict[str, tuple[Meta, int]] = {}
        """The objects that a list has shown in their deletion, each with that list's version."""
        self._listed = 0

    async def read(self, compaction: CompactionPoint, *, thorough: bool) -> None:
        """Raises `KubeError`. `reach` then still holds."""
        if max(compaction.version, self._after) >= self._until:
            return
        try:
            self._known |= {meta.uid async for meta, _ in self._intact(self._query, self._until)}
            step = 4
            while self.reach > (earliest := max(compaction.version, self._after)):
                # An object is seen if it lived at least as long as it has been gone.
                is_cheap = thorough and self._listed < _SAMPLING_BUDGET
                version = max(self._until - step if is_cheap else 0, earliest)
                step *= 2
                try:
                    await self._step_back_to(version)
                except ApiError as error:
                    if not is_compacted(error):
                        raise
                    await compaction.move_past(version, self._query)
        except ApiError as error:
            if not is_compacted(error):
                raise
            await compaction.move_past(self._until, self._query)

    async def _step_back_to(self, version: int) -> None:
        resource, size = self._query.resource, 0
        missing: list[DeletedObject] = []
        async for meta, raw in self._intact(self._query, version):
            if meta.uid not in self._known:
                missing.append(DeletedObject(resource, copy_of(resource, raw), version))
                if (size := size + len(raw)) > _PAGE_BYTES:
                    await self._hand_over(missing, version, self.reach)
                    missing, size = [], 0
        await self._hand_over(missing, version, self.reach)
        if resource.group_kind in containment.CONTAINER_KINDS:
            for meta, ending_at in list(self._ending.values()):
                if ending_at > version and meta.uid not in self._known:
                    await self._find_before_deletion(meta, version, ending_at)
        self.reach = version

    async def _find_before_deletion(self, ending: Meta, absent_at: int, ending_at: int) -> None:
        """The object was created after `absent_at`, and was intact at least at that moment."""
        resource, query = self._query.resource, self._query._replace(name=ending.name)
        while ending_at - absent_at > 1:
            middle = (absent_at + ending_at) // 2
            listed = {meta.uid: raw async for meta, raw in self._intact(query, middle)}
            if raw := listed.get(ending.uid):
                found = DeletedObject(resource, copy_of(resource, raw), middle)
                await self._hand_over([found], middle, ending_at)
                return
            if self._ending[ending.uid][1] == middle:
                ending_at = middle
            else:
                absent_at = middle

    async def _hand_over(self, missing: list[DeletedObject], first: int, last: int) -> None:
        resource = self._query.resource
        # What a controller makes is never restored, and would use up the budget. That includes our
        # own records, which expire by the thousand after a flood.
        undated = [
            each
            for each in missing
            if resource.group_kind != names.RECORDS.group_kind
            and not ownership.is_made_by_controller(resource.group_kind, each.saved.meta)
        ]
        await self._date([_Stretch(first, last, undated)])
        for each in missing:
            self._known.add(each.saved.meta.uid)
            ending = self._ending.get(each.saved.meta.uid)
            each.note_ending(ending[0] if ending else each.saved.meta)
            await self._found(each)

    async def _date(self, stretches: list[_Stretch]) -> None:
        """Halves each stretch until it is one version long, which also finds the last states."""
        resource = self._query.resource
        for first, last, objects in stretches:
            if not objects or last - first <= 1:
                continue
            if self._listed > _DATING_BUDGET:
                if not self.accepts_undated:
                    raise UnreachableError("too many were deleted to tell which went together")
                for each in objects:
                    each.is_undated = True
                continue
            middle, by_uid = (first + last) // 2, {each.saved.meta.uid: each for each in objects}
            async for meta, raw in self._intact(self._narrowed(objects), middle):
                if found := by_uid.get(meta.uid):
                    found.saved, found.intact_at = copy_of(resource, raw), middle
            stretches += [
                _Stretch(first, middle, [each for each in objects if each.intact_at < middle]),
                _Stretch(middle, last, [each for each in objects if each.intact_at == middle]),
            ]

    def _narrowed(self, objects: list[DeletedObject]) -> Query:
        namespace, name = objects[0].saved.meta.key
        if any(each.saved.meta.namespace != namespace for each in objects):
            return self._query
        return self._query._replace(namespace=namespace, name="" if objects[1:] else name)

    async def _intact(self, query: Query, version: int) -> AsyncIterator[tuple[Meta, bytes]]:
        self._listed += _REQUEST_COST
        async for meta, raw in objects_at(self._client, query, version):
            self._listed += 1
            if is_ending(query.resource, meta):
                self._ending[meta.uid] = meta, version
            else:
                yield meta, raw
