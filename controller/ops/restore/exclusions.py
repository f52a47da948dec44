"""The saved objects that are not created again, whatever the cluster holds now. No I/O."""

from collections.abc import Mapping

from controller.api import names
from controller.engine.snapshots.collect import is_helm_record
from controller.engine.snapshots.format import OF_CLUSTER, WITHOUT_VALUES
from controller.graph.kinds import ROOT_CA, has_finished
from controller.kube.objects import (
    CONFIG_MAP,
    ENDPOINTS,
    IP_ADDRESS,
    JOB,
    POD,
    SIGNING_REQUEST,
    ObjectRef,
)
from controller.ops.restore import statuses
from controller.ops.restore.default_account import is_default_account, missing_settings
from controller.ops.restore.model import Entry
from controller.policy import ownership

_MAY_FINISH = (POD, JOB)
_MANAGED_BY = "ipaddress.kubernetes.io/managed-by"


def why_lost(entry: Entry) -> str:
    """Why it cannot come back, although it would be wanted."""
    annotations = entry.meta.annotations
    if cluster := annotations.get(OF_CLUSTER):
        return f"it was in another cluster, which the policy calls {cluster}"
    if WITHOUT_VALUES in annotations and is_helm_record(entry):
        return "it was saved without its values; `helm install` adopts the release's objects again"
    if WITHOUT_VALUES in annotations:
        return "it was saved without its values, so create it yourself"
    return ""


def why_unwanted(entry: Entry) -> str:
    """Why creating it would do something new, rather than bring something back."""
    kind = entry.ref.group_kind
    if statuses.has_completed(entry) or (
        kind in _MAY_FINISH and has_finished(kind, entry.document())
    ):
        return "it had finished, and would run again"
    if kind == SIGNING_REQUEST:
        return "it would be a new request, made in your name"
    return ""


def is_made_anyway(entry: Entry, by_ref: Mapping[ObjectRef, Entry]) -> bool:
    """Whether a controller makes it although no ownerReference says so."""
    ref, meta = entry.ref, entry.meta
    if ref.group_kind == ENDPOINTS:
        service = by_ref.get(ref._replace(kind="Service"))
        return bool(service and service.spec().get("selector"))
    if ref.group_kind == IP_ADDRESS:
        # A copy would take the address from its own Service.
        return meta.labels.get(_MANAGED_BY) == "ipallocator.k8s.io"
    if is_default_account(entry):
        return not missing_settings(entry.document(), {"metadata": {}})
    is_root_ca = (ref.group_kind, ref.name) == (CONFIG_MAP, ROOT_CA)
    return is_root_ca or ref.group_kind == names.RECORDS.group_kind or ownership.is_canary(meta)
