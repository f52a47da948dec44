"""The objects of others that a deletion would take: those in a Namespace or CRD that a file or a
chart brought, and those that the finalizer of a GitOps tool deletes."""

from collections.abc import Collection, Iterator, Sequence
from functools import cache

from controller.graph import spare
from controller.graph.cascade import Cascade, DeleteRequest, cascade
from controller.graph.edges import Edge, Relation
from controller.graph.kinds import is_builtin, is_workload
from controller.graph.objects import ObjectGraph
from controller.graph.relations import containment, finalizers, helm, ownership
from controller.kube.item import Item
from controller.kube.objects import CLAIM, NAMESPACE, POD, ObjectRef, Resource
from controller.ops.plan.deletion_plan import DeletionPlan, PlanOptions
from controller.ops.plan.targets.object_set import Kept, ObjectSet
from controller.policy.outcome import listing


def brought_containers(target: ObjectSet, members: Sequence[Item]) -> list[Item]:
    """The Namespaces and CRDs among the members that the user did not choose for themselves."""
    return [i for i in members if i.resource.group_kind in target.brings and not i.meta.terminating]


def in_brought_containers(
    graph: ObjectGraph, target: ObjectSet, staying: Collection[str]
) -> list[tuple[Item, list[Item]]]:
    """Each such container, with the work in it that the target neither lists nor takes along.

    `staying` has the UIDs of the members that are kept, and so take nothing along. What a GitOps
    tool has deployed does not become the target's by going with that tool's object.
    """
    contents = [
        (container, containment.contents(graph, container))
        for container in brought_containers(target, target.members)
    ]
    if not contents:
        return []
    listed = [i for i in (*target.members, *target.last) if not containment.is_container(i)]
    listed += (item for _, items in contents for item in items if item.ref in target.hook_objects)

    def is_deployed(edge: Edge) -> bool:
        return bool(edge.finalizer and finalizers.gitops_rules(graph, edge.dependency))

    @cache
    def deletion_without(uids: frozenset[str]) -> Cascade:
        requests = (DeleteRequest(item) for item in listed if item.meta.uid not in uids)
        return cascade(graph, requests, target.absent, is_deployed)

    def of_others(items: list[Item]) -> list[Item]:
        # A kept member in this container is the target's own, and keeps the container by its mark.
        own = deletion_without(frozenset(staying).difference(item.meta.uid for item in items))
        found = (item for item in items if is_someones_work(item) and not own.goes(item))
        # Whoever reads the first few should see a Deployment, and not its Pods.
        return sorted(found, key=lambda item: (bool(ownership.owner_uids(item.meta)), item.ref))

    return [(container, of_others(items)) for container, items in contents]


def going_with_containers(
    brought: Sequence[tuple[Item, list[Item]]], deletion: Cascade
) -> list[tuple[Item, str]]:
    """Each object once, even if both its Namespace and its CRD go."""
    going = {
        item.meta.uid: (item, "Namespace" if container.resource.group_kind == NAMESPACE else "CRD")
        for container, items in brought
        if deletion.goes(container)
        for item in items
    }
    return [
        (item, f"{item.ref} is not part of the target, but would go with its {by}.")
        for item, by in going.values()
    ]


def containers_to_keep(
    graph: ObjectGraph, brought: Sequence[tuple[Item, list[Item]]]
) -> Iterator[Kept]:
    """Those that have the objects of others, or that may have because they cannot be searched."""
    for container, items in brought:
        unread = [str(r) for r in unlisted_in(graph, container) if _may_be_work(r)]
        if container.resource.group_kind == NAMESPACE:
            unread += graph.silent_groups
        elif not containment.kind_defined_by(graph, container):
            unread.append(container.meta.name)
        if names := [str(item.ref) for item in items]:
            reason = f"it has {listing(names)}, which the target did not make"
        elif unread:
            reason = f"its objects cannot be listed: {listing(sorted(unread))}"
        else:
            continue
        yield Kept(container, f"{reason}; --allow others deletes it all")


def unlisted_in(graph: ObjectGraph, container: Item) -> list[Resource]:
    """The kinds of the contents of a Namespace or CRD that could not be listed."""
    if container.resource.group_kind == NAMESPACE:
        return graph.unlisted(container.meta.name)
    defined = containment.kind_defined_by(graph, container)
    return [defined] if defined and graph.failure(defined.group_kind) else []


def by_gitops_finalizers(
    graph: ObjectGraph, target: ObjectSet, deletion: Cascade, options: PlanOptions
) -> Iterator[tuple[Item, str]]:
    """What the finalizers of the GitOps objects that the user did not choose would destroy."""
    chosen, holders = _chosen(target), set()
    for holder in (i for i in deletion.items if i.meta.finalizers and i.ref not in chosen):
        rules = finalizers.gitops_rules(graph, holder)
        subject = f"{holder.ref} would go, and its finalizer"
        if unclear := [rule.tool for rule, deletes in rules if deletes is None]:
            yield holder, f"{subject} may make {unclear[0]} delete all that it has deployed."
        for rule in (rule for rule, deletes in rules if deletes):
            holders.add(holder.meta.uid)
            if rule.outside:
                yield holder, f"{subject} makes {rule.tool} delete {rule.outside}."
    if not holders:
        return

    def is_by_holder(edge: Edge) -> bool:
        return edge.relation == Relation.DELETED_WITH and edge.dependency.meta.uid in holders

    requests = deletion.requested.values()
    without = cascade(graph, requests, target.absent, lambda e: is_by_holder(e) or options.cuts(e))
    lost = {i.meta.uid: i for i in deletion.items if is_someones_work(i) and not without.goes(i)}
    for item in sorted(lost.values(), key=lambda item: item.ref):
        if lost.keys().isdisjoint(ownership.owner_uids(item.meta)):
            for edge in filter(is_by_holder, deletion.holders(item)):
                yield item, f"{item.ref} is not part of the target, but would be {edge.how}."
                break


def deployed_since(graph: ObjectGraph, plan: DeletionPlan, new: Sequence[Item]) -> list[Edge]:
    """The same harm among objects that the plan lacks: the edges to the GitOps objects whose
    finalizers would destroy them."""
    chosen, kinds = _chosen(plan.target), {r.kind for r in graph.finalizer_rules if r.is_gitops}
    deployers = {
        i.meta.uid for i in plan.items if i.ref.group_kind in kinds and i.ref not in chosen
    }
    if not deployers:
        return []
    # The plan has shown an object that the tool has only created again.
    unplanned = {item.ref for item in new} - {item.ref for item in plan.items}
    return [
        edge
        for item in filter(is_someones_work, new)
        for edge in spare.holders(graph, item)
        if edge.finalizer and edge.dependent.ref in unplanned
        if edge.dependency.meta.uid in deployers
    ]


def _chosen(target: ObjectSet) -> Collection[ObjectRef]:
    return {item.ref for item in target.members} if target.by_selector else target.typed


def _may_be_work(resource: Resource) -> bool:
    kind = resource.group_kind
    return (
        is_workload(kind) or kind in (POD, CLAIM, *helm.RECORD_KINDS) or not is_builtin(kind.group)
    )


def is_someones_work(item: Item) -> bool:
    """Whether it is a workload, a claim, a custom resource or the record of a Helm release."""
    if item.meta.terminating:
        return False
    if item.resource.group_kind in helm.RECORD_KINDS:
        return helm.has_record_label(item.meta)
    return _may_be_work(item.resource)
