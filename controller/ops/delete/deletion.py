"""Deletes a plan's layers in order. A layer is touched only once the one before it has gone."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Sequence

from controller.api import names
from controller.api.record import Reason
from controller.engine.deleter import Result
from controller.graph.keep import keep_mark
from controller.graph.kinds import is_workload
from controller.graph.order.emptying import deleted_directly
from controller.kube.cluster import Cluster
from controller.kube.item import Item
from controller.kube.objects import POD, Resource
from controller.ops.delete import newcomers, volumes
from controller.ops.delete.garbage_collection import GarbageCollection, waits_for_its_users
from controller.ops.delete.guards import Guards
from controller.ops.delete.progress import Progress
from controller.ops.delete.remaining import Remaining
from controller.ops.delete.sender import Sender
from controller.ops.delete.teardowns import Teardowns
from controller.ops.delete.waiting import Waiter
from controller.ops.plan import refusals
from controller.ops.plan.along import is_container
from controller.ops.plan.deletion_plan import DeletionPlan
from controller.ops.plan.object_set import Hook
from controller.policy.outcome import HeldError, blocked, listing, refusal

# A controller that has not noticed the deletion yet may create an object again once or twice.
_NEWCOMER_ROUNDS = 2


class Deletion:
    def __init__(
        self,
        cluster: Cluster,
        plan: DeletionPlan,
        guards: Guards,
        progress: Progress,
        timeout: float | None,
        save: Callable[[Sequence[Item]], Awaitable[object]],
    ) -> None:
        """`save` adds objects that have appeared since the plan to the snapshot."""
        self.plan, self.progress = plan, progress
        self.started = False
        """Whether anything may have been changed."""
        self.created_again: list[Item] = []
        self.remaining = remaining = Remaining(cluster, plan, self._note_gone)
        self.sender = Sender(cluster, plan, guards, remaining)
        self.gc = GarbageCollection(plan, remaining.present.__contains__)
        self._cluster, self._guards, self._timeout = cluster, guards, timeout
        subjects = [
            item
            for item in plan.removal.items
            if (own := plan.plans.get(item.meta.uid)) and own.policies
        ]
        self._teardowns = Teardowns(cluster, subjects)
        self._waiter = Waiter(
            cluster, remaining, self.sender, self.gc, self._teardowns, progress, timeout
        )
        self._save = save
        self._announced: set[str] = set()

    async def check(self) -> None:
        """Raises `HeldError` if the plan no longer holds. It changes nothing."""
        plan, remaining = self.plan, self.remaining
        if plan.target.single:
            planned = plan.members[0]
            await remaining.update(plan.members, live=True)
            if not (current := remaining.among(plan.members)):
                raise refusal(f"{planned.ref} has gone meanwhile, or been replaced")
            if (mark := keep_mark(current[0].meta)) and not keep_mark(planned.meta):
                raise refusal(f"{planned.ref} has changed since the plan ({mark}); try again")
        for item in await self._guards.wait_for_all(remaining.among(plan.deleted_directly)):
            self._guards.check_as_planned(item, plan.plans.get(item.meta.uid))
        for hold in await refusals.by_dry_run(self._cluster, plan.deleted_directly):
            raise refusal(hold.message)

    async def run(self) -> None:
        """Raises `StillHeldError`, `HeldError` or `KubeError` unless everything has gone."""
        plan, layers = self.plan, self.plan.removal.layers
        self.started = True
        await self._run_hooks(plan.target.before)
        self.gc.start()
        with_workloads = [n for n, layer in enumerate(layers) if any(map(_runs_pods, layer))]
        last_workloads = max(with_workloads, default=-1)
        await self._waiter.until_gone((), users_stay=last_workloads >= 0)
        kinds_done: set[Resource] = set()
        for number, layer in enumerate(layers[: plan.closing]):
            if not (kinds := {item.resource for item in layer}) <= kinds_done:
                await self._delete_newcomers(kinds_done, users_stay=number <= last_workloads)
            await self._clear(layer, users_stay=number < last_workloads)
            kinds_done |= kinds
        await self._check_nothing_is_back()
        await self._run_hooks(plan.target.after)
        for layer in layers[plan.closing :]:
            await self._clear(layer, users_stay=False)

    async def _run_hooks(self, hooks: Sequence[Hook]) -> None:
        for hook in hooks:
            left = self._timeout and self.progress.began + self._timeout - time.monotonic()
            try:
                async with asyncio.timeout(left):
                    await hook.run(self._cluster, self.progress.say)
            except TimeoutError:
                message = (
                    f"the {hook.planned.event} hook {hook.planned.object} has not finished within "
                    "--timeout; run the command again to go on waiting, or pass --no-hooks"
                )
                raise HeldError(blocked(Reason.TIMED_OUT, message)) from None

    def _note_gone(self, item: Item) -> None:
        self.gc.note_gone(item.meta.uid)
        self.progress.note_gone(item)

    async def _clear(self, layer: Sequence[Item], *, users_stay: bool) -> None:
        plan, remaining = self.plan, self.remaining
        uids = {item.meta.uid for item in layer}
        new: list[Item] = []
        if containers := [item for item in plan.emptied if item.meta.uid in uids]:
            new = await newcomers.inside(
                self._cluster, remaining, containers, respect_marks=not plan.target.named
            )
            await self._save_and_announce(new, "goes along")
        await self._keep_volumes(new)
        await self.sender.delete([item for item in layer if item.meta.uid in remaining.present])
        if plan.target.single and plan.members[0].meta.uid in uids:
            self._announce(plan.members[0])
        by_steps = remaining.among(plan.removal.by_steps)
        await self._waiter.until_gone(layer, followed=by_steps, users_stay=users_stay)
        remaining.mark_contents_gone(layer)
        await self._waiter.until_gone(await self._check_steps(), users_stay=users_stay)
        if layer is not plan.removal.layers[-1]:
            for uid in uids & remaining.hidden.keys():
                raise remaining.hidden[uid]

    async def _keep_volumes(self, new: Sequence[Item]) -> None:
        if self.plan.removal.keeps_volumes:
            going = [*self.remaining.present.values(), *new]
            await volumes.retain_unplanned(self._cluster.client, going, self.progress.say)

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
        due = [i for i in plan.removal.by_steps if plan.subject_of[i.meta.uid] in gone]
        await remaining.update(due, live=True)
        await self._teardowns.check_endings(gone)
        present = [
            item
            for item in remaining.among(due)
            if item.meta.uid not in remaining.hidden and not keep_mark(item.meta)
        ]
        if left := [item for item in present if not _follows_its_subject(item)]:
            subject = remaining.gone[plan.subject_of[left[0].meta.uid]]
            message = (
                f"{subject.ref} is gone, but its policy's steps did not finish, and it has left "
                f"behind: {listing([item.ref for item in left], len(left))}"
            )
            raise HeldError(blocked(Reason.ABANDONED, message))
        return present

    async def _delete_newcomers(self, kinds: set[Resource], *, users_stay: bool) -> None:
        """Deletes what has appeared in a Namespace or CRD while what it needs is still there."""
        remaining = self.remaining
        if not (containers := remaining.among(self.plan.emptied)):
            return
        for rounds in range(_NEWCOMER_ROUNDS + 1):
            found = await newcomers.inside(self._cluster, remaining, containers, kinds)
            new = [
                item
                for item in deleted_directly(found, remaining.present)
                if not (keep_mark(item.meta) or is_container(item))
                and not self._guards.policies.candidates(item)
            ]
            if not new or rounds == _NEWCOMER_ROUNDS:
                break
            await self._save_and_announce(new, "is deleted too")
            await self._keep_volumes(new)
            remaining.add(new)
            await self.sender.delete(new)
            await self._waiter.until_gone(new, users_stay=users_stay)
        # Any other can go with the final DELETE, but a finalizer needs its operator.
        if held := [item.ref for item in new if item.meta.finalizers]:
            message = (
                f"something keeps creating {listing(held, len(held))}; stop it, and run the "
                "command again"
            )
            raise HeldError(blocked(Reason.CONTENDED, message))

    async def _save_and_announce(self, found: Sequence[Item], fate: str) -> None:
        """Names the objects, and saves those that do not just replace one that has been saved."""
        if not (new := [item for item in found if item.meta.uid not in self._announced]):
            return
        planned = {item.ref for item in self.plan.removal.items}
        await self._save(
            [
                item
                for item in new
                if item.ref not in planned
                and not any(owner.controller for owner in item.meta.owner_references)
            ]
        )
        self._announced.update(item.meta.uid for item in new)
        refs = sorted(item.ref for item in new)
        self.progress.say(f"Created meanwhile, and {fate}: {listing(refs, len(refs))}")

    async def _check_nothing_is_back(self) -> None:
        deleted = [i for i in self.plan.deleted_directly if i.meta.uid in self.remaining.gone]
        self.created_again = await newcomers.successors(self._cluster, deleted)
        if refs := [item.ref for item in self.created_again]:
            message = f"something has created {listing(refs, len(refs))} again"
            # The named object did go. Deleting a Pod to have it replaced is an everyday thing.
            if self.plan.target.single and not is_container(self.plan.members[0]):
                self.progress.say(f"Warning: {message}.")
            else:
                message += "; stop it, and run the command again"
                raise HeldError(blocked(Reason.CONTENDED, message))


def _runs_pods(item: Item) -> bool:
    return item.resource.group_kind == POD or is_workload(item.resource.group_kind)


def _follows_its_subject(item: Item) -> bool:
    return item.meta.terminating and (is_container(item) or waits_for_its_users(item.meta))
