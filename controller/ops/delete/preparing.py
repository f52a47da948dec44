"""What `delete` does before it asks: it opts in, waits for the finalizers, and plans."""

from controller.engine.reader import GraphReader
from controller.graph.keep import keep_mark
from controller.kube.concurrency import concurrently
from controller.ops.delete.guards import Guards
from controller.ops.delete.opt_in import OptIn
from controller.ops.plan.deletion_plan import DeletionPlan
from controller.ops.plan.planning import PlanOptions, plan_deletion
from controller.ops.plan.policies.governing import Policies
from controller.ops.plan.targets.object_set import ObjectSet
from controller.policy.outcome import refusal


async def prepare(
    reader: GraphReader,
    target: ObjectSet,
    options: PlanOptions,
    opt_in: OptIn,
    timeout: float | None,
) -> DeletionPlan:
    cluster = reader.cluster
    guards = Guards(cluster, await Policies.read(cluster), timeout)
    going = [
        item
        for item in target.members
        if target.named or not keep_mark(item.meta, item.ref.group_kind)
    ]
    if opt_in.annotations:
        if not guards.policies.complete:
            raise refusal("--annotate needs the right to list teardownpolicies.teardown.dev")
        going = await concurrently(lambda item: opt_in.apply(cluster, item), going)
    current = {item.meta.uid: item for item in await guards.wait_for_all(going)}
    target.members = [current.get(item.meta.uid, item) for item in target.members]
    if opt_in.annotations and going and not any(guards.governing.values()):
        raise refusal(f"no policy governs {target.title} with that annotation")
    return await plan_deletion(reader, target, options, guards.policies)
