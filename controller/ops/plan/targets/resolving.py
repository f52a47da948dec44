"""Finds the live objects that names, selectors or manifests stand for."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from controller.engine.reader import GraphReader
from controller.graph.kinds import is_builtin
from controller.graph.order.emptying import deleted_directly, is_in_every_namespace
from controller.kube.client import Query
from controller.kube.concurrency import concurrently
from controller.kube.errors import NoSuchObjectError
from controller.kube.item import Item
from controller.kube.objects import CRD, NAMESPACE, GroupKind, Key, ObjectRef, Resource
from controller.ops.plan.targets.manifests import Manifest, ManifestError
from controller.ops.plan.targets.object_set import Kept, ObjectSet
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
    title, members = listing(refs, len(refs)), await reader.find(wanted)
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
            f"Left out, as Kubernetes would only create it again: {listing(always, len(always))}."
        )
    # The garbage collector would give a dependent its full grace period, despite --force.
    needs_own_delete = target.propagation == "Orphan" or target.grace_seconds is not None
    going = set() if needs_own_delete else {item.meta.uid for item in members}
    target.members = deleted_directly(members, going)


def _is_always_there(item: Item) -> bool:
    return item.ref in _OF_THE_API_SERVER or is_in_every_namespace(item.resource, item.meta)


async def by_manifests(
    reader: GraphReader,
    manifests: Sequence[Manifest],
    source: str,
    namespace: str | None,
    *,
    all_namespaces: bool = False,
) -> ObjectSet:
    """`namespace` is the one that the user asked for, if any. Raises `ManifestError`."""
    cluster = reader.cluster
    default = namespace or cluster.client.transport.credentials.namespace
    wanted: defaultdict[tuple[Resource, Key], set[str]] = defaultdict(set)
    unserved: dict[GroupKind, None] = {}
    for manifest in manifests:
        # Metadata is the same in every version, so one that is no longer served does no harm.
        if not (resource := cluster.discovery.lookup(manifest.kind)):
            _refuse_if_misnamed(manifest, cluster.discovery)
            unserved[manifest.kind] = None
        elif not resource.namespaced:
            wanted[resource, ("", manifest.name)].add(manifest.uid)
        elif all_namespaces and not manifest.namespace:
            raise ManifestError(
                f"{manifest.place}: this {resource.kind} names no namespace; leave out "
                "--all-namespaces"
            )
        elif namespace and manifest.namespace not in ("", namespace):
            raise ManifestError(
                f"{manifest.place}: {resource.ref(manifest.namespace, manifest.name)} is not in "
                f"namespace {namespace}; leave out --namespace, or change the manifest"
            )
        else:
            wanted[resource, (manifest.namespace or default, manifest.name)].add(manifest.uid)
    target = ObjectSet(f"The objects in {source}", brings=(NAMESPACE, CRD))
    live = await reader.find(wanted)
    for item in live:
        if wanted[item.resource, item.meta.key] & {"", item.meta.uid}:
            target.members.append(item)
        else:
            target.kept.append(Kept(item, "it has replaced the object that the scan found"))
    found = {(item.resource, item.meta.key) for item in live}
    if absent := [resource.ref(*key) for resource, key in wanted if (resource, key) not in found]:
        target.absent = set(absent)
        target.notes.append(f"Not in the cluster: {listing(absent, len(absent))}.")
    target.warnings += (
        f"The server has no kind {kind}, so it has no such objects." for kind in unserved
    )
    return target


def _refuse_if_misnamed(manifest: Manifest, served: Iterable[Resource]) -> None:
    """The object may well exist, under a kind that is spelt differently or has changed groups."""
    group, kind = manifest.kind
    for each in served:
        is_moved = (group == "extensions" or is_builtin(group)) and is_builtin(each.group)
        if each.kind.lower() == kind.lower() and (each.group == group or is_moved):
            raise ManifestError(
                f"{manifest.place}: the server has no kind {manifest.kind}; did you mean "
                f"{each.kind} in {each.api_version}?"
            )
