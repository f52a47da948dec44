"""`patch`: finished when a live read shows that no selected object needs it.

An object is written only if that changes it, and only while it is as it was when that was decided.
"""

from collections.abc import Callable, Sequence

import msgspec

from controller.api.policy import DEFAULT_OBJECT_LIMIT
from controller.engine.actions.base import Action, ActionPlan
from controller.engine.actions.patch_template import PatchOptions, PatchTemplate, completed
from controller.engine.actions.reverted_patches import RevertedPatches
from controller.engine.batch import first_failure, write_each
from controller.engine.context import Context
from controller.engine.selecting import inventories
from controller.engine.selecting.younger_objects import YoungerObjects
from controller.engine.target import Target
from controller.engine.writer import StepWriter
from controller.kube.cluster import Cluster
from controller.kube.decoding import meta_of
from controller.kube.objects import SECRET, Json
from controller.kube.offloading import compute
from controller.kube.retry import retry_on_conflict
from controller.policy.changes import patching
from controller.policy.expressions.fields import Projection
from controller.policy.faults import ExpressionError
from controller.policy.need import READ
from controller.policy.outcome import FINISHED, Outcome, listing
from controller.policy.steps import Selection, Step


class Patch(Action):
    name, verb = "patch", "patch"
    description = "Take edits back out of objects."
    schema = PatchOptions
    verbs = (*READ, "patch")
    edits = True

    @classmethod
    def compile(cls, options: PatchOptions, field: str) -> PatchTemplate:
        return PatchTemplate(options, field)

    @classmethod
    def projection(cls, step: Step, selection: Selection) -> Projection | None:
        template: PatchTemplate = step.compiled
        return template.projection(step.reads("object"))

    @classmethod
    def is_repeatable(cls, step: Step, later: Sequence[Step]) -> bool:
        """Run again after a restart, it could reverse what a later step has changed."""
        return not any(each.action.edits for each in later)

    def __init__(self, step: Step, context: Context, wake: Callable[..., None]) -> None:
        super().__init__(step, context, wake)
        self._template: PatchTemplate = step.compiled
        self._reverted = RevertedPatches()
        self._younger = YoungerObjects(step, context) if context.last_state else None

    async def plan(self, *, live: bool, writer: StepWriter | None = None) -> ActionPlan:
        selected = await self.finder.find(live=live)
        pending = [target for target in selected if await self._patch_for(target)]
        spared = await self._younger.among(pending) if self._younger else {}
        kept = [(each, spared[each.meta.uid]) for each in pending if each.meta.uid in spared]
        if not (pending := [each for each in pending if each.meta.uid not in spared]):
            return ActionPlan(kept=kept)
        return ActionPlan([pending], kept, hold=self.over_limit(len(selected)))

    async def apply(self, writer: StepWriter) -> Outcome:
        while True:
            plan = await self.plan(live=False)
            if not plan.layers or (self._due(plan) and self._may_exceed_limit()):
                plan = await self.plan(live=True)
            if plan.hold:
                return plan.describe(plan.hold, self._note)
            if not plan.layers:
                if not await inventories.extend(self.context, self.step):
                    return self._reverted.settling() or plan.describe(FINISHED)
                await writer.save()
                continue
            if not (due := self._due(plan)):
                paused = [each.ref for each in plan.targets]
                return plan.describe(self._reverted.hold(paused), self._note)
            async with writer.turn(self.context.guest(self.step)):
                if failure := await self._patch_all(due, writer):
                    return plan.describe(failure, self._note)

    def _may_exceed_limit(self) -> bool:
        """Whether objects that the cache has yet to see could take the step over its limit."""
        limited = self.context.policy.spec.limits.objects != DEFAULT_OBJECT_LIMIT
        return limited and not self.finder.caught_up

    def _due(self, plan: ActionPlan) -> list[Target]:
        if plan.hold:
            return []
        return [each for each in plan.targets if not self._reverted.pause(each.ref)]

    async def _patch_for(self, target: Target) -> Json:
        """The merge patch that the object needs; empty if none."""
        variables = self.context.scope(self.step).variables
        before = _document(target)
        after = await compute(self._template.result, variables, before, target.ref)
        if not (patch := patching.difference(before, after)):
            return patch
        try:
            again = await compute(self._template.result, variables, after, target.ref)
            endless = not patching.same(after, again) and await self._reselected(target, after)
        except (ExpressionError, msgspec.ValidationError):
            return patch  # The server, or the next plan, will say what is wrong.
        if endless:
            raise ExpressionError(
                self.step.field,
                f"it would change {target.ref} again each time it is applied: pick items by "
                "their content, and do not work out a value from the one that it replaces",
            )
        return patch

    async def _reselected(self, target: Target, document: Json) -> bool:
        extractors = (target.projection,) if target.projection else ()
        return await self.finder.selects(target._replace(meta=meta_of(document, extractors)))

    async def _patch_all(self, due: list[Target], writer: StepWriter) -> Outcome | None:
        cluster = await self.context.cluster(self.step)
        # However old a shared object is, what is in it may be a successor's.
        await writer.before_change(self.step)
        failures = await write_each(lambda target: self._patch(cluster, target, writer), due)
        return first_failure("patch", failures, self.explain)

    async def _patch(self, cluster: Cluster, planned: Target, writer: StepWriter) -> None:
        patch = await self._patch_for(planned)

        async def attempt(target: Target) -> None:
            nonlocal patch
            if target is not planned:
                if not await self.finder.selects(target):
                    return
                earlier, patch = patch, await self._patch_for(target)
                if patch and not patching.same(patch, earlier):
                    await writer.before_change(self.step)
            if patch:
                stored = await target.patch(cluster, patch)
                writer.changed(self.step, "patched", target.resource, target.meta)
                await self._check_stored(stored)

        await retry_on_conflict(planned.ref, planned, attempt, lambda t: t.reread(cluster))

    async def _check_stored(self, stored: Target) -> None:
        """Notes the write, and whatever part of it the server did not store."""
        dropped = ""
        if await self.finder.selects(stored) and (missing := await self._patch_for(stored)):
            dropped = "all of it"
            if SECRET not in (stored.ref.group_kind, self.context.resource.group_kind):
                before = _document(stored)
                changes = patching.operations(before, patching.patched(before, missing, ()))
                dropped = "the change to " + listing([op["path"] for op in changes])
        self._reverted.wrote(stored.ref, dropped)

    def _note(self, target: Target) -> str:
        return self._reverted.note(target.ref)


def _document(target: Target) -> Json:
    return completed(target.document(), target.meta.extract(target.projection))
