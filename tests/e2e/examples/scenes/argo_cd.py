"""An Application in three sync waves, with objects that only look like its own."""

from tests.e2e.examples.scenes import Scene
from tests.e2e.inventories.objects import SYNC_WAVE, deployment, entry, make_admin

ACCOUNT = "argocd-application-controller"
TRACKING = "argocd.argoproj.io/tracking-id"
OPTIONS = "argocd.argoproj.io/sync-options"
INSTANCE = "app.kubernetes.io/instance"
INSTALLATION = "argocd.argoproj.io/installation-id"
OPTED_IN = {"teardown.dev/prune": "true"}
HERE = {"server": "https://kubernetes.default.svc"}


def install(api):
    return api.install_crd("Application", group="argoproj.io", version="v1alpha1")


def track(api, obj, app, annotations=None):
    group, kind, namespace, name = entry(obj).values()
    identity = f"{app}:{group}/{kind}:{namespace or api.namespace}/{name}"
    return api.annotate(obj, {TRACKING: identity, **(annotations or {})})


def application(api, name, objs, *, namespace=None, annotations=OPTED_IN, finalizers=(), **spec):
    resources = [{key: value for key, value in entry(obj).items() if value} for obj in objs]
    return api.create(
        "Application",
        name,
        namespace=namespace,
        annotations=annotations,
        finalizers=list(finalizers),
        spec={"project": "default", "destination": HERE, **spec},
        status={"resources": [{**each, "version": "v1", "status": "Synced"} for each in resources]},
    )


def stage(api, real=False, guest=None):
    crd = install(api)
    system = api.new_namespace("argocd")
    make_admin(api, system, ACCOUNT)
    goes = [
        track(api, api.create("ConfigMap", "late"), "shop", {SYNC_WAVE: "5"}),
        track(api, deployment(api, "web"), "shop"),
        track(api, api.create("ConfigMap", "settings"), "shop"),
        track(api, api.create("ClusterRole", "shop:web"), "shop", {SYNC_WAVE: "-1"}),
    ]
    copied = {TRACKING: f"shop:/ConfigMap:pre-{api.namespace}/copy"}
    stays = [
        track(api, api.create("ConfigMap", "taken-over", labels={INSTANCE: "shop"}), "shop-two"),
        api.create("ConfigMap", "copy", annotations=copied),
        api.create("ConfigMap", "untracked"),
        api.create("ConfigMap", "of-a-helm-release", labels={INSTANCE: "shop"}),
        track(
            api, api.create("ConfigMap", "of-another-argo-cd"), "shop", {INSTALLATION: "staging"}
        ),
        track(api, api.create("ConfigMap", "kept"), "shop", {OPTIONS: "Prune=false,Delete=false"}),
        track(api, crd, "shop"),
    ]
    return Scene(application(api, "shop", goes + stays, namespace=system), goes, stays)
