"""The whole plan for one command: what `plan` shows, and what `delete` then carries out."""

from dataclasses import dataclass, field

from controller.kube.item import Item
from controller.ops.plan.along import Along
from controller.ops.plan.governing import Policies
from controller.ops.plan.model import Hold, Plan
from controller.ops.plan.object_set import Kept, ObjectSet, UnlistedContent
from controller.ops.plan.removal import Forecast, Removal


@dataclass
class DeletionPlan:
    target: ObjectSet
    removal: Removal
    """`removal.items` is every object that goes in the home cluster, with what goes along."""
    members: list[Item]
    """The members of the target that are not kept."""
    closing: int
    """The layers from this index on are deleted after the target's `after` hooks."""
    emptied: list[Item]
    """The Namespaces and CRDs whose contents are deleted first."""
    along: Along
    plans: dict[str, Plan]
    """By UID: the plans of the objects that a policy governs, and of a single named object."""
    subject_of: dict[str, str]
    """For the UID of each object that a step deletes, the UID of that step's subject."""
    kept: list[Kept]
    refusals: list[Hold]
    """If there are any, `delete` touches nothing."""
    warnings: list[str]
    notes: list[str]
    policies: Policies
    """As they were when the plan was made."""
    forecast: Forecast = field(default_factory=Forecast)
    unlisted_contents: list[UnlistedContent] = field(default_factory=list)
    allowed: frozenset[str] = frozenset()
    """The harms that `--allow` names."""

    @property
    def is_under_way(self) -> bool:
        """Whether the one named object is already being deleted, so that there is only waiting."""
        own = self.plans.get(self.members[0].meta.uid) if self.target.single else None
        return bool(own and own.under_way)

    @property
    def deleted_directly(self) -> list[Item]:
        return [item for layer in self.removal.layers for item in layer]
