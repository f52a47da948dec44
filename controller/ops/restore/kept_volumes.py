"""Gives a volume, or a volume snapshot's content, the policy that it had before we set Retain.

Otherwise it would leak at its next deletion. It must be bound again first, since a provisioner
deletes any volume that has the policy Delete while its phase is still Released.
"""

from controller.graph.relations import binds
from controller.kube.client import Client
from controller.kube.decoding import meta_of
from controller.kube.errors import ConflictError
from controller.kube.item import Item
from controller.kube.objects import VOLUME
from controller.ops.delete.volumes import OWN_POLICY, policy_before_retain
from controller.ops.restore.model import Entry


def plan(claim: Entry, volume: Item | None) -> None:
    if volume and (policy := policy_before_retain(volume.meta, claim.meta.uid)):
        claim.kept_volume = volume.resource, volume.meta.name
        claim.notes.append(f"once it is bound, {volume.ref} gets its policy {policy} back")
    elif volume:
        note_staying(claim, volume)


def note_staying(entry: Entry, volume: Item) -> None:
    if OWN_POLICY in volume.meta.annotations:
        entry.notes.append(f"{volume.ref} keeps the policy Retain, which an earlier command set")


async def give_policy_back(client: Client, claim: Entry) -> bool:
    """False if it has to be tried again, because the volume is not bound yet."""
    assert claim.kept_volume
    resource, name = claim.kept_volume
    if not (live := await client.get(resource, "", name)):
        return False
    meta = meta_of(live)
    details = binds.volume_details(live, meta)
    if not (policy := policy_before_retain(meta, claim.meta.uid)):
        return True
    if resource.group_kind == VOLUME:
        is_bound = (details.claim_uid, details.phase) == (claim.live_uid, "Bound")
    else:  # A content has no phase, and is safe once it and its snapshot name each other.
        is_bound = details.claim == claim.meta.key and details.claim_uid in ("", claim.live_uid)
    if not is_bound or meta.terminating:
        return False
    field = binds.STORAGE[resource.group_kind].policy_field
    spec = {field: policy} if details.reclaim_policy == "Retain" else {}
    try:
        patch = {"metadata": {"annotations": {OWN_POLICY: None}}, "spec": spec}
        await client.merge_patch(resource, meta, patch)
    except ConflictError:
        return False
    return True
