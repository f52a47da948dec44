"""`waitFor`: finished when every selected object is gone, or satisfies `until`."""

from collections.abc import Callable

from controller.engine.actions.base import Action, Survey
from controller.engine.outcome import FINISHED, Outcome, waiting
from controller.engine.steps import inventories
from controller.engine.steps.context import Context, Mandate
from controller.engine.steps.target import Target
from controller.policy.steps import Step


class WaitFor(Action):
    def __init__(self, step: Step, context: Context, wake: Callable[..., None]) -> None:
        super().__init__(step, context, wake)
        # A later step may undo the state that `until` saw.
        self.repeatable = step.until is None

    async def survey(self, *, live: bool, mandate: Mandate | None = None) -> Survey:
        targets = await self.finder.find(live=live)
        variables = (await self.context.scope(self.step)).variables
        until = self.step.until
        pending = [
            each
            for each in targets
            if not self.as_good_as_gone(each, mandate)
            and not (mandate and not self.step.cluster and mandate.queues_behind_subject(each))
            and not (until and until.holds({**variables, "object": each.document()}, each.ref))
        ]
        return Survey([pending] if pending else ())

    async def attempt(self, mandate: Mandate) -> Outcome:
        survey = await self.survey(live=False, mandate=mandate)
        if not survey.layers:
            survey = await self.survey(live=True, mandate=mandate)
        if not survey.layers:
            if not await inventories.extend(self.context, self.step):
                return FINISHED
            await mandate.save()
            return await self.attempt(mandate)
        goal = "to satisfy `until`" if self.step.until else "to go"
        return survey.describe(waiting(f"waiting for {survey.names()} {goal}"), self._note)

    def _note(self, target: Target) -> str:
        idle = "does not satisfy `until`" if self.step.until else "nothing has deleted it"
        return target.holder() or idle
