"""Reads which objects a file of manifests, or a report of `teardown scan`, names, and finds them.

No message quotes the rest of an object.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from controller.engine.reader import GraphReader
from controller.graph.kinds import is_builtin
from controller.kube.objects import CRD, NAMESPACE, GroupKind, Json, Key, Resource, is_path_segment
from controller.ops.plan.targets.object_set import Kept, ObjectSet
from controller.policy.files import documents
from controller.policy.files.documents import YamlNode
from controller.policy.outcome import listing

_IDENTIFYING = ("apiVersion", "kind", "metadata", "metadata.name", "metadata.namespace")


class ManifestError(Exception):
    """The message starts with the file and the line."""


class Manifest(NamedTuple):
    kind: GroupKind
    namespace: str
    name: str
    labels: dict[str, str]
    place: str
    """The file and the line."""
    uid: str = ""
    """Only a finding has one. A saved object stands for whatever has its name, as for kubectl."""


class ManifestFile(NamedTuple):
    manifests: list[Manifest]
    is_scan_report: bool


def read(file: str, content: bytes) -> ManifestFile:
    """Raises `ManifestError` if any document is not an object with a kind and a name."""
    if b"\r---" in content:
        # kubectl sees no separator there, so it has never applied the documents after it.
        raise ManifestError(f"{file}: its lines end in a bare CR; save it with LF or CRLF")
    try:
        parsed = documents.parse(content)
    except documents.UnreadableError as error:
        raise ManifestError(f"{file}{f':{error.line}' if error.line else ''}: {error}") from None
    for duplicate in parsed.duplicates:
        # Tools differ on which of the two counts, and a missing `---` is the usual cause.
        if (field := duplicate.field.rpartition("].")[2]) in _IDENTIFYING and (
            duplicate.field.startswith(("items[", "[", field))
        ):
            raise ManifestError(
                f"{file}:{duplicate.line}: {field} is also on line {duplicate.first_line}; "
                "separate objects with a line of ---"
            )
    found: list[Manifest] = []
    for document in parsed.documents:
        found += (_in_scan_report if _is_scan_report(document) else _in_document)(file, document)
    return ManifestFile(found, any(map(_is_scan_report, parsed.documents)))


def _is_scan_report(document: YamlNode) -> bool:
    fields = _mapping(document.value)
    return "kind" not in fields and isinstance(fields.get("findings"), list)


def _in_scan_report(file: str, report: YamlNode) -> Iterator[Manifest]:
    for finding in report.parts()[".findings"].parts().values():
        place, fields = f"{file}:{finding.line}", _mapping(_mapping(finding.value).get("object"))
        for field in ("apiVersion", "kind", "name", "uid"):
            if not (fields.get(field) and isinstance(fields[field], str)):
                raise ManifestError(f"{place}: this finding has no object.{field}")
        kind = GroupKind.of(fields["apiVersion"], fields["kind"])
        name, namespace = (_name(place, fields, field) for field in ("name", "namespace"))
        yield Manifest(kind, namespace, name, {}, place, fields["uid"])


def _in_document(file: str, document: YamlNode) -> Iterator[Manifest]:
    for node in documents.objects(document):
        place, fields = f"{file}:{node.line}", _mapping(node.data())
        api_version, kind = fields.get("apiVersion"), fields.get("kind")
        if node is not document and not api_version and not kind:
            # The items of a list such as ConfigMapList, as the server sends it, have no kind.
            outer = _mapping(document.data())
            api_version, kind = (
                outer.get("apiVersion"),
                str(outer.get("kind", "")).removesuffix("List"),
            )
        if not (api_version and kind and isinstance(api_version, str) and isinstance(kind, str)):
            raise ManifestError(f"{place}: this is not an object with an apiVersion and a kind")
        metadata = _mapping(fields.get("metadata"))
        name, namespace = (_name(place, metadata, field) for field in ("name", "namespace"))
        if not name:
            hint = "; give its directory to -k" * (kind == "Kustomization")
            raise ManifestError(f"{place}: this {kind} has no metadata.name{hint}")
        labels = _mapping(metadata.get("labels"))
        yield Manifest(GroupKind.of(api_version, kind), namespace, name, labels, place)


def _name(place: str, metadata: Json, field: str) -> str:
    name = metadata.get(field)
    if not isinstance(name, str | None):
        raise ManifestError(f"{place}: metadata.{field} is not text; put it in quotes")
    if name and not is_path_segment(name):
        raise ManifestError(f"{place}: {name!r} cannot be a {field}")
    return name or ""


def _mapping(value: object) -> Json:
    return value if isinstance(value, dict) else {}


async def resolve(
    reader: GraphReader,
    manifests: Sequence[Manifest],
    source: str,
    namespace: str | None,
    *,
    all_namespaces: bool = False,
) -> ObjectSet:
    """`namespace` is the one that the user asked for, if any. Raises `ManifestError`."""
    cluster = reader.cluster
    default = namespace or cluster.client.transport.credentials.namespace
    wanted: defaultdict[tuple[Resource, Key], set[str]] = defaultdict(set)
    unserved: dict[GroupKind, None] = {}
    for manifest in manifests:
        # Metadata is the same in every version, so one that is no longer served does no harm.
        if not (resource := cluster.discovery.lookup(manifest.kind)):
            _refuse_if_misnamed(manifest, cluster.discovery)
            unserved[manifest.kind] = None
        elif not resource.namespaced:
            wanted[resource, ("", manifest.name)].add(manifest.uid)
        elif all_namespaces and not manifest.namespace:
            raise ManifestError(
                f"{manifest.place}: this {resource.kind} names no namespace; leave out "
                "--all-namespaces"
            )
        elif namespace and manifest.namespace not in ("", namespace):
            raise ManifestError(
                f"{manifest.place}: {resource.ref(manifest.namespace, manifest.name)} is not in "
                f"namespace {namespace}; leave out --namespace, or change the manifest"
            )
        else:
            wanted[resource, (manifest.namespace or default, manifest.name)].add(manifest.uid)
    target = ObjectSet(f"The objects in {source}", brings=(NAMESPACE, CRD))
    live = await reader.find(wanted)
    for item in live:
        if wanted[item.resource, item.meta.key] & {"", item.meta.uid}:
            target.members.append(item)
        else:
            target.kept.append(Kept(item, "it has replaced the object that the scan found"))
    found = {(item.resource, item.meta.key) for item in live}
    if absent := [resource.ref(*key) for resource, key in wanted if (resource, key) not in found]:
        target.absent = set(absent)
        target.notes.append(f"Not in the cluster: {listing(absent)}.")
    target.warnings += (
        f"The server has no kind {kind}, so it has no such objects." for kind in unserved
    )
    return target


def _refuse_if_misnamed(manifest: Manifest, served: Iterable[Resource]) -> None:
    """The object may well exist, under a kind that is spelt differently or has changed groups."""
    group, kind = manifest.kind
    for each in served:
        is_moved = (group == "extensions" or is_builtin(group)) and is_builtin(each.group)
        if each.kind.lower() == kind.lower() and (each.group == group or is_moved):
            raise ManifestError(
                f"{manifest.place}: the server has no kind {manifest.kind}; did you mean "
                f"{each.kind} in {each.api_version}?"
            )
