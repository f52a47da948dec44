"""The saved objects that are not created again, whatever the cluster holds now. No I/O."""

from collections.abc import Mapping

from controller.api import names
from controller.engine.snapshots.collect import is_helm_record
from controller.engine.snapshots.format import OF_CLUSTER, WITHOUT_VALUES
from controller.graph.kinds import has_finished
from controller.kube.objects import POD, VOLUME, GroupKind, ObjectRef
from controller.ops.restore.model import Entry
from controller.policy import ownership

ACCOUNT = GroupKind("", "ServiceAccount")

_MAY_FINISH = (POD, GroupKind("batch", "Job"))
_ACCOUNT_SETTINGS = ("imagePullSecrets", "automountServiceAccountToken")


def why_skipped(entry: Entry) -> str:
    annotations, kind = entry.meta.annotations, entry.ref.group_kind
    if cluster := annotations.get(OF_CLUSTER):
        return f"it was in another cluster, which the policy calls {cluster}"
    if WITHOUT_VALUES in annotations and is_helm_record(entry):
        return "it was saved without its values; `helm install` adopts the release's objects again"
    if WITHOUT_VALUES in annotations:
        return "it was saved without its values, so create it yourself"
    if kind in _MAY_FINISH and has_finished(kind, entry.document()):
        return "it had finished, and would run again"
    if kind == VOLUME and (spec := entry.spec()).get("claimRef"):
        policy = spec.get("persistentVolumeReclaimPolicy")
        return "" if policy == "Retain" else f"its reclaim policy was {policy}, so its data is gone"
    return ""


def is_made_anyway(entry: Entry, by_ref: Mapping[ObjectRef, Entry]) -> bool:
    """Whether a controller makes it although no ownerReference says so."""
    ref, meta = entry.ref, entry.meta
    if ref.group_kind == GroupKind("", "Endpoints"):
        service = by_ref.get(ref._replace(kind="Service"))
        return bool(service and service.spec().get("selector"))
    if is_default_account(entry):
        has_settings = any(each in entry.document() for each in _ACCOUNT_SETTINGS)
        return not (has_settings or meta.labels or meta.annotations)
    is_root_ca = (ref.group, ref.kind, ref.name) == ("", "ConfigMap", "kube-root-ca.crt")
    return is_root_ca or ref.group_kind == names.RECORDS.group_kind or ownership.is_canary(meta)


def is_default_account(entry: Entry) -> bool:
    return (entry.ref.group_kind, entry.ref.name) == (ACCOUNT, "default")
