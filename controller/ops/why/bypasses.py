"""The bypasses that `fix` has made and not taken back, as when it was killed.

The write that makes a bypass also annotates the bypassed object with the patch that ends it, and
that patch removes the annotation. So the cluster itself always says what is left to take back.
"""

import zlib
from contextlib import suppress
from typing import Literal, NamedTuple

import msgspec
from msgspec.structs import replace

from controller.graph.objects import ObjectGraph
from controller.kube.item import Item
from controller.kube.objects import CRD, Json, Key, Resource
from controller.kube.resources import ADMISSION_POLICIES
from controller.ops.phrases import command
from controller.ops.why.admission_rules import CONFIGURATIONS
from controller.ops.why.remedies import Impact, PatchObject
from controller.policy.changes import pointer

_PREFIX = "bypass.teardown.dev/"


class _Annotation(msgspec.Struct):
    resource: str
    key: Key
    """With `resource`, the stuck object that the bypass was made for."""
    summary: str
    type: Literal["json", "merge", "strategic"]
    patch: Json | list[Json]


class Bypass(NamedTuple):
    made_for: tuple[str, Key]
    undo: PatchObject
    annotation: str

    def __str__(self) -> str:
        return (
            f"`teardown fix` has yet to {self.undo.summary}. To finish, run "
            f"{command('teardown fix', *self.made_for)}; if that has been done by hand, remove "
            f"the annotation {self.annotation}."
        )


def annotated(remedy: PatchObject, resource: Resource, key: Key) -> PatchObject:
    """The same change, made for this stuck object, with the annotation if it is a bypass."""
    if not (undo := remedy.undo):
        return remedy
    name = f"{_PREFIX}{zlib.crc32(undo.summary.encode()):08x}"
    value = _Annotation(str(resource), key, undo.summary, undo.type, undo.body)
    marked = _annotating(remedy, name, msgspec.json.encode(value).decode())
    return replace(marked, undo=_annotating(undo, name, None))


def bypasses_left(graph: ObjectGraph) -> list[Bypass]:
    kinds = (*CONFIGURATIONS, ADMISSION_POLICIES.group_kind, CRD)
    return [each for kind in kinds for item in graph.objects(kind) for each in _bypasses_of(item)]


def _bypasses_of(item: Item) -> list[Bypass]:
    found = []
    for name, text in sorted(item.meta.annotations.items()):
        with suppress(msgspec.DecodeError):
            if name.startswith(_PREFIX):
                left = msgspec.json.decode(text, type=_Annotation)
                undo = PatchObject(
                    item, Impact.HARMLESS, left.summary, body=left.patch, type=left.type
                )
                found.append(Bypass((left.resource, left.key), _annotating(undo, name, None), name))
    return found


def _annotating(patch: PatchObject, name: str, value: str | None) -> PatchObject:
    if isinstance(patch.body, dict):
        return replace(patch, body=patch.body | {"metadata": {"annotations": {name: value}}})
    path = pointer.spell(("metadata", "annotations", name))
    operation = {"op": "add", "value": value} if value else {"op": "remove"}
    return replace(patch, body=[*patch.body, operation | {"path": path}])
