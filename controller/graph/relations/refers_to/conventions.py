"""What a custom resource refers to, judged by the names of its fields.

No schema says which fields are references, but Kubernetes' API conventions are widely followed: a
field is named after the kind, as in `secretName` and `issuerRef`, or it says `{kind, name}`.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, NamedTuple

from controller.graph.edges import Confidence
from controller.graph.kinds import is_builtin
from controller.kube.objects import (
    CLAIM,
    CONFIG_MAP,
    SECRET,
    SERVICE,
    SERVICE_ACCOUNT,
    GroupKind,
    Json,
    Meta,
    ObjectRef,
    Resource,
    is_path_segment,
)
from controller.kube.schema_fields import Fields

_GATEWAY_API = "gateway.networking.k8s.io"

# The stems that are not the name of their kind, by the referrer's API group. "" stands for any.
_STEMS = {
    ("", "backend"): SERVICE,
    ("", "claim"): CLAIM,
    ("", "pvc"): CLAIM,
    (_GATEWAY_API, "certificate"): SECRET,
    (_GATEWAY_API, "parent"): GroupKind(_GATEWAY_API, "Gateway"),
    ("argoproj.io", "project"): GroupKind("argoproj.io", "AppProject"),
}
# The fields that name what the operator writes, and writes again, by the referrer's API group.
_OUTPUTS = {
    ("", "writeConnectionSecretToRef"),
    ("cert-manager.io", "spec.secretName"),
    ("cert-manager.io", "privateKeySecretRef"),
}
# Under these, an object is listed, matched or patched, and not needed.
_NOT_NEEDS = frozenset(
    {
        *("exclude", "ignoreDifferences", "inventory", "match", "orphanedResources", "patches"),
        *("resources", "subjects"),
    }
)
_NOT_SPEC = frozenset({"metadata", "status"})
# A field that is named after one of these kinds is hardly ever anything but a reference to it.
_USED_BY_NAME = {SECRET, CONFIG_MAP, CLAIM, SERVICE, SERVICE_ACCOUNT}

_SUFFIX = re.compile(r"(?:Key)?(?:Ref|Reference)s?$|KeySelector$|Names?$")
_WORD_START = re.compile(r"^|(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])")
_CONFIDENTIAL = re.compile("secret|credential|password|token", re.IGNORECASE)


class NeededObject(NamedTuple):
    target: ObjectRef
    """It need not exist. A namespaced one has no namespace if the referrer does not say which."""
    how: str
    confidence: Confidence = "Proven"
    is_output: bool = False
    """The referrer does not need the target, but has its operator make it."""


class Referable(NamedTuple):
    """The kinds that the objects of some kind are able to refer to. None stands for every kind."""

    in_own_namespace: set[GroupKind | None]
    anywhere: set[GroupKind | None]


class _Meaning(NamedTuple):
    resource: Resource
    confidence: Confidence


def _has_completed(status: Any) -> bool:
    """As a backup has. `Succeeded` will not do, since OLM says that of a running operator."""
    return isinstance(status, dict) and (
        bool(status.get("completionTime")) or status.get("phase") in ("Completed", "completed")
    )


def _namespace_beside(key: str) -> str:
    return f"{_SUFFIX.sub('', key)}Namespace"


class ServedKinds:
    """A cluster's kinds, by their names in lower case."""

    def __init__(self, resources: Iterable[Resource]) -> None:
        self.by_name: defaultdict[str, list[Resource]] = defaultdict(list)
        for resource in resources:
            self.by_name[resource.kind.lower()].append(resource)
        self._words = {*self.by_name, *(stem for _, stem in _STEMS)}
        self._checked: set[str] = set()
        self._naming_a_kind: set[str] = set()

    def may_be_named_by(self, key: str) -> bool:
        """A quick test that most fields fail, whatever kind they are in."""
        if key not in self._checked:
            forms = (form for word in _endings(key) for form in (word, word.removesuffix("s")))
            if not self._words.isdisjoint(forms):
                self._naming_a_kind.add(key)
            self._checked.add(key)
        return key in self._naming_a_kind

    def naming_a_kind(self, keys: frozenset[str]) -> frozenset[str]:
        """Those that pass `may_be_named_by`. A cluster's schemas repeat most of their fields."""
        for key in keys - self._checked:
            self.may_be_named_by(key)
        return keys & self._naming_a_kind


def _endings(key: str) -> list[str]:
    """The stem of a field's name from each of its words on, the longest first."""
    stem = _SUFFIX.sub("", key)
    return [stem[start.start() :].lower() for start in _WORD_START.finditer(stem)]


@dataclass(frozen=True)
class CustomNeeds:
    """The extractor for one custom kind. It never raises, whatever shape an object has."""

    kind: GroupKind
    served: ServedKinds
    _meanings: dict[tuple[str, bool], _Meaning | None] = field(default_factory=dict, compare=False)

    def __call__(self, document: Json, meta: Meta, /) -> tuple[NeededObject, ...] | None:
        if _has_completed(document.get("status")):
            return None
        found: list[NeededObject] = []
        pending = [(k, k, v) for k, v in document.items() if k not in _NOT_SPEC]
        for path, key, value in pending:
            if key in _NOT_NEEDS:
                continue
            if isinstance(value, list):
                pending += ((path, key, each) for each in value)
                continue
            if isinstance(value, dict):
                is_manifest = "apiVersion" in value and "metadata" in value
                if is_manifest or value.get("optional") is True:
                    continue
                for name, each in value.items():
                    if isinstance(each, str):
                        if self.served.may_be_named_by(name):
                            found += self._needs(f"{path}.{name}", name, each, value, meta)
                    elif isinstance(each, dict | list):
                        pending.append((f"{path}.{name}", name, each))
            found += self._needs(path, key, value, {}, meta)
        return tuple(dict.fromkeys(found)) or None

    @lru_cache(4096)  # noqa: B019 - it is asked once for each kind that goes, in each run
    def referable(self, schema: Fields) -> Referable:
        """It covers all that the extractor can find in an object with this schema."""
        found = Referable(set(), set())
        pending = [("", schema)]
        for key, fields in pending:
            if fields.is_open:
                return Referable(set(), {None})
            names = fields.strings
            near = found.anywhere if "namespace" in names else found.in_own_namespace
            for name in self.served.naming_a_kind(names):
                if meaning := self._meaning(name, is_map=False):
                    kinds = found.anywhere if _namespace_beside(name) in names else near
                    kinds.add(meaning.resource.group_kind)
            if "name" in names:
                if meaning := self._meaning(key, is_map=True):
                    near.add(meaning.resource.group_kind)
                if "kind" in names:
                    near.add(None)
                if "key" in names:
                    near.add(SECRET)
            skipped = _NOT_NEEDS | _NOT_SPEC if fields is schema else _NOT_NEEDS
            pending += (each for each in fields.maps.items() if each[0] not in skipped)
        return found

    def _needs(
        self, path: str, key: str, value: Any, parent: Json, meta: Meta
    ) -> Iterator[NeededObject]:
        if isinstance(value, str):
            meaning, name = self._meaning(key, is_map=False), value
            namespace = parent.get(_namespace_beside(key)) or parent.get("namespace")
        elif isinstance(value, dict) and isinstance(name := value.get("name", 0), str):
            meaning, namespace = self._meaning_of_map(path, key, value), value.get("namespace")
        else:
            return
        if meaning and is_path_segment(name):
            resource, confidence = meaning
            place = namespace if namespace and isinstance(namespace, str) else meta.namespace
            target = resource.ref(place if resource.namespaced else "", name)
            is_output = any((g, f) in _OUTPUTS for g in ("", self.kind.group) for f in (key, path))
            yield NeededObject(target, path, confidence, is_output)

    def _meaning_of_map(self, path: str, key: str, value: Json) -> _Meaning | None:
        if (kind := value.get("kind")) and isinstance(kind, str):
            group = value.get("group", value.get("apiGroup"))
            if group is None and isinstance(version := value.get("apiVersion"), str):
                group = GroupKind.of(version, kind).group
            resource = self._served_as(kind.lower(), "" if group == "core" else group)
            return _Meaning(resource, "Proven") if resource else None
        if meaning := self._meaning(key, is_map=True):
            return meaning
        # This is the shape of a SecretKeySelector, but also that of a ConfigMapKeySelector.
        if value.keys() == {"name", "key"} and (secrets := self._served_as("secret", "")):
            return _Meaning(secrets, "Proven" if _CONFIDENTIAL.search(path) else "Likely")
        return None

    def _meaning(self, key: str, *, is_map: bool) -> _Meaning | None:
        if (key, is_map) not in self._meanings:
            self._meanings[key, is_map] = self._read_key(key, is_map)
        return self._meanings[key, is_map]

    def _read_key(self, key: str, is_map: bool) -> _Meaning | None:
        """The longest end of the stem that is a kind decides: `apiTokenSecretRef` is a Secret."""
        stem = _SUFFIX.sub("", key)
        is_ref, is_bare = "Ref" in key[len(stem) :], stem == key
        for word in _endings(key):
            for singular in (word, word.removesuffix("s")) if is_bare else (word,):
                known = _STEMS.get((self.kind.group, singular)) or _STEMS.get(("", singular))
                resource = (
                    self._served_as(known.kind.lower(), known.group)
                    if known
                    else self._served_as(singular, None)
                )
                if not resource:
                    continue
                is_own, kind = resource.group == self.kind.group, resource.group_kind
                if not is_bare:
                    is_proven = is_ref or is_own or kind in _USED_BY_NAME
                elif kind in (SECRET, CONFIG_MAP):
                    is_proven = True
                elif is_own or kind in _USED_BY_NAME:
                    # A list such as `volumes` usually defines its entries, and names no others.
                    is_proven = is_own and singular == word and (is_map or bool(known))
                else:
                    return None
                return _Meaning(resource, "Proven" if is_proven else "Likely")
        return None

    def _served_as(self, kind: str, group: object) -> Resource | None:
        """Without a group: the referrer's own, else a built-in one, else the only one."""
        found = self.served.by_name.get(kind, [])
        if group is not None:
            return next((each for each in found if each.group == group), None)
        own = [each for each in found if each.group == self.kind.group]
        best = own or [each for each in found if is_builtin(each.group)] or found
        return best[0] if len(best) == 1 else None
