"""A policy's `snapshot`: the controller saves in Secrets, and `restore` reads them."""

import base64
import random
from itertools import count

import pytest
import yaml

from tests.e2e.safety.shops import as_file
from tests.harness import eventually
from tests.support.comparing import assert_restored, essences, restore
from tests.support.staging import DATABASES, OTHER, SHOP, request, shop_with_database, shops

SECRETS = {**DATABASES, "apiVersion": "v1", "kind": "Secret"}
STEPS = [{"name": "data", "delete": {"objects": [DATABASES, SECRETS]}}]


@pytest.fixture
def vault(api):
    return api.new_namespace()


def test_a_subject_and_its_dependents_come_back_after_a_kill(
    api, vault, start_controller, proxy, teardown
):
    controller = start_controller("--snapshot-namespace", vault, kubeconfig=proxy.kubeconfig)
    api.policy(shops(steps=STEPS, snapshot={}, trigger="BeforeDelete"))
    shop = api.guarded(api.create("Shop", "a", spec={"size": 3}))
    noise = base64.b64encode(random.Random(1).randbytes(1_000_000)).decode()
    scene = [
        shop,
        api.create("Database", "a-db", labels={"shop": "a"}, owner=shop, spec={"rows": 7}),
        api.create("Secret", "a-keys", labels={"shop": "a"}, data={"key": noise}),
    ]
    originals = essences(api, scene)

    with proxy.hang(method="POST", path="/secrets", where=lambda r: b'-2"' in r.body[:200]) as part:
        request(api, shop)
        part.wait()
        controller.kill()
    assert all(map(api.exists, scene))
    controller.start()
    api.gone(shop)

    flags = "-n", api.namespace, "--snapshot-namespace", vault
    listed = teardown("restore", *flags).stdout
    assert f"Shop {api.namespace}/a policy test" in " ".join(listed.split())
    part = restore(teardown, "database", "a-db", *flags)["created"]
    assert set(part) == {"Shop a", "Database a-db"}
    assert set(restore(teardown, "shop", "a", *flags)["created"]) == {"Secret a-keys"}
    assert_restored(api, scene, originals)
    assert noise[:40] not in controller.logs
    for each, step in zip(scene, (None, "data", "data"), strict=True):
        (line,) = controller.entries(event="object deleted", uid=each["metadata"]["uid"])
        wanted = f"Shop {api.namespace}/a", "test", step
        assert (line["subject"], line["policy"], line.get("step")) == wanted

    api.delete(api.list("Secret", vault)[-2])
    damaged = teardown("restore", "shop/a", "--yes", *flags)
    assert (damaged.returncode, "Secrets is missing" in damaged.stderr) == (1, True)


@pytest.mark.parametrize("first_deletes", ["conflict", "fail"])
def test_an_object_that_is_edited_between_two_deletes_is_saved_as_it_went(
    api, vault, start_controller, proxy, teardown, first_deletes
):
    start_controller("--snapshot-namespace", vault, kubeconfig=proxy.kubeconfig)
    api.policy(shops(snapshot={"onlySelected": True}))
    shop, database = shop_with_database(api, spec={"rows": 0})
    deletes, rows = {"method": "DELETE", "path": "/databases/"}, count(1)

    def edit(_=None):
        api.patch(database, {"spec": {"rows": next(rows)}})

    if first_deletes == "conflict":
        proxy.before(edit, **deletes, times=3)
        api.delete(shop)
    else:
        with proxy.fail(500, **deletes) as failing:
            api.delete(shop)
            for _ in range(3):
                failing.wait(len(failing.hits) + 1)
                edit()
    api.gone(shop)

    assert len(api.list("Secret", vault)) == 3  # The Shop, and the first and last Database.
    restore(teardown, "--last", "--snapshot-namespace", vault)
    assert api.get(database)["spec"] == {"rows": 3}


def test_nothing_is_deleted_until_it_is_saved_and_the_snapshot_expires(
    api, start_controller, teardown
):
    vault = f"{api.namespace}-vault"
    start_controller("--snapshot-namespace", vault)
    api.policy(shops(snapshot={"ttl": "1s"}))
    shop, database = shop_with_database(api, finalizers=[OTHER])

    api.delete(shop)
    assert vault in api.held(shop, "SnapshotFailed")["status"]["message"]
    assert "deletionTimestamp" not in api.get(database)["metadata"]

    api.new_namespace(vault)
    api.terminating(database)
    early = teardown("restore", "--last", "--yes", "--snapshot-namespace", vault)
    assert (early.returncode, "is still being torn down" in early.stderr) == (1, True)

    api.drop_finalizer(database)
    api.gone(shop)
    eventually(lambda: not api.list("Secret", vault), "the snapshot to expire")
    assert api.record(shop)


def test_a_snapshot_outlives_its_policy_and_a_short_record_ttl(
    api, vault, start_controller, proxy, teardown
):
    flags = "--snapshot-namespace", vault
    start_controller(*flags, "--record-ttl", "1ms", kubeconfig=proxy.kubeconfig)
    api.policy(shops())
    plain, _ = shop_with_database(api, "plain")
    api.delete(plain)
    api.gone(plain)
    assert not proxy.seen(path=f"/{vault}/secrets")

    policy = api.policy({"subject": SHOP, "snapshot": {"ttl": "1h"}})
    shop = api.guarded(api.create("Shop", "a"))
    api.delete(shop)
    api.gone(shop)
    api.delete(policy)
    api.gone(policy)

    assert list(restore(teardown, "--last", *flags)["created"]) == ["Shop a"]
    assert "finalizers" not in api.get(shop)["metadata"]


def test_rbac_grants_secrets_only_in_the_snapshots_namespace(api, vault, teardown):
    flags = "--snapshot-namespace", vault, "--controller-namespace", api.namespace
    wide = teardown("rbac", "-f", "-", *flags, stdin=as_file(shops(snapshot={})))
    everything = {"apiGroups": ["*"], "resources": ["*"], "verbs": ["get", "list"]}
    assert everything in next(yaml.safe_load_all(wide.stdout))["rules"]
    assert "Secrets too" in wide.stderr
    narrow = as_file(shops(snapshot={"onlySelected": True}))
    printed = teardown("rbac", "-f", "-", *flags, stdin=narrow).stdout
    cluster_role, *namespaced = yaml.safe_load_all(printed)
    user = f"system:serviceaccount:{api.namespace}:kube-teardown"

    assert "secrets" not in str(cluster_role)
    assert "*" not in str(cluster_role)
    for each in namespaced:
        api.create_doc(each)
    for verb in ("create", "list", "delete"):
        eventually(lambda verb=verb: api.allowed(user, verb, "secrets", namespace=vault))
    assert not api.allowed(user, "list", "secrets", namespace=api.namespace)
