"""Stops a deletion at a harm that has appeared since the plan, to which nobody has consented."""

from collections.abc import Callable, Sequence

from controller.graph.order.emptying import deleted_directly
from controller.graph.relations.containment import container_refs
from controller.kube.cluster import Cluster
from controller.kube.item import Item
from controller.ops.delete import volumes
from controller.ops.plan.deletion_plan import OTHERS, DeletionPlan
from controller.ops.plan.others import brought_containers, is_someones_work
from controller.policy.outcome import refusal


async def check(
    cluster: Cluster,
    plan: DeletionPlan,
    present: Sequence[Item],
    new: Sequence[Item],
    report: Callable[[str], None],
) -> None:
    """Call it before each DELETE of a layer. Raises `HeldError`.

    `present` is what is left of the plan, and `new` has appeared in its Namespaces and CRDs.
    """
    if new and OTHERS not in plan.options.allowed:
        _check_none_is_of_others(plan, new)
    await volumes.protect_data(cluster, plan, [*present, *new], report)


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
