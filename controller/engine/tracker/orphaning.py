"""Frees what trackers own, with no controller running. It deletes nothing."""

from collections.abc import Sequence
from functools import partial

from controller.engine.actions.base import CONFLICT_TRIES
from controller.engine.concurrency import concurrently
from controller.engine.tracker.known import body_of, tracker_body
from controller.engine.tracker.sweep import ownable_kinds, tied_to
from controller.kube.client import Client, Query
from controller.kube.cluster import Cluster
from controller.kube.errors import ConflictError, ForbiddenError, NoSuchObjectError
from controller.kube.objects import Json, Meta, ObjectRef, Resource
from controller.policy import names, ownership
from controller.policy.selection import KindRef


async def orphan(cluster: Cluster, trackers: Sequence[Meta]) -> list[ObjectRef]:
    """Takes these trackers' references and marks off every object, and returns those objects.

    A kind that the caller may not list is passed over, unless a tracker has adopted there: then
    this raises. A running controller adopts again, unless the tracker is being deleted.
    """
    uids = {each.uid for each in trackers}
    if not uids:
        return []
    optional = {Query(each) for each in await ownable_kinds(cluster)}
    required = set()
    for tracker in (await cluster.client.list_meta(Query(names.TRACKERS), (tracker_body,)))[0]:
        for place in body_of(tracker).status.kinds if tracker.uid in uids else ():
            kind = KindRef.of(place.api_version, place.kind).kind
            if resource := cluster.discovery.lookup(kind):
                required.add(Query(resource, place.namespace))

    async def free(query: Query) -> list[ObjectRef]:
        try:
            tied = await tied_to(cluster, query, uids)
        except ForbiddenError:
            if query in required:
                raise
            return []
        await concurrently(partial(_let_go, cluster.client, query.resource, uids), tied)
        return [query.resource.ref(*each.key) for each in tied]

    freed = [await concurrently(free, list(each)) for each in (required, optional - required)]
    return sorted({ref for results in freed for refs in results for ref in refs})


async def release(client: Client, tracker: Meta) -> None:
    """Drops our finalizer. It tests only the UID and our own entry."""
    for _ in range(CONFLICT_TRIES):
        live = await client.get_meta(names.TRACKERS, *tracker.key)
        if not live or live.uid != tracker.uid or ownership.FINALIZER not in live.finalizers:
            return
        path = f"/metadata/finalizers/{live.finalizers.index(ownership.FINALIZER)}"
        operations: list[Json] = [
            {"op": "test", "path": path, "value": ownership.FINALIZER},
            {"op": "remove", "path": path},
        ]
        try:
            await client.json_patch(names.TRACKERS, live, operations)
        except (ConflictError, NoSuchObjectError):
            continue
        return
    raise ConflictError(409, "Conflict", f"something keeps changing ResourceTracker {tracker.name}")


async def _let_go(client: Client, resource: Resource, uids: set[str], meta: Meta) -> None:
    for _ in range(CONFLICT_TRIES):
        if not (tied := ownership.by_tracker(meta) & uids):
            return
        try:
            await client.merge_patch(resource, meta, ownership.letting_go(meta, *tied))
        except (ConflictError, NoSuchObjectError):
            if fresh := await client.get_meta(resource, *meta.key):
                meta = fresh
                continue
        return
    raise ConflictError(409, "Conflict", f"something keeps changing {resource.ref(*meta.key)}")
