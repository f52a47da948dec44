"""Which members of a target stay, because they or something that they would take along is kept."""

from collections.abc import Collection, Sequence

from controller.graph.cascade import DeleteRequest, cascade
from controller.graph.objects import ObjectGraph
from controller.graph.relations.containment import container_refs, is_container
from controller.graph.relations.helm import without_resource_policy
from controller.graph.spare import spare, why_kept
from controller.ops.plan.deletion_plan import PlanOptions
from controller.ops.plan.targets.object_set import Kept


def spared_members(
    graph: ObjectGraph,
    requests: Sequence[DeleteRequest],
    kept: Sequence[Kept],
    options: PlanOptions,
    despite_resource_policy: Collection[str] = (),
) -> list[Kept]:
    """`kept` are the objects that stay for other reasons. One may have only a name."""
    members = [each.item for each in requests]
    requests = [
        each._replace(item=each.item._replace(meta=without_resource_policy(each.item.meta)))
        if each.item.meta.uid in despite_resource_policy
        else each
        for each in requests
    ]
    if not (options.dependents or kept or any(is_container(i) or why_kept(i) for i in members)):
        return []
    containers = {ref: each.item for each in kept for ref in container_refs(each.item)}
    reasons = {
        item.meta.uid: f"deleting it would delete {inside.ref}, which is kept"
        for item in members
        if (inside := containers.get(item.ref))
    }
    staying = [*(each.item for each in kept), *(i for i in members if i.meta.uid in reasons)]
    reasons |= spare(cascade(graph, requests, is_cut=options.cuts), staying)
    return [Kept(item, reasons[item.meta.uid]) for item in members if item.meta.uid in reasons]
