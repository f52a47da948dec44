"""What would hang: the objects of a deletion that Kubernetes or a finalizer would not let go.

This is the part that the objects alone show. Whether a webhook or an aggregated API answers can
only be found out by asking it.
"""

from collections.abc import Callable, Iterator
from typing import Literal, NamedTuple

from controller.graph.cascade import Cascade
from controller.graph.edges import Confidence, Edge
from controller.graph.objects import ObjectGraph
from controller.graph.relations import binds, mounts, ownership
from controller.graph.relations.operates.duties import Duty, duties_in_deleting
from controller.graph.relations.operates.workloads import describe_state
from controller.graph.relations.refers_to.index import needs_of
from controller.kube.item import Item
from controller.kube.objects import API_SERVICE, CLAIM, NAMESPACE, SERVICE, VOLUME

CLAIM_PROTECTION = "kubernetes.io/pvc-protection"
VOLUME_PROTECTION = "kubernetes.io/pv-protection"


class Blocker(NamedTuple):
    reason: Literal["ClaimInUse", "VolumeBound", "NoOperator", "APIServiceLosesBackend"]
    held: list[Item]
    by: list[Item]
    """The Pods, claim, operators or APIService that it is about. Empty if none was found."""
    cause: str
    """Completes the sentence "These would not go: …", and ends with what to do."""
    confidence: Confidence = "Proven"


def holds(graph: ObjectGraph, deletion: Cascade) -> list[Blocker]:
    duties = duties_in_deleting(graph, deletion.items)
    return [
        *_in_use(graph, deletion),
        *_api_services(graph, deletion),
        *filter(None, (_without_operator(graph, deletion, duty) for duty in duties)),
    ]


def protectors(graph: ObjectGraph, item: Item) -> list[Edge]:
    """The edges from what Kubernetes keeps this object for: a claim's Pods, a volume's claim."""
    return [*mounts.pods_mounting(graph, item), *binds.claims_bound_to(graph, item)]


def wait_leading_to(
    graph: ObjectGraph, awaited: Item, subject: Item, is_deleted_first: Callable[[Item], bool]
) -> list[Item]:
    """If an object that a subject waits for can go only after that subject, the way from one to
    the other: each object is protected for the next, or owned by it. Otherwise it is empty."""
    for user in (each.dependent for each in protectors(graph, awaited)):
        if path := wait_leading_to(graph, user, subject, is_deleted_first):
            return [awaited, *path]
    chain = [awaited, *ownership.owner_chain(graph, awaited)]
    for position, each in enumerate(chain):
        if each.meta.uid == subject.meta.uid:
            return chain[: position + 1]
        if each.meta.terminating or is_deleted_first(each):
            break
    return []


def _in_use(graph: ObjectGraph, deletion: Cascade) -> Iterator[Blocker]:
    for item in (each for each in deletion.items if each.resource.group_kind in (CLAIM, VOLUME)):
        users = (each.dependent for each in protectors(graph, item))
        staying = [each for each in users if not (each.meta.terminating or deletion.goes(each))]
        if staying:
            is_claim = item.resource.group_kind == CLAIM
            more = f" and {len(staying) - 1:,} more" if staying[1:] else ""
            cause = (
                f"it {'is mounted by' if is_claim else 'is bound to'} {staying[0].ref}{more}, "
                "which this deletion does not include"
            )
            yield Blocker("ClaimInUse" if is_claim else "VolumeBound", [item], staying, cause)


def _api_services(graph: ObjectGraph, deletion: Cascade) -> Iterator[Blocker]:
    namespaces = [each for each in deletion.items if each.resource.group_kind == NAMESPACE]
    services = {each.ref for each in deletion.items if each.resource.group_kind == SERVICE}
    for api in graph.objects(API_SERVICE) if namespaces and services else ():
        for need in needs_of(graph, api):
            if need.target in services and not deletion.goes(api):
                cause = (
                    f"{api.ref} would lose {need.target}, and no Namespace finishes terminating "
                    "while an APIService is not answering; delete that APIService first"
                )
                yield Blocker("APIServiceLosesBackend", namespaces, [api], cause)


def _without_operator(graph: ObjectGraph, deletion: Cascade, duty: Duty) -> Blocker | None:
    found, items = duty.found, duty.items
    operators = [each.item for each in found.operators]
    running = [each.item for each in found.operators if each.running]
    need = f"finalizer {duty.finalizer} needs its operator"
    if not duty.finalizer:
        # A provider may run these out of sight, so only the loss of a known one says anything.
        need = f"the clean-up needs the {duty.role}"
        items = [each for each in items if _needs_cleaning_up(graph, each)]
    elif found.found_none:
        cause = (
            f"no workload looks like the operator that removes finalizer {duty.finalizer}; unless "
            "it runs outside the cluster, install it again first"
        )
        return Blocker("NoOperator", items, [], cause)
    elif (suspect := found.suspect) and not suspect.running:
        state = describe_state(graph, suspect.item, suspect.details)
        cause = f"{need}, and {suspect.item.ref} is not running ({state}); start it first"
        if others := [str(each.item.ref) for each in found.siblings[1:]]:
            cause += f". It cannot be told from {', '.join(others)}, with the same account"
        by = [suspect.item, *(each.item for each in found.siblings[1:])]
        return Blocker("NoOperator", items, by, cause, "Likely" if running else "Proven")
    elif running and all(each.may_write is False for each in found.operators):
        cause = (
            f"{need}, and RBAC does not let {running[0].ref} update {items[0].resource}; restore "
            "its role first"
        )
        return Blocker("NoOperator", items, operators, cause)

    def is_gone_by(operator: Item, item: Item) -> bool:
        is_itself = operator.meta.uid == item.meta.uid
        return not is_itself and deletion.goes_before(operator, item, or_with=True)

    late = [item for item in items if running and all(is_gone_by(o, item) for o in running)]
    if not late:
        return None
    cause = (
        f"{need}, {running[0].ref}, which is deleted earlier or at the same time; delete these "
        "objects first"
    )
    return Blocker("NoOperator", late, running, cause)


def _needs_cleaning_up(graph: ObjectGraph, item: Item) -> bool:
    if item.resource.group_kind == SERVICE:
        return bool(item.meta.finalizers)
    details = graph.extract(item, binds.volume_details)
    return bool(details and details.reclaim_policy == "Delete")
