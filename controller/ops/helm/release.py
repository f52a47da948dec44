"""Decodes the record that Helm stores for one revision of a release. It does no I/O.

Anyone who can write to a namespace can write a record there, and a record holds the release's
values. So its size is bounded, the values are never decoded, and no error quotes any of it.
"""

import base64
import copy
import gzip
import re
import zlib
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import msgspec

from controller.graph.relations import mounts
from controller.graph.relations.helm import RESOURCE_POLICY
from controller.kube.objects import CRD, GroupKind, Json, Meta, is_path_segment
from controller.policy.files.documents import UnreadableError, parse

MAX_BYTES = 32 << 20
"""Of a decompressed record. A Secret holds 1 MiB, which real charts expand at most twentyfold."""

_GZIP_MAGIC = b"\x1f\x8b\x08"
_GZIP_FORMAT = 16 + zlib.MAX_WBITS
_DOCUMENT_START = re.compile(r"^---(?=\s|\Z)", re.MULTILINE)
_SUBCHART_SOURCE = re.compile(r"^# Source: [^/\n]+/charts/", re.MULTILINE)
_CRD_FILE = re.compile(r"crds/.*\.(?i:yaml|yml|json)")
# A record keeps the apiVersion that a chart had when it was installed. Its objects have moved on.
_MOVED_FROM_EXTENSIONS = {
    "DaemonSet": "apps",
    "Deployment": "apps",
    "Ingress": "networking.k8s.io",
    "NetworkPolicy": "networking.k8s.io",
    "ReplicaSet": "apps",
}


class DamagedRecordError(Exception):
    """Says what is wrong with a record, in words that follow "because"."""


class ReleaseManifest:
    """One object as a record describes it. Only `document` exposes what may hold a value."""

    def __init__(self, node: Json, *, in_kept_list: bool = False) -> None:
        self._node = node
        self.api_version, self.kind = _text(node, "apiVersion"), _text(node, "kind")
        self.namespace = _text(node, "metadata", "namespace")
        self.name = _text(node, "metadata", "name")
        self.generate_name = _text(node, "metadata", "generateName")
        # Helm spares an object that has this annotation, whatever its value is.
        self.is_kept = in_kept_list or _has_resource_policy(node)

    @property
    def group_kind(self) -> GroupKind:
        kind = GroupKind.of(self.api_version, self.kind)
        moved = kind.group == "extensions" and _MOVED_FROM_EXTENSIONS.get(self.kind)
        return GroupKind(moved, self.kind) if moved else kind

    @property
    def version(self) -> str:
        return self.api_version.rpartition("/")[2]

    def claim_prefixes(self) -> tuple[str, ...]:
        """For a StatefulSet. One that the server has refused may have any shape, and no claims."""
        with suppress(AttributeError, KeyError, TypeError):
            return mounts.claim_prefixes(self._node, Meta(self.name)) or ()
        return ()

    def match_labels(self) -> Json:
        labels = _field(self._node, "spec", "selector", "matchLabels")
        return labels if isinstance(labels, dict) else {}

    def document(self) -> Json:
        return copy.deepcopy(self._node)


class _LastRun(msgspec.Struct):
    phase: str = ""


class StoredHook(msgspec.Struct):
    name: str = ""
    manifest: str = ""
    events: list[str] | None = None
    weight: int = 0
    delete_policies: list[str] | None = None
    last_run: _LastRun = msgspec.field(default_factory=_LastRun)

    def objects(self) -> list[ReleaseManifest]:
        return list(_objects_in(self.manifest, "one of its hooks"))


class _File(msgspec.Struct):
    name: str = ""
    data: bytes | None = None


class _ChartMetadata(msgspec.Struct):
    dependencies: list[msgspec.Raw] | None = None


class _Chart(msgspec.Struct):
    metadata: _ChartMetadata | None = None
    files: list[_File] | None = None


class _Info(msgspec.Struct):
    status: str = ""
    first_deployed: str | None = None


class Release(msgspec.Struct):
    """One revision. Its methods raise `DamagedRecordError`."""

    namespace: str = ""
    """Where it was installed. Whoever wrote the record could have put any namespace here."""
    manifest: str = ""
    hooks: list[StoredHook] | None = None
    info: _Info = msgspec.field(default_factory=_Info)
    chart: _Chart = msgspec.field(default_factory=_Chart)

    def __repr__(self) -> str:
        return "Release(...)"  # The manifest must not reach a traceback or a log.

    @property
    def has_subcharts(self) -> bool:
        declared = self.chart.metadata and self.chart.metadata.dependencies
        return bool(declared or _SUBCHART_SOURCE.search(self.manifest))

    def objects(self) -> list[ReleaseManifest]:
        """What the templates rendered, without the hooks."""
        return list(_objects_in(self.manifest, "its manifest"))

    def hook_objects(self) -> list[ReleaseManifest]:
        return [each for hook in self.hooks or () for each in hook.objects()]

    def crds(self) -> list[ReleaseManifest]:
        """The CRDs of the chart's `crds/` directory. Helm does not store those of subcharts."""
        found = (each for text in self._crd_files() for each in _objects_in(text, "its crds/"))
        return [each for each in found if each.group_kind == CRD]

    def crds_among(self, names: set[str]) -> set[str]:
        """Those of the named CRDs that it ships in either way. Most records need no parsing."""
        pieces = (
            piece
            for text in (self.manifest, *self._crd_files())
            for piece in _DOCUMENT_START.split(text)
            if CRD.kind in piece and any(name in piece for name in names)
        )
        found = (each for piece in pieces for each in _objects_in(piece, "its CRDs"))
        return {each.name for each in found if each.group_kind == CRD} & names

    def hooks_for(self, event: str) -> list[StoredHook]:
        """In the order in which Helm runs them."""
        hooks = (hook for hook in self.hooks or () if event in (hook.events or ()))
        return sorted(hooks, key=lambda hook: (hook.weight, hook.name))

    def _crd_files(self) -> Iterator[str]:
        for file in self.chart.files or ():
            if file.data and _CRD_FILE.fullmatch(file.name):
                yield file.data.decode(errors="replace")


def decode(stored: str | bytes) -> Release:
    """`stored` is the `release` key of a record: base64 of JSON, which is normally gzipped."""
    try:
        release = msgspec.json.decode(_unpacked(stored), type=Release)
    except (ValueError, zlib.error, msgspec.DecodeError, RecursionError):
        raise DamagedRecordError("it is not in the format that Helm 3 and 4 write") from None
    if not release.info.status:
        raise DamagedRecordError("it has no status, so it is not a release")
    return release


def with_info(stored: str | bytes, info: dict[str, str]) -> bytes:
    """The `release` key with these fields of `info` changed. All else is copied byte for byte."""
    decode(stored)
    fields = msgspec.json.decode(_unpacked(stored), type=dict[str, msgspec.Raw])
    old = msgspec.json.decode(fields["info"], type=dict[str, msgspec.Raw])
    content = msgspec.json.encode({**fields, "info": {**old, **info}})
    return base64.b64encode(gzip.compress(content))


def _unpacked(stored: str | bytes) -> bytes:
    content = base64.b64decode(stored)
    if content.startswith(_GZIP_MAGIC):
        content = zlib.decompressobj(_GZIP_FORMAT).decompress(content, MAX_BYTES + 1)
    if len(content) > MAX_BYTES:
        raise DamagedRecordError(f"it expands to more than the limit of {MAX_BYTES >> 20} MiB")
    return content


def _objects_in(text: str, where: str) -> Iterator[ReleaseManifest]:
    # Each document is parsed by itself, so that the limits of one file apply to one object.
    for piece in _DOCUMENT_START.split(text):
        try:
            nodes = parse(piece.encode()).documents
        except UnreadableError:
            message = f"a document in {where} is not valid YAML, or is too large or too deep"
            raise DamagedRecordError(message) from None
        for node in nodes:
            for each in _flatten(node.data(), in_kept_list=False):
                names = (each.namespace or "-", each.name or each.generate_name)
                if not (each.api_version and each.kind and all(map(is_path_segment, names))):
                    raise DamagedRecordError(
                        f"an object in {where} has no usable apiVersion, kind, namespace or name"
                    )
                yield each


def _flatten(node: Any, *, in_kept_list: bool) -> Iterator[ReleaseManifest]:
    if _text(node, "kind").endswith("List") and "items" in node:
        items = _field(node, "items")
        for item in items if isinstance(items, list) else ():
            if isinstance(item, dict) and not (item.get("kind") or item.get("apiVersion")):
                # The items of a list such as ConfigMapList need not repeat their kind.
                item.update(apiVersion=node.get("apiVersion"), kind=node["kind"][: -len("List")])
            yield from _flatten(item, in_kept_list=in_kept_list or _has_resource_policy(node))
    elif node:
        yield ReleaseManifest(node, in_kept_list=in_kept_list)


def _has_resource_policy(node: Any) -> bool:
    annotations = _field(node, "metadata", "annotations")
    return isinstance(annotations, dict) and RESOURCE_POLICY in annotations


def _field(node: Any, *path: str) -> Any:
    for key in path:
        if not isinstance(node, dict) or key not in node:
            return None
        node = node[key]
    return node


def _text(node: Any, *path: str) -> str:
    value = _field(node, *path)
    return value if isinstance(value, str) else ""
