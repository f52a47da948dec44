"""`statusCondition`: it tells the truth, disturbs nothing, and leaves nothing where it can't go."""

import pytest

from tests.e2e.in_use.shops import STUCK, deleted, protect, told, user
from tests.harness import condition, eventually

THEIRS = {"type": "Open", "status": "True", "extra": ["kept"]}
TEXT = {"type": "string"}


def record_of(**properties):
    return {"type": "object", "properties": properties}


def with_condition(subject="Shop"):
    return protect(subject, statusCondition="Leaving")


def leaving(api, obj, status="True"):
    live = api.until(obj, lambda each: condition(each, "Leaving").get("status") == status)
    return condition(live, "Leaving")


def noted(api, policy, text):
    api.until(policy, lambda live: text in condition(live)["message"], what=f"note: {text}")


def writes(proxy, path):
    return [each.json for each in proxy.seen(method="PATCH", path=path) if "status" in each.json]


def test_a_concurrent_condition_survives_and_ours_ends_false(api, proxy, start_controller):
    start_controller(kubeconfig=proxy.kubeconfig)
    api.policy(with_condition())
    shop, order = api.create("Shop", "a", finalizers=[STUCK]), user(api, "o", "a")
    theirs = {"phase": "Closing", "conditions": [THEIRS]}
    proxy.before(lambda _: api.patch_status(shop, theirs), path="/a/status$", times=1)

    assert leaving(api, deleted(api, shop))["reason"] == "IsBeingUsed"
    api.delete(order)
    ended = leaving(api, api.unguarded(shop), "False")
    assert ended["reason"] == "Completed"
    assert api.get(shop)["status"] == {"phase": "Closing", "conditions": [THEIRS, ended]}


def test_a_controller_that_wipes_it_is_not_fought(api, proxy, start_controller):
    start_controller(kubeconfig=proxy.kubeconfig)
    api.policy(with_condition())
    shop, _ = api.create("Shop", "a"), user(api, "o", "a", "b")
    leaving(api, deleted(api, shop))
    api.patch_status(shop, {"conditions": []})
    leaving(api, shop)

    later = deleted(api, api.create("Shop", "b"))

    def wipe_until_the_later_one_has_waited():
        api.patch_status(shop, {"conditions": []})
        return condition(api.get(later), "Leaving")

    eventually(wipe_until_the_later_one_has_waited)
    assert len(writes(proxy, "/a/status$")) <= 4


def test_a_failed_write_is_noted_tried_again_and_holds_nobody(api, proxy, start_controller):
    start_controller(kubeconfig=proxy.kubeconfig)
    policy = api.policy(with_condition())
    orders = [user(api, name, name) for name in "ab"]
    with proxy.fail(403, path="/shops/.*/status$"):
        a, b = (deleted(api, api.create("Shop", name)) for name in "ab")
        noted(api, policy, "statusCondition cannot be written")
        api.delete(orders[0])
        api.gone(a)
    leaving(api, b)
    api.until(policy, lambda live: condition(live)["message"] == "The policy is in force")


@pytest.mark.parametrize("kind", ["ConfigMap", "Booth"])
def test_a_kind_with_no_place_is_noted_at_once_and_never_written(
    api, proxy, start_controller, kind
):
    api.install_crd("Booth", status=True, schema=record_of(status=record_of(phase=TEXT)))
    start_controller(kubeconfig=proxy.kubeconfig)
    spec = with_condition(kind)
    spec["subject"]["labelSelector"] = {"matchLabels": {"mine": "yes"}}
    noted(api, api.policy(spec), f"{kind} has no status.conditions")

    order = user(api, "o", "a")
    subject = deleted(api, api.create(kind, "a", labels={"mine": "yes"}, finalizers=[STUCK]))
    api.held(subject, "IsBeingUsed")
    api.delete(order)
    assert "status" not in api.unguarded(subject)
    assert not writes(proxy, "/a(/status)?$")


def test_fields_that_the_schema_lacks_are_not_sent(api, proxy, start_controller):
    conditions = {"type": "array", "items": record_of(type=TEXT, status=TEXT, reason=TEXT)}
    api.install_crd("Stall", status=True, schema=record_of(status=record_of(conditions=conditions)))
    start_controller(kubeconfig=proxy.kubeconfig)
    api.policy(with_condition("Stall"))
    user(api, "first", "a")
    stall = deleted(api, api.create("Stall", "a"))
    leaving(api, stall)

    user(api, "second", "a")
    told(api, stall, "/second")
    (write,) = writes(proxy, "/a/status$")
    expected = {"type": "Leaving", "status": "True", "reason": "IsBeingUsed"}
    assert write["status"] == {"conditions": [expected]}


def test_a_kind_with_no_status_subresource_is_written_once(api, proxy, start_controller):
    start_controller(kubeconfig=proxy.kubeconfig)
    policy = api.policy(with_condition("Gateway"))
    user(api, "o", "plain", "odd")
    plain = deleted(api, api.create("Gateway", "plain"))
    held = leaving(api, plain)

    odd = deleted(api, api.create("Gateway", "odd", status={"conditions": {"ready": True}}))
    noted(api, policy, "/odd: its status holds no list of conditions")
    assert api.get(odd)["status"] == {"conditions": {"ready": True}}
    assert held["observedGeneration"] == api.get(plain)["metadata"]["generation"]
    assert len(writes(proxy, "/plain$")) == 1
