"""Turns a saved object into one that can be created, by removing what belonged to its old life."""

import re
from collections.abc import Callable, Iterator

import msgspec

from controller.api import names
from controller.graph.kinds import has_finished
from controller.graph.relations import binds, mounts
from controller.graph.relations.ownership import FOREGROUND_FINALIZER, ORPHAN_FINALIZER, references
from controller.kube.errors import ApiError
from controller.kube.objects import (
    CLAIM,
    JOB,
    POD,
    SECRET,
    SERVICE,
    STATEFUL_SET,
    VOLUME,
    GroupKind,
    Json,
)
from controller.ops.restore.model import Entry, graph_of
from controller.policy import ownership

# The kinds whose spec a restore reads. Of any other, the server says what is wrong with it.
_WITH_SPEC = {POD, SERVICE, STATEFUL_SET, JOB, CLAIM, VOLUME, *binds.VOLUME_SNAPSHOTS[:2]}
_KEPT_METADATA = ("name", "namespace", "generateName", "labels", "annotations", "finalizers")
# Whoever needs one of these adds it again.
_DROPPED_FINALIZERS = (
    FOREGROUND_FINALIZER,
    ORPHAN_FINALIZER,
    "customresourcecleanup.apiextensions.k8s.io",
    "resource.kubernetes.io/delete-protection",
    names.POLICY_FINALIZER,
    ownership.FINALIZER,
)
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


def why_malformed(entry: Entry) -> str:
    """A person may have edited the snapshot. Nothing else here has to reckon with that."""
    if (kind := entry.ref.group_kind) not in _WITH_SPEC:
        return ""
    if not entry.spec():
        return "its copy in the snapshot has no spec"
    try:
        creatable(entry)
        has_finished(kind, entry.document())
        if kind in binds.STORAGE:
            binds.volume_details(entry.document(), entry.meta)
        mounts.claims_made_for(graph_of([entry], STATEFUL_SET), entry.item)
    except KeyError as error:
        return f"its copy in the snapshot lacks the field {error}"
    except (AttributeError, TypeError):
        return "its copy in the snapshot has a field of the wrong type"
    return ""


def give_up_taken(service: Json, refusal: ApiError) -> str:
    """Removes the one address or port for which the server has refused a Service, and says which.

    Empty if the refusal has another cause.
    """
    spec = service["spec"]
    if refusal.is_caused_by("HealthCheckPortTaken") and "healthCheckNodePort" in spec:
        return f"its health check node port {spec.pop('healthCheckNodePort')}"
    for field in refusal.fields:
        if field.startswith("spec.clusterIP") and spec.get("clusterIP") not in (None, "None"):
            _drop(spec, "clusterIPs")
            return f"its cluster IP {spec.pop('clusterIP')}"
        found = re.fullmatch(r"spec\.ports\[(\d+)\]\.nodePort", field)
        if found and (taken := spec["ports"][int(found[1])].get("nodePort")):
            for port in spec["ports"]:  # TCP and UDP may share it.
                if port.get("nodePort") == taken:
                    del port["nodePort"]
            return f"its node port {taken}"
    return ""


def creatable(entry: Entry) -> Json:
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
        msgspec.to_builtins(reference) | {"uid": uid}
        for reference in references(entry.meta)
        if (uid := _new_uid(entry, reference.uid))
    ]
    if not entry.status:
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
        own, template = document["metadata"], spec["template"].get("metadata") or {}
        if own.get("labels") == template.get("labels"):
            _drop(own, "labels")  # A Job with none gets those of its template, with the new UID.
        for metadata in (own, template):
            _drop(metadata.get("labels") or {}, *_JOB_UID_LABELS)


def _pod(entry: Entry, document: Json) -> None:
    spec = document["spec"]
    # Admission fills in the last three from the Pod's classes, and refuses values that differ.
    _drop(spec, "ephemeralContainers", "priority", "preemptionPolicy", "overhead")
    # The scheduler's choice of a node belongs to no field manager, unlike the author's.
    managed = entry.document()["metadata"].get("managedFields") or ()
    if not any("f:nodeName" in each.get("fieldsV1", {}).get("f:spec", {}) for each in managed):
        _drop(spec, "nodeName")
    for term in _terms_about_pods(spec):
        _unmerge_label_keys(term)


def _terms_about_pods(spec: Json) -> Iterator[Json]:
    yield from spec.get("topologySpreadConstraints") or ()
    for name in ("podAffinity", "podAntiAffinity"):
        affinity = (spec.get("affinity") or {}).get(name) or {}
        yield from affinity.get("requiredDuringSchedulingIgnoredDuringExecution") or ()
        for each in affinity.get("preferredDuringSchedulingIgnoredDuringExecution") or ():
            yield each["podAffinityTerm"]


def _unmerge_label_keys(term: Json) -> None:
    """The server appends an expression for each of these keys, and refuses one that is there."""
    expressions = (term.get("labelSelector") or {}).get("matchExpressions") or []
    for field, operator in (("mismatchLabelKeys", "NotIn"), ("matchLabelKeys", "In")):
        for key in reversed(term.get(field) or ()):
            last = expressions[-1] if expressions else {}
            if (last.get("key"), last.get("operator")) == (key, operator):
                expressions.pop()


def _secret(_: Entry, document: Json) -> None:
    """A token names its account's UID, so Kubernetes has to issue a new one."""
    if document.get("type") == "kubernetes.io/service-account-token":
        _drop(document, "data")
        _drop(document["metadata"].get("annotations") or {}, "kubernetes.io/service-account.uid")


_BY_KIND: dict[GroupKind, Callable[[Entry, Json], None]] = {
    CLAIM: _claim,
    VOLUME: _volume,
    JOB: _job,
    POD: _pod,
    SECRET: _secret,
}


def _drop(fields: Json, *keys: str) -> None:
    for key in keys:
        fields.pop(key, None)
