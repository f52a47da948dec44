"""Which live objects belong to a release. The record proposes, and their annotations decide."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field

from controller.api.record import Reason
from controller.engine.reader import GraphReader
from controller.graph.relations.helm import RESOURCE_POLICY, ReleaseName, release_of
from controller.kube.concurrency import concurrently
from controller.kube.errors import ForbiddenError, KubeError, UnknownKindError
from controller.kube.item import Item
from controller.kube.objects import Key, Meta, ObjectRef, Resource
from controller.ops.helm.release import ReleaseManifest
from controller.ops.plan.output import Hold
from controller.ops.plan.targets.object_set import Kept, ObjectSet
from controller.policy.outcome import explain, listing

_BY_POLICY = f"the release's manifest gives it {RESOURCE_POLICY}"


@dataclass
class Lookup:
    """What became of the objects that some manifests name."""

    live: list[tuple[Item, ReleaseManifest]] = field(default_factory=list)
    forbidden: list[tuple[Item, ReleaseManifest]] = field(default_factory=list)
    """These have only a name, and may not exist."""
    absent: set[ObjectRef] = field(default_factory=set)
    failures: list[Hold] = field(default_factory=list)


def key_of(manifest: ReleaseManifest, resource: Resource, release: ReleaseName) -> Key:
    return (manifest.namespace or release.namespace) if resource.namespaced else "", manifest.name


async def look_up(
    reader: GraphReader, release: ReleaseName, manifests: Iterable[ReleaseManifest]
) -> Lookup:
    """If several manifests name one object, the first counts."""
    lookup = Lookup()
    wanted: dict[ObjectRef, ReleaseManifest] = {}
    # One refusal then affects only one kind in one namespace.
    groups: defaultdict[tuple[Resource, str], list[Key]] = defaultdict(list)
    unknown: dict[object, UnknownKindError] = {}
    for manifest in manifests:
        try:
            # The version in an old record may no longer be served, and metadata is the same in all.
            resource = reader.cluster.discovery.lookup(manifest.group_kind)
        except UnknownKindError as error:
            unknown[manifest.group_kind] = error
            continue
        if resource and manifest.name:
            key = key_of(manifest, resource, release)
            if wanted.setdefault(resource.ref(*key), manifest) is manifest:
                groups[resource, key[0]].append(key)

    async def read(group: tuple[Resource, str]) -> list[Item]:
        resource, keys = group[0], groups[group]
        try:
            return await reader.find((resource, key) for key in keys)
        except ForbiddenError:
            unread = (Item(resource, Meta(name, namespace)) for namespace, name in keys)
            lookup.forbidden += ((item, wanted[item.ref]) for item in unread)
        except KubeError as error:
            lookup.failures.append(_unreadable(resource, error))
        return []

    found = await concurrently(read, list(groups))
    lookup.live = [(item, wanted[item.ref]) for items in found for item in items]
    lookup.absent = wanted.keys() - {item.ref for item, _ in (*lookup.live, *lookup.forbidden)}
    lookup.forbidden.sort(key=lambda pair: pair[0].ref)
    lookup.failures += (_unreadable(kind, error) for kind, error in unknown.items())
    return lookup


def add_members(target: ObjectSet, release: ReleaseName, lookup: Lookup) -> None:
    for item, manifest in lookup.live:
        if reason := _why_kept(item.meta, manifest, release):
            target.kept.append(Kept(item, reason))
        else:
            target.members.append(item)
    for item, manifest in lookup.forbidden:
        target.kept.append(Kept(item, _BY_POLICY if manifest.is_kept else "you may not read it"))
    if unread := [item.ref for item, each in lookup.forbidden if not each.is_kept]:
        message = (
            f"You may not read {listing(unread)}. Without the release's record, "
            "nothing would remove that later; ask for `get` and `delete` on it."
        )
        target.refusals.append(Hold(str(Reason.FORBIDDEN), message))
    target.absent |= lookup.absent
    target.refusals += lookup.failures


def _why_kept(meta: Meta, manifest: ReleaseManifest, release: ReleaseName) -> str:
    owner = release_of(meta)
    if not owner or not owner.namespace:
        return "its meta.helm.sh annotations do not name the release"
    if owner != release:
        return f"it belongs to {owner}"
    return _BY_POLICY if manifest.is_kept else ""


def _unreadable(kind: object, error: KubeError) -> Hold:
    return Hold(str(explain(error).reason), f"Cannot read the release's {kind}: {error}")
