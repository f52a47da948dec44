"""An object belongs to a Helm release, and a record stores one revision of that release."""

from typing import NamedTuple

from controller.kube.objects import SECRET, GroupKind, Meta

RESOURCE_POLICY = "helm.sh/resource-policy"
_NAME, _NAMESPACE = "meta.helm.sh/release-name", "meta.helm.sh/release-namespace"


class ReleaseName(NamedTuple):
    namespace: str
    name: str

    def __str__(self) -> str:
        return f"Helm release {self.namespace}/{self.name}"


def release_of(meta: Meta) -> ReleaseName | None:
    """The release that a live object says it belongs to. Helm writes both annotations."""
    name = meta.annotations.get(_NAME)
    return ReleaseName(meta.annotations.get(_NAMESPACE, ""), name) if name else None


def release_stored_in(kind: GroupKind, meta: Meta) -> ReleaseName | None:
    """None unless the object is one of Helm's records."""
    is_record = (
        kind in (SECRET, GroupKind("", "ConfigMap"))
        and meta.labels.get("owner") == "helm"
        and meta.name.startswith("sh.helm.release.")
    )
    return ReleaseName(meta.namespace, meta.labels.get("name", "")) if is_record else None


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


def is_hook(meta: Meta) -> bool:
    return "helm.sh/hook" in meta.annotations
