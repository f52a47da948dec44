"""What keeps a Pod from running or from stopping, and whether that is worth waiting for."""

import time

import pytest

from controller.kube import clock
from controller.ops.why import pods
from controller.ops.why.facts import Facts
from controller.ops.why.waits import Outlook, outlook
from tests.harness import rule
from tests.unit.graph.building import graph_of, item, obj
from tests.unit.ops.why.in_memory import explained, held_by, operator, terminating

WAITS, NAMES_IT, STOPS = Outlook.ENDS_BY_ITSELF, Outlook.UNKNOWN, Outlook.OFTEN_BRIEF


def waiting(reason, message="", field="containerStatuses"):
    return {field: [{"state": {"waiting": {"reason": reason, "message": message}}}]}


def events(about, *reports):
    return [
        obj(
            "Event",
            f"event-{second}",
            apiVersion="v1",
            involvedObject={"uid": about["metadata"]["uid"]},
            lastTimestamp=clock.stamp(1000 + second),
            **dict(zip(("type", "reason", "message"), report, strict=True)),
        )
        for second, report in enumerate(reports)
    ]


def judged(asked, *others):
    root = pods.running(Facts(graph_of(asked, *others)), item(asked))
    return outlook(root.cause), root.message


CREATING = waiting("ContainerCreating")
NO_SECRET = "Warning", "FailedMount", 'secret "key" not found'
NO_ACCOUNT = "Warning", "FailedCreate", 'serviceaccount "backup" not found'
NO_ROOM = {"type": "PodScheduled", "status": "False", "reason": "Unschedulable", "message": "0/3"}


@pytest.mark.parametrize(
    ("status", "reports", "expected", "said"),
    [
        ({"phase": "Running"}, [], WAITS, "has not finished"),
        (CREATING, [], WAITS, "has not finished"),
        (CREATING, [NO_SECRET], STOPS, 'FailedMount: secret "key" not found'),
        (CREATING, [NO_SECRET, ("Normal", "Pulling", "")], WAITS, "has not finished"),
        (CREATING, [("Warning", "FailedMount", "timed out")], NAMES_IT, "timed out"),
        (waiting("ImagePullBackOff", "image x"), [], STOPS, "ImagePullBackOff: image x"),
        (
            waiting("PodInitializing") | waiting("ErrImagePull", field="initContainerStatuses"),
            [],
            STOPS,
            "ErrImagePull",
        ),
        (waiting("CrashLoopBackOff"), [], NAMES_IT, "CrashLoopBackOff"),
        ({"conditions": [NO_ROOM]}, [], NAMES_IT, "Unschedulable: 0/3"),
        ({"phase": "Failed", **waiting("ErrImagePull")}, [], WAITS, "has not finished"),
    ],
)
def test_a_job_is_judged_by_its_own_pod(status, reports, expected, said):
    job = obj("Job", "backup", status={"active": 1})
    pod = obj("Pod", "backup-a", owners=[job], status=status)
    stranger = obj("Pod", "stranger", status=waiting("InvalidImageName"))
    found, message = judged(job, pod, stranger, *events(pod, *reports))
    assert found == expected
    assert said in message


def test_a_job_with_no_pod_is_judged_by_its_latest_event():
    job = obj("Job", "backup")
    found, message = judged(job, *events(job, NO_ACCOUNT))
    assert (found, message.endswith(NO_ACCOUNT[2])) == (STOPS, True)
    assert judged(job, *events(job, NO_ACCOUNT, ("Normal", "SuccessfulCreate", "")))[0] == WAITS
    job["status"] = {"active": 1}
    assert judged(job, *events(job, NO_ACCOUNT))[0] == WAITS


def test_nothing_ends_the_crashes_of_a_bare_pod():
    assert judged(obj("Pod", "hook", status=waiting("CrashLoopBackOff")))[0] == STOPS


def test_the_runtimes_errors_are_not_quoted():
    status = waiting("RunContainerError", 'invalid environment variable "KEY=hunter2"')
    assert judged(obj("Pod", "hook", status=status))[1].endswith("reports RunContainerError")


@pytest.mark.parametrize(
    ("overdue", "ready", "expected"),
    [
        (-600, "False", Outlook.ROUTINE),
        (1, "True", Outlook.ROUTINE),
        (600, "True", Outlook.UNKNOWN),
        (1, "Unknown", Outlook.NEEDS_A_PERSON),
    ],
)
def test_a_pod_past_its_grace_is_waited_for_while_its_node_is_ready(overdue, ready, expected):
    pod = terminating(
        "Pod",
        "web",
        since=clock.stamp(time.time() - overdue),
        metadata={"deletionGracePeriodSeconds": 30},
        spec={"nodeName": "worker"},
    )
    node = obj("Node", "worker", status={"conditions": [{"type": "Ready", "status": ready}]})
    (root,) = explained(pod, node).roots()
    assert outlook(root.cause) == expected
    assert ("--force" in root.advice) == (expected != Outlook.ROUTINE)


def test_an_operator_with_no_pod_says_why_none_is_created():
    deployment, *rights = operator("backups", rule("update", "databases", "example.com"))
    refused = {"type": "ReplicaFailure", "status": "True", "reason": "FailedCreate"}
    deployment["status"] = {"conditions": [refused | {"message": "exceeded quota"}]}
    (root,) = explained(held_by("Database", "db"), deployment, *rights).roots()
    assert "Deployment backups reports FailedCreate: exceeded quota" in root.message
