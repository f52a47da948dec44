"""manifests/examples/config-sync.yaml."""

from tests.e2e.examples.scenes.config_sync import OWNER, PROPAGATION, SYSTEM, install, stage, sync
from tests.e2e.inventories.objects import HOLD, bind_tenant, intact, make_admin, waiting_for
from tests.harness import condition, finalizers

GUARDED_NAME = "config-sync-teardown"


def test_a_root_sync_takes_what_it_manages_and_its_inventory_last(
    api, controller, witness, real_crds
):
    scene = stage(api, real_crds)
    settings, overrides, operator, database, role, group = scene.goes
    api.patch(database, {"metadata": {"finalizers": HOLD}})
    api.example("config-sync.yaml")
    api.guarded(group)
    seen = witness(*{obj["kind"] for obj in [scene.subject, *scene.goes, *scene.stays]})

    api.delete(api.guarded(scene.subject))
    waiting_for(api, scene.subject, database)
    api.until(
        scene.subject,
        lambda live: (
            condition(live, "ReconcilerFinalizing").get("status") == "True"
            and "orders" in condition(live, "ReconcilerFinalizing")["message"]
        ),
    )
    api.drop_finalizer(database)

    seen.assert_order(database, operator, overrides, settings, group)
    seen.assert_order(operator, role, group)
    seen.assert_gone_in_order([settings, role], scene.subject)
    seen.assert_untouched(*scene.stays)


def test_orphan_leaves_the_objects_and_strips_the_marks(api, controller, real_crds):
    install(api, real_crds)
    make_admin(api, SYSTEM, "root-reconciler-fleet")
    marks = {"configsync.gke.io/resource-id": "x", "configmanagement.gke.io/managed": "enabled"}
    ours = {OWNER: f"{SYSTEM}_fleet", **marks}
    labels = {"configsync.gke.io/declared-version": "v1", "app": "shop"}
    settings = api.create("ConfigMap", "settings", annotations=ours | {"a": "b"}, labels=labels)
    theirs = api.create("ConfigMap", "theirs", annotations={OWNER: f"{SYSTEM}_other", **marks})
    nested, nested_group = sync(api, "RepoSync", "repo-sync", api.namespace, [], annotations=ours)
    root, group = sync(api, "RootSync", "fleet", SYSTEM, [settings, theirs, nested], "Orphan")
    api.example("config-sync.yaml")

    api.delete(api.guarded(root))
    api.gone(root)

    api.gone(group)
    stripped = api.get(settings)["metadata"]
    assert (stripped["annotations"], stripped["labels"]) == ({"a": "b"}, {"app": "shop"})
    assert api.get(nested)["metadata"]["annotations"] == {PROPAGATION: "Foreground"}
    assert api.get(theirs) == theirs
    assert all(intact(api, obj) for obj in (settings, nested, nested_group))


def test_a_sync_inside_a_sync_finishes_first_and_one_not_opted_in_is_left_out(
    api, controller, witness
):
    install(api)
    make_admin(api, SYSTEM, "root-reconciler")
    ours, tenant = {OWNER: f"{SYSTEM}_root-sync"}, api.namespace
    account = f"ns-reconciler-{tenant}-shop-4"
    rights = bind_tenant(api, "tenant", account, account_namespace=SYSTEM, annotations=ours)
    inner = api.create("ConfigMap", "inner", annotations={OWNER: f"{tenant}_shop"}, finalizers=HOLD)
    nested, _ = sync(api, "RepoSync", "shop", tenant, [inner], annotations=ours)
    root, _ = sync(api, "RootSync", "root-sync", SYSTEM, [*rights, nested])
    plain, _ = sync(api, "RootSync", "plain", SYSTEM, [], propagation=None)
    api.example("config-sync.yaml")
    seen = witness("RootSync", "RepoSync", "ConfigMap", "Role", "RoleBinding")
    api.guarded(nested)

    api.delete(api.guarded(root))
    waiting_for(api, nested, inner)
    api.drop_finalizer(inner)

    seen.assert_gone_in_order(inner, nested, list(rights), root)
    seen.assert_order(nested, list(rights))
    assert api.get(plain) == plain


def test_a_repo_sync_reaches_nothing_that_its_account_could_not(api, controller):
    install(api)
    tenant = api.namespace
    bind_tenant(api, GUARDED_NAME, f"ns-reconciler-{tenant}", account_namespace=SYSTEM)
    claimed = {OWNER: f"{tenant}_repo-sync"}
    foreign = api.create("Secret", "foreign", namespace=api.new_namespace(), annotations=claimed)
    repo, _ = sync(api, "RepoSync", "repo-sync", tenant, [foreign])
    api.example("config-sync.yaml")

    api.delete(api.guarded(repo))

    assert f"ns-reconciler-{tenant}" in api.held(repo, "Forbidden")["status"]["message"]
    assert intact(api, foreign)


def test_a_tenants_namespace_can_be_deleted_whole_while_the_controller_is_down(api, controller):
    install(api)
    tenant, outpost = api.new_namespace(), api.namespace
    account = f"ns-reconciler-{tenant}"
    needs = bind_tenant(api, GUARDED_NAME, account, namespace=tenant, account_namespace=SYSTEM)
    bind_tenant(api, "outpost", account, account_namespace=SYSTEM)
    ours = {OWNER: f"{tenant}_repo-sync"}
    inside = api.create("ConfigMap", "inside", namespace=tenant, annotations=ours)
    outside = api.create("ConfigMap", "outside", namespace=outpost, annotations=ours)
    repo, group = sync(api, "RepoSync", "repo-sync", tenant, [inside, outside])
    api.example("config-sync.yaml")
    for obj in (repo, group, *needs):
        api.guarded(obj)
    controller.kill()

    api.delete("Namespace", tenant)
    for obj in (repo, group, *needs):
        api.terminating(obj)
    controller.start()

    for obj in (outside, inside, repo, group, *needs):
        api.gone(obj)


def test_a_sync_of_a_release_that_cleans_up_itself_is_left_to_config_sync(api, controller):
    scene = stage(api)
    api.example("config-sync.yaml")
    root, group = api.guarded(scene.subject), api.guarded(scene.goes[-1])
    theirs = [*finalizers(root), "configsync.gke.io/reconciler-manager"]

    api.patch(root, {"metadata": {"finalizers": theirs}})
    api.unguarded(root)
    api.delete(root)
    api.delete(group)

    api.gone(group)
    assert all(intact(api, obj) for obj in scene.goes[:-1])
