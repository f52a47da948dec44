"""Expires subjects: writes the deadline, gives notice, and then deletes like any other client.

A subject is deleted only after an Event has been stored for its UID and its present deadline. Only
a subject whose next move is near has a timer. A sweep of the cache finds the others in time, so a
far deadline costs neither a request nor any memory beyond its annotations.
"""

import asyncio
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import NoReturn

import structlog
from msgspec.structs import replace

from controller.api import names
from controller.api.schema import seconds
from controller.engine.change_log import log_change
from controller.engine.deleter import Deleter, Result
from controller.engine.selecting.kept_dependents import holders_of_kept
from controller.engine.target import Target
from controller.engine.tasks import Task
from controller.graph.cascade import DeleteRequest
from controller.graph.keep import keep_mark
from controller.graph.locks import why_locked
from controller.kube import clock, editing
from controller.kube.errors import ApiError, ConflictError
from controller.kube.item import Item
from controller.kube.objects import Json, Meta, ObjectRef, Resource
from controller.kube.offloading import compute
from controller.policy import expiry
from controller.policy.faults import PolicyError
from controller.policy.outcome import FINISHED, Outcome, waiting
from controller.policy.policy import Policy, subject_selector
from controller.reconcilers.registry import PolicyEntry
from controller.reconcilers.services import Services
from controller.reconcilers.subject.governing import EntryMatch, unready_match

log = structlog.get_logger()

SWEEP_SECONDS = 300.0
_NEAR_SECONDS = 2 * SWEEP_SECONDS
_SUBJECTS_PER_TURN = 5000
# Nothing announces that a right has been granted, or that a webhook has changed its mind.
_RETRY_REFUSAL_SECONDS = 30.0
# A kept subject whose status changes all the time must not cost a search for each change.
_KEPT_LASTS_SECONDS = 30.0


class _NotExpiringError(Exception):
    """Says why a subject is not expiring, although a policy wants that."""


class _SearchingError(Exception):
    """What would go with the subject is being searched for keep marks. It is queued afterwards."""


class Expiration:
    def __init__(self, services: Services, on_write: Callable[[ObjectRef, Meta], None]) -> None:
        """`on_write` is told of each state of a subject that a write has replaced."""
        self._services, self._client, self._on_write = services, services.home.client, on_write
        self._searches: dict[str, Task] = {}
        """By the UID of a subject that is due, until the reconcile after the search has ended."""
        self._kept: dict[str, tuple[str, float]] = {}
        """By UID, why a search has kept a subject, and until when that answer is used."""

    async def advance(
        self, resource: Resource, subject: Meta, matches: Sequence[EntryMatch]
    ) -> float | None:
        """Returns the seconds after which the subject needs another reconcile, if that is soon."""
        if not any(match.entry.expires for match in matches):
            return None
        again_in = cause = None
        try:
            if expiring := self._expiring(resource, subject, matches):
                again_in = await self._advance(resource, subject, expiring)
        except _SearchingError:
            return None
        except (PolicyError, _NotExpiringError) as error:
            cause = str(error)
        except ConflictError:
            return None  # The change that we lost to is about to queue the subject again.
        except ApiError as error:
            cause, again_in = str(error), _RETRY_REFUSAL_SECONDS
        if (search := self._searches.pop(subject.uid, None)) is not None:
            again_in = (
                _RETRY_REFUSAL_SECONDS if search.outcome and search.outcome.retry else again_in
            )
            search.cancel()
        ref = resource.ref(*subject.key)
        message = cause and f"{ref} is not expiring: {cause}"
        news = [
            entry.set_not_expiring(ref, message if entry.finalizer in subject.finalizers else None)
            for entry, *_ in matches
            if entry.policy and entry.expires
        ]
        if message and any(news):
            log.warning("not expiring", subject=str(ref), cause=cause)
            self._services.events.emit(resource, subject, "NotExpiring", message, warning=True)
        return again_in

    async def sweep(self) -> NoReturn:
        while True:
            await asyncio.sleep(SWEEP_SECONDS)
            for uid in [uid for uid, search in self._searches.items() if search.outcome]:
                self._searches.pop(uid).cancel()  # Its subject has gone.
            self._kept.clear()
            for entry in self._services.registry.ours():
                await self._queue_near(entry)

    async def _queue_near(self, entry: PolicyEntry) -> None:
        if not (active := entry.current) or not active.policy.expires:
            return
        near, terms = time.time() + _NEAR_SECONDS, _notice_terms([entry])
        for count, subject in enumerate(list(active.view.store), 1):
            at = expiry.shown_deadline(subject)
            if at and expiry.next_move(subject, at, *terms).at < near:
                self._services.subject_queue.add(active.resource.ref(*subject.key))
            if not count % _SUBJECTS_PER_TURN:
                await asyncio.sleep(0)

    def _expiring(
        self, resource: Resource, subject: Meta, matches: Sequence[EntryMatch]
    ) -> list[EntryMatch]:
        """The subject's policies that have `expire`. Empty unless every one of them can act."""
        if subject.terminating or any(match.holds(subject) for match in matches):
            return []
        entries = [entry for entry in self._services.registry.guarding(subject) if entry.expires]
        if other := next((entry for entry in entries if not entry.ours), None):
            raise _NotExpiringError(f"policy {other.name} also expires it, from another shard")
        found = [match for match in matches if match.entry in entries]
        if fault := next(filter(None, (match.match.fault for match in found)), None):
            raise _NotExpiringError(fault.message)
        able = [
            m for m in found if m.match.governs and m.entry.expiry_reserved and not m.entry.paused
        ]
        if not able or len(able) < len(entries):
            return []
        return able if self._others_have_declined(resource, subject, matches) else []

    def _others_have_declined(
        self, resource: Resource, subject: Meta, matches: Sequence[EntryMatch]
    ) -> bool:
        """A policy that has yet to guard the subject may give it a later deadline."""
        kind, verdicts = resource.group_kind, {each.entry: each for each in matches}
        for entry in self._services.registry.ours():
            is_other = entry.finalizer not in subject.finalizers and not entry.meta.terminating
            if not (is_other and entry.expires and entry.subject_kind == kind):
                continue
            found = verdicts.get(entry) or unready_match(entry, kind)
            if not _may_select(entry, subject) or (found and found.match.governs is False):
                continue
            if found and found.match.fault:
                why = found.match.fault.message
            elif found and found.match.governs:
                why = "has not added its finalizer yet"
            elif not entry.current:
                why = "is not ready"
            else:
                return False  # Its cache is about to show the subject, which queues that again.
            raise _NotExpiringError(f"policy {entry.name} may give it a later deadline, but {why}")
        return True

    async def _advance(
        self, resource: Resource, subject: Meta, expiring: Sequence[EntryMatch]
    ) -> float | None:
        policies = {m.entry: m.entry.policy for m in expiring if m.entry.policy}
        policy = ", ".join(entry.name for entry in policies)

        def is_as_judged(fresh: Meta) -> bool:
            """A subject whose status changes all the time must still be able to expire."""
            if any(entry.policy is not judged for entry, judged in policies.items()):
                return False
            if any(judged.body and judged.body.idle for judged in policies.values()):
                return fresh.resource_version == subject.resource_version
            unchanged = replace(subject, resource_version=fresh.resource_version, extracts=None)
            return replace(fresh, extracts=None) == unchanged

        async def annotate(annotations: Json) -> None:
            patch = {"metadata": {"annotations": annotations}}
            stored = annotations and await editing.edit(
                self._client, resource, subject, lambda m: patch if is_as_judged(m) else None
            )
            if stored and stored.annotations != subject.annotations:
                shown = stored.annotations.get(names.EXPIRES_AT, "none")
                log_change("patched", resource, subject, policy=policy, detail=f"deadline: {shown}")

        try:
            deadline = await _latest_deadline(resource, subject, expiring)
        except PolicyError:
            await annotate(dict.fromkeys(expiry.own_annotations(subject)))
            raise
        if not deadline:
            return None
        if deadline.annotations:
            await annotate(deadline.annotations)
            return None
        notice, not_before = _notice_terms(list(policies))
        move = expiry.next_move(subject, deadline.at, notice, not_before)
        if (wait := move.at - time.time()) > 0:
            return wait if wait < _NEAR_SECONDS else None
        if cause := self._why_kept(Item(resource, subject), policy):
            # The mark may stand for months, so removing it must start a new notice.
            await annotate({names.EXPIRY_NOTICE: None} if move.deletes else {})
            raise _NotExpiringError(cause)
        if move.deletes:
            await self._delete(resource, subject, policy, is_as_judged)
        else:
            await self._give_notice(resource, subject, policy, deadline.at, notice)
        return None

    def _why_kept(self, subject: Item, policy: str) -> str:
        meta, kind = subject.meta, subject.resource.group_kind
        if mark := keep_mark(meta, kind):
            return f"the object is {why_locked(meta, kind) or f'marked {mark}'}"
        reason, until = self._kept.get(meta.uid, ("", 0.0))
        if time.monotonic() < until:
            return reason
        services = self._services

        async def search() -> Outcome:
            found = await holders_of_kept(
                services.home, policy, [DeleteRequest(subject)], every_kind=True
            )
            if not (reason := found.get(meta.uid)):
                return FINISHED
            self._kept[meta.uid] = reason, time.monotonic() + _KEPT_LASTS_SECONDS
            return waiting(reason)

        if meta.uid not in self._searches:
            queue_again = partial(services.subject_queue.add, subject.ref)
            self._searches[meta.uid] = services.tasks.new(search, queue_again)
        if not (outcome := self._searches[meta.uid].poll()):
            raise _SearchingError
        return outcome.message

    async def _give_notice(
        self, resource: Resource, subject: Meta, policy: str, at: float, notice: float
    ) -> None:
        ref, goes = resource.ref(*subject.key), clock.stamp(max(at, time.time() + notice))
        message = (
            f"{ref} expires at {clock.stamp(at)}, and policy {policy} will delete it at {goes}. "
            f"To keep it for longer, set the annotation {names.EXPIRES_AT} to a later time"
        )
        await self._services.events.store_warning(resource, subject, "Expiring", message)
        log.info("subject expiring", subject=str(ref), uid=subject.uid, policy=policy, at=goes)
        annotation = expiry.notice_annotation(subject, at, time.time())
        await editing.annotate(self._client, resource, subject, annotation)
        self._on_write(ref, subject)

    async def _delete(
        self, resource: Resource, subject: Meta, policy: str, is_as_judged: Callable[[Meta], bool]
    ) -> None:
        async def still_wanted(_: Target, current: Target) -> bool:
            return is_as_judged(current.meta)

        def on_change(target: Target, result: Result) -> None:
            self._on_write(target.ref, subject)
            log_change(result.change, resource, subject, policy=policy, detail="expired")
            message = f"{target.ref} has expired, and policy {policy} is deleting it"
            self._services.events.emit(resource, subject, "Expired", message)

        # Background, as for kubectl: Foreground would delete its dependents before the steps run.
        deleter, targets = Deleter(propagation="Background"), [Target.of(resource, subject)]
        for failure in await deleter.delete(
            self._services.home, targets, still_wanted=still_wanted, on_change=on_change
        ):
            raise failure.error
        if deleter.result(subject.uid) == Result.IN_USE:
            raise _NotExpiringError("the deadline has passed, but the object is still in use")


def _may_select(entry: PolicyEntry, subject: Meta) -> bool:
    """By its labels, which even a policy that is not valid can often tell."""
    if entry.policy:
        return entry.policy.selector.matches(subject.labels)
    with suppress(PolicyError):
        return not entry.spec or subject_selector(entry.spec.subject).matches(subject.labels)
    return True


async def _latest_deadline(
    resource: Resource, subject: Meta, expiring: Sequence[EntryMatch]
) -> expiry.Deadline | None:
    """None for a subject that a controller owns."""
    if expiry.controller_of(subject):
        return None
    readers = [(m.entry.policy, m.subject) for m in expiring if m.entry.policy and m.subject]
    lifetimes = [await compute(policy.lifetime, resource, seen) for policy, seen in readers]
    return expiry.deadline(subject, max(lifetimes, key=seconds))


def _notice_terms(entries: Sequence[PolicyEntry]) -> tuple[float, float]:
    """The longest notice, and the moment before which anyone could have written a notice."""
    policies: list[Policy] = [entry.policy for entry in entries if entry.policy]
    created = (clock.moment(entry.meta.creation_timestamp) or 0.0 for entry in entries)
    return max(policy.expiry.notice for policy in policies if policy.expiry), max(created)
