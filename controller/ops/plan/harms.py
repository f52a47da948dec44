"""The harms of a plan, to which `--yes` does not consent. No I/O.

Each is one function over the plan, which yields an object and what would happen to it.
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence

from controller.graph.keep import mark_of_a_tool
from controller.graph.relations import binds, ownership
from controller.graph.relations.containment import container_refs
from controller.graph.spare import kept_along
from controller.kube.item import Item
from controller.kube.objects import CLAIM, POD
from controller.ops.plan.data_loss import DataAtRisk
from controller.ops.plan.deletion_plan import BREAKS, DATA_LOSS, OTHERS, DeletionPlan
from controller.ops.plan.output import Harm, planned
from controller.ops.plan.targets.object_set import ObjectSet
from controller.policy.outcome import listing


def _data_loss(plan: DeletionPlan) -> Iterator[tuple[Item, str]]:
    for risk in () if plan.options.keeps_volumes else plan.data_at_risk:
        if not (is_meant_to_go(risk, plan.target) or _orphans_unseen_claims(risk, plan)):
            yield risk.subject, risk.message


def _orphans_unseen_claims(risk: DataAtRisk, plan: DeletionPlan) -> bool:
    going = plan.cascade.going.get(risk.subject.meta.uid)
    return risk.is_of_owner and bool(going and going.propagation == "Orphan")


def _breaks(plan: DeletionPlan) -> Iterator[tuple[Item, str]]:
    """One for each object that would break, however much it loses."""
    by_object = defaultdict(list)
    for edge in plan.breaks:
        if edge.confidence == "Proven":
            by_object[edge.dependent.ref].append(edge)
    for edges in by_object.values():
        item, needs = edges[0].dependent, [(str(e.dependency.ref), e.how) for e in edges]
        yield item, f"{item.ref} stays, and needs {describe_needs(needs)}."


def describe_needs(needs: Sequence[tuple[str, str]]) -> str:
    """Such as `Role a/b and 2 more (rights of its account)`, from each object's name and use."""
    by_use = defaultdict(list)
    for name, use in needs:
        by_use[use].append(name)
    parts = [f"{listing(names[:1], len(names))} ({use})" for use, names in by_use.items()]
    return listing(parts)


def _of_others(plan: DeletionPlan) -> Iterator[tuple[Item, str]]:
    """Naming a Namespace or CRD names all that is in it. Naming an owner says nothing of a
    dependent that somebody has marked to outlive it."""
    yield from plan.of_others
    members, shown = {i.ref for i in plan.members}, {i.meta.uid for i, _ in plan.of_others}
    for item in kept_along(plan.cascade):
        mark, uid = mark_of_a_tool(item.meta), item.meta.uid
        if mark and uid not in shown and members.isdisjoint(container_refs(item)):
            name, how = item.ref, plan.cascade.causes[uid][0].how
            yield item, f"{name} is marked to be kept ({mark}), but would go along ({how})."


HARMS: dict[str, Callable[[DeletionPlan], Iterable[tuple[Item, str]]]] = {
    DATA_LOSS: _data_loss,
    BREAKS: _breaks,
    OTHERS: _of_others,
}


def harms_of(plan: DeletionPlan) -> list[Harm]:
    return [
        Harm(name, planned(item), message)
        for name, find in HARMS.items()
        for item, message in find(plan)
    ]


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
    # A Namespace or an owner may stand in for claims, and naming it does not name them.
    kinds = {kind for each in binds.STORAGE.values() for kind in (each.claim, each.volume)}
    own = [i for i in (risk.subject, risk.claim) if i and i.resource.group_kind in kinds]
    return any(item.ref in target.typed or _is_ephemeral(item) for item in own)


def _is_ephemeral(claim: Item) -> bool:
    """Kubernetes names such a claim after the Pod and the volume, and makes the Pod its owner."""
    owner = ownership.controller_of(claim.meta) if claim.resource.group_kind == CLAIM else None
    return bool(
        owner and ownership.kind_of(owner) == POD and claim.meta.name.startswith(f"{owner.name}-")
    )
