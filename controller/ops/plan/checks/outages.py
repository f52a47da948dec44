"""Deletions that would hang because a webhook or an aggregated API is down, or refuses them."""

from collections import defaultdict
from functools import partial
from itertools import islice

from controller.engine.reader import GraphReader
from controller.graph.kinds import is_builtin
from controller.graph.objects import ObjectGraph
from controller.graph.relations import containment
from controller.kube.concurrency import concurrently
from controller.kube.errors import KubeError
from controller.kube.item import Item
from controller.kube.objects import NAMESPACE, ObjectRef, Resource
from controller.ops.plan.deletion_plan import DeletionPlan
from controller.ops.plan.forecast.holds import hold_on
from controller.ops.plan.others import unlisted_in
from controller.ops.plan.output import Hold
from controller.ops.why import dry_runs, outages
from controller.ops.why.explanation import Explanation
from controller.ops.why.reader import ClusterReader

# A webhook may select by label, but each object that it matches costs a dry run. So in each kind
# and namespace, one object is tried for each of at most this many sets of labels.
_LABEL_SETS_TRIED = 10

_Finding = tuple[Explanation, Item]
"""An obstacle, and an object whose deletion it stops."""


async def find(reader: GraphReader, plan: DeletionPlan) -> tuple[list[Hold], list[Resource]]:
    """The holds, and the kinds that could not be read in looking for them."""
    server = ClusterReader(reader.cluster)
    findings = [*await _unreadable_kinds(reader, server, plan), *await _admission(server, plan)]
    going = {item.ref: item for item in plan.items} if findings else {}
    stopped: defaultdict[tuple[str, str, str], dict[ObjectRef, Item]] = defaultdict(dict)
    for obstacle, item in findings:
        culprit = going.get(obstacle.about) if obstacle.about else None
        if not (culprit and plan.cascade.goes_before(culprit, item)):
            stopped[str(obstacle.cause), obstacle.message, obstacle.advice][item.ref] = item
    holds = [
        hold_on(list(items.values()), reason, f"{message}; {advice}")
        for (reason, message, advice), items in stopped.items()
    ]
    return holds, list(server.failures)


async def _unreadable_kinds(
    reader: GraphReader, server: ClusterReader, plan: DeletionPlan
) -> list[_Finding]:
    """Kubernetes finishes a Namespace or a CRD only once it has listed every kind in it."""
    namespaces = [item for item in plan.items if item.resource.group_kind == NAMESPACE]
    dead = await outages.api_services(server) if namespaces else []
    findings = [(outage, namespace) for outage in dead for namespace in namespaces]
    unlisted = await reader.ask(partial(_containers_by_unlisted_kind, plan=plan))
    going = defaultdict(list)
    for item in plan.items:
        going[item.resource].append(item)

    async def check(resource: Resource) -> list[_Finding]:
        if resource in unlisted:
            error: KubeError = reader.graph.unread[resource]
            found = await outages.unreadable(server, resource, error)
            return [(outage, item) for outage in found for item in unlisted[resource]]
        found = await outages.conversion(server, resource)
        return [(outage, item) for outage in found for item in going[resource]]

    custom = [each for each in {**unlisted, **going} if not is_builtin(each.group)]
    return [*findings, *(each for found in await concurrently(check, custom) for each in found)]


def _containers_by_unlisted_kind(
    graph: ObjectGraph, plan: DeletionPlan
) -> dict[Resource, list[Item]]:
    found = defaultdict(list)
    for container in filter(containment.is_container, plan.items):
        containment.contents(graph, container)  # Under --no-dependents, nothing has listed them.
        for resource in unlisted_in(graph, container):
            found[resource].append(container)
    return found


async def _admission(server: ClusterReader, plan: DeletionPlan) -> list[_Finding]:
    groups: defaultdict[object, dict[object, Item]] = defaultdict(dict)
    for item in plan.items:
        group = groups[item.resource, item.meta.namespace, bool(item.meta.finalizers)]
        group.setdefault(frozenset(item.meta.labels.items()), item)

    async def check(item: Item) -> list[_Finding]:
        found = await dry_runs.obstacles(server, item, "DELETE")
        if item.meta.finalizers and not found:
            found = await dry_runs.obstacles(server, item, "UPDATE")
        return [(obstacle, item) for obstacle in found]

    tried = [i for group in groups.values() for i in islice(group.values(), _LABEL_SETS_TRIED)]
    return [each for found in await concurrently(check, tried) for each in found]
