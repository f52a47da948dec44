"""The next thing to do about each reason that a record or a policy's status can give."""

from controller.api import names
from controller.api.record import Reason
from controller.kube.item import Item
from controller.ops.phrases import command
from controller.ops.why import remedies
from controller.ops.why.explanation import Advice
from controller.ops.why.remedies import Approve, Impact, PatchObject


def edit_policy(policy: str) -> str:
    return f"correct the policy, which takes effect at once: `kubectl edit teardownpolicy {policy}`"


def grant_rights(policy: str) -> str:
    return (
        f"grant the right that the message names; `kubectl get teardownpolicy {policy} -o yaml | "
        "teardown rbac -f -` prints the controller's role, and with --service-account that of "
        "the policy's own account"
    )


def resume(policy: Item) -> Advice:
    consequence = "Every teardown of the policy goes on, not only this one."
    body = {"spec": {"paused": False}}
    patch = PatchObject(policy, Impact.DISRUPTIVE, f"resume {policy.ref}", consequence, body=body)
    return "resume the policy: ", patch


def for_reason(reason: str, policy: str, subject: Item) -> Advice:
    release = remedies.release(subject, names.finalizer(policy))
    plan = command("teardown plan", subject.resource, subject.meta.key)
    approve = Approve(
        subject,
        Impact.DISRUPTIVE,
        f"approve {reason} for {subject.ref}",
        f"The steps run in full; {plan} shows what they delete.",
        reason=reason,
    )
    record = f"`kubectl describe teardown {names.record_name(policy, subject.meta.uid)}`"
    choose = "to tear it down, run ", approve, "; to keep what it has, run ", release
    table: dict[str, Advice] = {
        Reason.IS_BEING_USED: f"delete what uses {subject.ref}, or remove the references",
        Reason.WAITING_FOR_OBJECTS: ("wait; or, to leave the rest behind, run ", release),
        Reason.FORBIDDEN: grant_rights(policy),
        Reason.UNREACHABLE: (
            "bring back what the message names; if that is gone for good, run ",
            release,
        ),
        Reason.REJECTED: "remove the cause that the server gives; the controller keeps retrying",
        Reason.UNKNOWN_KIND: f"install the kind's CRD, or {edit_policy(policy)}",
        Reason.INVALID_EXPRESSION: (
            f"correct the object that the message names, or {edit_policy(policy)}"
        ),
        Reason.INVALID_STEPS: edit_policy(policy),
        Reason.INVALID_ANNOTATION: "correct the annotation that the message names",
        Reason.INVENTORY_MISSING: (
            "restore the inventory; or, to leave its objects, run ",
            release,
        ),
        Reason.DEPENDENCY_CYCLE: ("remove one of the references in the cycle, or run ", release),
        Reason.HTTP_FAILED: (
            "repair the server or the Secret that the message names, and the request is sent "
            "again; or clean up by hand and run ",
            release,
        ),
        Reason.JOB_FAILED: (
            "remove what keeps the Job from being created: if its namespace is terminating or "
            f"absent, set job.namespace in policy {policy} to one that outlives the subject; or, "
            "to skip the Job, run ",
            release,
        ),
        Reason.SNAPSHOT_FAILED: (
            "create the namespace, grant the role (`teardown rbac` prints it) or raise the quota "
            "that the message names; or, to go on without a snapshot, remove `snapshot` from "
            f"policy {policy}"
        ),
        Reason.TIMED_OUT: ("deal with what the steps still wait for, or run ", release),
        Reason.LIMIT_EXCEEDED: (f"read {plan}; if all of that is meant to go, run ", approve),
        Reason.DEFINITION_DELETED: choose,
        Reason.NAMESPACE_DELETED: choose,
        Reason.NEVER_GUARDED: choose,
        Reason.ORPHANED: choose,
        Reason.TOO_MANY_DELETIONS: (
            "find out who asked for these deletions; if this one is meant, run ",
            approve,
            "; to lift the circuit breaker for every subject, pass --all and only the kind",
        ),
        Reason.DELAYED: ("wait until the time in the message; to skip the teardown, run ", release),
        Reason.CONTENDED: "stop whatever keeps changing or recreating the object",
        Reason.INTERNAL_ERROR: (
            "read the controller's log and report the fault; to skip the teardown, run ",
            release,
        ),
    }
    return table.get(reason, (f"read {record}; to skip the teardown, run ", release))
