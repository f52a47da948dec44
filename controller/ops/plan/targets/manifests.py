"""Reads which objects a file of manifests names. No message quotes the rest of an object."""

from collections.abc import Iterator
from typing import NamedTuple

from controller.kube.objects import GroupKind, Json, is_path_segment
from controller.policy.files import documents
from controller.policy.files.documents import Node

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


def read(file: str, content: bytes) -> list[Manifest]:
    """Raises `ManifestError` if any document is not an object with a kind and a name."""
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
    return [each for document in parsed.documents for each in _in_document(file, document)]


def _in_document(file: str, document: Node) -> Iterator[Manifest]:
    for node in documents.objects(document):
        place, fields = f"{file}:{node.line}", _mapping(node.data())
        api_version, kind = fields.get("apiVersion"), fields.get("kind")
        if node is not document and not api_version and not kind:
            # The items of a list such as ConfigMapList, as the server sends it, have no kind.
            around = _mapping(document.data())
            api_version, kind = (
                around.get("apiVersion"),
                str(around.get("kind", "")).removesuffix("List"),
            )
        if not (api_version and kind and isinstance(api_version, str) and isinstance(kind, str)):
            raise ManifestError(f"{place}: this is not an object with an apiVersion and a kind")
        metadata = _mapping(fields.get("metadata"))
        name, namespace = (_name(place, metadata, field) for field in ("name", "namespace"))
        if not name:
            hint = "; pipe the output of `kubectl kustomize` to -f -" * (kind == "Kustomization")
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
