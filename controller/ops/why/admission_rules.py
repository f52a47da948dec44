"""Which admission webhooks and policies apply to a write, as far as their rules show."""

from typing import Literal, NamedTuple

from controller.api import names
from controller.kube.item import Item
from controller.kube.objects import NAMESPACE, GroupKind, Json
from controller.kube.resources import ADMISSION_POLICIES
from controller.ops.why.facts import Facts
from controller.policy.selector import Requirement

Operation = Literal["UPDATE", "DELETE"]
EXPLAINED_BY_POLICY = (names.IN_USE_RULE, names.BEFORE_DELETE_RULE, ".freeze.teardown.dev")
"""The name endings of the admission policies that a TeardownPolicy creates."""

CONFIGURATIONS = [
    GroupKind(ADMISSION_POLICIES.group, kind)
    for kind in ("MutatingWebhookConfiguration", "ValidatingWebhookConfiguration")
]


class Write(NamedTuple):
    item: Item
    operation: Operation
    body: Json
    """A merge patch, the options of a DELETE, or the whole object for a subresource."""
    effect: str
    """What follows if the write fails, such as `no finalizer can be removed`."""
    subresource: str = ""


class Webhook(NamedTuple):
    configuration: Item
    spec: Json

    @property
    def name(self) -> str:
        return str(self.spec["name"])

    @property
    def mutates(self) -> bool:
        return self.configuration.resource.kind.startswith("Mutating")

    @property
    def fails_closed(self) -> bool:
        return self.spec.get("failurePolicy") != "Ignore"


def all_webhooks(facts: Facts) -> list[Webhook]:
    def read() -> list[Webhook]:
        return [
            Webhook(item, spec)
            for kind in CONFIGURATIONS
            for item, configuration in facts.graph.documents(kind)
            for spec in configuration.get("webhooks") or ()
        ]

    return facts.graph.cached("webhooks", read)


def webhooks_for(facts: Facts, write: Write) -> list[Webhook]:
    return [hook for hook in all_webhooks(facts) if _applies(facts, hook.spec, write)]


def has_policy_for(facts: Facts, write: Write) -> bool:
    return any(
        _covers(rule, write)
        for item, policy in facts.graph.documents(ADMISSION_POLICIES.group_kind)
        if not item.meta.name.endswith(EXPLAINED_BY_POLICY)
        for rule in policy["spec"].get("matchConstraints", {}).get("resourceRules", ())
    )


def _applies(facts: Facts, hook: Json, write: Write) -> bool:
    item = write.item
    if not any(_covers(rule, write) for rule in hook.get("rules") or ()):
        return False
    if not _selects(hook.get("objectSelector"), item):
        return False
    selector = hook.get("namespaceSelector")
    if item.ref.group_kind == NAMESPACE:
        return _selects(selector, item)
    if not selector:
        return True
    namespace = facts.namespace_of(item)
    return not namespace or _selects(selector, namespace)


def _covers(rule: Json, write: Write) -> bool:
    resource = write.item.resource
    patterns = (pattern.partition("/") for pattern in rule.get("resources", ()))
    return (
        not {"*", write.operation}.isdisjoint(rule.get("operations", ()))
        and not {"*", resource.group}.isdisjoint(rule.get("apiGroups", ()))
        and any(
            plural in ("*", resource.plural) and subresource in ("*", write.subresource)
            for plural, _, subresource in patterns
        )
        and rule.get("scope", "*") in ("*", "Namespaced" if resource.namespaced else "Cluster")
    )


def _selects(selector: Json | None, item: Item) -> bool:
    labels, selector = item.meta.labels, selector or {}
    return selector.get("matchLabels", {}).items() <= labels.items() and all(
        Requirement(each["key"], each["operator"], tuple(each.get("values") or ())).matches(labels)
        for each in selector.get("matchExpressions", ())
    )
