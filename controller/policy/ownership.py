"""What ties an object to a ResourceTracker, and the merge patches that make and undo the tie.

The names are stored in clusters, so they never change. Other owners' references stay.
"""

import msgspec

from controller.api import names
from controller.graph.relations.ownership import kind_of, owner_uids, references
from controller.kube.objects import Json, Meta, OwnerReference, Resource

FINALIZER = "tracker.teardown.dev/undo"
"""On a tracker, until its changes are restored and what it alone owns is gone."""
ADOPTED_PREFIX = "adopted.teardown.dev/"
"""An annotation, followed by a tracker's UID, on an object whose reference the controller added.
Its value is the object's own UID, so that it says nothing about a copy."""
VERBS_TO_FIND = ("list", "watch", "delete")
"""With these rights in all namespaces, a tracker finds its objects in a kind outside `adopt`."""
CANARY_LABEL = "teardown.dev/canary"
_CANARY_PREFIX = "kube-teardown-tracker-"


def canary_name(tracker_uid: str) -> str:
    """The name of the Lease that shows whether a tracker was deleted with `--cascade=orphan`."""
    return f"{_CANARY_PREFIX}{tracker_uid}"


def is_canary(meta: Meta) -> bool:
    return meta.name.startswith(_CANARY_PREFIX) and CANARY_LABEL in meta.labels


def reference_to(resource: Resource, owner: Meta) -> Json:
    """An ownerReference."""
    kind = {"apiVersion": resource.api_version, "kind": resource.kind}
    return kind | {"name": owner.name, "uid": owner.uid}


def is_tracker(owner: OwnerReference) -> bool:
    return kind_of(owner) == names.TRACKERS.group_kind


def is_owned(meta: Meta, tracker_uid: str) -> bool:
    return tracker_uid in owner_uids(meta)


def is_adopted(meta: Meta, tracker_uid: str) -> bool:
    return meta.annotations.get(ADOPTED_PREFIX + tracker_uid) == meta.uid


def by_tracker(meta: Meta) -> set[str]:
    """An index: the UIDs of the trackers that own or have adopted the object."""
    if is_canary(meta):
        return set()  # The garbage collector deletes it after its tracker.
    marks = (
        key.removeprefix(ADOPTED_PREFIX)
        for key, value in meta.annotations.items()
        if key.startswith(ADOPTED_PREFIX) and value == meta.uid
    )
    return {*marks, *(owner.uid for owner in references(meta, is_tracker))}


def adopting(meta: Meta, tracker: Meta) -> Json:
    ours = OwnerReference(
        names.TRACKERS.api_version, names.TRACKERS.kind, tracker.name, tracker.uid
    )
    return {
        "metadata": {
            "ownerReferences": msgspec.to_builtins([*references(meta), ours]),
            "annotations": {ADOPTED_PREFIX + tracker.uid: meta.uid},
        }
    }


def unmarking(tracker_uid: str) -> Json:
    return {"metadata": {"annotations": {ADOPTED_PREFIX + tracker_uid: None}}}


def disowning(meta: Meta, *tracker_uids: str) -> Json:
    others = references(meta, lambda owner: owner.uid not in tracker_uids)
    return {
        "metadata": {
            "ownerReferences": msgspec.to_builtins(others) or None,
            "annotations": {ADOPTED_PREFIX + uid: None for uid in tracker_uids},
        }
    }
