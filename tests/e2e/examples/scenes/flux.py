"""Flux's own Kustomization, with objects that have moved on or that Flux leaves alone."""

from tests.e2e.examples.scenes import Scene
from tests.e2e.inventories.objects import RBAC, deployment, entry, make_admin

GROUP = "kustomize.toolkit.fluxcd.io"
OPTED_IN = {"teardown.dev/prune": "true"}


def install(api):
    api.install_crd("Kustomization", group=GROUP, status=True)


def owned_by(namespace, name):
    return {f"{GROUP}/namespace": namespace, f"{GROUP}/name": name}


def kustomization(api, name, objs, *, namespace=None, annotations=OPTED_IN, **spec):
    def identity(group, kind, namespace, name):
        return f"{namespace}_{name.replace(':', '__') if group == RBAC else name}_{group}_{kind}"

    entries = [{"id": identity(**entry(obj)), "v": "v1"} for obj in objs]
    return api.create(
        "Kustomization",
        name,
        namespace=namespace,
        annotations=annotations,
        spec={"prune": True, "deletionPolicy": "Orphan", **spec},
        status={"inventory": {"entries": entries}},
    )


def stage(api, real=False, guest=None):
    install(api)
    system = api.new_namespace("flux-system")
    make_admin(api, system, "kustomize-controller")
    ours = owned_by(system, "apps")
    goes = [
        api.create("Database", "orders", labels=ours),
        deployment(api, "operator", labels=ours),
        api.create("ConfigMap", "settings", labels=ours),
        api.create("ClusterRole", "shop:operator:read_only", labels=ours),
    ]
    stays = [
        api.create("ConfigMap", "taken-over", labels=owned_by(system, "infra")),
        api.create("ConfigMap", "namesake", labels=owned_by("team-b", "apps")),
        api.create("ConfigMap", "unlabelled"),
        api.create("ConfigMap", "kept", labels=ours, annotations={f"{GROUP}/prune": "disabled"}),
        api.create("ConfigMap", "paused", labels=ours | {f"{GROUP}/reconcile": "disabled"}),
        api.create("ConfigMap", "ignored", labels=ours, annotations={f"{GROUP}/ssa": "Ignore"}),
    ]
    return Scene(kustomization(api, "apps", goes + stays, namespace=system), goes, stays)
