"""What the other commands ask of `why`."""

from collections.abc import Sequence

from controller.engine.reader import GraphReader
from controller.kube.concurrency import concurrently
from controller.kube.item import Item
from controller.kube.objects import ObjectRef, Resource
from controller.ops.why import chain, dry_runs, outages
from controller.ops.why.explanation import Explanation
from controller.ops.why.reader import ClusterReader


class Explainer:
    def __init__(self, reader: GraphReader) -> None:
        self._graph, self._reader = reader.graph, ClusterReader(reader.cluster)

    async def explain(self, items: Sequence[Item]) -> list[Explanation]:
        return [await chain.explain(self._reader, item) for item in items]

    async def explain_named(self, ref: ObjectRef) -> Explanation | None:
        resource = self._graph.resources.get(ref.group_kind)
        return await chain.explain_named(self._reader, resource, ref.key) if resource else None

    async def obstacles(self, items: Sequence[Item]) -> list[tuple[Explanation, Item]]:
        async def check(item: Item) -> list[tuple[Explanation, Item]]:
            found = await dry_runs.obstacles(self._reader, item, "DELETE")
            if item.meta.finalizers and not found:
                found = await dry_runs.obstacles(self._reader, item, "UPDATE")
            return [(obstacle, item) for obstacle in found]

        return [each for found in await concurrently(check, items) for each in found]

    async def dead_api_services(self) -> list[Explanation]:
        return await outages.api_services(self._reader)

    async def outages_of(self, resources: Sequence[Resource]) -> dict[Resource, list[Explanation]]:
        async def check(resource: Resource) -> list[Explanation]:
            if error := self._graph.unread.get(resource):
                return await outages.unreadable(self._reader, resource, error)
            return await outages.conversion(self._reader, resource)

        return dict(zip(resources, await concurrently(check, resources), strict=True))

    def notes(self) -> list[str]:
        return self._reader.notes()
