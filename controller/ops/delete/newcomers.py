"""Finds the objects that something has created since the plan was made."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from contextlib import suppress

from controller.graph.keep import keep_mark
from controller.kube import editing
from controller.kube.cluster import Cluster
from controller.kube.concurrency import concurrently
from controller.kube.errors import ApiError
from controller.kube.item import Item
from controller.kube.objects import Resource
from controller.ops.delete.remaining import Remaining, is_inside
from controller.ops.plan.along import contents_of, is_container
from controller.ops.plan.catalog import Catalog
from controller.policy.outcome import refusal


async def inside(
    cluster: Cluster,
    remaining: Remaining,
    containers: Sequence[Item],
    kinds: Collection[Resource] | None = None,
    *,
    respect_marks: bool = False,
) -> list[Item]:
    """The objects in these Namespaces and CRDs that the plan does not have.

    With `respect_marks`, it raises if any object in them is marked to be kept.
    """
    found, _ = await contents_of(Catalog(cluster), containers, kinds)
    for item in found if respect_marks else ():
        if mark := keep_mark(item.meta):
            raise refusal(
                f"{item.ref} has been marked to be kept since the plan ({mark}); try again"
            )
    known = remaining.present.keys() | remaining.gone.keys()
    new = [item for item in found if item.meta.uid not in known]
    for container in containers if new else ():
        # What is in a successor of the planned Namespace or CRD is not ours to delete.
        if not await editing.same(cluster.client, container.resource, container.meta):
            raise refusal(f"{container.ref} has gone meanwhile, or been replaced")
    return new


async def successors(cluster: Cluster, deleted: Sequence[Item]) -> list[Item]:
    """The objects that now have the names of these."""
    containers = {item.ref for item in deleted if is_container(item)}
    by_kind: defaultdict[Resource, list[Item]] = defaultdict(list)
    for item in deleted:
        if not (containers and is_inside(item, containers)):
            by_kind[item.resource].append(item)

    async def find(kind: Resource) -> list[Item]:
        with suppress(ApiError):  # The kind, or the user's access to it, has gone too.
            return await Catalog(cluster).find((kind, item.meta.key) for item in by_kind[kind])
        return []

    return [item for found in await concurrently(find, list(by_kind)) for item in found]
