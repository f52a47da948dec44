"""What is pinned, and when: an inventory may change under a teardown, and nothing is lost."""

import base64
import json
import lzma
import random

import pytest

from tests.e2e.inventories.objects import (
    HOLD,
    IN_ORDER,
    OWN_LIST,
    SHOP,
    deleting,
    depends_on,
    doomed_shop,
    entry,
    intact,
    listing,
    says,
    waiting_for,
)
from tests.harness import ApiError

SPELT = {
    "from": IN_ORDER["from"],
    "entries": "object.spec.resources",
    "entry": "{'kind': 'ConfigMap', 'namespace': item.split('/')[0], 'name': item.split('/')[1]}",
}


def pinned(record):
    """The names in a record, read as the manual says."""
    return {
        name
        for packed in record["spec"].get("inventories", {}).values()
        for _, _, _, by_namespace in json.loads(lzma.decompress(base64.b64decode(packed)))
        for names in by_namespace.values()
        for name in names
    }


def first_then_second(api):
    second = api.create("ConfigMap", "second")
    return api.create("ConfigMap", "first", finalizers=HOLD, annotations=depends_on(second)), second


@pytest.mark.parametrize("killed", [False, True], ids=["running", "killed"])
def test_an_inventory_that_shrinks_vanishes_or_grows_midway_loses_nothing(api, controller, killed):
    api.policy(deleting(IN_ORDER))
    first, _ = first_then_second(api)
    late = api.create("Secret", "late")
    changes = {
        "shrinks": lambda order: api.patch(order, {"spec": listing(first)}),
        "empties": lambda order: api.patch(order, {"spec": None}),
        "vanishes": api.delete,
        "grows": lambda order: api.patch(order, {"spec": listing(late)}),
    }
    cases = []
    for name in changes:
        last = api.create("ConfigMap", name, annotations={"argocd.argoproj.io/sync-wave": "-1"})
        order = api.create("Order", name, spec=listing(first, last))
        # Before the next Shop exists, or `first` would be spared for that one.
        waiting_for(api, shop := doomed_shop(api, name=name), first)
        assert intact(api, last)
        cases.append((shop, order, last))

    if killed:
        controller.kill()
    for change, (_, order, _) in zip(changes.values(), cases, strict=True):
        change(order)
    api.drop_finalizer(first)
    if killed:
        controller.start()

    for shop, _, last in cases:
        api.gone(shop)
        assert not api.exists(last)
    assert not api.exists(late)


def test_nothing_is_deleted_until_its_entry_is_pinned(api, proxy, start_controller):
    start_controller(kubeconfig=proxy.kubeconfig)
    api.policy(deleting(IN_ORDER))
    first, late = api.create("ConfigMap", "first", finalizers=HOLD), api.create("Secret", "late")
    order = api.create("Order", "shop", spec=listing(first))

    with proxy.fail(500, method="POST", path="/teardowns") as refusal:
        shop = doomed_shop(api)
        refusal.wait(4)
        assert intact(api, first)
    waiting_for(api, shop, first)
    api.patch(order, {"spec": listing(late)})
    with proxy.fail(500, method="PATCH", path="/teardowns") as refusal:
        api.drop_finalizer(first)
        refusal.wait(6)
        assert intact(api, late)

    api.gone(shop)
    assert not api.exists(late)
    assert pinned(api.record(shop)) == {"first", "late"}


def test_an_earlier_step_may_delete_a_later_steps_inventory_and_its_kind(api, controller):
    crd = api.install_crd("UndoLog")
    source = {"apiVersion": "example.com/v1", "kind": "UndoLog"}
    policy = deleting({"from": source, "entries": "object.spec.resources"})
    definition = {"apiVersion": crd["apiVersion"], "kind": crd["kind"], "name": entry(crd)["name"]}
    policy["steps"].insert(0, {"name": "ledgers", "delete": {"objects": [definition]}})
    api.policy(policy)
    settings = api.create("ConfigMap", "settings")
    api.create("UndoLog", "shop", spec=listing(settings))

    api.gone(doomed_shop(api))

    assert not api.exists(settings)


def test_a_missing_inventory_holds_until_it_is_restored_unless_it_is_optional(api, controller):
    api.policy(deleting(IN_ORDER))
    api.policy(deleting({**IN_ORDER, "from": {**IN_ORDER["from"], "optional": True}}), "lenient")
    settings = api.create("ConfigMap", "settings")
    shop = api.create("Shop", "shop")
    api.guarded(shop, policy="test")
    api.delete(api.guarded(shop, policy="lenient"))

    api.unguarded(shop, policy="lenient")
    message = api.held(shop, "InventoryMissing", policy="test")["status"]["message"]
    assert f"{api.namespace}/shop does not exist" in message
    api.create("Order", "shop", spec=listing(settings))

    api.gone(shop)
    assert not api.exists(settings)


def test_an_inventory_that_cannot_be_read_again_holds_the_subject(api, proxy, start_controller):
    start_controller(kubeconfig=proxy.kubeconfig)
    api.policy(deleting(IN_ORDER))
    first, late = api.create("ConfigMap", "first", finalizers=HOLD), api.create("Secret", "late")
    order = api.create("Order", "shop", spec=listing(first))
    shop = doomed_shop(api)
    waiting_for(api, shop, first)
    api.patch(order, {"spec": listing(late, {"kind": "Secret"})})

    with proxy.fail(403, path="/orders/shop"):
        api.drop_finalizer(first)
        api.held(shop, "Forbidden")
    assert "entry 1" in api.held(shop, "InvalidExpression")["status"]["message"]
    api.patch(order, {"spec": listing(late)})

    api.gone(shop)
    assert not api.exists(late)


def test_wait_for_and_patch_take_an_inventory_too(api, controller):
    objects = [{"inventory": IN_ORDER}]
    steps = [
        {"name": "wait", "waitFor": {"objects": objects, "until": "has(object.data)"}},
        {"name": "mark", "patch": {"objects": objects, "merge": {"data": {"left": "yes"}}}},
    ]
    api.policy({"subject": SHOP, "steps": steps})
    first, late, other = api.create_many("ConfigMap", ["first", "late", "other"])
    order = api.create("Order", "shop", spec=listing(first))
    shop = doomed_shop(api)
    says(api, shop, "/first")

    api.patch(order, {"spec": listing(late)})
    api.patch(first, {"data": {"ready": "yes"}})
    says(api, shop, "/late")
    api.patch(late, {"data": {"ready": "yes"}})

    api.gone(shop)
    assert api.get(first)["data"] == api.get(late)["data"] == {"ready": "yes", "left": "yes"}
    assert api.get(other) == other


def test_a_freeze_refuses_only_what_its_inventory_lists(api, controller):
    policy = deleting()
    policy["steps"].insert(0, {"name": "freeze", "freeze": {"objects": [{"inventory": OWN_LIST}]}})
    api.policy(policy)
    slow, quick = api.create("Secret", "slow", finalizers=HOLD), api.create("Secret", "quick")
    shop = doomed_shop(api, slow, quick)
    waiting_for(api, shop, slow)
    api.gone(quick)

    with pytest.raises(ApiError, match="ValidatingAdmissionPolicy"):
        api.create("Secret", "quick")
    unlisted = api.create("Secret", "unlisted")

    api.drop_finalizer(slow)
    api.gone(shop)
    assert intact(api, unlisted)


def test_a_step_that_is_switched_on_late_pins_its_inventory_first(api, proxy, start_controller):
    start_controller(kubeconfig=proxy.kubeconfig)
    policy = deleting(IN_ORDER)
    policy["steps"][0]["when"] = "has(subject.spec.prune)"
    gate = {"apiVersion": "v1", "kind": "Secret", "name": "${subject.spec.gate}"}
    policy["steps"].insert(0, {"name": "gate", "waitFor": {"objects": [gate]}})
    api.policy(policy)
    _, secret = api.create_many("Secret", ["first-gate", "second-gate"])
    settings = api.create("ConfigMap", "settings")
    shop = api.guarded(api.create("Shop", "shop", spec={"gate": "first-gate"}))
    api.delete(shop)
    says(api, shop, "/first-gate")
    api.create("Order", "shop", spec=listing(settings))
    api.patch(shop, {"spec": {"prune": True, "gate": "second-gate"}})
    at_the_delete = []
    proxy.before(lambda *_: at_the_delete.append(pinned(api.record(shop))), method="DELETE")

    says(api, shop, "/second-gate")  # The controller has seen the edit.
    api.delete(secret)

    api.gone(shop)
    assert at_the_delete == [{"settings"}]


@pytest.mark.slow
def test_20000_entries_are_pinned_and_survive_a_kill(api, controller):
    api.policy(deleting(SPELT))
    first, second = first_then_second(api)
    chance = random.Random(1)
    apps = ["checkout", "payments-gateway", "search-indexer", "recommendations", "inventory-api"]
    parts = ["config", "feature-flags", "dashboard", "ca-bundle", "environment"]
    names = [
        f"team-{chance.randrange(200)}-production/"
        f"{chance.choice(apps)}-{chance.choice(parts)}-{chance.getrandbits(48):012x}"
        for _ in range(19_998)
    ]
    names += [f"{api.namespace}/first", f"{api.namespace}/second"]
    order = api.create("Order", "shop", spec={"resources": names})
    shop = doomed_shop(api)
    waiting_for(api, shop, first)
    assert pinned(api.record(shop)) == {name.partition("/")[2] for name in names}

    controller.kill()
    api.delete(order)
    api.drop_finalizer(first)
    controller.start()

    api.gone(shop)
    assert not api.exists(second)


@pytest.mark.slow
def test_inventories_too_large_to_pin_hold_before_anything_is_deleted(api, controller):
    sources = [{**SPELT, "from": {**SPELT["from"], "name": name}} for name in ("one", "two")]
    policy = deleting()
    policy["steps"][0]["delete"]["objects"] = [{"inventory": each} for each in sources]
    api.policy(policy)
    settings = api.create("ConfigMap", "settings")
    chance = random.Random(1)
    for name in ("one", "two"):
        noise = [f"a/{chance.randbytes(120).hex()}" for _ in range(4_500)]
        api.create("Order", name, spec={"resources": [f"{api.namespace}/settings", *noise]})

    shop = doomed_shop(api)

    assert "cannot be pinned" in api.held(shop, "InvalidExpression")["status"]["message"]
    assert intact(api, settings)
