"""How strongly a workload's rights and names suggest that it is the operator. No I/O."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from controller.graph.kinds import is_builtin
from controller.kube.access import Permission
from controller.kube.objects import Resource
from controller.ops.operators.workloads import Grant, Workload

# Every operator that is built with one of these frameworks uses the framework's own finalizer.
_FRAMEWORK_DOMAINS = ("zalando.org", "javaoperatorsdk.io", "operatorframework.io")
# So many projects live under these that a name must share one more label to be related.
_SHARED_DOMAINS = ("k8s.io", "x-k8s.io", "kubernetes.io", "github.io", "openshift.io")
_COMMON_WORDS = re.compile(
    "api|apps?|cloud|com|controller|dev|finalizers?|k8s|kopf|kube|kubectl|kubernetes|main|manager"
    "|net|networking|operator|org|python|server|storage"
)
_OPERATOR_NAME = re.compile("operator|controller")

# A role that names the kind outweighs a name, because a deployment tool may have written the
# finalizer from a manifest, and is then its field manager.
_NAMES_THE_KIND = 8
_IS_THE_MANAGER = 6
_NAMES_THE_DOMAIN = 4
_SHARES_A_WORD = 1
_MAY_WRITE = 1


class Question(NamedTuple):
    resource: Resource
    namespace: str = ""
    """The object's namespace. If it is empty, rights in any namespace count."""
    finalizer: str = ""
    manager: str = ""
    """The field manager that added the finalizer."""


class Evidence(NamedTuple):
    weight: int
    """Zero if nothing suggests that the workload is the operator."""
    reasons: list[str]
    may_write: bool


def weigh(workload: Workload, grants: Sequence[Grant], question: Question) -> Evidence:
    resource, domain = question.resource, _domain_of(question.finalizer)
    writing = [grant for grant in grants if _allows_writing(grant, question)]
    found: list[tuple[int, str]] = []

    is_the_kinds_own = not domain or domain in (_project(resource.group), *_FRAMEWORK_DOMAINS)
    for_kind = next((g for g in writing if resource.group in named_groups(g)), None)
    for_domain = next((g for g in grants if domain in map(_project, named_groups(g))), None)
    if for_kind and is_the_kinds_own:
        found.append((_NAMES_THE_KIND, f"{for_kind.role} lets its account update {resource}"))
    elif for_domain and writing:
        reason = f"{for_domain.role} gives its account rights in the API groups of {domain}"
        found.append((_NAMES_THE_DOMAIN, reason))
    elif domain in _FRAMEWORK_DOMAINS and (by_name := _naming_the_resource(writing, resource)):
        # The finalizer names only the framework, and a built-in kind has no group of its own.
        found.append((_MAY_WRITE, f"{by_name.role} lets its account update {resource}"))

    manager = question.manager.lower()
    prefix = question.finalizer.partition("/")[0] if domain else question.finalizer
    words = _words(prefix or _project(resource.group)) | _words(manager)
    shared = words & _words(" ".join(workload.names))
    if _words(manager) and any(f"-{manager}-" in f"-{name}-" for name in workload.names):
        found.append((_IS_THE_MANAGER, f"it is named like the field manager {question.manager}"))
    elif writing and shared:
        rights = "" if found else f", and its account may update {resource}"
        reason = f"it is named after {min(shared)}{rights}"
        found.append((_SHARES_A_WORD + _MAY_WRITE, reason))
    elif question.finalizer and shared and _OPERATOR_NAME.search(workload.item.meta.name):
        # An uninstall may remove an operator's role before the operator itself.
        found.append((_SHARES_A_WORD, f"it is an operator that is named after {min(shared)}"))
    return Evidence(sum(weight for weight, _ in found), [why for _, why in found], bool(writing))


def _allows_writing(grant: Grant, question: Question) -> bool:
    """An operator that adds no finalizer may need to write only its objects' status."""
    if grant.namespace and question.namespace not in ("", grant.namespace):
        return False
    if grant.namespace and not question.resource.namespaced:
        return False
    return any(
        Permission(verb, question.resource, subresource).is_granted_by(grant.rule)
        for verb in ("update", "patch")
        for subresource in ("", "finalize" if question.finalizer else "status")
    )


def _naming_the_resource(grants: Sequence[Grant], resource: Resource) -> Grant | None:
    own = (grant for grant in grants if not grant.is_shared)
    return next((g for g in own if resource.plural in g.rule.get("resources", ())), None)


def named_groups(grant: Grant) -> list[str]:
    """The custom API groups that a rule names. A wildcard names none."""
    groups = () if grant.is_shared else grant.rule.get("apiGroups") or ()
    return [group for group in groups if group != "*" and not is_builtin(group)]


def _domain_of(finalizer: str) -> str:
    prefix = finalizer.partition("/")[0]
    return _project(prefix) if "." in prefix else ""


def _project(domain: str) -> str:
    """The end of a domain that one project's API groups and finalizers share."""
    labels = domain.split(".")
    return ".".join(labels[-3 if ".".join(labels[-2:]) in _SHARED_DOMAINS else -2 :])


def _words(text: str) -> set[str]:
    words = re.findall("[a-z0-9]{3,}", text.lower())
    return {word for word in words if not _COMMON_WORDS.fullmatch(word)}
