"""The marks that keep an object from being deleted. `spare.py` says what has to stay with it."""

import re
from collections.abc import Mapping

from controller.graph.locks import why_locked
from controller.kube.objects import NAMESPACE, PRIORITY_CLASS, GroupKind, Meta, ObjectRef

_OUR_MARK = "teardown.dev/keep"
_MARKS = {
    _OUR_MARK: "true",
    "helm.sh/resource-policy": "keep",
    "cli-utils.sigs.k8s.io/on-remove": "keep",
    "client.lifecycle.config.k8s.io/deletion": "detach",
    "kustomize.toolkit.fluxcd.io/prune": "disabled",
    "kapp.k14s.io/delete-strategy": "orphan",
}
_ARGO_OPTIONS = "argocd.argoproj.io/sync-options"
_ARGO_KEEP = "Delete=false"
# The NamespaceLifecycle admission plugin and the PriorityClass registry refuse these DELETEs with
# a 403, whatever the caller's rights.
UNDELETABLE = frozenset(
    {
        ObjectRef(*NAMESPACE, "", "default"),
        ObjectRef(*NAMESPACE, "", "kube-public"),
        ObjectRef(*NAMESPACE, "", "kube-system"),
        ObjectRef(*PRIORITY_CLASS, "", "system-cluster-critical"),
        ObjectRef(*PRIORITY_CLASS, "", "system-node-critical"),
    }
)


def keep_mark(meta: Meta, kind: GroupKind) -> str | None:
    """The annotation or label that spares an object, as `key: value`, or else its lock.

    Case and surrounding spaces are ignored: whoever wrote `Keep` meant to keep it.
    """
    if meta.raw_labels and (lock := why_locked(meta, kind)):
        return lock
    return mark_of_a_tool(meta)


def mark_patterns() -> dict[str, str]:
    """What `mark_of_a_tool` accepts, for an admission rule: a regular expression for each key."""
    patterns = {key: rf"(?i)^\s*{re.escape(value)}\s*$" for key, value in _MARKS.items()}
    return patterns | {_ARGO_OPTIONS: rf"(?i)(^|,)\s*{_ARGO_KEEP}\s*(,|$)"}


def has_our_mark(meta: Meta) -> bool:
    return any(_says(marks, _OUR_MARK) for marks in (meta.annotations, meta.labels))


def _says(marks: Mapping[str, str], key: str) -> bool:
    return marks.get(key, "").strip().lower() == _MARKS[key]


def mark_of_a_tool(meta: Meta) -> str | None:
    """A keep mark other than a lock."""
    for marks in (meta.raw_annotations, meta.raw_labels):
        if not marks:
            continue
        for key, value in _MARKS.items():
            if key in marks and _says(marks, key):
                return f"{key}: {value}"
        if (options := marks.get(_ARGO_OPTIONS)) and any(
            option.strip().lower() == _ARGO_KEEP.lower() for option in options.split(",")
        ):
            return f"{_ARGO_OPTIONS}: {_ARGO_KEEP}"
    return None
