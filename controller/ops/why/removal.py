"""How to get rid of an object that something waits for, without destroying more than needed."""

from controller.graph.cascade import DeleteRequest, cascade
from controller.graph.keep import UNDELETABLE, keep_mark
from controller.graph.kinds import has_finished, is_workload
from controller.graph.order.emptying import is_in_every_namespace
from controller.graph.relations.ownership import controller_of, owner_chain
from controller.graph.spare import spare
from controller.kube.item import Item
from controller.kube.objects import CRD, NAMESPACE, NODE, POD, ObjectRef
from controller.ops.why import remedies
from controller.ops.why.control_plane import has_waited_long
from controller.ops.why.explanation import Advice, Sentence
from controller.ops.why.facts import Facts
from controller.ops.why.remedies import DeleteObject, Impact, Scale

_CONTAINERS = (NAMESPACE, CRD, NODE)
_SCALABLE = ("Deployment", "ReplicaSet", "ReplicationController", "StatefulSet")
_CLAIM_RETENTION = "persistentVolumeClaimRetentionPolicy"
_API_SERVER_SERVICE = ObjectRef("", "Service", "default", "kubernetes")


def along_with(waiting: Item, item: Item) -> Advice:
    """For an object that Kubernetes should delete because its Namespace, CRD or owner is going."""
    advice = f"wait for Kubernetes to delete {item.ref}, or do so yourself: "
    if has_waited_long(waiting):
        advice = f"Kubernetes has not deleted {item.ref}, and the cause is unknown; delete it: "
    return advice, remedies.delete(item)


def remove(facts: Facts, item: Item, otherwise: Sentence = ()) -> Sentence:
    """`otherwise` is added where deleting the object is not the answer."""
    if objection := _objection(item):
        return f"leave {item.ref} in place, {objection}", *otherwise
    advice = _way_to_remove(facts, item, otherwise)
    deleted = [part.target for part in advice if isinstance(part, DeleteObject)]
    # What is terminating goes in any case, so the advice cannot endanger it or its dependents.
    deletion = cascade(
        facts.graph, map(DeleteRequest, deleted), is_cut=lambda e: e.dependent.meta.terminating
    )
    for uid, reason in spare(deletion).items():
        kept = deletion.requested[uid].item.ref
        return f"{kept} has to stay ({reason}); if it may go, lift that mark first, then ", *advice
    return advice


def _way_to_remove(facts: Facts, item: Item, otherwise: Sentence) -> Sentence:
    if item.ref.group_kind == POD and (finished := _delete_if_finished(facts, item)):
        return f"delete {item.ref}, which has finished: ", finished
    owners = owner_chain(facts.graph, item) if controller_of(item.meta) else []
    owners = [owner for owner in owners if not owner.meta.terminating]
    if not owners:
        return f"delete the {item.resource.kind}: ", remedies.delete(item)
    # A CronJob does not start a Job again, and deleting the CronJob would end all later runs.
    top = next((owner for owner in owners if owner.resource.kind == "Job"), owners[-1])
    if not is_workload(top.ref.group_kind):
        return f"change or delete {top.ref}, which would create {item.ref} again", *otherwise
    if top.resource.kind in _SCALABLE and item.ref.group_kind == POD:
        retention = facts.document(top.ref).get("spec", {}).get(_CLAIM_RETENTION) or {}
        if retention.get("whenScaled") == "Delete":
            return (
                f"change {top.ref}, which would replace a deleted Pod; scaling it down would "
                f"delete its claims, unless you first set {_CLAIM_RETENTION}.whenScaled to Retain",
            )
        summary, consequence = f"scale {top.ref} to 0", "All of its Pods stop."
        stop = Scale(top, Impact.DISRUPTIVE, summary, consequence, replicas=0)
        return f"change or stop {top.ref}, which would replace a deleted Pod: ", stop
    return f"change or delete {top.ref}, which would replace a deleted {item.resource.kind}: ", (
        remedies.delete(top, consequence="Everything that it owns is deleted too.")
    )


def stop_using(facts: Facts, user: Item) -> Advice:
    return f"remove the reference from {user.ref}, or ", *remove(facts, user)


def _objection(item: Item) -> str:
    ref = item.ref
    if ref in UNDELETABLE:
        return "as the API server never lets it be deleted"
    if ref == _API_SERVER_SERVICE or is_in_every_namespace(item.resource, item.meta):
        return "as Kubernetes would create it again"
    if ref.group_kind in _CONTAINERS:
        return "unless everything in it is meant to go"
    mark = keep_mark(item.meta, item.ref.group_kind)
    return f"as it is marked {mark}" if mark else ""


def _delete_if_finished(facts: Facts, pod: Item) -> DeleteObject | None:
    if not has_finished(POD, facts.document(pod.ref)):
        return None
    consequence = "The Pod has finished. Its log is lost, and whatever it owns is deleted too."
    return remedies.delete(pod, Impact.REMOVES_BROKEN, consequence)
