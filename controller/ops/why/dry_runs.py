"""Asks the server, with a dry run, whether the write that a deletion is waiting for would pass.

For a user who may not send the dry run, each matching webhook's Service is looked at instead.
"""

from controller.graph.relations import ownership
from controller.kube.errors import (
    ApiError,
    KubeError,
    NoSuchNamespaceError,
)
from controller.kube.item import Item
from controller.kube.objects import Json
from controller.ops.why import admission_rules, backends, outages, refusals
from controller.ops.why.admission_rules import Operation, Webhook, Write
from controller.ops.why.explanation import Explanation
from controller.ops.why.facts import Facts
from controller.ops.why.live_checks import dry_run

_NO_FINALIZER_GOES = "no finalizer can be removed"


def obstacles(
    facts: Facts, item: Item, operation: Operation, *, is_awaited: bool = False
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
        or admission_rules.webhooks_for(facts, write)
        or (operation == "DELETE" and admission_rules.has_policy_for(facts, write))
    )
    if not is_worth_asking:
        return []
    # A refusal of an update now says nothing about one that is made once the object terminates.
    return _check(facts, write, is_awaited=is_awaited, only_outages=operation == "UPDATE")


def blocks_finalizers(facts: Facts, item: Item) -> list[Explanation]:
    patch = {"metadata": {"finalizers": None}}
    return _check(facts, Write(item, "UPDATE", patch, _NO_FINALIZER_GOES))


def blocks_namespace(facts: Facts, item: Item, document: Json) -> list[Explanation]:
    """The namespace controller writes the status, and then removes its finalizer."""
    body = {"apiVersion": "v1", "kind": "Namespace", **document, "spec": {"finalizers": []}}
    body["metadata"] = {**document["metadata"], "resourceVersion": ""}
    for subresource in ("status", "finalize"):
        write = Write(item, "UPDATE", body, "the Namespace cannot be finalized", subresource)
        if found := _check(facts, write):
            return found
    return []


def blocks_orphaning(facts: Facts, item: Item, owner: Item) -> list[Explanation]:
    patch = ownership.orphaning_patch(item.meta, owner.meta.uid)
    return _check(facts, Write(item, "UPDATE", patch, f"{item.ref} cannot be orphaned"))


def _check(
    facts: Facts, write: Write, *, is_awaited: bool = True, only_outages: bool = False
) -> list[Explanation]:
    hooks = admission_rules.webhooks_for(facts, write)
    if not (error := _answer(facts, write, hooks)):
        return []
    if isinstance(error, NoSuchNamespaceError):
        return [refusals.namespace_missing(write.item)]
    if error.cause and (name := error.cause.name_if("WebhookFailed")):
        return [refusals.dead_webhook(facts, name, write.effect, str(error), among=hooks)]
    if error.is_caused_by("ConversionFailed"):
        return outages.conversion(facts, write.item.resource, error)
    if _is_refusal(error) and only_outages:
        return []
    if _is_refusal(error):
        return refusals.refused(facts, write, error, hooks, is_awaited)
    found = [
        refusals.dead_webhook(facts, hook.name, write.effect, among=[hook])
        for hook in hooks
        if hook.fails_closed and backends.lacks_endpoints(facts, hook.spec["clientConfig"])
    ]
    if not found and (hooks or admission_rules.has_policy_for(facts, write)):
        facts.note(f"admission for {write.item.resource} could not be tried in a dry run: {error}")
    return found


def _is_refusal(error: KubeError) -> bool:
    """Whether the server objects to the write itself, and not to the caller's rights."""
    is_invalid = isinstance(error, ApiError) and error.status == 422
    return (
        is_invalid
        or error.is_caused_by("WebhookDenied")
        or error.is_caused_by("AdmissionPolicyDenied")
    )


def _answer(facts: Facts, write: Write, hooks: list[Webhook]) -> KubeError | None:
    """The server's objection to this write or, where that must do, to one like it."""
    item = write.item
    home = facts.namespace_of(item)
    group = (item.resource, write.operation, write.subresource, *write.body.get("metadata", ()))
    group += (home is None, *(hook.name for hook in hooks))
    sample = facts.sample(group, item, write)
    first = next(iter(sample))
    error = facts.result(dry_run, (group, first), sample[first])
    # A hanging webhook takes seconds to fail, and fails alike for every object that it matches.
    is_dead = error and error.is_caused_by("WebhookFailed")
    if not facts.has_result(dry_run, (group, first)) or (
        is_dead and not any("matchConditions" in hook.spec for hook in hooks)
    ):
        return error
    if item.meta.uid in sample:
        return facts.result(dry_run, (group, item.meta.uid), write)
    if hooks or (error and _is_refusal(error)):
        facts.note(
            f"dry runs were sent for only a few {item.resource}, and the first answer is assumed "
            "for the rest; ask about one object to be sure"
        )
    return error
