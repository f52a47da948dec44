"""What a policy needs to be allowed to do in the home cluster, worked out from the policy alone."""

from collections.abc import Iterator
from typing import NamedTuple

from controller.kube.objects import SECRET, GroupKind
from controller.policy.inventory import InventorySelection
from controller.policy.policy import Policy
from controller.policy.selection import KindRef
from controller.policy.steps import Step
from controller.policy.template import Template

READ = ("get", "list", "watch")
VERBS = {
    "delete": (*READ, "delete"),
    "waitFor": ("list", "watch"),
    "patch": (*READ, "patch"),
    "freeze": (),
}
"""What each action does to the objects that it selects."""

_JOB = KindRef(GroupKind("batch", "Job"), "v1")
_ACCOUNT = KindRef(GroupKind("", "ServiceAccount"), "v1")
_ADMISSION = [
    KindRef(GroupKind("admissionregistration.k8s.io", kind), "v1")
    for kind in ("ValidatingAdmissionPolicy", "ValidatingAdmissionPolicyBinding")
]


class Need(NamedTuple):
    field: str
    kind: KindRef
    verbs: tuple[str, ...]
    namespace: str = ""
    """Empty unless it is the same for every subject."""
    name: str = ""
    subresource: str = ""
    by_account: bool = False
    """Whether it is the policy's `serviceAccount` that needs it, and not the controller."""


def needs(policy: Policy) -> Iterator[Need]:
    """All but the kinds in an inventory, which only its entries can tell."""
    subject_verbs = (*READ, "patch", "delete") if policy.before_delete else (*READ, "patch")
    yield Need("spec.subject", policy.subject, subject_verbs)
    if policy.spec.status_condition and not policy.audits:
        yield Need("spec.statusCondition", policy.subject, ("patch",), subresource="status")
    for index, referrer in enumerate(policy.referrers):
        yield Need(f"spec.inUseBy[{index}]", referrer.kind, ("list", "watch"))
    if policy.before_delete or policy.denies:
        field = "spec.trigger" if policy.before_delete else "spec.whileInUse"
        for kind in _ADMISSION:
            yield Need(field, kind, (*READ, "create", "update", "delete"))
    if account := policy.account:
        namespace, name = _literal(account.namespace), _literal(account.name)
        yield Need("spec.serviceAccount", _ACCOUNT, ("impersonate",), namespace, name)
    for need in _needs_of_steps(policy):
        yield need._replace(by_account=account is not None)


def _needs_of_steps(policy: Policy) -> Iterator[Need]:
    for key, guest in policy.guests.items():
        namespace, name = _literal(guest.namespace), _literal(guest.name)
        yield Need(f"spec.clusters.{key}", KindRef(SECRET, "v1"), READ, namespace, name)
    for step in policy.steps:
        for selection in step.selections:
            if isinstance(selection, InventorySelection) and selection.source:
                yield Need(f"{selection.field}.from", selection.source, ("get",))
        if not step.cluster:
            for need in _needs_of_action(step):
                verbs = tuple(verb for verb in need.verbs if verb in READ or not policy.audits)
                if verbs:
                    yield need._replace(verbs=verbs)


def _needs_of_action(step: Step) -> Iterator[Need]:
    if step.action == "job":
        yield Need(step.field, _JOB, (*READ, "create"), _literal(step.job_namespace))
    if step.action == "freeze":
        for kind in _ADMISSION:
            yield Need(step.field, kind, ("get", "create", "delete"))
    for selection in step.selections:
        if not isinstance(selection, InventorySelection):
            namespace, name = _literal(selection.namespace), _literal(selection.name)
            yield Need(selection.field, selection.kind, VERBS[step.action], namespace, name)


def _literal(template: Template | None) -> str:
    return (template and template.literal) or ""
