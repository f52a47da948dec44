"""Why one of our policies has not released a subject, and whether a controller is at work on it."""

import math

from controller.api import names
from controller.engine.records import PATIENCE_SECONDS
from controller.kube import clock
from controller.kube.item import Item
from controller.ops.why import advice, live_checks, protection, remedies
from controller.ops.why.explanation import CauseName, Explanation
from controller.ops.why.facts import Facts, Follow
from controller.ops.why.liveness import liveness
from controller.ops.why.recorded import RecordedWait
from controller.policy.faults import PolicyError
from controller.policy.policy import Policy

RECORD_DUE_SECONDS = PATIENCE_SECONDS + 3.0
"""By this long after a deletion, a controller has released the subject or written a record."""
# A controller gets through fewer subjects than this before a record is due.
_BACKLOG = 100


def held_by(facts: Facts, item: Item, name: str, follow: Follow) -> list[Explanation]:
    """Why the policy `name` still holds a subject whose deletion has been asked for."""
    policy = protection.policy_named(facts, name)
    if policy is None and not facts.is_unreadable(names.POLICIES.ref("", name)):
        message = f"Blocked by the finalizer of policy {name}, which does not exist"
        release = remedies.release(item, names.finalizer(name))
        next_step = "apply the policy again, or run ", release
        return [Explanation(CauseName.POLICY_MISSING, message, next_step)]
    if isinstance(policy, Policy) and not (item.meta.terminating or policy.before_delete):
        return []
    controller = liveness(facts)
    found = _by_policy(facts, item, name, policy, follow)
    ref = names.RECORDS.ref("", names.record_name(name, item.meta.uid))
    record, is_readable = live_checks.record_in(facts, ref), not facts.is_unreadable(ref)
    due = min(clock.deletion_began(item.meta) or math.inf, facts.read_since) + RECORD_DUE_SECONDS
    if not record and is_readable and controller.running is not False and facts.read_since < due:
        # The deletion has only just begun, so the record gets time to appear.
        record = facts.result(live_checks.awaited_record, ref, live_checks.DueRecord(ref, due))
        if not facts.has_result(live_checks.awaited_record, ref):
            return []
    symptom = ""
    if record and not found:
        found = RecordedWait(facts, item, record, follow).explain()
        symptom = "" if found else "everything that the teardown's record waits for is over"
    elif not record and is_readable:
        symptom = f"policy {name} has written no record of this teardown"
    if symptom and not _is_still_held(facts, item, name):
        return []
    is_unexplained = symptom and not found and controller.running is not False
    if is_unexplained and (fault := protection.fault(facts, name)):
        return [fault]
    if symptom and controller.running and not record and (line := _in_line(facts, name)):
        return [*found, line]
    if symptom or controller.running is False:
        return [controller.explain(symptom), *found]
    if controller.running is None:
        facts.note(f"{controller.evidence}, so it is not certain that one is running")
    message = f"Policy {name} holds the object, and its record cannot be read"
    events = "read the object's Events, or ask again as someone who may get teardowns.teardown.dev"
    return found or [Explanation(CauseName.UNKNOWN, message, events)]


def _in_line(facts: Facts, name: str) -> Explanation | None:
    """A subject that waits only for its turn has no record."""
    document = facts.document(names.POLICIES.ref("", name))
    held = document.get("status", {}).get("subjects", {}).get("held", 0)
    if held < _BACKLOG:
        return None
    return Explanation(
        CauseName.IN_LINE,
        f"Waiting for its turn, as one of {held:,} subjects that policy {name} works through",
        f"wait while HELD falls in `kubectl get teardownpolicy {name} --watch`; if it does not, "
        "read the controller's log",
    )


def _by_policy(
    facts: Facts,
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
    if using := protection.users(facts, policy, item):
        found.append(protection.in_use(facts, name, using, follow, "is waiting"))
    return protection.paused(facts, name) + found


def _is_still_held(facts: Facts, item: Item, policy: str) -> bool:
    """The controller may have released the subject since it was read."""
    now = facts.result(live_checks.finalizers_now, (item.meta.uid, policy), item)
    return now is None or names.finalizer(policy) in now
