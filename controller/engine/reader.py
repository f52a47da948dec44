"""Fills an object graph with what its queries ask for. Each part of a cluster is read once.

A read that fails is noted in the graph, so that a query can say what it could not see. Only a
failure to sign in is raised.
"""

import asyncio
from collections import defaultdict
from collections.abc import AsyncIterator, Awaitable, Callable, Collection, Iterable, Sequence
from contextlib import asynccontextmanager
from functools import partial
from typing import Any, Self, TypeVar

from controller.graph.objects import ObjectGraph, Read, SelectiveExtractor, whole_object
from controller.kube.client import FEW_NAMESPACES, Query
from controller.kube.cluster import Cluster
from controller.kube.concurrency import concurrently, together
from controller.kube.decoding import meta_of
from controller.kube.errors import (
    ApiError,
    ForbiddenError,
    KubeError,
    NotFoundError,
    UnreachableError,
)
from controller.kube.item import Item
from controller.kube.objects import CRD, Extractor, Json, Key, Meta, Resource, is_path_segment
from controller.kube.schemas import Schemas
from controller.policy.known_finalizers import known_finalizers

T = TypeVar("T")

# Up to this many objects of one kind are read one by one, since their collection may be huge.
_FEW_OBJECTS = 8
_PAGE_BYTES = 4 << 20
# This many custom resources cost a server about as much to list as a usual CRD does to get.
_CHEAPER_THAN_SCHEMA = 3
# Most lists are short, so round trips decide how long hundreds of kinds take. But each further
# connection costs about 5 ms of processor time, so we open only as many as keep us busy
# for one round trip.
_SECONDS_PER_LIST, _FEWEST_AT_ONCE, _MOST_AT_ONCE = 0.0005, 8, 64
# A kind behind a dead conversion webhook answers "come back later" for minutes. A healthy one
# lists a hundred thousand objects well within this.
_READ_SECONDS = 90.0


class GraphReader:
    def __init__(self, cluster: Cluster, kinds: Iterable[Resource] | None = None) -> None:
        """Discovery must have been read. The graph never reads anything twice, so make a new
        reader to see the cluster as it is later. With `kinds`, the graph knows of no others."""
        self.cluster = cluster
        served = cluster.discovery if kinds is None else kinds
        self.graph = ObjectGraph(served, known_finalizers(), cluster.discovery.stale)
        self._schemas = Schemas(cluster.client)
        self._locks: defaultdict[Resource, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._forbidden: dict[Read, KubeError] = {}
        """The reads that were refused. Narrower ones may still be allowed."""
        self._broken: dict[Resource, KubeError] = {}
        """The kinds that failed for another cause. Further reads would fail too, and as slowly."""

    @classmethod
    async def open(cls, cluster: Cluster) -> Self:
        """Reads discovery first, and in the same round trips checks the cached schemas."""
        schemas = Schemas(cluster.client)
        await together(cluster.discovery.refresh, schemas.check_cache)
        reader = cls(cluster)
        reader._schemas = schemas
        return reader

    async def ask(self, query: Callable[[ObjectGraph], T]) -> T:
        """The query's answer, once the graph has all that the query asks for."""
        while True:
            with self.graph.recording() as lacking:
                answer = query(self.graph)
            if not lacking:
                return answer
            if not await self._read_schemas(lacking):
                await self._read_all(lacking)

    async def read_ahead(self, query: Callable[[ObjectGraph], object]) -> None:
        """One round of reads for queries that are asked later, so that they can share requests."""
        while True:
            with self.graph.recording() as lacking:
                query(self.graph)
            if not await self._read_schemas(lacking):
                return await self._read_all(lacking)

    async def find(self, wanted: Iterable[tuple[Resource, Key]]) -> list[Item]:
        """Those of the named objects that exist, each once. Raises the `KubeError` of one that
        cannot be read. From then on the graph reads these kinds in the versions given here."""
        graph = self.graph
        refs = {resource.ref(*key): resource for resource, key in wanted}
        graph.resources |= {each.group_kind: each for each in set(refs.values())}
        found = await self.ask(lambda graph: [graph.get(ref) for ref in refs])
        for ref in refs if graph.unread else ():
            if not graph.is_known(ref) and (error := graph.failure(ref.group_kind, *ref.key)):
                raise error
        return [item for item in found if item]

    async def _read_all(self, lacking: Iterable[Read]) -> None:
        by_kind = defaultdict(list)
        for read in lacking:
            by_kind[read.resource].append(read)
        # To list even the metadata of CRDs, a server may decode every schema. So they start first.
        kinds = sorted(by_kind.values(), key=lambda reads: reads[0].resource.group_kind != CRD)
        await concurrently(self._read_kind, kinds, self._kinds_at_once())

    def _kinds_at_once(self) -> int:
        enough = round(self.cluster.client.transport.round_trip_seconds / _SECONDS_PER_LIST)
        return min(max(enough, _FEWEST_AT_ONCE), _MOST_AT_ONCE)

    async def _read_schemas(self, lacking: Iterable[Read]) -> bool:
        """Returns whether any was asked for. They come first, as they decide what else to read."""
        if not (reads := [read for read in lacking if read.schema_will_do]):
            return False
        client, schemas = self.cluster.client, self._schemas

        async def settle(asked: Read) -> None:
            resource, read = asked.resource, Read(asked.resource)
            if fields := await schemas.cached(resource):
                self.graph.add_schema(resource, fields)
                return
            extractors = [asked.extractor] if asked.extractor else []
            few = partial(client.list_if_few, Query(resource), extractors, _CHEAPER_THAN_SCHEMA)
            if error := await self._fill(read, extractors, few):
                self.graph.note_failed(read._replace(extractor=asked.extractor), error)
            elif self.graph.lacks(asked):
                self.graph.add_schema(resource, await schemas.fetch(resource))

        await concurrently(settle, reads, self._kinds_at_once())
        schemas.save()
        return True

    async def _read_kind(self, reads: Sequence[Read]) -> None:
        """It tries the widest read that is worthwhile first, and then whatever is still lacking."""
        resource = reads[0].resource
        async with self._locks[resource]:
            for widen in (_whole_cluster, _whole_namespaces):
                reads = [read for read in reads if self.graph.lacks(read)]
                for wide, extractors in _merged(widen(reads)).items():
                    if "list" in resource.verbs:
                        await self._read(wide, extractors)

            async def read_exactly(entry: tuple[Read, set[Extractor | None]]) -> None:
                if error := await self._read(*entry):
                    for extractor in entry[1]:
                        self.graph.note_failed(entry[0]._replace(extractor=extractor), error)

            lacking = _merged(read for read in reads if self.graph.lacks(read))
            await concurrently(read_exactly, list(lacking.items()))

    async def _read(self, read: Read, wanted: Collection[Extractor | None]) -> KubeError | None:
        extractors = [each for each in wanted if each]
        if read.name and extractors:
            extractors = [whole_object]  # One object is small, and this answers later questions.
        return await self._fill(read, extractors, partial(self._fetch, read, extractors))

    async def _fill(
        self,
        read: Read,
        extractors: Collection[Extractor],
        fetch: Callable[[], Awaitable[list[Meta] | None]],
    ) -> KubeError | None:
        """If `fetch` returns None, the read stays lacking."""
        if known := self._broken.get(read.resource) or self._forbidden.get(read):
            return known
        try:
            async with _deadline():
                if (metas := await fetch()) is None:
                    return None
        except NotFoundError:
            metas = []  # The kind is not served any more.
        except ForbiddenError as error:
            self._forbidden[read] = error
            return error
        except KubeError as error:
            if isinstance(error, ApiError) and error.status == 401:
                raise
            if not read.name:
                self._broken[read.resource] = error
            return error
        for meta in metas:
            extracts, meta.extracts = meta.extracts, None
            self.graph.add(Item(read.resource, meta), extracts)
        for extractor in (None, *extractors):
            self.graph.note_done(read._replace(extractor=extractor))
        return None

    async def _fetch(self, read: Read, extractors: Collection[Extractor]) -> list[Meta]:
        client, (resource, namespace, name, label, *_) = self.cluster.client, read
        if name and not (is_path_segment(name) and bool(namespace) == resource.namespaced):
            return []  # No object can have such a name.
        if name:
            found = await client.get_meta(resource, namespace, name, extractors)
            return [found] if found else []
        query = Query(resource, namespace, label)
        if extractors and all(isinstance(each, SelectiveExtractor) for each in extractors):
            return await self._fetch_selectively(query, extractors)
        return (await client.list_meta(query, extractors, page_bytes=_PAGE_BYTES))[0]

    async def _fetch_selectively(self, query: Query, extractors: Collection[Any]) -> list[Meta]:
        client = self.cluster.client

        async def complete(listed: Json) -> Meta | None:
            meta = meta_of(listed)
            if any(each.may_yield(listed["metadata"]) for each in extractors):
                return await client.get_meta(query.resource, *meta.key, extractors)
            return meta

        found = await concurrently(complete, await client.list_documents(query, metadata_only=True))
        return [meta for meta in found if meta]


@asynccontextmanager
async def _deadline() -> AsyncIterator[None]:
    try:
        async with asyncio.timeout(_READ_SECONDS):
            yield
    except TimeoutError:
        raise UnreachableError(f"no full answer in {_READ_SECONDS:.0f}s") from None


def _whole_cluster(reads: Sequence[Read]) -> list[Read]:
    """One list across all namespaces, for those of the reads that make it worthwhile."""
    widened = []
    for extractor, alike in _by_extractor(reads).items():
        lists = [read for read in alike if not read.name]
        namespaces = {read.namespace for read in (alike if len(alike) > _FEW_OBJECTS else lists)}
        if "" in namespaces or len(namespaces) > FEW_NAMESPACES:
            widened.append(Read(alike[0].resource, extractor=extractor))
    return widened


def _whole_namespaces(reads: Sequence[Read]) -> list[Read]:
    """One list of each namespace that is to be listed anyway, or of which much is wanted."""
    return [
        Read(read.resource, read.namespace, extractor=extractor)
        for extractor, alike in _by_extractor(reads).items()
        for read in alike
        if not read.name or len(alike) > _FEW_OBJECTS
    ]


def _by_extractor(reads: Sequence[Read]) -> dict[Extractor | None, list[Read]]:
    """It leaves out the lists by label, which are meant to be small."""
    grouped = defaultdict(list)
    for read in reads:
        if not read.label:
            grouped[read.extractor].append(read)
    return grouped


def _merged(reads: Iterable[Read]) -> dict[Read, set[Extractor | None]]:
    """One request serves all that is wanted of the same objects."""
    merged = defaultdict(set)
    for read in reads:
        merged[read._replace(extractor=None)].add(read.extractor)
    return merged
