"""A Service is backed by the Pods that it selects, and by the workloads that make such Pods."""

from collections import defaultdict
from collections.abc import Mapping

from controller.graph.edges import Edge, Relation
from controller.graph.kinds import WORKLOADS, has_finished
from controller.graph.objects import ObjectGraph
from controller.kube.item import Item
from controller.kube.objects import POD, GroupKind, Json, Meta

SERVICE = GroupKind("", "Service")
BACKEND_KINDS = (POD, *sorted(kind for kind in WORKLOADS if kind.group != "batch"))
"""A Job is not meant to last, so it counts only through its running Pods."""
_Labels = Mapping[str, str]


def _selector(service: Json, _: Meta, /) -> _Labels | None:
    spec = service.get("spec") or {}
    return None if spec.get("type") == "ExternalName" else spec.get("selector") or None


def _pod_labels(pod: Json, meta: Meta, /) -> _Labels | None:
    return None if has_finished(POD, pod) else meta.labels


def _template_labels(workload: Json, _: Meta, /) -> _Labels | None:
    spec = workload.get("spec") or {}
    labels: _Labels | None = ((spec.get("template") or {}).get("metadata") or {}).get("labels")
    return None if spec.get("replicas") == 0 else labels


def backends_by_service(graph: ObjectGraph, namespace: str) -> dict[str, list[Edge]]:
    """By the UID of each Service in a namespace that has any, the edges to its backends."""

    def index() -> dict[str, list[Edge]]:
        by_label = defaultdict(list)
        for kind in BACKEND_KINDS:
            extractor = _pod_labels if kind == POD else _template_labels
            for item, labels in graph.extracts(kind, namespace, extractor):
                for label in labels.items():
                    by_label[label].append((item, labels))
        found = {
            service.meta.uid: [
                Edge(service, Relation.BACKED_BY, item, "backend")
                for item, labels in min((by_label[label] for label in selector.items()), key=len)
                if selector.items() <= labels.items()
            ]
            for service, selector in graph.extracts(SERVICE, namespace, _selector)
        }
        return {uid: edges for uid, edges in found.items() if edges}

    return graph.cached(("backends", namespace), index)


def backends(graph: ObjectGraph, service: Item) -> list[Edge]:
    return backends_by_service(graph, service.meta.namespace).get(service.meta.uid, [])
