"""Deletions that would hang because a server or an operator is down, or would be by then."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import islice

from controller.api import names
from controller.graph.kinds import is_builtin
from controller.kube.concurrency import concurrently
from controller.kube.errors import KubeError
from controller.kube.item import Item
from controller.kube.objects import CRD, NAMESPACE, ObjectRef, Resource
from controller.ops.plan.forecast.breaks import API_SERVICE, SERVICE
from controller.ops.plan.forecast.surroundings import Surroundings, planned
from controller.ops.plan.model import Hold
from controller.ops.why import dry_runs, outages
from controller.ops.why.explanation import Explanation
from controller.policy.outcome import listing

NO_OPERATOR = "NoOperator"
LOSES_API_SERVICE = "APIServiceLosesBackend"

_LISTED_OBJECTS = 20
# A webhook may select by label, but each object that it matches costs a dry run. So in each kind
# and namespace, one object is tried for each of at most this many sets of labels.
_LABEL_SETS_TRIED = 10
_COLLECTORS_FINALIZERS = ("foregroundDeletion", "orphan")
_KUBERNETES_DOMAINS = (".kubernetes.io", ".k8s.io")

_Finding = tuple[Explanation, Item]
"""An obstacle, and an object whose deletion it stops."""


async def find(around: Surroundings) -> list[Hold]:
    findings = [*await _unreadable_kinds(around), *await _admission(around)]
    going = {item.ref: item for item in around.removal.items}
    stopped: defaultdict[tuple[str, str, str], dict[ObjectRef, Item]] = defaultdict(dict)
    for obstacle, item in findings:
        culprit = going.get(obstacle.about) if obstacle.about else None
        if not (culprit and around.timeline.goes_before(culprit, item)):
            stopped[str(obstacle.cause), obstacle.message, obstacle.advice][item.ref] = item
    holds = [
        _hold(reason, list(items.values()), f"{message}; {advice}")
        for (reason, message, advice), items in stopped.items()
    ]
    return [*holds, *await _api_services_left_behind(around), *await _finalizers(around)]


def _hold(reason: str, items: Sequence[Item], cause: str) -> Hold:
    message = f"{listing([item.ref for item in items], len(items))} would not go: {cause}"
    return Hold(reason, message, [planned(item) for item in items[:_LISTED_OBJECTS]])


async def _unreadable_kinds(around: Surroundings) -> list[_Finding]:
    """Kubernetes finishes a Namespace or a CRD only once it has listed every kind in it."""
    namespaces = around.going[NAMESPACE]
    dead = await outages.api_services(around.reader) if namespaces else []
    findings = [(outage, namespace) for outage in dead for namespace in namespaces]
    crds = {crd.meta.name: crd for crd in around.going[CRD]}

    async def check(resource: Resource) -> list[_Finding]:
        stopped = list(namespaces) if resource.namespaced else []
        try:
            if crd := crds.get(str(resource)):
                stopped.append(crd)
                await around.catalog.items(resource)
            elif stopped:
                await around.catalog.items_in(resource, {each.meta.name for each in stopped})
        except KubeError as error:
            found = await outages.unreadable(around.reader, resource, error)
        else:
            stopped = around.going[resource.group_kind]
            found = await outages.conversion(around.reader, resource) if stopped else []
        return [(outage, item) for outage in found for item in stopped]

    custom = [r for r in around.cluster.discovery if not is_builtin(r.group) and "list" in r.verbs]
    return [*findings, *(each for found in await concurrently(check, custom) for each in found)]


async def _admission(around: Surroundings) -> list[_Finding]:
    groups: defaultdict[object, dict[object, Item]] = defaultdict(dict)
    for item in around.removal.items:
        group = groups[item.resource, item.meta.namespace, bool(item.meta.finalizers)]
        group.setdefault(frozenset(item.meta.labels.items()), item)

    async def check(item: Item) -> list[_Finding]:
        found = await dry_runs.obstacles(around.reader, item, "DELETE")
        if item.meta.finalizers and not found:
            found = await dry_runs.obstacles(around.reader, item, "UPDATE")
        return [(obstacle, item) for obstacle in found]

    tried = [i for group in groups.values() for i in islice(group.values(), _LABEL_SETS_TRIED)]
    return [each for found in await concurrently(check, tried) for each in found]


async def _api_services_left_behind(around: Surroundings) -> list[Hold]:
    """An APIService that has lost its Service stops every Namespace from finishing."""
    namespaces, services = around.going[NAMESPACE], {each.ref for each in around.going[SERVICE]}
    if not namespaces or not services:
        return []
    return [
        _hold(
            LOSES_API_SERVICE,
            namespaces,
            f"{api.ref} would lose {reference.target}, and no Namespace finishes terminating "
            "while an APIService is not answering; delete that APIService first",
        )
        for api, references in await around.referrers(API_SERVICE, {""})
        for reference in references
        if reference.target in services and not around.timeline.goes(api)
    ]


async def _finalizers(around: Surroundings) -> list[Hold]:
    groups: defaultdict[tuple[str, Resource, str], list[Item]] = defaultdict(list)
    for item in around.removal.items:
        for finalizer in item.meta.finalizers:
            if needs_an_operator(finalizer, item.resource):
                groups[finalizer, item.resource, item.meta.namespace].append(item)

    async def check(group: tuple[str, Resource, str]) -> Hold | None:
        return await _without_operator(around, group[0], groups[group])

    return [hold for hold in await concurrently(check, list(groups)) if hold]


def needs_an_operator(finalizer: str, resource: Resource) -> bool:
    """The control plane and the cloud's controllers are not workloads that could be found."""
    domain = f".{finalizer.partition('/')[0]}"
    is_kubernetes = is_builtin(resource.group) and domain.endswith(_KUBERNETES_DOMAINS)
    is_ours = domain.endswith(f".{names.GROUP}")
    return not (is_ours or is_kubernetes or finalizer in _COLLECTORS_FINALIZERS)


async def _without_operator(around: Surroundings, finalizer: str, items: list[Item]) -> Hold | None:
    # Only the whole object says which field manager added the finalizer.
    sample = await around.reader.item(items[0].resource, items[0].meta.key) or items[0]
    search = await around.operators.of_finalizer(sample, finalizer)
    around.could_not_list(search.unreadable)
    running = [each.item for each in search.operators if each.running]
    if search.found_none:
        cause = (
            f"no workload looks like the operator that removes finalizer {finalizer}; unless it "
            "runs outside the cluster, install it again first"
        )
    elif search.operators and not running:
        cause = (
            f"finalizer {finalizer} needs its operator, and {search.operators[0]}; start it first"
        )
    elif running and all(each.may_write is False for each in search.operators):
        cause = (
            f"finalizer {finalizer} needs its operator, and RBAC does not let {running[0].ref} "
            f"update {items[0].resource}; restore its role first"
        )
    elif running:
        items = [item for item in items if all(_is_gone_by(around, o, item) for o in running)]
        cause = (
            f"finalizer {finalizer} needs its operator, {running[0].ref}, which is deleted earlier "
            "or at the same time; delete these objects first"
        )
    else:
        return None
    return _hold(NO_OPERATOR, items, cause) if items else None


def _is_gone_by(around: Surroundings, operator: Item, item: Item) -> bool:
    return operator.ref != item.ref and around.timeline.goes_before(operator, item, or_with=True)
