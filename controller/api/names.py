"""The names that this API writes into a cluster. They are stored there, so they never change."""

from controller.kube.errors import KubeError
from controller.kube.objects import Meta, Resource

GROUP, VERSION = "teardown.dev", "v1alpha1"

POLICIES = Resource(GROUP, VERSION, "TeardownPolicy", "teardownpolicies", False)
RECORDS = Resource(GROUP, VERSION, "Teardown", "teardowns", False)
TRACKERS = Resource(GROUP, VERSION, "ResourceTracker", "resourcetrackers", False)

FINALIZER_PREFIX = "teardown.dev/"
"""On a subject, followed by its policy's name."""
POLICY_FINALIZER = "policy.teardown.dev/subjects"
"""On a policy, for as long as a subject may carry that policy's finalizer."""
IN_USE_PREFIX = "in-use.teardown.dev/"
"""A label on a subject that a `Deny` policy finds in use, followed by the policy's name."""
DENY_ORPHAN = "teardown.dev/deny-orphan"
"""A label on a subject of a policy with `onOrphan: Deny`. manifests/orphan.yaml selects it."""

POLICY_LABEL = "teardown.dev/policy"
SUBJECT_LABEL = "teardown.dev/subject-uid"
NEVER_GUARDED_LABEL = "teardown.dev/never-guarded"
"""On the record of a subject that went before the finalizer was added."""
RELEASED = "teardown.dev/released"
"""An annotation on such a record. It ends the teardown, as removing the finalizer would."""

REQUESTED = "teardown.dev/requested"
"""An annotation on a subject. Its own UID as the value starts a `BeforeDelete` teardown."""
FINISHED = "teardown.dev/finished"
"""An annotation on a subject: its UID, once the steps that precede its deletion are done."""
EXPIRES_AT = "teardown.dev/expires-at"
EXPIRES_AFTER = "teardown.dev/expires-after"
EXPIRY_NOTICE = "teardown.dev/expiry-notice"
"""Annotations on a subject that expires. policy/expiry.py says what they hold."""
ORPHAN = "teardown.dev/orphan"
"""An annotation on a subject. Its own UID opts it out of each policy with `onOrphan: Deny`."""
APPROVED = "teardown.dev/approved"
"""An annotation on a record: the reasons, separated by commas, that no longer hold it.
On a policy: the trips of its circuit breaker that have been lifted."""
UNINSTALLING = "teardown.dev/uninstalling"
"""An annotation: a tracker with it is left alone, and a part of the install may be deleted."""
MOVING = "clusterctl.cluster.x-k8s.io/delete-for-move"
"""An annotation on an object that is being deleted only because it now lives elsewhere."""

TRASH_LABEL = "teardown.dev/trash"
"""On the Secrets in which the trash is stored."""
RETAINED_FOR_TRASH = "teardown.dev/retained-for-trash"
"""An annotation on a volume whose Retain is only for the trash's TTL. It then gets Delete back."""
NO_TRASH = "teardown.dev/no-trash"
"""An annotation on a volume whose reclaim policy the trash leaves alone."""

IN_USE_RULE = ".in-use.teardown.dev"
BEFORE_DELETE_RULE = ".before-delete.teardown.dev"
"""After a policy's name, these name the admission policies that refuse a DELETE."""
PROTECT_RULE = "kube-teardown-protect"
"""The admission policy of `teardown protect`."""
GUARD_RULE = ".guard.teardown.dev"
"""After a policy's name, this names the admission policy that adds its finalizer."""
EXPIRY_RULE = ".expiry.teardown.dev"
"""Likewise the one that lets only those who may delete a subject make it expire."""
ORPHAN_RULE = ".orphan.teardown.dev"
"""Release 0.1.0 made one for each policy with `onOrphan: Deny`. The controller only deletes it."""
VALIDATING_RULES = (IN_USE_RULE, BEFORE_DELETE_RULE, ORPHAN_RULE, EXPIRY_RULE)


def refused_by(rule: str, error: KubeError) -> bool:
    """Whether one of our admission policies with this suffix refused the request."""
    name = error.cause.name_if("AdmissionPolicyDenied") if error.cause else None
    return name is not None and name.endswith(rule)


def finalizer(policy: str) -> str:
    return FINALIZER_PREFIX + policy


def policy_of(finalizer: str) -> str | None:
    """The policy that a finalizer belongs to, if it is one of ours."""
    return finalizer[len(FINALIZER_PREFIX) :] if finalizer.startswith(FINALIZER_PREFIX) else None


def policies_on(meta: Meta) -> list[str]:
    """The policies whose finalizers the object has."""
    return [name for each in meta.finalizers if (name := policy_of(each))]


def record_name(policy: str, subject_uid: str) -> str:
    return f"{policy}.{subject_uid}"


def is_requested(subject: Meta) -> bool:
    return subject.annotations.get(REQUESTED) == subject.uid


def is_finished(subject: Meta) -> bool:
    return subject.annotations.get(FINISHED) == subject.uid


def is_ending(subject: Meta) -> bool:
    """Whether its deletion has been asked for, in either way."""
    return subject.terminating or is_requested(subject)
