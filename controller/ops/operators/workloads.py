"""What is kept of each workload: its names, its account's rights, and whether it is running."""

import time
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from controller.kube import clock
from controller.kube.item import Item
from controller.kube.objects import Json, Resource
from controller.ops.phrases import age

DEPLOYMENTS = Resource("apps", "v1", "Deployment", "deployments", True)
STATEFUL_SETS = Resource("apps", "v1", "StatefulSet", "statefulsets", True)
DAEMON_SETS = Resource("apps", "v1", "DaemonSet", "daemonsets", True)
WORKLOAD_KINDS = (DEPLOYMENTS, STATEFUL_SETS, DAEMON_SETS)


class Grant(NamedTuple):
    """One RBAC rule that applies to a ServiceAccount."""

    role: str
    """Such as `ClusterRole backup`."""
    namespace: str
    """Where the rule applies. Empty for the whole cluster."""
    rule: Json
    is_shared: bool
    """Whether it comes from a role or a group that is not particular to this account, such as
    `edit`. Such a rule allows a write, but says nothing about what the account is for."""


class Workload(NamedTuple):
    item: Item
    account: str
    names: frozenset[str]
    """Its own name, and those of its containers, images and programs."""
    pod_labels: dict[str, str]
    wanted: int
    ready: int

    @classmethod
    def of(cls, resource: Resource, document: Json) -> "Workload":
        item, spec = Item.of(resource, document), document["spec"]
        pod, status = spec["template"]["spec"], document.get("status") or {}
        names = {item.meta.name}
        for container in pod["containers"]:
            image = container.get("image", "").partition("@")[0]
            words = container.get("command") or container.get("args") or [""]
            names |= {container["name"], _base_name(image).partition(":")[0], _base_name(words[0])}
        return cls(
            item,
            pod.get("serviceAccountName") or "default",
            frozenset(name.lower() for name in names if name),
            spec["selector"].get("matchLabels") or {},
            spec.get("replicas", status.get("desiredNumberScheduled", 1)),
            status.get("readyReplicas") or status.get("numberReady") or 0,
        )

    @property
    def is_running(self) -> bool:
        return self.wanted > 0 and self.ready > 0

    def describe_replicas(self) -> str:
        if not self.wanted:
            return "no node matches it" if self.item.resource == DAEMON_SETS else "scaled to 0"
        return f"{self.ready} of {self.wanted} Pods ready"


def _base_name(path: str) -> str:
    return path.rpartition("/")[2]


class Grants:
    """The RBAC rules of every ServiceAccount."""

    def __init__(self, roles: Iterable[Json], bindings: Iterable[Json]) -> None:
        by_key = {(e["metadata"].get("namespace", ""), e["metadata"]["name"]): e for e in roles}
        self._by_subject: dict[str, list[Grant]] = defaultdict(list)
        for binding in bindings:
            namespace, ref = binding["metadata"].get("namespace", ""), binding["roleRef"]
            role = by_key.get((namespace if ref["kind"] == "Role" else "", ref["name"]), {})
            for subject in binding.get("subjects") or ():
                name = subject["name"]
                if subject["kind"] == "ServiceAccount":
                    name = f"system:serviceaccount:{subject.get('namespace') or namespace}:{name}"
                is_shared = subject["kind"] == "Group" or _is_for_people(role)
                self._by_subject[name] += [
                    Grant(f"{ref['kind']} {ref['name']}", namespace, rule, is_shared)
                    for rule in role.get("rules") or ()
                ]

    def of(self, workload: Workload) -> Iterator[Grant]:
        namespace = workload.item.meta.namespace
        for subject in (
            f"system:serviceaccount:{namespace}:{workload.account}",
            f"system:serviceaccounts:{namespace}",
            "system:serviceaccounts",
            "system:authenticated",
        ):
            yield from self._by_subject.get(subject, ())


def _is_for_people(role: Json) -> bool:
    """Operators add their kinds to `admin` and `edit`, which many unrelated accounts have."""
    labels = role.get("metadata", {}).get("labels") or {}
    return labels.get("kubernetes.io/bootstrapping") == "rbac-defaults"


def renewed_at(lease: Json) -> float:
    return clock.moment(lease.get("spec", {}).get("renewTime")) or 0.0


def is_held(lease: Json) -> bool:
    spec = lease.get("spec", {})
    expires = renewed_at(lease) + spec.get("leaseDurationSeconds", 0)
    return bool(spec.get("holderIdentity") and expires > time.time())


def describe_lease(workload: Workload, leases: Sequence[Json]) -> str:
    """What the newest Lease that one of the workload's Pods has held shows, if there is one."""
    meta = workload.item.meta
    own = [
        lease
        for lease in leases
        if lease["metadata"]["namespace"] == meta.namespace
        and (lease.get("spec", {}).get("holderIdentity") or "").startswith(f"{meta.name}-")
    ]
    if not own:
        return ""
    newest = max(own, key=renewed_at)
    name = f"Lease {newest['metadata']['name']}"
    if is_held(newest):
        return f"it holds {name}"
    return f"{name} was last renewed {age(renewed_at(newest))} ago"


def describe_pods(pods: Sequence[Json]) -> str:
    """Why the first Pod that gives a reason is not ready, such as CrashLoopBackOff."""
    for pod in pods:
        status = pod.get("status") or {}
        containers = (
            *status.get("initContainerStatuses", ()),
            *status.get("containerStatuses", ()),
        )
        reasons = [each.get("state", {}).get("waiting", {}).get("reason") for each in containers]
        reasons += [c.get("reason") for c in status.get("conditions", ()) if c["status"] != "True"]
        if reason := next(filter(None, reasons), None):
            return f"Pod {pod['metadata']['name']} reports {reason}"
    return ""
