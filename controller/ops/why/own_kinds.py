"""Our own kinds as the thing that is stuck: a TeardownPolicy, or a ResourceTracker."""

from functools import partial

import msgspec

from controller.api import names
from controller.api.tracker import TrackerStatus
from controller.kube.item import Item
from controller.kube.objects import GroupKind
from controller.kube.status import cause_in
from controller.ops.phrases import count
from controller.ops.why import never_guarded, outages, protection, refusals, remedies
from controller.ops.why.explanation import CauseName, Explanation
from controller.ops.why.facts import Facts, Follow
from controller.ops.why.liveness import liveness
from controller.ops.why.removal import remove
from controller.policy import ownership


def policy(facts: Facts, item: Item, follow: Follow) -> list[Explanation]:
    """A policy stays until no subject has its finalizer."""
    document = facts.document(item.ref)
    finalizer, held = names.finalizer(item.meta.name), []
    for claimed in document.get("status", {}).get("kinds", ()):
        kind = GroupKind.of(claimed["apiVersion"], claimed["kind"])
        if dead := outages.api_services(facts, kind.group):
            return dead
        objects = facts.graph.objects(kind)
        held += [e for e in objects if finalizer in e.meta.finalizers and names.is_ending(e.meta)]
    gone = [g for g in never_guarded.find(facts) if g.record.spec.policy == item.meta.name]
    if held or gone:
        message = f"The policy is waiting for {count(len(held) + len(gone), 'teardown')} to finish"
        because = follow(held, partial(remove, facts))
        because += [never_guarded.explain(facts, each, follow) for each in gone]
        return [Explanation(CauseName.POLICY_SUBJECTS, message, because=because)]
    controller = liveness(facts)
    if controller.running is not False and (fault := protection.fault(facts, item.meta.name)):
        return [fault]
    return [controller.explain("the policy still has its finalizer")]


def tracker(facts: Facts, item: Item, follow: Follow) -> list[Explanation]:
    """A tracker stays until its changes are restored and what it owns is gone."""
    if names.UNINSTALLING in item.meta.annotations:
        message = "An uninstall has begun, so the controller leaves the tracker alone"
        return [Explanation(CauseName.TRACKER, message, "run `teardown uninstall` again")]
    document = facts.document(item.ref)
    status = msgspec.convert(document.get("status", {}), TrackerStatus)
    controller = liveness(facts)
    ready = next((c for c in status.conditions if c.type == "Ready" and c.status != "True"), None)
    if not ready:
        return [controller.explain("the tracker's status says nothing of its deletion")]
    owned, _ = facts.still_there(status.objects)
    # Earlier releases stored no cause, only the server's own message.
    because = refusals.outage_behind(facts, status.cause or cause_in(ready.message))
    because += follow(owned, partial(remove, facts))
    explanation = Explanation(
        CauseName.TRACKER, f"{ready.reason}: {ready.message}", because=because
    )
    if not because:
        release = remedies.release(item, ownership.FINALIZER)
        explanation.next = "remove the cause that the message gives, or run ", release
    return [controller.explain(), explanation] if controller.running is False else [explanation]
