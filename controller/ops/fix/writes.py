"""Makes the change that a remedy describes, and only to the object with the UID that was seen."""

from controller.engine.deleter import Deleter, Result
from controller.engine.target import Target
from controller.kube import editing
from controller.kube.client import Client, path_of
from controller.kube.cluster import Cluster
from controller.kube.errors import KubeError
from controller.kube.item import Item
from controller.kube.objects import Json, Meta
from controller.ops import approve, release
from controller.ops.why.remedies import (
    Approve,
    CreateNamespace,
    DeleteObject,
    DropFinalizer,
    DropOwnFinalizer,
    FinalizeNamespace,
    Impact,
    PatchObject,
    Remedy,
    Scale,
)


async def perform(cluster: Cluster, remedy: Remedy) -> None:
    client, target = cluster.client, remedy.target
    resource, meta = target.resource, target.meta
    match remedy:
        case PatchObject(body=list(operations)):
            await client.json_patch(resource, meta, operations)
        case PatchObject(body=dict(body), type="strategic"):
            await client.request(
                "PATCH",
                path_of(resource, *meta.key),
                body={**body, "metadata": {**body.get("metadata", {}), "uid": meta.uid}},
                content_type="application/strategic-merge-patch+json",
            )
        case PatchObject(body=dict(body)):
            await editing.edit(client, resource, meta, lambda _: body)
        case Scale(replicas=replicas):
            await editing.edit(client, resource, meta, lambda _: {"spec": {"replicas": replicas}})
        case DeleteObject():
            await _delete(cluster, remedy)
        case CreateNamespace():
            await client.create(resource, {"metadata": {"name": meta.name}})
        case Approve(reason=reason):
            pending = await approve.of_subject(client, resource, meta, reason)
            await approve.approve(client, pending, lambda _: None)
        case DropOwnFinalizer(finalizer=finalizer):
            await release.carry_out(
                client, release.FinalizerRelease(resource, meta, [finalizer], [])
            )
        case FinalizeNamespace(finalizer=finalizer):
            await _finalize(client, target, finalizer)
        case DropFinalizer(finalizer=finalizer):
            await _drop(client, target, finalizer)
        case _:
            raise NotImplementedError(type(remedy).__name__)


async def _delete(cluster: Cluster, remedy: DeleteObject) -> None:
    async def still_wanted(planned: Target, current: Target) -> bool:
        # An object that was judged to be broken may have recovered if it has changed since.
        return remedy.impact != Impact.REMOVES_BROKEN or current is planned

    deleter = Deleter(propagation="Background", grace_seconds=0 if remedy.force else None)
    target = Target.of(remedy.target.resource, remedy.target.meta)
    for failure in await deleter.delete(
        cluster, [target], still_wanted=still_wanted, on_change=lambda *_: None
    ):
        raise failure.error
    result = deleter.result(target.meta.uid)
    if result in (None, Result.IN_USE):
        raise KubeError(f"the object is {result.value}" if result else "the object has changed")


async def _drop(client: Client, item: Item, finalizer: str) -> None:
    async def write(meta: Meta) -> None:
        if operations := editing.dropping_finalizers(meta, [finalizer]):
            await client.json_patch(item.resource, meta, operations)

    await editing.retrying(client, item.resource, item.meta, write)


async def _finalize(client: Client, namespace: Item, finalizer: str) -> None:
    resource, key = namespace.resource, namespace.meta.key

    async def write(meta: Meta) -> None:
        document: Json | None = await client.get(resource, *key)
        if document and document["metadata"]["uid"] == meta.uid:
            spec = document["spec"]
            spec["finalizers"] = [each for each in spec.get("finalizers", ()) if each != finalizer]
            await client.request("PUT", f"{path_of(resource, *key)}/finalize", body=document)

    await editing.retrying(client, resource, namespace.meta, write)
