"""Kubernetes makes a namespace's `default` ServiceAccount at once, so a restore cannot create it.
The saved settings are added to the new one instead. No I/O."""

from controller.graph.kinds import DEFAULT_ACCOUNT
from controller.kube.objects import SERVICE_ACCOUNT, Json
from controller.ops.restore.model import Entry

_AUTOMOUNT = "automountServiceAccountToken"


def is_default_account(entry: Entry) -> bool:
    return (entry.ref.group_kind, entry.ref.name) == (SERVICE_ACCOUNT, DEFAULT_ACCOUNT)


def missing_settings(saved: Json, live: Json) -> Json:
    """A merge patch with what the live account lacks. A value that it has already stays."""
    patch: Json = {}
    if _AUTOMOUNT in saved and _AUTOMOUNT not in live:
        patch[_AUTOMOUNT] = saved[_AUTOMOUNT]
    for field in ("imagePullSecrets", "secrets"):
        present = live.get(field) or []
        if missing := [each for each in saved.get(field) or () if each not in present]:
            patch[field] = present + missing
    for field in ("labels", "annotations"):
        marks, known = saved["metadata"].get(field) or {}, live["metadata"].get(field) or {}
        if added := {key: value for key, value in marks.items() if key not in known}:
            patch.setdefault("metadata", {})[field] = added
    return patch
