"""Tells the cluster how a teardown is going: its record, its Events and the subject's condition.

A quick teardown is never written down. One that waits is, at a pace that stays low however fast
its objects change.
"""

import time
from collections.abc import Callable
from contextlib import suppress

import structlog

from controller.api.record import Reason, Record
from controller.engine.records import PATIENCE_SECONDS, RecordFile
from controller.kube import clock
from controller.kube.errors import NotFoundError
from controller.kube.objects import Meta, Resource
from controller.policy.outcome import Outcome
from controller.reconcilers.registry import PolicyEntry
from controller.reconcilers.services import Services
from controller.reconcilers.subject.condition import SubjectCondition

log = structlog.get_logger()

_SECONDS_BETWEEN_WRITES = 1.0
_ENDS_WELL = (Reason.COMPLETED, Reason.AUDITED, Reason.CALLED_OFF)


class Publisher:
    def __init__(
        self,
        services: Services,
        entry: PolicyEntry,
        resource: Resource,
        subject: Meta,
        record: Callable[[], Record],
    ) -> None:
        """`record` gives the teardown's present state."""
        self.resource, self.subject = resource, subject
        self.file = RecordFile(services.home.client, entry.name, subject.uid)
        self.began = clock.deletion_began(subject) or time.time()
        self.ending: Outcome | None = None
        """How the teardown ended, once it has."""
        self.finished_at = ""
        self._services, self._entry, self.record = services, entry, record
        self._waiting_since: float | None = None
        self._announced: tuple[str, str] | None = None
        self._condition = SubjectCondition(services.home.client, entry)

    @property
    def owes_record(self) -> bool:
        return bool(self._waiting_since and not self.file.written)

    async def publish(self, summary: Outcome | None, *, working: bool, timed: bool) -> float | None:
        """Returns the seconds until there will be more to write, if that has to wait.

        `working` says that steps are running, and `timed` that a timeout is counting down.
        """
        file, now = self.file, time.monotonic()
        if not summary and not working:
            self._waiting_since = None
            return None  # We know nothing yet that an earlier process did not know.
        if not file.written:
            self._waiting_since = (self._waiting_since or now) if summary else None
            if not self._waiting_since:
                return None
            # A timeout must survive a restart, so its start is written down at once.
            if not timed and (left := self._waiting_since + PATIENCE_SECONDS - now) > 0:
                return left
        elif (record := self.record()) != file.written:
            left = file.written_at + _SECONDS_BETWEEN_WRITES - now
            if left > 0 and _headline(record) == _headline(file.written):
                return left
        await self.save()
        if not summary:
            return None
        if summary.reason == Reason.FORBIDDEN and not self._entry.doubts_permissions:
            self._entry.doubts_permissions = True
            self._services.policy_queue.add(self._entry.name)
        self._announce(summary, warning=summary.state == "blocked")
        return await self._condition.hold(self.resource, self.subject, summary)

    async def save(self) -> Meta:
        await self.file.write(self.record)
        assert self.file.meta
        return self.file.meta

    async def save_steps(self, conclusion: Outcome) -> None:
        """Call it before the subject is let go, since a restart would not know what timed out."""
        if self.file.may_exist or conclusion.reason != Reason.COMPLETED:
            await self.save()

    async def conclude(self, ending: Outcome) -> None:
        """Writes the ending down, if there is a record or the ending is worth one."""
        self.ending, self.finished_at = ending, self.finished_at or clock.now()
        if self.file.may_exist or ending.reason not in (Reason.COMPLETED, Reason.CALLED_OFF):
            with suppress(NotFoundError):  # The records' own CRD may have been uninstalled.
                await self.save()
            await self._condition.clear(self.resource, self.subject, ending)

    def ended(self, ending: Outcome) -> None:
        """Counts and announces that the policy no longer holds the subject."""
        self._entry.metrics.ended(ending, max(time.time() - self.began, 0.0))
        if self.file.meta:
            self._announce(ending, warning=ending.reason not in _ENDS_WELL)
        else:
            self._log(ending, warning=False)

    def _announce(self, outcome: Outcome, *, warning: bool) -> None:
        if self._announced != (outcome.reason, outcome.message):
            self._announced = outcome.reason, outcome.message
            self._services.events.emit(
                self.resource, self.subject, outcome.reason, outcome.message, warning=warning
            )
            self._log(outcome, warning=warning)

    def _log(self, outcome: Outcome, *, warning: bool) -> None:
        (log.warning if warning else log.info)(
            "teardown ended" if outcome.finished else "subject held",
            policy=self._entry.name,
            subject=str(self.resource.ref(*self.subject.key)),
            reason=str(outcome.reason),
            detail=outcome.message,
        )


def _headline(record: Record) -> tuple[object, ...]:
    """The part of a record whose change is written at once."""
    status = record.status
    generation = record.spec.policy_generation
    return status.phase, status.reason, status.suspended_at, status.awaits_approval, generation
