"""What is kept of each workload that could be an operator: its names, and whether it is running."""

import re
from typing import NamedTuple

from controller.graph.kinds import DEFAULT_ACCOUNT, pod_spec
from controller.graph.objects import ObjectGraph
from controller.graph.relations.pod_trouble import pod_trouble
from controller.kube.item import Item
from controller.kube.objects import GroupKind, Json, Meta

OPERATOR_KINDS = tuple(GroupKind("apps", k) for k in ("Deployment", "StatefulSet", "DaemonSet"))

# The kubelet finds a CSI driver's socket in a directory that is named after the driver.
_DRIVER = re.compile(r"(?:/plugins/|--(?:driver-?name|provisioner)=)([-\w.]+)")


class WorkloadDetails(NamedTuple):
    account: str
    names: frozenset[str]
    """Its own name, and those of its containers, images and programs."""
    program: int
    """Equal for workloads that run the same images, of whatever version, with the same command."""
    drivers: frozenset[str]
    """The CSI drivers that its arguments and host paths name."""
    wanted: int
    ready: int

    @property
    def is_running(self) -> bool:
        return self.wanted > 0 and self.ready > 0


def workload_details(document: Json, meta: Meta, /) -> WorkloadDetails:
    pod, status = pod_spec(document), document.get("status") or {}
    names, program = {meta.name}, []
    texts = [(each.get("hostPath") or {}).get("path", "") for each in pod.get("volumes") or ()]
    for container in pod.get("containers") or ():
        image = _base_name(container.get("image", "").partition("@")[0]).partition(":")[0]
        words = [*(container.get("command") or ()), *(container.get("args") or ())]
        names |= {container["name"], image, *map(_base_name, words[:1])}
        program.append((image, *words))
        texts += words
    return WorkloadDetails(
        pod.get("serviceAccountName") or DEFAULT_ACCOUNT,
        frozenset(name.lower() for name in names if name),
        hash(tuple(program)),
        frozenset(_DRIVER.findall(" ".join(texts))),
        (document.get("spec") or {}).get("replicas", status.get("desiredNumberScheduled", 1)),
        status.get("readyReplicas") or status.get("numberReady") or 0,
    )


def describe_state(graph: ObjectGraph, workload: Item, details: WorkloadDetails) -> str:
    """Such as `scaled to 0`, or `0 of 1 Pods ready; Pod web-1 reports CrashLoopBackOff`."""
    if not details.wanted:
        return "no node matches it" if workload.resource.kind == "DaemonSet" else "scaled to 0"
    state = f"{details.ready} of {details.wanted} Pods ready"
    trouble = None if details.ready else pod_trouble(graph, workload)
    return f"{state}; {trouble}" if trouble else state


def _base_name(path: str) -> str:
    return path.rpartition("/")[2]
