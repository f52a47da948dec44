"""Finds the holders of an object: those whose deletion would delete it, directly or in turn."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from controller.graph.relations.binds import STORAGE
from controller.kube.cluster import Cluster
from controller.kube.concurrency import concurrently
from controller.kube.errors import KubeError, UnknownKindError
from controller.kube.item import Item
from controller.kube.objects import CRD, NAMESPACE, GroupKind, ObjectRef
from controller.policy.files.known_kinds import BUILT_IN


class Holders(NamedTuple):
    found: list[Item]
    unread: dict[ObjectRef, KubeError]
    """Those that may exist, but could not be read."""


class HolderFinder:
    """It reads each object once, however many objects that one holds."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._read: dict[ObjectRef, Item | KubeError | None] = {}
        self._claims: dict[ObjectRef, tuple[ObjectRef, str]] = {}
        """For each volume whose data would go with its claim: that claim, and its UID."""

    async def read_above(self, items: Sequence[Item]) -> None:
        while items:
            await concurrently(self._find_claim, [i for i in items if i.ref.group_kind in STORAGE])
            refs = list({ref for i in items for ref, _ in self._parents(i)} - self._read.keys())
            found = await concurrently(self._get, refs)
            self._read.update(zip(refs, found, strict=True))
            items = [each for each in found if isinstance(each, Item)]

    def of(self, item: Item) -> Holders:
        """`read_above` must have been called for the item, or for one below it."""
        holders, seen, pending = Holders([], {}), {item.ref}, [item]
        while pending:
            for ref, uid in self._parents(pending.pop()):
                parent = self._read[ref]
                if isinstance(parent, KubeError):
                    holders.unread[ref] = parent
                elif parent and uid in ("", parent.meta.uid) and ref not in seen:
                    seen.add(ref)
                    holders.found.append(parent)
                    pending.append(parent)
        return holders

    def _parents(self, item: Item) -> Iterator[tuple[ObjectRef, str]]:
        """Each direct holder, and for an owner or a claim the UID that it must have."""
        namespace, kind = item.meta.namespace, item.ref.group_kind
        if namespace:
            yield ObjectRef(*NAMESPACE, "", namespace), ""
        if kind.group and kind not in BUILT_IN:
            yield ObjectRef(*CRD, "", str(item.resource)), ""
        if claim := self._claims.get(item.ref):
            yield claim
        for owner in item.meta.owner_references:
            owner_kind = GroupKind.of(owner.api_version, owner.kind)
            try:
                resource = self._cluster.discovery.lookup(owner_kind)
            except UnknownKindError:
                yield ObjectRef(*owner_kind, namespace, owner.name), owner.uid
                continue
            # The garbage collector never acts on an owner that it cannot look up.
            if resource and (namespace or not resource.namespaced):
                yield resource.ref(namespace if resource.namespaced else "", owner.name), owner.uid

    async def _find_claim(self, volume: Item) -> None:
        """A provisioner destroys the storage before it sends a DELETE that could be refused."""
        document = await self._cluster.client.get(volume.resource, *volume.meta.key)
        storage = STORAGE[volume.ref.group_kind]
        spec = document["spec"] if document else {}
        claim = spec.get(storage.claim_field) or {}
        if claim.get("name") and spec.get(storage.policy_field) != "Retain":
            ref = ObjectRef(*storage.claim, claim.get("namespace", ""), claim["name"])
            self._claims[volume.ref] = ref, claim.get("uid", "")

    async def _get(self, ref: ObjectRef) -> Item | KubeError | None:
        try:
            resource = self._cluster.discovery.lookup(ref.group_kind)
            meta = await self._cluster.client.get_meta(resource, *ref.key) if resource else None
        except KubeError as error:
            return error
        return Item(resource, meta) if resource and meta else None
