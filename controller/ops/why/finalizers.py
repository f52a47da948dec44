"""Another party's finalizer: which workload should remove it, and whether that is running."""

from controller.graph.kinds import is_builtin
from controller.graph.objects import ObjectGraph
from controller.graph.relations.operates.finder import (
    Operators,
    OperatorWorkload,
    added_by,
    operators_of_finalizer,
)
from controller.graph.relations.operates.workloads import describe_state
from controller.kube.item import Item
from controller.kube.objects import Json
from controller.ops.phrases import command
from controller.ops.why import remedies, reported
from controller.ops.why.explanation import CauseName, Explanation, Sentence
from controller.ops.why.facts import Facts
from controller.ops.why.leases import describe_lease
from controller.ops.why.remedies import DropFinalizer, FinalizeNamespace, Impact, PatchObject
from controller.policy.outcome import listing


def foreign(facts: Facts, item: Item, finalizer: str, *, in_spec: bool = False) -> Explanation:
    """`in_spec` says that the finalizer is in a Namespace's spec, not in its metadata."""
    graph = facts.graph
    search = operators_of_finalizer(graph, item, finalizer)
    operator = search.suspect
    message = f"Blocked by finalizer {finalizer}"
    if in_spec:
        message += " in spec.finalizers, which only the /finalize subresource can change"
    elif setter := added_by(graph, item, finalizer):
        message += f", which {setter} added"
    consequence = (
        f"The clean-up behind {finalizer} never runs, so whatever its operator made for the "
        "object may stay, inside or outside the cluster."
    )
    if operator:
        message += f"; {_described(graph, operator)}"
        if operator.running:
            consequence += f" {operator.item.ref} is running, and may be part-way through it."
    drop = remedies.drop(
        item, finalizer, consequence, FinalizeNamespace if in_spec else DropFinalizer
    )
    first = _revive(facts, operator, item) if operator else (_find_by_hand(search, finalizer),)
    return Explanation(
        CauseName.FINALIZER,
        message,
        (*first, "; only if the clean-up can never finish, skip it with ", drop),
        about=item.ref,
        evidence=[*reported.complaints(facts, item), *_evidence(graph, search)],
    )


def _revive(facts: Facts, operator: OperatorWorkload, item: Item) -> Sentence:
    workload = operator.item
    if workload.meta.terminating:
        return (f"{workload.ref} is being deleted, so install the operator again",)
    if not operator.details.wanted and workload.resource.kind != "DaemonSet":
        return "start the operator with ", remedies.start(workload)
    if not operator.running:
        describe = command("kubectl describe", workload.resource, workload.meta.key)
        return (f"get the operator running, starting from {describe}",)
    if operator.may_write is False:
        account = f"{workload.meta.namespace}/{operator.details.account}"
        return (f"let ServiceAccount {account} update {item.resource}, which RBAC now forbids",)
    if resume := _resume(facts, item):
        return resume
    logs = f"kubectl logs {workload.resource}/{workload.meta.name} -n {workload.meta.namespace}"
    return (f"read what the operator is waiting for in `{logs}`",)


def _resume(facts: Facts, item: Item) -> Sentence:
    """Cluster API, Crossplane and others do not even finalize an object that is paused."""
    if is_builtin(item.resource.group):
        return ()
    annotations = item.meta.annotations.items()
    marks = [key for key, value in annotations if key.endswith("/paused") and value != "false"]
    body: Json = {"metadata": {"annotations": dict.fromkeys(marks)}} if marks else {}
    spec = facts.document(item.ref).get("spec")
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
        PatchObject(item, Impact.DISRUPTIVE, f"resume {item.ref}", consequence, body=body),
    )


def _find_by_hand(search: Operators, finalizer: str) -> str:
    if search.unreadable:
        return f"find the operator that handles {finalizer}, and see that it is running"
    return (
        f"install the operator that handles {finalizer} again, unless it runs outside the cluster"
    )


def _described(graph: ObjectGraph, operator: OperatorWorkload) -> str:
    item = operator.item

    def describe() -> str:
        signs = describe_state(graph, item, operator.details), describe_lease(graph, item)
        verb = "is" if operator.running else "is not"
        return f"{item.ref} {verb} running ({'; '.join(filter(None, signs))})"

    return graph.cached(("operator's state", item.meta.uid), describe)


def _evidence(graph: ObjectGraph, search: Operators) -> list[str]:
    if operator := search.suspect:
        reasons = ", and ".join(operator.evidence)
        found = [f"{operator.item.ref} is taken to be the operator because {reasons}"]
        if siblings := [each.item.ref for each in search.siblings[1:]]:
            found.append(
                f"It cannot be told from {listing(siblings)}, with the same account"
                + ("" if operator.running else "; it is named first because it is not running")
            )
        others = (each for each in search.operators if each is not operator)
        return found + [f"As likely: {_described(graph, other)}" for other in others]
    if unreadable := search.unreadable:
        return [f"The operator is unknown, as {listing(unreadable)} cannot be listed"]
    evidence = ["No Deployment, StatefulSet or DaemonSet in the cluster looks like its operator"]
    if writers := [writer.ref for writer in search.other_writers]:
        evidence.append(f"RBAC would let these remove it: {listing(writers)}")
    return evidence
