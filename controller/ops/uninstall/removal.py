"""Takes kube-teardown out of a cluster, in an order that is safe to stop at any point.

1. Policies are paused and trackers marked, so a controller that is still running tears nothing
   down. Policies are then deleted, so it guards nothing anew.
2. Owner references and finalizers are removed until a fresh look finds none.
3. Only then do the trackers, the policies and the CRDs go, and then the trash and the install.
"""

import asyncio
import time
from collections.abc import Awaitable, Callable, Sequence

from controller.api import names
from controller.api.record import FreezeRef
from controller.engine import admission
from controller.engine.guests import Guests
from controller.engine.reader import GraphReader
from controller.graph import locks
from controller.graph.objects import ObjectGraph
from controller.kube import editing
from controller.kube.cluster import Cluster
from controller.kube.concurrency import concurrently
from controller.kube.errors import KubeError
from controller.kube.item import Item
from controller.kube.objects import NAMESPACE, Json, Meta, Resource
from controller.ops.phrases import command
from controller.ops.uninstall import marks
from controller.ops.uninstall.footprint import Footprint
from controller.policy import ownership
from controller.policy.outcome import EXPECTED, listing, refusal

# A running controller answers well within this. There is no sure way to tell that none runs.
_ANSWER_SECONDS = 5.0
# The garbage collector takes up to 30 s to notice a kind.
_GOING_SECONDS = 60.0
_BETWEEN_LOOKS = 0.2
# If our finalizers come back this often, something is putting them back.
_SWEEPS = 5


class Removal:
    def __init__(
        self,
        cluster: Cluster,
        footprint: Footprint,
        tell: Callable[[str], None],
        ignore_unreadable: bool,
    ) -> None:
        self._cluster, self._client = cluster, cluster.client
        self._footprint, self._tell, self._ignore_unreadable = footprint, tell, ignore_unreadable
        self._tried: set[FreezeRef] = set()
        self._left: list[str] = []
        self._planned_to_keep = {name: why for name, why in footprint.namespaces().items() if why}

    async def run(self) -> list[str]:
        """Returns what could not be removed."""
        # Locks are lifted as late as possible, but one on a policy would stop its deletion.
        await self._unlock(
            [each for each in self._footprint.locked if each.ref.group == names.GROUP]
        )
        await self._stop_policies_and_trackers()
        await self._sweep()
        await self._unlock(self._footprint.locked)
        await self._remove_trackers_and_policies()
        await self._lift_guest_freezes()
        await self._delete(self._footprint.where(marks.is_rule))
        await self._remove_definitions()
        # A controller that was slow to hear may have written something since.
        await self._sweep()
        await self._delete(self._footprint.where(marks.is_rule))
        self._left += await self._footprint.trash.remove(self._client)
        await self._remove_install()
        return self._left

    async def _stop_policies_and_trackers(self) -> None:
        client, policies, trackers = self._client, names.POLICIES, names.TRACKERS
        pause: Json = {"spec": {"paused": True}}
        found = await self._list(policies), await self._list(trackers)
        await self._each(
            found[0], lambda e: editing.edit(client, policies, e.meta, lambda _: pause)
        )
        await self._each(found[1], self._mark)
        await self._each(found[0], lambda each: editing.delete(client, policies, each.meta))
        deadline = time.monotonic() + _ANSWER_SECONDS
        for each in (*found[0], *found[1]):
            while not await self._has_stopped(each) and time.monotonic() < deadline:  # noqa: ASYNC110
                await asyncio.sleep(_BETWEEN_LOOKS)
        if any(found):
            self._tell("The policies and trackers no longer act.")

    async def _list(self, resource: Resource) -> list[Item]:
        reader = GraphReader(self._cluster, [resource])
        found = await reader.ask(ObjectGraph.everything)
        for error in reader.graph.unread.values():
            raise error
        return found

    async def _has_stopped(self, item: Item) -> bool:
        """Whether a controller has seen what we did to it, or none has ever worked on it."""
        document = await self._client.get(item.resource, *item.meta.key)
        if not document or not document["metadata"].get("finalizers"):
            return True
        status = document.get("status", {})
        if item.resource == names.TRACKERS:
            return any(each["reason"] == "Uninstalling" for each in status.get("conditions", ()))
        return bool(status.get("observedGeneration") == document["metadata"]["generation"])

    async def _sweep(self) -> None:
        """Owner references go first, because releasing a subject may let its tracker go."""
        client = self._client
        for _ in range(_SWEEPS):
            footprint = self._footprint = await Footprint.read(self._cluster)
            if (doubt := footprint.doubt()) and not self._ignore_unreadable:
                raise refusal(doubt)
            owned, guarded = footprint.owned, footprint.guarded
            if not owned and not guarded:
                return
            # A terminating namespace takes the kubeconfig as soon as we let go of it.
            await self._lift_guest_freezes()
            await self._each(
                owned, lambda e: editing.edit(client, e.resource, e.meta, marks.orphaning)
            )
            await self._each(guarded, self._unguard)
            self._tell(f"Objects orphaned: {len(owned):,}. Objects released: {len(guarded):,}.")
        again = [each.ref for each in (*owned, *guarded)]
        raise refusal(
            f"our finalizers or owner references keep coming back to "
            f"{listing(again)}; stop the controller"
        )

    async def _unlock(self, items: Sequence[Item]) -> None:
        await self._each(
            items, lambda e: editing.edit(self._client, e.resource, e.meta, locks.clearing)
        )

    async def _unguard(self, item: Item) -> None:
        await editing.edit(self._client, item.resource, item.meta, marks.unguarding)

    async def _remove_trackers_and_policies(self) -> None:
        async def remove(item: Item) -> None:
            # Orphan is a second line of defence, for a kind that could not be read.
            is_tracker = item.resource.group_kind == names.TRACKERS.group_kind
            if is_tracker and not (await self._mark(item)):
                return
            propagation = "Orphan" if is_tracker else "Background"
            await editing.delete(self._client, item.resource, item.meta, propagation)
            await self._drop(item, ownership.FINALIZER, names.POLICY_FINALIZER)

        kinds = names.TRACKERS.group_kind, names.POLICIES.group_kind
        items = self._footprint.where(lambda each: each.ref.group_kind in kinds)
        await self._each(items, remove)
        await self._until_gone(items)

    async def _lift_guest_freezes(self) -> None:
        guests = Guests(self._cluster)

        async def lift(freeze: FreezeRef) -> None:
            assert freeze.guest
            link = guests.link(freeze.guest)
            try:
                await admission.remove((await link.cluster()).client, freeze.name)
            except EXPECTED as error:
                # Said at once: the record that knows of it is about to go.
                self._left.append(
                    f"a freeze in the cluster of Secret {freeze.guest.namespace}/"
                    f"{freeze.guest.name} ({error}); there, run `kubectl delete "
                    f"validatingadmissionpolicybinding,validatingadmissionpolicy {freeze.name}`"
                )
                self._tell(f"Cannot lift {self._left[-1]}")
            finally:
                link.close()

        due = [each for each in self._footprint.guest_freezes if each not in self._tried]
        await concurrently(lift, due)
        self._tried.update(due)
        await guests.close()

    async def _remove_definitions(self) -> None:
        """The controller goes first, so that it has no time to miss them."""
        footprint = self._footprint
        parts = footprint.where(marks.is_part)
        await self._delete([each for each in parts if each.ref.group_kind in marks.WORKLOADS])
        if late := await self._list(names.TRACKERS):
            raise refusal(f"{late[0].ref} has been created meanwhile")
        if definitions := footprint.where(marks.is_definition):
            await self._delete(definitions)
            await self._until_gone(definitions)
            self._tell("The CRDs are deleted.")

    async def _remove_install(self) -> None:
        footprint = self._footprint
        # What the user was told would stay does stay, even if the reason has gone since.
        namespaces = footprint.namespaces() | self._planned_to_keep
        self._left += [f"Namespace {name}: {why}" for name, why in namespaces.items() if why]
        await self._delete(footprint.where(marks.is_lease))
        await self._delete(
            [each for each in footprint.of_kind(NAMESPACE) if namespaces.get(each.meta.name) == ""]
        )
        for kind in marks.PARTS:
            parts = list(filter(marks.is_part, footprint.of_kind(kind)))
            # When an aggregated role loses a source, Kubernetes applies the new sum, and that
            # creates the role again if it has just gone. So it goes while its sources are intact.
            await self._delete([each for each in parts if not marks.is_aggregated_from(each)])
            await self._delete([each for each in parts if marks.is_aggregated_from(each)])

    async def _delete(self, items: Sequence[Item]) -> None:
        async def delete(item: Item) -> None:
            # The install's own admission rules refuse the DELETE of anything unmarked.
            meta = await self._mark(item) if marks.is_labelled(item) else item.meta
            if meta:
                await editing.delete(self._client, item.resource, meta)
            if marks.GUARD_FINALIZER in item.meta.finalizers:
                await self._drop(item, marks.GUARD_FINALIZER)

        await self._each(items, delete)

    async def _mark(self, item: Item) -> Meta | None:
        mark: dict[str, str | None] = {names.UNINSTALLING: "true"}
        return await editing.annotate(self._client, item.resource, item.meta, mark)

    async def _drop(self, item: Item, *finalizers: str) -> None:
        def change(meta: Meta) -> Json | None:
            kept = [each for each in meta.finalizers if each not in finalizers]
            return {"metadata": {"finalizers": kept}} if len(kept) < len(meta.finalizers) else None

        if meta := await editing.same(self._client, item.resource, item.meta):
            await editing.edit(self._client, item.resource, meta, change)

    async def _until_gone(self, items: Sequence[Item]) -> None:
        deadline = time.monotonic() + _GOING_SECONDS
        for each in items:
            while await editing.same(self._client, each.resource, each.meta):
                if time.monotonic() > deadline:
                    why = command("teardown why", each.resource, each.meta.key)
                    raise refusal(f"{each.ref} is still there; see {why}")
                await asyncio.sleep(_BETWEEN_LOOKS)

    async def _each(self, items: Sequence[Item], work: Callable[[Item], Awaitable[object]]) -> None:
        async def named(item: Item) -> None:
            try:
                await work(item)
            except KubeError as error:
                raise refusal(f"{item.ref}: {error}") from None

        await concurrently(named, items)
