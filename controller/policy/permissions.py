"""What a policy needs to be allowed to do in the home cluster, worked out from the policy alone."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from controller.kube.objects import SECRET, GroupKind
from controller.kube.resources import ANY_RESOURCE
from controller.policy.inventory import Entries, InventorySelection
from controller.policy.need import (
    ACCOUNT,
    ADMISSION_KINDS,
    MUTATING_ADMISSION_KINDS,
    READ,
    Need,
    known_namespace,
    known_text,
)
from controller.policy.policy import Policy
from controller.policy.selection import KindRef, Scope
from controller.policy.steps import Step


class OneTeardown(NamedTuple):
    """One subject's teardown, which settles what a policy leaves open."""

    scope: Scope
    steps: Sequence[Step]
    inventories: Mapping[str, Entries]


def needs(
    policy: Policy, teardown: OneTeardown | None = None, inventory_kinds: Sequence[GroupKind] = ()
) -> Iterator[Need]:
    """Only its entries tell an inventory's kinds: give a `teardown`, or `inventory_kinds`."""
    scope = teardown.scope if teardown else None
    deletes = policy.before_delete or policy.expires
    subject_verbs = (*READ, "patch", "delete") if deletes else (*READ, "patch")
    yield Need(policy.subject, subject_verbs)
    if policy.spec.status_condition and not policy.audits:
        yield Need(policy.subject, ("patch",), subresource="status")
    for referrer in policy.referrers:
        yield Need(referrer.kind, ("list", "watch"))
    if policy.before_delete or policy.denies or policy.expires:
        for kind in ADMISSION_KINDS:
            yield Need(kind, (*READ, "create", "update", "delete"))
    if policy.spec.guard_at == "Admission":
        for kind in MUTATING_ADMISSION_KINDS:
            yield Need(kind, (*READ, "create", "update", "delete"))
    if account := policy.account:
        namespace, name = known_namespace(account.namespace, scope), known_text(account.name, scope)
        yield Need(ACCOUNT, ("impersonate",), namespace, name)
    for step in teardown.steps if teardown else policy.steps:
        if not step.cluster and not policy.audits:
            yield from step.action.controller_needs(step)
        for selection in step.inventories if step.action.reads_other_subjects(step) else ():
            if selection.source:
                namespace = known_text(selection.source_namespace)
                yield Need(selection.source, ("list",), namespace)
    for need in _needs_of_steps(policy, teardown, inventory_kinds):
        yield need._replace(by_account=account is not None)


def snapshot_needs(policy: Policy, namespace: str) -> list[Need]:
    """These are apart from the rest because a ClusterRole would grant them in every namespace."""
    verbs = ("list", "create", "delete")
    return [Need(KindRef(SECRET, "v1"), verbs, namespace)] if policy.snapshot else []


def _needs_of_steps(
    policy: Policy, teardown: OneTeardown | None, kinds: Sequence[GroupKind]
) -> Iterator[Need]:
    scope = teardown.scope if teardown else None
    steps = teardown.steps if teardown else policy.steps
    if policy.snapshot and not policy.snapshot.only_selected:
        namespace = scope.namespace if scope and policy.account else ""
        yield Need(KindRef(ANY_RESOURCE.group_kind), ("get", "list"), namespace)
    for key, guest in policy.guests.items():
        if any(step.cluster == key for step in steps):
            namespace, name = known_namespace(guest.namespace, scope), known_text(guest.name, scope)
            yield Need(KindRef(SECRET, "v1"), READ, namespace, name)
    for step in steps:
        for selection in step.inventories:
            if selection.source:
                namespace = known_namespace(selection.source_namespace, scope)
                name = known_text(selection.source_name, scope)
                if teardown and not selection.source_name:
                    name = teardown.scope.variables["subject"]["metadata"]["name"]
                yield Need(selection.source, ("get",), namespace, name)
        if not step.cluster:
            for need in _needs_of_action(step, teardown, kinds, by_account=bool(policy.account)):
                verbs = tuple(verb for verb in need.verbs if verb in READ or not policy.audits)
                if verbs:
                    yield need._replace(verbs=verbs)


def _needs_of_action(
    step: Step, teardown: OneTeardown | None, kinds: Sequence[GroupKind], *, by_account: bool
) -> Iterator[Need]:
    scope = teardown.scope if teardown else None
    yield from step.action.other_needs(step, scope)
    verbs = step.action.verbs_for(by_account=by_account)
    for selection in step.selections:
        if not isinstance(selection, InventorySelection):
            everywhere = selection.spec.all_namespaces
            namespace = "" if everywhere else known_namespace(selection.namespace, scope)
            # A watch serves every subject, so only a name that they share can narrow it.
            yield Need(selection.kind, verbs, namespace, known_text(selection.name))
        elif teardown:
            for kind, keys in teardown.inventories.get(selection.digest, {}).items():
                for namespace in sorted({key[0] for key in keys}):
                    yield Need(kind, verbs, namespace)
        else:
            yield from (Need(KindRef(each), verbs) for each in kinds)
