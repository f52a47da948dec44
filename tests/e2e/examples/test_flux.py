"""manifests/examples/flux.yaml."""

from tests.e2e.examples.scenes.flux import install, kustomization, owned_by, stage
from tests.e2e.inventories.objects import bind_tenant, intact


def test_a_kustomization_takes_what_is_still_its_own_in_order(api, controller, witness):
    scene = stage(api)
    database, operator, settings, role = scene.goes
    left_out = [
        kustomization(api, "plain", [], annotations={}),
        kustomization(api, "remote", [], kubeConfig={"secretRef": {"name": "edge"}}),
        kustomization(api, "suspended", [], suspend=True),
    ]
    api.example("flux.yaml")
    seen = witness("Kustomization", "Database", "Deployment", "ConfigMap", "ClusterRole")

    api.delete(api.guarded(scene.subject))

    seen.assert_order(database, operator, [settings, role])
    seen.assert_gone_in_order(scene.goes, scene.subject)
    seen.assert_untouched(*scene.stays)
    assert [api.get(obj) for obj in left_out] == left_out


def test_a_tenant_that_lists_its_own_rights_keeps_them_to_the_end(api, controller, witness):
    install(api)
    ours = owned_by(api.namespace, "apps")
    rights = bind_tenant(api, "team-reconciler", "team", labels=ours)
    settings = api.create("ConfigMap", "settings", labels=ours)
    apps = kustomization(api, "apps", [settings, *rights], serviceAccountName="team")
    nameless = kustomization(api, "nameless", [settings])
    api.example("flux.yaml")
    seen = witness("Kustomization", "ConfigMap", "Role", "RoleBinding")
    for obj in (apps, nameless, *rights):
        api.guarded(obj)

    api.delete(nameless)
    assert f"{api.namespace}:default" in api.held(nameless, "Forbidden")["status"]["message"]
    assert intact(api, settings)
    api.delete(apps)

    seen.assert_gone_in_order(settings, apps, list(rights))
