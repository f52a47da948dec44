"""manifests/examples/argo-cd.yaml."""

from tests.e2e.examples.scenes.argo_cd import (
    ACCOUNT,
    INSTANCE,
    OPTED_IN,
    OPTIONS,
    application,
    install,
    stage,
    track,
)
from tests.e2e.inventories.objects import bind_tenant, intact, make_admin, says

APPROVED = "argocd.argoproj.io/deletion-approved"
PRE_DELETE = "pre-delete-finalizer.argocd.argoproj.io"


def test_an_application_takes_what_it_tracks_from_the_highest_wave_down(api, controller, witness):
    scene = stage(api)
    late, web, settings, role = scene.goes
    left_out = [
        application(api, "plain", [], annotations={}),
        application(api, "by-address", [], destination={"server": "https://edge.example.com"}),
        application(api, "by-name", [], destination={"name": "edge"}),
    ]
    api.example("argo-cd.yaml")
    seen = witness("Application", "Deployment", "ConfigMap", "ClusterRole")

    api.delete(api.guarded(scene.subject))

    seen.assert_order(late, web, settings, role)
    seen.assert_gone_in_order(role, scene.subject)
    assert all(intact(api, obj) for obj in scene.stays)
    assert [api.get(obj) for obj in left_out] == left_out


def test_a_tenants_application_waits_for_confirmation_and_keeps_its_rights(api, controller):
    install(api)
    rights = bind_tenant(api, ACCOUNT, ACCOUNT)
    app = f"{api.namespace}_shop"
    data = track(api, api.create("ConfigMap", "data"), app, {OPTIONS: "Delete=confirm"})
    settings = track(api, api.create("ConfigMap", "settings"), app)
    namesakes = track(api, api.create("ConfigMap", "namesakes"), "shop")
    shop = application(api, "shop", [data, settings, namesakes], destination={"name": "in-cluster"})
    api.example("argo-cd.yaml")

    for obj in (*rights, shop):
        api.delete(api.guarded(obj))
    says(api, shop, "step confirmation")
    assert intact(api, data)
    assert intact(api, settings)
    api.annotate(shop, {APPROVED: "2999-01-01T00:00:00Z"})

    for obj in (data, settings, shop, *rights):
        api.gone(obj)
    assert intact(api, namesakes)


def test_an_application_deletes_only_what_argo_cd_would_and_no_sooner(api, controller):
    install(api)
    bind_tenant(api, ACCOUNT, ACCOUNT)
    api.example("argo-cd.yaml")

    def tracked(name, app, annotations=None):
        return track(api, api.create("ConfigMap", name), f"{api.namespace}_{app}", annotations)

    def options(*values):
        return {"syncPolicy": {"syncOptions": list(values)}}

    kept = tracked("kept", "keeps")
    overridden = tracked("overridden", "keeps", {OPTIONS: "Replace=true, Delete=true"})
    labelled = api.create("ConfigMap", "labelled", labels={INSTANCE: f"{api.namespace}_by-label"})
    by_label = OPTED_IN | {"teardown.dev/tracking": "label"}
    finish = [
        application(api, "keeps", [kept, overridden], **options("Delete=false")),
        application(api, "by-label", [labelled], annotations=by_label),
    ]
    data = {name: tracked(name, name) for name in ("confirm", "prune", "in-git", "hooks")}
    long_ago = OPTED_IN | {APPROVED: "2020-01-01T00:00:00Z"}
    unconfirmed = [
        application(
            api, "confirm", [data["confirm"]], annotations=long_ago, **options("Delete=confirm")
        ),
        application(api, "prune", [data["prune"]], **options("Prune=confirm")),
        in_git := application(api, "in-git", [data["in-git"]]),
    ]
    (resource,) = in_git["status"]["resources"]
    api.patch(
        in_git, {"status": {"resources": [resource | {"requiresDeletionConfirmation": True}]}}
    )
    hooked = application(api, "hooks", [data["hooks"]], finalizers=[PRE_DELETE])

    for app in (*finish, *unconfirmed, hooked):
        api.delete(api.guarded(app))

    for obj in (*finish, overridden, labelled):
        api.gone(obj)
    for app in unconfirmed:
        says(api, app, "step confirmation")
    says(api, hooked, "step pre-delete-hooks")
    assert all(intact(api, obj) for obj in (kept, *data.values()))

    for app in unconfirmed:
        api.annotate(app, {APPROVED: api.get(app)["metadata"]["deletionTimestamp"]})
    api.drop_finalizer(hooked, PRE_DELETE)
    for obj in (*unconfirmed, hooked, *data.values()):
        api.gone(obj)


def test_a_namespace_that_two_applications_list_stays_for_the_second(api, controller):
    install(api)
    make_admin(api, api.new_namespace("argocd"), ACCOUNT)
    shared = track(api, api.get("Namespace", api.new_namespace()), "first")
    first, second = (application(api, n, [shared], namespace="argocd") for n in ("first", "second"))
    application(api, "of-a-tenant", [shared])
    api.example("argo-cd.yaml")

    api.delete(api.guarded(first))
    api.gone(first)
    assert intact(api, shared)

    track(api, shared, "second")  # Argo CD does this at the next sync.
    api.delete(api.guarded(second))
    api.terminating(shared)
