"""What is known of Kubernetes' own kinds, from their names alone."""

import re

from controller.kube.objects import (
    CONFIG_MAP,
    CRON_JOB,
    DAEMON_SET,
    DEPLOYMENT,
    JOB,
    POD,
    REPLICA_SET,
    REPLICATION_CONTROLLER,
    SERVICE_ACCOUNT,
    STATEFUL_SET,
    GroupKind,
    Json,
)

# Listed one by one, since `.k8s.io` also ends the groups of add-ons that bring their own CRDs and
# operators, such as gateway.networking.k8s.io and snapshot.storage.k8s.io.
_BUILTIN_GROUPS = frozenset(
    {
        "",
        "admissionregistration.k8s.io",
        "apiextensions.k8s.io",
        "apiregistration.k8s.io",
        "apps",
        "authentication.k8s.io",
        "authorization.k8s.io",
        "autoscaling",
        "batch",
        "certificates.k8s.io",
        "coordination.k8s.io",
        "discovery.k8s.io",
        "events.k8s.io",
        "flowcontrol.apiserver.k8s.io",
        "internal.apiserver.k8s.io",
        "networking.k8s.io",
        "node.k8s.io",
        "policy",
        "rbac.authorization.k8s.io",
        "resource.k8s.io",
        "scheduling.k8s.io",
        "storage.k8s.io",
        "storagemigration.k8s.io",
    }
)

# These store no objects, and their servers are often down.
METRICS_GROUPS = frozenset({"metrics.k8s.io", "custom.metrics.k8s.io", "external.metrics.k8s.io"})

DEFAULT_ACCOUNT, ROOT_CA = "default", "kube-root-ca.crt"
# kube-controller-manager creates these again until their Namespace is terminating.
IN_EVERY_NAMESPACE = {(SERVICE_ACCOUNT.kind, DEFAULT_ACCOUNT), (CONFIG_MAP.kind, ROOT_CA)}

WORKLOADS = frozenset(
    {
        REPLICATION_CONTROLLER,
        DAEMON_SET,
        DEPLOYMENT,
        REPLICA_SET,
        STATEFUL_SET,
        CRON_JOB,
        JOB,
    }
)


def is_builtin(group: str) -> bool:
    """Whether the API server itself serves the group."""
    return group in _BUILTIN_GROUPS


def is_workload(kind: GroupKind) -> bool:
    """Whether this is a built-in kind that owns Pods. A Pod is not one."""
    return kind in WORKLOADS


def default_propagation(kind: GroupKind) -> str:
    """A workload counts as gone only once its Pods are."""
    return "Foreground" if is_workload(kind) else "Background"


def runs_pods(kind: GroupKind) -> bool:
    return kind == POD or kind in WORKLOADS


def has_finished(kind: GroupKind, document: Json) -> bool:
    """Whether this is a Job or a Pod that has succeeded or failed."""
    status = document.get("status") or {}
    if kind == JOB:
        ends = (c for c in status.get("conditions") or () if c["type"] in ("Complete", "Failed"))
        return any(each["status"] == "True" for each in ends)
    return kind == POD and status.get("phase") in ("Succeeded", "Failed")


def pod_spec(document: Json) -> Json:
    """The spec of a Pod, or of the Pods that a workload makes."""
    spec: Json = document.get("spec") or {}
    for template in ("jobTemplate", "template"):
        spec = (spec[template].get("spec") or {}) if template in spec else spec
    return spec


def guess_plural(kind: str) -> str:
    """By the rules of English, as the tools that generate CRDs apply them."""
    word = kind.lower()
    if word.endswith(("ss", "us", "is", "as", "dns", "x", "z", "ch", "sh")):
        return f"{word}es"
    if word.endswith("s"):
        return word  # It is plural already, like Endpoints.
    return f"{word[:-1]}ies" if re.search(r"[^aeiou]y$", word) else f"{word}s"
