"""What Kubernetes itself deletes along with some objects: by owner, Namespace or CRD.

Nothing indexes dependents, so each kind's metadata is listed: once, however many objects go.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import NamedTuple

from controller.kube import list_all
from controller.kube.concurrency import concurrently
from controller.kube.errors import KubeError
from controller.kube.item import Item
from controller.kube.objects import (
    CRD,
    NAMESPACE,
    GroupKind,
    Meta,
    ObjectRef,
    OwnerReference,
    Resource,
)
from controller.ops.plan.catalog import Catalog


class Deleted(NamedTuple):
    resource: Resource
    meta: Meta
    orphans: bool = False
    """Whether it is deleted in a way that leaves what it owns."""


class Dependent(NamedTuple):
    item: Item
    why: str
    cause: str
    """The UID of the owner, Namespace or CRD that it goes with."""
    collected: bool
    """Whether all of its owners go, so that the garbage collector deletes it."""


class Along(NamedTuple):
    dependents: list[Dependent]
    """It includes those of the deleted that would go this way too."""
    unread: list[str]
    """The kinds that could not be listed in full."""


def is_container(item: Item) -> bool:
    return item.resource.group_kind in (NAMESPACE, CRD)


def containers_of(item: Item) -> tuple[ObjectRef, ObjectRef]:
    """The Namespace and the CRD that would take the object with them, if they exist."""
    return (
        ObjectRef(*NAMESPACE, "", item.meta.namespace),
        ObjectRef(*CRD, "", str(item.resource)),
    )


def nearest_cause(uid: str, causes: Mapping[str, str], among: Collection[str]) -> str | None:
    """The first UID in `among` on the way from `uid` to its cause, that one's cause, and so on."""
    chain = [uid]
    while chain[-1] not in among and causes.get(chain[-1]) not in (None, *chain):
        chain.append(causes[chain[-1]])
    return chain[-1] if chain[-1] in among else None


async def contents_of(
    catalog: Catalog, containers: Sequence[Item], kinds: Collection[Resource] | None = None
) -> tuple[list[Item], list[str]]:
    """The objects in these Namespaces and CRDs, and the kinds that could not be listed."""
    namespaces = {each.meta.name for each in containers if each.resource.group_kind == NAMESPACE}
    crds = {each.meta.name for each in containers if each.resource.group_kind == CRD}
    unread = set(catalog.cluster.discovery.stale if namespaces else ())

    async def read(resource: Resource) -> list[Item]:
        try:
            if str(resource) in crds:
                return await catalog.items(resource)
            return await catalog.items_in(resource, namespaces) if resource.namespaced else []
        except KubeError:
            unread.add(str(resource))
            return []

    listed = await concurrently(
        read, list(list_all.kinds(catalog.cluster) if kinds is None else kinds)
    )
    return [item for items in listed for item in items], sorted(unread)


async def goes_along(
    catalog: Catalog, deleted: Sequence[Deleted], absent: Collection[ObjectRef] = ()
) -> Along:
    """`absent` names objects that an earlier run may have deleted, ahead of what they owned."""
    if not deleted:
        return Along([], [])
    places = {each.meta.namespace for each in deleted} | {each.namespace for each in absent}
    namespaces = {each.meta.name for each in deleted if each.resource.group_kind == NAMESPACE}
    # What a namespaced object owns is in its own namespace.
    objects, unread = await catalog.everything(
        (places | namespaces) - {""}, cluster_wide="" in places
    )
    crds = {each.meta.name: each for each in deleted if each.resource.group_kind == CRD}
    defined = {r.group_kind: crds[str(r)] for r in catalog.cluster.discovery if str(r) in crds}
    vanished = _absent_owners(catalog.cluster.discovery, objects, absent) if absent else []
    return Along(_follow([*deleted, *vanished], objects, defined), unread)


def _absent_owners(
    served: Iterable[Resource], objects: Sequence[Item], absent: Collection[ObjectRef]
) -> list[Deleted]:
    kinds = {each.group_kind: each for each in served}
    # An object may have been created since it was found to be absent, and it keeps its dependents.
    live = {each.meta.uid for each in objects}
    found = {}
    for each in objects:
        for owner in each.meta.owner_references:
            if owner.uid not in live and (resource := kinds.get(_kind_of(owner))):
                meta = Meta(
                    owner.name, each.meta.namespace if resource.namespaced else "", owner.uid
                )
                if resource.ref(*meta.key) in absent:
                    found[owner.uid] = Deleted(resource, meta)
    return list(found.values())


def _follow(
    deleted: Collection[Deleted], objects: Sequence[Item], defined: dict[GroupKind, Deleted]
) -> list[Dependent]:
    """`defined` has the CRDs that go. An earlier run may have deleted objects of their kinds, and
    left dependents that the garbage collector has yet to notice."""
    owners_gone = {each.meta.uid for each in deleted if not each.orphans}
    seen = {each.meta.uid for each in deleted}
    live = {each.meta.uid for each in objects}
    owned: defaultdict[str, list[Item]] = defaultdict(list)
    inside: defaultdict[ObjectRef, list[Item]] = defaultdict(list)
    has_containers = any(each.resource.group_kind in (NAMESPACE, CRD) for each in deleted)
    for each in objects:
        for container in containers_of(each) if has_containers else ():
            inside[container].append(each)
        for owner in each.meta.owner_references:
            crd = None if owner.uid in live else defined.get(_kind_of(owner))
            owned[crd.meta.uid if crd else owner.uid].append(each)
            if crd:
                owners_gone.add(owner.uid)

    dependents: dict[str, Dependent] = {}
    pending = [Item(each.resource, each.meta) for each in deleted]
    for cause in pending:
        uid, ref = cause.meta.uid, cause.ref
        taken = [
            Dependent(each, _ownership(each, cause), uid, collected=True)
            for each in owned.get(uid, ())
            # The collector ignores a cluster-scoped object that names a namespaced owner.
            if (each.meta.namespace or not ref.namespace)
            and all(owner.uid in owners_gone for owner in each.meta.owner_references)
        ]
        how = "in" if ref.group_kind == NAMESPACE else "defined by"
        taken += (Dependent(each, f"{how} {ref}", uid, False) for each in inside.get(ref, ()))
        for dependent in taken:
            own = dependent.item.meta.uid
            if own not in dependents or dependent.collected > dependents[own].collected:
                dependents[own] = dependent
            if own not in seen:
                seen.add(own)
                owners_gone.add(own)
                pending.append(dependent.item)
    return sorted(dependents.values(), key=lambda each: each.item.ref)


def _kind_of(owner: OwnerReference) -> GroupKind:
    return GroupKind.of(owner.api_version, owner.kind)


def _ownership(dependent: Item, cause: Item) -> str:
    owners = dependent.meta.owner_references
    if any(owner.uid == cause.meta.uid for owner in owners):
        return f"owned by {cause.ref}"
    return f"owned by {owners[0].kind} {owners[0].name}, which is gone"
