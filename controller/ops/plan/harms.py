"""The harms of a plan, to which `--yes` does not consent. No I/O.

Each is one function over the plan, which yields an object and what would happen to it.
"""

from collections.abc import Callable, Collection, Iterable, Iterator

from controller.kube.item import Item
from controller.kube.objects import CLAIM
from controller.ops.plan.along import is_container
from controller.ops.plan.deletion_plan import DeletionPlan
from controller.ops.plan.model import Harm, PlannedObject
from controller.ops.plan.object_set import ObjectSet
from controller.ops.plan.removal import DataAtRisk

DATA_LOSS, BREAKS, OTHERS = "data-loss", "breaks", "others"
_Found = Iterator[tuple[PlannedObject, str]]


def _data_loss(plan: DeletionPlan) -> _Found:
    for risk in () if plan.removal.keeps_volumes else plan.forecast.data_at_risk:
        if not is_meant_to_go(risk, plan.target):
            yield _planned(risk.subject), risk.message


def _breaks(plan: DeletionPlan) -> _Found:
    for each in plan.forecast.breaks:
        yield each.object, f"{each.object} stays, and needs {each.needs} ({each.how})."


def _others(plan: DeletionPlan) -> _Found:
    for item, container in plan.unlisted_contents:
        if container.meta.uid in plan.removal.uids:
            message = f"{item.ref} is not part of the target, but would go with {container.ref}."
            yield _planned(item), message


HARMS: dict[str, Callable[[DeletionPlan], _Found]] = {
    DATA_LOSS: _data_loss,
    BREAKS: _breaks,
    OTHERS: _others,
}


def harms_of(plan: DeletionPlan) -> list[Harm]:
    return [Harm(name, *found) for name, find in HARMS.items() for found in find(plan)]


def not_allowed(harms: Iterable[Harm], allowed: Collection[str]) -> list[str]:
    """The names that `--allow` lacks, each once."""
    return list(dict.fromkeys(each.harm for each in harms if each.harm not in allowed))


def how_to_allow(names: Collection[str]) -> str:
    """A sentence with the flags that let the command go on."""
    flags = f"--allow {','.join(names)}"
    if DATA_LOSS in names:
        rest = ",".join(name for name in names if name != DATA_LOSS)
        flags = f"--keep-volumes{rest and f' --allow {rest}'} to keep the data, or {flags}"
    return f"This would do harm that --yes does not accept. To go on, pass {flags}."


def is_meant_to_go(risk: DataAtRisk, target: ObjectSet) -> bool:
    """Whether the user named the volume or its claim, or the data is a Pod's scratch space."""
    # A Namespace stands in for claims that cannot be listed, and naming it does not name them.
    own = [item for item in (risk.subject, risk.claim) if item and not is_container(item)]
    return any(item.ref in target.typed or _is_ephemeral(item) for item in own)


def _is_ephemeral(claim: Item) -> bool:
    """Kubernetes names such a claim after the Pod and the volume, and makes the Pod its owner."""
    return claim.resource.group_kind == CLAIM and any(
        owner.controller
        and (owner.api_version, owner.kind) == ("v1", "Pod")
        and claim.meta.name.startswith(f"{owner.name}-")
        for owner in claim.meta.owner_references
    )


def _planned(item: Item) -> PlannedObject:
    return PlannedObject.of(item.resource, item.meta)
