"""What a restore does about a deletion that is still going on."""

import asyncio
from collections.abc import Callable, Collection
from contextlib import suppress
from itertools import count

from controller.engine.reader import GraphReader
from controller.engine.snapshots.format import Saved
from controller.graph.objects import ObjectGraph
from controller.graph.relations.binds import STORAGE, volume_details
from controller.graph.relations.ownership import owner_uids
from controller.kube.client import Client, Query
from controller.kube.cluster import Cluster
from controller.kube.errors import ForbiddenError, KubeError, NotFoundError
from controller.kube.item import Item
from controller.kube.objects import CRD, NAMESPACE, ObjectRef
from controller.kube.resources import CRDS, NAMESPACES, VOLUMES
from controller.kube.retry import Backoff
from controller.ops.plan.data_loss import DataAtRisk
from controller.ops.restore.sources import Snapshot
from controller.ops.restore.volume_snapshots import CONTENTS

_POLLING = Backoff(0.1, 1.0)


async def data_in_danger(
    client: Client, namespace: str, warn: Callable[[str], None]
) -> list[DataAtRisk]:
    """The volumes that can still be saved from the deletion of a Namespace.

    It needs no discovery, since seconds count. The claims may be gone already.
    """
    try:
        meta = await client.get_meta(NAMESPACES, "", namespace)
    except ForbiddenError:
        return []
    if meta and not meta.terminating:
        return []
    risks = []
    for resource in (VOLUMES, CONTENTS):
        storage = STORAGE[resource.group_kind]
        try:
            documents = await client.list_documents(Query(resource))
        except NotFoundError:
            continue
        except KubeError as error:
            warn(f"Cannot tell whether any {resource.kind} of {namespace} can be saved: {error}")
            continue
        for document in documents:
            volume = Item.of(resource, document)
            details = volume_details(document, volume.meta)
            is_settled = details.reclaim_policy == "Retain" or volume.meta.terminating
            if details.claim and details.claim[0] == namespace and not is_settled:
                what = f"{volume.ref}, of {storage.claim.kind} {'/'.join(details.claim)}"
                risks.append(DataAtRisk(volume, None, what))
    return risks


async def wait_for_containers(
    client: Client, snapshot: Snapshot, seconds: float | None, report: Callable[[str], None]
) -> set[str]:
    """Waits for its terminating Namespaces and CRDs, in which nothing can be created.

    Returns the UIDs of those that have gone. The plan names those that outlast the time.
    """
    kinds = {NAMESPACE: NAMESPACES, CRD: CRDS}

    async def is_terminating(saved: Saved) -> bool:
        with suppress(ForbiddenError):
            meta = await client.get_meta(kinds[saved.ref.group_kind], "", saved.ref.name)
            return bool(meta and meta.terminating)
        return False

    containers = (each for each in snapshot.objects.values() if each.ref.group_kind in kinds)
    terminating = [each for each in containers if await is_terminating(each)]
    gone = set()
    with suppress(TimeoutError):
        async with asyncio.timeout(seconds or None):
            for each in terminating:
                report(f"Waiting for {each.ref} to go, since a deletion cannot be called off.")
                for tries in count():
                    if not await is_terminating(each):
                        break
                    await asyncio.sleep(_POLLING.pause(tries))
                gone.add(each.meta.uid)
    return gone


async def wait_for_collector(
    cluster: Cluster, owners: Collection[str], seconds: float | None, report: Callable[[str], None]
) -> list[ObjectRef]:
    """Waits until the cluster-scoped dependents of these deleted owners are being deleted too.

    Until then they are not in the history, and would go after the restore. Returns those that
    outlast the time.
    """
    await cluster.discovery.refresh()
    kinds = [each for each in cluster.discovery if not each.namespaced]
    gone, left = set(owners), dict[str, ObjectRef]()
    with suppress(TimeoutError):
        async with asyncio.timeout(seconds or None):
            for tries in count():
                present = await GraphReader(cluster, kinds).ask(ObjectGraph.everything)
                intact = {each.meta.uid: each for each in present if not each.meta.terminating}
                gone |= left.keys() - intact.keys()
                left = {uid: i.ref for uid, i in intact.items() if owner_uids(i.meta) & gone}
                if not left:
                    break
                if not tries:
                    report(f"Waiting for the garbage collector to take {min(left.values())}.")
                await asyncio.sleep(_POLLING.pause(tries))
    return sorted(left.values())


async def wait_until_served(cluster: Cluster, crds: Collection[str], seconds: float | None) -> None:
    """Discovery learns of a restored CRD a moment late."""
    tries = count()
    with suppress(TimeoutError):
        async with asyncio.timeout(seconds or None):
            await cluster.discovery.refresh()
            while not set(crds) <= set(map(str, cluster.discovery)):
                await asyncio.sleep(_POLLING.pause(next(tries)))
                await cluster.discovery.refresh()
