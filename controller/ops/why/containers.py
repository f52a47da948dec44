"""A Namespace and a CRD stay until all that they contain is gone."""

from functools import partial

from controller.graph.locks import Refuses, refuses
from controller.graph.relations import containment
from controller.graph.relations.ownership import FOREGROUND_FINALIZER, ORPHAN_FINALIZER
from controller.kube.item import Item
from controller.kube.objects import POD, Json
from controller.kube.status import cause_in
from controller.ops.phrases import count
from controller.ops.why import dry_runs, finalizers, outages, refusals, remedies
from controller.ops.why.control_plane import nothing_holds
from controller.ops.why.explanation import CauseName, Explanation
from controller.ops.why.facts import Facts, Follow
from controller.ops.why.removal import along_with

_OWN_FINALIZER = "kubernetes"
_CONDITIONS_OF_FAILURE = ("Failure", "Remaining", "Terminating")


def namespace(facts: Facts, item: Item, follow: Follow) -> list[Explanation]:
    document = facts.document(item.ref)
    waiting_for = document.get("spec", {}).get("finalizers", [])
    blockers = dry_runs.blocks_namespace(facts, item, document) if waiting_for else []
    foreign = [
        _misplaced(item, finalizer)
        if finalizer in (FOREGROUND_FINALIZER, ORPHAN_FINALIZER)
        else finalizers.foreign(facts, item, finalizer, in_spec=True)
        for finalizer in waiting_for
        if finalizer != _OWN_FINALIZER
    ]
    if document and _OWN_FINALIZER not in waiting_for:
        return blockers + foreign
    contents = containment.contents(facts.graph, item)
    blockers += outages.hiding_objects(facts, namespaced_only=True)
    if contents:
        # The namespace controller deletes nothing else until the Pods are gone.
        terminating = [each for each in contents if each.meta.terminating]
        pods_first = any(each.ref.group_kind == POD for each in terminating)
        awaited = terminating if pods_first else _not_behind_a_lock(contents, item)
        because = follow(awaited, partial(along_with, item), 0 if pods_first else len(contents))
        message = f"The Namespace still contains {count(len(contents), 'object')}"
        blockers.append(Explanation(CauseName.NAMESPACE_CONTENTS, message, because=because))
    unseen = bool(facts.graph.unlisted(item.meta.name))
    return (blockers or _seems_empty(facts, item, document, unseen=unseen)) + foreign


def definition(facts: Facts, item: Item, follow: Follow) -> list[Explanation]:
    document = facts.document(item.ref)
    resource = containment.kind_defined_by(facts.graph, item)
    objects = containment.contents(facts.graph, item)
    error = facts.graph.failure(resource.group_kind) if resource else None
    if resource and error and (found := outages.unreadable(facts, resource)):
        return found
    if not objects:
        return _seems_empty(facts, item, document, unseen=bool(error))
    message = f"The CRD still has {count(len(objects), 'object')}"
    return [
        Explanation(
            CauseName.CRD_OBJECTS, message, because=follow(objects, partial(along_with, item))
        )
    ]


def _not_behind_a_lock(contents: list[Item], home: Item) -> list[Item]:
    """The namespace controller deletes a whole kind in one request, which stops at the first
    refusal. So the other objects of a locked one's kind stay only because of that lock."""
    locked = {
        each.ref
        for each in contents
        if refuses(each.meta, each.ref.group_kind, home.meta) is Refuses.EVERY_DELETE
    }
    kinds = {ref.group_kind for ref in locked}
    return [
        each
        for each in contents
        if each.ref in locked or each.meta.terminating or each.ref.group_kind not in kinds
    ]


def _misplaced(item: Item, finalizer: str) -> Explanation:
    message = (
        f"Blocked by {finalizer} in spec.finalizers, which only the /finalize subresource can "
        "change; the garbage collector looks for it in metadata.finalizers, so nothing removes it"
    )
    drop = remedies.drop(item, finalizer, "Nothing is left behind.", remedies.FinalizeNamespace)
    return Explanation(CauseName.FINALIZER, message, ("drop it with ", drop), about=item.ref)


def _seems_empty(facts: Facts, item: Item, document: Json, *, unseen: bool) -> list[Explanation]:
    """With nothing to be seen inside, the object's own conditions are the best evidence."""
    said = [
        condition.get("message", "")
        for condition in document.get("status", {}).get("conditions") or ()
        if condition["status"] == "True" and condition["type"].endswith(_CONDITIONS_OF_FAILURE)
    ]
    if found := refusals.outage_behind(facts, cause_in("; ".join(said))):
        return found
    if unseen:
        message = f"Some of what {item.ref} may contain cannot be read"
        advice = "ask again as someone who may list all that it holds"
        explanation = Explanation(CauseName.UNKNOWN, message, advice)
    else:
        explanation = nothing_holds(facts, item, f"Nothing is left in {item.ref}")
    explanation.evidence += [f"Its status says: {message}" for message in said]
    return [explanation]
