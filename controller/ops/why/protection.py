"""What a policy says about a subject, worked out from live reads alone: its use, and whether a
plain DELETE would be refused."""

import asyncio
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

from controller.api import names
from controller.api.record import Reason
from controller.engine.actions import ACTIONS
from controller.engine.in_use.usage import Use, live_use
from controller.graph import locks
from controller.graph.locks import Refuses
from controller.kube.cluster import Cluster
from controller.kube.item import Item
from controller.kube.objects import Json, Meta
from controller.ops.phrases import count, unlock_command
from controller.ops.why import advice
from controller.ops.why.explanation import CauseName, Explanation
from controller.ops.why.facts import Facts, Follow
from controller.ops.why.liveness import liveness
from controller.ops.why.remedies import DeleteObject, Impact
from controller.ops.why.removal import stop_using
from controller.policy.faults import PolicyError
from controller.policy.outcome import EXPECTED
from controller.policy.policy import Policy


def policy_named(facts: Facts, name: str) -> Policy | PolicyError | None:
    ref = names.POLICIES.ref("", name)
    item = facts.graph.get(ref) if facts.document(ref) else None
    return facts.graph.extract(item, _compiled) if item else None


def _compiled(document: Json, _: Meta, /) -> Policy | PolicyError:
    try:
        return Policy.parse(document, ACTIONS)
    except PolicyError as error:
        return error


def paused(facts: Facts, name: str) -> list[Explanation]:
    document = facts.document(names.POLICIES.ref("", name))
    if not document.get("spec", {}).get("paused"):
        return []
    resume = advice.resume(Item.of(names.POLICIES, document))
    return [Explanation(Reason.PAUSED, f"Policy {name} is paused", resume)]


def fault(facts: Facts, name: str) -> Explanation | None:
    """What the policy's own status says is wrong, such as a right that the controller lacks."""
    document = facts.document(names.POLICIES.ref("", name))
    for condition in document.get("status", {}).get("conditions") or ():
        if condition["type"] == "Ready" and condition["status"] == "False":
            reason = condition["reason"]
            message = f"Policy {name} is not ready: {condition.get('message', reason)}"
            if reason == Reason.FORBIDDEN:
                return Explanation(reason, message, advice.grant_rights(name))
            return Explanation(reason, message, "remove the cause that the policy's status gives")
    return None


class Users(NamedTuple):
    first: list[Item]
    total: int

    def __bool__(self) -> bool:
        return bool(self.first)


def users(facts: Facts, policy: Policy, subject: Item) -> Users | None:
    """None if that cannot be told."""
    if not policy.referrers or policy.audits:
        return Users([], 0)
    use = facts.result(_live_uses, (policy.name, subject.meta.uid), (policy, subject))
    if isinstance(use, Exception):
        facts.note(f"cannot tell what uses the subjects of policy {policy.name}: {use}")
    if not isinstance(use, Use):
        return None
    found = [Item(each.resource, each.meta) for each in use.users]
    return None if use.doubt and not found else Users(found, use.total)


def in_use(facts: Facts, policy: str, using: Users, follow: Follow, effect: str) -> Explanation:
    uses = "uses" if using.total == 1 else "use"
    message = f"Policy {policy} {effect}: {count(using.total, 'object')} still {uses} it"
    because = follow(using.first, partial(stop_using, facts), using.total)
    return Explanation(Reason.IS_BEING_USED, message, because=because)


def refusals(facts: Facts, item: Item, follow: Follow) -> list[Explanation]:
    """For an object whose deletion nobody has asked for."""
    meta, found, kind = item.meta, [], item.ref.group_kind
    policies = [] if names.MOVING in meta.annotations else names.policies_on(meta)
    if not (policies or locks.is_protected(meta) or locks.is_holder(meta)):
        return []
    home = facts.namespace_of(item)
    namespace = home.meta if home else None
    is_emptied = bool(namespace and namespace.terminating)
    refuses = locks.refuses(meta, kind, namespace)
    if refuses is Refuses.EVERY_DELETE or (refuses and not is_emptied):
        message = f"{item.ref} is {locks.why_locked(meta, kind, namespace)}"
        if is_emptied:
            message += ", so its Namespace waits until the lock is lifted"
        lift = f"if it really should go, run {unlock_command(item)}"
        found.append(Explanation(CauseName.PROTECTED, message, lift))
    if is_emptied:
        return found
    for name in policies:
        policy = policy_named(facts, name)
        policy = policy if isinstance(policy, Policy) else None
        labelled = names.IN_USE_PREFIX + name in meta.labels
        using = users(facts, policy, item) if policy else None
        if using:
            effect = "refuses a DELETE" if labelled else "would hold its deletion"
            found.append(in_use(facts, name, using, follow, effect))
        elif labelled:
            message = f"Policy {name} refuses a DELETE, as the object is labelled as in use"
            found.append(explanation := Explanation(Reason.IS_BEING_USED, message))
            if using is None:
                explanation.next = advice.for_reason(Reason.IS_BEING_USED, name, item)
            else:
                controller = liveness(facts)
                explanation.because = [controller.explain("nothing uses the object any more")]
        if policy and policy.before_delete:
            message = f"Policy {name} refuses a plain DELETE, because its steps come first"
            summary = f"tear down and delete {item.ref}"
            delete = DeleteObject(item, Impact.DISRUPTIVE, summary, steps_first=True)
            found.append(Explanation(CauseName.BEFORE_DELETE, message, ("run ", delete)))
    return found


async def _live_uses(
    cluster: Cluster, subjects: Sequence[tuple[Policy, Item]]
) -> list[Use | Exception]:
    """What uses each subject, judged as the controller judges it."""

    async def of(policy: Policy, subject: Item) -> Use | Exception:
        try:
            return await live_use(cluster, policy, subject.resource, subject.meta)
        except EXPECTED as error:
            return error

    # All at once, so that they share one list of each kind of referrer.
    return await asyncio.gather(*(of(*each) for each in subjects))
