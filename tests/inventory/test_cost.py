"""What an inventory costs the API server."""

import pytest

from bench.inventory import tear_down


@pytest.mark.slow
def test_an_inventory_costs_at_most_1_2_requests_per_object(api, proxy, start_controller):
    controller = start_controller(kubeconfig=proxy.kubeconfig)

    result = tear_down(api, controller, objects=1_000, layers=5)

    assert result["left"] == 0
    assert 1_000 <= result["requests"] <= len(proxy.requests) <= 1_200
