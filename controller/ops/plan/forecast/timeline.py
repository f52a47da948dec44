"""Whether an object goes in a deletion, and how early. No I/O."""

import sys
from collections import defaultdict

from controller.kube.item import Item
from controller.kube.objects import ObjectRef
from controller.ops.plan.along import containers_of, is_container
from controller.ops.plan.model import PolicyPlan
from controller.ops.plan.removal import Removal

Moment = tuple[int, ...]
"""The command's layer, the depth of a step, the step's layer, and then a zero for each owner that
has to go first. Moments compare as tuples do."""

_AFTER_THE_STEPS = sys.maxsize


class Timeline:
    def __init__(self, removal: Removal) -> None:
        self._orphaning = removal.orphaning
        self._moments: dict[str, Moment] = {
            item.meta.uid: (position, _AFTER_THE_STEPS)
            for position, layer in enumerate(removal.layers)
            for item in layer
        }
        for plan in removal.plans:
            position = self._moments.get(plan.subject.uid, (0,))[0]
            for policy in plan.policies:
                for uid, moment in _moments_of_steps(policy).items():
                    if uid in removal.uids:
                        self._moments.setdefault(uid, (position, *moment))
        self._containers: dict[ObjectRef, Moment] = {}
        self._add_what_goes_along(removal)

    def when(self, item: Item) -> Moment | None:
        """None if it stays. It also judges objects that the removal does not list."""
        if moment := self._moments.get(item.meta.uid):
            return moment
        moments = [self._containers[ref] for ref in containers_of(item) if ref in self._containers]
        owners = [owner.uid for owner in item.meta.owner_references]
        if owners and all(uid in self._moments and uid not in self._orphaning for uid in owners):
            moments.append((*max(self._moments[uid] for uid in owners), 0))
        return min(moments, default=None)

    def goes(self, item: Item) -> bool:
        return self.when(item) is not None

    def goes_before(self, first: Item, second: Item, *, or_with: bool = False) -> bool:
        early, late = self.when(first), self.when(second)
        return bool(early and late and (early < late or (or_with and early == late)))

    def _add_what_goes_along(self, removal: Removal) -> None:
        owned: defaultdict[str, list[Item]] = defaultdict(list)
        for item in removal.along:
            for owner in item.meta.owner_references:
                owned[owner.uid].append(item)
        pending = [item for item in removal.items if item.meta.uid in self._moments]
        for item in pending:
            if is_container(item):
                self._containers[item.ref] = self._moments[item.meta.uid]
            for dependent in owned.get(item.meta.uid, ()):
                if dependent.meta.uid not in self._moments and (moment := self.when(dependent)):
                    self._moments[dependent.meta.uid] = moment
                    pending.append(dependent)
        for item in removal.items:
            self._moments[item.meta.uid] = self.when(item) or (len(removal.layers),)


def steps_before(policy: PolicyPlan) -> dict[str, set[str]]:
    """For each step, all the steps that have to finish before it starts."""
    before = {step.name: set(step.after) for step in policy.steps}
    for middle in before:
        for earlier in before.values():
            if middle in earlier:
                earlier |= before[middle]
    return before


def _moments_of_steps(policy: PolicyPlan) -> dict[str, Moment]:
    before = steps_before(policy)
    return {
        planned.uid: (len(before[step.name]), position)
        for step in policy.steps
        if step.deletes and not step.cluster
        for position, layer in enumerate(step.layers)
        for planned in layer
    }
