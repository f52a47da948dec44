"""Finds the live objects that names, a label selector or manifests stand for."""

from collections.abc import Iterable, Sequence

from controller.engine.reader import GraphReader
from controller.graph.kinds import is_builtin
from controller.kube.client import Query
from controller.kube.concurrency import concurrently
from controller.kube.errors import NoSuchObjectError
from controller.kube.item import Item
from controller.kube.objects import CRD, NAMESPACE, GroupKind, Key, Resource
from controller.ops.plan.targets.manifests import Manifest, ManifestError
from controller.ops.plan.targets.object_set import ObjectSet
from controller.policy.outcome import listing
from controller.policy.selector import Selector


async def by_name(reader: GraphReader, wanted: Sequence[tuple[Resource, Key]]) -> ObjectSet:
    """It is an error only if none of them exists, so that an interrupted command can be rerun."""
    refs = list(dict.fromkeys(resource.ref(*key) for resource, key in wanted))
    title, members = listing(refs, len(refs)), await reader.find(wanted)
    if not members:
        raise NoSuchObjectError(
            404, "NotFound", f"{title} {'do' if refs[1:] else 'does'} not exist"
        )
    found = {item.ref for item in members}
    target = ObjectSet(title, members, named=True, single=len(refs) == 1, absent={*refs} - found)
    target.typed = found
    target.warnings += (f"{ref} does not exist." for ref in sorted(target.absent))
    return target


async def by_selector(
    reader: GraphReader, resources: Sequence[Resource], selector: Selector, namespace: str
) -> ObjectSet:
    """An empty namespace means all of them."""

    async def matching(resource: Resource) -> list[Item]:
        metas, _ = await reader.cluster.client.list_meta(Query(resource, namespace, str(selector)))
        # An aggregated API server may ignore the selector.
        return [Item(resource, meta) for meta in metas if selector.matches(meta.labels)]

    title = f"The {', '.join(each.plural for each in resources)} with {selector}"
    if any(each.namespaced for each in resources):
        title += f" in namespace {namespace}" if namespace else " in all namespaces"
    members = [item for found in await concurrently(matching, resources) for item in found]
    return ObjectSet(
        title, members, by_selector=True, still_member=lambda meta: selector.matches(meta.labels)
    )


async def by_manifests(
    reader: GraphReader, manifests: Sequence[Manifest], source: str, namespace: str | None
) -> ObjectSet:
    """`namespace` is the one that the user asked for, if any. Raises `ManifestError`."""
    cluster = reader.cluster
    default = namespace or cluster.client.transport.credentials.namespace
    wanted: dict[tuple[Resource, Key], None] = {}
    unserved: dict[GroupKind, None] = {}
    for manifest in manifests:
        # Metadata is the same in every version, so one that is no longer served does no harm.
        if not (resource := cluster.discovery.lookup(manifest.kind)):
            _refuse_if_misnamed(manifest, cluster.discovery)
            unserved[manifest.kind] = None
        elif not resource.namespaced:
            wanted[resource, ("", manifest.name)] = None
        elif namespace and manifest.namespace not in ("", namespace):
            raise ManifestError(
                f"{manifest.place}: {resource.ref(manifest.namespace, manifest.name)} is not in "
                f"namespace {namespace}; leave out --namespace, or change the manifest"
            )
        else:
            wanted[resource, (manifest.namespace or default, manifest.name)] = None
    members = await reader.find(wanted)
    target = ObjectSet(f"The objects in {source}", members, brings=(NAMESPACE, CRD))
    found = {(item.resource, item.meta.key) for item in target.members}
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
