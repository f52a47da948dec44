"""What an action needs in order to change things, beyond the `Context` that lets it read."""

from collections.abc import Callable, Iterable, Sequence

from controller.api.record import KubeconfigRef
from controller.engine.change_log import Change
from controller.engine.target import Target
from controller.graph.cascade import DeleteRequest
from controller.kube.objects import Json, Meta, Resource
from controller.policy.progress import Progress
from controller.policy.steps import Step
from controller.runtime.fair_semaphore import FairSemaphore, Turn


class StepWriter:
    """This class keeps everything in memory, which suits a command. The controller's subclass
    stores it in the record, and knows of the other subjects."""

    __slots__ = ("freezes", "jobs", "progress", "receipts")

    def __init__(self, progress: Progress) -> None:
        self.progress = progress
        self.freezes, self.jobs, self.receipts = progress.freezes, progress.jobs, progress.receipts

    def turn(self, server: KubeconfigRef | str | None) -> Turn:
        """Held while writing, so that one policy or one server cannot crowd out another.

        `server` is a guest cluster, the origin of a URL, or None for the home cluster.
        """
        return Turn(FairSemaphore(1))

    async def save(self) -> Json | None:
        """Stores the progress now. Returns an ownerReference to the record, if there is one."""
        return None

    async def save_what_a_restart_needs(self) -> None:
        """Stores the progress only if some of it could not be worked out again."""

    async def snapshot(
        self, step: Step | None = None, due: Sequence[Target] = (), later: Sequence[Target] = ()
    ) -> None:
        """If the policy has `snapshot`, saves the subject and what the step is about to delete."""

    async def snapshot_along(self, step: Step, requests: Sequence[DeleteRequest]) -> None:
        """If the policy has `snapshot`, saves what would go along with these deletions."""

    def check_current(self) -> None:
        """Raises `HeldError` if the policy has been edited since the step was started."""

    async def confirm_held(self, step: Step, targets: Iterable[Target] | None = None) -> None:
        """Raises `HeldError` if the step may no longer act on these objects, or on any."""

    async def before_change(self, step: Step, targets: Iterable[Target] | None = None) -> None:
        """An action calls this before each batch of writes that delete, patch or create."""
        await self.confirm_held(step, targets)
        own = self.progress.steps[step.name]
        is_first, own.writing = not (own.touched or own.writing), True
        earlier = (each for each in self.progress.policy.steps if each.name in step.ancestors)
        if is_first and not all(each.repeatable for each in earlier):
            # If one of those is edited, a restart must know that it is too late to run it again.
            await self.save()
        self.check_current()

    def changed(self, step: Step, change: Change, resource: Resource, meta: Meta) -> None:
        """An action calls this after each such write that the server has accepted."""
        self.progress.steps[step.name].touched = True

    def sent(self, step: Step, result: str) -> None:
        """An action calls this after each request to a server outside Kubernetes."""
        self.progress.steps[step.name].touched = True

    def waits_for_subject(self, target: Target, wake: Callable[[], None]) -> bool:
        """Whether nothing but the subject's own presence keeps `target` from going."""
        return False

    def queues_behind_subject(self, target: Target) -> bool:
        """Whether a terminating namespace keeps `target` until the subject, a Pod, has gone."""
        return False

    def only_subject_uses(self, target: Target, wake: Callable[[], None]) -> bool:
        """Whether `target` is in use, and only by the subject or by what waits for the subject."""
        return False
