"""What keeps a Pod from running. Whatever waits for a Pod, a Job or an operator asks here."""

from typing import NamedTuple

from controller.graph.kinds import has_finished
from controller.graph.objects import ObjectGraph
from controller.graph.relations.ownership import owner_chain
from controller.kube import clock
from controller.kube.item import Item
from controller.kube.objects import POD, Json, Meta
from controller.kube.resources import EVENTS, JOBS

_STARTING = ("ContainerCreating", "PodInitializing")
# The kubelet retries these for ever, and a Job does not count them as failures.
_BAD_SPEC = (
    *("ErrImagePull", "ImagePullBackOff", "ErrImageNeverPull", "InvalidImageName"),
    "CreateContainerConfigError",
)
_CANNOT_CREATE, _CRASHES = "CreateContainerError", "CrashLoopBackOff"
_FAILED_CREATE = "FailedCreate"
_LONGEST_MESSAGE = 300


class PodTrouble(NamedTuple):
    item: Item
    """The Pod, or the workload if that has none."""
    reason: str
    message: str
    needs_a_person: bool
    """False for what a scheduler, an autoscaler or a Job's backoffLimit may yet end."""

    def __str__(self) -> str:
        said = f"{self.item.resource.kind} {self.item.meta.name} reports {self.reason}"
        return f"{said}: {self.message[:_LONGEST_MESSAGE]}" if self.message else said


class _Report(NamedTuple):
    reason: str
    message: str = ""


class _Event(NamedTuple):
    uid: str
    last_seen: float
    is_normal: bool
    report: _Report


def pod_trouble(graph: ObjectGraph, item: Item) -> PodTrouble | None:
    """Of a Pod, or the worst among a workload's Pods. None if they run or are only starting."""
    if item.ref.group_kind == POD:
        report = graph.extract(item, _pod_report)
        return _of_pod(graph, item, report, item) if report else None
    found = [
        _of_pod(graph, pod, report, item)
        for pod, report in graph.extracts(POD, item.meta.namespace, _pod_report)
        if any(owner.meta.uid == item.meta.uid for owner in owner_chain(graph, pod))
    ]
    troubles = filter(None, found or [_of_workload(graph, item)])
    return max(troubles, key=lambda each: each.needs_a_person, default=None)


def _of_pod(graph: ObjectGraph, pod: Item, report: _Report, awaited: Item) -> PodTrouble | None:
    if report.reason in _STARTING:
        # Only an Event tells of a volume that cannot be mounted.
        if not (warning := _last_warning(graph, pod)):
            return None
        is_missing = warning.reason == "FailedMount" and warning.message.endswith("not found")
        return PodTrouble(pod, *warning, is_missing)
    crashes_for_ever = report.reason == _CRASHES and awaited.ref.group_kind != JOBS.group_kind
    return PodTrouble(
        pod, *report, crashes_for_ever or report.reason in (*_BAD_SPEC, _CANNOT_CREATE)
    )


def _of_workload(graph: ObjectGraph, workload: Item) -> PodTrouble | None:
    if not (status := graph.extract(workload, _status_without_pods)):
        return None
    for each in status.get("conditions") or ():
        if each["type"] in ("ReplicaFailure", "Suspended") and each["status"] == "True":
            reason = each.get("reason") or each["type"]
            return PodTrouble(workload, reason, each.get("message", ""), reason == _FAILED_CREATE)
    warning = _last_warning(graph, workload)
    if warning and warning.reason == _FAILED_CREATE:
        return PodTrouble(workload, *warning, needs_a_person=True)
    return None


def _status_without_pods(workload: Json, _: Meta, /) -> Json | None:
    status = {"conditions": (), **(workload.get("status") or {})}
    return None if status.get("active") or status.get("replicas") else status


def _pod_report(pod: Json, meta: Meta, /) -> _Report | None:
    if meta.terminating or has_finished(POD, pod):
        return None
    status = pod.get("status") or {}
    containers = (*status.get("initContainerStatuses", ()), *status.get("containerStatuses", ()))
    waiting = filter(None, (each.get("state", {}).get("waiting") for each in containers))
    unmet = [each for each in status.get("conditions", ()) if each["status"] != "True"]
    states = [*sorted(waiting, key=lambda each: each.get("reason") in _STARTING), *unmet]
    if not (state := next((each for each in states if each.get("reason")), None)):
        return None
    # The container runtime's errors may quote the environment, and so a Secret.
    is_quotable = state["reason"] in _BAD_SPEC or state.get("type") == "PodScheduled"
    return _Report(state["reason"], state.get("message", "") if is_quotable else "")


def _last_warning(graph: ObjectGraph, item: Item) -> _Report | None:
    """The object's latest Event, if that is a warning."""
    events = [each for _, each in graph.extracts(EVENTS.group_kind, item.meta.namespace, _event)]
    latest = max((each for each in events if each.uid == item.meta.uid), default=None)
    return latest.report if latest and not latest.is_normal else None


def _event(event: Json, _: Meta, /) -> _Event:
    reason = event.get("reason", "")
    is_quotable = reason in (_FAILED_CREATE, "FailedMount", "FailedAttachVolume")
    return _Event(
        event.get("involvedObject", {}).get("uid", ""),
        clock.last_seen(event),
        event.get("type") != "Warning",
        _Report(reason, event.get("message", "") if is_quotable else ""),
    )
