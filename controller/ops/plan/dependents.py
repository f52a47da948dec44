"""Describes the objects that go along with others, and what could not be searched for more."""

from collections.abc import Sequence

from controller.api import names
from controller.graph.edges import Edge
from controller.graph.keep import keep_mark
from controller.graph.objects import ObjectGraph
from controller.graph.order.emptying import is_generated
from controller.graph.relations.operates.finder import needs_an_operator
from controller.kube.item import Item
from controller.kube.objects import NAMESPACE, Meta, Resource
from controller.ops.plan.output import PlannedObject
from controller.policy.outcome import listing


def unlisted_kinds(graph: ObjectGraph, going: Sequence[Item]) -> list[str]:
    """The kinds and API groups that may have dependents of these objects that the graph lacks."""
    places = {item.meta.namespace for item in going}
    places.update(item.meta.name for item in going if item.resource.group_kind == NAMESPACE)
    kinds = {str(resource) for place in places for resource in graph.unlisted(place)}
    return sorted(kinds | graph.silent_groups) if places else []


def describe_along(
    along: Sequence[Edge],
    unlisted: Sequence[str],
    warnings: list[str],
    notes: list[str],
    cluster: str = "",
) -> list[PlannedObject]:
    """One for each dependent. What there is to say about them is added to the two lists."""
    planned, marked = [], []
    for edge in along:
        item, why = edge.dependent, f"{'probably ' * (edge.confidence == 'Likely')}{edge.how}"
        note = "; ".join(filter(None, (why, what_precedes(item.resource, item.meta))))
        planned.append(PlannedObject.of(item.resource, item.meta, note, cluster))
        planned[-1].generated = is_generated(item.resource, item.meta)
        if keep_mark(item.meta, item.resource.group_kind):
            marked.append(f"{item.ref} ({why})")
    where = f" in cluster {cluster}" if cluster else ""
    if marked:
        warnings.append(f"Kubernetes ignores keep marks, and deletes {listing(marked)}{where}.")
    if unlisted:
        notes.append(
            f"Kubernetes may delete more than this plan shows{where}, because these kinds could "
            f"not be listed: {listing(unlisted)}."
        )
    return planned


def what_precedes(resource: Resource, meta: Meta) -> str:
    """What its finalizers would make it wait for, besides Kubernetes itself."""
    remarks = [f"policy {name} runs first" for name in names.policies_on(meta)]
    if others := [each for each in meta.finalizers if needs_an_operator(each, resource)]:
        remarks.append(f"waits for {', '.join(others)}")
    return "; ".join(remarks)
