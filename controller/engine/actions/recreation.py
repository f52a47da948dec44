"""Notices that something keeps recreating what a step deletes, and keeps that from a storm."""

import time
from collections.abc import Sequence

from controller.api.record import Reason
from controller.engine.target import Target
from controller.kube import clock
from controller.kube.objects import ObjectRef
from controller.kube.retry import Backoff
from controller.policy.outcome import Outcome, blocked, waiting

# A straggler or two is ordinary: a controller may not have noticed the teardown yet.
_TOLERATED_RETURNS = 2
_BACKOFF = Backoff(1.0, 10.0)
# Once something has come back, "gone" must last this long to be believed.
_QUIET_SECONDS = 2.0


class Recreation:
    __slots__ = ("_advice", "_began", "_deleted_at", "_example", "_known", "_returns")

    def __init__(self, advice: str) -> None:
        """`advice` tells the user how to stop the recreation."""
        self._advice = advice
        self._began = ""
        self._known: set[str] = set()
        self._returns = 0
        self._deleted_at = 0.0
        self._example: ObjectRef | None = None

    def before_deleting(
        self, due: Sequence[Target], layers: Sequence[Sequence[Target]]
    ) -> Outcome | None:
        """Why to hold off for now, if `due` has newly created objects once too often."""
        newly_created = [
            each.ref
            for each in due
            if self._began
            and each.meta.uid not in self._known
            and (each.meta.creation_timestamp or "") >= self._began
        ]
        if newly_created:
            self._example = min(newly_created)
            if self._returns >= _TOLERATED_RETURNS:
                pause = _BACKOFF.pause(self._returns - _TOLERATED_RETURNS + 1)
                if (left := self._deleted_at + pause - time.monotonic()) > 0:
                    return self._contended(left)
            self._returns += 1
        self._began = self._began or clock.now()
        self._known = {each.meta.uid for layer in layers for each in layer}
        self._deleted_at = time.monotonic()
        return None

    def settling(self) -> Outcome | None:
        """Why an empty read does not finish the step yet."""
        left = self._deleted_at + _QUIET_SECONDS - time.monotonic()
        if not self._returns or left <= 0:
            return None
        if self._returns >= _TOLERATED_RETURNS:
            return self._contended(left)
        return waiting(f"{self._example} appeared meanwhile; watching for more", again_in=left)

    def _contended(self, seconds: float) -> Outcome:
        return blocked(
            Reason.CONTENDED,
            f"something keeps recreating objects such as {self._example}; {self._advice}",
            again_in=seconds,
        )
