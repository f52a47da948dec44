"""Decides whether a custom resource gets its saved status back. No I/O.

By default it does not, since a status may describe what the object's finalizer has destroyed.
"""

from controller.graph.kinds import is_builtin
from controller.graph.objects import ObjectGraph
from controller.graph.relations.binds import VOLUME_SNAPSHOTS
from controller.kube.objects import GroupKind, Json
from controller.ops.restore.model import Entry, State

# The kinds that do not work without their status, each with the fields that its operator cannot
# work out again.
_NEEDED = {
    # Without these, OLM takes the installed version for a rival, and resolves nothing there.
    GroupKind("operators.coreos.com", "Subscription"): ("installedCSV", "currentCSV"),
}
_COMPLETION_TIMES = ("completionTime", "completionTimestamp", "completedAt", "finishedAt")
NEWER = "its saved status is not written, because it has a newer one"


def saved_status(entry: Entry) -> Json:
    """Empty for a built-in kind, whose controller works it out again."""
    status = None if is_builtin(entry.ref.group) else entry.document().get("status")
    return status if isinstance(status, dict) else {}


def has_completed(entry: Entry) -> bool:
    return any(map(saved_status(entry).get, _COMPLETION_TIMES))


def decide(graph: ObjectGraph, entry: Entry, *, with_status: bool) -> None:
    """An object that is back already gets its status too, as long as it has the saved spec."""
    if entry.ref.group == VOLUME_SNAPSHOTS.claim.group or not (status := saved_status(entry)):
        return
    is_wanted = with_status or entry.ref.group_kind in _NEEDED
    if entry.state == State.PLANNED:
        is_plain_field = "status" not in entry.resource.subresources and not entry.meta.finalizers
        if is_wanted or is_plain_field:
            entry.status = status
        else:
            entry.notes.append("its status is not restored; --with-status writes it")
    elif entry.state == State.EXISTS and is_wanted and entry.live_uid != entry.meta.uid:
        item = graph.get(entry.ref)
        live = graph.document(item) if item else None
        if not live or live.get("status") == status:
            return
        if live.get("spec") == entry.document().get("spec"):
            entry.status = status if to_write(entry, status, live) else None
        if entry.status:
            entry.notes.append("it gets its saved status")
        elif with_status:
            entry.notes.append("its saved status is not written, because it has changed since")


def to_write(entry: Entry, status: Json, live: Json) -> Json:
    """The part of the saved status that replaces nothing which was written to the live object."""
    if not _has_written_status(live):
        return status
    needed = _NEEDED.get(entry.ref.group_kind, ())
    return {key: status[key] for key in needed if key in status and not live["status"].get(key)}


def _has_written_status(live: Json) -> bool:
    """A schema may give a new object a default status, which no field manager owns."""
    if not live.get("status"):
        return False
    managed = live["metadata"].get("managedFields")
    return not managed or any("f:status" in (each.get("fieldsV1") or {}) for each in managed)
