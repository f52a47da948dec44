"""Which of a plan's objects are still there. An object counts as gone only on the server's word.

A collection is watched from the first time that one of its objects is waited for, so objects that
go at once cost no watch. A watch starts with a list, which is later than the plan: an object that
its cache lacks is therefore gone.
"""

import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence

from controller.engine.reader import GraphReader
from controller.graph.relations.containment import container_refs, is_container
from controller.kube.client import FEW_NAMESPACES, Query
from controller.kube.cluster import Cluster
from controller.kube.concurrency import concurrently
from controller.kube.errors import ApiError, ForbiddenError, KubeError
from controller.kube.informer import View
from controller.kube.item import Item
from controller.kube.objects import Meta, ObjectRef, Resource
from controller.ops.plan.deletion_plan import DeletionPlan

# How often a collection is read while it cannot be watched, and, since a watch may fall silent,
# while it can.
_POLL_SECONDS, _CONFIRM_SECONDS = 0.5, 5.0


class Remaining:
    def __init__(
        self, cluster: Cluster, plan: DeletionPlan, on_gone: Callable[[Item], None]
    ) -> None:
        self.present = {item.meta.uid: item for item in plan.items}
        """The latest known state of each object that has not been seen to go."""
        self.gone: dict[str, Item] = {}
        self.hidden: dict[str, KubeError] = {}
        """The objects that the user may no longer read."""
        self._cluster, self._on_gone = cluster, on_gone
        self._views: dict[Query, View] = {}
        self._read_at: dict[Query, float] = {}
        self._queries = _queries(self.present.values())

    def among(self, items: Iterable[Item]) -> list[Item]:
        return [self.present[item.meta.uid] for item in items if item.meta.uid in self.present]

    def knows(self, item: Item) -> bool:
        return item.meta.uid in self.present or item.meta.uid in self.gone

    def add(self, items: Sequence[Item]) -> None:
        """A watch may not have seen these yet, so it is started again."""
        self.present |= {item.meta.uid: item for item in items}
        for item in items:
            place = item.resource, item.meta.namespace
            if (old := self._queries.get(place)) and (view := self._views.pop(old, None)):
                view.close()
            self._queries[place] = old._replace(name="") if old else Query(*place)

    def mark_gone(self, uid: str) -> None:
        self.hidden.pop(uid, None)
        if item := self.present.pop(uid, None):
            self.gone[uid] = item
            self._on_gone(item)

    def mark_contents_gone(self, items: Iterable[Item]) -> None:
        """Kubernetes removes a Namespace or CRD only once it is empty."""
        if containers := {i.ref for i in items if is_container(i) and i.meta.uid in self.gone}:
            for item in [i for i in self.present.values() if is_inside(i, containers)]:
                self.mark_gone(item.meta.uid)

    async def update(self, items: Iterable[Item], *, live: bool = False) -> None:
        groups: defaultdict[Query, list[Item]] = defaultdict(list)
        for item in self.among(items):
            groups[self._queries[item.resource, item.meta.namespace]].append(item)
        await concurrently(lambda query: self._update(query, groups[query], live), list(groups))

    async def _update(self, query: Query, items: list[Item], live: bool) -> None:
        now = time.monotonic()
        if not live and query not in self._views:
            self._views[query], self._read_at[query] = self._cluster.view(query), now
        view = self._views.get(query)
        is_watched = bool(view and view.synced and not view.error)
        if live or now - self._read_at[query] >= (
            _CONFIRM_SECONDS if is_watched else _POLL_SECONDS
        ):
            await self._read(items)
            self._read_at[query] = time.monotonic()
        elif view and is_watched:
            for item in items:
                self._record(item, view.store.get(item.meta.key))

    async def _read(self, items: list[Item]) -> None:
        try:
            found = await self._find(items)
        except ApiError as error:
            if error.status not in (401, 403):
                raise
            self.hidden |= dict.fromkeys((item.meta.uid for item in items), error)
            return
        live = {item.meta.key: item.meta for item in found}
        for item in items:
            self.hidden.pop(item.meta.uid, None)
            self._record(item, live.get(item.meta.key))

    async def _find(self, items: list[Item]) -> list[Item]:
        reader, kind = GraphReader(self._cluster), items[0].resource.group_kind
        try:
            return await reader.find((item.resource, item.meta.key) for item in items)
        except ForbiddenError:  # A role may grant only `list`.
            places = {item.meta.namespace for item in items}
            found = await reader.ask(
                lambda g: [i for each in places for i in g.objects(kind, each)]
            )
            for error in filter(None, (reader.graph.failure(kind, each) for each in places)):
                raise error from None
            return found

    def _record(self, item: Item, meta: Meta | None) -> None:
        if not meta or meta.uid != item.meta.uid:
            self.mark_gone(item.meta.uid)
        elif meta is not item.meta and meta.uid in self.present:
            self.present[meta.uid] = item._replace(meta=meta)


def is_inside(item: Item, containers: set[ObjectRef]) -> bool:
    return not containers.isdisjoint(container_refs(item))


def _queries(items: Iterable[Item]) -> dict[tuple[Resource, str], Query]:
    """The narrowest collection to watch for each kind in each namespace."""
    names: defaultdict[Resource, defaultdict[str, list[str]]] = defaultdict(
        lambda: defaultdict(list)
    )
    for item in items:
        names[item.resource][item.meta.namespace].append(item.meta.name)
    return {
        (resource, namespace): (
            Query(resource)
            if len(places) > FEW_NAMESPACES
            else Query(resource, namespace, name="" if here[1:] else here[0])
        )
        for resource, places in names.items()
        for namespace, here in places.items()
    }
