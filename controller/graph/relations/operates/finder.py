"""Finds the operators of an object."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

from controller.api import names
from controller.graph.kinds import is_builtin
from controller.graph.objects import ObjectGraph
from controller.graph.relations.finalizers import foreseen_finalizers
from controller.graph.relations.operates import evidence
from controller.graph.relations.operates.evidence import OperatorEvidence, OperatorQuestion
from controller.graph.relations.operates.rights import (
    BINDING_KINDS,
    ROLE_KINDS,
    Candidate,
    candidates,
)
from controller.graph.relations.operates.workloads import OPERATOR_KINDS, WorkloadDetails
from controller.graph.relations.ownership import FOREGROUND_FINALIZER, ORPHAN_FINALIZER
from controller.kube.item import Item
from controller.kube.objects import Json, Meta, Resource

_KUBERNETES_DOMAINS = (".kubernetes.io", ".k8s.io")
_NO_NAMESPACE = "_"
"""No namespace can have this name, so only the rights that hold in all of them apply in it."""
_Weighed = list[tuple[Candidate, OperatorEvidence]]


class OperatorWorkload(NamedTuple):
    item: Item
    details: WorkloadDetails
    evidence: tuple[str, ...]
    """Why it is taken to be the operator."""
    is_evident: bool
    """Whether there is more to go by than a word in its name."""
    may_write: bool | None
    """Whether RBAC lets its account update the kind. None if RBAC could not be read."""

    @property
    def running(self) -> bool:
        return self.details.is_running


class Operators(NamedTuple):
    operators: list[OperatorWorkload]
    """The workloads with the strongest evidence. Those that are not running come first."""
    unreadable: list[Resource]
    """The kinds that could not be listed. If there are any, an operator may have been missed."""
    other_writers: list[Item]
    """Other workloads that may update the kind, mostly through a wildcard. One of them could be
    its operator, as could a program outside the cluster, though nothing suggests that."""
    are_parts: bool = False
    """They work together, as a storage driver's controller and node plugin do."""

    @property
    def found_none(self) -> bool:
        """True only if everything could be read, and no workload looks like the operator."""
        return not self.operators and not self.unreadable

    @property
    def siblings(self) -> list[OperatorWorkload]:
        """Different programs under one account, of which any could be the operator. Empty if there
        is no such doubt. Prefers a group in which one is not running, and has that one first."""
        by_account = defaultdict(list)
        for each in self.operators if not self.are_parts else ():
            by_account[each.item.meta.namespace, each.details.account].append(each)
        return next((group for group in by_account.values() if len(group) > 1), [])

    @property
    def suspect(self) -> OperatorWorkload | None:
        """The one to name first. A stopped one explains a wait, unless it is an installation of
        its own that another has replaced."""
        if not self.operators:
            return None
        return next(iter(self.siblings), self.operators[0 if self.are_parts else -1])


def needs_an_operator(finalizer: str, resource: Resource) -> bool:
    """The control plane and the cloud's controllers are not workloads that could be found. A
    volume's driver is found by `drivers_of`."""
    domain = f".{finalizer.partition('/')[0]}"
    is_kubernetes = is_builtin(resource.group) and domain.endswith(_KUBERNETES_DOMAINS)
    is_ours = domain.endswith(f".{names.GROUP}")
    is_the_collectors = finalizer in (FOREGROUND_FINALIZER, ORPHAN_FINALIZER)
    return not (is_ours or is_kubernetes or is_the_collectors or domain == ".external-attacher")


def unknown_finalizers(graph: ObjectGraph, item: Item) -> list[str]:
    """Those of the object's finalizers of which nobody can tell what they delete."""
    foreseen = foreseen_finalizers(graph, item)
    others = (each for each in item.meta.finalizers if each not in foreseen)
    return [each for each in others if needs_an_operator(each, item.resource)]


def operators_of_kind(graph: ObjectGraph, resource: Resource, namespace: str = "") -> Operators:
    """The operator of a custom kind: in one namespace, or by default in any."""
    return _search(graph, OperatorQuestion(resource, namespace))


@dataclass(frozen=True)
class _FinalizerManagers:
    resource: Resource

    def __call__(self, document: Json, meta: Meta, /) -> dict[str, str] | None:
        return dict(Item.of(self.resource, document).setters) if meta.finalizers else None


def added_by(graph: ObjectGraph, item: Item, finalizer: str) -> str:
    """The field manager that added a finalizer. Empty if that is not known."""
    managers = item.setters or graph.extract(item, _FinalizerManagers(item.resource)) or {}
    return managers.get(finalizer, "")


def operators_of_finalizer(graph: ObjectGraph, item: Item, finalizer: str) -> Operators:
    """The workload that should remove another party's finalizer from this object."""
    manager = added_by(graph, item, finalizer)
    return _search(graph, OperatorQuestion(item.resource, item.meta.namespace, finalizer, manager))


def drivers_of(graph: ObjectGraph, driver: str) -> Operators:
    """The workloads of a CSI driver, or of another external provisioner."""

    def search() -> Operators:
        weighed = ((c, evidence.weigh_as_driver(c, driver)) for c in candidates(graph).values())
        parts = [(candidate, found) for candidate, found in weighed if found.weight]
        return Operators(_described(graph, parts), _unreadable(graph), [], are_parts=True)

    return graph.cached(("driver", driver), search)


def load_balancer_hints(service: Json, _: Meta, /) -> str | None:
    """The extractor for `load_balancer_controllers`. None unless the Service is of that type."""
    spec = service.get("spec") or {}
    if spec.get("type") != "LoadBalancer":
        return None
    entries = service["metadata"].get("managedFields") or ()
    managers = [each.get("manager", "") for each in entries if each.get("subresource") == "status"]
    return " ".join([spec.get("loadBalancerClass", ""), *managers])


def load_balancer_controllers(graph: ObjectGraph, hints: str) -> Operators:
    def search() -> Operators:
        others = (each for each in candidates(graph).values() if not each.is_our_controller)
        return _strongest(graph, [(c, evidence.weigh_as_load_balancer(c, hints)) for c in others])

    return graph.cached(("load balancer", hints), search)


def _search(graph: ObjectGraph, question: OperatorQuestion) -> Operators:
    """Only the workloads with a RoleBinding in a namespace are weighed again for it."""

    def weighed(
        among: Iterable[Candidate], asked: OperatorQuestion
    ) -> dict[Candidate, OperatorEvidence]:
        found = ((c, evidence.weigh(c, asked)) for c in among if not c.is_our_controller)
        return {c: e for c, e in found if e.weight or e.may_write}

    def search() -> Operators:
        general = question._replace(namespace=question.namespace and _NO_NAMESPACE)
        everyone = candidates(graph).values() if question.finalizer else _writers(graph)[""]
        found = graph.cached(("weighed", general), lambda: weighed(everyone, general))
        if question.namespace:
            found = found | weighed(_writers(graph).get(question.namespace, ()), question)
        return _strongest(graph, list(found.items()))

    return graph.cached(question, search)


def _writers(graph: ObjectGraph) -> dict[str, list[Candidate]]:
    """By the namespace of a RoleBinding that lets them write something. "" has all that may."""

    def index() -> dict[str, list[Candidate]]:
        found: dict[str, list[Candidate]] = {"": []}
        for each in candidates(graph).values():
            for namespace in {place for r in each.writing_rules for place in ("", r.namespace)}:
                found.setdefault(namespace, []).append(each)
        return found

    return graph.cached("writers", index)


def _strongest(graph: ObjectGraph, weighed: _Weighed) -> Operators:
    most = max((found.weight for _, found in weighed), default=0) or None
    chosen = [(candidate, found) for candidate, found in weighed if found.weight == most]
    others = [c.item for c, found in weighed if found.weight != most and found.may_write]
    return Operators(_described(graph, chosen), _unreadable(graph), others)


def _described(graph: ObjectGraph, chosen: _Weighed) -> list[OperatorWorkload]:
    knows_rights = all(each.group_kind in OPERATOR_KINDS for each in _unreadable(graph))
    operators = [
        OperatorWorkload(
            candidate.item,
            candidate.details,
            found.reasons,
            found.weight >= evidence.STRONG,
            found.may_write or (False if knows_rights else None),
        )
        for candidate, found in chosen
    ]
    return sorted(operators, key=lambda each: (each.running, each.item.ref))


def _unreadable(graph: ObjectGraph) -> list[Resource]:
    kinds = (*OPERATOR_KINDS, *ROLE_KINDS, *BINDING_KINDS)
    return [graph.resources[kind] for kind in kinds if graph.failure(kind)]
