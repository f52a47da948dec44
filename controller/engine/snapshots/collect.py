"""Reads whole objects for a snapshot, in memory that does not grow with their size."""

import asyncio
from collections import defaultdict
from collections.abc import Awaitable, Callable, Iterable
from contextlib import suppress

import msgspec

from controller.api import names
from controller.engine.snapshots.format import (
    ENCRYPTED,
    WITHOUT_VALUES,
    Ciphertext,
    ClusterIdentity,
    Saved,
)
from controller.engine.snapshots.stored_version import in_stored_version
from controller.graph.order.ordering import Node
from controller.graph.relations import helm
from controller.kube import decoding
from controller.kube.client import Client, path_of
from controller.kube.concurrency import concurrently
from controller.kube.errors import ApiError, ForbiddenError, NotFoundError
from controller.kube.objects import SECRET, Meta, Resource
from controller.kube.resources import NAMESPACES

# Up to this many objects of one kind and namespace are read one by one.
_FEW_OBJECTS = 16
# A page is sized by the objects of the one before it, to hold about this many bytes.
_PAGE_BYTES, _FIRST_PAGE, _LARGEST_PAGE = 2 << 20, 8, 250
# A list is given up once it has gone through this many objects for each one that is wanted.
_SCANNED_FOR_EACH = 10
_PAGE_EXPIRED = 410

Sink = Callable[[bytes], Awaitable[None]]


class _Kind(msgspec.Struct):
    kind: str = ""


async def identify(client: Client) -> ClusterIdentity:
    meta = None
    with suppress(ForbiddenError):
        meta = await client.get_meta(NAMESPACES, "", "kube-system")
    return ClusterIdentity(client.transport.credentials.server, meta.uid if meta else "")


def holds_secret_values(node: Node | Saved) -> bool:
    """True of a Secret, and of a ConfigMap in which Helm stores a release."""
    return node.ref.group_kind == SECRET or is_helm_record(node)


def is_helm_record(node: Node | Saved) -> bool:
    return helm.release_stored_in(node.ref.group_kind, node.meta) is not None


def without_values(
    api_version: str, kind: str, meta: Meta, encrypted: Ciphertext | None = None
) -> bytes:
    """Annotations go too, because several tools keep a copy of the whole object in one."""
    marks = {WITHOUT_VALUES: "true"}
    if names.is_requested(meta):
        marks[names.REQUESTED] = meta.uid
    metadata = msgspec.structs.replace(meta, raw_annotations=marks).to_json()
    document = {"apiVersion": api_version, "kind": kind, "metadata": metadata}
    return msgspec.json.encode(document | ({ENCRYPTED: encrypted} if encrypted else {}))


async def collect(client: Client, nodes: Iterable[Node], sink: Sink) -> None:
    """Gives `sink` each object that still exists with its UID, as JSON. Raises `KubeError`.

    It calls `sink` for one object at a time.
    """
    turn = asyncio.Lock()
    groups: defaultdict[tuple[Resource, str], dict[str, Meta]] = defaultdict(dict)
    stored: dict[Resource, Resource] = {}
    for node in nodes:
        if node.resource not in stored:
            stored[node.resource] = await in_stored_version(client, node.resource)
        groups[stored[node.resource], node.meta.namespace][node.meta.uid] = node.meta

    async def take(resource: Resource, wanted: dict[str, Meta], raw: bytes) -> None:
        if wanted.pop(decoding.identity(raw).uid, None):
            async with turn:
                await sink(with_kind(resource, raw))

    async def read_by_list(group: tuple[Resource, str]) -> None:
        wanted, size = groups[group], _FIRST_PAGE
        budget = max(len(wanted), _FEW_OBJECTS) * _SCANNED_FOR_EACH
        query = {"labelSelector": _shared_labels(wanted.values())}
        while wanted and budget > 0:
            try:
                raw = await client.request(
                    "GET", path_of(*group), parameters=query | {"limit": str(size)}
                )
            except ApiError as error:
                if error.status in (403, 404, 405, _PAGE_EXPIRED):
                    return  # Reading the rest one by one may still work.
                raise
            page = decoding.page(raw)
            for item in page.items or ():
                await take(group[0], wanted, bytes(item))
            if not page.metadata.next:
                return
            budget -= size
            query["continue"] = page.metadata.next
            size = max(1, min(size * _PAGE_BYTES // len(raw), size * 4, _LARGEST_PAGE))

    async def read_one(one: tuple[Resource, Meta]) -> None:
        resource, meta = one
        wanted = groups[resource, meta.namespace]
        if meta.uid not in wanted:
            return
        try:
            await take(resource, wanted, await client.request("GET", path_of(resource, *meta.key)))
        except NotFoundError:
            pass
        except ForbiddenError:
            await read_by_list((resource, meta.namespace))  # A role may grant only `list`.
            if meta.uid in wanted:
                raise

    await concurrently(read_by_list, [g for g in groups if len(groups[g]) > _FEW_OBJECTS])
    await concurrently(read_one, [(g[0], meta) for g in groups for meta in groups[g].values()])


def _shared_labels(metas: Iterable[Meta]) -> str:
    first, *others = (meta.labels.items() for meta in metas)
    return ",".join(f"{k}={v}" for k, v in first if all((k, v) in each for each in others))


def with_kind(resource: Resource, raw: bytes) -> bytes:
    """The items of a built-in kind's list do not say what they are."""
    if msgspec.json.decode(raw, type=_Kind).kind:
        return raw
    head = msgspec.json.encode({"apiVersion": resource.api_version, "kind": resource.kind})
    return head[:-1] + b"," + raw[1:]
