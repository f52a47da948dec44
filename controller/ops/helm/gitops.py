"""Warns when Flux or Argo CD would put a release's objects back."""

import hashlib
from collections.abc import Sequence

from controller.graph.relations.helm import ReleaseName
from controller.kube.client import Query
from controller.kube.cluster import Cluster
from controller.kube.errors import ForbiddenError, KubeError
from controller.kube.item import Item
from controller.kube.objects import GroupKind, Json, ObjectRef

_HELM_RELEASE = GroupKind("helm.toolkit.fluxcd.io", "HelmRelease")
_FLUX_NAME, _FLUX_NAMESPACE = (f"{_HELM_RELEASE.group}/{key}" for key in ("name", "namespace"))
_APPLICATION = GroupKind("argoproj.io", "Application")
_TRACKING_ID = "argocd.argoproj.io/tracking-id"
_LONGEST_RELEASE_NAME = 53


async def reinstall_warnings(
    cluster: Cluster, release: ReleaseName, members: Sequence[Item], notes: list[str]
) -> list[str]:
    """Where a tool's own objects cannot be seen, its marks on the members are the evidence."""
    warnings: list[str] = []
    helm_releases, complete = await _read(cluster, _HELM_RELEASE, release.namespace, notes)
    if found := [each for each in helm_releases if _installs(each, release)]:
        warnings += map(_flux_warning, found)
    elif not complete:
        warnings += (
            f"Flux installed this release, and will install it again if HelmRelease {name} still "
            "exists. Delete that instead, or suspend it first."
            for name in sorted(set(filter(None, map(_flux_mark, members))))
        )
    applications, complete = await _read(cluster, _APPLICATION, release.namespace, notes)
    tracked = set(filter(None, map(_argo_mark, members)))
    refs = {item.ref for item in members}
    if found := [each for each in applications if _syncs(each, refs, tracked)]:
        warnings += map(_argo_warning, found)
    elif not complete:
        warnings += (
            f"Argo CD tracks objects of this release, and will create them again if Application "
            f"{name} still exists. Delete that instead."
            for name in sorted(tracked)
        )
    return warnings


async def _read(
    cluster: Cluster, kind: GroupKind, namespace: str, notes: list[str]
) -> tuple[list[Json], bool]:
    """The objects that are not being deleted, and whether those are all of them.

    A kind that is not served here may be served in a cluster that manages this one.
    """
    documents: list[Json] = []
    complete = False
    try:
        if resource := cluster.discovery.lookup(kind):
            try:
                documents, complete = await cluster.client.list_documents(Query(resource)), True
            except ForbiddenError:
                notes.append(f"You may not list every {kind}, and one might reinstall the release.")
                documents = await cluster.client.list_documents(Query(resource, namespace))
    except ForbiddenError:
        pass
    except KubeError as error:
        notes.append(f"Cannot tell whether a {kind} would reinstall the release: {error}")
    return [each for each in documents if "deletionTimestamp" not in each["metadata"]], complete


def _installs(helm_release: Json, release: ReleaseName) -> bool:
    metadata, spec = helm_release["metadata"], helm_release.get("spec") or {}
    parts = filter(None, (spec.get("targetNamespace"), metadata["name"]))
    name = spec.get("releaseName") or "-".join(parts)
    if len(name) > _LONGEST_RELEASE_NAME:  # Flux shortens it in this way.
        name = f"{name[:40]}-{hashlib.sha256(name.encode()).hexdigest()[:12]}"
    stored_in = spec.get("storageNamespace") or metadata.get("namespace")
    return (stored_in, name) == release and not spec.get("kubeConfig")


def _flux_mark(item: Item) -> str:
    labels = item.meta.labels
    return f"{labels.get(_FLUX_NAMESPACE)}/{labels[_FLUX_NAME]}" if _FLUX_NAME in labels else ""


def _flux_warning(helm_release: Json) -> str:
    suspended = (helm_release.get("spec") or {}).get("suspend")
    when = "once it is resumed" if suspended else "while it exists"
    return (
        f"Flux will install this release again for HelmRelease {_name(helm_release)} {when}. "
        "Delete the HelmRelease instead."
    )


def _argo_mark(item: Item) -> str:
    """The Application's name, or `namespace/name` for one outside Argo CD's own namespace."""
    return item.meta.annotations.get(_TRACKING_ID, "").partition(":")[0].replace("_", "/")


def _syncs(application: Json, refs: set[ObjectRef], tracked: set[str]) -> bool:
    if not tracked.isdisjoint((application["metadata"]["name"], _name(application))):
        return True
    destination = (application.get("spec") or {}).get("destination") or {}
    is_local = (
        destination.get("server") == "https://kubernetes.default.svc"
        or destination.get("name") == "in-cluster"
    )
    return is_local and any(
        ObjectRef(*(each.get(field, "") for field in ObjectRef._fields)) in refs
        for each in (application.get("status") or {}).get("resources") or ()
    )


def _argo_warning(application: Json) -> str:
    return (
        f"Argo CD will create objects of this release again when Application {_name(application)} "
        "next syncs. Delete the Application instead, or remove them from its source."
    )


def _name(document: Json) -> str:
    return f"{document['metadata'].get('namespace')}/{document['metadata']['name']}"
