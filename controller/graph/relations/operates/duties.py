"""Which objects need which operators, for many objects at once."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Literal, NamedTuple

from controller.api import names
from controller.graph.kinds import is_builtin
from controller.graph.objects import ObjectGraph
from controller.graph.relations import binds
from controller.graph.relations.operates import evidence, finder
from controller.graph.relations.operates.evidence import OperatorQuestion
from controller.graph.relations.operates.finder import Operators
from controller.graph.relations.operates.rights import Candidate, candidates
from controller.kube.item import Item
from controller.kube.objects import SERVICE, VOLUME, Resource


class Duty(NamedTuple):
    """Some objects, and the operators that do one job for all of them."""

    items: list[Item]
    found: Operators
    role: Literal["operator", "storage driver", "load balancer controller"]
    finalizer: str = ""


def duties_in_deleting(graph: ObjectGraph, items: Iterable[Item]) -> list[Duty]:
    """The operators that have to clean up after these objects."""
    items = list(items)
    return [*_finalizers(graph, items), *_volumes(graph, items), *_load_balancers(graph, items)]


def duties_of(graph: ObjectGraph, workloads: Iterable[Item]) -> list[Duty]:
    """All that one of these workloads operates, in the whole cluster."""
    uids = {each.meta.uid for each in workloads}
    chosen = [each for uid, each in candidates(graph).items() if uid in uids] if uids else []
    writers = [each for each in chosen if each.writing_rules and not each.is_our_controller]
    duties: list[Duty] = []
    for resource in graph.resources.values() if writers else ():
        if not resource.can_linger or resource.group == names.GROUP:
            continue
        question, is_custom = OperatorQuestion(resource), not is_builtin(resource.group)
        operates_kind = is_custom and any(evidence.weigh(c, question).weight for c in writers)
        if operates_kind:
            duties += _kind(graph, resource)
        if operates_kind or any(each.writes_by_name(resource.plural) for each in writers):
            duties += _finalizers(graph, graph.objects(resource.group_kind))
    if any(map(_may_be_a_driver, chosen)):
        duties += _volumes(graph, (volume for volume, _ in binds.volumes(graph).values()))
    if any(each.writes_by_name("services/status") for each in writers):
        services = graph.extracts(SERVICE, "", finder.load_balancer_hints)
        duties += _load_balancers(graph, (service for service, _ in services))
    return [d for d in duties if any(each.item.meta.uid in uids for each in d.found.operators)]


def is_operator(candidate: Candidate) -> bool:
    """Whether its account is made for writing custom resources, volumes or load balancers."""
    return any(each.custom_groups for each in candidate.writing_rules) or any(
        map(candidate.writes_by_name, ("persistentvolumes", "services/status"))
    )


def _may_be_a_driver(candidate: Candidate) -> bool:
    has_rights = any(each.names_resource("persistentvolumes") for each in candidate.rules)
    return has_rights or bool(candidate.details.drivers)


def _kind(graph: ObjectGraph, resource: Resource) -> Iterator[Duty]:
    by_namespace = defaultdict(list)
    for item in graph.objects(resource.group_kind):
        by_namespace[item.meta.namespace].append(item)
    for namespace, items in by_namespace.items():
        yield Duty(items, finder.operators_of_kind(graph, resource, namespace), "operator")


def _finalizers(graph: ObjectGraph, items: Iterable[Item]) -> Iterator[Duty]:
    """One object of each kind and namespace is read, to learn who set the finalizer."""
    groups = defaultdict(list)
    for item in items:
        for finalizer in item.meta.finalizers:
            groups[finalizer, item.resource, item.meta.namespace].append(item)
    for (finalizer, resource, _), group in groups.items():
        if finder.needs_an_operator(finalizer, resource):
            found = finder.operators_of_finalizer(graph, group[0], finalizer)
            yield Duty(group, found, "operator", finalizer)


def _volumes(graph: ObjectGraph, items: Iterable[Item]) -> Iterator[Duty]:
    by_driver = defaultdict(list)
    for volume in (each for each in items if each.resource.group_kind == VOLUME):
        details = graph.extract(volume, binds.volume_details)
        provisioner = volume.meta.annotations.get("pv.kubernetes.io/provisioned-by", "")
        driver = (details and details.driver) or provisioner
        if driver and not driver.startswith("kubernetes.io/"):
            by_driver[driver].append(volume)
    for driver, volumes in by_driver.items():
        yield Duty(volumes, finder.drivers_of(graph, driver), "storage driver")


def _load_balancers(graph: ObjectGraph, items: Iterable[Item]) -> Iterator[Duty]:
    by_hints = defaultdict(list)
    for service in (each for each in items if each.resource.group_kind == SERVICE):
        if (hints := graph.extract(service, finder.load_balancer_hints)) is not None:
            by_hints[hints].append(service)
    for hints, services in by_hints.items():
        found = finder.load_balancer_controllers(graph, hints)
        yield Duty(services, found, "load balancer controller")
