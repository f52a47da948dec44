"""A claim waits for the Pods that mount it, and a volume for its claim and its attachments."""

from collections import defaultdict
from functools import partial

from controller.graph.holds import CLAIM_PROTECTION, VOLUME_PROTECTION
from controller.graph.relations.binds import claim_of
from controller.graph.relations.mounts import pods_mounting
from controller.kube.item import Item
from controller.kube.objects import POD, VOLUME_ATTACHMENT, Json, Meta
from controller.ops.phrases import count
from controller.ops.why import remedies
from controller.ops.why.control_plane import nothing_holds
from controller.ops.why.explanation import Advice, CauseName, Explanation
from controller.ops.why.facts import Facts, Follow
from controller.ops.why.removal import remove

ATTACHER_PREFIX = "external-attacher/"


def claim(facts: Facts, item: Item, follow: Follow) -> list[Explanation]:
    namespace = item.meta.namespace
    pods = [each.dependent for each in pods_mounting(facts.graph, item)]
    if facts.graph.failure(POD, namespace):
        message = "A claim stays while a Pod mounts it, and the Pods cannot be listed"
        advice = f"ask someone who may list the Pods of namespace {namespace}"
        return [Explanation(CauseName.CLAIM_IN_USE, message, advice)]
    if not pods:
        return [nothing_holds(facts, item, "No Pod mounts the claim now", CLAIM_PROTECTION)]
    message = f"The claim is mounted by {count(len(pods), 'Pod')}"
    because = follow(pods, partial(remove, facts))
    return [Explanation(CauseName.CLAIM_IN_USE, message, because=because)]


def volume(facts: Facts, item: Item, follow: Follow) -> list[Explanation]:
    if not (bound := claim_of(facts.graph, item)):
        checked = "No claim was found for the volume"
        return [nothing_holds(facts, item, checked, VOLUME_PROTECTION)]
    because = follow([bound], partial(remove, facts))
    return [Explanation(CauseName.VOLUME_BOUND, "The volume is bound to a claim", because=because)]


def attachments(facts: Facts, item: Item, follow: Follow) -> list[Explanation]:
    """Empty if the volume has no VolumeAttachment, so that only its attacher is left to act."""

    def index() -> dict[str, list[Item]]:
        found = defaultdict(list)
        for attachment, name in facts.graph.extracts(VOLUME_ATTACHMENT, "", _attached_volume):
            found[name].append(attachment)
        return found

    def detach(attachment: Item) -> Advice:
        bound = claim_of(facts.graph, item)
        if bound and (pods := [each.dependent for each in pods_mounting(facts.graph, bound)]):
            if pods[0].meta.terminating:
                return f"wait for {pods[0].ref} to go; Kubernetes then detaches the volume"
            return remove(facts, pods[0])
        consequence = "The volume is detached from its node, even if something there still uses it."
        return (
            "no Pod is seen to use the volume, so detach it: ",
            remedies.delete(attachment, consequence=consequence),
        )

    if not (attached := facts.graph.cached("attachments by volume", index).get(item.meta.name)):
        return []
    message = f"The volume's attacher waits for {count(len(attached), 'VolumeAttachment')} to go"
    return [Explanation(CauseName.VOLUME_ATTACHED, message, because=follow(attached, detach))]


def _attached_volume(attachment: Json, _: Meta, /) -> str | None:
    return attachment["spec"]["source"].get("persistentVolumeName") or None
