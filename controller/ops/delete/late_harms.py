"""Stops a deletion at a harm that has appeared since the plan, to which nobody has consented."""

from collections.abc import Callable, Sequence

from controller.engine.reader import GraphReader
from controller.graph.objects import ObjectGraph
from controller.graph.order.emptying import deleted_directly
from controller.graph.relations.containment import container_refs
from controller.graph.relations.finalizers import gitops_rules
from controller.kube.cluster import Cluster
from controller.kube.item import Item
from controller.ops.delete import volumes
from controller.ops.plan.deletion_plan import OTHERS, DeletionPlan
from controller.ops.plan.others import brought_containers, deployed_since, is_someones_work
from controller.policy.outcome import refusal


async def check(
    cluster: Cluster,
    plan: DeletionPlan,
    present: Sequence[Item],
    new: Sequence[Item],
    report: Callable[[str], None],
) -> None:
    """Call it before each DELETE of a layer. Raises `HeldError`.

    `present` is what is left of the plan, and `new` is not in it but would go with that.
    """
    if new and OTHERS not in plan.options.allowed:
        _check_none_is_of_others(plan, new)
        await _check_no_gitops_finalizer(cluster, plan, new)
    await volumes.protect_data(cluster, plan, [*present, *new], report)


async def _check_no_gitops_finalizer(
    cluster: Cluster, plan: DeletionPlan, new: Sequence[Item]
) -> None:
    def deleting(graph: ObjectGraph) -> list[tuple[Item, str]]:
        rules = ((item, each) for item in new for each in gitops_rules(graph, item))
        return [(item, rule.tool) for item, (rule, deletes) in rules if deletes is not False]

    reader = GraphReader(cluster)
    for item, tool in await reader.ask(deleting):
        raise refusal(
            f"{item.ref} has been created since the plan, and its finalizer would make {tool} "
            "delete what it has deployed; run the command again to see the new plan"
        )
    for edge in await reader.ask(lambda graph: deployed_since(graph, plan, new)):
        raise refusal(
            f"{edge.dependent.ref} is not in the plan, but would be {edge.how}; run the command "
            "again to see the new plan"
        )


def _check_none_is_of_others(plan: DeletionPlan, new: Sequence[Item]) -> None:
    containers = {item.ref for item in brought_containers(plan.target, plan.members)}
    expected = {item.ref for item in plan.items} | plan.target.hook_objects
    for item in deleted_directly(new, plan.uids | {item.meta.uid for item in new}):
        if is_someones_work(item) and item.ref not in expected:
            for container in containers.intersection(container_refs(item)):
                raise refusal(
                    f"{item.ref} has been created since the plan, and would go with {container}; "
                    "run the command again to see the new plan"
                )
