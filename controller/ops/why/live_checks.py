"""The requests of `why` that do not fill the graph. None of them changes anything."""

import asyncio
import time
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

import msgspec

from controller.api import names
from controller.api.record import Record
from controller.engine import records
from controller.engine.reader import GraphReader
from controller.graph.objects import ObjectGraph
from controller.kube import decoding
from controller.kube.client import path_of
from controller.kube.cluster import Cluster
from controller.kube.concurrency import concurrently
from controller.kube.errors import ConflictError, KubeError, NotFoundError
from controller.kube.item import Item
from controller.kube.objects import Json, Meta, ObjectRef
from controller.kube.resources import EVENTS
from controller.ops.why.admission_rules import Write
from controller.ops.why.facts import Facts

_POLL_SECONDS = 1.0


async def dry_run(cluster: Cluster, writes: Sequence[Write]) -> list[KubeError | None]:
    """The server's objection to each write, if it has one."""

    async def send(write: Write) -> KubeError | None:
        path = path_of(write.item.resource, *write.item.meta.key)
        method, content_type = "DELETE", "json"
        if write.subresource:
            path, method = f"{path}/{write.subresource}", "PUT"
        elif write.operation == "UPDATE":
            method, content_type = "PATCH", "merge-patch+json"
        try:
            await cluster.client.request(
                method,
                path,
                parameters={"dryRun": "All"},
                body=write.body,
                content_type=f"application/{content_type}",
            )
        except KubeError as error:
            # An object that has changed or gone meanwhile says nothing about admission.
            is_stale = isinstance(error, ConflictError | NotFoundError) and not error.cause
            return None if is_stale else error
        return None

    return await concurrently(send, writes)


async def events(cluster: Cluster, items: Sequence[Item]) -> list[list[Json]]:
    async def about(item: Item) -> list[Json]:
        selector = {"fieldSelector": f"involvedObject.uid={item.meta.uid}"}
        path = path_of(EVENTS, item.meta.namespace or "default")
        with suppress(KubeError):
            raw = await cluster.client.request("GET", path, parameters=selector)
            return decoding.document(raw).get("items") or []
        return []

    return await concurrently(about, items)


async def never_guarded(
    cluster: Cluster, _: Sequence[None]
) -> list[list[tuple[Meta, Record]] | KubeError]:
    try:
        return [await records.never_guarded(cluster.client)]
    except KubeError as error:
        return [error]


async def finalizers_now(cluster: Cluster, items: Sequence[Item]) -> list[tuple[str, ...]]:
    """An object that has gone has none. One that cannot be read again keeps those that it had."""

    def finalizers(graph: ObjectGraph, item: Item) -> tuple[str, ...]:
        if now := graph.get(item.ref):
            return now.meta.finalizers if now.meta.uid == item.meta.uid else ()
        return () if graph.is_known(item.ref) else item.meta.finalizers

    return await GraphReader(cluster).ask(lambda graph: [finalizers(graph, i) for i in items])


class DueRecord(NamedTuple):
    ref: ObjectRef
    due: float
    """By this moment a controller has written the record, or released its subject."""


async def awaited_record(cluster: Cluster, awaited: Sequence[DueRecord]) -> list[Record | None]:
    """Waits until each record has been written, or is overdue."""
    found: dict[DueRecord, Record | None] = {}
    pending = list(awaited)

    def look(graph: ObjectGraph) -> dict[DueRecord, Record | None]:
        facts = Facts(graph)
        return {each: record_in(facts, each.ref) for each in pending}

    while pending:
        await asyncio.sleep(min(_POLL_SECONDS, max(each.due for each in pending) - time.time()))
        now, reader = time.time(), GraphReader(cluster)
        found |= await reader.ask(look)
        is_readable = names.RECORDS.group_kind not in (r.group_kind for r in reader.graph.unread)
        pending = [each for each in pending if is_readable and not found[each] and now < each.due]
    return [found[each] for each in awaited]


def record_in(facts: Facts, ref: ObjectRef) -> Record | None:
    """None also for a record that is damaged, or is about an earlier request."""
    with suppress(msgspec.ValidationError):
        record = records.parse(facts.document(ref))
        if record and record.has_progress:
            return record
    return None
