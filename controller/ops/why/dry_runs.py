"""Asks the server, with a dry run, whether the write that a deletion is waiting for would pass.

For a reader who may not send the dry run, each matching webhook's Service is looked at instead.
"""

import msgspec

from controller.kube.client import path_of
from controller.kube.errors import (
    ApiError,
    ConflictError,
    KubeError,
    NoSuchNamespaceError,
    NotFoundError,
)
from controller.kube.item import Item
from controller.kube.objects import Json
from controller.kube.resources import NAMESPACES
from controller.ops.why import admission_rules, backends, outages, refusals
from controller.ops.why.admission_rules import Operation, Webhook, Write
from controller.ops.why.explanation import Explanation
from controller.ops.why.reader import ClusterReader

_NO_FINALIZER_GOES = "no finalizer can be removed"
_DRY_RUN = {"dryRun": "All"}


async def obstacles(
    reader: ClusterReader, item: Item, operation: Operation, *, is_awaited: bool = False
) -> list[Explanation]:
    """For an object that is not terminating.

    `is_awaited` says that another deletion is already waiting for this object to go. Without it,
    nothing is sent unless an admission rule matches.
    """
    if operation == "DELETE":
        # The server ignores the query once there is a body, so both say that it is a dry run.
        write = Write(item, operation, {"dryRun": ["All"]}, f"{item.resource} cannot be deleted")
    else:
        write = Write(item, operation, {}, _NO_FINALIZER_GOES)
    is_worth_asking = (
        is_awaited
        or await admission_rules.webhooks_for(reader, write)
        or (operation == "DELETE" and await admission_rules.has_policy_for(reader, write))
    )
    if not is_worth_asking:
        return []
    # A refusal of an update now says nothing about one that is made once the object terminates.
    return await _check(reader, write, is_awaited=is_awaited, only_outages=operation == "UPDATE")


async def blocks_finalizers(reader: ClusterReader, item: Item) -> list[Explanation]:
    patch = {"metadata": {"finalizers": None}}
    return await _check(reader, Write(item, "UPDATE", patch, _NO_FINALIZER_GOES))


async def blocks_namespace(reader: ClusterReader, item: Item, document: Json) -> list[Explanation]:
    """The namespace controller writes the status, and then removes its finalizer."""
    body = {"apiVersion": "v1", "kind": "Namespace", **document, "spec": {"finalizers": []}}
    body["metadata"] = {**document["metadata"], "resourceVersion": ""}
    for subresource in ("status", "finalize"):
        write = Write(item, "UPDATE", body, "the Namespace cannot be finalized", subresource)
        if found := await _check(reader, write):
            return found
    return []


async def blocks_orphaning(reader: ClusterReader, item: Item, owner: Item) -> list[Explanation]:
    others = [each for each in item.meta.owner_references if each.uid != owner.meta.uid]
    patch = {"metadata": {"ownerReferences": msgspec.to_builtins(others)}}
    return await _check(reader, Write(item, "UPDATE", patch, f"{item.ref} cannot be orphaned"))


async def _check(
    reader: ClusterReader, write: Write, *, is_awaited: bool = True, only_outages: bool = False
) -> list[Explanation]:
    hooks = await admission_rules.webhooks_for(reader, write)
    if not (error := await _answer(reader, write, hooks)):
        return []
    if isinstance(error, NoSuchNamespaceError):
        return [refusals.namespace_missing(write.item)]
    if error.cause and (name := error.cause.name_if("WebhookFailed")):
        return [await refusals.dead_webhook(reader, name, write.effect, str(error), among=hooks)]
    if error.is_caused_by("ConversionFailed"):
        return await outages.conversion(reader, write.item.resource, error)
    if _is_refusal(error) and only_outages:
        return []
    if _is_refusal(error):
        return await refusals.refused(reader, write, error, hooks, is_awaited)
    found = [
        await refusals.dead_webhook(reader, hook.name, write.effect, among=[hook])
        for hook in hooks
        if hook.fails_closed and await backends.lacks_endpoints(reader, hook.spec["clientConfig"])
    ]
    if not found and (hooks or await admission_rules.has_policy_for(reader, write)):
        reader.note(f"admission for {write.item.resource} could not be tried in a dry run: {error}")
    return found


def _is_refusal(error: KubeError) -> bool:
    """Whether the server objects to the write itself, and not to the caller's rights."""
    is_invalid = isinstance(error, ApiError) and error.status == 422
    return (
        is_invalid
        or error.is_caused_by("WebhookDenied")
        or error.is_caused_by("AdmissionPolicyDenied")
    )


async def _answer(reader: ClusterReader, write: Write, hooks: list[Webhook]) -> KubeError | None:
    """The server's objection to this write or, where that must do, to one like it."""
    item = write.item
    home = await reader.item(NAMESPACES, ("", item.meta.namespace)) if item.meta.namespace else None
    group = (item.resource, write.operation, write.subresource, *write.body.get("metadata", ()))
    group += (home is None, *(hook.name for hook in hooks))

    async def ask() -> tuple[str, KubeError | None]:
        return item.meta.uid, await reader.once(
            (group, item.meta.uid), lambda: _send(reader, write)
        )

    first, error = await reader.once(group, ask)
    # A hanging webhook takes seconds to fail, and fails alike for every object that it matches.
    is_dead = error and error.is_caused_by("WebhookFailed")
    if first == item.meta.uid or (is_dead and not any("matchConditions" in h.spec for h in hooks)):
        return error
    if reader.may_ask_singly(group, item.meta.uid):
        return (await ask())[1]
    if hooks or (error and _is_refusal(error)):
        reader.note(
            f"dry runs were sent for only a few {item.resource}, and the first answer is assumed "
            "for the rest; ask about one object to be sure"
        )
    return error


async def _send(reader: ClusterReader, write: Write) -> KubeError | None:
    path = path_of(write.item.resource, *write.item.meta.key)
    method, content_type = "DELETE", "json"
    if write.subresource:
        path, method = f"{path}/{write.subresource}", "PUT"
    elif write.operation == "UPDATE":
        method, content_type = "PATCH", "merge-patch+json"
    try:
        await reader.client.request(
            method,
            path,
            parameters=_DRY_RUN,
            body=write.body,
            content_type=f"application/{content_type}",
        )
    except KubeError as error:
        # An object that has changed or gone meanwhile says nothing about admission.
        is_stale = isinstance(error, ConflictError | NotFoundError) and not error.cause
        return None if is_stale else error
    return None
