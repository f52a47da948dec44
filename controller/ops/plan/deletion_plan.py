"""The whole plan for one command: what `plan` shows, and what `delete` then carries out."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from controller.graph.cascade import Cascade
from controller.graph.edges import Edge, Relation
from controller.graph.relations.binds import STORAGE
from controller.kube.item import Item
from controller.ops.plan.data_loss import DataAtRisk
from controller.ops.plan.output import Hold, Plan
from controller.ops.plan.policies.previews import PolicyPreviews
from controller.ops.plan.targets.object_set import Kept, ObjectSet

DATA_LOSS, BREAKS, OTHERS = "data-loss", "breaks", "others"


class PlanOptions(NamedTuple):
    ordered: bool = True
    """Whether a Namespace or CRD is emptied before it is deleted."""
    dependents: bool = True
    """Whether to find what goes along."""
    controller_user: str | None = None
    keeps_volumes: bool = False
    """Whether the command retains the volumes whose data is at risk, before it deletes anything."""
    allowed: frozenset[str] = frozenset()
    """The harms that `--allow` names."""
    disowned: frozenset[tuple[str, str]] = frozenset()
    """The UIDs of a tracker and of an object that it spares. The planner finds these."""

    def cuts(self, edge: Edge) -> bool:
        """Whether this relation is ended first: a retained volume outlives its claim, and a tracker
        takes its reference off what it spares."""
        if self.disowned and (edge.dependency.meta.uid, edge.dependent.meta.uid) in self.disowned:
            return True
        storage = STORAGE.get(edge.dependent.resource.group_kind) if self.keeps_volumes else None
        is_binding = storage and storage.claim == edge.dependency.resource.group_kind
        return bool(is_binding and edge.relation == Relation.DELETED_WITH)


@dataclass
class DeletionPlan:
    """`draft` fills in the fields without a default, and `forecast` and `checks` the rest."""

    target: ObjectSet
    options: PlanOptions
    previews: PolicyPreviews
    members: list[Item]
    """The members of the target that are not kept."""
    kept: list[Kept]
    emptied: list[Item]
    """The Namespaces and CRDs whose contents are deleted first."""
    contents: list[Item]
    """What those contain, besides the target's own objects."""
    layers: list[list[Item]]
    """What the command itself deletes. Each layer is gone before the next is touched."""
    first_layer_after_hooks: int
    """The layers from this index on are deleted after the target's `after` hooks."""
    cascade: Cascade
    """All that goes in the home cluster."""
    of_others: list[tuple[Item, str]]
    """The objects for the harm `others`, each with what would happen to it."""
    refusals: list[Hold]
    """If there are any, `delete` touches nothing."""
    holds: list[Hold] = field(default_factory=list)
    breaks: list[Edge] = field(default_factory=list)
    data_at_risk: list[DataAtRisk] = field(default_factory=list)
    unlisted_kinds: list[str] = field(default_factory=list)
    """More of these may go along than the plan has."""
    unlisted_containers: list[tuple[Item, list[str]]] = field(default_factory=list)
    """The Namespaces and CRDs that the user did not name, each with the kinds in it that cannot be
    listed, and so cannot be saved."""
    warnings: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    @cached_property
    def deleted_directly(self) -> list[Item]:
        return [item for layer in self.layers for item in layer]

    @cached_property
    def subject_of(self) -> dict[str, str]:
        """For the UID of each object that only a step deletes, the UID of that step's subject."""
        direct = {item.meta.uid for item in self.deleted_directly}
        return {uid: of for uid, of in self.previews.subject_of.items() if uid not in direct}

    @cached_property
    def by_steps(self) -> list[Item]:
        return [self.previews.by_steps[uid].item for uid in self.subject_of]

    @cached_property
    def along(self) -> list[Edge]:
        """One edge from each object that goes only because another does."""
        return self.cascade.along

    @cached_property
    def items(self) -> list[Item]:
        return [*self.deleted_directly, *self.by_steps, *(edge.dependent for edge in self.along)]

    @cached_property
    def uids(self) -> frozenset[str]:
        return frozenset(self.cascade.going)

    @property
    def has_work(self) -> bool:
        """Whether the command itself has anything to delete, or a hook to run."""
        return bool(self.layers or self.target.before or self.target.after)

    @property
    def plans(self) -> dict[str, Plan]:
        return self.previews.plans

    @property
    def is_under_way(self) -> bool:
        """Whether the one named object is already being deleted, so that there is only waiting."""
        own = self.plans.get(self.members[0].meta.uid) if self.target.single else None
        return bool(own and own.under_way and not self.target.cuts_grace_period(self.members[0]))
