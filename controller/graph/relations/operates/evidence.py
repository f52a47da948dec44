"""How strongly a workload's rights and names suggest that it is the operator."""

import re
from functools import lru_cache
from typing import NamedTuple

from controller.graph.relations.operates.rights import AccountRule, Candidate
from controller.kube.objects import Resource
from controller.kube.rbac import rule_allows

# Every operator that is built with one of these frameworks uses the framework's own finalizer.
_FRAMEWORK_DOMAINS = ("zalando.org", "javaoperatorsdk.io", "operatorframework.io")
# So many projects live under these that a name must share one more label to be related.
_SHARED_DOMAINS = ("k8s.io", "x-k8s.io", "kubernetes.io", "github.io", "openshift.io")
_COMMON_WORDS = re.compile(
    "api|apps?|cloud|com|controller|csi|dev|driver|finalizers?|k8s|kopf|kube|kubectl|kubernetes"
    "|main|manager|net|networking|operator|org|python|server|storage"
)
_OPERATOR_NAME = re.compile("operator|controller")

# A role that names the kind outweighs a name, because a deployment tool may have written the
# finalizer from a manifest, and is then its field manager.
_NAMES_THE_KIND = 8
_IS_THE_MANAGER = 6
_NAMES_THE_DOMAIN = STRONG = 4
_IS_THE_KINDS_CONTROLLER = 3
_SHARES_A_WORD = 1
_MAY_WRITE = 1


class OperatorQuestion(NamedTuple):
    resource: Resource
    namespace: str = ""
    """The object's namespace. If it is empty, rights in any namespace count."""
    finalizer: str = ""
    manager: str = ""
    """The field manager that added the finalizer."""


class OperatorEvidence(NamedTuple):
    weight: int = 0
    """Zero if nothing suggests that the workload is the operator."""
    reasons: tuple[str, ...] = ()
    may_write: bool = False


def weigh(candidate: Candidate, question: OperatorQuestion) -> OperatorEvidence:
    resource, domain, names = question.resource, _domain_of(question.finalizer), _names(candidate)
    writing = [each for each in candidate.writing_rules if _allows_writing(each, question)]
    if not (writing or question.finalizer):
        return OperatorEvidence()
    found: list[tuple[int, str]] = []

    is_the_kinds_own = not domain or domain in (_project(resource.group), *_FRAMEWORK_DOMAINS)
    for_kind = next((each for each in writing if resource.group in each.custom_groups), None)
    by_name = next((each for each in writing if each.names_resource(resource.plural)), None)
    if for_kind and is_the_kinds_own:
        found.append((_NAMES_THE_KIND, f"{for_kind.role_name} lets its account update {resource}"))
    elif writing and (reason := _has_rights_in(candidate, domain)):
        found.append((_NAMES_THE_DOMAIN, reason))
    elif domain in _FRAMEWORK_DOMAINS and by_name:
        # The finalizer names only the framework, and a built-in kind has no group of its own.
        found.append((_MAY_WRITE, f"{by_name.role_name} lets its account update {resource}"))
    if found and f"-{resource.kind.lower()}-controller-" in f"-{candidate.item.meta.name}-":
        found.append((_IS_THE_KINDS_CONTROLLER, f"it is named as the {resource.kind} controller"))

    manager = question.manager.lower()
    prefix = question.finalizer.partition("/")[0] if domain else question.finalizer
    shared = (_words(prefix or _project(resource.group)) | _words(manager)) & names
    if _words(manager) and any(f"-{manager}-" in f"-{n}-" for n in candidate.details.names):
        found.append((_IS_THE_MANAGER, f"it is named like the field manager {question.manager}"))
    elif writing and shared:
        rights = "" if found else f", and its account may update {resource}"
        found.append((_SHARES_A_WORD + _MAY_WRITE, f"it is named after {min(shared)}{rights}"))
    elif question.finalizer and shared and _OPERATOR_NAME.search(candidate.item.meta.name):
        # An uninstall may remove an operator's role before the operator itself.
        found.append((_SHARES_A_WORD, f"it is an operator that is named after {min(shared)}"))
    reasons = tuple(reason for _, reason in found)
    return OperatorEvidence(sum(weight for weight, _ in found), reasons, bool(writing))


def weigh_as_driver(candidate: Candidate, driver: str) -> OperatorEvidence:
    if driver in candidate.details.drivers:
        return OperatorEvidence(STRONG, (f"its Pods name the driver {driver}",), True)
    rules = (each for each in candidate.rules if each.names_resource("persistentvolumes"))
    if not any({"delete", "patch", "update", "*"} & {*each.rule["verbs"]} for each in rules):
        return OperatorEvidence()
    shared = _words(driver) & _names(candidate)
    reason = _has_rights_in(candidate, _domain_of(driver))
    reason = reason or (f"it is named after {min(shared)}" if shared else "")
    reasons = (reason, "its account may change PersistentVolumes")
    return OperatorEvidence(_MAY_WRITE, reasons, True) if reason else OperatorEvidence()


def weigh_as_load_balancer(candidate: Candidate, hints: str) -> OperatorEvidence:
    """`hints` has the Service's `loadBalancerClass`, and the field manager of its address."""
    if not (rule := candidate.writes_by_name("services/status")):
        return OperatorEvidence()
    reason = f"{rule.role_name} lets its account update the status of Services"
    if shared := _words(hints) & _names(candidate):
        reasons = (reason, f"it is named after {min(shared)}")
        return OperatorEvidence(STRONG + _SHARES_A_WORD, reasons, True)
    # A provider runs its cloud controller out of sight, whatever else may write that status.
    is_the_clouds = "controller-manager" in hints
    if is_the_clouds and not any("controller-manager" in n for n in candidate.details.names):
        return OperatorEvidence()
    return OperatorEvidence(STRONG, (reason,), True)


def _has_rights_in(candidate: Candidate, domain: str) -> str:
    for each in candidate.rules if domain else ():
        if domain in map(_project, each.custom_groups):
            return f"{each.role_name} gives its account rights in the API groups of {domain}"
    return ""


def _allows_writing(each: AccountRule, question: OperatorQuestion) -> bool:
    """An operator that adds no finalizer may need to write only its objects' status."""
    resource = question.resource
    if each.namespace and not (resource.namespaced and question.namespace in ("", each.namespace)):
        return False
    if not {resource.group, "*"} & {*(each.rule.get("apiGroups") or ())}:
        return False
    return any(
        rule_allows(each.rule, verb, resource.group, resource.plural + subresource)
        for verb in ("update", "patch")
        for subresource in ("", "/finalize" if question.finalizer else "/status")
    )


def _domain_of(finalizer: str) -> str:
    prefix = finalizer.partition("/")[0]
    return _project(prefix) if "." in prefix else ""


def _project(domain: str) -> str:
    """The end of a domain that one project's API groups and finalizers share."""
    labels = domain.split(".")
    return ".".join(labels[-3 if ".".join(labels[-2:]) in _SHARED_DOMAINS else -2 :])


def _names(candidate: Candidate) -> frozenset[str]:
    return _words(" ".join(candidate.details.names))


@lru_cache(maxsize=20_000)
def _words(text: str) -> frozenset[str]:
    words = re.findall("[a-z0-9]{3,}", text.lower())
    return frozenset(word for word in words if not _COMMON_WORDS.fullmatch(word))
