"""Follows an object to whatever it waits for, and so on down. Every chain ends in advice."""

from collections.abc import Awaitable, Callable, Sequence

from controller.api import names
from controller.graph.keep import UNDELETABLE
from controller.kube import clock
from controller.kube.errors import KubeError
from controller.kube.item import Item
from controller.kube.objects import CRD, NAMESPACE, POD, VOLUME, Key, Resource
from controller.ops.phrases import age, command
from controller.ops.why import (
    containers,
    dependents,
    dry_runs,
    finalizers,
    in_use_finalizers,
    never_guarded,
    outages,
    own_kinds,
    pods,
    protection,
    remedies,
    teardowns,
    volumes,
)
from controller.ops.why.explanation import Advice, CauseName, Explanation
from controller.ops.why.reader import AdviseOn, ClusterReader, Follow
from controller.policy import ownership

FOLLOWED = 8
"""How many of the objects that one waits for are explained. Unlike ones are chosen first."""
# Far beyond any real chain, and well within the interpreter's stack.
_DEEPEST = 40

_Explain = Callable[[ClusterReader, Item, Follow], Awaitable[list[Explanation]]]
# By kind and finalizer. The garbage collector's finalizers work on every kind.
_KNOWN_FINALIZERS: dict[tuple[str | None, str], _Explain] = {
    (None, dependents.FOREGROUND): dependents.foreground,
    (None, dependents.ORPHAN): dependents.orphaning,
    ("PersistentVolumeClaim", volumes.CLAIM_PROTECTION): volumes.claim,
    ("PersistentVolume", volumes.VOLUME_PROTECTION): volumes.volume,
    (POD.kind, pods.JOB_TRACKING): pods.job_tracking,
    (CRD.kind, "customresourcecleanup.apiextensions.k8s.io"): containers.definition,
    (names.POLICIES.kind, names.POLICY_FINALIZER): own_kinds.policy,
    (names.TRACKERS.kind, ownership.FINALIZER): own_kinds.tracker,
}


async def explain_named(
    reader: ClusterReader, resource: Resource, key: Key, followed: int = FOLLOWED
) -> Explanation | None:
    """None if there is no such object."""
    try:
        document = await reader.client.get(resource, *key)
    except KubeError as error:
        if not (because := await outages.unreadable(reader, resource, error)):
            raise
        ref = resource.ref(*key)
        return Explanation(CauseName.UNKNOWN, f"{ref} cannot be read", because=because, about=ref)
    return await explain(reader, Item.of(resource, document), followed) if document else None


async def explain_gone(reader: ClusterReader, gone: never_guarded.GoneSubject) -> Explanation:
    return await never_guarded.explain(reader, gone, _Chain(reader, FOLLOWED).follow)


async def explain_name(reader: ClusterReader, resource: Resource, key: Key) -> Explanation | None:
    """The object, and each earlier one of its name whose teardown outlasts it."""
    living, ref = await explain_named(reader, resource, key), resource.ref(*key)
    gone = [each for each in await never_guarded.find(reader) if each.item.ref == ref]
    if not (earlier := [await explain_gone(reader, each) for each in gone]):
        return living
    if not living:
        return Explanation(CauseName.GONE, f"{ref} does not exist", because=earlier, about=ref)
    living.because += earlier
    return living


async def explain(reader: ClusterReader, item: Item, followed: int = FOLLOWED) -> Explanation:
    async def advise(_: Item) -> Advice:
        plan = command("teardown plan", item.resource, item.meta.key)
        return f"nobody has asked for its deletion; {plan} shows what that would do"

    return await _Chain(reader, followed).explain(item, advise)


class _Chain:
    def __init__(self, reader: ClusterReader, followed: int) -> None:
        self._reader, self._followed = reader, followed
        self._path: list[Item] = []
        self._explained: set[str] = set()

    async def explain(self, item: Item, advise: AdviseOn) -> Explanation:
        uids = [each.meta.uid for each in self._path]
        if item.meta.uid in uids:
            return _cycle([*self._path[uids.index(item.meta.uid) :], item])
        explanation = _headline(item)
        if item.meta.uid in self._explained:
            explanation.message += " (see above)"
            return explanation
        if len(self._path) >= _DEEPEST:
            explanation.next = f"go on with {command('teardown why', item.resource, item.meta.key)}"
            return explanation
        self._explained.add(item.meta.uid)
        self._path.append(item)
        if names.is_ending(item.meta):
            explanation.because = await self._holds(item)
            if not explanation.because:
                explanation.next = f"nothing was found to hold {item.ref} any more; ask again"
        else:
            explanation.because = await self._refusals(item)
            if not explanation.roots():
                explanation.next = await advise(item)
        self._path.pop()
        return explanation

    async def follow(
        self, items: Sequence[Item], advise: AdviseOn, total: int = 0, /
    ) -> list[Explanation]:
        alike: dict[object, list[Item]] = {}
        for item in sorted(items, key=lambda item: (not names.is_ending(item.meta), item.ref)):
            shape = item.resource, item.meta.terminating, item.meta.finalizers
            alike.setdefault(shape, []).append(item)
        ranked = [(rank, item) for group in alike.values() for rank, item in enumerate(group)]
        chosen = [item for _, item in sorted(ranked, key=lambda pair: pair[0])[: self._followed]]
        found = [await self.explain(await self._with_metadata(item), advise) for item in chosen]
        more = max(total, len(items)) - len(chosen)
        return found + ([Explanation(CauseName.MORE, f"and {more:,} more")] if more else [])

    async def _with_metadata(self, item: Item) -> Item:
        """A list of users comes without their labels, annotations and managedFields."""
        if item.setters or item.meta.labels or item.meta.annotations:
            return item
        fresh = await self._reader.item(item.resource, item.meta.key)
        return fresh if fresh and fresh.meta.uid == item.meta.uid else item

    async def _refusals(self, item: Item) -> list[Explanation]:
        if item.ref in UNDELETABLE and len(self._path) == 1:
            message = "The API server never lets this object be deleted"
            return [Explanation(CauseName.DELETE_REFUSED, message, f"leave {item.ref} in place")]
        is_awaited = any(names.is_ending(waiting.meta) for waiting in self._path)
        found = await dry_runs.obstacles(self._reader, item, "DELETE", is_awaited=is_awaited)
        return found + await protection.refusals(self._reader, item, self.follow)

    async def _holds(self, item: Item) -> list[Explanation]:
        """What stops every write comes first, because nothing else can be fixed before it."""
        reader, meta = self._reader, item.meta
        blockers = await outages.conversion(reader, item.resource)
        if meta.finalizers and not blockers:
            blockers = await (
                dry_runs.blocks_finalizers(reader, item)
                if meta.terminating
                else dry_runs.obstacles(reader, item, "UPDATE")
            )
        found = []
        # A printed patch names a finalizer by its index. Going from last to first keeps the index
        # in each later patch true.
        for finalizer in reversed(meta.finalizers):
            if policy := names.policy_of(finalizer):
                found += await teardowns.held_by(reader, item, policy, self.follow)
            elif meta.terminating:
                found += await self._finalizer(item, finalizer)
        if not meta.terminating:
            return blockers + found or [_stray_request(item)]
        if item.ref.group_kind == NAMESPACE:
            found += await containers.namespace(reader, item, self.follow)
        if item.ref.group_kind == POD:
            found += await pods.stopping(reader, item)
        if blockers:
            # The refused write is the reason why a controller has not acted.
            unexplained = (CauseName.CONTROL_PLANE, CauseName.UNKNOWN)
            found = [explanation for explanation in found if explanation.cause not in unexplained]
        return blockers + found

    async def _finalizer(self, item: Item, finalizer: str) -> list[Explanation]:
        reader = self._reader
        for kind in (item.resource.kind, None):
            if known := _KNOWN_FINALIZERS.get((kind, finalizer)):
                return await known(reader, item, self.follow)
        is_volume = item.ref.group_kind == VOLUME
        is_attachers = is_volume and finalizer.startswith(volumes.ATTACHER_PREFIX)
        attached = await volumes.attachments(reader, item, self.follow) if is_attachers else []
        if attached:
            return attached
        users = await in_use_finalizers.users(reader, item, finalizer, self.follow)
        return [*users, await finalizers.foreign(reader, item, finalizer)]


def _headline(item: Item) -> Explanation:
    if began := clock.deletion_began(item.meta):
        cause, state = CauseName.TERMINATING, f"has been terminating for {age(began)}"
    elif names.is_requested(item.meta):
        cause, state = CauseName.REQUESTED, "is to be torn down, and then deleted"
    else:
        cause, state = CauseName.NOT_DELETED, "is not being deleted"
    return Explanation(cause, f"{item.ref} {state}", about=item.ref)


def _stray_request(item: Item) -> Explanation:
    delete = command("teardown delete", item.resource, item.meta.key)
    message = f"The object is annotated {names.REQUESTED}, but no BeforeDelete policy holds it"
    return Explanation(CauseName.NOT_DELETED, message, f"run {delete}, or remove the annotation")


def _cycle(members: Sequence[Item]) -> Explanation:
    loop = " -> ".join(str(member.ref) for member in members)
    advice: Advice = "break the cycle: remove one of the references or ownerReferences"
    ways_out = [
        remedies.release(member, finalizer)
        for member in members
        for finalizer in member.meta.finalizers
        if names.policy_of(finalizer) and names.is_ending(member.meta)
    ] + [
        remedies.drop(member, dependents.FOREGROUND, "The object goes before its dependents.")
        for member in members
        if dependents.FOREGROUND in member.meta.finalizers and member.meta.terminating
    ]
    if ways_out:
        advice = f"{advice}, or run ", ways_out[0]
    return Explanation(CauseName.CYCLE, f"Each of these waits for the next: {loop}", advice)
