"""Deletions that would hang because a webhook or an aggregated API is down, or refuses them."""

from collections import defaultdict
from functools import partial
from itertools import islice

from controller.engine.reader import GraphReader
from controller.graph.kinds import is_builtin
from controller.graph.objects import ObjectGraph
from controller.graph.relations import containment
from controller.kube.item import Item
from controller.kube.objects import NAMESPACE, ObjectRef, Resource
from controller.kube.resources import ADMISSION_POLICIES
from controller.ops.plan.deletion_plan import DeletionPlan
from controller.ops.plan.forecast.holds import hold_on
from controller.ops.plan.others import unlisted_in
from controller.ops.plan.output import Hold
from controller.ops.why.admission_rules import all_webhooks
from controller.ops.why.explainer import Explainer
from controller.ops.why.explanation import Explanation
from controller.ops.why.facts import Facts

# A webhook may select by label, but each object that it matches costs a dry run. So in each kind
# and namespace, one object is tried for each of at most this many sets of labels.
_LABEL_SETS_TRIED = 10

_Finding = tuple[Explanation, Item]
"""An obstacle, and an object whose deletion it stops."""


def ask_early(graph: ObjectGraph) -> None:
    """Asks for the admission rules, which `find` needs whatever is deleted."""
    all_webhooks(Facts(graph))
    graph.documents(ADMISSION_POLICIES.group_kind)


async def find(reader: GraphReader, plan: DeletionPlan) -> list[Hold]:
    explainer = Explainer(reader)
    findings = [
        *await _unreadable_kinds(reader, explainer, plan),
        *await _admission(explainer, plan),
    ]
    going = {item.ref: item for item in plan.items} if findings else {}
    stopped: defaultdict[tuple[str, str, str], dict[ObjectRef, Item]] = defaultdict(dict)
    for obstacle, item in findings:
        culprit = going.get(obstacle.about) if obstacle.about else None
        if not (culprit and plan.cascade.goes_before(culprit, item)):
            stopped[str(obstacle.cause), obstacle.message, obstacle.advice][item.ref] = item
    return [
        hold_on(list(items.values()), reason, f"{message}; {advice}")
        for (reason, message, advice), items in stopped.items()
    ]


async def _unreadable_kinds(
    reader: GraphReader, explainer: Explainer, plan: DeletionPlan
) -> list[_Finding]:
    """Kubernetes finishes a Namespace or a CRD only once it has listed every kind in it."""
    namespaces = [item for item in plan.items if item.resource.group_kind == NAMESPACE]
    dead = await explainer.dead_api_services() if namespaces else []
    findings = [(outage, namespace) for outage in dead for namespace in namespaces]
    unlisted = await reader.ask(partial(_containers_by_unlisted_kind, plan=plan))
    going = defaultdict(list)
    for item in plan.items:
        going[item.resource].append(item)

    stopped = {**going, **unlisted}
    found = await explainer.outages_of([each for each in stopped if not is_builtin(each.group)])
    return findings + [
        (outage, item) for kind in found for outage in found[kind] for item in stopped[kind]
    ]


def _containers_by_unlisted_kind(
    graph: ObjectGraph, plan: DeletionPlan
) -> dict[Resource, list[Item]]:
    found = defaultdict(list)
    for container in filter(containment.is_container, plan.items):
        containment.contents(graph, container)  # Under --no-dependents, nothing has listed them.
        for resource in unlisted_in(graph, container):
            found[resource].append(container)
    return found


async def _admission(explainer: Explainer, plan: DeletionPlan) -> list[_Finding]:
    groups: defaultdict[object, dict[object, Item]] = defaultdict(dict)
    for item in plan.items:
        group = groups[item.resource, item.meta.namespace, bool(item.meta.finalizers)]
        group.setdefault(frozenset(item.meta.labels.items()), item)

    tried = [i for group in groups.values() for i in islice(group.values(), _LABEL_SETS_TRIED)]
    return await explainer.obstacles(tried)
