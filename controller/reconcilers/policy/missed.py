"""Finds each matching object whose deletion the policy's finalizer did not hold.

Every one is counted. It is also torn down if it was created under this generation of the policy,
and the watch has shown all of its life. Of any other we cannot know that nobody released it.
"""

import time

import structlog

from controller.kube import decoding
from controller.kube.cluster import Cluster
from controller.kube.objects import Meta, is_later_version
from controller.kube.offloading import compute
from controller.policy.matching import match
from controller.reconcilers.registry import ActivePolicy, PolicyEntry
from controller.reconcilers.subject.reconciler import SubjectReconciler

log = structlog.get_logger()


def starts_unheld(entry: PolicyEntry, old: Meta | None, new: Meta | None) -> bool:
    """Whether this change is the start of a deletion that the policy's finalizer does not hold."""
    if (old and old.terminating) or (new and not new.terminating):
        return False
    return not ((old and entry.holds(old)) or (new and entry.finalizer in new.finalizers))


class SubjectLives:
    """Follows objects from their creation on."""

    def __init__(self, finalizer: str) -> None:
        self._finalizer = finalizer
        self._followed: dict[str, bool] = {}
        """By UID, whether each has been given the finalizer."""

    def follow(
        self, event: decoding.Event | None, old: Meta | None, new: Meta | None, created_after: str
    ) -> bool:
        """Whether every event of this object has been seen, and none of them was a release.

        A DELETE that has found no finalizer removes the object even if ours is added before that
        DELETE reaches storage. Such a finalizer has held nothing, so it does not count.
        """
        uid = (new or old or Meta()).uid
        had_finalizer = self._followed.pop(uid, None)
        if not event:
            return False  # A list has shown the change, so events may have been lost.
        if not new:
            return had_finalizer is not None and event.type == "DELETED"
        has_finalizer = self._finalizer in new.finalizers
        if event.type == "ADDED":
            if is_later_version(new.resource_version, created_after) and not has_finalizer:
                self._followed[uid] = False
            return False
        if had_finalizer is None or (had_finalizer and not has_finalizer):
            return False
        if not new.terminating:
            self._followed[uid] = has_finalizer
        return True


class MissedSubjects:
    """An instance follows the watch of one generation of one policy."""

    def __init__(
        self, home: Cluster, entry: PolicyEntry, active: ActivePolicy, subjects: SubjectReconciler
    ) -> None:
        self._home, self._entry, self._active = home, entry, active
        self._never_guarded = subjects.never_guarded
        self.tears_down = bool(active.policy.steps) and not active.policy.audits
        self._lives = SubjectLives(entry.finalizer)

    def changed(self, old: Meta | None, new: Meta | None) -> None:
        entry, active = self._entry, self._active
        subject, event = new or old, active.view.event
        never_guarded = self.tears_down and self._lives.follow(event, old, new, active.opened_at)
        if not starts_unheld(entry, old, new):
            return
        if active.policy is not entry.policy or entry.meta.terminating:
            return
        if subject and active.view.synced and active.policy.selector.matches(subject.labels):
            raw = bytes(event.object) if event and never_guarded else None
            # `when` may be slow to evaluate.
            self._home.spawn(self.note_if_governed(subject, old, raw, time.time()))

    async def note_if_governed(
        self, subject: Meta, living: Meta | None, raw: bytes | None, seen_at: float
    ) -> None:
        """`raw` is the event's object, if the subject is to be torn down."""
        entry, policy, resource = self._entry, self._active.policy, self._active.resource
        governs = (await compute(match, policy, resource, subject)).governs
        if governs and raw and living and living is not subject:
            # What matches only once it is terminating would never have been given the finalizer.
            governs = (await compute(match, policy, resource, living)).governs
        if not governs:
            return
        entry.metrics.missed += 1
        detail = "no step ran. To find what it left behind, run `teardown scan`"
        if raw and entry.policy is policy and entry.ours:
            self._never_guarded.add(entry, resource, decoding.document(raw), seen_at)
            entry.metrics.missed_with_record += 1
            detail = "it is torn down from its last state"
        log.warning(
            "teardown missed",
            subject=str(resource.ref(*subject.key)),
            uid=subject.uid,
            policy=entry.name,
            detail=f"The subject was deleted without the finalizer, so {detail}",
        )
