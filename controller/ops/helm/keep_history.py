"""`--keep-history`: leaves a release's records as Helm does, so that `helm rollback` works."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from controller.api.record import Reason
from controller.kube import clock
from controller.kube.access import Permission, denied
from controller.kube.client import Client
from controller.kube.cluster import Cluster
from controller.kube.item import Item
from controller.ops.helm import storage
from controller.ops.helm.release import DamagedRecordError
from controller.ops.plan.output import Hold, PlannedHook, planned
from controller.ops.plan.targets.object_set import Kept, ObjectSet
from controller.policy.outcome import refusal


async def keep_records(client: Client, target: ObjectSet, description: str) -> None:
    records = target.records
    target.kept += (Kept(record, "--keep-history keeps it") for record in records)
    newest = records[-1]
    if newest.meta.labels.get("status") == "uninstalled":
        return
    target.after.append(MarkAsUninstalled(records, description or "Uninstallation complete"))
    target.notes.append(
        "The records stay, marked as uninstalled. `helm rollback` installs the release again, and "
        "is also what makes Helm take it back after `teardown restore`."
    )
    wanted = Permission("patch", newest.resource, "", *newest.meta.key)
    if await denied(client, [wanted]):
        message = f"--keep-history marks the release as uninstalled, but you may not {wanted}."
        target.refusals.append(Hold(str(Reason.FORBIDDEN), message))


@dataclass
class MarkAsUninstalled:
    records: list[Item]
    """The target's own list. It is kept up to date, or these changes would look like Helm's."""
    description: str

    @property
    def planned(self) -> PlannedHook:
        return PlannedHook("keep-history", planned(self.records[-1], "is marked as uninstalled"))

    async def run(
        self,
        cluster: Cluster,
        report: Callable[[str], None],
        _: Callable[[Item], Awaitable[None]],
        /,
    ) -> None:
        *older, newest = self.records
        # After a failed upgrade, an older revision is still the deployed one.
        for record in older:
            if record.meta.labels.get("status") == "deployed":
                await self._set(cluster.client, record, status="superseded")
        await self._set(
            cluster.client,
            newest,
            status="uninstalled",
            deleted=clock.now(),
            description=self.description,
        )
        report(f"Marked {newest.ref} as uninstalled.")

    async def _set(self, client: Client, record: Item, **info: str) -> None:
        try:
            patch, seen = await storage.status_patch(client, record, info)
        except DamagedRecordError as error:
            raise refusal(
                f"cannot mark {record.ref} as {info['status']}, because {error}"
            ) from None
        updated = await client.merge_patch(record.resource, seen, patch)
        self.records[self.records.index(record)] = Item.of(record.resource, updated)
