"""Custom resources, and CRDs that Helm installed, for which no workload looks like the operator."""

from collections.abc import Collection

from controller.api import names
from controller.graph.kinds import is_builtin
from controller.kube.errors import ForbiddenError
from controller.kube.item import Item
from controller.kube.objects import CRD, Extractor, GroupKind, Json, Meta, Resource
from controller.ops.operators import OperatorFinder
from controller.ops.scan import marks
from controller.ops.scan.contents import Contents
from controller.ops.scan.findings import Cause, Leak
from controller.policy.outcome import listing


def _is_from_helm(document: Json, _: Meta, /) -> bool:
    """Helm never deletes the CRDs of a chart's `crds/` directory, and does not annotate them."""
    return any(e.get("manager") == "helm" for e in document["metadata"].get("managedFields") or ())


DETAILS: dict[GroupKind, Extractor] = {CRD: _is_from_helm}


async def find(contents: Contents, managed: Collection[str]) -> list[Leak]:
    """`managed` has the UIDs of the objects that a release or a subject accounts for."""
    finder = OperatorFinder(contents.cluster.client)
    leaks: list[Leak] = []
    definitions = {item.meta.name: item for item in contents.by_kind.get(CRD, ())}
    for resource in contents.cluster.discovery:
        definition = definitions.get(str(resource))
        if not _needs_an_operator(resource, definition, contents):
            continue
        items = [item for item in contents.of(resource.group_kind) if _is_loose(item, managed)]
        is_left_by_helm = definition and definition.meta.extract(_is_from_helm)
        if definition and is_left_by_helm and not contents.namespace:
            items += [definition] if _is_loose(definition, managed) else []
        if not items or await finder.is_group_in_use(resource.group):
            continue
        search = await finder.of_kind(resource)
        for kind in search.unreadable:
            contents.failed(kind, ForbiddenError(403, "Forbidden", str(kind)))
        if search.found_none:
            evidence = [
                f"No workload has a role for {resource.group}, or is named like its operator."
            ]
            if writers := [each.ref for each in search.other_writers]:
                evidence.append(
                    f"Wider roles let these update it: {listing(writers, len(writers))}."
                )
            leaks += (Leak(i, Cause.NO_OPERATOR, [*evidence, *_about(i)]) for i in items)
    uids = {leak.item.meta.uid for leak in leaks}
    # What belongs to an object that stays is that object's business.
    return [
        leak
        for leak in leaks
        if all(owner.meta.uid in uids for owner in contents.owners(leak.item))
    ]


def _needs_an_operator(resource: Resource, definition: Item | None, contents: Contents) -> bool:
    if is_builtin(resource.group) or resource.group == names.GROUP:
        return False
    if not definition:  # An aggregated API has its own server.
        return CRD not in contents.by_kind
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
