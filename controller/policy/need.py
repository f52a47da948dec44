"""A permission that a policy or a tracker needs, and as much as is known of where it needs it."""

from typing import NamedTuple

from controller.kube.objects import SERVICE_ACCOUNT, GroupKind
from controller.policy.expressions.template import Template
from controller.policy.faults import PolicyError
from controller.policy.selection import KindRef, Scope

READ = ("get", "list", "watch")
ACCOUNT = KindRef(SERVICE_ACCOUNT, "v1")
ADMISSION_KINDS = [
    KindRef(GroupKind("admissionregistration.k8s.io", kind), "v1")
    for kind in ("ValidatingAdmissionPolicy", "ValidatingAdmissionPolicyBinding")
]
MUTATING_ADMISSION_KINDS = [
    KindRef(GroupKind("admissionregistration.k8s.io", kind))
    for kind in ("MutatingAdmissionPolicy", "MutatingAdmissionPolicyBinding")
]


class Need(NamedTuple):
    kind: KindRef
    verbs: tuple[str, ...]
    namespace: str = ""
    """Empty unless it is the same for every subject, or the subject is known."""
    name: str = ""
    subresource: str = ""
    by_account: bool = False
    """Whether it is the policy's `serviceAccount` that needs it, and not the controller."""


def known_text(template: Template | None, scope: Scope | None = None) -> str:
    """What a template yields, for one subject if `scope` is given. Empty if that is not known."""
    if not template or not scope:
        return (template and template.literal) or ""
    try:
        return template.text(scope.variables)
    except PolicyError:
        return ""


def known_namespace(template: Template | None, scope: Scope | None) -> str:
    """Like `known_text`, for a namespace that defaults to the subject's."""
    return scope.namespace if scope and not template else known_text(template, scope)
