"""The deletions that the server would refuse, found out before anything is touched."""

from collections import defaultdict
from collections.abc import Sequence

from controller.api import names
from controller.api.record import Reason
from controller.graph.edges import Edge, Relation
from controller.graph.keep import UNDELETABLE
from controller.graph.locks import keys_on, outlives_its_holders, recorded_on, why_locked
from controller.graph.relations.containment import is_container
from controller.kube.cluster import Cluster
from controller.kube.concurrency import concurrently
from controller.kube.errors import ApiError, ConflictError
from controller.kube.item import Item
from controller.kube.objects import Resource
from controller.ops.phrases import unlock_command
from controller.ops.plan.checks.caller import Caller
from controller.ops.plan.output import Hold, planned
from controller.policy.outcome import explain, listing

PROTECTED = "Protected"


def by_locks(direct: Sequence[Item], along: Sequence[Edge]) -> list[Hold]:
    """Admission would accept the deletion of an unmarked holder, which then could not finish."""
    locked = [(item, "") for item in direct if why_locked(item.meta, item.resource.group_kind)]
    # The lock of a marked holder stands for the objects below it.
    covered = {key for item, _ in locked for key in recorded_on(item.meta)}
    locked += (
        (item, " would be deleted too, and")
        for item, relation, *_ in along
        if (
            why_locked(item.meta, item.ref.group_kind)
            # Only the garbage collector and the namespace controller are exempt from a weak lock.
            if relation == Relation.DELETED_WITH
            else outlives_its_holders(item.meta)
        )
        and not (covered and keys_on(item.resource, item.meta) <= covered)
    )
    return [
        _hold(
            PROTECTED,
            f"{item.ref}{how} is {why_locked(item.meta, item.ref.group_kind)}; "
            f"to lift that, run {unlock_command(item)}",
            [item],
        )
        for item, how in locked
        if not item.meta.terminating
    ]


def needing_a_review(items: Sequence[Item]) -> list[Item]:
    """It leaves out the objects that `by_dry_run` tries."""
    return [item for item in items if not item.meta.terminating and not _is_tried(item)]


async def by_rights(caller: Caller, items: Sequence[Item]) -> list[Hold]:
    by_kind: defaultdict[Resource, list[Item]] = defaultdict(list)
    for item in await caller.may_not_delete(needing_a_review(items), by_name=True):
        by_kind[item.resource].append(item)
    return [
        _hold(Reason.FORBIDDEN, f"you may not delete {listing([i.ref for i in of])}", of)
        for of in by_kind.values()
    ]


async def by_dry_run(cluster: Cluster, items: Sequence[Item], *, every: bool = False) -> list[Hold]:
    """Without `every`, it tries only the objects that are deleted after much else."""

    async def refusal(item: Item) -> Hold | None:
        if item.ref in UNDELETABLE:
            return _hold(Reason.REJECTED, f"the API server never deletes {item.ref}", [item])
        try:
            await cluster.client.delete(item.resource, item.meta, dry_run=True)
        except ConflictError:
            return _hold(Reason.REJECTED, f"{item.ref} has been replaced since the plan", [item])
        except ApiError as error:
            # Our own rules are part of the plan: the command requests the teardown, or waits.
            if any(
                names.refused_by(r, error) for r in (names.BEFORE_DELETE_RULE, names.IN_USE_RULE)
            ):
                return None
            return _hold(explain(error).reason, f"{item.ref} cannot be deleted: {error}", [item])
        return None

    tried = [
        item
        for item in items
        if (every or _is_tried(item))
        and not (item.meta.terminating or why_locked(item.meta, item.ref.group_kind))
    ]
    return [hold for hold in await concurrently(refusal, tried) if hold]


def _is_tried(item: Item) -> bool:
    """Whether its DELETE comes after so much else that a refusal must be known for certain."""
    return is_container(item) or item.ref in UNDELETABLE


def _hold(reason: str, message: str, items: Sequence[Item]) -> Hold:
    return Hold(str(reason), message, [planned(i) for i in items])
