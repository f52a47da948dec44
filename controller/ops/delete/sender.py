"""Sends a plan's DELETEs. What is deleted is what was planned: the same UID, the same policies."""

from collections.abc import Sequence

from controller.api import names
from controller.engine.batch import first_failure
from controller.engine.deleter import Deleter, Result
from controller.engine.target import Target
from controller.graph.keep import keep_mark
from controller.kube.cluster import Cluster
from controller.kube.item import Item
from controller.ops.delete.guards import Guards
from controller.ops.delete.remaining import Remaining
from controller.ops.plan.deletion_plan import DeletionPlan
from controller.policy.outcome import HeldError, refusal


class Sender:
    def __init__(
        self, cluster: Cluster, plan: DeletionPlan, guards: Guards, remaining: Remaining
    ) -> None:
        self._cluster, self._plan, self._guards, self._remaining = cluster, plan, guards, remaining
        self._members = {item.meta.uid for item in plan.members}
        self._plain = Deleter()
        # Foreground would have the collector delete what a subject owns ahead of the steps.
        self._of_subjects = Deleter(propagation="Background")

    def result(self, item: Item) -> Result | None:
        return self._deleter_for(item).result(item.meta.uid)

    async def delete(self, items: Sequence[Item]) -> None:
        """Raises `HeldError` unless the deletion of each has been asked for, or it is in use."""
        for deleter in (self._of_subjects, self._plain):
            due = [i for i in items if self._deleter_for(i) is deleter and deleter.is_due(i.meta)]
            failures = await deleter.delete(
                self._cluster,
                [Target.of(item.resource, item.meta) for item in due],
                still_wanted=self._still_wanted,
                on_change=self._note_result,
                must_request=lambda t: any(self._guards.governing.get(t.meta.uid, {}).values()),
            )
            for item in due:
                if deleter.is_gone(item.meta.uid):
                    self._remaining.mark_gone(item.meta.uid)
            if outcome := first_failure("delete", failures):
                raise HeldError(outcome)
            await self._check_spared([item for item in due if not self.result(item)])

    async def delete_ownerless(self, items: Sequence[Item]) -> None:
        """One that has changed, or that the user may not delete, is left to the collector."""

        async def is_unchanged(planned: Target, current: Target) -> bool:
            return current.meta.owner_references == planned.meta.owner_references

        await self._of_subjects.delete(
            self._cluster,
            [Target.of(item.resource, item.meta) for item in items],
            still_wanted=is_unchanged,
            on_change=self._note_result,
        )

    def _deleter_for(self, item: Item) -> Deleter:
        is_subject = any(map(names.policy_of, item.meta.finalizers))
        was_subject = self._of_subjects.result(item.meta.uid)
        return self._of_subjects if is_subject or was_subject else self._plain

    def _note_result(self, target: Target, result: Result) -> None:
        if result == Result.DELETED:
            self._remaining.mark_gone(target.meta.uid)

    async def _still_wanted(self, planned: Target, current: Target) -> bool:
        if current is planned:
            return True
        item, uid = Item(current.resource, current.meta), current.meta.uid
        if uid in self._members and not self._plan.target.still_member(current.meta):
            return False
        self._guards.check_as_planned(await self._guards.wait_for(item), self._plan.plans.get(uid))
        return True

    async def _check_spared(self, items: Sequence[Item]) -> None:
        """These had changed since the plan, so no DELETE was sent."""
        await self._remaining.update(items, live=True)
        for item in self._remaining.among(items):
            if not item.meta.terminating:
                cause = keep_mark(item.meta) or "it no longer belongs to the target"
                raise refusal(f"{item.ref} has changed since the plan ({cause}); try again")
