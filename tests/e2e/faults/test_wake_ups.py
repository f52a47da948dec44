"""A wait ends when its cause does, even where no event of the awaited object announces that."""

import pytest

from tests.e2e.in_use.shops import kind, protect, step, user
from tests.e2e.trackers.trackers import labelled, owned_by, track
from tests.harness import eventually
from tests.support.policies import SLOW, delete, owned, part, shop, spec

UNINSTALLING = "teardown.dev/uninstalling"


def test_unpausing_a_policy_frees_a_subject_that_waits_for_what_only_it_uses(api, controller):
    api.policy(protect("Database", "Shop"), "guard")
    api.policy({"subject": kind("Shop"), "steps": [step("delete", "Database")]})
    subject = api.guarded(user(api, "a", "own", of="Shop"))
    database = api.guarded(api.create("Database", "own"))
    api.policy(protect("Database", "Shop", paused=True), "guard")
    api.delete(subject)
    api.held(subject, "WaitingForObjects")
    api.held(database, "Paused")
    api.policy(protect("Database", "Shop"), "guard")
    api.gone(subject)
    api.gone(database)


def test_a_record_is_closed_though_its_ending_failed_and_its_policy_went(
    api, proxy, start_controller
):
    start_controller(kubeconfig=proxy.kubeconfig)
    policy, subject = api.policy(spec()), shop(api)
    part(api, "slow", finalizers=SLOW)
    api.delete(subject)
    api.held(subject, "WaitingForObjects")
    api.delete(policy)
    api.until(policy, lambda live: "being deleted" in str(live["status"]))
    with proxy.fail(500, method="PATCH", path="/teardowns/"):
        api.patch(subject, {"metadata": {"finalizers": None}})
        api.gone(policy)
    eventually(lambda: api.record(subject)["status"]["phase"] == "Done")


def test_a_tracker_that_changes_and_changes_back_goes_on(api, proxy, start_controller):
    start_controller(kubeconfig=proxy.kubeconfig)
    tracker = track(api, adopt=[labelled()])
    with proxy.hold(method="GET", path="/resourcetrackers/[^/]+$") as confirmation:
        found = part(api, "found")
        confirmation.wait()
        api.annotate(tracker, {UNINSTALLING: "true"})
    api.ready(tracker, "False", "Uninstalling")
    api.annotate(tracker, {UNINSTALLING: None})
    owned_by(api, found, "a")


@pytest.mark.parametrize("by", ["step", "tracker"])
def test_a_request_that_its_policy_no_longer_takes_becomes_a_delete(api, controller, witness, by):
    inner = spec(step("waitFor", "Gateway"))
    api.policy(inner | {"trigger": "BeforeDelete"})
    target, gateway = shop(api, labels={"shop": "eu"}), api.create("Gateway", "g")
    if by == "tracker":
        parent = track(api, adopt=[labelled("eu", "Shop")])
        owned_by(api, target, "a")
    else:
        shops = delete("shops", owned("Shop", namespace=api.namespace))
        api.policy({"subject": kind("Region"), "steps": [shops]}, "regions")
        parent = api.guarded(api.create("Region", "eu"))
    api.delete(parent)
    api.held(target, "WaitingForObjects")
    # The DELETE that follows begins a new teardown, which overwrites that ending.
    record, seen = api.record(target), witness("Teardown")
    api.policy(inner)
    eventually(lambda: "CalledOff" in [each.obj["status"]["reason"] for each in seen.of(record)])
    api.delete(gateway)
    api.gone(target)
    api.gone(parent)


def test_a_step_watches_again_after_its_wide_read_is_refused(api, proxy, start_controller):
    start_controller(kubeconfig=proxy.kubeconfig)
    api.policy(spec())
    first, subject = (shop(api, name) for name in "ab")
    part(api, "warms-the-cache", finalizers=SLOW)
    api.delete(first)
    api.held(first, "WaitingForObjects")
    eventually(lambda: proxy.watching("/api/v1/configmaps"))
    proxy.fail(403, query=r"shop in \(b\)", times=1)  # as a read shared across namespaces would be
    with proxy.pause_watches(path="^/api/v1/configmaps$"):
        leaving = part(api, "leaving", of="b", finalizers=SLOW)
        api.delete(leaving)
        api.delete(subject)
        api.held(subject, "WaitingForObjects")
    api.drop_finalizer(leaving)
    api.gone(subject)
