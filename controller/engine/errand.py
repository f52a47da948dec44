"""Work that may have to wait for a server, done beside the reconcile so that no worker waits.

A reconcile polls its errands. One that is due starts in a task, and its end queues the subject
again. It runs again only when it has been woken, so nothing spins and nothing polls the server.
"""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Any

import structlog

from controller.engine.outcome import EXPECTED, Outcome, blocked, explain
from controller.kube.informer import Spawn
from controller.policy.record import Reason
from controller.runtime.ratelimit import Retries

log = structlog.get_logger()


class Errands:
    """Makes errands that share one budget for retries."""

    def __init__(self, spawn: Spawn) -> None:
        self.spawn = spawn
        self.retries = Retries[Errand](Errand.hurry, None)

    def new(self, work: Callable[[], Awaitable[Outcome]], notify: Callable[[], None]) -> "Errand":
        return Errand(self, work, notify)


class Errand:
    __slots__ = ("_due", "_notify", "_owner", "_task", "_timer", "_work", "outcome")

    def __init__(
        self, owner: Errands, work: Callable[[], Awaitable[Outcome]], notify: Callable[[], None]
    ) -> None:
        self.outcome: Outcome | None = None
        """The latest, or None before there has been one."""
        self._owner, self._work, self._notify = owner, work, notify
        self._due = True
        self._task: asyncio.Task[Any] | None = None
        self._timer: asyncio.TimerHandle | None = None

    @property
    def finished(self) -> bool:
        return self.outcome is not None and self.outcome.finished

    def poll(self) -> Outcome | None:
        if self._due and not self._task and not self.finished:
            self._due = False
            self._task = self._owner.spawn(self._run())
        return self.outcome

    def wake(self, *_: object) -> None:
        """Something that it looks at has changed. After a failure, the backoff still applies."""
        if self._task or not (self.outcome and self.outcome.retry):
            self.hurry()

    def hurry(self) -> None:
        if not self._due and not self.finished:
            self._due = True
            if not self._task:
                self._notify()

    def cancel(self) -> None:
        """Stops it where it is. The next poll starts it afresh."""
        if self._task:
            self._task.cancel()
        if self._timer:
            self._timer.cancel()
        self._owner.retries.forget(self)
        self._task = self._timer = self.outcome = None
        self._due = True

    async def _run(self) -> None:
        try:
            outcome = await self._work()
        except EXPECTED as error:
            outcome = explain(error)
        except Exception as error:
            log.error("unexpected error", exc_info=error)
            message = f"the controller hit a {type(error).__name__}; its log has the traceback"
            outcome = blocked(Reason.INTERNAL_ERROR, message, retry=True)
        if self._task is not asyncio.current_task():
            return
        if self._timer:
            self._timer.cancel()
        self._task, self._timer, self.outcome = None, None, outcome
        if outcome.retry:
            self._due = False
            self._owner.retries.schedule(self)
        else:
            self._owner.retries.forget(self)
        if outcome.again_in is not None:
            self._timer = asyncio.get_running_loop().call_later(outcome.again_in, self.hurry)
        self._notify()
