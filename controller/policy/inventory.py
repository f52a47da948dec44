"""Inventories: a list of objects that some object keeps, read into entries that can be pinned."""

import base64
import hashlib
import lzma
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import msgspec

from controller.api import policy as api
from controller.kube.objects import GroupKind, Json, Key, Resource
from controller.policy.changes import pointer
from controller.policy.expressions import formats
from controller.policy.expressions.expression import Expression, type_name
from controller.policy.expressions.fields import Fields
from controller.policy.faults import ExpressionError, PolicyError
from controller.policy.search import Search
from controller.policy.selection import KindRef, Scope, optional_template, optional_test

MAX_ENTRIES = 50_000
MAX_PINNED_BYTES = 1_200_000
"""For all of one record's inventories, packed. etcd refuses an object above 1.5 MiB."""
# The longest name, at four bytes a character and in base64, leaves an entry under 7,000 bytes.
_SURELY_FITTING_ENTRIES = MAX_PINNED_BYTES // 7_000
_CORE_VERSION = re.compile(r"v[0-9][a-z0-9]*")

Entries = dict[KindRef, frozenset[Key]]


class InventorySelection:
    def __init__(self, spec: api.Selection, inventory: api.Inventory, field: str) -> None:
        if msgspec.structs.replace(spec, inventory=None, where=None) != api.Selection():
            raise PolicyError(field, "only `where` can stand beside `inventory`")
        self.spec, self.field = spec, f"{field}.inventory"
        self.digest = hashlib.sha256(msgspec.json.encode(inventory)).hexdigest()[:16]
        """Equal for equal definitions, so that steps which share an inventory pin it once."""
        source = inventory.source
        self.source = KindRef.of(source.api_version, source.kind) if source else None
        self.optional = bool(source and source.optional)
        self.source_namespace = optional_template(
            source.namespace if source else None, f"{self.field}.from.namespace", formats.namespace
        )
        self.source_name = optional_template(
            source.name if source else None, f"{self.field}.from.name", formats.object_name
        )
        self._entries = Expression(
            inventory.entries, f"{self.field}.entries", ("subject", "object")
        )
        self._entry = inventory.entry and Expression(
            inventory.entry, f"{self.field}.entry", ("subject", "object", "item")
        )
        self.where = optional_test(spec.where, f"{field}.where", ("subject", "object"))

    def reads(self, variable: str) -> Fields:
        """For `object`, what is read of a target, not of the source."""
        parts: list[Any] = [self.where]
        if variable != "object":
            parts += [self.source_namespace, self.source_name, self._entries, self._entry]
        return frozenset().union(*(each.reads(variable) for each in parts if each))

    @property
    def source_fields(self) -> Fields:
        """What is read of the object that holds the list."""
        parts = (self._entries, self._entry)
        return frozenset().union(*(part.reads("object") for part in parts if part))

    def source_key(self, resource: Resource, scope: Scope) -> Key:
        field = f"{self.field}.from"
        namespace = (
            scope.namespace_from(self.source_namespace, field) if resource.namespaced else ""
        )
        own_name: str = scope.variables["subject"]["metadata"]["name"]
        return namespace, self.source_name.text(scope.variables) if self.source_name else own_name

    def items(self, source: Json, scope: Scope, *, may_be_emptied: bool = False) -> list[Any]:
        """Tools drop a list that has become empty, which `may_be_emptied` allows for."""
        variables = {**scope.variables, "object": source}
        read = [
            pointer.resolve(value, path)
            for name, value in variables.items()
            for path in self._entries.reads(name)
        ]
        try:
            items = self._entries.evaluate(variables)
            if not isinstance(items, list):
                raise self._entries.fault(f"the expression yields {type_name(items)}, not a list")
        except ExpressionError:
            if may_be_emptied and any(each is None or each is pointer.ABSENT for each in read):
                return []
            raise
        if len(items) > MAX_ENTRIES:
            raise self._entries.fault(
                f"the list has more than the limit of {MAX_ENTRIES:,} entries"
            )
        return items

    def entry(self, item: Any, position: int, source: Json, scope: Scope) -> tuple[KindRef, Key]:
        about = f"entry {position}"
        if self._entry:
            item = self._entry.evaluate({**scope.variables, "object": source, "item": item}, about)
        try:
            return _entry(item)
        except ValueError as error:
            raise (self._entry or self._entries).fault(f"{about} is unusable: {error}") from None

    def search(self, resource: Resource, keys: frozenset[Key]) -> Search:
        if not resource.namespaced:
            # Some tools give every entry the namespace that they deploy to.
            keys = frozenset(("", name) for _, name in keys)
        elif unplaced := sorted(name for namespace, name in keys if not namespace):
            raise ExpressionError(
                self.field,
                f"the entry for {resource.kind} {unplaced[0]} has no namespace, and needs one",
            )
        return Search(resource, self.where, keys=keys)


def _entry(item: Any) -> tuple[KindRef, Key]:
    if not isinstance(item, dict):
        raise ValueError(f"it is {type_name(item)}, not a map")
    text = {}
    for field in ("group", "apiVersion", "kind", "namespace", "name"):
        text[field] = "" if item.get(field) is None else item[field]
        if not isinstance(text[field], str):
            raise ValueError(f"its {field} is {type_name(item[field])}, not a string")
    for field in ("kind", "name"):
        if not text[field]:
            raise ValueError(f"it has no {field}")
    if fault := formats.object_name(text["name"]):
        raise ValueError(fault)
    if text["namespace"] and (fault := formats.namespace(text["namespace"])):
        raise ValueError(fault)
    kind = KindRef(GroupKind(text["group"], text["kind"]))
    if text["apiVersion"]:
        kind = KindRef.of(text["apiVersion"], text["kind"])
        # A bare group would otherwise be read as a version of the core group.
        if not kind.version or not (kind.kind.group or _CORE_VERSION.fullmatch(kind.version)):
            raise ValueError("its apiVersion is not group/version, or a version such as v1")
        if text["group"] not in ("", kind.kind.group):
            raise ValueError("its group and apiVersion disagree")
    # A malformed group or kind would pass for one that is not served, and so for nothing to do.
    if kind.kind.group and formats.subdomain(kind.kind.group):
        raise ValueError("its group is not the name of an API group")
    if formats.namespace(text["kind"].lower()):
        raise ValueError("its kind is not the name of a kind")
    return kind, (text["namespace"], text["name"])


def collect(pairs: Iterable[tuple[KindRef, Key]]) -> Entries:
    entries: defaultdict[KindRef, set[Key]] = defaultdict(set)
    for kind, key in pairs:
        entries[kind].add(key)
    return {kind: frozenset(keys) for kind, keys in entries.items()}


def union(first: Entries, second: Entries) -> Entries:
    none: frozenset[Key] = frozenset()
    return {kind: first.get(kind, none) | second.get(kind, none) for kind in first | second}


def pack(entries: Entries) -> str:
    """Base64 of XZ-compressed JSON: `[[group, kind, version, {namespace: [name]}]]`."""
    rows = []
    for kind, keys in sorted(entries.items()):
        names = defaultdict(list)
        for namespace, name in sorted(keys):
            names[namespace].append(name)
        rows.append([*kind.kind, kind.version, names])
    # A higher preset needs a hundred megabytes, and gains little on names.
    return base64.b64encode(lzma.compress(msgspec.json.encode(rows), preset=1)).decode()


class PackedInventories:
    """Compresses each inventory once, however often the record is written."""

    __slots__ = ("_packed",)

    def __init__(self) -> None:
        self._packed: dict[str, tuple[Entries, str]] = {}

    def of(self, inventories: Mapping[str, Entries]) -> dict[str, str]:
        for digest, entries in inventories.items():
            if digest not in self._packed or self._packed[digest][0] is not entries:
                self._packed[digest] = entries, pack(entries)
        return {digest: self._packed[digest][1] for digest in inventories}


def is_small(inventories: Sequence[Entries]) -> bool:
    """Whether they fit in a record, as far as can be told without packing them."""
    count = sum(len(keys) for entries in inventories for keys in entries.values())
    return count + len(inventories) <= _SURELY_FITTING_ENTRIES


def fits(inventories: Sequence[Entries]) -> bool:
    return sum(len(pack(entries)) for entries in inventories) <= MAX_PINNED_BYTES


def unpack(packed: str) -> Entries:
    rows = msgspec.json.decode(
        lzma.decompress(base64.b64decode(packed)),
        type=list[tuple[str, str, str, dict[str, list[str]]]],
    )
    return collect(
        (KindRef(GroupKind(group, kind), version), (namespace, name))
        for group, kind, version, by_namespace in rows
        for namespace, names in by_namespace.items()
        for name in names
    )
