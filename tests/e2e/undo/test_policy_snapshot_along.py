"""A policy's `snapshot` has what goes along with the subject and with what its steps delete."""

import yaml

from tests.e2e.safety.shops import as_file
from tests.harness import eventually, rule
from tests.support.comparing import assert_restored, essences, restore
from tests.support.staging import DATABASES, OTHER, SHOP, shop_with_database, shops


def test_the_contents_of_a_deleted_namespace_come_back(api, start_controller, teardown):
    flags = "--snapshot-namespace", api.new_namespace()
    start_controller(*flags)
    namespaces = {**DATABASES, "apiVersion": "v1", "kind": "Namespace"}
    steps = [{"name": "all", "delete": {"objects": [DATABASES, namespaces]}}]
    api.policy(shops(steps=steps, snapshot={}))
    shop, database = shop_with_database(api, finalizers=[OTHER])
    inside = api.new_namespace(labels={"shop": "a"})
    order = api.create("Order", "o", namespace=inside, spec={"size": 1})
    scene = [
        order,
        api.create("Secret", "keys", namespace=inside, owner=order, data={"key": "c2VjcmV0"}),
        api.create("ConfigMap", "of-database", owner=database, data={"a": "b"}),
        api.create("ConfigMap", "of-shop", owner=shop, data={"c": "d"}),
    ]

    api.delete(shop)
    api.terminating(database)
    api.patch(order, {"spec": {"size": 2}})
    scene.append(api.create("ConfigMap", "late", namespace=inside, data={"e": "f"}))
    originals = essences(api, scene)
    api.drop_finalizer(database)
    api.gone(shop)
    eventually(lambda: not any(map(api.exists, scene)), "all of it to go")

    restore(teardown, "--last", *flags)
    assert_restored(api, scene, originals)


def test_a_role_that_cannot_see_what_goes_along_holds_the_teardown(api, start_controller, teardown):
    flags = "--snapshot-namespace", api.new_namespace()
    start_controller(*flags)
    tenant = api.service_account("tenant")
    api.grant(
        tenant.user, [rule("get list watch delete", "databases", "example.com")], api.namespace
    )
    spec = shops(snapshot={}, serviceAccount={"name": "tenant"})
    api.policy(spec)
    shop, database = shop_with_database(api)
    owned = api.create("Secret", "keys", owner=database)
    storage = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
    claim = api.create("PersistentVolumeClaim", "data", owner=database, spec=storage)

    api.delete(shop)
    message = api.held(shop, "SnapshotFailed")["status"]["message"]
    assert "teardown rbac --service-account" in message
    assert "deletionTimestamp" not in api.get(database)["metadata"]

    printed = teardown("rbac", "-f", "-", "--service-account", stdin=as_file(spec)).stdout
    api.grant(tenant.user, next(yaml.safe_load_all(printed))["rules"], api.namespace)
    api.gone(shop)
    api.gone(owned)
    api.gone(claim)
    restored = teardown("restore", "--last", "--yes", *flags)
    assert restored.returncode == 1
    assert "may lack persistentvolumes (the policy's serviceAccount" in restored.stderr
    assert api.exists(api.get("Secret", "keys"))

    api.policy(shops(snapshot={"onlySelected": True}, serviceAccount={"name": "other"}))
    other = api.service_account("other")
    api.grant(
        other.user, [rule("get list watch delete", "databases", "example.com")], api.namespace
    )
    shop, _ = shop_with_database(api, "b")
    api.delete(shop)
    api.gone(shop)


def test_subjects_that_go_together_share_the_lists(api, start_controller, proxy):
    flags = "--snapshot-namespace", api.new_namespace()
    controller = start_controller(*flags, kubeconfig=proxy.kubeconfig)
    api.policy({"subject": SHOP, "snapshot": {}})
    subjects = [api.guarded(each) for each in api.create_many("Shop", [f"s{n}" for n in range(20)])]

    with proxy.hold(path="/podtemplates") as first_reading:
        for each in subjects:
            api.delete(each)
        first_reading.wait()
        eventually(lambda: all(map(api.record, subjects)), "every teardown to begin")
    for each in subjects:
        api.gone(each)
    assert len(proxy.seen(path="/podtemplates")) <= 4, controller.logs
