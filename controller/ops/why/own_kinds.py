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
from controller.ops.why.liveness import liveness
from controller.ops.why.reader import ClusterReader, Follow
from controller.ops.why.removal import remove
from controller.policy import ownership


async def policy(reader: ClusterReader, item: Item, follow: Follow) -> list[Explanation]:
    """A policy stays until no subject has its finalizer."""
    document = await reader.document(item.resource, item.meta.key) or {}
    finalizer, held = names.finalizer(item.meta.name), []
    for claimed in document.get("status", {}).get("kinds", ()):
        kind = GroupKind.of(claimed["apiVersion"], claimed["kind"])
        if dead := await outages.api_services(reader, kind.group):
            return dead
        resource = reader.cluster.discovery.lookup(kind)
        objects = await reader.items(resource) if resource else []
        held += [e for e in objects if finalizer in e.meta.finalizers and names.is_ending(e.meta)]
    gone = [g for g in await never_guarded.find(reader) if g.record.spec.policy == item.meta.name]
    if held or gone:
        message = f"The policy is waiting for {count(len(held) + len(gone), 'teardown')} to finish"
        because = await follow(held, partial(remove, reader))
        because += [await never_guarded.explain(reader, each, follow) for each in gone]
        return [Explanation(CauseName.POLICY_SUBJECTS, message, because=because)]
    controller = await liveness(reader)
    if controller.running is not False and (
        fault := await protection.fault(reader, item.meta.name)
    ):
        return [fault]
    return [controller.explain("the policy still has its finalizer")]


async def tracker(reader: ClusterReader, item: Item, follow: Follow) -> list[Explanation]:
    """A tracker stays until its changes are restored and what it owns is gone."""
    if names.UNINSTALLING in item.meta.annotations:
        message = "An uninstall has begun, so the controller leaves the tracker alone"
        return [Explanation(CauseName.TRACKER, message, "run `teardown uninstall` again")]
    document = await reader.document(item.resource, item.meta.key) or {}
    status = msgspec.convert(document.get("status", {}), TrackerStatus)
    controller = await liveness(reader)
    ready = next((c for c in status.conditions if c.type == "Ready" and c.status != "True"), None)
    if not ready:
        return [controller.explain("the tracker's status says nothing of its deletion")]
    owned, _ = await reader.still_there(status.objects)
    # Earlier releases stored no cause, only the server's own message.
    because = await refusals.outage_behind(reader, status.cause or cause_in(ready.message))
    because += await follow(owned, partial(remove, reader))
    explanation = Explanation(
        CauseName.TRACKER, f"{ready.reason}: {ready.message}", because=because
    )
    if not because:
        release = remedies.release(item, ownership.FINALIZER)
        explanation.next = "remove the cause that the message gives, or run ", release
    return [controller.explain(), explanation] if controller.running is False else [explanation]
