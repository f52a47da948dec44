"""`teardown release` is always a way out, says what it leaves, and touches only what is ours."""

import pytest

from tests.harness import finalizers
from tests.support.staging import (
    DATABASES,
    OTHER,
    USED_BY_ORDERS,
    request,
    shop_with_database,
    shops,
)


@pytest.fixture
def release(api, teardown):
    return lambda *words, **options: teardown("release", *words, "-n", api.namespace, **options)


def test_it_says_what_it_leaves_behind_and_asks_first(api, controller, release):
    api.policy(shops(inUseBy=USED_BY_ORDERS))
    shop, database = shop_with_database(api)
    api.create("Order", "o", spec={"shop": "a"})
    api.delete(shop)
    api.held(shop, "IsBeingUsed")

    declined = release("shop", "a")
    assert declined.returncode == 1
    assert f"step databases leaves behind Database {api.namespace}/a-db" in declined.stdout
    assert f"Order {api.namespace}/o" in declined.stdout
    dry_run = release("shop", "a", "--dry-run", "--yes")
    assert dry_run.returncode == 0
    assert "leaves behind Database" in dry_run.stdout
    assert api.exists(shop)

    assert release("shop", "a", stdin="yes\n").returncode == 0
    assert not api.exists(shop)
    api.held(shop, "Abandoned")
    assert api.exists(database)


def test_it_never_removes_another_partys_finalizer(api, release):
    shop = api.create("Shop", "a", finalizers=["teardown.dev/one", OTHER, "teardown.dev/two"])
    api.delete(shop)
    assert release("shop/a", "--policy", "two", "--yes").returncode == 0
    assert finalizers(api.get(shop)) == ["teardown.dev/one", OTHER]
    assert f"once these let go too: {OTHER}" in release("shop/a", "--yes").stdout
    again = release("shop/a", "--yes")
    assert again.returncode == 1
    assert "teardown why" in again.stderr
    assert finalizers(api.get(shop)) == [OTHER]


def test_releasing_a_requested_subject_withdraws_the_request(api, controller, release):
    api.policy(shops(trigger="BeforeDelete"))
    shop, _ = shop_with_database(api, finalizers=[OTHER])
    assert "nobody has requested" in release("shop/a", "--delete", "--yes").stderr
    request(api, shop)
    api.held(shop, "WaitingForObjects")

    result = release("shop/a", "--yes")

    assert "the request is withdrawn and it is not deleted" in result.stdout
    api.held(shop, "CalledOff")
    assert not api.guarded(shop)["metadata"].get("annotations")


def test_delete_is_the_way_out_of_a_before_delete_teardown(api, controller, release):
    api.policy(shops(trigger="BeforeDelete", limits={"objects": 0}))
    orders = {"objects": [DATABASES | {"kind": "Order"}]}
    api.policy(shops(steps=[{"name": "orders", "delete": orders}]), "other")
    shop, database = shop_with_database(api)
    order = api.create("Order", "o", labels={"shop": "a"})
    api.guarded(shop, policy="other")
    api.guarded(shop, policy="test")
    request(api, shop)
    api.held(shop, "LimitExceeded")
    result = release("shop/a", "--delete", "--yes")
    api.gone(shop)
    assert not api.exists(order)
    assert result.returncode == 0, result.stderr
    assert api.exists(database)
    assert (
        "left behind: Database" in api.held(shop, "Abandoned", policy="test")["status"]["message"]
    )


def test_all_releases_only_the_terminating_subjects_of_a_kind(api, release):
    ours = {"finalizers": ["teardown.dev/old"]}
    for each in (*api.create_many("Shop", "ab", **ours), api.create("Order", "o", **ours)):
        api.delete(each)
    idle = api.create("Shop", "idle", **ours)
    assert release("--all", "shops", "--yes").returncode == 0
    assert api.list("Shop") == [idle]
    assert api.names("Order") == ["o"]


def test_it_releases_a_tracker_and_says_what_is_not_restored(api, controller, release):
    gateway = api.create("Gateway", "g", spec={"tls": "off"})
    target = {"apiVersion": "example.com/v1", "kind": "Gateway", "name": "g"}
    change = {"target": target | {"namespace": api.namespace}, "merge": {"spec": {"tls": "on"}}}
    tracker = api.ready(api.create("ResourceTracker", "t", spec={"changes": [change]}))
    controller.stop()
    api.delete(tracker)
    assert "will not be restored" in release("--all", "resourcetrackers", "--dry-run").stdout
    assert "will not be restored in Gateway g" in release("resourcetracker/t", "--yes").stdout
    api.gone(tracker)
    assert api.get(gateway)["spec"] == {"tls": "on"}
