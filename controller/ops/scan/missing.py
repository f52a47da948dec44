"""Objects that point at something which is gone: a Service, an account, or a volume's claim."""

from collections.abc import Iterator

from controller.kube.item import Item
from controller.kube.objects import CRD, VOLUME, Extractor, GroupKind, Json, Key
from controller.kube.resources import API_SERVICES
from controller.ops.scan.contents import Contents
from controller.ops.scan.findings import Cause, Leak
from controller.policy.expressions.fields import Projection
from controller.policy.outcome import listing

_SERVICE, _ACCOUNT = GroupKind("", "Service"), GroupKind("", "ServiceAccount")
_WEBHOOKS = [
    GroupKind("admissionregistration.k8s.io", f"{kind}WebhookConfiguration")
    for kind in ("Mutating", "Validating")
]
_BINDINGS = [GroupKind("rbac.authorization.k8s.io", f"{k}RoleBinding") for k in ("", "Cluster")]
_UNKNOWABLE: Key = "", ""
"""Stands for a URL, a user or a group. The cluster cannot say whether one of those exists."""
_CALLERS = (*_WEBHOOKS, API_SERVICES.group_kind, CRD)
_FIELDS = Projection(
    frozenset(
        tuple(path.split("."))
        for path in (
            *("webhooks", "subjects", "spec.service", "spec.conversion.webhook"),
            *("spec.claimRef", "spec.persistentVolumeReclaimPolicy", "status.phase"),
        )
    )
)
DETAILS: dict[GroupKind, Extractor] = dict.fromkeys((*_CALLERS, *_BINDINGS, VOLUME), _FIELDS)


async def services(contents: Contents) -> list[Leak]:
    called = [(item, _services_of(item)) for item in contents.of(*_CALLERS)]
    missing = await _missing(contents, _SERVICE, {key for _, keys in called for key in keys})
    leaks = []
    for item, keys in called:
        if gone := sorted(missing.intersection(keys)):
            evidence = [f"It calls Service {'/'.join(key)}, which does not exist." for key in gone]
            leak = Leak(item, Cause.SERVICE_MISSING, evidence, proven=True)
            if item.resource.group_kind == CRD:
                leak.doubt("Only the conversion between its versions needs that Service.")
            elif not missing.issuperset(keys):
                leak.doubt("Its other webhooks may still work.")
            elif item.resource.group_kind == API_SERVICES.group_kind:
                contents.dead_api_services.add(item.meta.name)
            leak.is_needed = not leak.proven
            leaks.append(leak)
    return leaks


async def accounts(contents: Contents) -> list[Leak]:
    """A binding that still has some subject is in use, and is not reported."""
    bound = [(item, _accounts_of(item)) for item in contents.of(*_BINDINGS)]
    missing = await _missing(contents, _ACCOUNT, {key for _, keys in bound for key in keys})
    leaks = []
    for item, keys in bound:
        if keys and missing.issuperset(keys):
            gone = [f"ServiceAccount {'/'.join(key)}" for key in keys]
            evidence = [
                f"None of its subjects exists: {listing(gone, len(gone))}.",
                "Whoever creates such an account gets the rights that it grants.",
            ]
            leaks.append(Leak(item, Cause.ACCOUNT_MISSING, evidence, proven=True))
    return leaks


def volumes(contents: Contents) -> Iterator[Leak]:
    for item in contents.of(VOLUME):
        fields = _fields(item)
        spec, phase = fields.get("spec", {}), fields.get("status", {}).get("phase")
        if phase in ("Released", "Failed"):
            claim, policy = spec.get("claimRef") or {}, spec.get("persistentVolumeReclaimPolicy")
            name = f" {claim.get('namespace')}/{claim['name']}" if "name" in claim else ""
            evidence = [f"Its phase is {phase}, so its claim{name} has been deleted."]
            if policy == "Retain":
                evidence.append("Its storage is retained, and outlasts even this object.")
            else:
                evidence.append(f"Its reclaim policy is {policy}, which has not been carried out.")
            yield Leak(item, Cause.VOLUME_RELEASED, evidence, proven=True)


async def _missing(contents: Contents, kind: GroupKind, wanted: set[Key]) -> set[Key]:
    """Only a read that begins after the referrers were read can show that something is missing."""
    unseen = wanted - {_UNKNOWABLE} - {item.meta.key for item in contents.by_kind.get(kind, ())}
    if not unseen or not (resource := contents.resource(kind)):
        return set()
    namespaces = {namespace for namespace, _ in unseen}
    found = await contents.list_now(resource, namespaces.pop() if len(namespaces) == 1 else "")
    return set() if found is None else unseen - {item.meta.key for item in found}


def _fields(item: Item) -> Json:
    return item.meta.extract(_FIELDS) or {}


def _services_of(item: Item) -> list[Key]:
    fields = _fields(item)
    spec = fields.get("spec", {})
    hooks = fields.get("webhooks") or [spec.get("conversion", {}).get("webhook") or {}]
    found = [spec.get("service") or hook.get("clientConfig", {}).get("service") for hook in hooks]
    return [(each["namespace"], each["name"]) if each else _UNKNOWABLE for each in found]


def _accounts_of(item: Item) -> list[Key]:
    return [
        (subject.get("namespace") or item.meta.namespace, subject["name"])
        if subject["kind"] == "ServiceAccount"
        else _UNKNOWABLE
        for subject in _fields(item).get("subjects") or ()
    ]
