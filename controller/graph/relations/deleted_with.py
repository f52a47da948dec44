"""What is deleted with an object, though no ownerReference says so.

Each of Kubernetes' own rules is one function, listed in `_RULES`. Its bookkeeping is left out:
Events, a Service's IPAddress, and the APIService that it registers for a CRD. What the finalizer of
a well-known tool deletes is in `finalizers.py`.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from controller.graph.edges import Confidence, Edge, Relation
from controller.graph.objects import Extract, ObjectGraph
from controller.graph.relations import binds, finalizers
from controller.kube.item import Item
from controller.kube.objects import (
    CLAIM,
    ENDPOINTS,
    NODE,
    POD,
    SECRET,
    SERVICE,
    SERVICE_ACCOUNT,
    VOLUME,
    GroupKind,
    Json,
    Meta,
    ObjectRef,
)


def _service_of_endpoints(graph: ObjectGraph, endpoints: Item) -> Item | None:
    """The API server itself deletes the Endpoints of a Service's name, past admission."""
    return graph.get(ObjectRef(*SERVICE, *endpoints.meta.key))


def _account_of_token(graph: ObjectGraph, secret: Item) -> Item | None:
    """The token controller deletes a token whose ServiceAccount has gone."""
    name = secret.meta.annotations.get("kubernetes.io/service-account.name")
    if not name:
        return None
    account = graph.get(ObjectRef(*SERVICE_ACCOUNT, secret.meta.namespace, name))
    return account if graph.extract(secret, _is_token) else None


def _is_token(secret: Json, _: Meta, /) -> bool:
    return secret.get("type") == "kubernetes.io/service-account-token"


def _claim_of_volume(graph: ObjectGraph, volume: Item) -> Item | None:
    details = graph.extract(volume, binds.volume_details)
    is_reclaimed = details and details.has_deleter and details.reclaim_policy == "Delete"
    return binds.claim_of(graph, volume) if is_reclaimed else None


def _node_of_pod(graph: ObjectGraph, pod: Item) -> Item | None:
    """The Pod garbage collector deletes the Pods of a Node that has been gone for 40 s. A kubelet
    that is restarted sooner registers its Node again, so this is only likely."""
    name = graph.extract(pod, _node_name)
    return graph.get(ObjectRef(*NODE, "", name)) if name else None


def _node_name(pod: Json, _: Meta, /) -> str | None:
    return (pod.get("spec") or {}).get("nodeName") or None


class _Rule(NamedTuple):
    kind: GroupKind
    holder_kind: GroupKind
    holder_of: Callable[[ObjectGraph, Item], Item | None]
    """The object that one of `kind` is deleted with, if there is any."""
    reads: tuple[Extract[Any], ...] = ()
    """What `holder_of` extracts from every object, so that one list can fetch it."""
    confidence: Confidence = "Proven"

    def edge(self, graph: ObjectGraph, item: Item) -> Edge | None:
        if not (holder := self.holder_of(graph, item)):
            return None
        how = f"deleted with {holder.ref}"
        return Edge(item, Relation.DELETED_WITH, holder, how, self.confidence)


_RULES = [
    _Rule(ENDPOINTS, SERVICE, _service_of_endpoints),
    _Rule(SECRET, SERVICE_ACCOUNT, _account_of_token),
    _Rule(VOLUME, CLAIM, _claim_of_volume, (binds.volume_details,)),
    _Rule(POD, NODE, _node_of_pod, (_node_name,), "Likely"),
]
HOLDER_KINDS = frozenset(rule.holder_kind for rule in _RULES)


def deleted_with(graph: ObjectGraph, holder: Item) -> Iterator[Edge]:
    """The edges from what is deleted with this object."""
    for rule in _RULES if holder.resource.group_kind in HOLDER_KINDS else ():
        if rule.holder_kind == holder.resource.group_kind:
            yield from _by_holder(graph, rule, holder.meta.namespace).get(holder.meta.uid, ())
    yield from finalizers.deleted_by(graph, holder)


def deleters_of(graph: ObjectGraph, item: Item, *, only_proven: bool = False) -> list[Edge]:
    """The edges to the objects that this one is deleted with."""
    rules = (each for each in _RULES if each.kind == item.resource.group_kind)
    own = (
        rule.edge(graph, item) for rule in rules if not only_proven or rule.confidence == "Proven"
    )
    return [*filter(None, own), *finalizers.deleters_of(graph, item)]


def claim_with_its_data(graph: ObjectGraph, item: Item) -> list[Edge]:
    """The edge to the claim or VolumeSnapshot whose deletion may destroy a volume's data.

    That is wider than `deleters_of`: Recycle erases a volume that stays, and what would delete
    this one may be installed later.
    """
    storage = binds.STORAGE.get(item.resource.group_kind)
    details = graph.extract(item, binds.volume_details) if storage else None
    if not (storage and details and details.claim and not details.is_retained):
        return []
    claim = graph.get(ObjectRef(*storage.claim, *details.claim))
    if not claim or details.claim_uid not in ("", claim.meta.uid):
        return []
    return [Edge(item, Relation.DELETED_WITH, claim, f"loses its data with {claim.ref}")]


def _by_holder(graph: ObjectGraph, rule: _Rule, namespace: str) -> dict[str, list[Edge]]:
    def index() -> dict[str, list[Edge]]:
        for extractor in rule.reads:
            graph.extracts(rule.kind, namespace, extractor)
        found = defaultdict(list)
        for item in graph.objects(rule.kind, namespace):
            if edge := rule.edge(graph, item):
                found[edge.dependency.meta.uid].append(edge)
        return found

    resource = graph.resources.get(rule.kind)
    namespace = namespace if resource and resource.namespaced else ""
    return graph.cached((rule, namespace), index)
