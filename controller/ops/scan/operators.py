"""Custom resources, and CRDs that Helm installed, for which no workload looks like the operator."""

from collections import defaultdict
from collections.abc import Collection

from controller.api import names
from controller.graph.kinds import is_builtin
from controller.graph.objects import ObjectGraph
from controller.graph.relations import ownership
from controller.graph.relations.operates.finder import operators_of_kind
from controller.graph.relations.operates.rights import candidates
from controller.graph.relations.refers_to.parameters import parameter_kinds
from controller.kube.item import Item
from controller.kube.objects import CRD, Json, Meta, Resource
from controller.ops.scan import marks
from controller.ops.scan.findings import FindingCause, Leak
from controller.ops.scan.scope import scanned
from controller.policy.outcome import listing


def _is_from_helm(document: Json, _: Meta, /) -> bool:
    """Helm never deletes the CRDs of a chart's `crds/` directory, and does not annotate them."""
    return any(e.get("manager") == "helm" for e in document["metadata"].get("managedFields") or ())


def ask_early(graph: ObjectGraph, namespace: str) -> None:
    graph.extracts(CRD, "", _is_from_helm)
    candidates(graph)
    if namespace and graph.unread:
        candidates(graph, namespace)


def find(graph: ObjectGraph, namespace: str, managed: Collection[str]) -> list[Leak]:
    leaks: list[Leak] = []
    definitions = {item.meta.name: item for item in graph.objects(CRD)}
    granted = _granted(graph)
    for kind, resource in graph.resources.items():
        definition = definitions.get(str(resource))
        if not _needs_an_operator(graph, resource, definition):
            continue
        plurals = granted.get(resource.group, set())
        if plurals & {resource.plural, "*"}:
            continue
        items = scanned(graph, namespace, kind)
        # A chart may bring a CRD that its operator only uses once a feature is turned on.
        if definition and not (namespace or plurals) and graph.extract(definition, _is_from_helm):
            items.append(definition)
        if not (items := [item for item in items if _is_loose(item, managed)]):
            continue
        search = operators_of_kind(graph, resource)
        if search.found_none:
            evidence = [f"No workload has a role for {resource}, or is named like its operator."]
            if writers := [each.ref for each in search.other_writers]:
                evidence.append(f"Wider roles let these update it: {listing(writers)}.")
            leaks += (Leak(i, FindingCause.NO_OPERATOR, [*evidence, *_about(i)]) for i in items)
    uids = {leak.item.meta.uid for leak in leaks}
    # What belongs to an object that stays is that object's business.
    return [
        leak
        for leak in leaks
        if all(
            each.meta.uid in uids
            for owner in ownership.owners(graph, leak.item)
            for each in (owner, *ownership.owner_chain(graph, owner))
        )
    ]


def _granted(graph: ObjectGraph) -> dict[str, set[str]]:
    """By custom API group, the resources that some workload has a role for, if only to read."""
    found: defaultdict[str, set[str]] = defaultdict(set)
    for candidate in candidates(graph).values():
        for each in () if candidate.is_our_controller else candidate.rules:
            for group in each.custom_groups:
                found[group].update(name.partition("/")[0] for name in each.rule["resources"])
    return found


def _needs_an_operator(graph: ObjectGraph, resource: Resource, definition: Item | None) -> bool:
    if is_builtin(resource.group) or resource.group == names.GROUP:
        return False
    if resource.group_kind in parameter_kinds(graph).values():  # The API server reads these.
        return False
    if not definition:  # An aggregated API has its own server.
        return graph.failure(CRD) is not None
    return not marks.is_exempt(definition)  # A provider runs its operators out of sight.


def _foreign_finalizers(meta: Meta) -> list[str]:
    return [each for each in meta.finalizers if not names.policy_of(each)]


def _is_loose(item: Item, managed: Collection[str]) -> bool:
    """Whatever else accounts for an object, another party's finalizer needs an operator."""
    meta = item.meta
    is_accounted_for = meta.uid in managed or meta.finalizers or marks.is_synced_from_git(meta)
    return bool(_foreign_finalizers(meta)) or not is_accounted_for


def _about(item: Item) -> list[str]:
    if item.resource.group_kind == CRD:
        return ["Helm installed it, and leaves a chart's CRDs when it uninstalls the chart."]
    return [
        f"Its finalizer {finalizer} will hold its deletion until `teardown fix` drops it."
        for finalizer in _foreign_finalizers(item.meta)
    ]
