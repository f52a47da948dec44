"""`delay` and `limits.subjects`: time to notice a mistake, and a stop to a flood."""

import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from controller.kube import clock
from tests.harness import eventually, finalizers
from tests.support.policies import part, shop, spec, untouched
from tests.support.props import request

LIFT = "approve", "--all", "--reason", "TooManyDeletions", "--yes"


def limited(count, **fields):
    return spec(limits={"subjects": {"count": count, "per": "1h"}}, **fields)


def stocked(api, names, **fields):
    """Shops, and a ConfigMap of each."""
    shops = [shop(api, name, **fields) for name in names]
    return shops, [part(api, name, of=name, **fields) for name in names]


def trips(api):
    return api.get("TeardownPolicy", "test")["status"].get("breaker", {}).get("tripped", [])


def test_no_step_starts_and_no_timeout_runs_during_the_delay(api, controller, teardown):
    delay, impatient = 5, {"timeout": "2s", "onTimeout": "Release"}
    api.policy(spec(delay="1h", **impatient))  # It is shortened once the hold has been seen.
    (subject,), (data,) = stocked(api, "a")
    assert "held for 1h" in teardown("plan", "shop", "a", "-n", api.namespace).stdout
    asked = time.time()
    api.delete(subject)
    since = api.held(subject, "Delayed")["status"]["heldSince"]
    controller.kill()
    api.policy(spec(delay=f"{delay}s", **impatient), wait=False)
    controller.start()
    api.gone(subject)
    assert not api.exists(data)
    status = api.held(subject, "Completed")["status"]
    assert clock.moment(status["startedAt"]) >= clock.moment(since) + delay >= asked + delay - 0.001


def test_a_release_during_the_delay_is_honoured_although_the_watch_has_not_shown_it(
    api, proxy, start_controller
):
    start_controller(kubeconfig=proxy.kubeconfig)
    api.policy(spec(delay="1h"))
    (subject,), data = stocked(api, "a")
    eventually(lambda: clock.now() > data[0]["metadata"]["creationTimestamp"])
    api.delete(subject)
    api.held(subject, "Delayed")
    with proxy.pause_watches(path="/shops$"):
        api.drop_finalizer(subject, "teardown.dev/test")
        api.policy(spec(delay="1s"))
        eventually(lambda: "no longer held" in api.record(subject)["status"]["message"])
    assert untouched(api, *data)


def test_lifting_one_namespace_keeps_the_approval_of_another(api, teardown):
    policy = api.policy(limited(1), wait=False)
    tripped = [{"since": "2025-01-01T00:00:00.000Z", "namespace": each} for each in "abc"]
    api.patch_status(policy, {"breaker": {"tripped": tripped}})
    assert "not confirmed" in teardown(*LIFT[:-1]).stderr
    for namespace in "ab":
        assert "is lifted" in teardown(*LIFT, "-n", namespace).stdout
    approved = api.get(policy)["metadata"]["annotations"]["teardown.dev/approved"]
    assert [each.split("@")[0][-1] for each in approved.split(",")] == ["a", "b"]


def test_old_deletions_still_count_with_those_made_while_the_controller_was_down(
    api, proxy, start_controller
):
    policy = api.policy(limited(1), wait=False)
    subject = api.create("Shop", "a", finalizers=["teardown.dev/test"])
    asked = int(clock.moment(api.delete(subject)["metadata"]["deletionTimestamp"]))
    # This one is too old to matter now, but it was within the hour before the subject's deletion.
    api.patch_status(policy, {"breaker": {"recent": [f"{asked - 3600}/earlier/{api.namespace}"]}})
    with proxy.delay(1.5, method="GET", path="/shops$"):
        start_controller(kubeconfig=proxy.kubeconfig)
        api.held(subject, "TooManyDeletions")


def test_a_flood_while_the_controller_is_down_touches_nothing_until_it_is_approved(
    api, controller, teardown
):
    policy = api.policy(limited(2))
    shops, data = stocked(api, "abc")
    elsewhere = stocked(api, "x", namespace=api.new_namespace())
    controller.kill()
    for each in shops:
        api.delete(each)
    controller.start()
    for each in shops:
        api.held(each, "TooManyDeletions")
    eventually(
        lambda: [each for each in api.events(policy) if each["reason"] == "TooManyDeletions"]
    )
    eventually(lambda: controller.metric("teardown_breaker_tripped", policy="test") == 1)

    controller.restart()
    api.delete(elsewhere[0][0])
    api.gone(elsewhere[0][0])
    assert untouched(api, *data)
    assert "--reason TooManyDeletions" in teardown("approve", "--all").stdout

    assert teardown("approve", "shop", "a", "-n", api.namespace).returncode == 0
    api.gone(shops[0])
    assert untouched(api, *data[1:])
    assert "is lifted" in teardown(*LIFT).stdout
    for each in (*shops, *data):
        api.gone(each)
    eventually(lambda: not trips(api))
    eventually(lambda: controller.metric("teardown_breaker_tripped", policy="test") == 0)


def test_the_count_includes_subjects_that_went_before_a_kill(api, controller):
    api.policy(limited(2))
    shops, data = stocked(api, "abc")
    for each in shops[:2]:
        api.delete(each)
        api.gone(each)
    controller.restart()
    api.delete(shops[2])
    api.held(shops[2], "TooManyDeletions")
    assert untouched(api, data[2])

    api.policy(spec())
    api.gone(shops[2])
    eventually(lambda: not trips(api))


def test_nothing_starts_while_the_count_cannot_be_stored(api, proxy, start_controller):
    start_controller(kubeconfig=proxy.kubeconfig)
    api.policy(limited(2))
    (subject,), data = stocked(api, "a")
    with proxy.fail(403, method="PATCH", path="/teardownpolicies/test/status$"):
        api.delete(subject)
        assert "count of deletions" in api.held(subject, "Forbidden")["status"]["message"]
        assert untouched(api, *data)
    api.gone(subject)


@pytest.mark.parametrize("trigger", ["OnDelete", "BeforeDelete"])
def test_releasing_a_flood_keeps_all_its_data(api, controller, teardown, trigger):
    api.policy(limited(2, delay="1h", trigger=trigger))
    shops, data = stocked(api, "abcd")
    for each in shops:
        api.delete(each) if trigger == "OnDelete" else request(api, each)
    for each in shops:
        api.held(each, "TooManyDeletions")
    assert teardown("release", "--all", "shops", "--yes").returncode == 0
    for each in shops:
        if trigger == "OnDelete":
            api.gone(each)
        else:
            assert finalizers(api.guarded(each))
            assert "annotations" not in api.get(each)["metadata"]
    assert untouched(api, *data)

    assert trips(api)
    assert "is lifted" in teardown(*LIFT).stdout
    eventually(lambda: not trips(api))


@pytest.mark.slow
def test_delete_all_of_a_thousand_touches_nothing_across_a_kill_and_a_failover(
    api, start_controller, teardown
):
    flags = "--leader-elect", "--leader-election-namespace", api.namespace
    leader = start_controller(*flags)
    policy = api.policy(limited(10, delay="1m"))
    names = [f"shop-{number}" for number in range(1000)]

    def counted(**counts):
        api.until(policy, lambda live: counts.items() <= live["status"]["subjects"].items())

    with ThreadPoolExecutor(8) as pool:
        data = list(pool.map(lambda name: part(api, name, of=name), names))
        api.create_many("Shop", names)
        counted(guarded=1000)
        start_controller(*flags, wait=False)
        deleting = pool.submit(api.request, "DELETE", api.path("Shop"))
        eventually(lambda: trips(api))
        leader.kill()
        deleting.result()
    # Without the delay, only the breaker that the new leader has inherited holds them.
    api.policy(limited(10))
    counted(held=1000)
    held = ["TooManyDeletions"] * 1000
    eventually(lambda: [each["status"]["reason"] for each in api.list("Teardown")] == held)

    assert teardown("release", "--all", "shops", "--yes").returncode == 0
    api.create_many("Shop", names)
    counted(guarded=1000, held=0)
    assert untouched(api, *data)
