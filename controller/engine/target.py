"""An object that is to be deleted, changed or waited for, as it was when it was read."""

from collections.abc import Iterable
from heapq import nsmallest
from typing import NamedTuple

from controller.api.record import LISTED_OBJECTS, ListedObject
from controller.kube.cluster import Cluster
from controller.kube.decoding import meta_of
from controller.kube.freshness import CacheFreshness
from controller.kube.objects import NAMESPACE, Json, Meta, ObjectRef, Resource
from controller.policy.expressions.fields import Projection, visible
from controller.policy.search import Search


class Target(NamedTuple):
    resource: Resource
    meta: Meta
    ref: ObjectRef
    search: Search
    projection: Projection | None
    cache: CacheFreshness | None = None
    """The cache that follows the object. A write that shows up there proves it up to date."""

    @classmethod
    def of(cls, resource: Resource, meta: Meta, projection: Projection | None = None) -> "Target":
        """An object that was not found by a step's selection."""
        return cls(resource, meta, resource.ref(*meta.key), Search(resource), projection)

    async def reread(self, cluster: Cluster) -> "Target | None":
        """The object as the server has it now, or None if this UID is gone."""
        meta = await cluster.lister.reread(
            cluster.client, self.resource, self.meta, self.projection
        )
        return self._replace(meta=meta) if meta else None

    async def patch(self, cluster: Cluster, patch: Json) -> "Target":
        """Applies a merge patch if the object is unchanged, and returns what the server stored."""
        with cluster.lister.writing(self.meta):
            answer = await cluster.client.merge_patch(self.resource, self.meta, patch)
        stored = meta_of(answer, (self.projection,) if self.projection else ())
        cluster.lister.replaced(self.meta, stored)
        return self._replace(meta=stored)

    def document(self) -> Json:
        """The fields of the object that expressions read."""
        return visible(self.resource, self.meta, self.meta.extract(self.projection))

    def listed(self, note: str = "") -> ListedObject:
        return listed(self.resource, self.meta, note)

    def holder(self) -> str:
        """What keeps a terminating object from going. Empty if it is not terminating."""
        if not self.meta.terminating:
            return ""
        if self.meta.finalizers:
            return f"terminating, held by {', '.join(self.meta.finalizers)}"
        if self.ref.group_kind == NAMESPACE:
            return "terminating, held by its contents"
        return "terminating, waiting for its grace period or its node"


def listed(resource: Resource, meta: Meta, note: str = "") -> ListedObject:
    return ListedObject(resource.api_version, resource.kind, meta.name, meta.namespace, note)


def first(targets: Iterable[Target]) -> list[Target]:
    """As many as a record has room for, in a stable order, with terminating ones first."""
    return nsmallest(
        LISTED_OBJECTS, targets, key=lambda each: (not each.meta.terminating, each.ref)
    )
