"""What the garbage collector waits for in a foreground or an orphaning deletion."""

from controller.graph.relations import ownership
from controller.kube.item import Item
from controller.ops.phrases import count
from controller.ops.why import dry_runs, outages
from controller.ops.why.control_plane import nothing_holds
from controller.ops.why.explanation import Advice, CauseName, Explanation
from controller.ops.why.facts import Facts, Follow
from controller.ops.why.remedies import Impact, PatchObject
from controller.ops.why.removal import along_with


def foreground(facts: Facts, owner: Item, follow: Follow) -> list[Explanation]:
    dependents = ownership.dependents_in_any_scope(facts.graph, owner)
    blocking = [each for each in dependents if ownership.blocks_owner(each.meta, owner.meta.uid)]
    if not blocking:
        checked = "No dependent was found in any namespace or at cluster scope"
        checked += ", among the kinds that could be read" if facts.graph.unread else ""
        explanation = nothing_holds(facts, owner, checked, ownership.FOREGROUND_FINALIZER)
        explanation.evidence += [
            f"This may hide a dependent, or stall the garbage collector: {outage.message}"
            for outage in outages.hiding_objects(facts)
        ]
        return [explanation]

    def is_never_collected(dependent: Item) -> bool:
        meta = dependent.meta
        return bool(owner.meta.namespace) and not meta.namespace and not meta.terminating

    def advise(dependent: Item) -> Advice:
        if len(ownership.owner_uids(dependent.meta)) == 1:
            return along_with(owner, dependent)
        advice = f"{dependent.ref} has another owner and may stay, so only stop it from blocking: "
        return advice, _unblock(dependent, owner)

    because = [_never_collected(each, owner) for each in blocking if is_never_collected(each)]
    because += follow([each for each in blocking if not is_never_collected(each)], advise)
    message = f"Foreground deletion is waiting for {count(len(blocking), 'dependent')}"
    return [Explanation(CauseName.DEPENDENTS, message, because=because)]


def orphaning(facts: Facts, owner: Item, _: Follow) -> list[Explanation]:
    """The collector has to update each dependent, to take the ownerReference off."""
    dependents = ownership.dependents_in_any_scope(facts.graph, owner)
    for dependent in {each.resource: each for each in dependents}.values():
        if found := dry_runs.blocks_orphaning(facts, dependent, owner):
            return found
    checked = "Nothing was found to stop the garbage collector from orphaning the dependents"
    return [nothing_holds(facts, owner, checked)]


def _never_collected(dependent: Item, owner: Item) -> Explanation:
    return Explanation(
        CauseName.NEVER_COLLECTED,
        f"{dependent.ref} names {owner.ref} as a blocking owner, but Kubernetes never collects a "
        "cluster-scoped object that has a namespaced owner",
        (f"stop {dependent.ref} from blocking its owner: ", _unblock(dependent, owner)),
        about=dependent.ref,
    )


def _unblock(dependent: Item, owner: Item) -> PatchObject:
    operations = ownership.unblocking_patch(dependent.meta, owner.meta.uid)
    summary = f"set blockOwnerDeletion to false in the reference of {dependent.ref} to {owner.ref}"
    consequence = f"{dependent.ref} stays. Delete it if nothing needs it."
    return PatchObject(
        dependent, Impact.HARMLESS, summary, consequence, body=operations, type="json"
    )
