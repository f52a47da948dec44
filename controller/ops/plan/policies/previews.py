"""What the policies would do about the objects of one deletion, as far as that has been asked."""

from dataclasses import dataclass, field

from controller.api import names
from controller.graph.cascade import DeleteRequest
from controller.kube.item import Item
from controller.ops.plan.output import Plan, PolicyPlan
from controller.ops.plan.policies.governing import Policies


@dataclass
class PolicyPreviews:
    policies: Policies = field(default_factory=lambda: Policies({}, complete=True))
    plans: dict[str, Plan] = field(default_factory=dict)
    """By UID: the plans of the objects that a policy governs, and of a single named object."""
    by_steps: dict[str, DeleteRequest] = field(default_factory=dict)
    """By UID, what the steps delete in the home cluster."""
    subject_of: dict[str, str] = field(default_factory=dict)
    """For each UID in `by_steps`, the UID of the subject whose step deletes it."""

    def governs(self, item: Item) -> bool:
        """Whether the controller has a say in its deletion, even by a policy that is unreadable."""
        if not self.policies.complete and names.policies_on(item.meta):
            return True
        plan = self.plans.get(item.meta.uid)
        return bool(plan and any(each.mode != "Audit" for each in plan.policies))

    def has_policy_from_file(self, item: Item) -> bool:
        plan = self.plans.get(item.meta.uid)
        return bool(plan and not all(each.installed for each in plan.policies))


def steps_before(policy: PolicyPlan) -> dict[str, set[str]]:
    """For each step, all the steps that have to finish before it starts."""
    before = {step.name: set(step.after) for step in policy.steps}
    for middle in before:
        for earlier in before.values():
            if middle in earlier:
                earlier |= before[middle]
    return before
