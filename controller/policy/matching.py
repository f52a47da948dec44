"""Whether a policy governs an object. The controller, `plan`, `delete` and `why` all ask here."""

from typing import TYPE_CHECKING, NamedTuple

from controller.api import names
from controller.kube import clock
from controller.kube.decoding import meta_of
from controller.kube.objects import NAMESPACE, Json, Meta, Resource
from controller.policy.expressions.fields import visible
from controller.policy.faults import PolicyError
from controller.policy.outcome import Outcome, explain

if TYPE_CHECKING:
    from controller.policy.policy import Policy


class PolicyMatch(NamedTuple):
    governs: bool | None
    """None if that cannot be told: because of `fault`, or else because the policy is not ready."""
    why_not: str = ""
    fault: Outcome | None = None
    can_never_run: bool = False
    """Whether the answer changes at the very moment at which the steps would start."""


_GOVERNS = PolicyMatch(True)


def match(
    policy: "Policy", resource: Resource, subject: Meta, *, deleted: bool = False
) -> PolicyMatch:
    """`subject` must have been read as `resource`, with the extract `policy.body`.

    `deleted` says that the policy itself is being deleted.
    """
    guards = names.finalizer(policy.name) in subject.finalizers
    if deleted and not (guards and is_triggered(policy.before_delete, subject)):
        return PolicyMatch(False, "the policy is being deleted, and only finishes what has begun")
    if guards and policy.spec.paused:
        return _GOVERNS  # A paused policy releases nothing, not even what no longer matches.
    if resource.group_kind != policy.subject.kind:
        return PolicyMatch(False, "the policy is for another kind")
    if names.MOVING in subject.annotations:
        return PolicyMatch(False, f"the object is annotated {names.MOVING}")
    if policy.denies_orphan and subject.annotations.get(names.ORPHAN) == subject.uid:
        return PolicyMatch(False, f"the object is annotated {names.ORPHAN}")
    if not policy.selector.matches(subject.labels):
        return PolicyMatch(False, "the object's labels do not satisfy spec.subject.labelSelector")
    if policy.when:
        variables = {"subject": visible(resource, subject, subject.extract(policy.body))}
        try:
            if not policy.when.holds(variables, resource.ref(*subject.key)):
                return PolicyMatch(False, f"`{' '.join(policy.when.source.split())}` is false")
        except PolicyError as error:
            return PolicyMatch(None, fault=explain(error))
    return _GOVERNS


def match_if_deleted(
    policy: "Policy", resource: Resource, document: Json, *, deleted: bool = False
) -> tuple[PolicyMatch, Meta]:
    """What the controller would find if the object's deletion were asked for now, and the subject
    as the steps would then see it.

    The controller guards only an object that matches while it lives, and judges it again at every
    change. So a policy runs only if it matches both before and after that request.
    """
    extractors = [policy.body] if policy.body else []
    living = meta_of(document, extractors)
    before = match(policy, resource, living, deleted=deleted)
    if is_triggered(policy.before_delete, living):
        return before, living
    ending = meta_of(_once_triggered(policy, resource, document), extractors)
    after = before if deleted else match(policy, resource, ending)
    if {before.governs, after.governs} == {True, False}:
        when = "once" if before.governs else "until"
        why_not = f"{before.why_not or after.why_not} {when} its deletion is asked for"
        return PolicyMatch(False, why_not, can_never_run=True), ending
    return (after if before.governs else before), ending


def _once_triggered(policy: "Policy", resource: Resource, document: Json) -> Json:
    metadata = dict(document["metadata"])
    if policy.before_delete:
        request = {names.REQUESTED: metadata["uid"]}
        metadata["annotations"] = (metadata.get("annotations") or {}) | request
        return document | {"metadata": metadata}
    metadata["deletionTimestamp"] = clock.now()
    if resource.group_kind == NAMESPACE:  # The DELETE itself sets this.
        document = document | {"status": (document.get("status") or {}) | {"phase": "Terminating"}}
    return document | {"metadata": metadata}


def is_triggered(before_delete: bool, subject: Meta) -> bool:
    """Whether the subject's deletion has been asked for in a way that starts a policy's steps."""
    return subject.terminating or (before_delete and names.is_requested(subject))
