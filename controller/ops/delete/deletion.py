"""Deletes a plan's layers in order. A layer is touched only once the one before it has gone."""

import asyncio
import time
from collections.abc import Sequence
from contextlib import suppress

from controller.api import names
from controller.api.record import Reason
from controller.engine.deleter import Result
from controller.engine.layers import delete_layers
from controller.engine.reader import GraphReader
from controller.graph.edges import Edge
from controller.graph.keep import keep_mark
from controller.graph.kinds import runs_pods
from controller.graph.order.emptying import deleted_directly
from controller.graph.relations import ownership
from controller.graph.relations.containment import is_container
from controller.kube.cluster import Cluster
from controller.kube.errors import ForbiddenError
from controller.kube.item import Item
from controller.kube.objects import POD, Resource
from controller.ops.delete import created_since_plan, late_harms
from controller.ops.delete.garbage_collection import GarbageCollection, waits_for_its_users
from controller.ops.delete.guards import Guards
from controller.ops.delete.progress import DeletionProgress
from controller.ops.delete.recheck import Recheck, outdated
from controller.ops.delete.remaining import Remaining
from controller.ops.delete.sender import Sender
from controller.ops.delete.snapshot import SnapshotUpdater
from controller.ops.delete.teardowns import Teardowns
from controller.ops.delete.waiting import StillHeldError, Waiter
from controller.ops.plan.checks import refusals
from controller.ops.plan.deletion_plan import DeletionPlan
from controller.ops.plan.targets.object_set import Hook
from controller.ops.snapshots import Saver
from controller.policy.outcome import HeldError, blocked, listing, refusal

# A controller that has not noticed the deletion yet may create an object again once or twice.
_EXTRA_ROUNDS = 2
# How long a run that stops short may spend on its snapshot. After Ctrl-C somebody is waiting.
_LAST_LOOK_SECONDS, _LAST_LOOK_AFTER_INTERRUPT_SECONDS = 30.0, 2.0


class Deletion:
    def __init__(
        self,
        cluster: Cluster,
        plan: DeletionPlan,
        progress: DeletionProgress,
        timeout: float | None,
        saver: Saver,
        *,
        has_asked: bool,
        waits: bool = True,
    ) -> None:
        """`has_asked` says that the plan has waited for a person's answer. Without `waits`, the
        last layer is only asked to go."""
        self.plan, self.progress = plan, progress
        self.started = False
        """Whether anything may have been changed."""
        self.created_again: list[Item] = []
        self.remaining = remaining = Remaining(cluster, plan, self._note_gone)
        guards = Guards(cluster, plan.previews.policies, timeout)
        self._recheck = Recheck(cluster, plan, guards, remaining)
        self._snapshot = snapshot = SnapshotUpdater(plan, saver, cluster)
        self.sender = Sender(cluster, guards, self._recheck, remaining, snapshot, plan.target)
        self.gc = GarbageCollection(remaining.present.__contains__)
        self._cluster, self._guards, self._timeout = cluster, guards, timeout
        subjects = [
            item for item in plan.items if (own := plan.plans.get(item.meta.uid)) and own.policies
        ]
        self._teardowns = Teardowns(cluster, subjects)
        self._waiter = Waiter(
            cluster, remaining, self.sender, snapshot, self.gc, self._teardowns, progress, timeout
        )
        self._waiter.has_waited = has_asked
        hooks_come_last = plan.target.after and plan.first_layer_after_hooks == len(plan.layers)
        self._not_awaited = None if waits or hooks_come_last or not plan.layers else plan.layers[-1]
        self._lists: GraphReader | None = None
        """Lists from after the latest wait. None while the plan's own are that recent."""
        self._direct = {item.ref: item for item in plan.deleted_directly}
        self._along = [*plan.by_steps, *(edge.dependent for edge in plan.along)]
        self._workloads = {
            item.meta.uid
            for layer in plan.layers
            for item in layer
            if runs_pods(item.ref.group_kind)
        }
        """Those whose layer has yet to come."""
        self._kinds_done: set[Resource] = set()
        """The kinds of the layers that have gone."""
        self._emptied = plan.emptied

    async def check(self) -> None:
        """Raises `HeldError` if the plan no longer holds. It changes nothing."""
        plan, remaining = self.plan, self.remaining
        if not plan.is_under_way:
            await self._recheck.check_all()
            if plan.target.single and not remaining.among(plan.members):
                raise refusal(f"{plan.members[0].ref} has gone meanwhile, or been replaced")
        for item in await self._guards.wait_for_all(remaining.among(plan.deleted_directly)):
            self._guards.check_as_planned(item, plan.plans.get(item.meta.uid))
        for hold in await refusals.by_dry_run(self._cluster, plan.deleted_directly):
            raise refusal(hold.message)

    async def run(self) -> None:
        """Raises `StillHeldError`, `HeldError` or `KubeError` unless everything has gone."""
        self.started = True
        try:
            await self._run()
        except (StillHeldError, HeldError):
            await self._snapshot.note_gone_early(_LAST_LOOK_SECONDS)
            raise
        except asyncio.CancelledError:
            await self._snapshot.note_gone_early(_LAST_LOOK_AFTER_INTERRUPT_SECONDS)
            raise

    async def _run(self) -> None:
        plan, layers = self.plan, self.plan.layers
        await self._run_hooks(plan.target.before)
        self.gc.follow(
            e for each in plan.along for e in plan.cascade.causes[each.dependent.meta.uid]
        )
        await self._wait_for(())
        await self._delete(layers[: plan.first_layer_after_hooks])
        await self._check_nothing_is_back()
        await self._run_hooks(plan.target.after)
        self._emptied = []  # What a hook has made goes along with its Namespace.
        await self._delete(layers[plan.first_layer_after_hooks :])
        await self._snapshot.note_begun(plan.deleted_directly)
        with suppress(ForbiddenError):  # The user's access may have gone with the last layer.
            await self._recheck.check_release()

    async def _run_hooks(self, hooks: Sequence[Hook]) -> None:
        for hook in hooks:
            await self._recheck.check_all()
            self._waiter.has_waited, self.progress.last_news = True, time.monotonic()
            left = self._timeout and self.progress.began + self._timeout - time.monotonic()
            try:
                async with asyncio.timeout(left):
                    await hook.run(self._cluster, self.progress.say, self._waiter.look_at_hook)
            except TimeoutError:
                message = (
                    f"the {hook.planned.event} hook {hook.planned.object} has not finished within "
                    "--timeout; run the command again to go on waiting, or pass --no-hooks"
                )
                raise HeldError(blocked(Reason.TIMED_OUT, message)) from None

    def _note_gone(self, item: Item) -> None:
        self.gc.note_gone(item.meta.uid)
        self.progress.note_gone(item)

    async def _delete(self, layers: Sequence[Sequence[Item]]) -> None:
        remaining = self.remaining
        await delete_layers(
            layers,
            due=remaining.among,
            check_and_save=self._check_and_save,
            send=lambda due: self.sender.delete(remaining.among(due)),
            has_gone=self._wait_for_layer,
        )

    async def _check_and_save(self, layer: Sequence[Item]) -> None:
        remaining = self.remaining
        if not {item.resource for item in layer} <= self._kinds_done:
            await self._delete_created_since_plan()
        if not self.plan.is_under_way and _not_terminating(remaining.among(layer)):
            await self._take_in_what_goes_along(layer)
            await self._recheck.check_all()
            edited = self._snapshot.edited(remaining.among(self._along))
            await self._snapshot.save([*remaining.among(layer), *edited])
        await self._snapshot.note_begun(layer)

    async def _wait_for_layer(self, layer: Sequence[Item]) -> bool:
        plan, remaining = self.plan, self.remaining
        uids = {item.meta.uid for item in layer}
        self._workloads -= uids
        if plan.target.single and plan.members[0].meta.uid in uids:
            self._announce(plan.members[0])
        if layer is self._not_awaited:
            # A DELETE that was refused as in use has begun nothing, and has to be repeated.
            if refused := [i for i in layer if self.sender.result(i) == Result.IN_USE]:
                await self._wait_for(refused)
            return False
        await self._wait_for(layer)
        remaining.mark_contents_gone(layer)
        await self._wait_for(await self._check_steps())
        if layer is not plan.layers[-1]:
            for uid in uids & remaining.hidden.keys():
                raise remaining.hidden[uid]
        self._kinds_done |= {item.resource for item in layer}
        return True

    async def _wait_for(self, items: Sequence[Item]) -> None:
        await self._waiter.until_gone(
            items, followed=self._along, workloads_deleted_later=bool(self._workloads)
        )

    async def _take_in_what_goes_along(self, layer: Sequence[Item]) -> None:
        """Checks, saves and follows the objects that would go with the layer unplanned.

        Finding dependents takes a list of every kind, so that is done only after a wait.
        """
        cluster, plan, remaining = self._cluster, self.plan, self.remaining
        layer = _not_terminating(remaining.among(layer))
        new: list[Item] = []
        edges: list[Edge] = []
        going_later: list[Item] = []
        if self._waiter.has_waited:
            self._lists, self._waiter.has_waited = GraphReader(cluster), False
            now = {item.meta.uid for item in layer}
            if later := [i for i in remaining.among(plan.emptied) if i.meta.uid not in now]:
                going_later = await created_since_plan.inside(self._lists, remaining, later)
        if self._lists:
            subjects = [i for i in layer if (own := plan.plans.get(i.meta.uid)) and own.policies]
            selected = await created_since_plan.selected_by_steps(cluster, plan, subjects)
            owners = plan.target.requests(item for item in layer if not is_container(item))
            edges = await created_since_plan.dependents(
                self._lists, remaining, plan, [*owners, *selected]
            )
            new = [*(edge.dependent for edge in edges), *(each.item for each in selected)]
        if containers := [item for item in layer if is_container(item)]:
            new += await created_since_plan.inside(GraphReader(cluster), remaining, containers)
        new = list({item.meta.uid: item for item in new if not remaining.knows(item)}.values())
        await self._check_new([*new, *going_later])
        await self._take_in(new, "goes along")
        self._along += new
        self.gc.follow(edges)

    async def _check_new(self, new: Sequence[Item]) -> None:
        for item in new:
            self._recheck.check_marks_and_membership(item)
            planned = self._direct.get(item.ref)
            # Of two objects with one name, `restore` takes the first. That is right only if the
            # second was made because this command deleted the first.
            if planned and self.sender.result(planned) in (None, Result.ALREADY_GONE):
                raise outdated(f"{item.ref} has been replaced since the plan")
        present = list(self.remaining.present.values())
        await late_harms.check(self._cluster, self.plan, present, new, self.progress.say)

    async def _take_in(self, new: Sequence[Item], fate: str) -> None:
        """Saves, follows and names objects that the plan lacks."""
        if new:
            await self._snapshot.save(new)
            self.remaining.add(new)
            refs = sorted(item.ref for item in new)
            self.progress.say(f"Created meanwhile, and {fate}: {listing(refs)}")

    def _announce(self, item: Item) -> None:
        result = self.sender.result(item)
        if result == Result.IN_USE and not self.plan.deleted_directly[1:]:
            raise refusal(f"{item.ref} is in use, so a policy refuses its deletion")
        if item.meta.terminating or (result == Result.REQUESTED and names.is_requested(item.meta)):
            self.progress.say(f"{item.ref} is already being deleted.")
        elif result == Result.REQUESTED:
            self.progress.say(f"The teardown of {item.ref} is requested; it goes after the steps.")
        else:
            self.progress.say(f"Deleting {item.ref}.")

    async def _check_steps(self) -> list[Item]:
        """Raises if a subject has gone and its steps' objects have not. Returns those of them that
        could only go after it: its Namespace or CRD, and what it was using."""
        plan, remaining = self.plan, self.remaining
        gone = plan.plans.keys() & remaining.gone.keys()
        due = [i for i in plan.by_steps if plan.subject_of[i.meta.uid] in gone]
        await remaining.update(due, live=True)
        await self._teardowns.check_endings(gone)
        present = [
            item
            for item in remaining.among(due)
            if item.meta.uid not in remaining.hidden
            and not keep_mark(item.meta, item.ref.group_kind)
        ]
        if left := [item for item in present if not _follows_its_subject(item)]:
            subject = remaining.gone[plan.subject_of[left[0].meta.uid]]
            message = (
                f"{subject.ref} is gone, but its policy's steps did not finish, and it has left "
                f"behind: {listing([item.ref for item in left])}"
            )
            raise HeldError(blocked(Reason.ABANDONED, message))
        return present

    async def _delete_created_since_plan(self) -> None:
        """Deletes what has appeared in a Namespace or CRD while what it needs is still there."""
        remaining = self.remaining
        if not (containers := remaining.among(self._emptied)):
            return
        for rounds in range(_EXTRA_ROUNDS + 1):
            found = await created_since_plan.inside(
                GraphReader(self._cluster, self._kinds_done), remaining, containers
            )
            new = [
                item
                for item in deleted_directly(found, remaining.present)
                if not (keep_mark(item.meta, item.ref.group_kind) or is_container(item))
                and not self._guards.policies.candidates(item)
            ]
            if not new or rounds == _EXTRA_ROUNDS:
                break
            await self._check_new(new)
            await self._take_in(new, "is deleted too")
            await self._delete([new])
        # Any other can go with the final DELETE, but a finalizer needs its operator.
        if held := [item.ref for item in new if item.meta.finalizers]:
            message = (
                f"something keeps creating {listing(held)}; stop it, and run the command again"
            )
            raise HeldError(blocked(Reason.CONTENDED, message))

    async def _check_nothing_is_back(self) -> None:
        deleted = [i for i in self.plan.deleted_directly if i.meta.uid in self.remaining.gone]
        self.created_again = await created_since_plan.successors(self._cluster, deleted)
        if refs := [item.ref for item in self.created_again]:
            message = f"something has created {listing(refs)} again"
            # The named object did go. Deleting a Pod to have it replaced is an everyday thing.
            is_named = self.plan.target.single and not is_container(self.plan.members[0])
            if is_named or all(map(self._is_a_replacement, self.created_again)):
                self.progress.say(f"Warning: {message}.")
            else:
                message += "; stop it, and run the command again"
                raise HeldError(blocked(Reason.CONTENDED, message))

    def _is_a_replacement(self, new: Item) -> bool:
        """Whether it is a Pod whose controller stays, as under `delete pods --all`."""
        owner = ownership.controller_of(new.meta) if new.resource.group_kind == POD else None
        return bool(owner and owner.uid not in self.plan.uids)


def _not_terminating(items: Sequence[Item]) -> list[Item]:
    return [item for item in items if not item.meta.terminating]


def _follows_its_subject(item: Item) -> bool:
    return item.meta.terminating and (is_container(item) or waits_for_its_users(item.meta))
