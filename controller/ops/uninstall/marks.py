"""Which objects are ours, and what of ours is on everyone else's."""

from collections.abc import Sequence

import msgspec

from controller.api import names
from controller.engine.admission import MANAGED
from controller.graph.order.emptying import is_in_every_namespace
from controller.graph.relations.ownership import kind_of, owner_uids, references
from controller.kube.item import Item
from controller.kube.objects import (
    CLUSTER_ROLE,
    CLUSTER_ROLE_BINDING,
    CONFIG_MAP,
    CRD,
    DEPLOYMENT,
    ENDPOINT_SLICE,
    ENDPOINTS,
    POD,
    REPLICA_SET,
    ROLE,
    ROLE_BINDING,
    SECRET,
    SERVICE,
    SERVICE_ACCOUNT,
    GroupKind,
    Json,
    Meta,
    OwnerReference,
)
from controller.kube.resources import ADMISSION_POLICIES, LEASES
from controller.ops.why.liveness import NAME_LABEL, PRODUCT, is_our_lease
from controller.policy import expiry, needed_by, ownership

GUARD_FINALIZER = "install.teardown.dev/guard"
"""On the admission rules that keep the install from being deleted in any other way."""
DEFINITIONS = {str(each) for each in (names.POLICIES, names.RECORDS, names.TRACKERS)}

# The kinds of the install, in the order in which they go. Rights go last: they may be the caller's.
WORKLOADS = (DEPLOYMENT,)
_OTHER_PARTS = (
    GroupKind("policy", "PodDisruptionBudget"),
    GroupKind("networking.k8s.io", "NetworkPolicy"),
    GroupKind("monitoring.coreos.com", "ServiceMonitor"),
    GroupKind("monitoring.coreos.com", "PrometheusRule"),
    SERVICE,
    CONFIG_MAP,
    GroupKind(ADMISSION_POLICIES.group, "ValidatingAdmissionPolicyBinding"),
    ADMISSION_POLICIES.group_kind,
    ROLE_BINDING,
    ROLE,
    SERVICE_ACCOUNT,
    CLUSTER_ROLE_BINDING,
    CLUSTER_ROLE,
)
PARTS = (*WORKLOADS, *_OTHER_PARTS)
_MADE_BY_KUBERNETES = (REPLICA_SET, POD, ENDPOINTS, ENDPOINT_SLICE)


def is_labelled(item: Item) -> bool:
    return item.meta.labels.get(NAME_LABEL) == PRODUCT


def is_part(item: Item) -> bool:
    """Whether `teardown manifests` or the chart installed it. Not a CRD or a Namespace."""
    return is_labelled(item) and item.ref.group_kind in PARTS


def is_aggregated_from(item: Item) -> bool:
    """Whether its rules are part of the controller's aggregated ClusterRole."""
    return needed_by.AGGREGATE in item.meta.labels


def is_definition(item: Item) -> bool:
    return item.ref.group_kind == CRD and item.meta.name in DEFINITIONS


def is_lease(item: Item) -> bool:
    """A Lease for leader election, or a tracker's canary."""
    is_ours = is_our_lease(item.meta.name) or ownership.is_canary(item.meta)
    return item.ref.group_kind == LEASES.group_kind and is_ours


def is_trash(item: Item) -> bool:
    return item.ref.group_kind == SECRET and names.TRASH_LABEL in item.meta.labels


def is_rule(item: Item) -> bool:
    """A policy's refusal or guard rule, or a freeze."""
    managed = MANAGED.items() <= item.meta.labels.items()
    return managed and item.resource.group == ADMISSION_POLICIES.group and not is_labelled(item)


def foreign_objects(contents: Sequence[Item]) -> list[Item]:
    """What a namespace holds besides the install, and besides what Kubernetes made for that."""

    def made_for_us(item: Item) -> bool:
        return is_labelled(item) and item.ref.group_kind in _MADE_BY_KUBERNETES

    return [
        each
        for each in contents
        if not (is_part(each) or is_lease(each) or is_trash(each) or made_for_us(each))
        and not is_in_every_namespace(each.resource, each.meta)
    ]


def owners(meta: Meta) -> list[OwnerReference]:
    """References by which deleting our objects would delete this one. Our own Jobs and rules are
    meant to go that way."""
    managed = MANAGED.items() <= meta.labels.items()
    ours = references(meta, lambda each: kind_of(each).group == names.GROUP)
    if ownership.is_canary(meta):
        return []
    return [each for each in ours if ownership.is_tracker(each) or not managed]


def orphaning(meta: Meta) -> Json | None:
    ours = owners(meta)
    marks = [key for key in meta.annotations if key.startswith(ownership.ADOPTED_PREFIX)]
    if not ours and not marks:
        return None
    others = msgspec.to_builtins(references(meta, lambda each: each not in ours))
    return {"metadata": {"ownerReferences": others or None, "annotations": dict.fromkeys(marks)}}


def unguarding(meta: Meta) -> Json | None:
    """`teardown.dev/keep` is the user's own mark, and stays."""
    kept = [
        each for each in meta.finalizers if not (names.policy_of(each) or needed_by.owner_of(each))
    ]
    labels = [key for key in meta.labels if key.startswith(names.IN_USE_PREFIX)]
    # A copy that an operator has put on a Pod may be part of its workload's selector.
    is_copy = len(kept) == len(meta.finalizers) and owner_uids(meta)
    if names.DENY_ORPHAN in meta.labels and not is_copy:
        labels.append(names.DENY_ORPHAN)
    annotations = [key for key in (names.REQUESTED, names.FINISHED) if key in meta.annotations]
    annotations += expiry.own_annotations(meta)
    if len(kept) == len(meta.finalizers) and not labels and not annotations:
        return None
    return {
        "metadata": {
            "finalizers": kept,
            "labels": dict.fromkeys(labels),
            "annotations": dict.fromkeys(annotations),
        }
    }
