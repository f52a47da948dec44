"""What every action offers: `plan`, which only reads, and `apply`, which acts on a plan."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import ClassVar, Literal, NamedTuple

from controller.api.record import LISTED_OBJECTS, Reason
from controller.engine.context import Context
from controller.engine.selecting.finder import Finder
from controller.engine.target import Target, first
from controller.engine.writer import StepWriter
from controller.kube.errors import ApiError, KubeError
from controller.kube.objects import SECRET, ObjectRef
from controller.kube.status import redact
from controller.policy.faults import PolicyError
from controller.policy.outcome import FINISHED, HeldError, Outcome, blocked, explain, listing
from controller.policy.steps import ActionDefinition, Step


class ActionPlan(NamedTuple):
    """What a step has left to do."""

    layers: Sequence[Sequence[Target]] = ()
    """The objects that it must act on or wait for. Each layer follows the one before it."""
    kept: Sequence[tuple[Target, str]] = ()
    note: str = ""
    """What it would do that is not to an existing object."""
    hold: Outcome | None = None
    """Why it may not go ahead."""

    @property
    def targets(self) -> list[Target]:
        return [target for layer in self.layers for target in layer]

    def describe(self, outcome: Outcome, note: Callable[[Target], str] = Target.holder) -> Outcome:
        """`outcome`, with the objects that remain and those that are kept."""
        targets = self.targets
        kept = sorted(self.kept, key=lambda pair: pair[0].ref)[:LISTED_OBJECTS]
        return outcome.but(
            remaining=len(targets),
            objects=[each.listed(note(each)) for each in first(targets)],
            kept=len(self.kept),
            kept_objects=[target.listed(why) for target, why in kept],
        )

    def names(self) -> str:
        targets = self.targets
        return listing([each.ref for each in first(targets)], len(targets))


class Advice(NamedTuple):
    situation: str = ""
    """What the step is waiting for. If it is empty, the action has nothing special to say."""
    command: Literal["", "delete"] = ""
    """The kubectl command for the object that would help, if any."""


class Action(ActionDefinition, ABC):
    """An instance runs one step for one subject. The class itself defines the action."""

    verb: ClassVar[str] = ""
    """What it does to each object in its plan, such as "wait for". Empty if its plan has none."""

    @classmethod
    def remarks(cls, step: Step) -> list[str]:
        """What `teardown plan` says beside the step's objects, and `validate` if it deletes."""
        return []

    @classmethod
    def orphans(cls, step: Step) -> bool:
        """Whether the objects that it deletes leave their dependents behind."""
        return False

    @classmethod
    def waits_until_gone(cls, step: Step) -> bool:
        """Whether the step finishes only once the objects in its plan no longer exist."""
        return cls.deletes

    @classmethod
    def advice(cls, step: Step, target: ObjectRef) -> Advice:
        """What `teardown why` should suggest about an object that the step is waiting for."""
        return Advice()

    @classmethod
    async def end_superseded(cls, context: Context, writer: StepWriter) -> Outcome:
        """After an edit to the policy, ends whatever its old steps have left running."""
        return FINISHED

    def __init__(self, step: Step, context: Context, wake: Callable[..., None]) -> None:
        """`wake` is called when something changes that an attempt has looked at."""
        self.step, self.context, self.wake = step, context, wake
        self.finder = Finder(step, context, wake)

    @abstractmethod
    async def plan(self, *, live: bool, writer: StepWriter | None = None) -> ActionPlan:
        """Writes nothing. `plan`, `Audit` and the real run all decide from this."""

    @abstractmethod
    async def apply(self, writer: StepWriter) -> Outcome:
        """Does what can be done now. It finishes only on a live read."""

    def close(self) -> None:
        """Lets go of its caches. The next `plan` opens them again."""
        self.finder.close()

    def explain(self, error: HeldError | PolicyError | KubeError) -> Outcome:
        """For a write that carries template results, which the server may quote."""
        outcome = explain(error)
        from_secret = self.context.resource.group_kind == SECRET and self.step.reads_subject_body
        if from_secret and isinstance(error, ApiError):
            return outcome.but(message=redact(str(error), error.status, error.reason))
        return outcome

    def over_limit(self, count: int) -> Outcome | None:
        limit = self.context.policy.spec.limits.objects
        if count <= limit or self.step.name in self.context.over_limit_approved:
            return None
        return blocked(
            Reason.LIMIT_EXCEEDED,
            f"it selects {count:,} objects, and spec.limits.objects is {limit:,}; "
            "raise the limit, or run `teardown approve`",
        )

    def as_good_as_gone(self, target: Target, writer: StepWriter | None) -> bool:
        """Whether it is leaving and waits for the subject, so that waiting would deadlock."""
        if self.step.cluster:
            return False
        if target.meta.terminating and self.context.contains_subject(self.step, target):
            return True
        return writer is not None and writer.waits_for_subject(target, self.wake)
