"""What the trash has in a cluster: its Secrets, and the volumes that it has set to Retain."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from controller.api import names
from controller.engine.snapshots import in_trash
from controller.engine.trash_volumes import VolumeState, is_retained_only_for_trash, volume_state
from controller.graph.relations import binds
from controller.kube import editing
from controller.kube.client import Client
from controller.kube.concurrency import concurrently
from controller.kube.item import Item
from controller.kube.objects import VOLUME, Json, Meta
from controller.kube.resources import SECRETS, VOLUMES
from controller.ops.uninstall import marks

_MARKS = (names.RETAINED_FOR_TRASH, names.NO_TRASH)


@dataclass
class TrashFootprint:
    secrets: list[Item]
    deletions: list[str]
    volumes: list[Meta]
    """Those with either of the trash's annotations."""

    @classmethod
    async def read(cls, client: Client, items: Sequence[Item]) -> Self:
        secrets = list(filter(marks.is_trash, items))
        namespaces = sorted({each.meta.namespace for each in secrets})
        trashes = [await in_trash.trashed(client, each, []) for each in namespaces]
        deletions = [each.target for trash in trashes for each in trash.deletions]
        marked = [
            each.meta.name
            for each in items
            if each.ref.group_kind == VOLUME and not each.meta.annotations.keys().isdisjoint(_MARKS)
        ]
        volumes = await concurrently(lambda name: _read_volume(client, name), marked)
        return cls(secrets, deletions, [each for each in volumes if each])

    def doings(self) -> dict[str, list[object]]:
        """What an uninstall would do, each with the objects that it does that to."""
        refs = {VOLUMES.ref("", each.name): each for each in self.volumes}
        return {
            "empty the trash in namespace": [*{each.meta.namespace: 0 for each in self.secrets}],
            "discard with it the deletions of": [*self.deletions],
            "put the reclaim policy Delete back on": [r for r in refs if _gets_delete(refs[r])],
            "leave retained, with their data,": [r for r in refs if _stays_retained(refs[r])],
        }

    async def remove(self, client: Client) -> list[str]:
        """Returns what is left. The controller must have stopped, or it would mark them again."""

        async def unmark(seen: Meta) -> Meta | None:
            live = await _read_volume(client, seen.name)
            if not live or live.uid != seen.uid:
                return None
            patch: Json = {"metadata": {"annotations": dict.fromkeys(_MARKS)}}
            if _gets_delete(live):
                patch["spec"] = {binds.PERSISTENT_VOLUMES.policy_field: "Delete"}
            await client.merge_patch(VOLUMES, live, patch)
            return live

        await concurrently(lambda each: editing.delete(client, SECRETS, each.meta), self.secrets)
        before = await concurrently(
            lambda each: editing.retrying(client, VOLUMES, each, unmark), self.volumes
        )
        return [
            f"{VOLUMES.ref('', each.name)}, which stays retained with its data"
            for each in before
            if each and _stays_retained(each)
        ]


async def _read_volume(client: Client, name: str) -> Meta | None:
    return await client.get_meta(VOLUMES, "", name, (volume_state,))


def _gets_delete(volume: Meta) -> bool:
    state: VolumeState = volume.extract(volume_state)
    return state.is_bound and is_retained_only_for_trash(volume, state)


def _stays_retained(volume: Meta) -> bool:
    state: VolumeState = volume.extract(volume_state)
    is_marked = names.RETAINED_FOR_TRASH in volume.annotations and state.reclaim_policy == "Retain"
    return is_marked and not _gets_delete(volume)
