"""Two installs of Open Data Hub that share one mesh control plane."""

from dataclasses import dataclass

from tests.e2e.examples.scenes import Scene

MESH = "ServiceMeshControlPlane", "basic", "istio-system"
ORIGINAL_VOLUME = {"volume": {"configMap": {"name": "certificates"}}}
ORIGINAL_PROVIDER = {"name": "tracing", "zipkin": {"port": 9411}}


@dataclass
class Install:
    kfdef: dict
    tracker: dict
    client: dict
    owned: list


def volume(namespace):
    name = f"{namespace}-oauth2-tokens"
    return {
        "volume": {"secret": {"secretName": name}},
        "volumeMount": {"name": name, "mountPath": f"/etc/{name}"},
    }


def provider(namespace):
    return {"name": f"{namespace}-odh-auth-provider", "envoyExtAuthzGrpc": {"port": 50051}}


def mesh_lists(api):
    spec = api.get(*MESH)["spec"]
    providers = spec["techPreview"]["meshConfig"]["extensionProviders"]
    return spec["gateways"]["ingress"]["volumes"], providers


def mesh_spec(volumes, providers):
    return {
        "gateways": {"ingress": {"volumes": volumes}},
        "techPreview": {"meshConfig": {"extensionProviders": providers}},
    }


def prepare(api, real=False):
    for kind in ("KfDef", "ServiceMeshControlPlane", "OAuthClient"):
        api.operator_crd(kind, real=real)
    api.new_namespace("istio-system")
    api.new_namespace("auth-provider")
    spec = mesh_spec([ORIGINAL_VOLUME], [ORIGINAL_PROVIDER])
    return api.create(*MESH[:2], namespace=MESH[2], spec=spec)


def install(api, namespace):
    """Like the installer, it fails on anything that an earlier install has left behind."""
    kfdef = api.create("KfDef", "odh", namespace=namespace, spec={})
    tracker = api.create("ResourceTracker", f"odh.{namespace}")
    client = api.create("OAuthClient", f"{namespace}-oauth2-client")
    owned = [
        api.create("ConfigMap", "dashboard", namespace=namespace, owner=tracker),
        api.create("Secret", f"{namespace}-oauth2-tokens", namespace=MESH[2], owner=tracker),
        api.create("ConfigMap", f"{namespace}-auth", namespace="auth-provider", owner=tracker),
    ]
    volumes, providers = mesh_lists(api)
    spec = mesh_spec([*volumes, volume(namespace)], [*providers, provider(namespace)])
    api.patch(api.get(*MESH), {"spec": spec})
    return Install(kfdef, tracker, client, owned)


def stage(api, real=False, guest=None):
    mesh = prepare(api, real)
    first, second = install(api, api.namespace), install(api, api.new_namespace())
    return Scene(
        first.kfdef,
        goes=[first.tracker, first.client],
        stays=[mesh, second.kfdef, second.tracker, second.client, *second.owned],
        goes_along=first.owned,
    )
