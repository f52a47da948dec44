"""Turns a saved object into one that can be created, by removing what belonged to its old life."""

from collections.abc import Callable, Iterator

from controller.api import names
from controller.graph.kinds import is_builtin
from controller.kube.objects import CLAIM, POD, SECRET, VOLUME, GroupKind, Json
from controller.ops.restore.model import Entry
from controller.policy import ownership

_SERVICE = GroupKind("", "Service")
_KEPT_METADATA = ("name", "namespace", "generateName", "labels", "annotations", "finalizers")
# The controller adds its own finalizers again to whatever its policies still govern.
_DROPPED_FINALIZERS = ("foregroundDeletion", "orphan", names.POLICY_FINALIZER, ownership.FINALIZER)
_OUR_REQUESTS = (names.REQUESTED, names.FINISHED, names.ORPHAN, names.UNINSTALLING)
_OUR_DEADLINES = (names.EXPIRES_AT, names.EXPIRES_AFTER, names.EXPIRY_NOTICE)
_OUR_PREFIXES = (
    "teardown.dev/pre-delete-hooks",
    "teardown.dev/post-delete-hooks",
    ownership.ADOPTED_PREFIX,
    names.IN_USE_PREFIX,
    names.DENY_ORPHAN,
)
_BINDING_MARKS = ("pv.kubernetes.io/bind-completed", "pv.kubernetes.io/bound-by-controller")
_JOB_UID_LABELS = ("controller-uid", "batch.kubernetes.io/controller-uid")


def candidates(entry: Entry) -> Iterator[tuple[Json, str]]:
    """What to create, and then what to try if the server finds that invalid, each with a note."""
    document = _document(entry)
    yield document, ""
    if entry.ref.group_kind != _SERVICE:
        return
    spec = document["spec"]
    if spec.get("clusterIP") not in (None, "None"):
        _drop(spec, "clusterIP", "clusterIPs")
        yield document, "its cluster IP was not available, so it has a new one"
    if any("nodePort" in port for port in spec.get("ports") or ()):
        _drop(spec, "healthCheckNodePort")
        for port in spec["ports"]:
            _drop(port, "nodePort")
        yield document, "a node port was not available, so its ports and cluster IP are new"


def _document(entry: Entry) -> Json:
    document = entry.document()
    saved = document["metadata"]
    document["metadata"] = metadata = {key: saved[key] for key in _KEPT_METADATA if key in saved}
    for marks in (metadata.get("labels") or {}, metadata.get("annotations") or {}):
        _drop(
            marks,
            *_OUR_REQUESTS,
            *_OUR_DEADLINES,
            *(key for key in marks if key.startswith(_OUR_PREFIXES)),
        )
    metadata["finalizers"] = [
        each
        for each in entry.meta.finalizers
        if each not in _DROPPED_FINALIZERS and not names.policy_of(each)
    ]
    metadata["ownerReferences"] = [
        {**reference, "uid": uid}
        for reference in saved.get("ownerReferences") or ()
        if (uid := _new_uid(entry, reference["uid"]))
    ]
    # A custom resource without a status subresource keeps its status, and the rest ignore it.
    if is_builtin(entry.ref.group):
        _drop(document, "status")
    if adjust := _BY_KIND.get(entry.ref.group_kind):
        adjust(entry, document)
    return document


def _new_uid(entry: Entry, saved_uid: str) -> str:
    if saved_uid not in entry.owners:
        return ""
    return owner.live_uid if (owner := entry.owners[saved_uid]) else saved_uid


def _claim(entry: Entry, document: Json) -> None:
    annotations = document["metadata"].get("annotations") or {}
    _drop(annotations, *_BINDING_MARKS)  # With these, a claim that is not bound counts as Lost.
    if entry.loses_volume:
        _drop(document["spec"], "volumeName")
        _drop(annotations, "volume.kubernetes.io/selected-node")


def _volume(_: Entry, document: Json) -> None:
    _drop(document["spec"].get("claimRef") or {}, "uid", "resourceVersion")


def _job(_: Entry, document: Json) -> None:
    if not (spec := document["spec"]).get("manualSelector"):
        _drop(spec, "selector")
        for metadata in (document["metadata"], spec["template"].get("metadata") or {}):
            _drop(metadata.get("labels") or {}, *_JOB_UID_LABELS)


def _pod(entry: Entry, document: Json) -> None:
    """The scheduler's choice of a node belongs to no field manager, unlike the author's."""
    _drop(document["spec"], "ephemeralContainers")
    managed = entry.document()["metadata"].get("managedFields") or ()
    if not any("f:nodeName" in each.get("fieldsV1", {}).get("f:spec", {}) for each in managed):
        _drop(document["spec"], "nodeName")


def _secret(_: Entry, document: Json) -> None:
    """A token names its account's UID, so Kubernetes has to issue a new one."""
    if document.get("type") == "kubernetes.io/service-account-token":
        _drop(document, "data")
        _drop(document["metadata"].get("annotations") or {}, "kubernetes.io/service-account.uid")


_BY_KIND: dict[GroupKind, Callable[[Entry, Json], None]] = {
    CLAIM: _claim,
    VOLUME: _volume,
    GroupKind("batch", "Job"): _job,
    POD: _pod,
    SECRET: _secret,
}


def _drop(fields: Json, *keys: str) -> None:
    for key in keys:
        fields.pop(key, None)
