"""Objects that a policy would delete with a subject, if only that subject still existed.

An object is a candidate if its labels or name have the form of a selection's templates. It has
leaked if no existing subject, of this policy or another, selects it.
"""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress

from controller.graph.keep import keep_mark
from controller.graph.objects import ObjectGraph
from controller.graph.relations.ownership import owner_uids
from controller.kube.item import Item
from controller.kube.objects import Json, Meta, Resource
from controller.ops.scan.findings import CheckResult, FindingCause, Leak
from controller.ops.scan.scope import scanned
from controller.policy.expressions.fields import projection, visible
from controller.policy.expressions.template import Template
from controller.policy.faults import PolicyError
from controller.policy.policy import Policy
from controller.policy.search import Search
from controller.policy.selection import KindSelection, Scope
from controller.policy.selector import Selector
from controller.policy.steps import Step

# So many tools set these that an object with one may never have had anything to do with a subject.
_COMMON_LABEL = re.compile(r"(k8s-)?app|name|instance|component|release|app\.kubernetes\.io/.*")


def find(graph: ObjectGraph, namespace: str, policy: Policy, later: ObjectGraph) -> CheckResult:
    selections = [
        (step, selection)
        for step in policy.steps
        if step.action.deletes and not step.cluster
        for selection in step.selections
        if isinstance(selection, KindSelection) and scanned(graph, namespace, selection.kind.kind)
    ]
    result, kind = CheckResult(), policy.subject.kind
    if not selections:
        return result
    body = projection(selection.reads("subject") for _, selection in selections)

    def subjects_in(place: str) -> Sequence[tuple[Item, Json | None]] | None:
        if body:
            found: Sequence[tuple[Item, Json | None]] = later.extracts(kind, place, body)
        else:
            found = [(each, None) for each in later.objects(kind, place)]
        return None if later.failure(kind, place) else found

    if (subjects := subjects_in("")) is None:
        # The subjects of one namespace account for what can only be selected from there.
        subjects = subjects_in(namespace)
        selections = [each for each in selections if _stays_in_namespace(graph, each[1])]
    if subjects is None:
        return result
    scopes = [Scope.of(each.resource, each.meta, fields) for each, fields in subjects]
    is_served = kind in later.resources
    for step, selection in selections:
        items = scanned(graph, namespace, selection.kind.kind)
        found, failed = _selected(selection, scopes, items)
        result.managed.update(found)
        doubts = list(_doubts(policy, step, selection, is_served=is_served, failed=failed))
        for item, spelling in _candidates(selection, items):
            evidence = [
                f"Step {step.name} of policy {policy.name} deletes it with its subject, by "
                f"{spelling}, and no existing {policy.subject.kind.kind} selects it.",
                *doubts,
            ]
            result.leaks.append(Leak(item, FindingCause.SUBJECT_GONE, evidence, proven=not doubts))
    return result


def _stays_in_namespace(graph: ObjectGraph, selection: KindSelection) -> bool:
    resource = graph.resources.get(selection.kind.kind)
    is_local = not (selection.namespace or selection.spec.all_namespaces)
    return is_local and bool(resource and resource.namespaced)


def _selected(
    selection: KindSelection, scopes: list[Scope], items: list[Item]
) -> tuple[list[str], int]:
    """The UIDs of what these subjects select, whatever `where` says, and on how many it fails."""
    if not items or not (selection.name or selection.selector):
        return [], 0
    searches: defaultdict[object, set[Search]] = defaultdict(set)
    failed = 0
    for scope in scopes:
        try:
            search = selection.bind(items[0].resource, scope)
        except PolicyError:
            failed += 1
        else:
            searches[search.namespace, search.name, search.distinguishing].add(search)
    keys = [key for key, _ in selection.selector.varying]

    def is_selected(meta: Meta) -> bool:
        labels = tuple((key, meta.labels.get(key)) for key in keys)
        name = meta.name if selection.name else ""
        near = (
            s for place in {meta.namespace, ""} for s in searches.get((place, name, labels), ())
        )
        return any(search.admits(meta) for search in near)

    return [item.meta.uid for item in items if is_selected(item.meta)], failed


def _candidates(selection: KindSelection, items: list[Item]) -> Iterator[tuple[Item, str]]:
    """The objects that some subject could select, each with the labels or name that show it."""
    labels = [(key, _form(value)) for key, value in selection.selector.varying]
    name, namespace = selection.name, selection.namespace
    # A name that is nothing but the subject's could be any object's.
    tells_by_name = (
        name and name.literal is None and (name.outline("") or selection.selector.common)
    )
    if not (labels or tells_by_name) or not selection.selector.has_literal_keys:
        return
    common = Selector.parse(selection.selector.common)
    name_form, namespace_form = _form(name), _form(namespace)
    for item in items:
        meta = item.meta
        if (
            common.matches(meta.labels)
            and all(form.fullmatch(meta.labels[key]) for key, form in labels)
            and name_form.fullmatch(meta.name)
            and namespace_form.fullmatch(meta.namespace)
            and not (owner_uids(meta) or keep_mark(meta, item.resource.group_kind))
            and not _fails_where(selection, item.resource, meta)
        ):
            pairs = ",".join(f"{key}={meta.labels[key]}" for key, _ in labels)
            yield item, f"the labels {pairs}" if pairs else "its name"


def _form(template: Template | None) -> re.Pattern[str]:
    """A pattern for all that a template can yield."""
    pieces = template.outline("\0").split("\0") if template else None
    return re.compile(".+".join(map(re.escape, pieces)) if pieces else ".*")


def _can_evaluate_where(selection: KindSelection) -> bool:
    where = selection.where
    return not where or not (where.reads("subject") or projection([where.reads("object")]))


def _fails_where(selection: KindSelection, resource: Resource, meta: Meta) -> bool:
    if not selection.where or not _can_evaluate_where(selection):
        return False
    with suppress(PolicyError):
        return not selection.where.holds({"object": visible(resource, meta, None)})
    return True


def _doubts(
    policy: Policy, step: Step, selection: KindSelection, *, is_served: bool, failed: int
) -> Iterator[str]:
    keys = [key for key, _ in selection.selector.varying]
    if not keys:
        yield "Only the form of its name ties it to the policy."
    elif all(_COMMON_LABEL.fullmatch(key) for key in keys):
        yield "Many tools set such labels, so it may never have had a subject."
    if not _can_evaluate_where(selection):
        yield "The step's `where` was not checked, and may leave it out."
    if step.when:
        yield "The step has a `when`, so it may have been skipped on purpose."
    if not is_served:
        yield f"The server does not have the kind {policy.subject.kind}."
    if failed:
        yield f"The selection fails on {failed:,} of the existing subjects."
