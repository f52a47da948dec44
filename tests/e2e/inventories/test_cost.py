"""What an inventory costs the API server."""

import pytest

from bench.inventory import tear_down
from tests.e2e.inventories.objects import IN_ORDER, deleting, depends_on, listing


@pytest.mark.slow
def test_an_inventory_costs_at_most_1_2_requests_per_object(api, proxy, start_controller):
    controller = start_controller(kubeconfig=proxy.kubeconfig)

    result = tear_down(api, controller, objects=1_000, layers=5)

    assert result["left"] == 0
    assert 1_000 <= result["requests"] <= len(proxy.requests) <= 1_200


def test_objects_younger_than_the_deletion_cost_no_request_per_layer(api, proxy, start_controller):
    """Before it deletes such an object, the controller checks that the subject is still held."""
    start_controller(kubeconfig=proxy.kubeconfig)
    api.policy(deleting(IN_ORDER))
    shop = api.guarded(api.create("Shop", "shop"))
    api.delete(shop)
    chain = []
    for number in range(20):
        chain.append(api.create("ConfigMap", f"link-{number}", annotations=depends_on(*chain[-1:])))
    api.held(shop, "InventoryMissing")
    proxy.clear()

    api.create("Order", "shop", spec=listing(*chain))

    api.gone(shop)
    assert len(proxy.seen(method="DELETE", path="configmaps")) == 20
    assert 1 <= len(proxy.seen(method="GET", path="/shops/shop$")) <= 3
