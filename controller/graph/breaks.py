"""What would break: the objects that stay, and need an object that goes for good.

A proven break stops a deletion, so whatever rests on a guess is only likely. Each way to need an
object is one function in `_NEEDS`.
"""

from collections import defaultdict
from collections.abc import Iterator
from itertools import pairwise

from controller.graph.cascade import Cascade
from controller.graph.edges import Confidence, Edge, Relation
from controller.graph.objects import ObjectGraph
from controller.graph.order.emptying import is_in_every_namespace
from controller.graph.relations import backs, binds, containment, ownership
from controller.graph.relations.operates import rights
from controller.graph.relations.operates.duties import duties_of, is_operator
from controller.graph.relations.operates.finder import OperatorWorkload
from controller.graph.relations.operates.workloads import OPERATOR_KINDS
from controller.graph.relations.refers_to.index import makers, referrers
from controller.graph.relations.refers_to.mentions import CONFIGURATION_KINDS
from controller.kube.item import Item
from controller.kube.objects import CLAIM, NAMESPACE, VOLUME, ObjectRef

_PART_OF = "app.kubernetes.io/part-of"


def breaks(graph: ObjectGraph, deletion: Cascade) -> list[Edge]:
    """One edge for each object that goes and each top owner that needs it, in order of names."""
    outcome = _Aftermath(graph, deletion)
    grouped: defaultdict[tuple[ObjectRef, ObjectRef], list[Edge]] = defaultdict(list)
    for find in _NEEDS:
        for edge in find(outcome):
            if outcome.stays(edge.dependent) and not outcome.is_made_again(edge.dependency):
                top = outcome.top_owner(edge.dependent)
                grouped[top.ref, edge.dependency.ref].append(edge._replace(dependent=top))
    return [_merged(grouped[key]) for key in sorted(grouped)]


def _merged(edges: list[Edge]) -> Edge:
    surest = [each for each in edges if each.confidence == "Proven"] or edges
    return surest[0]._replace(how=", ".join(sorted({each.how for each in surest})))


class _Aftermath:
    """The cluster once the deletion is over, and its controllers have caught up."""

    def __init__(self, graph: ObjectGraph, deletion: Cascade) -> None:
        self.graph, self.goes, self.going = graph, deletion.goes, deletion.items
        self._containers = {each.ref for each in self.going if containment.is_container(each)}
        self._namespaces = {ref.name for ref in self._containers if ref.group_kind == NAMESPACE}
        accounts = (each for each in self.going if each.resource.kind == "ServiceAccount")
        self._lost_accounts = {each.ref for each in accounts if not self.is_made_again(each)}

    def namespace_goes(self, namespace: str) -> bool:
        return namespace in self._namespaces

    def stays(self, item: Item) -> bool:
        return not (item.meta.terminating or self.goes(item) or self._loses_container(item))

    def keeps_working(self, operator: OperatorWorkload) -> bool:
        """The token of a running Pod is no longer accepted once its ServiceAccount has gone."""
        ref = ObjectRef(
            "", "ServiceAccount", operator.item.meta.namespace, operator.details.account
        )
        return not (self.goes(operator.item) or ref in self._lost_accounts)

    def is_made_again(self, item: Item) -> bool:
        """A claim or a volume may come back, but not with what was on it."""
        if item.resource.group_kind in (CLAIM, VOLUME) or self._loses_container(item):
            return False
        if is_in_every_namespace(item.resource, item.meta):
            return True
        chain = [item, *ownership.owner_chain(self.graph, item)]
        for dependent, owner in pairwise(chain):
            if not ownership.controller_of(dependent.meta):
                break
            if self.stays(owner):
                return True
        return any(map(self.stays, makers(self.graph, item)))

    def top_owner(self, item: Item) -> Item:
        for owner in ownership.owner_chain(self.graph, item):
            if not self.stays(owner) or containment.is_container(owner):
                break
            item = owner
        return item

    def top_going_owner(self, item: Item) -> Item:
        owners = ownership.owner_chain(self.graph, item)
        return [item, *filter(self.goes, owners)][-1]

    def _loses_container(self, item: Item) -> bool:
        return not self._containers.isdisjoint(containment.container_refs(item))


def _by_name(outcome: _Aftermath) -> Iterator[Edge]:
    for item in outcome.going:
        is_emptied = outcome.namespace_goes(item.meta.namespace)
        yield from referrers(outcome.graph, item, from_its_namespace=not is_emptied)
        yield from binds.claims_bound_to(outcome.graph, item)


def _by_backend(outcome: _Aftermath) -> Iterator[Edge]:
    """A Service that loses all of its backends, and whatever calls that Service."""
    places = {
        i.meta.namespace for i in outcome.going if i.resource.group_kind in backs.BACKEND_KINDS
    }
    for namespace in sorted(place for place in places if not outcome.namespace_goes(place)):
        for edges in backs.backends_by_service(outcome.graph, namespace).values():
            service, backends = edges[0].dependent, [each.dependency for each in edges]
            lost = [each for each in backends if outcome.goes(each)]
            if not lost or not outcome.stays(service) or any(map(outcome.stays, backends)):
                continue
            if any(map(outcome.is_made_again, lost)):
                continue
            callers = referrers(outcome.graph, service)
            for top in {(o := outcome.top_going_owner(each)).meta.uid: o for each in lost}.values():
                yield edges[0]._replace(dependency=top)
                for caller in (each for each in callers if each.how != "governing service"):
                    how = f"{caller.how}, through {service.ref}"
                    yield caller._replace(relation=Relation.BACKED_BY, dependency=top, how=how)


def _by_operator(outcome: _Aftermath) -> Iterator[Edge]:
    workloads = (each for each in outcome.going if each.resource.group_kind in OPERATOR_KINDS)
    for duty in duties_of(outcome.graph, workloads):
        found = duty.found
        working = [each for each in found.operators if each.running] or found.operators
        remaining = {each.details.program for each in working if outcome.keeps_working(each)}
        for operator in working:
            if not outcome.goes(operator.item) or operator.details.program in remaining:
                continue
            signs = (operator.is_evident, not remaining)
            is_proven = any(signs) if found.are_parts else all(signs)
            confidence: Confidence = "Proven" if is_proven else "Likely"
            for item in filter(outcome.stays, duty.items):
                edge = Edge(item, Relation.OPERATED_BY, operator.item, duty.role, confidence)
                claim = binds.claim_of(outcome.graph, item) if found.are_parts else None
                if claim and outcome.stays(claim):  # People know a volume by its claim.
                    edge = edge._replace(dependent=claim, how=f"{duty.role} of {item.ref}")
                yield edge._replace(finalizer=duty.finalizer)


def _by_rights(outcome: _Aftermath) -> Iterator[Edge]:
    """An operator uses its rights. Any other workload may never call the API."""
    kinds = (*rights.ROLE_KINDS, *rights.BINDING_KINDS)
    if not any(each.resource.group_kind in kinds for each in outcome.going):
        return
    for candidate in rights.candidates(outcome.graph).values():
        lost: list[rights.AccountRule] = []
        kept: list[rights.AccountRule] = []
        for each in candidate.rules:
            (lost if outcome.goes(each.role) or outcome.goes(each.binding) else kept).append(each)
        for each in lost if outcome.stays(candidate.item) else ():
            # Rights in a namespace that goes have nothing left to be used on.
            if not (outcome.namespace_goes(each.namespace) or rights.is_covered(each, kept)):
                is_proven = is_operator(candidate) and not each.is_shared
                confidence: Confidence = "Proven" if is_proven else "Likely"
                for item in filter(outcome.goes, (each.binding, each.role)):
                    how = "rights of its account"
                    yield Edge(candidate.item, Relation.REFERS_TO, item, how, confidence)


def _by_reading(outcome: _Aftermath) -> Iterator[Edge]:
    """A product may read its own settings through the API, by a name that is in its code."""
    for item in outcome.going:
        product = item.meta.labels.get(_PART_OF)
        if product and item.resource.group_kind in CONFIGURATION_KINDS:
            for reader in rights.readers_of(outcome.graph, item):
                if reader.item.meta.labels.get(_PART_OF) == product:
                    how = f"may read it, as a part of {product}"
                    yield Edge(reader.item, Relation.REFERS_TO, item, how, "Likely")


_NEEDS = (_by_name, _by_backend, _by_operator, _by_rights, _by_reading)
