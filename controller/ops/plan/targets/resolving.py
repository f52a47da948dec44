"""Finds the live objects that names or selectors stand for."""

from collections.abc import Sequence

from controller.engine.reader import GraphReader
from controller.graph.order.emptying import deleted_directly, is_in_every_namespace
from controller.kube.client import Query
from controller.kube.concurrency import concurrently
from controller.kube.errors import NoSuchObjectError
from controller.kube.item import Item
from controller.kube.objects import CRD, NAMESPACE, Key, ObjectRef, Resource
from controller.ops.plan.targets.object_set import ObjectSet
from controller.policy.outcome import listing
from controller.policy.selector import Selector

# The API server writes these for itself, and checks every ten seconds that they are there.
_OF_THE_API_SERVER = {
    ObjectRef("", "Service", "default", "kubernetes"),
    ObjectRef("", "Endpoints", "default", "kubernetes"),
    ObjectRef("discovery.k8s.io", "EndpointSlice", "default", "kubernetes"),
}


async def by_name(
    reader: GraphReader, wanted: Sequence[tuple[Resource, Key]], *, missing_ok: bool = False
) -> ObjectSet:
    """It is an error only if none of them exists, so that an interrupted command can be rerun."""
    refs = list(dict.fromkeys(resource.ref(*key) for resource, key in wanted))
    title, members = listing(refs), await reader.find(wanted)
    if not (members or missing_ok):
        raise NoSuchObjectError(
            404, "NotFound", f"{title} {'do' if refs[1:] else 'does'} not exist"
        )
    found = {item.ref for item in members}
    single = len(refs) == len(members) == 1
    target = ObjectSet(title, members, named=True, single=single, absent={*refs} - found)
    target.typed = found
    remarks = target.notes if missing_ok else target.warnings
    remarks += (f"{ref} does not exist." for ref in sorted(target.absent))
    return target


async def by_selector(
    reader: GraphReader,
    resources: Sequence[Resource],
    selector: Selector,
    namespace: str,
    fields: str = "",
) -> ObjectSet:
    """An empty namespace means all of them, and so do empty selectors."""

    async def matching(resource: Resource) -> list[Item]:
        query = Query(resource, namespace, str(selector), fields=fields)
        metas, _ = await reader.cluster.client.list_meta(query)
        # An aggregated API server may ignore the selector.
        return [Item(resource, meta) for meta in metas if selector.matches(meta.labels)]

    title = f"The {', '.join(each.plural for each in resources)}"
    if conditions := ",".join(filter(None, (str(selector), fields))):
        title += f" with {conditions}"
    if any(each.namespaced for each in resources):
        title += f" in namespace {namespace}" if namespace else " in all namespaces"
    members = [item for found in await concurrently(matching, resources) for item in found]
    by_labels = bool(selector.requirements)
    return ObjectSet(
        title,
        members,
        by_selector=by_labels,
        fields=fields,
        brings=() if by_labels else (NAMESPACE, CRD),
        still_member=lambda meta: selector.matches(meta.labels),
    )


def leave_out_what_comes_back(target: ObjectSet) -> None:
    """Drops the members that Kubernetes keeps in being, and those that go along with another.

    A Pod whose owner stays is still deleted, since whoever asks for that wants it replaced.
    """
    members = [item for item in target.members if not _is_always_there(item)]
    if always := [item.ref for item in target.members if _is_always_there(item)]:
        target.notes.append(
            f"Left out, as Kubernetes would only create it again: {listing(always)}."
        )
    # The garbage collector would give a dependent its full grace period, despite --force.
    needs_own_delete = target.propagation == "Orphan" or target.grace_seconds is not None
    going = set() if needs_own_delete else {item.meta.uid for item in members}
    target.members = deleted_directly(members, going)
    direct = {item.meta.uid for item in target.members}
    target.going_along = [item for item in members if item.meta.uid not in direct]


def _is_always_there(item: Item) -> bool:
    return item.ref in _OF_THE_API_SERVER or is_in_every_namespace(item.resource, item.meta)
