"""Another party's finalizer: which workload should remove it, and whether that is running."""

from controller.graph.kinds import is_builtin
from controller.kube.item import Item
from controller.kube.objects import Json
from controller.ops.operators import Operator, OperatorSearch
from controller.ops.operators.workloads import DAEMON_SETS
from controller.ops.phrases import command
from controller.ops.why import remedies, reported
from controller.ops.why.explanation import CauseName, Explanation, Sentence
from controller.ops.why.reader import ClusterReader
from controller.ops.why.remedies import DropFinalizer, FinalizeNamespace, Impact, Patch
from controller.policy.outcome import listing


async def foreign(
    reader: ClusterReader, item: Item, finalizer: str, *, in_spec: bool = False
) -> Explanation:
    """`in_spec` says that the finalizer is in a Namespace's spec, not in its metadata."""
    search = await reader.operators.of_finalizer(item, finalizer)
    # With several equally likely workloads, one that runs may be the one that does the job.
    operator = search.operators[-1] if search.operators else None
    message = f"Blocked by finalizer {finalizer}"
    if in_spec:
        message += " in spec.finalizers, which only the /finalize subresource can change"
    elif setter := item.setters.get(finalizer):
        message += f", which {setter} added"
    consequence = (
        f"The clean-up behind {finalizer} never runs, so whatever its operator made for the "
        "object may stay, inside or outside the cluster."
    )
    if operator:
        message += f"; {operator}"
        if operator.running:
            consequence += f" {operator.item.ref} is running, and may be part-way through it."
    drop = remedies.drop(
        item, finalizer, consequence, FinalizeNamespace if in_spec else DropFinalizer
    )
    first = (
        await _revive(reader, operator, item) if operator else (_find_by_hand(search, finalizer),)
    )
    return Explanation(
        CauseName.FINALIZER,
        message,
        (*first, "; only if the clean-up can never finish, skip it with ", drop),
        about=item.ref,
        evidence=[*await reported.complaints(reader, item), *_evidence(search, operator)],
    )


async def _revive(reader: ClusterReader, operator: Operator, item: Item) -> Sentence:
    workload = operator.item
    if workload.meta.terminating:
        return (f"{workload.ref} is being deleted, so install the operator again",)
    if not operator.workload.wanted and workload.resource != DAEMON_SETS:
        return "start the operator with ", remedies.start(workload)
    if not operator.running:
        describe = command("kubectl describe", workload.resource, workload.meta.key)
        return (f"get the operator running, starting from {describe}",)
    if operator.may_write is False:
        account = f"{workload.meta.namespace}/{operator.workload.account}"
        return (f"let ServiceAccount {account} update {item.resource}, which RBAC now forbids",)
    if resume := await _resume(reader, item):
        return resume
    logs = f"kubectl logs {workload.resource}/{workload.meta.name} -n {workload.meta.namespace}"
    return (f"read what the operator is waiting for in `{logs}`",)


async def _resume(reader: ClusterReader, item: Item) -> Sentence:
    """Cluster API, Crossplane and others do not even finalize an object that is paused."""
    if is_builtin(item.resource.group):
        return ()
    annotations = item.meta.annotations.items()
    marks = [key for key, value in annotations if key.endswith("/paused") and value != "false"]
    body: Json = {"metadata": {"annotations": dict.fromkeys(marks)}} if marks else {}
    spec = (await reader.document(item.resource, item.meta.key) or {}).get("spec")
    if isinstance(spec, dict) and spec.get("paused") is True:
        marks.append("spec.paused")
        body["spec"] = {"paused": False}
    if not marks:
        return ()
    consequence = (
        "Its operator then deletes all that it made for it, which the pause may be to prevent."
    )
    return (
        f"the object is paused by {' and '.join(marks)}, so its operator may be ignoring it; if "
        "the deletion is meant, resume it with ",
        Patch(item, Impact.DISRUPTIVE, f"resume {item.ref}", consequence, body=body),
    )


def _find_by_hand(search: OperatorSearch, finalizer: str) -> str:
    if search.unreadable:
        return f"find the operator that handles {finalizer}, and see that it is running"
    return (
        f"install the operator that handles {finalizer} again, unless it runs outside the cluster"
    )


def _evidence(search: OperatorSearch, operator: Operator | None) -> list[str]:
    if operator:
        reasons = ", and ".join(operator.evidence)
        others = [f"As likely: {other}" for other in search.operators if other is not operator]
        return [f"{operator.item.ref} is taken to be the operator because {reasons}", *others]
    if unreadable := search.unreadable:
        return [
            f"The operator is unknown, as {listing(unreadable, len(unreadable))} cannot be listed"
        ]
    evidence = ["No Deployment, StatefulSet or DaemonSet in the cluster looks like its operator"]
    if writers := [writer.ref for writer in search.other_writers]:
        evidence.append(f"RBAC would let these remove it: {listing(writers, len(writers))}")
    return evidence
