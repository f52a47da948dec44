"""What a ResourceTracker spares when it is deleted, found by the tracker's own search."""

import msgspec

from controller.api import names
from controller.api.tracker import TrackerStatus
from controller.engine.reader import GraphReader
from controller.engine.selecting.kept_dependents import spared_by_tracker
from controller.graph.relations.ownership import dependents
from controller.graph.spare import why_kept
from controller.kube.access import Permission, unlisted
from controller.kube.client import Client
from controller.kube.item import Item
from controller.kube.objects import GroupKind
from controller.ops.plan.policies.steps import client_of
from controller.ops.plan.targets.object_set import Kept
from controller.policy import ownership
from controller.policy.faults import PolicyError
from controller.policy.tracker import parse


async def spared_by(reader: GraphReader, tracker: Item, controller: str | None) -> list[Kept]:
    """Empty if the user may not impersonate the tracker, since the plan must not spare an object
    for a keep mark that only the user can see. Raises `KubeError`."""
    if tracker.resource.group_kind != names.TRACKERS.group_kind:
        return []
    document, owned = await reader.ask(lambda g: (g.document(tracker), dependents(g, tracker)))
    try:
        account = document and parse(document).user
    except PolicyError:
        return []  # An invalid tracker does nothing until it is corrected.
    if not (document and (client := await client_of(reader.cluster, account or controller))):
        return []
    status = msgspec.convert(document.get("status") or {}, TrackerStatus)
    seen = [item for item in await _visible(client, status, owned) if not item.meta.terminating]
    reasons = {item.meta.uid: why for item in seen if (why := why_kept(item))}

    async def rights_of() -> Client:
        return client

    if rest := [item for item in seen if item.meta.uid not in reasons]:
        reasons |= await spared_by_tracker(reader.cluster, tracker.meta, rest, rights_of)
    return [Kept(item, reasons[item.meta.uid]) for item in seen if item.meta.uid in reasons]


async def _visible(client: Client, status: TrackerStatus, owned: list[Item]) -> list[Item]:
    """The rest is left to the garbage collector."""
    places = {(GroupKind.of(each.api_version, each.kind), each.namespace) for each in status.kinds}
    kinds = {item.resource for item in owned}
    wanted = [Permission(verb, kind) for kind in kinds for verb in ownership.VERBS_TO_FIND]
    forbidden = {each.resource for each in await unlisted(client, wanted)}

    def is_visible(item: Item) -> bool:
        kind = item.resource.group_kind
        is_recorded = not places.isdisjoint({(kind, ""), (kind, item.meta.namespace)})
        return is_recorded or item.resource not in forbidden

    return [item for item in owned if is_visible(item) and not ownership.is_canary(item.meta)]
