"""Which admission webhooks and policies apply to a write, as far as their rules show."""

from typing import Literal, NamedTuple

from controller.api import names
from controller.kube.item import Item
from controller.kube.objects import NAMESPACE, Json, Resource
from controller.kube.resources import ADMISSION_POLICIES, NAMESPACES
from controller.ops.why.reader import ClusterReader
from controller.policy.selector import Requirement

Operation = Literal["UPDATE", "DELETE"]
EXPLAINED_BY_POLICY = (names.IN_USE_RULE, names.BEFORE_DELETE_RULE, ".freeze.teardown.dev")
"""The name endings of the admission policies that a TeardownPolicy creates."""

_CONFIGURATIONS = [
    Resource(ADMISSION_POLICIES.group, "v1", kind, f"{kind.lower()}s", False)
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


async def all_webhooks(reader: ClusterReader) -> list[Webhook]:
    async def read() -> list[Webhook]:
        return [
            Webhook(Item.of(resource, configuration), spec)
            for resource in _CONFIGURATIONS
            for configuration in await reader.documents(resource) or ()
            for spec in configuration.get("webhooks") or ()
        ]

    return await reader.once("webhooks", read)


async def webhooks_for(reader: ClusterReader, write: Write) -> list[Webhook]:
    return [hook for hook in await all_webhooks(reader) if await _applies(reader, hook.spec, write)]


async def has_policy_for(reader: ClusterReader, write: Write) -> bool:
    return any(
        _covers(rule, write)
        for policy in await reader.documents(ADMISSION_POLICIES) or ()
        if not policy["metadata"]["name"].endswith(EXPLAINED_BY_POLICY)
        for rule in policy["spec"].get("matchConstraints", {}).get("resourceRules", ())
    )


async def _applies(reader: ClusterReader, hook: Json, write: Write) -> bool:
    item = write.item
    if not any(_covers(rule, write) for rule in hook.get("rules") or ()):
        return False
    if not _selects(hook.get("objectSelector"), item):
        return False
    selector = hook.get("namespaceSelector")
    if item.ref.group_kind == NAMESPACE:
        return _selects(selector, item)
    if not selector or not item.meta.namespace:
        return True
    namespace = await reader.item(NAMESPACES, ("", item.meta.namespace))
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
