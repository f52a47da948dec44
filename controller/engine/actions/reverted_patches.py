"""Notices patches that do not last, and spaces out the attempts to make them again."""

import time
from collections.abc import Sequence
from dataclasses import dataclass

from controller.api.record import Reason
from controller.kube.objects import ObjectRef
from controller.kube.retry import Backoff
from controller.policy.outcome import Outcome, blocked, waiting

# One reversal is ordinary: its author may not have noticed the teardown yet.
_TOLERATED_WRITES = 2
_BACKOFF = Backoff(2.0, 60.0)
# Once a patch has been reverted, "done" must last this long to be believed.
_QUIET_SECONDS = 2.0


@dataclass(slots=True)
class _PatchHistory:
    writes: int = 0
    at: float = 0.0
    dropped: str = ""
    """What the server did not store of the latest write."""


class RevertedPatches:
    """Goes by an object's name, since recreating it reverts a patch as well."""

    def __init__(self) -> None:
        self._histories: dict[ObjectRef, _PatchHistory] = {}

    def wrote(self, ref: ObjectRef, dropped: str) -> None:
        history = self._histories.setdefault(ref, _PatchHistory())
        history.writes, history.at, history.dropped = history.writes + 1, time.monotonic(), dropped

    def pause(self, ref: ObjectRef) -> float:
        """The seconds until the object may be patched again."""
        history = self._histories.get(ref)
        if not history or (history.writes < _TOLERATED_WRITES and not history.dropped):
            return 0
        return max(history.at + _BACKOFF.pause(history.writes) - time.monotonic(), 0)

    def note(self, ref: ObjectRef) -> str:
        if not (history := self._histories.get(ref)):
            return "not patched yet"
        return "the server does not store the patch" if history.dropped else "it was reverted"

    def hold(self, paused: Sequence[ObjectRef]) -> Outcome:
        ref, seconds = min(paused), min(map(self.pause, paused))
        if dropped := self._histories[ref].dropped:
            return blocked(
                Reason.REJECTED,
                f"the server accepts the patch of {ref} but does not store {dropped}: its schema, "
                "a default or a webhook overrules it; correct the step",
                again_in=seconds,
            )
        return _contended(ref, seconds)

    def settling(self) -> Outcome | None:
        """Why a read that finds nothing to do does not finish the step yet."""
        reverted = [(h.at, ref) for ref, h in self._histories.items() if h.writes > 1]
        if not reverted:
            return None
        at, ref = max(reverted)
        if (left := at + _QUIET_SECONDS - time.monotonic()) <= 0:
            return None
        if self._histories[ref].writes > _TOLERATED_WRITES:
            return _contended(ref, left)
        return waiting(f"{ref} had to be patched again; watching whether it lasts", again_in=left)


def _contended(ref: ObjectRef, seconds: float) -> Outcome:
    message = f"something keeps reverting the patch of {ref}; stop it in an earlier step"
    return blocked(Reason.CONTENDED, message, again_in=seconds)
