"""Reads the annotations that state an order. One that cannot be read is an error, never skipped."""

import re

from controller.kube.objects import Meta, ObjectRef

DEPENDS_ON = "config.kubernetes.io/depends-on"
SYNC_WAVE = "argocd.argoproj.io/sync-wave"

_WAVE = re.compile(r"[+-]?[0-9]{1,19}")
_DEPENDENCY = re.compile(r"([^/\s]*)/(?:namespaces/([^/\s]+)/)?([^/\s]+)/([^/]+)")
_QUOTED_CHARACTERS = 80
"""An annotation can be 256 KiB long, and the message goes into a status and an Event."""


class MalformedAnnotationError(ValueError):
    def __init__(self, ref: ObjectRef, annotation: str, text: str, expected: str) -> None:
        quoted = repr(text)
        if len(quoted) > _QUOTED_CHARACTERS:
            quoted = f"{quoted[:_QUOTED_CHARACTERS]}…"
        super().__init__(
            f"{ref} has a malformed annotation {annotation}: {quoted} is not {expected}. "
            "Correct or remove the annotation."
        )


def has_explicit_order(meta: Meta) -> bool:
    annotations = meta.annotations
    return DEPENDS_ON in annotations or SYNC_WAVE in annotations


def wave(ref: ObjectRef, meta: Meta) -> int:
    text = meta.annotations.get(SYNC_WAVE)
    if text is None:
        return 0
    if not _WAVE.fullmatch(text.strip()):
        raise MalformedAnnotationError(ref, SYNC_WAVE, text, "a whole number")
    return int(text.strip())


def dependencies(ref: ObjectRef, meta: Meta) -> list[ObjectRef]:
    """What the object depends on, which must therefore outlive it."""
    text = meta.annotations.get(DEPENDS_ON, "")
    if not text.strip():
        return []
    found = []
    for entry in map(str.strip, text.split(",")):
        if not (match := _DEPENDENCY.fullmatch(entry)):
            expected = "group/Kind/name or group/namespaces/namespace/Kind/name"
            raise MalformedAnnotationError(ref, DEPENDS_ON, entry, expected)
        group, namespace, kind, name = match.groups("")
        found.append(ObjectRef(group, kind, namespace, name))
    return found
