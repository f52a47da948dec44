"""The labels and annotations of `teardown protect`. manifests/protect.yaml reads the same ones.

A protected object has a label. Its holders are the objects whose deletion would delete it: its
Namespace, its CRD, its owners, and theirs in turn. Each holder has another label, and an annotation
for every protected object below it, so that lifting one lock leaves the others in place.
"""

import hashlib
from collections.abc import Collection, Mapping
from typing import NamedTuple, Self

from controller.kube.objects import Json, Key, Meta, Resource

PROTECTED = "teardown.dev/protected"
REASON = "teardown.dev/protected-reason"
HOLDS_PROTECTED = "teardown.dev/holds-protected"
_LOCK_PREFIX = "lock.teardown.dev/"

MAX_REASON = 200
MAX_LOCKS = 1000
"""On one holder. The server allows an object 256 KiB of annotations in all."""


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
    return meta.labels.get(PROTECTED) == "true"


def is_holder(meta: Meta) -> bool:
    return meta.labels.get(HOLDS_PROTECTED) == "true"


def recorded_on(holder: Meta) -> dict[str, Lock]:
    """The locks in a holder's annotations, by key. A malformed one names no existing object."""
    return {
        key: Lock(*[*value.split("/", 3), "", ""][:4])
        for key, value in sorted(holder.annotations.items())
        if key.startswith(_LOCK_PREFIX)
    }


def why_locked(meta: Meta) -> str | None:
    """Completes a sentence about an object whose DELETE the rule refuses: "ConfigMap a is …"."""
    if is_protected(meta):
        return f"protected{_in_brackets(meta.annotations.get(REASON, ''))}"
    if not is_holder(meta):
        return None
    if not (below := list(recorded_on(meta).values())):
        return f"labelled {HOLDS_PROTECTED}"
    more = f" and {len(below) - 1:,} more" if len(below) > 1 else ""
    return f"locked for the protected {below[0]}{_in_brackets(below[0].reason)}{more}"


def protecting(meta: Meta, reason: str) -> Json | None:
    return _patch(meta, {PROTECTED: "true"}, {REASON: reason or None})


def unprotecting(meta: Meta) -> Json | None:
    return _patch(meta, {PROTECTED: None}, {REASON: None})


def recording(holder: Meta, locks: Collection[Lock]) -> Json | None:
    annotations = {lock.annotation: "/".join(lock) for lock in locks}
    return _patch(holder, {HOLDS_PROTECTED: "true"}, annotations)


def erasing(holder: Meta, keys: Collection[str]) -> Json | None:
    """Removes these locks from a holder, and with the last of them its label."""
    labels = {} if recorded_on(holder).keys() - keys else {HOLDS_PROTECTED: None}
    return _patch(holder, labels, dict.fromkeys(keys))


def clearing(meta: Meta) -> Json | None:
    """Removes every label and annotation that is defined here."""
    labels = dict.fromkeys((PROTECTED, HOLDS_PROTECTED))
    return _patch(meta, labels, dict.fromkeys((REASON, *recorded_on(meta))))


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
