"""A RootSync that installed an operator, and has lost one object to another sync."""

from tests.e2e.examples.scenes import Scene
from tests.e2e.inventories.objects import depends_on, deployment, listing, make_admin

SYSTEM = "config-management-system"
PROPAGATION = "configsync.gke.io/deletion-propagation-policy"
OWNER = "config.k8s.io/owning-inventory"


def install(api, real=False):
    for kind in ("RootSync", "RepoSync", "ResourceGroup"):
        api.operator_crd(kind, real)
    api.new_namespace(SYSTEM)


def sync(api, kind, name, namespace, objs, propagation="Foreground", annotations=None):
    """The sync and its ResourceGroup."""
    annotations = ({PROPAGATION: propagation} if propagation else {}) | (annotations or {})
    group = api.create("ResourceGroup", name, namespace=namespace, spec=listing(*objs))
    spec = {"git": {"repo": "https://example.com/fleet.git", "auth": "none"}}
    return api.create(kind, name, namespace=namespace, annotations=annotations, spec=spec), group


def stage(api, real=False, guest=None):
    install(api, real)
    make_admin(api, SYSTEM, "root-reconciler")
    ours = {OWNER: f"{SYSTEM}_root-sync"}
    settings = api.create("ConfigMap", "settings", annotations=ours)
    goes = [
        settings,
        api.create("ConfigMap", "overrides", annotations=ours | depends_on(settings)),
        deployment(api, "operator", annotations=ours),
        api.create("Database", "orders", annotations=ours),
        api.create("ClusterRole", "operator", annotations=ours),
    ]
    detached = {"client.lifecycle.config.k8s.io/deletion": "detach"}
    stays = [
        api.create("ConfigMap", "taken-over", annotations={OWNER: f"{SYSTEM}_other"}),
        api.create("ConfigMap", "unmanaged"),
        api.create("Secret", "detached", annotations=ours | detached),
    ]
    root, group = sync(api, "RootSync", "root-sync", SYSTEM, goes + stays)
    unlisted = api.create("ConfigMap", "unlisted", annotations=ours)
    return Scene(root, [*goes, group], [*stays, unlisted])
