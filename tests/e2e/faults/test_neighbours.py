"""Promise 12: a hanging webhook or a broken kind holds up only the policy that depends on it."""

import pytest

from tests.e2e.faults.shop import open_shop, policy
from tests.harness import ApiError, eventually, finalizers
from tests.harness.neighbours import HANGS, dead_conversion, dead_port, hanging_webhook

ORDERS = {"subject": {"apiVersion": "example.com/v1", "kind": "Order"}}


@pytest.fixture
def controller(start_controller, proxy):
    return start_controller(kubeconfig=proxy.kubeconfig)


def tear_down_a_shop(api):
    shop, database = open_shop(api)
    api.delete(shop)
    api.gone(shop)
    assert not api.exists(database)


def test_writes_that_hang_in_a_webhook_do_not_hold_up_another_policy(api, proxy, controller):
    api.policy(policy())
    orders = api.create_many("Order", [f"order-{n}" for n in range(100)], labels={HANGS: ""})

    def is_calling_the_webhook():
        try:
            api.request("PATCH", api.path(orders[0]), {"probe": True}, query={"dryRun": "All"})
        except ApiError as error:
            return "hanging.example.org" in str(error)
        return False

    with dead_port(hangs=True) as port:
        # The server loads a configuration whole. So once the probe has timed out, the Orders hang.
        configuration = hanging_webhook(port, "orders")
        [slow] = configuration["webhooks"]
        probed = {"name": "probe", "expression": "has(object.probe)"}
        quick = {"name": "probe.hanging.example.org", "timeoutSeconds": 1}
        configuration["webhooks"].append(slow | quick | {"matchConditions": [probed]})
        slow["matchConditions"] = [probed | {"expression": "!has(object.probe)"}]
        api.create_doc(configuration)
        eventually(is_calling_the_webhook)
        api.policy(policy() | ORDERS, name="slow", wait=False)
        eventually(lambda: len(proxy.seen(method="PATCH", path="/orders/")) > 1)
        tear_down_a_shop(api)
        # The whole teardown ran before a single one of the slow policy's writes had ended.
        assert not any(each.status for each in proxy.seen(method="PATCH", path="/orders/"))
        assert not any(finalizers(order) for order in api.list("Order"))


def test_a_kind_with_a_dead_conversion_webhook_holds_only_its_own_policy(api, proxy, controller):
    api.policy(policy())
    crd = api.install_crd("Relic")
    relic = api.create("Relic", "relic", labels={"shop": "order"})
    with dead_port(hangs=False) as port:
        api.patch(crd, dead_conversion("Relic", port))
        api.policy(policy("Relic", "example.com/v2") | ORDERS, name="broken")
        order = api.guarded(api.create("Order", "order"))
        api.delete(order)
        try:
            api.held(order, "Unreachable")
            tear_down_a_shop(api)
            assert api.exists(order)
        finally:
            api.patch(crd, {"spec": {"conversion": {"strategy": "None", "webhook": None}}})
    api.gone(order)
    assert not api.exists(relic)


def test_a_step_can_wait_on_a_kind_that_cannot_be_watched(api, controller):
    etcd = {"apiVersion": "v1", "kind": "ComponentStatus", "name": "etcd-0"}
    wait = {"name": "etcd", "waitFor": {"objects": [etcd], "until": "has(object.conditions)"}}
    api.policy(policy() | {"steps": [wait, *policy()["steps"]]})
    shop, database = open_shop(api, "a")

    api.delete(shop)

    api.held(shop, "Completed")
    assert not api.exists(database)
