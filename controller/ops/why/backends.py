"""The server behind a webhook or an APIService: whether it is gone, or only not answering."""

from typing import NamedTuple
from urllib.parse import urlsplit

from controller.kube.objects import Json, Resource
from controller.kube.resources import PODS
from controller.ops.operators.workloads import DAEMON_SETS, WORKLOAD_KINDS, Workload
from controller.ops.why import remedies
from controller.ops.why.explanation import Advice
from controller.ops.why.reader import ClusterReader
from controller.ops.why.remedies import Remedy

_SLICES = Resource("discovery.k8s.io", "v1", "EndpointSlice", "endpointslices", True)
_SERVICES = Resource("", "v1", "Service", "services", True)


class Backend(NamedTuple):
    name: str
    evidence: list[str]
    may_recover: bool
    """Whether something still stands behind it, or that could not be ruled out."""
    start: Remedy | None = None

    def advice(self, bypass: Remedy) -> Advice:
        start = (" with ", self.start) if self.start else ()
        return f"bring back {self.name}", *start, "; if it is gone for good, run ", bypass


async def inspect(reader: ClusterReader, config: Json) -> Backend:
    """`config` is the clientConfig of a webhook, or the spec of an APIService, that has failed."""
    if not (reference := config.get("service")):
        # A URL's path may hold a token, so only the host is shown.
        host = urlsplit(config.get("url", "")).netloc
        return Backend(host or "its server", [], may_recover=True)
    namespace = reference["namespace"]
    name = f"Service {namespace}/{reference['name']}"
    if not (service := await reader.document(_SERVICES, (namespace, reference["name"]))):
        is_unknown = _SERVICES in reader.failures
        return Backend(name, [] if is_unknown else [f"{name} does not exist"], is_unknown)
    if not await lacks_endpoints(reader, config):
        hint = f"{name} may have working endpoints, so check its certificate and the network path"
        return Backend(name, [hint], may_recover=True)
    evidence = [f"{name} has no ready endpoints"]
    if not (selector := service["spec"].get("selector", {}).items()):
        return Backend(name, evidence, may_recover=False)

    def is_selected(metadata: Json) -> bool:
        return bool(selector <= metadata.get("labels", {}).items())

    for kind in WORKLOAD_KINDS:
        for document in await reader.documents(kind, namespace) or ():
            workload = Workload.of(kind, document)
            if is_selected(document["spec"]["template"]["metadata"]):
                evidence.append(f"{workload.item.ref} serves it: {workload.describe_replicas()}")
                is_stopped = not workload.wanted and kind != DAEMON_SETS
                start = remedies.start(workload.item) if is_stopped else None
                return Backend(name, evidence, True, start)
    pods = await reader.documents(PODS, namespace)
    is_unknown = pods is None or any(kind in reader.failures for kind in WORKLOAD_KINDS)
    return Backend(
        name, evidence, is_unknown or any(is_selected(p["metadata"]) for p in pods or ())
    )


async def lacks_endpoints(reader: ClusterReader, config: Json) -> bool:
    """True only if it points at a Service, and that is known to lead nowhere."""
    if not (service := config.get("service")):
        return False
    key = service["namespace"], service["name"]
    document = await reader.document(_SERVICES, key)
    if not document:
        return _SERVICES not in reader.failures
    if document.get("spec", {}).get("type") == "ExternalName":
        return False
    slices = await reader.documents(_SLICES, key[0])
    return slices is not None and not any(
        endpoint.get("conditions", {}).get("ready", True)
        for each in slices
        if each["metadata"].get("labels", {}).get("kubernetes.io/service-name") == key[1]
        for endpoint in each.get("endpoints") or ()
    )
