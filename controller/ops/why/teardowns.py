"""Why one of our policies has not released a subject, and whether a controller is at work on it."""

import asyncio
import time
from contextlib import suppress

import msgspec

from controller.api import names
from controller.api.record import Reason, Record
from controller.engine import records
from controller.engine.records import PATIENCE_SECONDS
from controller.kube import clock
from controller.kube.decoding import meta_of
from controller.kube.item import Item
from controller.ops.why import advice, protection, remedies
from controller.ops.why.explanation import CauseName, Explanation
from controller.ops.why.liveness import liveness
from controller.ops.why.reader import ClusterReader, Follow
from controller.ops.why.recorded import RecordedWait
from controller.policy.faults import PolicyError
from controller.policy.policy import Policy

RECORD_DUE_SECONDS = PATIENCE_SECONDS + 3.0
"""By this long after a deletion, a controller has released the subject or written a record."""
_POLL_SECONDS = 1.0
# A controller gets through fewer subjects than this before a record is due.
_BACKLOG = 100


async def held_by(
    reader: ClusterReader, item: Item, name: str, follow: Follow
) -> list[Explanation]:
    """Why the policy `name` still holds a subject whose deletion has been asked for."""
    policy = await protection.policy_named(reader, name)
    if policy is None and names.POLICIES not in reader.failures:
        message = f"Blocked by the finalizer of policy {name}, which does not exist"
        release = remedies.release(item, names.finalizer(name))
        next_step = "apply the policy again, or run ", release
        return [Explanation(CauseName.POLICY_MISSING, message, next_step)]
    if isinstance(policy, Policy) and not (item.meta.terminating or policy.before_delete):
        return []
    controller = await liveness(reader)
    found = await _by_policy(reader, item, name, policy, follow)
    record = await _record(reader, item, name, wait=controller.running is not False)
    symptom = ""
    if record and not found:
        found = await RecordedWait(reader, item, record, follow).explain()
        symptom = "" if found else "everything that the teardown's record waits for is over"
    elif not record and names.RECORDS not in reader.failures:
        symptom = f"policy {name} has written no record of this teardown"
    if symptom and not await _is_still_held(reader, item, name):
        return []
    is_unexplained = symptom and not found and controller.running is not False
    if is_unexplained and (fault := await protection.fault(reader, name)):
        return [fault]
    if symptom and controller.running and not record and (line := await _in_line(reader, name)):
        return [*found, line]
    if symptom or controller.running is False:
        return [controller.explain(symptom), *found]
    if controller.running is None:
        reader.note(f"{controller.evidence}, so it is not certain that one is running")
    message = f"Policy {name} holds the object, and its record cannot be read"
    events = "read the object's Events, or ask again as someone who may get teardowns.teardown.dev"
    return found or [Explanation(CauseName.UNKNOWN, message, events)]


async def _in_line(reader: ClusterReader, name: str) -> Explanation | None:
    """A subject that waits only for its turn has no record."""
    document = await reader.document(names.POLICIES, ("", name)) or {}
    held = document.get("status", {}).get("subjects", {}).get("held", 0)
    if held < _BACKLOG:
        return None
    return Explanation(
        CauseName.IN_LINE,
        f"Waiting for its turn, as one of {held:,} subjects that policy {name} works through",
        f"wait while HELD falls in `kubectl get teardownpolicy {name} --watch`; if it does not, "
        "read the controller's log",
    )


async def _by_policy(
    reader: ClusterReader,
    item: Item,
    name: str,
    policy: Policy | PolicyError | None,
    follow: Follow,
) -> list[Explanation]:
    """What the policy itself and live reads show, with no help from a record."""
    if isinstance(policy, PolicyError):
        message = f"Policy {name} is not valid: {policy}"
        return [Explanation(policy.reason, message, advice.edit_policy(name))]
    if not policy:
        return []
    found = []
    if using := await protection.users(reader, policy, item):
        found.append(await protection.in_use(reader, name, using, follow, "is waiting"))
    return await protection.paused(reader, name) + found


async def _record(reader: ClusterReader, item: Item, policy: str, *, wait: bool) -> Record | None:
    """If the deletion has only just begun, this gives the record time to appear."""
    key = "", names.record_name(policy, item.meta.uid)
    began = min(clock.deletion_began(item.meta) or time.time(), time.time())
    document = await reader.document(names.RECORDS, key)
    while True:
        with suppress(msgspec.ValidationError):
            record = records.parse(document)
            if record and record.status.reason not in (Reason.CALLED_OFF, Reason.ABANDONED):
                return record
        is_overdue = time.time() >= began + RECORD_DUE_SECONDS
        if not wait or is_overdue or names.RECORDS in reader.failures:
            return None
        # Every waiting subject wakes at the same moment, so that they share one read.
        await asyncio.sleep(_POLL_SECONDS - time.time() % _POLL_SECONDS)
        document = await reader.reread(names.RECORDS, key)


async def _is_still_held(reader: ClusterReader, item: Item, policy: str) -> bool:
    if not (document := await reader.reread(item.resource, item.meta.key)):
        return item.resource in reader.failures
    now = meta_of(document)
    return now.uid == item.meta.uid and names.finalizer(policy) in now.finalizers
