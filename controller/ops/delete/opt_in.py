"""`--annotate`: opts objects in to a policy, and takes that back from those that stay."""

from collections.abc import Collection

from controller.api import names
from controller.kube import editing
from controller.kube.cluster import Cluster
from controller.kube.concurrency import concurrently
from controller.kube.item import Item
from controller.kube.objects import Json, Meta
from controller.policy.outcome import refusal


class OptIn:
    def __init__(self, annotations: dict[str, str]) -> None:
        self.annotations: dict[str, str | None] = dict(annotations)
        self.changed: list[Item] = []
        """The objects that have been annotated, as they were before."""

    async def apply(self, cluster: Cluster, item: Item) -> Item:
        if self.annotations.items() <= item.meta.annotations.items():
            return item
        if names.is_ending(item.meta):
            state = "terminating" if item.meta.terminating else "already requested"
            raise refusal(f"{item.ref} is {state}, so it is too late to opt in")
        self.changed.append(item)
        meta = await editing.annotate(cluster.client, item.resource, item.meta, self.annotations)
        return item._replace(meta=meta or item.meta)

    def forget(self, deleted: Collection[str]) -> None:
        """There is nothing to take back from the objects with these UIDs."""
        self.changed = [item for item in self.changed if item.meta.uid not in deleted]

    async def take_back(self, cluster: Cluster) -> None:
        """Leaves alone the objects whose deletion has begun, and values that others have set."""

        async def restore(item: Item) -> None:
            def change(meta: Meta) -> Json | None:
                originals = {
                    key: item.meta.annotations.get(key)
                    for key, value in self.annotations.items()
                    if meta.annotations.get(key) == value
                }
                return None if names.is_ending(meta) else {"metadata": {"annotations": originals}}

            if current := await editing.same(cluster.client, item.resource, item.meta):
                await editing.edit(cluster.client, item.resource, current, change)

        await concurrently(restore, self.changed)
