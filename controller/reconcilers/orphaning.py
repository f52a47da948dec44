"""What the controller remembers for `onOrphan: Deny`. manifests/orphan.yaml does the refusing."""

import time
from collections import Counter

from controller.kube.objects import Meta

# Enough for any run of edits by a person, and too few to load the API server.
_RELABELS, _PER_SECONDS = 5, 60.0


class OrphanedSubjects:
    """The subjects of one policy whose deletion orphans their dependents.

    Only the `orphan` finalizer says so, and the garbage collector removes that within milliseconds.
    So it has to be noted from each watch event, long before the subject is reconciled.
    """

    def __init__(self, finalizer: str) -> None:
        self._finalizer = finalizer
        self._uids: set[str] = set()

    def observe(self, old: Meta | None, new: Meta | None) -> None:
        is_held = new and new.terminating and self._finalizer in new.finalizers
        if old and not (new and is_held and new.uid == old.uid):
            self._uids.discard(old.uid)
        if new and is_held and any(e and e.uid == new.uid and _orphans(e) for e in (old, new)):
            self._uids.add(new.uid)

    def __contains__(self, subject: Meta) -> bool:
        return subject.uid in self._uids or _orphans(subject)


def _orphans(subject: Meta) -> bool:
    return subject.terminating and "orphan" in subject.finalizers


class RelabelLimit:
    """An operator that dictates an object's labels undoes each change of ours at once. Without a
    limit, the two would write the object as fast as they could, for ever."""

    def __init__(self) -> None:
        self._counts = Counter[str]()
        self._since = time.monotonic()

    def allows(self, subject: Meta) -> bool:
        """Counts one write."""
        if (now := time.monotonic()) - self._since > _PER_SECONDS:
            self._counts, self._since = Counter(), now
        self._counts[subject.uid] += 1
        return self._counts[subject.uid] <= _RELABELS
