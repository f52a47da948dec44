"""The live metadata that one plan is made from. Each collection is listed at most once."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence

from controller.kube import list_all
from controller.kube.client import FEW_NAMESPACES, Query
from controller.kube.cluster import Cluster
from controller.kube.concurrency import concurrently
from controller.kube.errors import ForbiddenError, KubeError, NotFoundError
from controller.kube.item import Item
from controller.kube.objects import Extractor, Key, Resource

# Up to this many objects of one kind are read one by one, since their collection may be huge.
_FEW_OBJECTS = 8


class Catalog:
    def __init__(self, cluster: Cluster) -> None:
        self.cluster = cluster
        self._lists: dict[tuple[Query, Extractor | None], list[Item] | KubeError] = {}

    async def items(self, resource: Resource) -> list[Item]:
        """The objects of a kind in all namespaces. Raises `KubeError`."""
        return await self.items_in(resource, [""])

    async def items_in(
        self,
        resource: Resource,
        namespaces: Collection[str],
        *,
        extractor: Extractor | None = None,
        failures: dict[Resource, KubeError] | None = None,
    ) -> list[Item]:
        """The objects of a kind in these namespaces. An empty name means all of them.

        It raises `KubeError` unless `failures` is given. Then it records the error there, and
        returns what it could read.
        """
        wanted = set(namespaces) if resource.namespaced else {""}
        is_listed = (Query(resource), extractor) in self._lists
        if is_listed or "" in wanted or len(wanted) > FEW_NAMESPACES:
            everywhere = await self._list(Query(resource), extractor)
            if isinstance(everywhere, list):
                return [i for i in everywhere if "" in wanted or i.meta.namespace in wanted]
            # The user may still have rights in each of the namespaces.
        items: list[Item] = []
        for namespace in sorted(wanted):
            found = await self._list(Query(resource, namespace), extractor)
            if isinstance(found, list):
                items += found
            elif failures is None:
                raise found
            else:
                failures.setdefault(resource, found)
                if not isinstance(found, ForbiddenError):
                    break  # The other namespaces would fail too, and perhaps as slowly.
        return items

    async def everything(
        self, namespaces: Collection[str], *, cluster_wide: bool = False
    ) -> tuple[list[Item], list[str]]:
        """The objects of every kind in these namespaces, and the kinds that could not be listed.

        With `cluster_wide` it lists the whole cluster, or else as much of it as the user may.
        """
        unread = set(self.cluster.discovery.stale)

        async def read(resource: Resource, *, everywhere: bool = cluster_wide) -> list[Item]:
            try:
                if everywhere:
                    return await self.items(resource)
                return await self.items_in(resource, namespaces)
            except KubeError as error:
                unread.add(str(resource))
                if everywhere and resource.namespaced and isinstance(error, ForbiddenError):
                    return await read(resource, everywhere=False)
                return []

        kinds = list_all.kinds(self.cluster, namespaced_only=not cluster_wide)
        return [item for found in await concurrently(read, kinds) for item in found], sorted(unread)

    async def find(self, wanted: Iterable[tuple[Resource, Key]]) -> list[Item]:
        """Those of the named objects that exist, each once. Raises `KubeError`."""
        by_kind: defaultdict[Resource, dict[Key, None]] = defaultdict(dict)
        for resource, key in wanted:
            by_kind[resource][key] = None
        found = await concurrently(
            lambda kind: self._find(kind, list(by_kind[kind])), list(by_kind)
        )
        return [item for items in found for item in items]

    async def _find(self, resource: Resource, keys: Sequence[Key]) -> list[Item]:
        if len(keys) > _FEW_OBJECTS and "list" in resource.verbs:
            try:
                listed = await self.items_in(resource, {namespace for namespace, _ in keys})
                by_key = {item.meta.key: item for item in listed}
                return [by_key[key] for key in keys if key in by_key]
            except ForbiddenError:
                pass  # The user may still get each of them.
        metas = await concurrently(lambda key: self.cluster.client.get_meta(resource, *key), keys)
        return [Item(resource, meta) for meta in metas if meta]

    async def _list(self, query: Query, extractor: Extractor | None) -> list[Item] | KubeError:
        key = query, extractor
        if key not in self._lists:
            try:
                extractors = [extractor] if extractor else []
                metas, _ = await self.cluster.client.list_meta(query, extractors)
                self._lists[key] = [Item(query.resource, meta) for meta in metas]
            except NotFoundError:
                self._lists[key] = []
            except KubeError as error:
                self._lists[key] = error
        return self._lists[key]
