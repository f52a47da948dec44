"""Which members of a target are spared, because they or something that they would take is kept."""

from collections.abc import Collection, Mapping, Sequence

from controller.graph.keep import keep_mark, kept
from controller.kube.item import Item
from controller.kube.objects import ObjectRef
from controller.ops.plan.along import Deleted, containers_of, contents_of, goes_along, is_container
from controller.ops.plan.catalog import Catalog
from controller.ops.plan.object_set import Kept, ObjectSet


async def spared_members(catalog: Catalog, target: ObjectSet) -> list[Kept]:
    """A member that the user has named is never spared."""
    if target.named:
        return []
    members = {item.meta.uid: item for item in target.members}
    spared = {
        target.members[index].meta.uid: Kept(target.members[index], reason)
        for index, reason in kept(target.members).items()
    }
    contents, _ = await contents_of(catalog, [*filter(is_container, target.members)])
    containers: dict[ObjectRef, str] = {i.ref: u for u, i in members.items() if is_container(i)}
    staying = [
        *(each.item for each in (*spared.values(), *target.kept)),
        *(item for item in contents if keep_mark(item.meta, item.ref.group_kind)),
    ]
    between = await _owners_between(catalog, target, staying)
    for item in staying:
        owners = [owner.uid for owner in item.meta.owner_references]
        takers = [containers[ref] for ref in containers_of(item) if ref in containers]
        if all(uid in members or uid in between for uid in owners):
            takers += _members_above(owners, members, between)
        for uid in (uid for uid in takers if uid not in spared):
            spared[uid] = Kept(members[uid], f"deleting it would delete {item.ref}, which is kept")
            staying.append(members[uid])
    return list(spared.values())


async def _owners_between(
    catalog: Catalog, target: ObjectSet, staying: Sequence[Item]
) -> dict[str, Item]:
    """By UID, what the members own. A Deployment takes a Pod along through such a ReplicaSet."""
    if not any(item.meta.owner_references for item in staying):
        return {}
    along = await goes_along(catalog, [Deleted(i.resource, i.meta) for i in target.members])
    return {each.item.meta.uid: each.item for each in along.dependents if each.collected}


def _members_above(
    owners: Sequence[str], members: Collection[str], between: Mapping[str, Item]
) -> list[str]:
    found = list(owners)
    for uid in found:
        if uid not in members and uid in between:
            found += (o.uid for o in between[uid].meta.owner_references if o.uid not in found)
    return [uid for uid in found if uid in members]
