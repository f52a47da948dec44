"""--policy-selector: each shard has its own Lease and policies, and a policy can move."""

import pytest

from tests.harness import condition, eventually, finalizers
from tests.production import shops


@pytest.fixture
def shard(api, start_controller):
    flags = "--leader-elect", "--leader-election-namespace", api.namespace
    return lambda name: start_controller(*flags, "--policy-selector", f"shard={name}")


def policies_of(controller):
    return {s.labels["policy"] for s in controller.metrics() if s.name == "teardown_policy_ready"}


def test_each_shard_leads_and_acts_on_its_own_policies_alone(api, shard):
    a, b = shard("a"), shard("b")
    orphan = api.policy(shops.spec("Gateway"), "orphan", wait=False)
    api.policy(shops.spec(), "shops", labels={"shard": "a"})
    api.policy(shops.spec("Order"), "orders", labels={"shard": "b"})
    shops.tear_down_a_shop(api, "one")
    assert len(api.list("Lease")) == 2
    assert (policies_of(a), policies_of(b)) == ({"shops"}, {"orders"})
    assert a.metric("teardown_objects_deleted_total") == 1
    assert api.get(orphan)["metadata"] == orphan["metadata"]


def test_a_policy_that_moves_keeps_its_subjects_guarded_and_its_teardown_resumes(api, shard):
    a = shard("a")
    policy = api.policy(shops.spec(), labels={"shard": "a"})
    idle, _ = shops.guarded_subject(api, "idle")
    held, slow = shops.guarded_subject(api, "held", slow=True)
    late, late_database = shops.guarded_subject(api, "late")
    api.delete(held)
    api.held(held, "WaitingForObjects")

    api.label(policy, {"shard": "b"})
    eventually(lambda: not policies_of(a))
    api.delete(late)
    b = shard("b")
    api.gone(late)
    assert not api.exists(late_database)
    assert finalizers(api.get(held)) == ["teardown.dev/test"]
    api.drop_finalizer(slow)
    api.gone(held)
    eventually(lambda: b.metric("teardown_completed_total", outcome="completed") == 2)
    eventually(lambda: api.record(held)["status"]["reason"] == "Completed")

    api.label(policy, {"shard": "a"})
    eventually(lambda: policies_of(a) and not policies_of(b))
    shops.tear_down_a_shop(api, "back")
    assert api.get(idle)["metadata"] == idle["metadata"]


def test_policies_on_one_kind_in_two_shards_warn_until_they_are_together(api, shard):
    shard("a"), shard("b")
    first = api.policy(shops.spec(), "first", labels={"shard": "a"})
    second = api.policy(shops.spec(), "second", labels={"shard": "b"})
    for policy, other in ((first, "second"), (second, "first")):
        warning = f"policy {other} governs the same kind from another shard"
        api.until(policy, lambda live, warning=warning: warning in condition(live)["message"])
    shop = api.create("Shop", "shared")
    api.until(shop, lambda live: len(finalizers(live)) == 2)
    api.delete(shop)
    api.gone(shop)

    api.label(second, {"shard": "a"})
    for policy in (first, second):
        api.until(policy, lambda live: "shard" not in condition(live)["message"])
