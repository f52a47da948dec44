"""Use and steps together: nothing runs while a subject is used, and nothing waits in a circle."""

import time
from datetime import datetime

import pytest

from tests.e2e.in_use.shops import POD, STUCK, deleted, kind, labelled, protect, step, told, user
from tests.harness import eventually

TWO_STEPS = [step("waitFor", "Gateway"), step("delete", "Database")]
ROUNDING = 0.01  # seconds


def moment(stamp):
    return datetime.fromisoformat(stamp).timestamp()


@pytest.mark.parametrize("sharded", [False, True])
def test_use_under_one_policy_holds_the_steps_of_all(api, start_controller, sharded):
    for flags in [("--policy-selector", f"shard={n}") for n in "ab"] if sharded else [()]:
        start_controller(*flags)
    api.policy(protect(), "use", labels={"shard": "a"})
    steps = {"subject": kind("Shop"), "steps": [step("delete", "Database")]}
    api.policy(steps, "steps", labels={"shard": "b"})
    order, database = user(api, "o", "a"), api.create("Database", "db")
    shop = deleted(api, api.guarded(api.create("Shop", "a"), policy="use"), policy="steps")

    told(api, shop, "/o", policy="steps")
    assert api.exists(database)
    api.delete(order)
    api.gone(shop)
    assert not api.exists(database)


def test_a_user_that_appears_during_the_steps_stops_them(api, controller):
    api.policy(protect(steps=TWO_STEPS))
    gateway, database = api.create("Gateway", "g"), api.create("Database", "db")
    shop = deleted(api, api.create("Shop", "a"))
    api.held(shop, "WaitingForObjects")

    first = user(api, "first", "a")
    told(api, shop, "/first")
    api.delete(gateway)
    second = user(api, "second", "a")
    told(api, shop, "/second")
    assert api.exists(database)

    api.delete(first)
    api.delete(second)
    api.gone(shop)
    assert not api.exists(database)


def test_an_unseen_user_that_came_during_the_steps_stops_the_release(api, proxy, start_controller):
    start_controller(kubeconfig=proxy.kubeconfig)
    api.policy(protect(steps=TWO_STEPS))
    gateway = api.create("Gateway", "g")
    shop = deleted(api, api.create("Shop", "a"))
    api.held(shop, "WaitingForObjects")

    with proxy.pause_watches(path="/orders$"):
        order = user(api, "late", "a")
        api.delete(gateway)
        told(api, shop, "/late")
    api.delete(order)
    api.gone(shop)


def test_a_release_that_was_refused_is_confirmed_again(api, proxy, start_controller):
    start_controller(kubeconfig=proxy.kubeconfig)
    api.policy(protect())
    shop = api.guarded(api.create("Shop", "a"))

    with proxy.pause_watches(path="/orders$"):
        with proxy.fail(500, method="PATCH", path="/shops/a$") as refused:
            api.delete(shop)
            refused.wait()
            order = user(api, "late", "a")
            told(api, shop, "/late")
        assert api.exists(shop)
    api.delete(order)
    api.gone(shop)


def test_no_clock_starts_while_the_subject_is_in_use(api, controller):
    api.policy(protect(steps=[step("waitFor", "Gateway")], timeout="1s", onTimeout="Release"))
    api.create("Gateway", "g")
    order = user(api, "o", "used")
    used = deleted(api, api.create("Shop", "used"))
    api.held(used, "IsBeingUsed")

    api.gone(deleted(api, api.create("Shop", "a-whole-timeout-later")))
    assert api.exists(used)
    freed = time.time()
    api.delete(order)
    api.gone(used)
    assert moment(api.record(used)["status"]["startedAt"]) > freed - ROUNDING


def test_the_clocks_stand_still_while_a_user_interrupts_the_steps(api, controller):
    api.policy(protect(steps=[step("waitFor", "Gateway", timeout="1h")], timeout="1h"))
    api.create("Gateway", "g")
    shop = deleted(api, api.create("Shop", "a"))
    before = api.held(shop, "WaitingForObjects")["status"]
    order = user(api, "o", "a")
    suspended = moment(api.held(shop, "IsBeingUsed")["status"]["suspendedAt"])

    controller.restart()
    in_use = time.time() - suspended
    api.delete(order)
    # The reason changes first. The clocks run again once a live read has found no user.
    eventually(lambda: "suspendedAt" not in api.record(shop)["status"])
    after = api.held(shop, "WaitingForObjects")["status"]
    for old, new in ((before, after), (before["steps"][0], after["steps"][0])):
        assert moment(new["startedAt"]) - moment(old["startedAt"]) > in_use - ROUNDING


@pytest.mark.parametrize("mode", ["Hold", "Deny"])
def test_what_only_the_subject_uses_counts_as_gone_for_its_steps(api, controller, witness, mode):
    guard = protect("Database", "Shop", whileInUse=mode)
    guard["inUseBy"] += protect(by="Database")["inUseBy"] + protect()["inUseBy"]
    api.policy(guard, "guard")
    api.policy({"subject": kind("Shop"), "steps": [step("delete", "Database")]})
    seen = witness("Shop", "Database")
    shop = user(api, "a", "own", "shared", of="Shop")
    order = user(api, "o", "shared")
    own = user(api, "own", "behind", of="Database")
    databases = [own, *api.create_many("Database", ["shared", "behind"])]
    for each in databases:
        labelled(api, api.guarded(each), "guard", present=mode == "Deny")

    deleted(api, shop)
    record = api.held(shop, "WaitingForObjects")
    api.until(
        record, lambda r: [o["name"] for o in r["status"]["steps"][0]["objects"]] == ["shared"]
    )
    api.delete(order)
    for each in (shop, *databases):
        api.gone(each)
    seen.assert_gone_in_order([shop], own)


def test_a_held_pod_does_not_wait_for_the_rest_of_its_terminating_namespace(api, controller):
    api.policy(protect("Pod", steps=[step("waitFor", "Gateway")]))
    pod = api.guarded(api.create("Pod", "p", spec=POD))
    user(api, "inside", "p")
    outside = user(api, "outside", f"{api.namespace}/p", namespace=api.new_namespace())
    api.create("Gateway", "g")
    told(api, deleted(api, pod), "/inside")

    api.delete("Namespace", api.namespace)
    eventually(lambda: "/inside" not in api.record(pod)["status"]["message"])
    told(api, pod, "/outside")
    api.delete(outside)
    api.gone(pod)
    api.gone("Namespace", api.namespace)


@pytest.mark.parametrize("mode", ["Hold", "Deny"])
def test_an_owner_deleted_in_the_foreground_does_not_wait_for_itself(api, controller, mode):
    api.policy(protect(whileInUse=mode))
    order = user(api, "owner", "a", finalizers=[STUCK])
    shop = labelled(api, api.guarded(api.create("Shop", "a", owner=order)), present=mode == "Deny")

    api.seen_by_collector(shop)
    api.delete(order, propagation="Foreground")
    told(api, shop, "/owner")
    api.drop_finalizer(order, STUCK)
    api.gone(shop)
    api.gone(order)
