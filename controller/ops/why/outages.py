"""Servers that the API server depends on: aggregated APIs and conversion webhooks."""

from controller.graph.kinds import is_builtin
from controller.kube.errors import ForbiddenError, KubeError
from controller.kube.item import Item
from controller.kube.objects import Resource
from controller.kube.resources import API_SERVICES, CRDS
from controller.ops.phrases import command
from controller.ops.why import backends, remedies
from controller.ops.why.explanation import CauseName, Explanation
from controller.ops.why.reader import ClusterReader
from controller.ops.why.remedies import Impact, Patch


async def api_services(reader: ClusterReader, group: str | None = None) -> list[Explanation]:
    """Those that do not answer: all of them, or one group's."""
    stale = reader.cluster.discovery.stale
    names = [f"{v}.{g}" for g, versions in stale.items() for v in versions if group in (None, g)]
    return [await _api_service(reader, name) for name in sorted(names)]


async def hiding_objects(
    reader: ClusterReader, *, namespaced_only: bool = False
) -> list[Explanation]:
    """Every dead APIService, and the outages behind the kinds that the reader failed to list."""
    found = await api_services(reader)
    for resource, error in list(reader.failures.items()):
        is_wanted = resource.namespaced or not namespaced_only
        if is_wanted and resource.group not in reader.cluster.discovery.stale:
            found += await unreadable(reader, resource, error)
    return found


async def unreadable(
    reader: ClusterReader, resource: Resource, error: KubeError
) -> list[Explanation]:
    """Why a kind cannot be read, if the fault is the cluster's and not the reader's."""
    if isinstance(error, ForbiddenError):
        return []
    return await api_services(reader, resource.group) or await conversion(reader, resource, error)


async def conversion(
    reader: ClusterReader, resource: Resource, error: KubeError | None = None
) -> list[Explanation]:
    """`error` is how a request for the kind failed, if one did."""
    if is_builtin(resource.group):
        return []
    key = "", str(resource)
    crd = await reader.document(CRDS, key) or {}
    webhook = crd.get("spec", {}).get("conversion", {}).get("webhook") or {}
    config = webhook.get("clientConfig", {})
    failed = error is not None and (
        error.is_caused_by("ConversionFailed")
        or (bool(config) and error.is_caused_by("WatchCacheNotReady"))
    )
    converts = len(crd.get("spec", {}).get("versions", ())) > 1
    if not failed and not (converts and await backends.lacks_endpoints(reader, config)):
        return []
    message = f"The conversion webhook of CRD {resource} is not answering"
    explanation = Explanation(
        CauseName.CONVERSION_WEBHOOK,
        f"{message}: {error}" if failed else message,
        f"bring back the webhook that {command('kubectl describe', CRDS, key)} names",
        about=CRDS.ref(*key),
    )
    if config:
        backend = await backends.inspect(reader, config)
        item, path = Item.of(CRDS, crd), "/spec/conversion"
        undo = Patch(
            item,
            Impact.HARMLESS,
            f"set spec.conversion of CRD {resource} back to its webhook",
            body=[
                {"op": "test", "path": f"{path}/strategy", "value": "None"},
                {"op": "replace", "path": path, "value": crd["spec"]["conversion"]},
            ],
            type="json",
        )
        bypass = Patch(
            item,
            Impact.DISRUPTIVE,
            f"set spec.conversion of CRD {resource} to None",
            "Until it is set back, no object of this kind is converted, in any namespace, so a "
            "write through another version can lose fields.",
            body={"spec": {"conversion": {"strategy": "None", "webhook": None}}},
            undo=undo,
        )
        explanation.next, explanation.evidence = backend.advice(bypass), backend.evidence
    return [explanation]


async def _api_service(reader: ClusterReader, name: str) -> Explanation:
    explanation = Explanation(
        CauseName.API_SERVICE,
        f"APIService {name} is not answering",
        "bring back its server; if that is gone for good, run "
        + command("kubectl delete", API_SERVICES, ("", name)),
        about=API_SERVICES.ref("", name),
    )
    if document := await reader.document(API_SERVICES, ("", name)):
        conditions = document.get("status", {}).get("conditions") or ()
        if said := next((c.get("message") for c in conditions if c.get("status") != "True"), None):
            explanation.message += f": {said}"
        backend = await backends.inspect(reader, document["spec"])
        consequence = "Its API is no longer served, and the objects that its server stores stay."
        item = Item.of(API_SERVICES, document)
        impact = Impact.DISRUPTIVE if backend.may_recover else Impact.REMOVES_BROKEN
        bypass = remedies.delete(item, impact, consequence)
        explanation.next, explanation.evidence = backend.advice(bypass), backend.evidence
    return explanation
