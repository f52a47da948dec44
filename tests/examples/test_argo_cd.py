"""manifests/examples/argo-cd.yaml."""

from tests.examples.scenes.argo_cd import ACCOUNT, OPTIONS, application, install, stage, track
from tests.inventory.objects import bind_tenant, intact, says


def test_an_application_takes_what_it_tracks_from_the_highest_wave_down(api, controller, witness):
    scene = stage(api)
    late, web, labelled, role = scene.goes
    left_out = [
        application(api, "plain", [], annotations={}),
        application(api, "by-address", [], destination={"server": "https://edge.example.com"}),
        application(api, "by-name", [], destination={"name": "edge"}),
    ]
    api.example("argo-cd.yaml")
    seen = witness("Application", "Deployment", "ConfigMap", "ClusterRole")

    api.delete(api.guarded(scene.subject))

    seen.assert_order(late, web, labelled, role)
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
    api.annotate(shop, {"argocd.argoproj.io/deletion-approved": "2030-01-01T00:00:00Z"})

    for obj in (data, settings, shop, *rights):
        api.gone(obj)
    assert intact(api, namesakes)
