"""Every object of the cluster, from one list of each kind, with its users and its dependents."""

from collections import defaultdict
from collections.abc import Collection, Iterator
from contextlib import suppress
from itertools import chain

from controller.kube import list_all
from controller.kube.client import Query, path_of
from controller.kube.cluster import Cluster
from controller.kube.concurrency import concurrently
from controller.kube.errors import (
    ApiError,
    ForbiddenError,
    KubeError,
    NotFoundError,
    UnknownKindError,
)
from controller.kube.item import Item
from controller.kube.objects import CRD, NAMESPACE, Extractor, GroupKind, ObjectRef, Resource
from controller.kube.resources import NAMESPACES
from controller.ops.scan import uses
from controller.ops.scan.uses import Mention, UseExtractor
from controller.policy.outcome import listing


class Contents:
    def __init__(self, cluster: Cluster, namespace: str) -> None:
        """With a `namespace`, only its objects can be findings. Their users may be anywhere."""
        self.cluster, self.namespace = cluster, namespace
        self.failures: dict[Resource, KubeError] = {}
        """The kinds that could not be read, or not everywhere."""
        self.dead_api_services: set[str] = set()
        """The APIServices that have no Service. Nothing is left behind them to be read."""
        self.remarks: dict[str, None] = {}
        self.by_kind: dict[GroupKind, list[Item]] = {}
        """It has no entry for a kind that could not be read at all."""
        self._by_uid: dict[str, Item] = {}
        self._users: defaultdict[ObjectRef | Mention, list[Item]] = defaultdict(list)
        self._dependents: defaultdict[str | ObjectRef, list[Item]] = defaultdict(list)

    async def read(self, details: Collection[tuple[GroupKind, Extractor]]) -> None:
        """`details` says what else to keep of some kinds."""
        namespaces_of: dict[str, set[str]] = {}

        async def read_kind(resource: Resource) -> None:
            kind = resource.group_kind
            extractor = UseExtractor(kind, namespaces_of) if uses.can_use_others(kind) else None
            extractors = [detail for each, detail in details if each == kind]
            extractors += [extractor] if extractor else []
            namespace = self.namespace if resource.namespaced else ""
            found = await self.list_now(resource, "" if extractor else namespace, extractors)
            if found is None and extractor and namespace:
                found = await self.list_now(resource, namespace, extractors)
            if found is not None:
                self.by_kind[kind] = found
                for item in found:
                    self._index(item, item.meta.extract(extractor))

        await self.cluster.discovery.refresh()
        if self.namespace:
            await self._check_namespace()
        kinds = list_all.kinds(self.cluster)
        # What can be used is read first, so that a user which is created along with it is seen.
        await concurrently(read_kind, [r for r in kinds if r.group_kind in uses.USED_BY_NAME])
        for item in self.of(*uses.USED_BY_NAME):
            for text in uses.spellings(item.meta):
                namespaces_of.setdefault(text, set()).add(item.meta.namespace)
        await concurrently(read_kind, [r for r in kinds if r.group_kind not in uses.USED_BY_NAME])

    async def list_now(
        self, resource: Resource, namespace: str = "", extractors: Collection[Extractor] = ()
    ) -> list[Item] | None:
        """A new read from the server. None if it fails, which `failures` then says."""
        try:
            metas, _ = await self.cluster.client.list_meta(Query(resource, namespace), extractors)
        except NotFoundError:
            return []
        except KubeError as error:
            self.failed(resource, error)
            return None
        return [Item(resource, meta) for meta in metas]

    def failed(self, resource: Resource, error: KubeError) -> None:
        if isinstance(error, ApiError) and error.status == 401:
            raise error
        self.failures.setdefault(resource, error)

    def resource(self, kind: GroupKind) -> Resource | None:
        try:
            return self.cluster.discovery.lookup(kind)
        except UnknownKindError:
            return None

    def of(self, *kinds: GroupKind) -> Iterator[Item]:
        """The objects that can be findings: by default, of every kind."""
        for kind in kinds or self.by_kind:
            for item in self.by_kind.get(kind, ()):
                if self.namespace in ("", item.meta.namespace):
                    yield item

    def users(self, item: Item) -> Iterator[Item]:
        keys: list[ObjectRef | Mention] = [item.ref]
        if item.resource.group_kind in uses.USED_BY_NAME:
            places = ("", item.meta.namespace)
            keys += (Mention(text, place) for text in uses.spellings(item.meta) for place in places)
        return chain.from_iterable(self._users.get(key, ()) for key in keys)

    def dependents(self, item: Item) -> list[Item]:
        """What the object owns; or for a Namespace or a CRD, what it contains."""
        return [*self._dependents.get(item.meta.uid, ()), *self._dependents.get(item.ref, ())]

    def owners(self, item: Item) -> list[Item]:
        """Its owners, their owners, and so on."""
        found = {item.meta.uid: item}
        for each in (pending := [item]):
            for reference in each.meta.owner_references:
                if (owner := self._by_uid.get(reference.uid)) and reference.uid not in found:
                    found[reference.uid] = owner
                    pending.append(owner)
        return pending[1:]

    @property
    def unread(self) -> list[str]:
        return sorted({*map(str, self._failures()), *self._silent_groups()})

    def notes(self) -> list[str]:
        denied = sorted(
            str(r) for r, e in self._failures().items() if isinstance(e, ForbiddenError)
        )
        notes = [f"You may not list all {listing(denied, len(denied))}."] if denied else []
        notes += sorted(
            f"Cannot list {resource}: {error}"
            for resource, error in self._failures().items()
            if not isinstance(error, ForbiddenError)
        )
        notes += (f"The APIService of {group} is not answering." for group in self._silent_groups())
        if notes:
            notes.append("What could not be read may use any object, so no finding is Proven.")
        return [*notes, *self.remarks]

    def _failures(self) -> dict[Resource, KubeError]:
        failures = self.failures.items()
        return {r: e for r, e in failures if f"{r.version}.{r.group}" not in self.dead_api_services}

    def _silent_groups(self) -> list[str]:
        return sorted(
            group
            for group, versions in self.cluster.discovery.stale.items()
            if not self.dead_api_services.issuperset(f"{version}.{group}" for version in versions)
        )

    async def _check_namespace(self) -> None:
        """A misspelt namespace would otherwise look like a clean one."""
        with suppress(ForbiddenError):
            await self.cluster.client.request("GET", path_of(NAMESPACES, "", self.namespace))

    def _index(self, item: Item, found: uses.Uses | None) -> None:
        self._by_uid[item.meta.uid] = item
        for keys in found or ():
            for key in keys:
                self._users[key].append(item)
        for owner in item.meta.owner_references:
            self._dependents[owner.uid].append(item)
        self._dependents[ObjectRef(*CRD, "", str(item.resource))].append(item)
        self._dependents[ObjectRef(*NAMESPACE, "", item.meta.namespace)].append(item)
