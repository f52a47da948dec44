"""Whether a kind has a place for `statusCondition`, told before anything is written to it."""

import time
from dataclasses import dataclass, field
from weakref import WeakKeyDictionary

from controller.api.openapi import KEEP_UNKNOWN
from controller.graph.kinds import is_builtin
from controller.kube.client import Client, Query
from controller.kube.errors import KubeError
from controller.kube.objects import Json, Resource
from controller.kube.resources import CRDS
from controller.policy.policy import Policy
from controller.reconcilers.registry import PolicyEntry

FIELDS = frozenset(
    {"type", "status", "reason", "message", "observedGeneration", "lastTransitionTime"}
)
_NOTE = "statusCondition"
# An upgrade may change the schema, but a CRD can be a megabyte, so it is not read for each subject.
_TRUSTED_SECONDS = 60.0


@dataclass
class ConditionPlace:
    resource: Resource
    fields: frozenset[str] | None = None
    """Those of a condition that the server keeps, as far as is known. None before a look."""
    pruned: set[str] = field(default_factory=set)
    """Those that a write has shown it to drop as well."""
    expires: float = 0.0

    @property
    def kept(self) -> frozenset[str]:
        return (self.fields or frozenset()) - self.pruned

    @property
    def exists(self) -> bool:
        return {"type", "status"} <= self.kept


_places: WeakKeyDictionary[Policy, ConditionPlace] = WeakKeyDictionary()


async def find_place(
    client: Client, entry: PolicyEntry, resource: Resource
) -> ConditionPlace | None:
    """None if the policy wants no condition, or there is no place for it, or that cannot be told.

    It never raises for the server's sake: the policy gets a note instead.
    """
    policy = entry.policy
    if not policy or not policy.spec.status_condition or policy.audits:
        return None
    place = _places.get(policy)
    if not place or place.resource != resource:
        place = _places[policy] = ConditionPlace(resource)
    if time.monotonic() >= place.expires:
        try:
            fields = await _declared(client, resource)
        except KubeError as error:
            note(entry, f"cannot be written: {error}")
            return None
        if fields != place.fields:
            place.fields, place.pruned = fields, set()
        place.expires = time.monotonic() + _TRUSTED_SECONDS
    if not place.exists and entry.policy is policy:
        note_absence(entry, resource)
    return place if place.exists else None


def note(entry: PolicyEntry, trouble: str | None) -> None:
    entry.note(_NOTE, trouble and f"spec.statusCondition {trouble}")


def note_absence(entry: PolicyEntry, resource: Resource) -> None:
    note(entry, f"has no effect: {resource.kind} has no status.conditions")


async def _declared(client: Client, resource: Resource) -> frozenset[str]:
    if not is_builtin(resource.group):
        for crd in await client.list_documents(Query(CRDS, name=str(resource))):
            for version in crd["spec"]["versions"]:
                if version["name"] == resource.version:
                    return condition_fields(version["schema"]["openAPIV3Schema"])
    # Compiled into a server, which drops what it does not know and leaves nothing behind.
    return FIELDS if "status" in resource.subresources else frozenset()


def condition_fields(schema: Json) -> frozenset[str]:
    """The fields of an entry of `status.conditions` that a CRD's schema lets through."""
    for name, kind in (("status", "object"), ("conditions", "array")):
        below = schema.get("properties", {}).get(name, schema.get("additionalProperties"))
        if not isinstance(below, dict):
            return FIELDS if schema.get(KEEP_UNKNOWN) else frozenset()
        if below.get("type", kind) != kind:
            return frozenset()
        schema = below
    entry = schema.get("items", schema)
    if entry.get("type", "object") != "object":
        return frozenset()
    if entry.get(KEEP_UNKNOWN) or schema.get(KEEP_UNKNOWN):
        return FIELDS
    if entry.get("additionalProperties"):
        return FIELDS - {"observedGeneration"}  # A map of strings has no room for a number.
    return FIELDS.intersection(entry.get("properties", ()))
