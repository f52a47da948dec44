"""An object belongs to a Helm release, and a record stores one revision of that release."""

from typing import NamedTuple

import msgspec

from controller.graph.objects import ObjectGraph, Read
from controller.kube.item import Item
from controller.kube.objects import CONFIG_MAP, SECRET, GroupKind, Meta

RESOURCE_POLICY = "helm.sh/resource-policy"
_NAME, _NAMESPACE = "meta.helm.sh/release-name", "meta.helm.sh/release-namespace"
RECORD_KINDS = (SECRET, CONFIG_MAP)
RECORD_LABEL = "owner=helm"


class ReleaseName(NamedTuple):
    namespace: str
    name: str

    def __str__(self) -> str:
        return f"Helm release {self.namespace}/{self.name}"


def release_of(meta: Meta) -> ReleaseName | None:
    """The release that a live object says it belongs to. Helm writes both annotations."""
    name = meta.annotations.get(_NAME)
    return ReleaseName(meta.annotations.get(_NAMESPACE, ""), name) if name else None


def has_record_label(meta: Meta) -> bool:
    return meta.labels.get("owner") == "helm"


def release_stored_in(kind: GroupKind, meta: Meta) -> ReleaseName | None:
    """None unless the object is one of Helm's records."""
    is_record = (
        kind in RECORD_KINDS and has_record_label(meta) and meta.name.startswith("sh.helm.release.")
    )
    return ReleaseName(meta.namespace, meta.labels.get("name", "")) if is_record else None


def newest_records(graph: ObjectGraph, namespace: str) -> list[tuple[ReleaseName, Item]] | None:
    """For each release, the newest record in each kind of storage. None if any cannot be read."""
    newest = {}
    for kind in RECORD_KINDS:
        records = graph.objects(kind, namespace, RECORD_LABEL)
        # The names of one release's records differ only in the number at their end.
        for record in sorted(records, key=lambda each: (len(each.meta.name), each.meta.name)):
            if release := release_stored_in(kind, record.meta):
                newest[kind, release] = release, record
    reads = (Read(graph.resources[kind], namespace, label=RECORD_LABEL) for kind in RECORD_KINDS)
    return list(newest.values()) if all(map(graph.has, reads)) else None


def is_uninstalling(kind: GroupKind, meta: Meta) -> bool:
    """`helm uninstall` marks the newest record before it deletes the release's objects."""
    is_marked = meta.labels.get("status") in ("uninstalling", "uninstalled")
    return is_marked and release_stored_in(kind, meta) is not None


def is_superseded(kind: GroupKind, meta: Meta) -> bool:
    """Whether it is a record that an upgrade may prune."""
    is_marked = meta.labels.get("status") in ("superseded", "failed")
    return is_marked and release_stored_in(kind, meta) is not None


def is_kept(meta: Meta) -> bool:
    return RESOURCE_POLICY in meta.annotations


def without_resource_policy(meta: Meta) -> Meta:
    """A copy that shows whether the object has any other keep mark."""
    annotations = {key: text for key, text in meta.annotations.items() if key != RESOURCE_POLICY}
    return msgspec.structs.replace(meta, raw_annotations=annotations)


def is_hook(meta: Meta) -> bool:
    return "helm.sh/hook" in meta.annotations
