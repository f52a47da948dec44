"""Finds the policies and trackers among a file's documents, and places each fault on its line."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from controller.api import names
from controller.api.tracker import TrackerSpec
from controller.kube.objects import CRD, GroupKind, Json
from controller.policy import tracker
from controller.policy.faults import Faults, PolicyError
from controller.policy.files import crd_fields, documents, known_kinds
from controller.policy.files.documents import YamlNode
from controller.policy.namesakes import namesake_warnings
from controller.policy.nulls import spec_as_written
from controller.policy.policy import Policy, decode_spec
from controller.policy.selection import KindRef
from controller.policy.shape import Shape, closest
from controller.policy.steps import Actions
from controller.policy.tracker import Tracker

_KINDS = (names.POLICIES.kind, names.TRACKERS.kind)
_API_VERSION = names.POLICIES.api_version
_TOP = ("apiVersion", "kind", "metadata", "spec", "status")
_IGNORED_NAMESPACE = {
    names.POLICIES.kind: "a TeardownPolicy is cluster-scoped, so this is ignored and the policy "
    "governs every namespace; remove it, and test subject.metadata.namespace in spec.subject.when",
    names.TRACKERS.kind: "a ResourceTracker is cluster-scoped, so this is ignored; remove it, and "
    "give the namespace in each selection and target",
}


class Finding(NamedTuple):
    file: str
    line: int
    """Zero if it is about the whole file."""
    field: str
    message: str
    severity: str = "error"

    def __str__(self) -> str:
        place = f"{self.file}:{self.line}" if self.line else self.file
        warning = "warning" if self.severity == "warning" else ""
        return ": ".join(filter(None, (place, warning, self.field, self.message)))


class FileEntry(NamedTuple):
    file: str
    node: YamlNode
    kind: str
    value: Policy | Tracker

    @property
    def line(self) -> int:
        return self.node.line

    def warning(self, fault: PolicyError) -> Finding:
        line = self.node.line_of(fault.field)
        return Finding(self.file, line, fault.field, fault.cause, "warning")


@dataclass
class Contents:
    """What some files hold. An entry is there only if it has no error."""

    actions: Actions[Any]
    entries: list[FileEntry] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)
    plurals: dict[GroupKind, str] = field(default_factory=dict)
    """Of the kinds whose CRDs are in the files."""
    namespaced: dict[GroupKind, bool] = field(default_factory=dict)
    """Likewise."""
    schemas: dict[KindRef, Json] = field(default_factory=dict)
    """Likewise, for each version."""
    others: int = 0

    @property
    def errors(self) -> list[Finding]:
        return [finding for finding in self.findings if finding.severity == "error"]

    @property
    def policies(self) -> list[Policy]:
        return [entry.value for entry in self.entries if isinstance(entry.value, Policy)]

    def add(self, file: str, content: bytes) -> None:
        try:
            parsed = documents.parse(content)
        except documents.UnreadableError as error:
            self.findings.append(Finding(file, error.line, "", str(error)))
            return
        found = [
            Finding(file, line, path, f"this key is already on line {first}; remove one of them")
            for line, path, first in parsed.duplicates
        ]
        for node in (item for document in parsed.documents for item in documents.objects(document)):
            found += self._read(file, node)
        self.findings += sorted(found, key=lambda each: each.line)

    def check_fields(self) -> None:
        """Call this after the last `add`, since any file may hold a CRD."""
        for entry in list(self.entries):
            if faults := crd_fields.unknown_fields(entry.value, self.schemas):
                self.findings += (entry.warning(each)._replace(severity="error") for each in faults)
                self.entries.remove(entry)

    def warn_of_near_misses(self) -> None:
        """Call this after the last `add`, since any file may hold a CRD."""
        for entry in self.entries:
            for kind, place in known_kinds.named_kinds(entry.value.spec, "spec"):
                if fault := known_kinds.near_miss(kind, place, self.plurals):
                    self.findings.append(entry.warning(fault))

    def warn_of_namesakes(self) -> None:
        """Call this after the last `add`, since a CRD says whether its kind is namespaced."""
        scopes = {kind: resource.namespaced for kind, resource in known_kinds.BUILT_IN.items()}
        scopes |= self.namespaced
        for entry in self.entries:
            if isinstance(entry.value, Policy):
                self.findings += map(entry.warning, namesake_warnings(entry.value, scopes.get))

    def _read(self, file: str, node: YamlNode) -> list[Finding]:
        document = node.data()
        if not (kind := _our_kind(document)):
            self.others += 1
            self._note_crd(document)
            return []
        model = self.actions.spec_type if kind == names.POLICIES.kind else TrackerSpec
        shape, faults = Shape(), Faults(_check_head(document, kind))
        spec = shape.check(spec_as_written(document, model) or {}, model, "spec")
        metadata = document.get("metadata")
        name = metadata.get("name") if isinstance(metadata, dict) else None
        if not name or not isinstance(name, str):
            faults.append(
                PolicyError("metadata.name", "this field is required, and must be a string")
            )
            name = "unnamed"
        elif twin := next(
            (e for e in self.entries if (e.kind, e.value.name) == (kind, name)), None
        ):
            faults.append(
                PolicyError("metadata.name", f"this name is taken by {twin.file}:{twin.line}")
            )
        compiling = Faults()
        value = compiling.attempt(self._compile, kind, {"metadata": {"name": name}, "spec": spec})
        named = known_kinds.named_kinds(Faults().attempt(decode_spec, spec, model), "spec")
        doubts = [doubt for pair in named for doubt in known_kinds.doubts(*pair)]
        compiling += [fault for fault, certain in doubts if certain]
        if isinstance(value, Policy):
            compiling += known_kinds.misplaced(value)
        faults += shape.faults
        faults += [fault for fault in compiling if not _follows_from(fault, shape.replaced)]
        if value and not faults:
            self.entries.append(FileEntry(file, node, kind, value))

        def placed(fault: PolicyError, severity: str) -> Finding:
            path = fault.field
            for meant, written in reversed(shape.misspelt.items()):
                path = written + path[len(meant) :] if _is_within(path, meant) else path
            return Finding(file, node.line_of(path), path, fault.cause, severity)

        warnings = [f for f, certain in doubts if not (certain or _follows_from(f, shape.replaced))]
        warnings += _nulls_in_merges(spec, "spec")
        if isinstance(metadata, dict) and metadata.get("namespace"):
            warnings.append(PolicyError("metadata.namespace", _IGNORED_NAMESPACE[kind]))
        return [*(placed(f, "error") for f in faults), *(placed(f, "warning") for f in warnings)]

    def _compile(self, kind: str, document: Json) -> Policy | Tracker:
        if kind == names.POLICIES.kind:
            return Policy.parse(document, self.actions)
        return tracker.parse(document)

    def _note_crd(self, document: Any) -> None:
        match document:
            case {
                "kind": CRD.kind,
                "spec": {"group": str(group), "names": {"kind": str(kind), "plural": str(plural)}},
            }:
                self.plurals[GroupKind(group, kind)] = plural
                self.namespaced[GroupKind(group, kind)] = document["spec"].get("scope") != "Cluster"
                self.schemas.update(crd_fields.schemas_in(document, GroupKind(group, kind)))


def _our_kind(document: Any) -> str | None:
    """Which of our kinds the document is meant to be, even with a misspelt kind or apiVersion."""
    if not isinstance(document, dict):
        return None
    kind, spec = str(document.get("kind") or ""), document.get("spec")
    if kind in _KINDS:
        return kind
    in_our_group = str(document.get("apiVersion")).partition("/")[0] == names.GROUP
    if kind != names.RECORDS.kind and in_our_group:
        return closest(kind, _KINDS) or names.POLICIES.kind
    if not kind and isinstance(spec, dict) and "subject" in spec:
        return names.POLICIES.kind
    return None


def _check_head(document: Json, kind: str) -> Iterator[PolicyError]:
    for key, wanted in (("apiVersion", _API_VERSION), ("kind", kind)):
        if document.get(key) != wanted:
            yield PolicyError(
                key, f"did you mean {wanted}?" if key in document else f"give {wanted}"
            )
    metadata = document.get("metadata")
    metadata = metadata if isinstance(metadata, dict) else {}
    for prefix, given, known in (
        ("", document, _TOP),
        ("metadata.", metadata, crd_fields.METADATA),
    ):
        for key in (key for key in given if key not in known):
            close = closest(key, known)
            hint = f"did you mean {close}?" if close else "is it indented as you meant?"
            yield PolicyError(prefix + key, f"no such field; {hint}")
    for part in ("labels", "annotations"):
        marks = metadata.get(part) or {}
        if not isinstance(marks, dict):
            yield PolicyError(f"metadata.{part}", "the value must be a map")
            continue
        for key in (key for key, value in marks.items() if not isinstance(value, str | None)):
            yield PolicyError(
                f"metadata.{part}.{key}", "the value must be a string; put it in quotes"
            )


def _nulls_in_merges(value: Any, field: str) -> Iterator[PolicyError]:
    if isinstance(value, list):
        for index, item in enumerate(value):
            yield from _nulls_in_merges(item, f"{field}[{index}]")
    elif isinstance(value, dict):
        for key, inner in value.items():
            if key == "merge" and inner:
                yield from _nulls(inner, f"{field}.{key}")
            else:
                yield from _nulls_in_merges(inner, f"{field}.{key}")


def _nulls(patch: Any, field: str) -> Iterator[PolicyError]:
    """Only in maps: within a list, a null removes no field."""
    if patch is None:
        yield PolicyError(
            field,
            "plain `kubectl apply` drops this null, and the field would stay; "
            "install it with `kubectl apply --server-side`",
        )
    elif isinstance(patch, dict):
        for key, inner in patch.items():
            yield from _nulls(inner, f"{field}.{key}")


def _is_within(path: str, outer: str) -> bool:
    return path == outer or path.startswith((f"{outer}.", f"{outer}["))


def _follows_from(fault: PolicyError, replaced: list[str]) -> bool:
    """Whether the fault may come from a placeholder that stands in for a value already reported."""
    return any(
        _is_within(place, fault.field) or _is_within(fault.field, place) for place in replaced
    )
