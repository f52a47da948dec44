"""The reads that the parts of a forecast share. One that fails is remembered, and not raised."""

from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass
from typing import ClassVar

from controller.graph.builtin_references import Reference, references_in
from controller.graph.kinds import has_finished
from controller.kube.client import Query
from controller.kube.concurrency import concurrently
from controller.kube.errors import ForbiddenError, KubeError, UnknownKindError
from controller.kube.item import Item
from controller.kube.objects import CRD, GroupKind, Json, Meta, Resource
from controller.ops.plan.forecast.timeline import Timeline
from controller.ops.plan.model import PlannedObject
from controller.ops.plan.removal import Removal
from controller.ops.why.reader import ClusterReader


@dataclass(frozen=True)
class _Needs:
    """An extractor that keeps only what an object cannot work without."""

    kind: GroupKind
    stands_alone: ClassVar[bool] = True

    def __call__(self, document: Json, meta: Meta, /) -> list[Reference]:
        found = references_in(self.kind, document)
        # A claim is protected for as long as a Pod names it, even one that has finished.
        is_idle = _is_idle(self.kind, document, meta)
        return [each._replace(optional=is_idle) for each in found if not each.optional]


def _is_idle(kind: GroupKind, document: Json, meta: Meta) -> bool:
    """Whether it will never start a container again, short of a rollback."""
    if kind.kind == "ReplicaSet":
        return bool(meta.owner_references) and document["spec"].get("replicas") == 0
    return has_finished(kind, document)


class Surroundings:
    def __init__(self, removal: Removal) -> None:
        self.removal, self.catalog = removal, removal.catalog
        self.cluster = removal.catalog.cluster
        self.timeline = Timeline(removal)
        self.reader = ClusterReader(self.cluster)
        self.operators = self.reader.operators
        self.failures = self.reader.failures
        self.going: defaultdict[GroupKind, list[Item]] = defaultdict(list)
        for item in removal.items:
            self.going[item.resource.group_kind].append(item)

    def resource(self, kind: GroupKind) -> Resource | None:
        try:
            return self.cluster.discovery.lookup(kind)
        except UnknownKindError:
            return None

    def could_not_list(self, resources: Collection[Resource]) -> None:
        for resource in resources:
            self.failures.setdefault(resource, ForbiddenError(403, "Forbidden", str(resource)))

    async def items(self, resource: Resource, namespace: str = "") -> list[Item]:
        return await self.catalog.items_in(resource, [namespace], failures=self.failures)

    async def referrers(
        self, kind: GroupKind, namespaces: Collection[str]
    ) -> list[tuple[Item, list[Reference]]]:
        """The objects of a kind, each with what it needs. An empty namespace means all of them.

        The references of an object that has finished running are marked as optional.
        """
        if not (resource := self.resource(kind)):
            return []
        needs = _Needs(kind)
        if kind == CRD:
            items = await self.reader.once(needs, lambda: self._converting_crds(resource, needs))
        else:
            items = await self.catalog.items_in(
                resource, namespaces, extractor=needs, failures=self.failures
            )
        return [(item, item.meta.extract(needs)) for item in items]

    async def _converting_crds(self, resource: Resource, needs: _Needs) -> list[Item]:
        """A CRD refers to nothing but its conversion webhook. The schemas of all CRDs come to
        megabytes, so only those that may have such a webhook are read whole."""
        client = self.cluster.client

        async def read(name: str) -> list[Meta]:
            return (await client.list_meta(Query(resource, name=name), [needs]))[0]

        try:
            crds = await client.list_documents(Query(resource), metadata_only=True)
            names = [each["metadata"]["name"] for each in crds if _may_have_webhook(each)]
            found = await concurrently(read, names)
        except KubeError as error:
            self.failures.setdefault(resource, error)
            return []
        return [Item(resource, meta) for metas in found for meta in metas]


def _may_have_webhook(crd: Json) -> bool:
    """Judged by its managedFields. If those do not cover the spec, it may have one."""
    managed = [each.get("fieldsV1") or {} for each in crd["metadata"].get("managedFields") or ()]
    specs = [fields["f:spec"] for fields in managed if "f:spec" in fields]
    # In v1beta1 the field was called webhookClientConfig.
    return not specs or any(
        field.startswith("f:webhook") for spec in specs for field in spec.get("f:conversion", ())
    )


def planned(item: Item) -> PlannedObject:
    return PlannedObject.of(item.resource, item.meta)
