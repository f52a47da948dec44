"""Finds the fields that expressions read and that their kind's CRD does not have.

The API server prunes such a field, so it is never set, and `.?retian.orValue(false)` never fails.
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from controller.kube.objects import GroupKind, Json
from controller.policy.expressions.fields import Fields
from controller.policy.faults import PolicyError
from controller.policy.inventory import InventorySelection
from controller.policy.policy import Policy
from controller.policy.selection import KindRef, KindSelection
from controller.policy.shape import closest
from controller.policy.steps import Step
from controller.policy.tracker import Tracker

METADATA = (
    *("name", "namespace", "labels", "annotations", "finalizers", "ownerReferences"),
    *("uid", "resourceVersion", "generation", "generateName", "selfLink", "managedFields"),
    *("creationTimestamp", "deletionTimestamp", "deletionGracePeriodSeconds"),
)
_ANYTHING = {"x-kubernetes-preserve-unknown-fields": True}
_OF_EVERY_OBJECT = {
    "apiVersion": {},
    "kind": {},
    "metadata": {"properties": dict.fromkeys(METADATA, _ANYTHING)},
}


class _FieldsRead(NamedTuple):
    field: str
    paths: Fields
    kinds: Sequence[KindRef]
    """The object may be of any of these."""


def schemas_in(crd: Json, kind: GroupKind) -> Iterator[tuple[KindRef, Json]]:
    versions = crd["spec"].get("versions")
    for version in versions if isinstance(versions, list) else ():
        match version:
            case {"name": str(name), "schema": {"openAPIV3Schema": dict(schema)}}:
                yield KindRef(kind, name), schema


def unknown_fields(value: Policy | Tracker, schemas: Mapping[KindRef, Json]) -> list[PolicyError]:
    faults = []
    for field, paths, kinds in _readings(value):
        if not kinds or not all(kind in schemas for kind in kinds):
            continue
        for path in sorted(paths):
            causes = [_why_unknown(path, schemas[kind], kind) for kind in kinds]
            if all(causes):
                faults.append((field, causes[0]))
    return [PolicyError(*each) for each in dict.fromkeys(faults)]


def _why_unknown(path: tuple[str, ...], schema: Any, kind: KindRef) -> str:
    for depth, name in enumerate(path):
        if not isinstance(schema, dict) or not isinstance(
            known := schema.get("properties", {}), dict
        ):
            break
        if not depth or schema.get("x-kubernetes-embedded-resource"):
            known = known | _OF_EVERY_OBJECT
        if name in known:
            schema = known[name]
        elif "additionalProperties" in schema:
            schema = schema["additionalProperties"]
        elif schema.get("x-kubernetes-preserve-unknown-fields"):
            break
        else:
            close = closest(name, map(str, known))
            hint = f"did you mean {close}?" if close else "the API server would never store it"
            where = ".".join(path[: depth + 1])
            return f"the CRD of {kind.kind.kind} has no such field as {where}; {hint}"
    return ""


def _readings(value: Policy | Tracker) -> Iterator[_FieldsRead]:
    if isinstance(value, Tracker):
        for selection in value.adopt:
            yield _FieldsRead(
                f"{selection.field}.where", selection.reads("object"), [selection.kind]
            )
        return
    parts = [value.when, value.expiry.after if value.expiry else None]
    parts += [value.account.name, value.account.namespace] if value.account else []
    parts += (
        p for guest in value.guests.values() for p in (guest.name, guest.namespace, guest.key)
    )
    parts += (step.when for step in value.steps)
    for part in filter(None, parts):
        yield _FieldsRead(part.field, part.reads("subject"), [value.subject])
    for referrer in value.referrers:
        if referrer.references:
            yield _FieldsRead(referrer.field, referrer.references.reads("object"), [referrer.kind])
    for step in value.steps:
        yield from _of_step(step, value.subject)


def _of_step(step: Step, subject: KindRef) -> Iterator[_FieldsRead]:
    for selection in step.selections:
        rest, where = selection.reads("subject"), selection.where
        if where:
            yield _FieldsRead(where.field, where.reads("subject"), [subject])
            rest -= where.reads("subject")
        yield _FieldsRead(selection.field, rest, [subject])
        if isinstance(selection, InventorySelection):
            yield _FieldsRead(
                selection.field, selection.source_fields, [selection.source or subject]
            )
        elif where:
            yield _FieldsRead(where.field, where.reads("object"), [selection.kind])
    if step.compiled:
        yield _FieldsRead(step.field, step.compiled.reads("subject"), [subject])
        if not step.inventories:
            kinds = [each.kind for each in step.selections if isinstance(each, KindSelection)]
            yield _FieldsRead(step.field, step.compiled.reads("object"), kinds)
