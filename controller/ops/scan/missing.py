"""Objects that point at something which is gone: a Service, an account, or a volume's claim."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from controller.graph.builtin_references import references_in
from controller.graph.objects import ObjectGraph
from controller.graph.relations import binds
from controller.graph.relations.operates.rights import BINDING_KINDS
from controller.kube.item import Item
from controller.kube.objects import CRD, SERVICE, SERVICE_ACCOUNT, GroupKind, Json, Meta, ObjectRef
from controller.kube.resources import API_SERVICES
from controller.ops.scan.findings import FindingCause, Leak
from controller.ops.scan.scope import visible_extracts
from controller.policy.outcome import listing

_WEBHOOKS = [
    GroupKind("admissionregistration.k8s.io", f"{kind}WebhookConfiguration")
    for kind in ("Mutating", "Validating")
]
_REFERRERS = {SERVICE: (*_WEBHOOKS, API_SERVICES.group_kind, CRD), SERVICE_ACCOUNT: BINDING_KINDS}


class _Targets(NamedTuple):
    refs: list[ObjectRef]
    has_others: bool
    """It also has a URL, a user or a group. The cluster cannot say whether one of those exists."""


@dataclass(frozen=True)
class _TargetExtractor:
    kind: GroupKind
    target: GroupKind

    def __call__(self, document: Json, _: Meta, /) -> _Targets | None:
        refs = [each.target for each in references_in(self.kind, document, to=self.target)]
        has_url = any("url" in hook["clientConfig"] for hook in document.get("webhooks") or ())
        has_person = any(
            each["kind"] != SERVICE_ACCOUNT.kind for each in document.get("subjects") or ()
        )
        return _Targets(refs, has_url or has_person) if refs else None


def ask_early(graph: ObjectGraph, namespace: str) -> None:
    for target in _REFERRERS:
        _referrers(graph, namespace, target)
    binds.volumes(graph)


def services(graph: ObjectGraph, namespace: str, later: ObjectGraph) -> list[Leak]:
    leaks = []
    for item, gone, has_more in _with_missing(graph, namespace, later, SERVICE):
        evidence = [f"It calls {ref}, which does not exist." for ref in sorted(gone)]
        leak = Leak(item, FindingCause.SERVICE_MISSING, evidence, proven=True)
        if item.resource.group_kind == CRD:
            leak.doubt("Only the conversion between its versions needs that Service.")
        elif has_more:
            leak.doubt("Its other webhooks may still work.")
        leak.is_needed = not leak.proven
        leaks.append(leak)
    return leaks


def accounts(graph: ObjectGraph, namespace: str, later: ObjectGraph) -> list[Leak]:
    """A binding that still has some subject is in use, and is not reported."""
    leaks = []
    for item, gone, has_more in _with_missing(graph, namespace, later, SERVICE_ACCOUNT):
        if not has_more:
            evidence = [
                f"None of its subjects exists: {listing(gone)}.",
                "Whoever creates such an account gets the rights that it grants.",
            ]
            leaks.append(Leak(item, FindingCause.ACCOUNT_MISSING, evidence, proven=True))
    return leaks


def volumes(graph: ObjectGraph, namespace: str) -> Iterator[Leak]:
    for item, volume in () if namespace else binds.volumes(graph).values():
        if volume.phase in ("Released", "Failed"):
            name = f" {'/'.join(volume.claim)}" if volume.claim else ""
            evidence = [f"Its phase is {volume.phase}, so its claim{name} has been deleted."]
            if in_trash := volume.own_policy != volume.reclaim_policy:
                evidence.append("It is in the trash, which deletes it once its TTL is over.")
            elif (policy := volume.reclaim_policy) == "Retain":
                evidence.append("Its storage is retained, and outlasts even this object.")
            else:
                evidence.append(f"Its reclaim policy is {policy}, which has not been carried out.")
            cause = FindingCause.VOLUME_RELEASED
            yield Leak(item, cause, evidence, proven=not in_trash, is_needed=in_trash)


def _referrers(
    graph: ObjectGraph, namespace: str, target: GroupKind
) -> list[tuple[Item, _Targets]]:
    return [
        each
        for kind in _REFERRERS[target]
        for each in visible_extracts(graph, kind, namespace, _TargetExtractor(kind, target))
        if namespace in ("", each[0].meta.namespace)
    ]


def _with_missing(
    graph: ObjectGraph, namespace: str, later: ObjectGraph, target: GroupKind
) -> Iterator[tuple[Item, list[ObjectRef], bool]]:
    """Each referrer, those of its targets that are missing, and whether it has any others.

    Only a read that begins after the referrers were read can show that something is missing.
    """
    seen = {item.ref for item in graph.objects(target, namespace)}
    for item, (refs, has_others) in _referrers(graph, namespace, target):
        if gone := [r for r in refs if r not in seen and not later.get(r) and later.is_known(r)]:
            yield item, gone, has_others or len(gone) < len(refs)
