"""The order of deletion, as a watch sees it."""

import random

import pytest

from tests.e2e.inventories.objects import (
    DEPENDS_ON,
    HOLD,
    SYNC_WAVE,
    deleting,
    depends_on,
    deployment,
    doomed_shop,
    intact,
    waiting_for,
)
from tests.harness import eventually

KINDS = ("ConfigMap", "Secret", "Database", "Role", "ServiceAccount")
GRAPH_SIZE = 24


def random_graph(api, chance):
    """Objects, and the pairs (dependent, dependency) among them. Half of them go slowly."""
    objs, edges = [], []
    for number in range(GRAPH_SIZE):
        needs = chance.sample(objs, min(len(objs), chance.randrange(4)))
        finalizers = HOLD if chance.random() < 0.5 else []
        annotations = depends_on(*needs) | {SYNC_WAVE: str(number // 10)}
        obj = api.create(
            chance.choice(KINDS), f"o{number}", annotations=annotations, finalizers=finalizers
        )
        objs.append(obj)
        edges += [(obj, need) for need in needs]
    return objs, edges


@pytest.mark.parametrize(("seed", "kills"), [(1, 0), (2, 0), (3, 2)])
def test_no_object_is_deleted_before_its_dependents_are_gone(api, controller, witness, seed, kills):
    chance = random.Random(seed)
    api.policy(deleting())
    objs, edges = random_graph(api, chance)
    slow = [obj for obj in objs if obj["metadata"].get("finalizers")]
    kill_at = chance.sample(range(1, len(slow)), kills)
    seen = witness(*KINDS)

    shop = doomed_shop(api, *chance.sample(objs, len(objs)))
    while slow:
        obj = chance.choice(eventually(lambda: [o for o in slow if not intact(api, o)], "a delete"))
        api.drop_finalizer(obj)
        slow.remove(obj)
        if len(slow) in kill_at:
            controller.restart()
    api.gone(shop)

    for dependent, dependency in edges:
        seen.assert_order(dependent, dependency)
    seen.assert_order(objs[20:], objs[10:20], objs[:10])


def test_an_operator_outlives_its_custom_resources(api, controller, witness):
    api.policy(deleting())
    crd = api.install_crd("Ledger")
    home = api.get("Namespace", api.new_namespace())
    there = {"namespace": home["metadata"]["name"]}
    ledgers = api.create_many("Ledger", ["a", "b"], finalizers=HOLD)
    service = api.create("Service", "hook", spec={"ports": [{"port": 443}]}, **there)
    hook = api.create("ValidatingWebhookConfiguration", "ledgers")
    operator = deployment(api, "operator", **there)
    needs = [api.create(kind, "operator", **there) for kind in ("ServiceAccount", "Secret", "Role")]
    rest = [crd, home, service, hook, operator, *needs]
    seen = witness(*{obj["kind"] for obj in rest})

    shop = doomed_shop(api, *rest, *ledgers)
    for ledger in ledgers:
        api.terminating(ledger)  # Both, while neither has gone: they go concurrently.
    for ledger in ledgers:
        waiting_for(api, shop, ledger)
        assert all(intact(api, obj) for obj in rest)
        api.drop_finalizer(ledger)

    seen.assert_order(crd, hook, operator, needs, home)
    seen.assert_order(hook, service, home)
    api.gone(shop)
    assert not api.exists(home)


def test_a_cycle_or_a_malformed_annotation_holds_everything_until_it_is_mended(api, controller):
    api.policy(deleting())
    free, one = api.create_many("ConfigMap", ["free", "one"])
    two = api.create("Secret", "two", annotations=depends_on(one))
    api.annotate(one, depends_on(two))

    shop = doomed_shop(api, free, one, two)

    here = api.namespace
    cycle = f"ConfigMap {here}/one -> Secret {here}/two -> ConfigMap {here}/one"
    assert cycle in api.held(shop, "DependencyCycle")["status"]["message"]
    api.annotate(one, {DEPENDS_ON: "two"})
    message = api.held(shop, "InvalidAnnotation")["status"]["message"]
    assert f"ConfigMap {here}/one has a malformed annotation {DEPENDS_ON}" in message
    assert all(intact(api, obj) for obj in (free, one, two))
    api.annotate(one, {DEPENDS_ON: None})
    api.gone(shop)
    assert not any(api.exists(obj) for obj in (free, one, two))
