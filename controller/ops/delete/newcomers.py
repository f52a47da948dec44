"""Finds the objects that something has created since the plan was made."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from contextlib import suppress

from controller.kube import editing
from controller.kube.cluster import Cluster
from controller.kube.concurrency import concurrently
from controller.kube.errors import ApiError, NoSuchObjectError
from controller.kube.item import Item
from controller.kube.objects import Resource
from controller.ops.delete.remaining import Remaining, is_inside
from controller.ops.plan.along import Deleted, contents_of, goes_along, is_container
from controller.ops.plan.catalog import Catalog
from controller.ops.plan.deletion_plan import DeletionPlan
from controller.ops.plan.planner import plan_object
from controller.policy.outcome import refusal


async def inside(
    catalog: Catalog,
    remaining: Remaining,
    containers: Sequence[Item],
    kinds: Collection[Resource] | None = None,
) -> list[Item]:
    """The objects in these Namespaces and CRDs that the plan does not have."""
    found, _ = await contents_of(catalog, containers, kinds)
    new = [item for item in found if not remaining.knows(item)]
    for container in containers if new else ():
        # What is in a successor of the planned Namespace or CRD is not ours to delete.
        if not await editing.same(catalog.cluster.client, container.resource, container.meta):
            raise refusal(f"{container.ref} has gone meanwhile, or been replaced")
    return new


async def selected_by_steps(
    cluster: Cluster, plan: DeletionPlan, subjects: Sequence[Item]
) -> list[Deleted]:
    """All that the steps of these subjects would delete by now."""

    async def of(subject: Item) -> Sequence[Deleted]:
        with suppress(NoSuchObjectError):
            key, going = subject.meta.key, plan.removal.uids
            now = await plan_object(
                cluster, plan.policies, subject.resource, key, deleted_too=going
            )
            return now.by_steps
        return ()

    return [each for found in await concurrently(of, subjects) for each in found]


async def dependents(
    catalog: Catalog, remaining: Remaining, owners: Sequence[Deleted]
) -> list[Item]:
    """The objects that the garbage collector would delete after these, and that the plan lacks."""
    along = await goes_along(catalog, owners)
    return [each.item for each in along.dependents if not remaining.knows(each.item)]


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
