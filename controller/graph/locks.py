"""The labels and annotations of `teardown protect`. manifests/protect.yaml reads the same ones.

A protected object has a label. Its holders are the objects whose deletion would delete it: its
Namespace, its CRD, its owners, a volume's claim, and theirs in turn. Each holder has another label,
and an annotation for every protected object below it, so that lifting one lock leaves the others in
place.

Operators copy labels to the objects that they control, and must be able to replace those. So on an
object with a controller owner, either label counts in full only if an annotation with the object's
own UID confirms it. The UID is in the key, because a Deployment copies its annotations over those
of its ReplicaSets.
"""

import hashlib
from collections.abc import Collection, Mapping
from enum import IntEnum
from typing import NamedTuple, Self

from controller.graph.relations.ownership import controller_of
from controller.kube.objects import JOB, POD, REPLICA_SET, GroupKind, Json, Key, Meta, Resource

PROTECTED = "teardown.dev/protected"
REASON = "teardown.dev/protected-reason"
HOLDS_PROTECTED = "teardown.dev/holds-protected"
_LOCK_PREFIX = "lock.teardown.dev/"
_CONFIRMING_PREFIXES = {
    PROTECTED: "protected.teardown.dev/",
    HOLDS_PROTECTED: "holds-protected.teardown.dev/",
}
# A rollout, a scale-down or a history limit deletes these as a matter of course.
_REPLACED_KINDS = (POD, REPLICA_SET, JOB)

MAX_REASON = 200
MAX_LOCKS = 1000
"""On one holder. The server allows an object 256 KiB of annotations in all."""


class Refuses(IntEnum):
    """Which deletions of an object the admission rule refuses."""

    NOTHING = 0
    DIRECT_DELETE = 1
    """Not those of the garbage collector, and none in a terminating namespace."""
    EVERY_DELETE = 2


class Lock(NamedTuple):
    """Names a protected object. It has no UID, so it also fits an object that is created again."""

    resource: str
    namespace: str
    name: str
    reason: str = ""

    @classmethod
    def of(cls, resource: Resource, meta: Meta) -> Self:
        reason = " ".join(meta.annotations.get(REASON, "").split())[:MAX_REASON]
        return cls(str(resource), *meta.key, reason)

    @property
    def key(self) -> Key:
        return self.namespace, self.name

    @property
    def annotation(self) -> str:
        """The key under which a holder records this lock."""
        return _LOCK_PREFIX + hashlib.sha256("/".join(self[:3]).encode()).hexdigest()[:16]

    def __str__(self) -> str:
        return f"{self.resource} {'/'.join(filter(None, self.key))}"


def is_protected(meta: Meta) -> bool:
    """Whether it has the label. `refuses` says what that stops."""
    return meta.labels.get(PROTECTED) == "true"


def is_holder(meta: Meta) -> bool:
    return meta.labels.get(HOLDS_PROTECTED) == "true"


def is_confirmed(meta: Meta, label: str) -> bool:
    """Whether `teardown protect` put the label on this very object."""
    return _CONFIRMING_PREFIXES[label] + meta.uid in meta.annotations


def keys_on(resource: Resource, meta: Meta) -> set[str]:
    """The annotation keys of the object's own lock, and of the locks that it holds."""
    own = [Lock.of(resource, meta).annotation] if is_protected(meta) else []
    return {*own, *recorded_on(meta)}


def recorded_on(holder: Meta) -> dict[str, Lock]:
    """The locks in a holder's annotations, by key. A malformed one names no existing object."""
    return {
        key: Lock(*[*value.split("/", 3), "", ""][:4])
        for key, value in sorted(holder.annotations.items())
        if key.startswith(_LOCK_PREFIX)
    }


def refuses(
    meta: Meta,
    kind: GroupKind | None,
    namespace: Meta | None = None,
    labels: Collection[str] = (PROTECTED, HOLDS_PROTECTED),
) -> Refuses:
    """What these labels stop. An object of an unknown kind is taken not to be replaceable.

    Release 0.1.0 wrote no confirming annotation, so only `namespace` can confirm its locks.
    """
    if not (present := [label for label in labels if meta.labels.get(label) == "true"]):
        return Refuses.NOTHING
    if (
        not controller_of(meta)
        or any(is_confirmed(meta, label) for label in present)
        or (PROTECTED in present and kind and namespace and _records(namespace, meta, kind))
    ):
        return Refuses.EVERY_DELETE
    return Refuses.NOTHING if kind in _REPLACED_KINDS else Refuses.DIRECT_DELETE


def outlives_its_holders(meta: Meta) -> bool:
    """Whether the object is locked against the garbage collector and its Namespace too."""
    return refuses(meta, None) is Refuses.EVERY_DELETE


def _records(namespace: Meta, meta: Meta, kind: GroupKind) -> bool:
    """On other kinds, such a lock stops a direct DELETE anyway, and its holders stop the rest."""
    resource = f"{kind.kind.lower()}s.{kind.group}".removesuffix(".")
    return kind in _REPLACED_KINDS and Lock(resource, *meta.key).annotation in namespace.annotations


def why_locked(meta: Meta, kind: GroupKind, namespace: Meta | None = None) -> str | None:
    """Completes a sentence about an object whose DELETE the rule refuses: "ConfigMap a is …"."""
    if not meta.raw_labels:
        return None
    if refuses(meta, kind, namespace, (PROTECTED,)):
        return f"protected{_in_brackets(meta.annotations.get(REASON, ''))}"
    if not refuses(meta, kind, namespace, (HOLDS_PROTECTED,)):
        return None
    if not (below := list(recorded_on(meta).values())):
        return f"labelled {HOLDS_PROTECTED}"
    more = f" and {len(below) - 1:,} more" if len(below) > 1 else ""
    return f"locked for the protected {below[0]}{_in_brackets(below[0].reason)}{more}"


def protecting(meta: Meta, reason: str) -> Json | None:
    annotations = {REASON: reason or None, **_confirming(meta, PROTECTED)}
    return _patch(meta, {PROTECTED: "true"}, annotations)


def unprotecting(meta: Meta) -> Json | None:
    annotations = dict.fromkeys((REASON, *_confirmations(meta, PROTECTED)))
    return _patch(meta, {PROTECTED: None}, annotations)


def recording(holder: Meta, locks: Collection[Lock]) -> Json | None:
    annotations = {lock.annotation: "/".join(lock) for lock in locks}
    annotations |= _confirming(holder, HOLDS_PROTECTED)
    return _patch(holder, {HOLDS_PROTECTED: "true"}, annotations)


def erasing(holder: Meta, keys: Collection[str]) -> Json | None:
    """Removes these locks from a holder, and with the last of them its label."""
    if recorded_on(holder).keys() - keys:
        return _patch(holder, {}, dict.fromkeys(keys))
    annotations = dict.fromkeys((*keys, *_confirmations(holder, HOLDS_PROTECTED)))
    return _patch(holder, {HOLDS_PROTECTED: None}, annotations)


def clearing(meta: Meta) -> Json | None:
    """Removes every label and annotation that is defined here."""
    labels = PROTECTED, HOLDS_PROTECTED
    annotations = REASON, *recorded_on(meta), *_confirmations(meta, *labels)
    return _patch(meta, dict.fromkeys(labels), dict.fromkeys(annotations))


def _confirming(meta: Meta, label: str) -> dict[str, str]:
    return {_CONFIRMING_PREFIXES[label] + meta.uid: meta.uid}


def _confirmations(meta: Meta, *labels: str) -> list[str]:
    """The object's own, and those that were copied from another."""
    prefixes = tuple(_CONFIRMING_PREFIXES[label] for label in labels)
    return [key for key in meta.annotations if key.startswith(prefixes)]


def _patch(
    meta: Meta, labels: Mapping[str, str | None], annotations: Mapping[str, str | None]
) -> Json | None:
    """A merge patch of what differs, or None if nothing does."""
    changes = {
        "labels": {k: v for k, v in labels.items() if meta.labels.get(k) != v},
        "annotations": {k: v for k, v in annotations.items() if meta.annotations.get(k) != v},
    }
    return {"metadata": changes} if any(changes.values()) else None


def _in_brackets(reason: str) -> str:
    return f" ({reason[:MAX_REASON]})" if reason else ""
