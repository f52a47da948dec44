"""Work that may have to wait for a server, done beside a reconcile so that no worker waits.

A reconcile polls its background tasks. One that is due starts, and when it ends the object is
queued again. It runs again only after it has been woken, so nothing spins or polls the server.
"""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Any, Generic, Protocol, TypeVar

from controller.kube.informer import Spawn
from controller.runtime.ratelimit import Retries


class TaskResult(Protocol):
    @property
    def finished(self) -> bool:
        """Whether the task need not run again until it is cancelled."""

    @property
    def retry(self) -> bool:
        """Whether to run the task again with backoff."""

    @property
    def again_in(self) -> float | None:
        """The seconds after which to run the task again, even if nothing wakes it."""


R = TypeVar("R", bound=TaskResult)


class BackgroundTasks(Generic[R]):
    """Makes tasks that share one rate limit for their retries."""

    def __init__(self, spawn: Spawn, on_error: Callable[[Exception], R]) -> None:
        """`on_error` turns an exception that a task raised into that task's result."""
        self.spawn, self.on_error = spawn, on_error
        self.retries = Retries[BackgroundTask[R]](BackgroundTask.hurry, None)

    def new(
        self, work: Callable[[], Awaitable[R]], notify: Callable[[], None]
    ) -> "BackgroundTask[R]":
        """`notify` is called whenever the task wants to be polled."""
        return BackgroundTask(self, work, notify)


class BackgroundTask(Generic[R]):
    __slots__ = ("_due", "_notify", "_owner", "_task", "_timer", "_work", "outcome")

    def __init__(
        self,
        owner: BackgroundTasks[R],
        work: Callable[[], Awaitable[R]],
        notify: Callable[[], None],
    ) -> None:
        self.outcome: R | None = None
        """The result of the latest run, or None before the first."""
        self._owner, self._work, self._notify = owner, work, notify
        self._due = True
        self._task: asyncio.Task[Any] | None = None
        self._timer: asyncio.TimerHandle | None = None

    @property
    def finished(self) -> bool:
        return self.outcome is not None and self.outcome.finished

    def poll(self) -> R | None:
        """Starts a run if one is due, and returns the latest result."""
        if self._due and not self._task and not self.finished:
            self._due = False
            self._task = self._owner.spawn(self._run())
        return self.outcome

    def wake(self, *_: object) -> None:
        """Says that something the task reads has changed. After a failure, backoff still holds."""
        if self._task or not (self.outcome and self.outcome.retry):
            self.hurry()

    def hurry(self) -> None:
        """Makes a run due now, even during a backoff."""
        if not self._due and not self.finished:
            self._due = True
            if not self._task:
                self._notify()

    def cancel(self) -> None:
        """Stops the task and forgets its result. The next poll starts it afresh."""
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
        except Exception as error:
            outcome = self._owner.on_error(error)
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
