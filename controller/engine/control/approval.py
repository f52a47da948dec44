"""Approvals. Each is written on one record, for the one reason that holds it now."""

import asyncio
import time
from collections.abc import Callable, Sequence
from typing import NamedTuple

from controller.engine import editing
from controller.engine.concurrency import concurrently
from controller.engine.outcome import HeldError, blocked
from controller.engine.records import record
from controller.engine.why.finding import command
from controller.engine.why.teardowns import RECORD_DUE_SECONDS
from controller.kube.client import Client, Query
from controller.kube.decoding import meta_of
from controller.kube.errors import NotFoundError
from controller.kube.objects import GroupKind, Json, Meta, ObjectRef, Resource
from controller.policy import names
from controller.policy.record import Reason, Record

_APPROVABLE = (Reason.DEFINITION_DELETED, Reason.LIMIT_EXCEEDED)
_BETWEEN_LOOKS = 0.5


class Pending(NamedTuple):
    record: Meta
    subject: ObjectRef
    policy: str
    reason: str


async def records(client: Client, subject: Meta | None = None) -> list[tuple[Meta, Record]]:
    """One subject's records, or everyone's."""
    query = Query(names.RECORDS, labels=f"{names.SUBJECT_LABEL}={subject.uid}" if subject else "")
    try:
        documents = await client.list_documents(query)
    except NotFoundError:
        return []
    return [(meta_of(each), parsed) for each in documents if (parsed := record.parse(each))]


async def of_subject(client: Client, resource: Resource, subject: Meta) -> list[Pending]:
    """Raises if nothing about it waits for an approval."""
    deadline = time.monotonic() + RECORD_DUE_SECONDS * names.is_ending(subject)
    while not (found := await records(client, subject)) and time.monotonic() < deadline:  # noqa: ASYNC110
        await asyncio.sleep(_BETWEEN_LOOKS)
    if pending := _pending(found):
        return pending
    reasons = ", ".join(r.status.reason for _, r in found if r.status.phase != "Done")
    state = f"is held by {reasons}, which no approval lifts" if reasons else "awaits no approval"
    why = command("teardown why", resource, subject.key)
    raise HeldError(blocked(Reason.REJECTED, f"{resource.ref(*subject.key)} {state}; run {why}"))


async def of_deleted_definitions(
    client: Client, kind: GroupKind | None, namespace: str | None
) -> list[Pending]:
    """A limit is about what one subject selects, so it is never lifted wholesale."""
    return [
        each
        for each in _pending(await records(client))
        if each.reason == Reason.DEFINITION_DELETED
        and kind in (None, each.subject.group_kind)
        and namespace in (None, each.subject.namespace)
    ]


async def approve(
    client: Client, pending: Sequence[Pending], on_approved: Callable[[Pending], None]
) -> None:
    async def one(each: Pending) -> None:
        def change(meta: Meta) -> Json:
            reasons = ",".join(sorted({*record.approvals(meta), each.reason}))
            return {"metadata": {"annotations": {names.APPROVED: reasons}}}

        if await editing.edit(client, names.RECORDS, each.record, change):
            on_approved(each)

    await concurrently(one, pending)


def _pending(found: Sequence[tuple[Meta, Record]]) -> list[Pending]:
    pending = []
    for meta, each in found:
        subject, status = each.spec.subject, each.status
        kind = GroupKind.of(subject.api_version, subject.kind)
        ref = ObjectRef(*kind, subject.namespace, subject.name)
        reasons = {status.reason, *(s.reason for s in status.steps if s.state == "Blocked")}
        pending += [
            Pending(meta, ref, each.spec.policy, str(reason))
            for reason in _APPROVABLE
            if reason in reasons and status.phase != "Done"
        ]
    return sorted(pending, key=lambda each: each[1:])
