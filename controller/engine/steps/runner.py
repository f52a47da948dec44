"""Runs the steps of one teardown as background tasks, and reports their results to its `Progress`.

It needs no queue, no registry of policies and no CRD. The controller drives it from a reconcile.
"""

from collections.abc import Awaitable, Callable, Sequence
from functools import partial

from controller.engine.actions import ACTIONS
from controller.engine.actions.base import Action
from controller.engine.context import Context
from controller.engine.selecting import inventories
from controller.engine.tasks import Tasks
from controller.engine.writer import StepWriter
from controller.kube.concurrency import concurrently
from controller.policy.decision import LiveRead
from controller.policy.outcome import EXPECTED, FINISHED, SKIPPED, Outcome, explain
from controller.policy.progress import next_moment
from controller.policy.steps import Step


class Attempts:
    """A background task that knows when its latest run began, and gives each result once."""

    __slots__ = ("_reported", "_work", "began", "task")

    def __init__(
        self, tasks: Tasks, work: Callable[[], Awaitable[Outcome]], notify: Callable[[], None]
    ) -> None:
        self.task = tasks.new(self._run, notify)
        self.began = 0
        """When the run began that gave the latest result."""
        self._work, self._reported = work, 0

    def take_result(self) -> Outcome | None:
        if self._reported == self.began:
            return None
        self._reported = self.began
        return self.task.outcome

    def read(self) -> LiveRead | None:
        """The latest result, as the answer to a live read."""
        if not (outcome := self.task.outcome):
            return None
        return LiveRead(self.began, None if outcome.finished else outcome)

    async def _run(self) -> Outcome:
        began = next_moment()
        try:
            return await self._work()
        finally:
            self.began = began


class StepRunner:
    """It is good for one generation of the policy."""

    def __init__(
        self, context: Context, writer: StepWriter, tasks: Tasks, notify: Callable[[], None]
    ) -> None:
        """`notify` is called whenever there is something to `collect`, or to `run` again."""
        self._context, self._writer, self._progress = context, writer, writer.progress
        self._tasks, self._notify = tasks, notify
        self._actions: dict[str, Action] = {}
        self._running: dict[str, Attempts] = {}
        self._preparing: Attempts | None = None
        self._confirming: tuple[Attempts, Sequence[Step], set[str]] | None = None
        """The task, the steps that it checks, and those of them whose objects have returned."""

    def collect(self, now: float) -> bool:
        """Reports new results and applies the timeouts. True if a confirmation has ended."""
        progress, confirmed = self._progress, False
        if self._preparing and (outcome := self._preparing.take_result()):
            progress.report_preparation(outcome)
        for name, attempts in self._running.items():
            if outcome := attempts.take_result():
                progress.report(name, outcome, attempts.began)
        if self._confirming and (outcome := self._confirming[0].take_result()):
            attempts, steps, returned = self._confirming
            if confirmed := outcome.finished:
                empty = [step.name for step in steps if step.name not in returned]
                progress.report_confirmation(attempts.began, empty, returned)
                self._stop_confirming()
            else:
                progress.report_failed_confirmation(outcome, now)
        progress.expire(now)
        if self._running:
            runnable = {step.name for step in progress.runnable()}
            for name in self._running.keys() - runnable:
                self._stop_step(name)
        return confirmed

    def run(self, now: float) -> None:
        """Starts whatever is due: the preparation, or else each step that may run."""
        self._stop_confirming()
        self._progress.start(now)
        if not self._progress.prepared:
            self._preparing = self._preparing or Attempts(self._tasks, self._prepare, self._notify)
            self._preparing.task.poll()
        for step in self._progress.runnable():
            if step.name not in self._running:
                work = partial(self._apply, step)
                self._running[step.name] = Attempts(self._tasks, work, self._notify)
            self._running[step.name].task.poll()

    def confirm(self, steps: Sequence[Step]) -> None:
        """Starts a live read of these finished steps' objects, unless one is under way."""
        if not self._confirming:
            returned: set[str] = set()
            work = partial(self._confirm, steps, returned)
            self._confirming = Attempts(self._tasks, work, self._notify), steps, returned
        self._confirming[0].task.poll()

    def wake(self, *, hurry: bool = False) -> None:
        """Has the steps look again. With `hurry`, even those that are backing off."""
        confirming = self._confirming[0] if self._confirming else None
        for each in filter(None, (self._preparing, confirming, *self._running.values())):
            each.task.hurry() if hurry else each.task.wake()

    def stop(self) -> None:
        for name in list(self._running):
            self._stop_step(name)
        self._stop_confirming()
        if self._preparing:
            self._preparing.task.cancel()
            self._preparing = None
        self._progress.stop()

    def _stop_step(self, name: str) -> None:
        self._running.pop(name).task.cancel()
        self._progress.stop(name)
        if action := self._actions.get(name):
            action.close()

    def _stop_confirming(self) -> None:
        if self._confirming:
            self._confirming[0].task.cancel()
            self._confirming = None

    def _action(self, step: Step) -> Action:
        """An action outlives its runs, so that it notices objects that keep coming back."""
        if step.name not in self._actions:
            wake = partial(self._wake_step, step.name)
            self._actions[step.name] = ACTIONS[step.action.name](step, self._context, wake)
        return self._actions[step.name]

    def _wake_step(self, name: str, *_: object) -> None:
        if attempts := self._running.get(name):
            attempts.task.wake()

    async def _prepare(self) -> Outcome:
        """An early step may delete a later one's inventory, so all are read before any starts."""
        context, progress = self._context, self._progress
        steps = [
            step
            for step in context.policy.steps
            if not progress.steps[step.name].ended or progress.is_confirmable(step)
        ]
        if failures := await inventories.pin(context, steps):
            return failures[0]
        await self._writer.save()
        await self._writer.snapshot()
        for action in ACTIONS.values():
            if not (outcome := await action.end_superseded(context, self._writer)).finished:
                return outcome
        return FINISHED

    async def _apply(self, step: Step) -> Outcome:
        if await self._context.skips(step):
            return SKIPPED
        for selection in step.inventories:
            await inventories.entries(self._context, step, selection)
        await self._writer.save_what_a_restart_needs()
        return await self._action(step).apply(self._writer)

    async def _confirm(self, steps: Sequence[Step], returned: set[str]) -> Outcome:
        async def has_objects(step: Step) -> bool:
            action = self._action(step)
            try:
                return bool((await action.plan(live=True, writer=self._writer)).layers)
            finally:
                action.close()

        try:
            found = await concurrently(has_objects, steps)
        except EXPECTED as error:
            outcome = explain(error)
            message = f"cannot confirm that nothing is left: {outcome.message}"
            return outcome.but(message=message, retry=True)
        returned.update(step.name for step, some in zip(steps, found, strict=True) if some)
        return FINISHED
