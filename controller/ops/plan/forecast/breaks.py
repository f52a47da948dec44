"""What would break: the objects that stay, and need an object that goes."""

from collections import defaultdict
from collections.abc import Mapping
from typing import NamedTuple

from controller.graph.builtin_references import referrer_kinds
from controller.graph.kinds import WORKLOADS, is_builtin
from controller.kube.concurrency import concurrently
from controller.kube.item import Item
from controller.kube.objects import CRD, NAMESPACE, POD, GroupKind, ObjectRef, Resource
from controller.ops.operators import Operator
from controller.ops.plan.forecast.surroundings import Surroundings, planned
from controller.ops.plan.model import Break

SERVICE = GroupKind("", "Service")
API_SERVICE = GroupKind("apiregistration.k8s.io", "APIService")
_CALLED_BY_THE_API_SERVER = (
    GroupKind("admissionregistration.k8s.io", "MutatingWebhookConfiguration"),
    GroupKind("admissionregistration.k8s.io", "ValidatingWebhookConfiguration"),
    API_SERVICE,
    CRD,
)


class _Need(NamedTuple):
    user: Item
    needed: Item
    how: str


async def find(around: Surroundings) -> list[Break]:
    """One for each top owner and each object that it needs."""
    needs = [
        *await _by_reference(around),
        *await _by_backend(around),
        *await _by_operator(around),
    ]

    async def top_owner(need: _Need) -> Item | None:
        chain = [need.user, *await around.reader.owners(need.user)]
        for position, item in enumerate(chain):
            if not around.timeline.goes(item):
                continue
            # The removal does not list what goes along if that was not looked for.
            is_collected = all(len(each.meta.owner_references) == 1 for each in chain[:position])
            if is_collected and item.meta.uid not in around.removal.orphaning:
                return None
            return chain[position - 1]
        return chain[-1]

    found: dict[tuple[ObjectRef, ObjectRef], tuple[Item, Item, set[str]]] = {}
    for need, owner in zip(needs, await concurrently(top_owner, needs), strict=True):
        if owner:
            entry = found.setdefault((owner.ref, need.needed.ref), (owner, need.needed, set()))
            entry[2].add(need.how)
    return [
        Break(planned(owner), planned(needed), ", ".join(sorted(ways)))
        for owner, needed, ways in (found[key] for key in sorted(found))
    ]


def _stays(around: Surroundings, item: Item) -> bool:
    return not item.meta.terminating and not around.timeline.goes(item)


def _remaining_namespaces(around: Surroundings, items: list[Item]) -> set[str]:
    """Nothing can break in a namespace that goes, so there is no need to look there."""
    return {i.meta.namespace for i in items} - {i.meta.name for i in around.going[NAMESPACE]}


async def _by_reference(around: Surroundings) -> list[_Need]:
    places: defaultdict[GroupKind, set[str]] = defaultdict(set)
    for kind, items in list(around.going.items()):
        namespaces = _remaining_namespaces(around, items)
        for referrer in referrer_kinds(kind) if items else ():
            places[referrer] |= namespaces
    return await _users_of(around, places, {item.ref: item for item in around.removal.items})


async def _users_of(
    around: Surroundings, places: Mapping[GroupKind, set[str]], targets: Mapping[ObjectRef, Item]
) -> list[_Need]:
    listed = await concurrently(lambda kind: around.referrers(kind, places[kind]), list(places))
    return [
        _Need(user, targets[reference.target], reference.how)
        for referrers in listed
        for user, references in referrers
        for reference in references
        if not reference.optional and reference.target in targets and _stays(around, user)
    ]


async def _by_backend(around: Surroundings) -> list[_Need]:
    """Webhooks and aggregated APIs whose Service stays, but loses all of its Pods for good."""
    services, pods = around.resource(SERVICE), around.resource(POD)
    if not services or not pods:
        return []
    backends: dict[ObjectRef, Item] = {}
    for namespace in sorted(_remaining_namespaces(around, around.going[POD])):
        for document in await around.reader.documents(services, namespace) or ():
            service, selector = Item.of(services, document), document["spec"].get("selector")
            if not selector or around.timeline.goes(service):
                continue
            candidates = await around.items(pods, namespace)
            selected = [pod for pod in candidates if selector.items() <= pod.meta.labels.items()]
            if selected and not any(_stays(around, pod) for pod in selected):
                chains = [[pod, *await around.reader.owners(pod)] for pod in selected]
                if all(around.timeline.goes(chain[-1]) for chain in chains):
                    backends[service.ref] = chains[0][-1]
    if not backends:
        return []
    callers = {kind: {""} for kind in _CALLED_BY_THE_API_SERVER}
    needs = await _users_of(around, callers, backends)
    return [need._replace(how=f"{need.how} backend") for need in needs]


async def _by_operator(around: Surroundings) -> list[_Need]:
    """Custom resources that nothing would reconcile, or release from its finalizers."""
    workloads = {item.meta.uid for kind in WORKLOADS for item in around.going[kind]}
    defined = {item.meta.name for item in around.going[CRD]}
    custom = [
        resource
        for resource in around.cluster.discovery
        if not is_builtin(resource.group)
        and str(resource) not in defined
        and {"list", "update"} <= resource.verbs
    ]
    if not workloads or not custom:
        return []

    async def abandoned(resource: Resource) -> list[_Need]:
        needs: list[_Need] = []
        for item in await around.items(resource):
            if not around.timeline.goes(item):
                search = await around.operators.of_kind(resource, item.meta.namespace)
                needs += (_Need(item, o.item, "operator") for o in _lost(around, search.operators))
        return needs

    kinds, unreadable = await around.operators.kinds_of(workloads, custom)
    around.could_not_list(unreadable)
    return [need for needs in await concurrently(abandoned, kinds) for need in needs]


def _lost(around: Surroundings, operators: list[Operator]) -> list[Operator]:
    """The operators that go, unless another stays that can do their work."""
    working = [each for each in operators if each.running] or operators
    return working if all(around.timeline.goes(each.item) for each in working) else []
