"""Keeps the snapshot up to date, so that it has each object as it was when it went."""

import asyncio
from collections.abc import Iterable
from contextlib import suppress

from controller.engine.reader import GraphReader
from controller.engine.snapshots.format import SnapshotError
from controller.graph.relations.ownership import owner_uids
from controller.kube.cluster import Cluster
from controller.kube.errors import KubeError
from controller.kube.item import Item
from controller.kube.objects import Meta
from controller.ops.plan.deletion_plan import DeletionPlan
from controller.ops.snapshots import Saver

# Noting that a layer has begun rewrites the file, so a deep plan notes several layers at a time.
_MOST_REWRITES = 16


class SnapshotUpdater:
    def __init__(self, plan: DeletionPlan, saver: Saver, cluster: Cluster) -> None:
        self._plan, self._saver, self._cluster = plan, saver, cluster
        self._layer_of = {i.meta.uid: n for n, layer in enumerate(plan.layers) for i in layer}
        self._layers_per_note = 1 + len(plan.layers) // _MOST_REWRITES
        self._layers_noted = self._layers_per_note
        saver.expect(plan.uids - self._in_layers_noted())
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
            await self._saver.save(self._cluster.client, self._plan.target.title, due)
            self._saved |= {item.meta.uid: item.meta for item in due}

    async def note_begun(self, layer: Iterable[Item]) -> None:
        """Call it before the layer's DELETEs. It covers all earlier layers, and what goes along."""
        number = max((self._layer_of.get(item.meta.uid, 0) for item in layer), default=0)
        if number >= self._layers_noted:
            self._layers_noted = number + self._layers_per_note
            await self._saver.begin(self._in_layers_noted())

    async def note_gone_early(self, seconds: float) -> None:
        """Call it when the run stops short. An operator's finalizer may have deleted objects of a
        later layer meanwhile. They are part of this deletion, so `restore` must bring them back."""
        begun = self._in_layers_noted()
        later = [item for item in self._plan.items if item.meta.uid not in begun]
        if not (later and self._saver.enabled):
            return
        # If this fails, `restore` still names them, and the cause of the stop matters more.
        with suppress(KubeError, SnapshotError, TimeoutError):
            async with asyncio.timeout(seconds):
                found = await GraphReader(self._cluster).find(
                    (item.resource, item.meta.key) for item in later
                )
            intact = {item.meta.uid for item in found if not item.meta.terminating}
            await self._saver.begin({item.meta.uid for item in later} - intact)

    def _in_layers_noted(self) -> set[str]:
        going = self._plan.cascade.going
        return {uid for uid, each in going.items() if each.moment[0] < self._layers_noted}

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
