"""Servers that the API server depends on: aggregated APIs and conversion webhooks."""

from controller.graph.kinds import is_builtin
from controller.graph.relations.refers_to.index import needs_of
from controller.kube.errors import ForbiddenError, KubeError
from controller.kube.item import Item
from controller.kube.objects import Json, Meta, Resource
from controller.kube.resources import API_SERVICES, CRDS
from controller.ops.phrases import command
from controller.ops.why import backends, remedies
from controller.ops.why.explanation import CauseName, Explanation
from controller.ops.why.facts import Facts
from controller.ops.why.remedies import Impact, PatchObject


def api_services(facts: Facts, group: str | None = None) -> list[Explanation]:
    """Those that do not answer: all of them, or one group's."""
    stale = facts.silent_versions
    names = [f"{v}.{g}" for g, versions in stale.items() for v in versions if group in (None, g)]
    return [_api_service(facts, name) for name in sorted(names)]


def hiding_objects(facts: Facts, *, namespaced_only: bool = False) -> list[Explanation]:
    """Every dead APIService, and the outages behind the kinds that could not be listed."""
    found = api_services(facts)
    for resource in facts.graph.unread:
        is_wanted = resource.namespaced or not namespaced_only
        if is_wanted and resource.group not in facts.silent_versions:
            found += unreadable(facts, resource)
    return found


def unreadable(facts: Facts, resource: Resource) -> list[Explanation]:
    """Why a read of this kind has failed, if the fault is the cluster's and not the user's."""
    error = facts.graph.unread.get(resource)
    if not error or isinstance(error, ForbiddenError):
        return []
    return api_services(facts, resource.group) or conversion(facts, resource, error)


def conversion(
    facts: Facts, resource: Resource, error: KubeError | None = None
) -> list[Explanation]:
    """`error` is how a request for the kind failed, if one did."""
    if is_builtin(resource.group):
        return []
    key = "", str(resource)
    item = facts.named(CRDS.ref(*key))
    if item and not error and not needs_of(facts.graph, item):
        return []  # It has no webhook behind a Service, which is known without its large schema.
    settings, converts = (item and facts.graph.extract(item, _conversion_settings)) or ({}, False)
    webhook = settings.get("webhook") or {}
    config = webhook.get("clientConfig", {})
    failed = error is not None and (
        error.is_caused_by("ConversionFailed")
        or (bool(config) and error.is_caused_by("WatchCacheNotReady"))
    )
    if not failed and not (converts and backends.lacks_endpoints(facts, config)):
        return []
    message = f"The conversion webhook of CRD {resource} is not answering"
    explanation = Explanation(
        CauseName.CONVERSION_WEBHOOK,
        f"{message}: {error}" if failed else message,
        f"bring back the webhook that {command('kubectl describe', CRDS, key)} names",
        about=CRDS.ref(*key),
    )
    if item and config:
        backend = backends.inspect(facts, config)
        path = "/spec/conversion"
        undo = PatchObject(
            item,
            Impact.HARMLESS,
            f"set spec.conversion of CRD {resource} back to its webhook",
            body=[
                {"op": "test", "path": f"{path}/strategy", "value": "None"},
                {"op": "replace", "path": path, "value": settings},
            ],
            type="json",
        )
        bypass = PatchObject(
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


def _conversion_settings(crd: Json, _: Meta, /) -> tuple[Json, bool]:
    """`spec.conversion`, and whether there is a second version. The schemas are large."""
    spec = crd.get("spec") or {}
    return spec.get("conversion") or {}, len(spec.get("versions") or ()) > 1


def _api_service(facts: Facts, name: str) -> Explanation:
    explanation = Explanation(
        CauseName.API_SERVICE,
        f"APIService {name} is not answering",
        "bring back its server; if that is gone for good, run "
        + command("kubectl delete", API_SERVICES, ("", name)),
        about=API_SERVICES.ref("", name),
    )
    if document := facts.document(API_SERVICES.ref("", name)):
        conditions = document.get("status", {}).get("conditions") or ()
        if said := next((c.get("message") for c in conditions if c.get("status") != "True"), None):
            explanation.message += f": {said}"
        backend = backends.inspect(facts, document["spec"])
        consequence = "Its API is no longer served, and the objects that its server stores stay."
        item = Item.of(API_SERVICES, document)
        impact = Impact.DISRUPTIVE if backend.may_recover else Impact.REMOVES_BROKEN
        bypass = remedies.delete(item, impact, consequence)
        explanation.next, explanation.evidence = backend.advice(bypass), backend.evidence
    return explanation
