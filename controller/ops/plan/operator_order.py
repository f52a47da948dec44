"""Moves an object with a finalizer ahead of the operator that has to remove that finalizer.

The order of kinds sees to this for most custom resources. It does not for a built-in object with an
operator's finalizer, or for an operator that a custom resource owns, as under OLM.
"""

from collections import defaultdict

from controller.graph.kinds import is_workload
from controller.graph.order.implicit_order import Part, part_of
from controller.graph.order.ordering import has_explicit_order
from controller.kube.cluster import Cluster
from controller.kube.item import Item
from controller.kube.objects import Resource
from controller.ops.operators import OperatorFinder
from controller.ops.plan.along import Along, is_container, nearest_cause
from controller.ops.plan.forecast.hangs import needs_an_operator
from controller.ops.why.reader import ClusterReader


async def before_their_operators(
    cluster: Cluster, layers: list[list[Item]], along: Along
) -> list[list[Item]]:
    direct = {item.meta.uid: item for layer in layers for item in layer}
    depths: dict[str, float] = {i.meta.uid: n for n, layer in enumerate(layers) for i in layer}
    causes = {each.item.meta.uid: each.cause for each in along.dependents if each.collected}

    def top_of(item: Item) -> str | None:
        """The UID of the object in the layers that is the item, or takes it along."""
        return nearest_cause(item.meta.uid, causes, direct)

    items = [*direct.values(), *(each.item for each in along.dependents)]
    workloads = [top_of(item) for item in items if is_workload(item.resource.group_kind)]
    earliest = min((depths[top] for top in workloads if top), default=len(layers))
    at_risk: defaultdict[tuple[str, Resource, str], list[tuple[Item, str]]] = defaultdict(list)
    for item in items:
        for finalizer in (f for f in item.meta.finalizers if needs_an_operator(f, item.resource)):
            if (top := top_of(item)) and depths[top] >= earliest and _may_move(direct[top]):
                at_risk[finalizer, item.resource, item.meta.namespace].append((item, top))

    finder, reader = OperatorFinder(cluster.client), ClusterReader(cluster)
    planned = dict(depths)
    for (finalizer, resource, _), group in at_risk.items():
        # Only the whole object says which field manager added the finalizer.
        sample = await reader.item(resource, group[0][0].meta.key) or group[0][0]
        for operator in (await finder.of_finalizer(sample, finalizer)).operators:
            if own := top_of(operator.item):
                for top in (top for _, top in group if top != own):
                    depths[top] = min(depths[top], planned[own] - 0.5)
    moved: dict[float, list[Item]] = {depth: [] for depth in sorted({*depths.values()})}
    for uid, item in direct.items():
        moved[depths[uid]].append(item)
    return list(moved.values())


def _may_move(item: Item) -> bool:
    """A claim or a volume waits for the workloads that use it, and a container for its contents."""
    return not (
        is_container(item)
        or has_explicit_order(item.meta)
        or part_of(item.resource) in (Part.CLAIM, Part.VOLUME)
    )
