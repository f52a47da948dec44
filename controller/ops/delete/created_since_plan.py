"""Finds the objects that something has created since the plan was made."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress

from controller.engine.reader import GraphReader
from controller.graph.cascade import DeleteRequest, cascade
from controller.graph.edges import Edge
from controller.graph.objects import ObjectGraph
from controller.graph.relations import containment
from controller.graph.relations.containment import is_container
from controller.kube import editing
from controller.kube.cluster import Cluster
from controller.kube.concurrency import concurrently
from controller.kube.errors import ApiError, NoSuchObjectError
from controller.kube.item import Item
from controller.kube.objects import Resource
from controller.ops.delete.remaining import Remaining, is_inside
from controller.ops.plan.deletion_plan import DeletionPlan
from controller.ops.plan.policies.one_subject import plan_object
from controller.policy.outcome import refusal


async def inside(
    reader: GraphReader, remaining: Remaining, containers: Sequence[Item]
) -> list[Item]:
    """The objects in these Namespaces and CRDs that the plan does not have."""

    def contents(graph: ObjectGraph) -> list[Item]:
        return [item for each in containers for item in containment.contents(graph, each)]

    found = {item.meta.uid: item for item in await reader.ask(contents)}
    new = [item for item in found.values() if not remaining.knows(item)]
    for container in containers if new else ():
        # What is in a successor of the planned Namespace or CRD is not ours to delete.
        if not await editing.same(reader.cluster.client, container.resource, container.meta):
            raise refusal(f"{container.ref} has gone meanwhile, or been replaced")
    return new


async def selected_by_steps(
    cluster: Cluster, plan: DeletionPlan, subjects: Sequence[Item]
) -> list[DeleteRequest]:
    """All that the steps of these subjects would delete by now."""

    async def of(subject: Item) -> Sequence[DeleteRequest]:
        with suppress(NoSuchObjectError):
            key, going = subject.meta.key, plan.uids
            now = await plan_object(
                cluster, plan.previews.policies, subject.resource, key, deleted_too=going
            )
            return now.by_steps
        return ()

    return [each for found in await concurrently(of, subjects) for each in found]


async def dependents(
    reader: GraphReader, remaining: Remaining, plan: DeletionPlan, requests: Sequence[DeleteRequest]
) -> list[Edge]:
    """Every edge by which an object that the plan lacks would go along with these."""
    deletion = await reader.ask(lambda graph: cascade(graph, requests, is_cut=plan.options.cuts))
    new = (edge.dependent for edge in deletion.along if not remaining.knows(edge.dependent))
    return [edge for item in new for edge in deletion.causes[item.meta.uid]]


async def successors(cluster: Cluster, deleted: Sequence[Item]) -> list[Item]:
    """The objects that now have the names of these."""
    containers = {item.ref for item in deleted if is_container(item)}
    by_kind: defaultdict[Resource, list[Item]] = defaultdict(list)
    for item in deleted:
        if not (containers and is_inside(item, containers)):
            by_kind[item.resource].append(item)

    async def find(kind: Resource) -> list[Item]:
        with suppress(ApiError):  # The kind, or the user's access to it, has gone too.
            return await GraphReader(cluster).find((kind, item.meta.key) for item in by_kind[kind])
        return []

    return [item for found in await concurrently(find, list(by_kind)) for item in found]
