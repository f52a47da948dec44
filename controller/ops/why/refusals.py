"""Puts the server's refusal of a write into words, with the narrowest change that would lift it."""

import zlib
from collections.abc import Callable, Sequence

from msgspec.structs import replace

from controller.api import names
from controller.graph.kinds import is_builtin
from controller.kube.errors import Cause, KubeError
from controller.kube.item import Item
from controller.kube.objects import Json, Meta
from controller.kube.resources import ADMISSION_POLICIES, NAMESPACES
from controller.ops.phrases import command
from controller.ops.why import backends, outages
from controller.ops.why.admission_rules import EXPLAINED_BY_POLICY, Webhook, Write, all_webhooks
from controller.ops.why.explanation import Advice, CauseName, Explanation
from controller.ops.why.facts import Facts
from controller.ops.why.liveness import PRODUCT
from controller.ops.why.remedies import CreateNamespace, Impact, PatchObject
from controller.policy.outcome import listing


def outage_behind(facts: Facts, cause: Cause | None) -> list[Explanation]:
    """The dead webhook or APIService that a record or a status names, if it can still be one."""
    if not cause:
        return []
    if name := cause.name_if("WebhookFailed"):
        hooks = all_webhooks(facts)
        # The failure is history if the webhook has since been removed, or now fails open.
        is_over = not any(hook.name == name and hook.fails_closed for hook in hooks) and not any(
            resource.group == ADMISSION_POLICIES.group for resource in facts.graph.unread
        )
        return [] if is_over else [dead_webhook(facts, name, among=hooks)]
    dead = outages.api_services(facts) if cause.name_if("APIServiceDown") else []
    return [outage for outage in dead if outage.about and outage.about.name == cause.name]


def dead_webhook(
    facts: Facts, name: str, effect: str = "", error: str = "", *, among: Sequence[Webhook]
) -> Explanation:
    explanation = Explanation(
        CauseName.ADMISSION_WEBHOOK,
        f"Admission webhook {name} is not answering" + (f", so {effect}" if effect else ""),
        f"bring back webhook {name}, or remove it from its webhook configuration",
        evidence=[f"A dry run failed with: {error}"] if error else [],
    )
    if hook := next((each for each in among if each.name == name and each.fails_closed), None):
        backend = backends.inspect(facts, hook.spec["clientConfig"])

        def setting(policy: str) -> PatchObject:
            return PatchObject(
                hook.configuration,
                Impact.DISRUPTIVE,
                f"set failurePolicy to {policy} for webhook {name} in {hook.configuration.ref}",
                body={"webhooks": [{"name": name, "failurePolicy": policy}]},
                type="strategic",
            )

        consequence = "Until it is set to Fail again, the requests that it matches pass unchecked."
        bypass = replace(setting("Ignore"), consequence=consequence, undo=setting("Fail"))
        explanation.next, explanation.about = backend.advice(bypass), hook.configuration.ref
        explanation.evidence += backend.evidence
    return explanation


def namespace_missing(item: Item) -> Explanation:
    namespace = Item(NAMESPACES, Meta(item.meta.namespace))
    summary, consequence = f"create {namespace.ref} again", "Delete it again once it is empty."
    return Explanation(
        CauseName.NAMESPACE_MISSING,
        f"{namespace.ref} no longer exists, so the server refuses every write to what was in it",
        (
            "create the Namespace again: ",
            CreateNamespace(namespace, Impact.HARMLESS, summary, consequence),
        ),
        about=namespace.ref,
    )


def refused(
    facts: Facts,
    write: Write,
    error: KubeError,
    hooks: Sequence[Webhook],
    is_awaited: bool,
) -> list[Explanation]:
    """For a write that a working webhook, an admission policy or validation has refused."""
    item, name = write.item, error.cause.name if error.cause else ""
    if (
        name.endswith(EXPLAINED_BY_POLICY) or name == names.PROTECT_RULE
    ) and write.operation == "DELETE":
        return []
    advice: Advice = "do what the refusal asks, or turn to whoever owns that rule"
    evidence = ["The dry run was sent as you, and a rule may treat a controller differently"]
    # A mutating and a validating webhook often share a name, and the server gives only the name.
    suspects = [hook for hook in hooks if hook.name == name]
    if not error.cause:
        suspects = [hook for hook in hooks if hook.mutates and write.operation == "UPDATE"]
        advice, evidence = _about_invalid(item, suspects)
    if is_awaited and (exemptions := _exemptions(facts, write, error.cause, suspects)):
        others = (part for exemption in exemptions[1:] for part in (" or ", exemption))
        advice = f"{advice}; if the owner agrees, make an exception with ", exemptions[0], *others
    if write.operation == "DELETE":
        return [Explanation(CauseName.DELETE_REFUSED, f"A DELETE is refused: {error}", advice)]
    message = f"The server refuses the update, so {write.effect}: {error}"
    return [Explanation(CauseName.UPDATE_REFUSED, message, advice, evidence=evidence)]


def _about_invalid(item: Item, mutating: Sequence[Webhook]) -> tuple[str, list[str]]:
    """The advice and the evidence for an update that fails validation."""
    edit = command("kubectl edit", item.resource, item.meta.key)
    correct = f"correct the field that the server names with {edit}, or relax the kind's schema"
    if not mutating:
        return correct, []
    hooks = listing([hook.name for hook in mutating])
    evidence = [f"The dry run changed only metadata, but these webhooks may change more: {hooks}"]
    stop = f"find the mutating webhook that changes the field ({hooks}), and keep it from doing so"
    # What is stored of a built-in kind has passed validation, whereas a CRD's schema can change.
    return stop if is_builtin(item.resource.group) else f"{correct}, or {stop}", evidence


def _exemptions(
    facts: Facts, write: Write, cause: Cause | None, hooks: Sequence[Webhook]
) -> list[PatchObject]:
    """Each adds a match condition, so that a rule skips this write and checks all others."""
    exempt, test = _narrowest_exception(facts, write)
    expression = f'request.operation != "{write.operation}" || !({test})'
    condition_name = f"{names.GROUP}/exception-{zlib.crc32(expression.encode()):08x}"

    def patch(target: Item, rule: str, holding: Callable[[Json], Json]) -> PatchObject:
        def changing(summary: str, condition: Json) -> PatchObject:
            body = holding({"matchConditions": [{"name": condition_name, **condition}]})
            return PatchObject(target, Impact.DISRUPTIVE, summary, body=body, type="strategic")

        return replace(
            changing(f"make {rule} skip {exempt}", {"expression": expression}),
            consequence=f"The exception lasts until {condition_name} is removed from {target.ref}.",
            undo=changing(f"remove {condition_name} from {rule}", {"$patch": "delete"}),
        )

    def for_webhook(hook: Webhook) -> PatchObject:
        rule = f"webhook {hook.name} of {hook.configuration.ref}"
        return patch(hook.configuration, rule, lambda c: {"webhooks": [{"name": hook.name, **c}]})

    if not (name := cause and cause.name_if("AdmissionPolicyDenied")):
        return [for_webhook(hook) for hook in hooks]
    # Each of our own rules says in its message how to lift it.
    is_ours = name.startswith(PRODUCT) or name.endswith(names.GROUP)
    policy = None if is_ours else facts.graph.get(ADMISSION_POLICIES.ref("", name))
    return [patch(policy, name, lambda conditions: {"spec": conditions})] if policy else []


def _narrowest_exception(facts: Facts, write: Write) -> tuple[str, str]:
    """What to exempt, in words and in CEL."""
    meta = write.item.meta
    if meta.terminating:
        return "updates of terminating objects", "has(oldObject.metadata.deletionTimestamp)"
    home = facts.namespace_of(write.item)
    if home and home.meta.terminating:
        test = f'has(request.namespace) && request.namespace == "{meta.namespace}"'
        return f"each {write.operation} in namespace {meta.namespace}", test
    return f"the {write.operation} of {write.item.ref}", f'oldObject.metadata.uid == "{meta.uid}"'
