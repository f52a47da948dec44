"""Every workload that could be an operator, with the RBAC rules of its account."""

from collections import defaultdict
from functools import cached_property
from itertools import product
from typing import NamedTuple

from controller.api import names
from controller.graph.kinds import is_builtin
from controller.graph.objects import ObjectGraph
from controller.graph.relations.operates.workloads import (
    OPERATOR_KINDS,
    WorkloadDetails,
    workload_details,
)
from controller.kube.item import Item
from controller.kube.objects import (
    CLUSTER_ROLE,
    CLUSTER_ROLE_BINDING,
    ROLE,
    ROLE_BINDING,
    Json,
    Meta,
)
from controller.kube.rbac import account_user, rule_allows, subject_name

ROLE_KINDS = (ROLE, CLUSTER_ROLE)
BINDING_KINDS = (ROLE_BINDING, CLUSTER_ROLE_BINDING)


class AccountRule(NamedTuple):
    """One RBAC rule that applies to a ServiceAccount."""

    role: Item
    binding: Item
    rule: Json
    is_shared: bool
    """Whether it comes from a role or a group that is not particular to this account, such as
    `edit`. Such a rule allows a write, but says nothing about what the account is for."""

    @property
    def namespace(self) -> str:
        """Where the rule applies. Empty for the whole cluster."""
        return self.binding.meta.namespace

    @property
    def role_name(self) -> str:
        return f"{self.role.resource.kind} {self.role.meta.name}"

    @property
    def custom_groups(self) -> list[str]:
        """The custom API groups that it names. A wildcard names none."""
        groups = () if self.is_shared else self.rule.get("apiGroups") or ()
        return [group for group in groups if group != "*" and not is_builtin(group)]

    def names_resource(self, plural: str) -> bool:
        return not self.is_shared and plural in (self.rule.get("resources") or ())


class Candidate:
    def __init__(self, item: Item, details: WorkloadDetails, rules: list[AccountRule]) -> None:
        self.item, self.details, self.rules = item, details, rules

    @cached_property
    def writing_rules(self) -> list[AccountRule]:
        return [r for r in self.rules if {"update", "patch", "*"} & {*(r.rule.get("verbs") or ())}]

    def writes_by_name(self, plural: str) -> AccountRule | None:
        return next((each for each in self.writing_rules if each.names_resource(plural)), None)

    @cached_property
    def is_our_controller(self) -> bool:
        """Its policies give it rights on many kinds, though it removes only its own finalizers."""
        return bool(self.writes_by_name(f"{names.POLICIES.plural}/status"))


def candidates(graph: ObjectGraph, namespace: str = "") -> dict[str, Candidate]:
    """By UID. A tenant can ask for its own namespace, and the other queries then see those."""

    def index() -> dict[str, Candidate]:
        by_subject, found = _rules_by_subject(graph, namespace), {}
        for kind in OPERATOR_KINDS:
            for item, details in graph.extracts(kind, namespace, workload_details):
                subjects = (
                    account_user(item.meta.namespace, details.account),
                    f"system:serviceaccounts:{item.meta.namespace}",
                    "system:serviceaccounts",
                    "system:authenticated",
                )
                rules = [rule for subject in subjects for rule in by_subject.get(subject, ())]
                found[item.meta.uid] = Candidate(item, details, rules)
        return found

    return graph.cached(("operator candidates", namespace), index)


def readers_of(graph: ObjectGraph, item: Item) -> list[Candidate]:
    """The workloads of the object's namespace whose own roles let them read it through the API."""

    def index() -> dict[str, list[Candidate]]:
        by_namespace = defaultdict(list)
        for each in candidates(graph).values():
            if not all(rule.is_shared for rule in each.rules):
                by_namespace[each.item.meta.namespace].append(each)
        return by_namespace

    resource, (namespace, name) = item.resource, item.meta.key
    return [
        candidate
        for candidate in graph.cached("workloads with roles", index).get(namespace, ())
        if any(
            rule_allows(each.rule, verb, resource.group, resource.plural, name)
            for each in candidate.rules
            if not each.is_shared and each.namespace in ("", namespace)
            for verb in ("get", "list")
        )
    ]


def is_covered(lost: AccountRule, others: list[AccountRule]) -> bool:
    """Whether the other rules allow all that this one does."""
    rules = [each.rule for each in others if each.namespace in ("", lost.namespace)]
    asked = [lost.rule.get(key) or () for key in ("verbs", "apiGroups", "resources")]
    return all(
        any(rule_allows(rule, verb, group, resource, name) for rule in rules)
        for verb, group, resource, name in product(*asked, lost.rule.get("resourceNames") or [""])
    )


def _rules(role: Json, _: Meta, /) -> list[Json] | None:
    return role.get("rules") or None


def _role_and_subjects(binding: Json, _: Meta, /) -> tuple[Json, list[Json]]:
    return binding["roleRef"], binding.get("subjects") or []


def _rules_by_subject(graph: ObjectGraph, place: str) -> dict[str, list[AccountRule]]:
    roles = {e[0].meta.key: e for kind in ROLE_KINDS for e in graph.extracts(kind, place, _rules)}
    bindings = [
        e for kind in BINDING_KINDS for e in graph.extracts(kind, place, _role_and_subjects)
    ]
    by_subject: defaultdict[str, list[AccountRule]] = defaultdict(list)
    for binding, (reference, subjects) in bindings:
        namespace = binding.meta.namespace
        key = namespace if reference["kind"] == "Role" else "", reference["name"]
        if key not in roles:
            continue
        role, rules = roles[key]
        # Operators add their kinds to `admin` and `edit`, which many unrelated accounts have.
        is_for_people = role.meta.labels.get("kubernetes.io/bootstrapping") == "rbac-defaults"
        for subject in subjects:
            name = subject_name(subject, namespace)
            is_shared = is_for_people or subject["kind"] == "Group"
            by_subject[name] += [AccountRule(role, binding, rule, is_shared) for rule in rules]
    return by_subject
