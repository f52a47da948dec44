"""Approvals. Each is written on one record, for a reason that holds it now.

A tripped circuit breaker is lifted by an annotation on its policy, after the records: whatever has
no approval of its own by then is counted again.
"""

import asyncio
import time
from collections import Counter
from collections.abc import Callable, Sequence
from typing import NamedTuple

import msgspec

from controller.api import names
from controller.api.policy import PolicyStatus, Trip
from controller.api.record import Reason, Record
from controller.engine import approvals, records
from controller.kube import clock, editing
from controller.kube.client import Client, Query
from controller.kube.concurrency import concurrently
from controller.kube.decoding import meta_of
from controller.kube.objects import GroupKind, Json, Key, Meta, ObjectRef, Resource
from controller.ops.phrases import command
from controller.ops.why.teardowns import RECORD_DUE_SECONDS
from controller.policy.breaker import approval_of
from controller.policy.outcome import refusal

_APPROVABLE = (
    Reason.DEFINITION_DELETED,
    Reason.NAMESPACE_DELETED,
    Reason.ORPHANED,
    Reason.TOO_MANY_DELETIONS,
    Reason.LIMIT_EXCEEDED,
    Reason.NEVER_GUARDED,
)
_BETWEEN_LOOKS = 0.5


class Pending(NamedTuple):
    record: Meta
    subject: ObjectRef
    policy: str
    reason: str
    steps: frozenset[str]
    """The approvals that tie the reason to the steps or the successor that the record shows."""


class TrippedBreaker(NamedTuple):
    policy: Meta
    trips: list[Trip]
    other_trips: list[Trip]
    """Those that were not asked about. An approval that one has already is kept."""
    held: int
    """How many subjects the policy holds, for any reason."""


async def of_name(
    client: Client, resource: Resource, key: Key, reason: str | None
) -> list[Pending]:
    """For the object of this name or, unless that is held itself, for an earlier one that was
    never guarded. Raises if neither waits for an approval."""
    subject = await client.get_meta(resource, *key)
    is_held = subject and names.is_ending(subject) and bool(names.policies_on(subject))
    may_mean_earlier = not is_held or reason == Reason.NEVER_GUARDED
    if may_mean_earlier and (found := await records.never_guarded(client, resource.ref(*key))):
        return _pending_or_refusal(found, resource, key, reason)
    if not subject:
        raise refusal(f"{resource.ref(*key)} does not exist")
    return await of_subject(client, resource, subject, reason)


async def of_subject(
    client: Client, resource: Resource, subject: Meta, reason: str | None = None
) -> list[Pending]:
    """Raises if nothing about it waits for an approval."""
    deadline = time.monotonic() + RECORD_DUE_SECONDS * names.is_ending(subject)
    while not (found := await records.list_records(client, subject)):
        if time.monotonic() >= deadline:
            break
        await asyncio.sleep(_BETWEEN_LOOKS)
    return _pending_or_refusal(found, resource, subject.key, reason)


def _pending_or_refusal(
    found: Sequence[tuple[Meta, Record]], resource: Resource, key: Key, reason: str | None
) -> list[Pending]:
    if pending := [each for each in _pending(found) if reason in (None, each.reason)]:
        return pending
    reasons = ", ".join(r.status.reason for _, r in found if r.status.phase != "Done")
    lifts = f"approving {reason} does not lift" if reason else "no approval lifts"
    state = f"is held by {reasons}, which {lifts}" if reasons else "awaits no approval"
    why = command("teardown why", resource, key)
    raise refusal(f"{resource.ref(*key)} {state}; run {why}")


async def of_all(
    client: Client,
    kind: GroupKind | None,
    namespace: str | None,
    breakers: Sequence[TrippedBreaker] = (),
) -> list[Pending]:
    """Just after a flood the controller is still writing records, so this waits for those that
    `breakers` are due to get, for as long as more keep coming."""
    found, deadline = await records.list_records(client), time.monotonic() + RECORD_DUE_SECONDS
    while time.monotonic() < deadline and not _are_recorded(breakers, found):
        await asyncio.sleep(_BETWEEN_LOOKS)
        before, found = _pending(found), await records.list_records(client)
        if len(_pending(found)) > len(before):
            deadline = time.monotonic() + RECORD_DUE_SECONDS
    return [
        each
        for each in _pending(found)
        if kind in (None, each.subject.group_kind) and namespace in (None, each.subject.namespace)
    ]


def _are_recorded(breakers: Sequence[TrippedBreaker], found: Sequence[tuple[Meta, Record]]) -> bool:
    """A policy's own count lags by a second, so only a breaker that tripped before then is sure."""
    recorded = Counter(each.spec.policy for _, each in found if each.status.phase != "Done")
    settled = time.time() - RECORD_DUE_SECONDS
    return all(
        recorded[each.policy.name] >= each.held
        and all((clock.moment(trip.since) or 0) < settled for trip in each.trips)
        for each in breakers
    )


async def tripped_breakers(
    client: Client, kind: GroupKind | None, namespace: str | None
) -> list[TrippedBreaker]:
    """With `namespace`, a breaker that holds every namespace is left out: it stays tripped."""
    tripped = []
    for policy in await client.list_documents(Query(names.POLICIES)):
        status = msgspec.convert(policy.get("status", {}), PolicyStatus)
        subject = policy.get("spec", {}).get("subject", {})
        every = status.breaker.tripped if status.breaker else []
        trips = [trip for trip in every if namespace in (None, trip.namespace)]
        others = [trip for trip in every if trip not in trips]
        if trips and kind in (None, GroupKind.of(subject["apiVersion"], subject["kind"])):
            held = status.subjects.held if status.subjects else 0
            tripped.append(TrippedBreaker(meta_of(policy), trips, others, held))
    return tripped


async def lift(client: Client, breaker: TrippedBreaker) -> None:
    def change(policy: Meta) -> Json:
        kept = approvals.given(policy) & set(map(approval_of, breaker.other_trips))
        lifted = ",".join(sorted({*kept, *map(approval_of, breaker.trips)}))
        return {"metadata": {"annotations": {names.APPROVED: lifted}}}

    await editing.edit(client, names.POLICIES, breaker.policy, change)


async def approve(
    client: Client, pending: Sequence[Pending], on_approved: Callable[[Pending], None]
) -> None:
    async def one(each: Pending) -> None:
        if await approvals.add(client, each.record, {each.reason, *each.steps}):
            on_approved(each)

    await concurrently(one, pending)


def _pending(found: Sequence[tuple[Meta, Record]]) -> list[Pending]:
    pending = []
    for meta, each in found:
        ref, status = each.spec.subject.ref, each.status
        reasons = {status.reason, *(s.reason for s in status.steps if s.state == "Blocked")}
        reasons.update(status.awaits_approval)
        pending += [
            Pending(meta, ref, each.spec.policy, str(reason), _steps(each, reason))
            for reason in _APPROVABLE
            if reason in reasons and status.phase != "Done"
        ]
    return sorted(pending, key=lambda each: each[1:4])


def _steps(record: Record, reason: Reason) -> frozenset[str]:
    if reason == Reason.NEVER_GUARDED:
        return approvals.for_shown_successor(record)
    return approvals.for_shown_steps(record) if reason == Reason.LIMIT_EXCEEDED else frozenset()
