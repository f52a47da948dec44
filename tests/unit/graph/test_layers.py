"""An object outlives all that needs it."""

import pytest

from controller.graph.holds import holds
from controller.graph.order.explicit_order import SYNC_WAVE
from controller.graph.order.layers import corrected_layers
from controller.graph.order.ordering import order
from tests.harness import rule
from tests.unit.graph.building import graph_of, item, obj, own
from tests.unit.graph.workloads import (
    bound_claim,
    deleting,
    mounting,
    operator,
    pods_of,
    storage_driver,
    webhook,
    workload,
)


def layered(requested, *others, last=()):
    """Returns a check that objects are in strictly increasing layers. Nothing may hang."""
    graph, items = graph_of(*requested, *others), [*map(item, requested)]
    layers = [[items[index] for index in layer] for layer in order(items).layers]
    uids = [each["metadata"]["uid"] for each in last]
    layers = corrected_layers(graph, layers, deleting(graph, requested), uids)
    assert sorted(each.ref for layer in layers for each in layer) == sorted(i.ref for i in items)
    documents = [[graph.document(each) for each in layer] for layer in layers]
    assert holds(graph, deleting(graph, *documents)) == []
    depths = {each.meta.uid: depth for depth, layer in enumerate(layers) for each in layer}

    def in_order(*expected):
        found = [depths[each["metadata"]["uid"]] for each in expected]
        return found == sorted(set(found))

    return in_order


@pytest.mark.parametrize("policy", ["Delete", "Retain"])
def test_a_storage_driver_and_all_that_it_needs_outlive_a_claim(policy):
    (driver, role, binding), (claim, volume) = storage_driver(), bound_claim(policy=policy)
    web, disk = workload("web", volumes=mounting()), obj("Disk.acme.io", "d", namespace="system")
    service = obj("Service", "s", namespace="system", spec={"selector": {"app": "plugin"}})
    hook, shop, system = (
        webhook("s", "system"),
        obj("Namespace", "shop"),
        obj("Namespace", "system"),
    )

    requested = [driver, role, binding, claim, web, disk, service, hook, shop, system]
    in_order = layered(requested, volume, *pods_of(web))

    assert in_order(web, claim, disk, hook, driver, service, system)
    assert in_order(driver, binding)
    assert in_order(claim, shop)


def test_a_drivers_namespace_outlives_that_of_a_claim():
    shop, system = obj("Namespace", "shop"), obj("Namespace", "system")
    assert layered([system, shop], *storage_driver(), *bound_claim())(shop, system)


def test_a_driver_outlives_a_volume_that_is_deleted_by_name():
    (driver, *rights), (claim, volume) = storage_driver(), bound_claim(policy="Retain")
    assert layered([driver, volume, claim], *rights)(claim, volume, driver)


def test_a_driver_that_runs_on_its_own_volume_still_outlives_the_others():
    (driver, *rights), (claim, volume) = storage_driver(), bound_claim()
    own_claim, own_volume = bound_claim("state", "Retain")
    driver["metadata"]["namespace"] = "shop"
    driver["spec"]["template"]["spec"]["volumes"] += mounting("state")
    in_order = layered([driver, claim, own_claim], volume, own_volume, *rights, *pods_of(driver))
    assert in_order(claim, driver, own_claim)


def test_an_operator_outlives_a_built_in_object_with_its_finalizer():
    deployment, *rights = operator("edge", rule("update", "services services/status"))
    cleanup = ["service.kubernetes.io/load-balancer-cleanup"]
    balanced = obj(
        "Service", "b", namespace="system", finalizers=cleanup, spec={"type": "LoadBalancer"}
    )
    held = obj("Service", "held", namespace="system", finalizers=["edge.io/address"])
    plain = obj("Service", "plain", namespace="system")
    in_order = layered([deployment, balanced, held, plain], *rights)
    assert in_order(balanced, deployment, plain)
    assert in_order(held, deployment)


def test_a_custom_resource_that_owns_an_operator_outlives_that_operators_objects():
    (deployment, *rights), app = operator("apps"), obj("App", "a", finalizers=["example.com/x"])
    version = obj("ClusterServiceVersion.coreos.com", "v1", namespace="system")
    own(version, deployment)
    assert layered([version, app], deployment, *rights)(app, version)


def test_the_callers_access_goes_last_and_no_wave_puts_a_namespace_before_its_contents():
    shop = obj("Namespace", "shop", annotations={SYNC_WAVE: "5"})
    account, settings = obj("ServiceAccount", "me"), obj("ConfigMap", "c")
    assert layered([shop, account, settings], last=[account])(settings, account, shop)
