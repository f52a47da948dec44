"""What a piece of work comes to: finished, waiting, or blocked on what may need a person."""

from collections.abc import Sequence
from typing import Any, Literal

import msgspec

from controller.api.record import ListedObject, Reason
from controller.kube.errors import (
    ApiError,
    Cause,
    ConflictError,
    CredentialsError,
    ForbiddenError,
    KubeError,
    NoSuchNamespaceError,
    UnknownKindError,
    UnreachableError,
    UnusableNameError,
)
from controller.policy.faults import PolicyError

# More names than this make a sentence unreadable. The record lists twenty.
_NAMED_IN_A_SENTENCE = 5


class Outcome(msgspec.Struct, frozen=True):
    state: Literal["finished", "skipped", "waiting", "blocked"]
    reason: str = ""
    message: str = ""
    remaining: int = 0
    objects: Sequence[ListedObject] = ()
    kept: int = 0
    kept_objects: Sequence[ListedObject] = ()
    retry: bool = False
    """No event will announce the end of the cause, so try again, with backoff."""
    again_in: float | None = None
    cause: Cause | None = None

    @property
    def finished(self) -> bool:
        return self.state in ("finished", "skipped")

    def but(self, **changes: Any) -> "Outcome":
        return msgspec.structs.replace(self, **changes)


FINISHED = Outcome("finished")
SKIPPED = Outcome("skipped")


def waiting(message: str, **details: Any) -> Outcome:
    return Outcome("waiting", Reason.WAITING_FOR_OBJECTS, message, **details)


def blocked(reason: Reason, message: str, **details: Any) -> Outcome:
    return Outcome("blocked", reason, message, **details)


class HeldError(Exception):
    """Ends a piece of work early, with this outcome."""

    def __init__(self, outcome: Outcome) -> None:
        super().__init__(outcome.message)
        self.outcome = outcome


def refusal(message: str) -> HeldError:
    """The error with which a command declines to go on."""
    return HeldError(blocked(Reason.REJECTED, message))


EXPECTED = (HeldError, PolicyError, KubeError)
"""The exceptions that `explain` can put into words."""


def explain(error: HeldError | PolicyError | KubeError) -> Outcome:
    if isinstance(error, HeldError):
        return error.outcome
    if isinstance(error, PolicyError):
        return blocked(error.reason, str(error))
    return blocked(_reason_for(error), str(error), retry=True, cause=error.cause)


def _reason_for(error: KubeError) -> Reason:
    match error:
        case ForbiddenError():
            return Reason.FORBIDDEN
        case ConflictError():
            return Reason.CONTENDED
        case NoSuchNamespaceError():
            return Reason.REJECTED
        case UnusableNameError():
            return Reason.INVALID_EXPRESSION
        case UnreachableError() | CredentialsError() | UnknownKindError():
            return Reason.UNREACHABLE
        case ApiError(status=status) if status < 500 and status not in (401, 404, 429):
            return Reason.REJECTED
    return Reason.UNREACHABLE


def listing(objects: Sequence[object], total: int = 0) -> str:
    """Some of the objects, for a sentence. `total` counts all, if `objects` are only the first."""
    named, total = objects[:_NAMED_IN_A_SENTENCE], total or len(objects)
    more = f" and {total - len(named):,} more" if total > len(named) else ""
    return ", ".join(map(str, named)) + more
