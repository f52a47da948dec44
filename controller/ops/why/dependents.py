"""What the garbage collector waits for in a foreground or an orphaning deletion."""

from collections import defaultdict

from controller.kube import list_all
from controller.kube.concurrency import concurrently
from controller.kube.item import Item
from controller.kube.objects import Json
from controller.ops.phrases import count
from controller.ops.why import dry_runs, outages
from controller.ops.why.control_plane import nothing_holds
from controller.ops.why.explanation import Advice, CauseName, Explanation
from controller.ops.why.reader import ClusterReader, Follow
from controller.ops.why.remedies import Impact, Patch
from controller.ops.why.removal import along_with

FOREGROUND, ORPHAN = "foregroundDeletion", "orphan"


async def foreground(reader: ClusterReader, owner: Item, follow: Follow) -> list[Explanation]:
    blocking = [
        dependent
        for dependent in await _dependents(reader, owner)
        if any(
            reference.uid == owner.meta.uid and reference.block_owner_deletion
            for reference in dependent.meta.owner_references
        )
    ]
    if not blocking:
        checked = "No dependent was found in any namespace or at cluster scope"
        checked += ", among the kinds that could be read" if reader.failures else ""
        explanation = await nothing_holds(reader, owner, checked, FOREGROUND)
        explanation.evidence += [
            f"This may hide a dependent, or stall the garbage collector: {outage.message}"
            for outage in await outages.hiding_objects(reader)
        ]
        return [explanation]

    def is_never_collected(dependent: Item) -> bool:
        meta = dependent.meta
        return bool(owner.meta.namespace) and not meta.namespace and not meta.terminating

    async def advise(dependent: Item) -> Advice:
        if len(dependent.meta.owner_references) == 1:
            return await along_with(owner, dependent)
        advice = f"{dependent.ref} has another owner and may stay, so only stop it from blocking: "
        return advice, _unblock(dependent, owner)

    because = [_never_collected(each, owner) for each in blocking if is_never_collected(each)]
    because += await follow([each for each in blocking if not is_never_collected(each)], advise)
    message = f"Foreground deletion is waiting for {count(len(blocking), 'dependent')}"
    return [Explanation(CauseName.DEPENDENTS, message, because=because)]


async def orphaning(reader: ClusterReader, owner: Item, _: Follow) -> list[Explanation]:
    """The collector has to update each dependent, to take the ownerReference off."""
    dependents = await _dependents(reader, owner)
    for dependent in {each.resource: each for each in dependents}.values():
        if found := await dry_runs.blocks_orphaning(reader, dependent, owner):
            return found
    checked = "Nothing was found to stop the garbage collector from orphaning the dependents"
    return [await nothing_holds(reader, owner, checked)]


async def _dependents(reader: ClusterReader, owner: Item) -> list[Item]:
    """The collector goes by UID alone, so a dependent in the wrong scope blocks its owner too."""

    async def index(namespace: str) -> dict[str, list[Item]]:
        candidates = list(await reader.everything(namespace))
        if namespace:
            kinds = [kind for kind in list_all.kinds(reader.cluster) if not kind.namespaced]
            candidates += [i for found in await concurrently(reader.items, kinds) for i in found]
        by_owner = defaultdict(list)
        for candidate in candidates:
            for reference in candidate.meta.owner_references:
                by_owner[reference.uid].append(candidate)
        return by_owner

    async def seen_from(namespace: str) -> list[Item]:
        by_owner = await reader.once(("dependents", namespace), lambda: index(namespace))
        return by_owner.get(owner.meta.uid, [])

    # Listing the whole cluster is slow, and is needed only if nothing is found nearby.
    return await seen_from(owner.meta.namespace) or await seen_from("")


def _never_collected(dependent: Item, owner: Item) -> Explanation:
    return Explanation(
        CauseName.NEVER_COLLECTED,
        f"{dependent.ref} names {owner.ref} as a blocking owner, but Kubernetes never collects a "
        "cluster-scoped object that has a namespaced owner",
        (f"stop {dependent.ref} from blocking its owner: ", _unblock(dependent, owner)),
        about=dependent.ref,
    )


def _unblock(dependent: Item, owner: Item) -> Patch:
    operations: list[Json] = []
    for position, reference in enumerate(dependent.meta.owner_references):
        if reference.uid == owner.meta.uid:
            path = f"/metadata/ownerReferences/{position}"
            operations.append({"op": "test", "path": f"{path}/uid", "value": reference.uid})
            operations.append({"op": "add", "path": f"{path}/blockOwnerDeletion", "value": False})
    summary = f"set blockOwnerDeletion to false in the reference of {dependent.ref} to {owner.ref}"
    consequence = f"{dependent.ref} stays. Delete it if nothing needs it."
    return Patch(dependent, Impact.HARMLESS, summary, consequence, body=operations, type="json")
