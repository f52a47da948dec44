"""Finalizers that well-known add-ons define as "this object is still in use"."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import NamedTuple

from controller.api.record import Reason
from controller.kube.errors import UnknownKindError
from controller.kube.item import Item
from controller.kube.objects import GroupKind, Json
from controller.ops.phrases import count
from controller.ops.why.explanation import Explanation
from controller.ops.why.reader import ClusterReader, Follow
from controller.ops.why.removal import stop_using


class _Users(NamedTuple):
    kind: GroupKind
    used_name: Callable[[Json], object]
    """The name of the object that this one uses, if it uses any."""


def _field(document: object, *path: str) -> object:
    for key in path:
        document = document.get(key) if isinstance(document, dict) else None
    return document


def _snapshot_source(snapshot: Json) -> object:
    """A snapshot needs its source only until it is ready."""
    name = _field(snapshot, "spec", "source", "persistentVolumeClaimName")
    return None if _field(snapshot, "status", "readyToUse") else name


# By the kind of the held object, and its finalizer.
_USERS = {
    ("GatewayClass", "gateway-exists-finalizer.gateway.networking.k8s.io"): _Users(
        GroupKind("gateway.networking.k8s.io", "Gateway"),
        lambda gateway: _field(gateway, "spec", "gatewayClassName"),
    ),
    ("PersistentVolumeClaim", "snapshot.storage.kubernetes.io/pvc-as-source-protection"): _Users(
        GroupKind("snapshot.storage.k8s.io", "VolumeSnapshot"), _snapshot_source
    ),
    ("AppProject", "resources-finalizer.argocd.argoproj.io"): _Users(
        GroupKind("argoproj.io", "Application"),
        lambda application: _field(application, "spec", "project"),
    ),
}


async def users(
    reader: ClusterReader, item: Item, finalizer: str, follow: Follow
) -> list[Explanation]:
    """Empty if the finalizer is not one of these, or nothing uses the object."""
    known, resource = _USERS.get((item.resource.kind, finalizer)), None
    with suppress(UnknownKindError):
        resource = reader.cluster.discovery.lookup(known.kind) if known else None
    if not known or not resource:
        return []
    found = [
        Item.of(resource, document)
        for document in await reader.documents(resource, item.meta.namespace) or ()
        if known.used_name(document) == item.meta.name
    ]
    if not found:
        return []
    using = count(len(found), resource.kind)
    message = f"Finalizer {finalizer} is waiting for {using} to stop using the {item.resource.kind}"
    because = await follow(found, partial(stop_using, reader))
    return [Explanation(Reason.IS_BEING_USED, message, because=because)]
