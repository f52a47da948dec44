"""What others have put into a Namespace or CRD that a file or a chart brought."""

from collections.abc import Sequence

from controller.graph.kinds import is_builtin, is_workload
from controller.kube.item import Item
from controller.kube.objects import CLAIM, CRD, POD, Resource
from controller.kube.resources import CONFIG_MAPS, SECRETS
from controller.ops.plan.along import Deleted, containers_of, contents_of, goes_along, is_container
from controller.ops.plan.catalog import Catalog
from controller.ops.plan.object_set import Kept, ObjectSet, UnlistedContent
from controller.policy.outcome import listing

_HELM_DRIVERS = (SECRETS.group_kind, CONFIG_MAPS.group_kind)


def brought_containers(target: ObjectSet) -> list[Item]:
    """The Namespaces and CRDs among the members that the user did not choose for themselves."""
    return [
        item
        for item in target.members
        if item.resource.group_kind in target.brings and not item.meta.terminating
    ]


async def unlisted_contents(catalog: Catalog, target: ObjectSet) -> list[UnlistedContent]:
    """The workloads, claims, custom resources and Helm releases in those containers that the
    target neither lists nor owns."""
    containers = {item.ref: item for item in brought_containers(target)}
    if not containers:
        return []
    contents, _ = await contents_of(catalog, list(containers.values()))
    listed = [item for item in (*target.members, *target.last) if not is_container(item)]
    listed += (item for item in contents if item.ref in target.hook_objects)
    own = {item.meta.uid for item in listed}
    found = [i for i in contents if i.meta.uid not in own and is_someones_work(i)]
    if any(item.meta.owner_references for item in found):
        deleted = [Deleted(item.resource, item.meta) for item in listed]
        along = await goes_along(catalog, deleted, target.absent)
        own = {each.item.meta.uid for each in along.dependents}
    return [
        UnlistedContent(item, containers[ref])
        # Whoever reads the first few should see a Deployment, and not its Pods.
        for item in sorted(found, key=lambda item: (bool(item.meta.owner_references), item.ref))
        if item.meta.uid not in own
        for ref in containers_of(item)
        if ref in containers
    ]


async def containers_to_keep(
    catalog: Catalog, target: ObjectSet, unlisted: Sequence[UnlistedContent]
) -> list[Kept]:
    """Those that have unlisted contents, or that may have because they cannot be searched."""
    served = {str(resource): resource for resource in catalog.cluster.discovery}
    kept = []
    for container in brought_containers(target):
        refs = [each.item.ref for each in unlisted if each.container is container]
        _, unread = await contents_of(catalog, [container])
        unread = [kind for kind in unread if kind not in served or _may_be_work(served[kind])]
        if container.resource.group_kind == CRD and container.meta.name not in served:
            unread.append(container.meta.name)
        if refs:
            reason = f"it has objects that the target did not make ({listing(refs, len(refs))})"
        elif unread:
            reason = f"its objects cannot be listed ({listing(unread, len(unread))})"
        else:
            continue
        kept.append(Kept(container, f"{reason}; --allow others deletes it with them"))
    return kept


def _may_be_work(resource: Resource) -> bool:
    kind = resource.group_kind
    return is_workload(kind) or kind in (POD, CLAIM, *_HELM_DRIVERS) or not is_builtin(kind.group)


def is_someones_work(item: Item) -> bool:
    """Whether it is a workload, a claim, a custom resource or the record of a Helm release."""
    if item.meta.terminating:
        return False
    if item.resource.group_kind in _HELM_DRIVERS:
        return item.meta.labels.get("owner") == "helm"
    return _may_be_work(item.resource)
