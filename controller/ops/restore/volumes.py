"""Binds a restored claim to the volume that it had, if its data is still there."""

from collections.abc import Mapping

from msgspec.structs import replace

from controller.graph.objects import ObjectGraph
from controller.graph.relations import binds
from controller.kube import editing
from controller.kube.client import Client
from controller.kube.decoding import meta_of
from controller.kube.errors import ForbiddenError
from controller.kube.item import Item
from controller.kube.objects import CLAIM, VOLUME, Meta, ObjectRef
from controller.kube.resources import VOLUMES
from controller.ops.restore import kept_volumes
from controller.ops.restore.model import Entry, State, graph_of


def match(graph: ObjectGraph, by_ref: Mapping[ObjectRef, Entry]) -> None:
    """Decides which volumes are created again, and whether each claim gets its data back."""
    saved = graph_of(by_ref.values(), CLAIM, VOLUME)
    for volume, details in binds.volumes(saved).values():
        entry, has_claim = by_ref[volume.ref], binds.claim_of(saved, volume)
        if entry.state != State.PLANNED:
            continue
        if details.claim_uid and not details.outlives_its_claim:
            why = f"its reclaim policy was {details.reclaim_policy}, so its data is gone"
            entry.settle(State.SKIPPED, why)
            entry.is_lost = not has_claim  # Its claim reports that, unless it was ephemeral.
        elif not has_claim:
            kept_volumes.note_staying(entry, volume)
    for item in saved.objects(CLAIM):
        claim, name = by_ref[item.ref], binds.volume_name(saved, item)
        if name and claim.state == State.PLANNED:
            _bind(graph, claim, VOLUMES.ref("", name), by_ref)
        elif name and claim.state == State.EXISTS and claim.live_uid != claim.meta.uid:
            _match_successor(graph, claim, VOLUMES.ref("", name), by_ref)


def _match_successor(
    graph: ObjectGraph, claim: Entry, ref: ObjectRef, by_ref: Mapping[ObjectRef, Entry]
) -> None:
    live = graph.get(claim.ref)
    if not live or (bound_to := binds.volume_name(graph, live)) is None:
        return
    if (saved := by_ref.get(ref)) and saved.state == State.PLANNED:
        # It is created again, and reserved for a claim of this name.
        details = binds.volume_details(saved.document(), saved.meta)._replace(claim_uid="")
        created = saved.item._replace(meta=replace(saved.meta, deletion_timestamp=None))
        _judge_successor(claim, bound_to, created, details)
    else:
        volume = graph.get(ref)
        live_details = graph.extract(volume, binds.volume_details) if volume else None
        _judge_successor(claim, bound_to, volume, live_details, is_known=graph.is_known(ref))


async def check_successor(client: Client, claim: Entry) -> None:
    """For a claim that something else has created since the plan, as a StatefulSet does."""
    if not (name := claim.spec().get("volumeName")):
        return
    volume, details, is_known = None, None, True
    try:
        # The volume is read first, so that a binding in between shows on the claim.
        if document := await client.get(VOLUMES, "", name):
            volume = Item(VOLUMES, meta_of(document))
            details = binds.volume_details(document, volume.meta)
    except ForbiddenError:
        is_known = False
    live = await client.get(claim.resource, *claim.meta.key)
    bound_to = live["spec"].get("volumeName", "") if live else ""
    _judge_successor(claim, bound_to, volume, details, is_known=is_known)


def _judge_successor(
    claim: Entry,
    bound_to: str,
    volume: Item | None,
    details: binds.VolumeDetails | None,
    *,
    is_known: bool = True,
) -> None:
    """A new claim has the saved one's name. `bound_to` names its volume, if it has one yet, and
    `volume` is the one that the saved claim had."""
    ref = VOLUMES.ref("", claim.spec()["volumeName"])
    is_reserved = (
        volume
        and details
        and not volume.meta.terminating
        and details.claim == claim.meta.key
        and details.claim_uid in ("", claim.live_uid)
    )
    if bound_to == ref.name:
        kept_volumes.plan(claim, volume)
    elif is_reserved and not bound_to:
        claim.notes.append(f"it is not bound yet, and {ref} is reserved for it")
        kept_volumes.plan(claim, volume)
    elif problem := _why_unusable(volume, details, claim) if is_known else "cannot be read":
        claim.lose(f"a new claim has its name, but not its data, and {ref} {problem}")
    else:
        claim.lose(
            f"a new claim has its name, but not its data, which is on {ref}; if the new claim's "
            "own data may go, delete that claim and run the same command again"
        )


def _bind(
    graph: ObjectGraph, claim: Entry, ref: ObjectRef, by_ref: Mapping[ObjectRef, Entry]
) -> None:
    if (saved := by_ref.get(ref)) and saved.state in (State.PLANNED, State.FAILED):
        claim.needs.append(saved)
        kept_volumes.plan(claim, saved.item)
        return
    volume = graph.get(ref)
    details = graph.extract(volume, binds.volume_details) if volume else None
    if not details and (error := graph.failure(VOLUME, "", ref.name)):
        if not isinstance(error, ForbiddenError):
            claim.settle(State.FAILED, f"{ref} cannot be read: {error}")
            return
        claim.lose(
            f"you may not read {ref}, so the claim stays Pending until an administrator "
            "removes spec.claimRef.uid from that volume, if it still exists"
        )
    elif problem := _why_unusable(volume, details, claim):
        claim.loses_volume = True
        claim.lose(f"it comes back without its data, because {ref} {problem}")
    elif volume and details:
        claim.frees = volume.meta if details.claim_uid else None
        claim.notes.append(f"it is bound to {ref} again")
        kept_volumes.plan(claim, volume)


def _why_unusable(volume: Item | None, details: binds.VolumeDetails | None, claim: Entry) -> str:
    if not (volume and details) or volume.meta.terminating:
        return "is gone"
    if details.claim not in (None, claim.meta.key):
        return "belongs to another claim now"
    if details.claim_uid not in ("", claim.meta.uid):
        return "has since been used by a later claim of this name"
    return "was not retained" if details.claim_uid and not details.outlives_its_claim else ""


async def free(client: Client, volume: Meta, claim: Entry) -> None:
    """The claim's name stays on the volume, so no other claim can take it meanwhile."""

    async def write(seen: Meta) -> None:
        live = await client.get(VOLUMES, "", seen.name)
        if live and binds.volume_details(live, meta_of(live)).claim_uid == claim.meta.uid:
            patch = {"spec": {"claimRef": {"uid": None, "resourceVersion": None}}}
            await client.merge_patch(VOLUMES, meta_of(live), patch)

    await editing.retrying(client, VOLUMES, volume, write)
