"""Keeps the snapshot up to date, so that it has each object as it was when it went."""

from collections.abc import Awaitable, Callable, Iterable, Sequence

from controller.graph.relations.ownership import owner_uids
from controller.kube.item import Item
from controller.kube.objects import Meta
from controller.ops.plan.deletion_plan import DeletionPlan

Save = Callable[[Sequence[Item]], Awaitable[object]]
"""Reads and saves those of the objects that are new, or have changed since they were saved."""


class SnapshotUpdater:
    def __init__(self, plan: DeletionPlan, save: Save) -> None:
        self._save = save
        self._saved = {item.meta.uid: item.meta for item in plan.items}
        # What a policy's step changes, such as a pause, is part of the deletion.
        self._changed_by_steps = {
            each.uid
            for subject in plan.plans.values()
            for policy in subject.policies
            for step in policy.steps
            if step.action == "patch"
            for each in step.objects
        }

    async def save(self, items: Iterable[Item]) -> None:
        """Afterwards the snapshot has each of them in this state or a later one."""
        if due := [item for item in items if not item.meta.terminating]:
            await self._save(due)
            self._saved |= {item.meta.uid: item.meta for item in due}

    def edited(self, items: Iterable[Item], *, during_steps: bool = False) -> list[Item]:
        """Those that have changed, as far as metadata can tell, in more than their status."""
        return [
            item
            for item in items
            if not (during_steps and item.meta.uid in self._changed_by_steps)
            and _may_differ(self._saved.get(item.meta.uid), item.meta)
        ]


def _may_differ(old: Meta | None, new: Meta) -> bool:
    def edits(meta: Meta) -> object:
        return meta.generation, meta.labels, meta.annotations, owner_uids(meta)

    if old and old.resource_version == new.resource_version:
        return False
    return not (old and new.generation) or edits(old) != edits(new)
