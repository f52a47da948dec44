"""Decides the reclaim policy of a volume under `--trash-volumes`. It does no I/O.

A bound volume whose reclaim policy is Delete gets Retain and our mark. Only a volume that still has
that mark gets Delete back, and any sign that somebody wants it kept takes the mark off.
"""

import time
from typing import NamedTuple

from controller.api import names
from controller.graph.keep import keep_mark
from controller.graph.relations import binds
from controller.kube import clock
from controller.kube.objects import VOLUME, Json, Meta
from controller.kube.transport import USER_AGENT

_FIELD = binds.PERSISTENT_VOLUMES.policy_field
_OUR_MANAGER = USER_AGENT.partition("/")[0]


class VolumeState(NamedTuple):
    reclaim_policy: str
    is_bound: bool
    released_at: float | None
    """None unless it is Released, and no restore has freed it for its claim."""
    has_other_manager: bool


def volume_state(volume: Json, meta: Meta, /) -> VolumeState:
    details, status = binds.volume_details(volume, meta), volume.get("status") or {}
    is_released = details.phase == "Released" and details.claim_uid
    # A server that records no such time makes the TTL start again with each restart.
    since = clock.moment(status.get("lastPhaseTransitionTime")) or time.time()
    managers = {
        each.get("manager")
        for each in volume["metadata"].get("managedFields") or ()
        if f"f:{_FIELD}" in (each.get("fieldsV1") or {}).get("f:spec", ())
    }
    return VolumeState(
        details.reclaim_policy,
        details.phase == "Bound",
        since + 1 if is_released else None,  # The timestamp is rounded down.
        bool(managers - {_OUR_MANAGER}),
    )


def is_retained_only_for_trash(meta: Meta, state: VolumeState) -> bool:
    is_marked = names.RETAINED_FOR_TRASH in meta.annotations and state.reclaim_policy == "Retain"
    is_wanted = keep_mark(meta, VOLUME) or names.NO_TRASH in meta.annotations
    return is_marked and not (is_wanted or state.has_other_manager)


def next_change(meta: Meta, state: VolumeState, expired_before: float) -> tuple[Json, str] | None:
    """The patch that the volume needs, and the reason for it."""

    def patch(annotations: dict[str, str | None], policy: str = "") -> Json:
        return {
            "metadata": {"annotations": annotations},
            "spec": {_FIELD: policy} if policy else {},
        }

    unmark: dict[str, str | None] = {names.RETAINED_FOR_TRASH: None}
    kept, is_exempt = keep_mark(meta, VOLUME), names.NO_TRASH in meta.annotations
    if names.RETAINED_FOR_TRASH not in meta.annotations:
        is_at_risk = state.is_bound and state.reclaim_policy == "Delete" and not meta.terminating
        if not is_at_risk or is_exempt:
            return None
        if kept:
            # It gets what it would have if it had been kept after it was marked, and only once.
            return patch({names.NO_TRASH: "true"}, "Retain"), f"retained for good ({kept})"
        return patch({names.RETAINED_FOR_TRASH: "true"}, "Retain"), "retained for the trash"
    if state.has_other_manager or state.reclaim_policy != "Retain":
        # Without the exemption, we and a tool that wants Delete would take turns for ever.
        return patch(unmark | {names.NO_TRASH: "true"}), "somebody else sets its reclaim policy"
    if not is_retained_only_for_trash(meta, state):
        return patch(unmark), f"it stays retained ({kept or names.NO_TRASH})"
    if state.released_at and state.released_at <= expired_before and not meta.terminating:
        return patch(unmark, "Delete"), "its time in the trash is over"
    return None
