"""A claim waits for the Pods that mount it, and a volume for its claim and its attachments."""

from collections import defaultdict
from collections.abc import Iterator
from functools import partial

from controller.kube.item import Item
from controller.kube.objects import Json, Resource
from controller.kube.resources import PODS
from controller.ops.phrases import count
from controller.ops.why import remedies
from controller.ops.why.control_plane import nothing_holds
from controller.ops.why.explanation import Advice, CauseName, Explanation
from controller.ops.why.reader import ClusterReader, Follow
from controller.ops.why.removal import CLAIMS, remove

CLAIM_PROTECTION = "kubernetes.io/pvc-protection"
VOLUME_PROTECTION = "kubernetes.io/pv-protection"
ATTACHER_PREFIX = "external-attacher/"
_ATTACHMENTS = Resource("storage.k8s.io", "v1", "VolumeAttachment", "volumeattachments", False)


async def claim(reader: ClusterReader, item: Item, follow: Follow) -> list[Explanation]:
    namespace = item.meta.namespace
    if (mounts := await _pods_by_claim(reader, namespace)) is None:
        message = "A claim stays while a Pod mounts it, and the Pods cannot be listed"
        advice = f"ask someone who may list the Pods of namespace {namespace}"
        return [Explanation(CauseName.CLAIM_IN_USE, message, advice)]
    if not (pods := mounts.get(item.meta.name)):
        return [await nothing_holds(reader, item, "No Pod mounts the claim now", CLAIM_PROTECTION)]
    message = f"The claim is mounted by {count(len(pods), 'Pod')}"
    because = await follow(pods, partial(remove, reader))
    return [Explanation(CauseName.CLAIM_IN_USE, message, because=because)]


async def volume(reader: ClusterReader, item: Item, follow: Follow) -> list[Explanation]:
    if not (bound := await _claim_of(reader, item)):
        checked = "No claim was found for the volume"
        return [await nothing_holds(reader, item, checked, VOLUME_PROTECTION)]
    because = await follow([bound], partial(remove, reader))
    return [Explanation(CauseName.VOLUME_BOUND, "The volume is bound to a claim", because=because)]


async def attachments(reader: ClusterReader, item: Item, follow: Follow) -> list[Explanation]:
    """Empty if the volume has no VolumeAttachment, so that only its attacher is left to act."""

    async def index() -> dict[str, list[Item]]:
        found = defaultdict(list)
        for document in await reader.documents(_ATTACHMENTS) or ():
            name = document["spec"]["source"].get("persistentVolumeName")
            found[name].append(Item.of(_ATTACHMENTS, document))
        return found

    async def detach(attachment: Item) -> Advice:
        bound = await _claim_of(reader, item)
        mounts = await _pods_by_claim(reader, bound.meta.namespace) if bound else None
        if bound and mounts and (pods := mounts.get(bound.meta.name)):
            if pods[0].meta.terminating:
                return f"wait for {pods[0].ref} to go; Kubernetes then detaches the volume"
            return await remove(reader, pods[0])
        consequence = "The volume is detached from its node, even if something there still uses it."
        return (
            "no Pod is seen to use the volume, so detach it: ",
            remedies.delete(attachment, consequence=consequence),
        )

    if not (attached := (await reader.once(_ATTACHMENTS, index)).get(item.meta.name)):
        return []
    message = f"The volume's attacher waits for {count(len(attached), 'VolumeAttachment')} to go"
    return [Explanation(CauseName.VOLUME_ATTACHED, message, because=await follow(attached, detach))]


async def _claim_of(reader: ClusterReader, item: Item) -> Item | None:
    document = await reader.document(item.resource, item.meta.key) or {}
    ref = document.get("spec", {}).get("claimRef") or {}
    if not (ref.get("namespace") and ref.get("name")):
        return None
    bound = await reader.item(CLAIMS, (ref["namespace"], ref["name"]))
    return bound if bound and ref.get("uid", bound.meta.uid) == bound.meta.uid else None


async def _pods_by_claim(reader: ClusterReader, namespace: str) -> dict[str, list[Item]] | None:
    async def index() -> dict[str, list[Item]] | None:
        if (pods := await reader.documents(PODS, namespace)) is None:
            return None
        found = defaultdict(list)
        for pod in pods:
            for name in set(_mounted_claims(pod)):
                found[name].append(Item.of(PODS, pod))
        return found

    return await reader.once(("pods by claim", namespace), index)


def _mounted_claims(pod: Json) -> Iterator[str]:
    """A Pod that has no node yet does not hold a claim."""
    for mount in pod["spec"].get("volumes", ()) if pod["spec"].get("nodeName") else ():
        if "persistentVolumeClaim" in mount:
            yield mount["persistentVolumeClaim"]["claimName"]
        elif "ephemeral" in mount:
            yield f"{pod['metadata']['name']}-{mount['name']}"
