"""A terminating Pod waits for its node to report, and a Job's Pod for the Job controller."""

import time

from controller.kube import clock
from controller.kube.item import Item
from controller.kube.objects import GroupKind, ObjectRef
from controller.ops.why.control_plane import nothing_holds
from controller.ops.why.explanation import CauseName, Explanation
from controller.ops.why.facts import Facts, Follow
from controller.ops.why.remedies import Delete, Impact

JOB_TRACKING = "batch.kubernetes.io/job-tracking"
_NODE = GroupKind("", "Node")


def stopping(facts: Facts, pod: Item) -> list[Explanation]:
    """A Pod with a grace period stays until its node reports that the containers have stopped."""
    if not pod.meta.deletion_grace_period_seconds:
        return []
    if (left := (clock.moment(pod.meta.deletion_timestamp) or 0) - time.time()) > 0:
        message = f"The Pod's containers have {left:.0f}s of their grace period left"
        return [Explanation(CauseName.GRACE_PERIOD, message, "wait for the grace period to end")]
    name = facts.document(pod.ref).get("spec", {}).get("nodeName", "")
    ref = ObjectRef(*_NODE, "", name)
    node = facts.document(ref) if name else {}
    conditions = node.get("status", {}).get("conditions") or ()
    ready = any(each["type"] == "Ready" and each["status"] == "True" for each in conditions)
    state = " is not Ready and" if node and not ready else ""
    if name and not node and not facts.is_unreadable(ref):
        state = " no longer exists and"
    force = Delete(
        pod,
        Impact.DISRUPTIVE,
        f"delete {pod.ref} by force",
        "If its containers still run, a replacement Pod may share their volumes and identity.",
        force=True,
    )
    return [
        Explanation(
            CauseName.NODE,
            f"The grace period is over, but node {name}{state} has not reported the Pod stopped",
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
