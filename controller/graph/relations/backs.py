"""A Service is backed by the Pods that it selects, and by the workloads that make such Pods."""

from collections import defaultdict
from collections.abc import Mapping

from controller.graph.edges import Edge, Relation
from controller.graph.kinds import WORKLOADS, has_finished
from controller.graph.objects import ObjectGraph
from controller.kube.item import Item
from controller.kube.objects import POD, SERVICE, Json, Meta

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
    return labels


def _labels_unless_stopped(workload: Json, meta: Meta, /) -> _Labels | None:
    is_stopped = (workload.get("spec") or {}).get("replicas") == 0
    return None if is_stopped else _template_labels(workload, meta)


def backends_by_service(
    graph: ObjectGraph, namespace: str, *, even_stopped: bool = False
) -> dict[str, list[Edge]]:
    """By the UID of each Service in a namespace that has any, the edges to its backends.

    `even_stopped` adds the workloads that are scaled to 0.
    """
    of_workloads = _template_labels if even_stopped else _labels_unless_stopped

    def index() -> dict[str, list[Edge]]:
        by_label = defaultdict(list)
        for kind in BACKEND_KINDS:
            extractor = _pod_labels if kind == POD else of_workloads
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

    return graph.cached(("backends", namespace, even_stopped), index)


def backends(graph: ObjectGraph, service: Item, *, even_stopped: bool = False) -> list[Edge]:
    found = backends_by_service(graph, service.meta.namespace, even_stopped=even_stopped)
    return found.get(service.meta.uid, [])
