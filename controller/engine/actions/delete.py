"""`delete`: finished when the server shows every selected object gone or kept.

An object is deleted only as it was seen, and only after all that must precede it are gone.
"""

import time
from collections.abc import Callable, Collection, Sequence
from functools import partial
from typing import Annotated, Literal

import msgspec

from controller.api import policy as api
from controller.api.record import Reason
from controller.api.schema import Model, doc
from controller.engine.actions.base import Action, ActionPlan
from controller.engine.actions.recreation import Recreation
from controller.engine.batch import first_failure
from controller.engine.context import Context
from controller.engine.deleter import Deleter, Result
from controller.engine.layers import delete_layers
from controller.engine.selecting import inventories
from controller.engine.selecting.kept_dependents import KeptDependents
from controller.engine.selecting.kept_objects import KeptObjects, requests_of
from controller.engine.selecting.many_kinds import Emptying
from controller.engine.selecting.shared_objects import SharedObjects
from controller.engine.selecting.younger_objects import SharedOrYoungerObjects
from controller.engine.target import Target
from controller.engine.writer import StepWriter
from controller.graph.cascade import cascade
from controller.graph.objects import ObjectGraph
from controller.graph.order.explicit_order import DEPENDS_ON, SYNC_WAVE
from controller.graph.order.layers import corrected_layers
from controller.graph.order.ordering import (
    CycleError,
    MalformedAnnotationError,
    has_explicit_order,
    order,
)
from controller.graph.relations.containment import CONTAINER_KINDS
from controller.kube.item import Item
from controller.kube.objects import CLAIM, Meta
from controller.policy.need import READ
from controller.policy.outcome import FINISHED, HeldError, Outcome, blocked, waiting
from controller.policy.selection import KindsSelection
from controller.policy.steps import Selection, Step

# Planning thousands of objects again after each of thousands of thin layers would be quadratic.
# So a plan of more objects than this is followed for up to this long before it is made again.
_LARGE_PLAN, _LARGE_PLAN_SECONDS = 500, 2.0
_SKIPPED = "skipped: the inventory lists this object, but the step's `where` rejects it"
_DELETES_CLAIMS = (
    "deletes claims without asking, and so the data of volumes that are neither retained nor kept"
)


class DeleteOptions(Model):
    objects: api.Objects
    propagation: Annotated[
        Literal["Foreground", "Background", "Orphan"] | None,
        doc("Default: Foreground for built-in workloads, otherwise Background."),
    ] = None
    grace_period_seconds: Annotated[
        Annotated[int, msgspec.Meta(ge=0)] | None,
        doc("Overrides the objects' own grace period.", may_be_null=True),
    ] = None
    if_shared: Annotated[
        Literal["Keep", "Delete"] | None,
        doc(
            "Keep (default): spare what the policy also selects for another subject, until that "
            "subject has reached the step too. Delete: delete it all the same.",
            may_be_null=True,
        ),
    ] = None


class Delete(Action):
    name, verb = "delete", "delete"
    description = "Delete objects and wait until they are gone."
    schema = DeleteOptions
    verbs = (*READ, "delete")
    deletes = True

    @classmethod
    def selection(cls, spec: api.Selection, field: str) -> Selection:
        return KindsSelection(spec, field) if spec.kinds else super().selection(spec, field)

    @classmethod
    def remarks(cls, step: Step) -> list[str]:
        return [_DELETES_CLAIMS] if any(map(_names_claims, step.selections)) else []

    @classmethod
    def orphans(cls, step: Step) -> bool:
        return bool(step.options.propagation == "Orphan")

    @classmethod
    def reads_other_subjects(cls, step: Step) -> bool:
        return bool(step.options.if_shared != "Delete")

    def __init__(self, step: Step, context: Context, wake: Callable[..., None]) -> None:
        super().__init__(step, context, wake)
        options: DeleteOptions = step.options
        self._deleter = Deleter(
            propagation=options.propagation, grace_seconds=options.grace_period_seconds
        )
        self._emptying = Emptying(step, context)
        self._kept = KeptObjects(step, context)
        self._dependents = KeptDependents(step, context)
        self._recreation = Recreation("stop it in an earlier step, or add a freeze")
        self._shared = SharedObjects(step, context) if self.reads_other_subjects(step) else None
        if context.subject_is_gone:
            self._shared = SharedOrYoungerObjects(step, context)
        self._leaves_unmarked = False
        """Whether the latest plan spares what no teardown under way deletes, and has no mark."""
        self._confirmed: Collection[str] = ()
        """The UIDs that had been seen when the subject was last confirmed to be held."""
        self._saved_along: Collection[str] = ()
        """The UIDs of the objects for which, since the last wait, all that goes along was saved."""

    async def plan(self, *, live: bool, writer: StepWriter | None = None) -> ActionPlan:
        found = await self.finder.find(live=live)
        targets = await self._emptying.narrow(found)
        rejected = self.finder.rejected
        seen = [*found, *rejected]
        spared = await self._kept.among(targets, seen, writer.progress if writer else None)
        staying = [each for each in rejected if not each.meta.terminating]
        rest = [each for each in targets if each.meta.uid not in spared]
        shared = await self._shared.among(rest, preview=writer is None) if self._shared else {}
        self._leaves_unmarked = not all(each.will_delete for each in shared.values())
        spared |= {uid: each.note for uid, each in shared.items()}
        if staying := staying + [each for each in rest if each.meta.uid in shared]:
            rest = [each for each in rest if each.meta.uid not in shared]
            holders = await self._kept.holders_of(staying, rest, seen)
            self._leaves_unmarked |= bool(shared and holders)
            spared = holders | spared
        if spared:
            rest = [each for each in rest if each.meta.uid not in spared]
        if holders := await self._dependents.among(rest, self.finder.crowded_namespace):
            spared, self._leaves_unmarked = holders | spared, True
        kept_targets = [(each, why) for each in targets if (why := spared.get(each.meta.uid))]
        kept_targets += [(each, _SKIPPED) for each in rejected]
        doomed: list[Target] = []
        last: list[Target] = []
        for each in targets:
            if each.meta.uid not in spared and not self.as_good_as_gone(each, writer):
                (last if self.context.contains_subject(self.step, each) else doomed).append(each)
        hold = self.over_limit(len(doomed) + len(last))
        try:
            layers = _layers(self.step, doomed)
        except (CycleError, MalformedAnnotationError) as error:
            cycle = isinstance(error, CycleError)
            reason = Reason.DEPENDENCY_CYCLE if cycle else Reason.INVALID_ANNOTATION
            layers, hold = [doomed], blocked(reason, str(error))
        return ActionPlan([*layers, last] if last else layers, kept_targets, hold=hold)

    async def apply(self, writer: StepWriter) -> Outcome:
        self._deleter.expire_requests()
        if self._shared:
            self._shared.expire()
        live, watched_them_go, self._saved_along = False, False, ()
        while True:
            plan = await self.plan(live=live, writer=writer)
            is_exact, watched_them_go = live or (watched_them_go and self.finder.caught_up), False
            if not plan.layers:
                if is_exact and not await inventories.extend(self.context, self.step):
                    if self._leaves_unmarked:
                        await writer.save()  # Even a quick teardown then has a record to name it.
                    return plan.describe(self._recreation.settling() or FINISHED)
                if live:
                    await writer.save()
                live = not live
                continue
            if plan.hold or not self._due(writer, plan.layers[0]):
                return self._held_by(plan)
            if self._dependents.expire():
                continue
            # Before its turn, so that all the teardowns that wait for one can share the reading.
            await self._save_along(plan, writer)
            turn = writer.turn(self.context.guest(self.step))
            queued = turn.locked()
            async with turn:
                if queued and (not live or self.finder.caught_up):
                    plan, live = await self.plan(live=False, writer=writer), False
                # An object that the cache has yet to see could change the order, or the count.
                # Hold the semaphore while listing. Once the watch shows our deletes, the next
                # teardown can trust the cache.
                if not (live or self.finder.caught_up):
                    plan = await self.plan(live=True, writer=writer)
                    if not plan.layers:
                        live = True
                        continue
                    if plan.hold or not self._due(writer, plan.layers[0]):
                        return self._held_by(plan)
                began = time.monotonic()
                try:
                    await self._delete(plan, writer)
                except HeldError as error:
                    return plan.describe(error.outcome, self._deleter.note)
            if live := self._are_gone(plan.targets):
                watched_them_go = await self._watch_them_go(writer, plan.targets, began)
                live = not watched_them_go

    def close(self) -> None:
        super().close()
        self._kept.close()
        if self._shared:
            self._shared.expire()

    def _held_by(self, plan: ActionPlan) -> Outcome:
        self._dependents.note_wait()
        outcome = plan.hold or waiting(f"waiting for {plan.names()} to go")
        outcome = self._deleter.schedule_resend(outcome, plan.layers[0])
        return plan.describe(outcome, self._deleter.note)

    def _due(self, writer: StepWriter, layer: Sequence[Target]) -> list[Target]:
        return [each for each in layer if self._is_due(each, writer)]

    def _is_due(self, target: Target, writer: StepWriter) -> bool:
        if self._deleter.is_due(target.meta):
            return True
        in_use = (
            self._deleter.result(target.meta.uid) == Result.IN_USE and not target.meta.terminating
        )
        return in_use and self._may_override_use(target, writer)

    def _are_gone(self, targets: Sequence[Target]) -> bool:
        return all(self._deleter.is_gone(target.meta.uid) for target in targets)

    async def _watch_them_go(
        self, writer: StepWriter, targets: Sequence[Target], since: float
    ) -> bool:
        """Whether the cache can stand in for the live read that ends the step.

        A watch is in order, so a cache that has shown the last deletion is what a list would have
        been at that moment. That holds for one watch only. And a later step must have yet
        to end, since only then are the objects read live before the release.
        """
        step, cache = self.step, targets[0].cache if targets else None
        selection, *others = step.selections
        if others or step.inventories or selection.spec.kinds or step.cluster or not cache:
            return False
        later = (each for each in self.context.policy.steps if step.name in each.ancestors)
        is_followed = any(not writer.progress.steps[each.name].ended for each in later)
        return is_followed and await cache.shows_gone([each.meta.key for each in targets], since)

    async def _delete(self, plan: ActionPlan, writer: StepWriter) -> None:
        """Deletes the first layer. A large plan goes on for as long as each layer goes at once."""
        large = sum(map(len, plan.layers)) > _LARGE_PLAN
        until = time.monotonic() + (_LARGE_PLAN_SECONDS if large else 0)

        async def has_gone_in_time(layer: Sequence[Target]) -> bool:
            return time.monotonic() < until and self._are_gone(layer)

        await delete_layers(
            () if plan.hold else plan.layers,
            due=partial(self._due, writer),
            check_and_save=partial(self._check_and_save, plan, writer),
            send=partial(self._send, writer),
            has_gone=has_gone_in_time,
        )

    async def _check_and_save(
        self, plan: ActionPlan, writer: StepWriter, due: Sequence[Target]
    ) -> None:
        if pause := self._recreation.before_deleting(due, plan.layers):
            raise HeldError(pause)
        # An object that existed while the subject was held cannot belong to its successor. So one
        # confirmation covers the whole plan, however many layers that has.
        covered = all(each.meta.uid in self._confirmed for each in due)
        unconfirmed = () if covered else plan.targets
        await self._save_along(plan, writer)
        await writer.snapshot(self.step, due, unconfirmed)
        await writer.before_change(self.step, unconfirmed)
        if unconfirmed:
            self._confirmed = {each.meta.uid for each in unconfirmed}

    async def _send(self, writer: StepWriter, due: Sequence[Target]) -> None:
        def changed(target: Target, result: Result) -> None:
            writer.changed(self.step, result.change, target.resource, target.meta)

        failures = await self._deleter.delete(
            await self.context.cluster(self.step),
            due,
            still_wanted=partial(self._recheck_and_save, writer),
            on_change=changed,
            may_override_use=lambda target: self._may_override_use(target, writer),
        )
        if failure := first_failure("delete", failures):
            raise HeldError(failure)

    async def _save_along(self, plan: ActionPlan, writer: StepWriter) -> None:
        targets = plan.targets if self.context.policy.snapshot else ()
        if not all(each.meta.uid in self._saved_along for each in targets):
            await writer.snapshot_along(self.step, requests_of(self.step, targets))
            self._saved_along = {each.meta.uid for each in targets}

    async def _recheck_and_save(self, writer: StepWriter, planned: Target, current: Target) -> bool:
        """Whether to delete an object that may have changed. If not, the next plan decides."""
        if current is planned:
            return True
        is_wanted = (
            _ordering(current.meta) == _ordering(planned.meta)
            and await self.finder.selects(current)
            and not (self._shared and await self._shared.among([current], preview=False))
        )
        if is_wanted:
            await writer.snapshot(self.step, [current])
        return is_wanted

    def _may_override_use(self, target: Target, writer: StepWriter) -> bool:
        return not self.step.cluster and writer.only_subject_uses(target, self.wake)


def _names_claims(selection: Selection) -> bool:
    spec = selection.spec
    return spec.kinds == "All" or (spec.api_version, spec.kind) == ("v1", CLAIM.kind)


def _layers(step: Step, targets: Sequence[Target]) -> list[list[Target]]:
    """A step reads no operators, so all that it can correct is a container that is too early."""
    layers = [[targets[position] for position in layer] for layer in order(targets).layers]
    has_early_container = any(
        each.ref.group_kind in CONTAINER_KINDS for layer in layers[:-1] for each in layer
    )
    if not (has_early_container and any(has_explicit_order(each.meta) for each in targets)):
        return layers
    requests = requests_of(step, targets)
    graph, by_ref = ObjectGraph.of(each.item for each in requests), {t.ref: t for t in targets}
    items = [[Item(each.resource, each.meta) for each in layer] for layer in layers]
    corrected = corrected_layers(graph, items, cascade(graph, requests))
    return [[by_ref[each.ref] for each in layer] for layer in corrected]


def _ordering(meta: Meta) -> tuple[str | None, str | None]:
    return meta.annotations.get(DEPENDS_ON), meta.annotations.get(SYNC_WAVE)
