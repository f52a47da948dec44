"""`waitFor`: finished when every selected object is gone, or satisfies `until`."""

from collections.abc import Sequence
from typing import Annotated

from controller.api import policy as api
from controller.api.schema import Model, Text, doc
from controller.engine.actions.base import Action, ActionPlan, Advice
from controller.engine.selecting import inventories
from controller.engine.target import Target
from controller.engine.writer import StepWriter
from controller.kube.objects import ObjectRef
from controller.kube.offloading import compute_each
from controller.policy.expressions.expression import Expression
from controller.policy.outcome import FINISHED, Outcome, waiting
from controller.policy.selection import optional_test
from controller.policy.steps import Step


class WaitForOptions(Model):
    objects: api.Objects
    until: Annotated[
        Text | None,
        doc("CEL on `object`. One that satisfies it need not be gone.", may_be_null=True),
    ] = None


class WaitFor(Action):
    name, verb = "waitFor", "wait for"
    description = "Wait for objects to go, or to change."
    schema = WaitForOptions
    verbs = ("list", "watch")

    @classmethod
    def compile(cls, options: WaitForOptions, field: str) -> Expression | None:
        return optional_test(options.until, f"{field}.until", ("subject", "object"))

    @classmethod
    def is_repeatable(cls, step: Step, later: Sequence[Step]) -> bool:
        """A later step may undo the state that `until` saw."""
        return step.options.until is None

    @classmethod
    def waits_until_gone(cls, step: Step) -> bool:
        return step.options.until is None

    @classmethod
    def remarks(cls, step: Step) -> list[str]:
        return [f"until {' '.join(step.options.until.split())}"] if step.options.until else []

    @classmethod
    def advice(cls, step: Step, target: ObjectRef) -> Advice:
        waits = f"step {step.name} only waits for {target}"
        if until := step.options.until:
            return Advice(f"{waits} to go, or to satisfy: {until}")
        return Advice(waits, "delete")

    async def plan(self, *, live: bool, writer: StepWriter | None = None) -> ActionPlan:
        targets = await self.finder.find(live=live)
        variables = self.context.scope(self.step).variables
        until: Expression | None = self.step.compiled
        pending = [
            each
            for each in targets
            if not self.as_good_as_gone(each, writer)
            and not (writer and not self.step.cluster and writer.queues_behind_subject(each))
        ]
        if until:
            satisfied = await compute_each(
                lambda each: until.holds({**variables, "object": each.document()}, each.ref),
                pending,
            )
            pending = [each for each, done in zip(pending, satisfied, strict=True) if not done]
        return ActionPlan([pending] if pending else ())

    async def apply(self, writer: StepWriter) -> Outcome:
        plan = await self.plan(live=False, writer=writer)
        if not plan.layers:
            plan = await self.plan(live=True, writer=writer)
        if not plan.layers:
            if not await inventories.extend(self.context, self.step):
                return FINISHED
            await writer.save()
            return await self.apply(writer)
        goal = "to satisfy `until`" if self.step.options.until else "to go"
        return plan.describe(waiting(f"waiting for {plan.names()} {goal}"), self._note)

    def _note(self, target: Target) -> str:
        idle = "does not satisfy `until`" if self.step.options.until else "nothing has deleted it"
        return target.holder() or idle
