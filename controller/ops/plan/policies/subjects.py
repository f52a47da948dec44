"""The objects of a deletion that policies govern, and what their steps would delete."""

from collections.abc import Collection, Sequence
from contextlib import suppress

from controller.api.record import Reason
from controller.graph.cascade import DeleteRequest
from controller.graph.relations.ownership import with_owners
from controller.kube.cluster import Cluster
from controller.kube.concurrency import concurrently
from controller.kube.errors import ForbiddenError, NoSuchObjectError
from controller.kube.item import Item
from controller.kube.objects import NAMESPACE
from controller.ops.plan.output import Hold, Plan
from controller.ops.plan.policies import rights
from controller.ops.plan.policies.governing import Policies
from controller.ops.plan.policies.one_subject import plan_object
from controller.ops.plan.policies.previews import PolicyPreviews
from controller.policy.outcome import listing


class Subjects:
    def __init__(
        self, cluster: Cluster, policies: Policies, controller_user: str | None, dependents: bool
    ) -> None:
        self.policies, self.previews = policies, PolicyPreviews(policies)
        self.plans = self.previews.plans
        self.warnings: list[str] = []
        """About the objects that have no plan."""
        self.notes: list[str] = []
        self._cluster, self._user, self._dependents = cluster, controller_user, dependents
        self._asked: set[str] = set()
        self._rights_checked: set[object] = set()

    async def add(self, items: Sequence[Item], *, even_ungoverned: bool = False) -> bool:
        """Plans those of the objects that a policy governs. Returns whether there are any."""
        items = [item for item in items if item.meta.uid not in self._asked]
        self._asked.update(item.meta.uid for item in items)
        candidates = [item for item in items if self.policies.candidates(item)]
        if candidates and not self._user and not self._rights_checked:
            self._user = await rights.controller_user(self._cluster)
        items = items if even_ungoverned else candidates
        by_steps, is_any_governed = self.previews.by_steps, False
        for item, (plan, deleted) in zip(items, await concurrently(self._plan, items), strict=True):
            if plan and (plan.policies or even_ungoverned):
                self.plans[item.meta.uid] = plan
                is_any_governed |= bool(plan.policies)
            elif plan:
                self.warnings += plan.warnings
            for each in deleted:
                if (uid := each.item.meta.uid) not in by_steps and not self._leads_to(uid, item):
                    by_steps[uid], self.previews.subject_of[uid] = each, item.meta.uid
        return is_any_governed

    def hold_for_namespaces(self, contents: Sequence[Item], members: Sequence[Item]) -> set[str]:
        """Adds the holds of `onNamespaceDeleted: Hold`. Returns the UIDs of those subjects, and of
        all that owns them."""
        going = {item.meta.name for item in members if item.resource.group_kind == NAMESPACE}
        held = []
        for item in (each for each in contents if each.meta.namespace in going):
            plan = self.plans.get(item.meta.uid)
            for each in plan.policies if plan and not plan.under_way else ():
                policy = self.policies.by_name[each.name].policy
                if policy and policy.holds_for_namespace:
                    message = "its Namespace is deleted, so the steps wait for `teardown approve`"
                    each.holds.append(Hold(Reason.NAMESPACE_DELETED, message))
                    held.append(item.meta.uid)
        return with_owners(held, (each.meta for each in contents))

    def resolve_in_use_holds(self, going: Collection[str], deleted: Collection[str]) -> list[Hold]:
        """Drops the holds of `inUseBy` whose users all go too. Returns the refusals that `Deny`
        makes of the rest, for the objects that the command itself deletes."""
        refusals = []
        for uid, plan in self.plans.items():
            for described in plan.policies:
                policy = self.policies.by_name[described.name].policy
                for hold in [h for h in described.holds if h.reason == Reason.IS_BEING_USED]:
                    users = [each for each in hold.objects if each.uid not in going]
                    if hold.objects and not users:
                        described.holds.remove(hold)
                    elif users and policy and policy.denies and described.guarded:
                        message = (
                            f"policy {policy.name} refuses the deletion of {plan.subject}, which "
                            f"is in use by {listing(users)}"
                        )
                        if uid in deleted and not plan.under_way:
                            refusals.append(Hold(hold.reason, message))
        return refusals

    def closing_notes(self) -> list[str]:
        notes = list(self.notes)
        if not self.policies.complete:
            notes.append("You may not list the installed policies, so they are left out.")
        if not self._user and any(plan.policies for plan in self.plans.values()):
            notes.append("No controller's account is installed, so its rights were not checked.")
        return notes

    async def _plan(self, item: Item) -> tuple[Plan | None, Sequence[DeleteRequest]]:
        # Asking about the controller's rights costs many requests, and subjects are alike.
        alike = item.meta.namespace, *(each.name for each in self.policies.candidates(item))
        user = None if alike in self._rights_checked else self._user
        self._rights_checked.add(alike)
        try:
            with suppress(NoSuchObjectError):
                return await plan_object(
                    self._cluster,
                    self.policies,
                    item.resource,
                    item.meta.key,
                    controller_user=user,
                    dependents=self._dependents,
                    deleted_too=self._asked,
                )
        except ForbiddenError:
            note = f"You may not get {item.resource}, so their policies are left out."
            self.notes += [] if note in self.notes else [note]
        return None, ()

    def _leads_to(self, deleted: str, subject: Item) -> bool:
        """Whether `subject` goes because of `deleted`. Subjects may select each other, and one of
        them has to be deleted first."""
        uid: str | None = subject.meta.uid
        while uid and uid != deleted:
            uid = self.previews.subject_of.get(uid)
        return uid is not None
