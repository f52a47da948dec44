"""Makes one write to each of many objects. A kind that keeps failing does not stop the others."""

from collections import Counter
from collections.abc import Awaitable, Callable, Iterable, Sequence
from typing import NamedTuple

from controller.engine.target import Target
from controller.kube.concurrency import concurrently
from controller.kube.errors import ConflictError, KubeError
from controller.kube.objects import Resource
from controller.policy.faults import PolicyError
from controller.policy.outcome import Outcome, explain


class WriteFailure(NamedTuple):
    target: Target
    error: KubeError | PolicyError


async def write_each(
    write: Callable[[Target], Awaitable[object]],
    targets: Sequence[Target],
    failures_per_kind: int = 1,
) -> list[WriteFailure]:
    """After `failures_per_kind` failures, the remaining objects of that kind are not tried.

    A `HeldError` is not a failure of one object: it stops the whole batch, and is raised.
    """
    failures: list[WriteFailure] = []
    failed: Counter[Resource] = Counter()

    async def attempt(target: Target) -> None:
        if failed[target.resource] >= failures_per_kind:
            return
        try:
            await write(target)
        except (KubeError, PolicyError) as error:
            failures.append(WriteFailure(target, error))
            # Losing a race for one object says nothing about the rest of its kind.
            failed[target.resource] += not isinstance(error, ConflictError)

    await concurrently(attempt, targets)
    return failures


def first_failure(
    verb: str,
    failures: Iterable[WriteFailure],
    describe: Callable[[KubeError | PolicyError], Outcome] = explain,
) -> Outcome | None:
    """The outcome that reports a batch. It picks by name, so that it is the same on each retry."""
    failure = min(failures, key=lambda failure: failure.target.ref, default=None)
    if not failure:
        return None
    outcome = describe(failure.error)
    return outcome.but(message=f"cannot {verb} {failure.target.ref}: {outcome.message}")
