"""What can be said of a kind with no cluster to ask.

A misspelt kind is one that is not served, so its step would finish at once and leak its objects.
"""

from collections.abc import Collection, Iterator
from typing import Any

from controller.api.schema import Model
from controller.graph.kinds import guess_plural
from controller.kube.objects import NAMESPACE, GroupKind, Resource
from controller.policy.faults import Faults, PolicyError
from controller.policy.policy import Policy
from controller.policy.selection import KindSelection
from controller.policy.shape import closest

# For each built-in group, its namespaced kinds and then its cluster-scoped ones.
_GROUPS = {
    "": (
        "ConfigMap Endpoints Event LimitRange PersistentVolumeClaim Pod PodTemplate "
        "ReplicationController ResourceQuota Secret Service ServiceAccount",
        "Namespace Node PersistentVolume",
    ),
    "admissionregistration.k8s.io": (
        "",
        "MutatingAdmissionPolicy MutatingAdmissionPolicyBinding MutatingWebhookConfiguration "
        "ValidatingAdmissionPolicy ValidatingAdmissionPolicyBinding ValidatingWebhookConfiguration",
    ),
    "apiextensions.k8s.io": ("", "CustomResourceDefinition"),
    "apiregistration.k8s.io": ("", "APIService"),
    "apps": ("ControllerRevision DaemonSet Deployment ReplicaSet StatefulSet", ""),
    "autoscaling": ("HorizontalPodAutoscaler", ""),
    "batch": ("CronJob Job", ""),
    "certificates.k8s.io": ("", "CertificateSigningRequest ClusterTrustBundle"),
    "coordination.k8s.io": ("Lease LeaseCandidate", ""),
    "discovery.k8s.io": ("EndpointSlice", ""),
    "events.k8s.io": ("Event", ""),
    "flowcontrol.apiserver.k8s.io": ("", "FlowSchema PriorityLevelConfiguration"),
    "networking.k8s.io": ("Ingress NetworkPolicy", "IngressClass IPAddress ServiceCIDR"),
    "node.k8s.io": ("", "RuntimeClass"),
    "policy": ("PodDisruptionBudget", ""),
    "rbac.authorization.k8s.io": ("Role RoleBinding", "ClusterRole ClusterRoleBinding"),
    "resource.k8s.io": ("ResourceClaim ResourceClaimTemplate", "DeviceClass ResourceSlice"),
    "scheduling.k8s.io": ("", "PriorityClass"),
    "storage.k8s.io": (
        "CSIStorageCapacity",
        "CSIDriver CSINode StorageClass VolumeAttachment VolumeAttributesClass",
    ),
}


BUILT_IN = {
    GroupKind(group, kind): Resource(group, "", kind, guess_plural(kind), namespaced)
    for group, by_scope in _GROUPS.items()
    for namespaced, kinds in zip((True, False), by_scope, strict=True)
    for kind in kinds.split()
}


def named_kinds(value: Any, field: str) -> Iterator[tuple[GroupKind, str]]:
    """Each kind that a decoded spec names, with its field. Free-form maps are not looked into."""
    if isinstance(value, list):
        for index, item in enumerate(value):
            yield from named_kinds(item, f"{field}[{index}]")
    elif isinstance(value, Model):
        if (version := getattr(value, "api_version", None)) and (
            kind := getattr(value, "kind", None)
        ):
            yield GroupKind.of(version, kind), field
        for name, written in zip(
            value.__struct_fields__, value.__struct_encode_fields__, strict=True
        ):
            yield from named_kinds(getattr(value, name), f"{field}.{written}")


def near_miss(kind: GroupKind, field: str, defined: Collection[GroupKind]) -> PolicyError | None:
    """A warning if `kind` is nearly, but not quite, one of those that CRDs define."""
    if kind in defined or kind in BUILT_IN:
        return None
    if close := closest(kind.kind, (other.kind for other in defined if other.group == kind.group)):
        field = f"{field}.kind"
    elif close := closest(
        kind.group, (other.group for other in defined if other.kind == kind.kind)
    ):
        field = f"{field}.apiVersion"
    else:
        return None
    return PolicyError(field, f"no CRD in these files defines {kind}; did you mean {close}?")


def misplaced(policy: Policy) -> list[PolicyError]:
    """Selections whose namespace does not fit their kind."""
    subject = BUILT_IN.get(policy.subject.kind)
    has_default = not subject or subject.namespaced or subject.group_kind == NAMESPACE
    faults = Faults()
    for step in policy.steps:
        for selection in step.selections:
            if isinstance(selection, KindSelection) and (
                resource := BUILT_IN.get(selection.kind.kind)
            ):
                try:
                    selection.check_scope(resource, has_default=has_default and not step.cluster)
                except PolicyError as error:
                    faults.append(error)
    return faults


def doubts(kind: GroupKind, field: str) -> Iterator[tuple[PolicyError, bool]]:
    """What is odd about a kind that is nearly built in, and whether it is certainly a mistake."""
    if kind in BUILT_IN:
        return
    alike = [r for r in BUILT_IN.values() if kind.kind.lower() in (r.kind.lower(), r.plural)]
    if kind.group not in _GROUPS:
        # Add-ons reuse built-in names, so only a group that is nearly right is suspect.
        for resource in alike:
            near = resource.group.startswith(f"{kind.group}.") or f"{resource.group}s" == kind.group
            if (
                near
                or f"{kind.group}s" == resource.group
                or (kind.group, resource.group) == ("core", "")
            ):
                yield PolicyError(f"{field}.apiVersion", _home_of(resource)), False
    elif same := next((resource for resource in alike if resource.group == kind.group), None):
        yield PolicyError(f"{field}.kind", f"no such kind; did you mean {same.kind}?"), True
    elif alike:
        yield PolicyError(f"{field}.apiVersion", _home_of(alike[0])), True
    else:
        close = closest(kind.kind, (other.kind for other in BUILT_IN if other.group == kind.group))
        hint = f"did you mean {close}?" if close else "a kind that is not served has no objects"
        yield PolicyError(f"{field}.kind", f"{kind} is not a well-known kind; {hint}"), False


def _home_of(resource: Resource) -> str:
    where = f"the group {resource.group}" if resource.group else "the core group, apiVersion: v1"
    return f"{resource.kind} is in {where}"
