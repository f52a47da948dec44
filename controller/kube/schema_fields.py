"""Which fields the objects of a custom kind can have. The server drops any that its CRD lacks."""

import msgspec

from controller.kube.objects import Json


class Fields(msgspec.Struct, array_like=True, frozen=True, eq=False):
    """The fields of a map. A list counts as its entries. Numbers and booleans are left out."""

    strings: frozenset[str] = frozenset()
    maps: dict[str, "Fields"] = {}
    is_open: bool = False
    """Whether it can have any other field too."""


ANY_FIELDS = Fields(is_open=True)


def fields_of(crd: Json, version: str) -> Fields:
    spec = crd["spec"]
    served: Json = next((each for each in spec["versions"] if each["name"] == version), {})
    schema = served.get("schema", {}).get("openAPIV3Schema")
    # Only a CRD that was created as v1beta1 can have this setting, which OpenAPI v3 does not show.
    return _fields(schema) if schema and not spec.get("preserveUnknownFields") else ANY_FIELDS


def _fields(schema: Json) -> Fields:
    strings, maps = set(), {}
    for name, each in schema.get("properties", {}).items():
        while each.get("type") == "array" and not _is_open(each):
            each = each.get("items", {})
        kind = each.get("type")
        if kind not in ("object", "integer", "number", "boolean"):
            strings.add(name)
        if kind == "object" or _is_open(each):
            maps[name] = _fields(each)
    return Fields(frozenset(strings), maps, _is_open(schema))


def _is_open(schema: Json) -> bool:
    return bool(
        "additionalProperties" in schema
        or schema.get("x-kubernetes-preserve-unknown-fields")
        or schema.get("x-kubernetes-embedded-resource")
    )
