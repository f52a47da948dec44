"""Waits for a Pod: to run to its end, to stop, or to be counted by the Job controller."""

import time

from controller.api.record import Reason
from controller.graph.relations.pod_trouble import pod_trouble
from controller.kube import clock
from controller.kube.item import Item
from controller.kube.objects import NODE, ObjectRef
from controller.ops.phrases import command
from controller.ops.why.control_plane import nothing_holds
from controller.ops.why.explanation import CauseName, Explanation, Sentence
from controller.ops.why.facts import Facts, Follow
from controller.ops.why.remedies import DeleteObject, Impact

JOB_TRACKING = "batch.kubernetes.io/job-tracking"
# When the grace period ends, the kubelet still has to kill the containers and unmount volumes.
_KILLING_SECONDS = 120.0


def running(facts: Facts, item: Item, way_out: Sentence = ()) -> Explanation:
    """For a Job or a Pod whose success is awaited. `way_out` ends the advice about a stuck one."""
    trouble = pod_trouble(facts.graph, item)
    shown = trouble.item if trouble else item
    look = command("kubectl describe", shown.resource, shown.meta.key)
    if not trouble:
        advice = f"wait for {item.ref} to succeed; {look} shows how far it is"
        message = f"{item.ref} has not finished"
        return Explanation(Reason.WAITING_FOR_OBJECTS, message, advice, about=item.ref)
    if trouble.needs_a_person:
        cause, advice = CauseName.POD_CANNOT_START, f"remove the cause, starting from {look}"
    else:
        cause, advice = CauseName.POD_PENDING, f"wait, and if that lasts start from {look}"
    message = f"{item.ref} is not running: {trouble}"
    return Explanation(cause, message, (advice, *way_out), about=item.ref)


def stopping(facts: Facts, pod: Item) -> list[Explanation]:
    """A Pod with a grace period stays until its node reports that the containers have stopped."""
    if not pod.meta.deletion_grace_period_seconds:
        return []
    if (left := (clock.moment(pod.meta.deletion_timestamp) or 0) - time.time()) > 0:
        message = f"The Pod's containers have {left:.0f}s of their grace period left"
        return [Explanation(CauseName.GRACE_PERIOD, message, "wait for the grace period to end")]
    name = facts.document(pod.ref).get("spec", {}).get("nodeName", "")
    ref = ObjectRef(*NODE, "", name)
    node = facts.document(ref) if name else {}
    conditions = node.get("status", {}).get("conditions") or ()
    ready = any(each["type"] == "Ready" and each["status"] == "True" for each in conditions)
    if ready or facts.is_unreadable(ref):
        if -left < _KILLING_SECONDS:
            message = f"The grace period is over, and node {name} is stopping the containers"
            return [Explanation(CauseName.GRACE_PERIOD, message, "wait for the Pod to stop")]
        cause, state = CauseName.POD_NOT_STOPPING, " is Ready and" if ready else ""
    else:
        cause, state = CauseName.NODE, " is not Ready and" if node else " no longer exists and"
    force = DeleteObject(
        pod,
        Impact.DISRUPTIVE,
        f"delete {pod.ref} by force",
        "If its containers still run, a replacement Pod may share their volumes and identity.",
        force=True,
    )
    return [
        Explanation(
            cause,
            f"The grace period is over, but node {name}{state} has not reported that "
            f"{pod.ref} has stopped",
            (
                f"look at the kubelet of node {name}; only if the containers have stopped, run ",
                force,
            ),
            about=ref,
        )
    ]


def job_tracking(facts: Facts, pod: Item, _: Follow) -> list[Explanation]:
    if pod.meta.deletion_grace_period_seconds:
        return []  # The Job controller waits for the containers to stop, which `stopping` explains.
    checked = "The Pod has stopped, and only the Job controller has yet to count it"
    return [nothing_holds(facts, pod, checked, JOB_TRACKING)]
