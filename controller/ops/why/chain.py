"""Follows an object to whatever it waits for, and so on down. Every chain ends in advice."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from controller.api import names
from controller.graph.holds import CLAIM_PROTECTION, VOLUME_PROTECTION
from controller.graph.keep import UNDELETABLE
from controller.graph.relations.ownership import FOREGROUND_FINALIZER, ORPHAN_FINALIZER
from controller.kube import clock
from controller.kube.item import Item
from controller.kube.objects import CRD, NAMESPACE, POD, VOLUME, ObjectRef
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
from controller.ops.why.facts import FOLLOWED, AdviseOn, Facts, Follow
from controller.policy import ownership

# Far beyond any real chain, and well within the interpreter's stack.
_DEEPEST = 40

_Explain = Callable[[Facts, Item, Follow], list[Explanation]]
# By kind and finalizer. The garbage collector's finalizers work on every kind.
_KNOWN_FINALIZERS: dict[tuple[str | None, str], _Explain] = {
    (None, FOREGROUND_FINALIZER): dependents.foreground,
    (None, ORPHAN_FINALIZER): dependents.orphaning,
    ("PersistentVolumeClaim", CLAIM_PROTECTION): volumes.claim,
    ("PersistentVolume", VOLUME_PROTECTION): volumes.volume,
    (POD.kind, pods.JOB_TRACKING): pods.job_tracking,
    (CRD.kind, "customresourcecleanup.apiextensions.k8s.io"): containers.definition,
    (names.POLICIES.kind, names.POLICY_FINALIZER): own_kinds.policy,
    (names.TRACKERS.kind, ownership.FINALIZER): own_kinds.tracker,
}


def explain_gone(facts: Facts, gone: never_guarded.GoneSubject) -> Explanation:
    return never_guarded.explain(facts, gone, _Chain(facts, FOLLOWED).follow)


def with_earlier_lives(
    facts: Facts, ref: ObjectRef, living: Explanation | None
) -> Explanation | None:
    """Adds each earlier object of that name whose teardown outlasts it."""
    gone = [each for each in never_guarded.find(facts) if each.item.ref == ref]
    if not (earlier := [explain_gone(facts, each) for each in gone]):
        return living
    if not living:
        return Explanation(CauseName.GONE, f"{ref} does not exist", because=earlier, about=ref)
    return replace(living, because=living.because + earlier)


def explain(facts: Facts, item: Item, followed: int = FOLLOWED) -> Explanation:
    def advise(_: Item) -> Advice:
        plan = command("teardown plan", item.resource, item.meta.key)
        return f"nobody has asked for its deletion; {plan} shows what that would do"

    return _Chain(facts, followed).explain(item, advise)


class _Chain:
    def __init__(self, facts: Facts, followed: int) -> None:
        self._facts, self._followed = facts, followed
        self._path: list[Item] = []
        self._explained: set[str] = set()

    def explain(self, item: Item, advise: AdviseOn) -> Explanation:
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
            explanation.because = self._holds(item)
            if not explanation.because:
                explanation.next = f"nothing was found to hold {item.ref} any more; ask again"
        else:
            explanation.because = self._refusals(item)
            if not explanation.roots():
                explanation.next = advise(item)
        self._path.pop()
        return explanation

    def follow(
        self, items: Sequence[Item], advise: AdviseOn, total: int = 0, /
    ) -> list[Explanation]:
        alike: dict[object, list[Item]] = {}
        for item in sorted(items, key=lambda item: (not names.is_ending(item.meta), item.ref)):
            shape = item.resource, item.meta.terminating, item.meta.finalizers
            alike.setdefault(shape, []).append(item)
        ranked = [(rank, item) for group in alike.values() for rank, item in enumerate(group)]
        chosen = [item for _, item in sorted(ranked, key=lambda pair: pair[0])[: self._followed]]
        found = [self.explain(self._with_metadata(item), advise) for item in chosen]
        more = max(total, len(items)) - len(chosen)
        return found + ([Explanation(CauseName.MORE, f"and {more:,} more")] if more else [])

    def _with_metadata(self, item: Item) -> Item:
        """A list of users comes without their labels and annotations."""
        if item.meta.labels or item.meta.annotations:
            return item
        fresh = self._facts.graph.get(item.ref)
        return fresh if fresh and fresh.meta.uid == item.meta.uid else item

    def _refusals(self, item: Item) -> list[Explanation]:
        if item.ref in UNDELETABLE and len(self._path) == 1:
            message = "The API server never lets this object be deleted"
            return [Explanation(CauseName.DELETE_REFUSED, message, f"leave {item.ref} in place")]
        is_awaited = any(names.is_ending(waiting.meta) for waiting in self._path)
        found = dry_runs.obstacles(self._facts, item, "DELETE", is_awaited=is_awaited)
        return found + protection.refusals(self._facts, item, self.follow)

    def _holds(self, item: Item) -> list[Explanation]:
        """What stops every write comes first, because nothing else can be fixed before it."""
        facts, meta = self._facts, item.meta
        blockers = outages.conversion(facts, item.resource)
        if meta.finalizers and not blockers:
            blockers = (
                dry_runs.blocks_finalizers(facts, item)
                if meta.terminating
                else dry_runs.obstacles(facts, item, "UPDATE")
            )
        found = []
        # A printed patch names a finalizer by its index. Going from last to first keeps the index
        # in each later patch true.
        for finalizer in reversed(meta.finalizers):
            if policy := names.policy_of(finalizer):
                found += teardowns.held_by(facts, item, policy, self.follow)
            elif meta.terminating:
                found += self._finalizer(item, finalizer)
        if not meta.terminating:
            return blockers + found or [_stray_request(item)]
        if item.ref.group_kind == NAMESPACE:
            found += containers.namespace(facts, item, self.follow)
        if item.ref.group_kind == POD:
            found += pods.stopping(facts, item)
        if blockers:
            # The refused write is the reason why a controller has not acted.
            unexplained = (CauseName.CONTROL_PLANE, CauseName.UNKNOWN)
            found = [explanation for explanation in found if explanation.cause not in unexplained]
        return blockers + found

    def _finalizer(self, item: Item, finalizer: str) -> list[Explanation]:
        facts = self._facts
        for kind in (item.resource.kind, None):
            if known := _KNOWN_FINALIZERS.get((kind, finalizer)):
                return known(facts, item, self.follow)
        is_volume = item.ref.group_kind == VOLUME
        is_attachers = is_volume and finalizer.startswith(volumes.ATTACHER_PREFIX)
        attached = volumes.attachments(facts, item, self.follow) if is_attachers else []
        if attached:
            return attached
        users = in_use_finalizers.users(facts, item, finalizer, self.follow)
        return [*users, finalizers.foreign(facts, item, finalizer)]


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
        remedies.drop(member, FOREGROUND_FINALIZER, "The object goes before its dependents.")
        for member in members
        if FOREGROUND_FINALIZER in member.meta.finalizers and member.meta.terminating
    ]
    if ways_out:
        advice = f"{advice}, or run ", ways_out[0]
    return Explanation(CauseName.CYCLE, f"Each of these waits for the next: {loop}", advice)
