"""The server behind a webhook or an APIService: whether it is gone, or only not answering."""

from typing import NamedTuple
from urllib.parse import urlsplit

from controller.graph.relations import backs
from controller.graph.relations.operates.workloads import (
    OPERATOR_KINDS,
    describe_state,
    workload_details,
)
from controller.kube.objects import ENDPOINT_SLICE, SERVICE, Json, ObjectRef
from controller.ops.why import remedies
from controller.ops.why.explanation import Advice
from controller.ops.why.facts import Facts
from controller.ops.why.remedies import Remedy


class Backend(NamedTuple):
    name: str
    evidence: list[str]
    may_recover: bool
    """Whether something still stands behind it, or that could not be ruled out."""
    start: Remedy | None = None

    def advice(self, bypass: Remedy) -> Advice:
        start = (" with ", self.start) if self.start else ()
        return f"bring back {self.name}", *start, "; if it is gone for good, run ", bypass


def inspect(facts: Facts, config: Json) -> Backend:
    """`config` is the clientConfig of a webhook, or the spec of an APIService, that has failed."""
    if not (reference := config.get("service")):
        # A URL's path may hold a token, so only the host is shown.
        host = urlsplit(config.get("url", "")).netloc
        return Backend(host or "its server", [], may_recover=True)
    graph, ref = facts.graph, _service_of(reference)
    name = str(ref)
    if not (service := graph.get(ref)):
        is_unknown = not graph.is_known(ref)
        return Backend(name, [] if is_unknown else [f"{name} does not exist"], is_unknown)
    if not lacks_endpoints(facts, config):
        hint = f"{name} may have working endpoints, so check its certificate and the network path"
        return Backend(name, [hint], may_recover=True)
    evidence = [f"{name} has no ready endpoints"]
    selected = [each.dependency for each in backs.backends(graph, service, even_stopped=True)]
    for workload in (each for each in selected if each.resource.group_kind in OPERATOR_KINDS):
        if details := graph.extract(workload, workload_details):
            evidence.append(f"{workload.ref} serves it: {describe_state(graph, workload, details)}")
            is_stopped = not details.wanted and workload.resource.kind != "DaemonSet"
            return Backend(name, evidence, True, remedies.start(workload) if is_stopped else None)
    kinds = (SERVICE, *backs.BACKEND_KINDS)
    is_unknown = any(graph.failure(kind, ref.namespace) for kind in kinds)
    # A server outside the cluster has an endpoint, but no workload.
    return Backend(name, evidence, is_unknown or bool(selected or _endpoints(facts, ref)))


def lacks_endpoints(facts: Facts, config: Json) -> bool:
    """True only if it points at a Service, and that is known to lead nowhere."""
    if not (service := config.get("service")):
        return False
    ref = _service_of(service)
    if not (document := facts.document(ref)):
        return not facts.is_unreadable(ref)
    if document.get("spec", {}).get("type") == "ExternalName":
        return False
    endpoints = _endpoints(facts, ref)
    return not facts.graph.failure(ENDPOINT_SLICE, ref.namespace) and not any(
        each.get("conditions", {}).get("ready", True) for each in endpoints
    )


def _endpoints(facts: Facts, service: ObjectRef) -> list[Json]:
    return [
        endpoint
        for item, each in facts.graph.documents(ENDPOINT_SLICE, service.namespace)
        if item.meta.labels.get("kubernetes.io/service-name") == service.name
        for endpoint in each.get("endpoints") or ()
    ]


def _service_of(reference: Json) -> ObjectRef:
    return ObjectRef(*SERVICE, reference["namespace"], reference["name"])
