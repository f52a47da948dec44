"""The `patch` action."""

import pytest

from tests.harness import condition, eventually

WRITE = {"method": "PATCH", "path": "/gateways/shared$"}
MINE = {"path": "/spec/routes", "where": "item.name == subject.metadata.name"}
GATEWAY = {"apiVersion": "example.com/v1", "kind": "Gateway", "name": "shared"}
LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"


def routes(*names):
    return [{"name": name} for name in names]


def policy(api, *objects, then=(), limit=None, wait=True, **patch):
    step = {"name": "undo", "patch": {"objects": objects or [GATEWAY], **patch}}
    spec = {"subject": {"apiVersion": "example.com/v1", "kind": "Shop"}, "steps": [step, *then]}
    return api.policy(spec | ({"limits": {"objects": limit}} if limit else {}), wait=wait)


def deleted_shop(api, name="shop", **fields):
    shop = api.guarded(api.create("Shop", name, **fields))
    api.delete(shop)
    return shop


@pytest.fixture
def proxied(proxy, start_controller):
    return start_controller(kubeconfig=proxy.kubeconfig)


def test_it_merges_typed_values_and_removes_items_keys_and_fields(api, controller):
    gateway = api.create(
        "Gateway",
        "shared",
        labels={"shop.example.com/a": "1", "shop.example.com/b": "2", "other": "3"},
        annotations={LAST_APPLIED: "{}", "other": "4"},
        spec={"routes": routes("a", "shop", "b"), "old": 1, "by": {"a/b": 1, "a": {"b": 2}}},
    )
    merge = {"size": "${subject.spec.size}", "on": "${true}", "text": "${subject.spec.size}x"}
    policy(
        api,
        merge={"spec": merge | {"old": None}},
        remove=[
            MINE,
            {"path": "/metadata/labels", "where": "key.startsWith('shop.example.com/')"},
            {"path": "/metadata/annotations", "where": "key.startsWith('kubectl.')"},
            {"path": "/spec/by/${subject.spec.key}"},
        ],
    )
    api.gone(deleted_shop(api, spec={"size": 3, "key": "a/b"}))
    live = api.get(gateway)
    assert live["spec"] == {
        "routes": routes("a", "b"),
        "size": 3,
        "on": True,
        "text": "3x",
        "by": {"a": {"b": 2}},
    }
    assert (live["metadata"]["labels"], live["metadata"]["annotations"]) == (
        {"other": "3"},
        {"other": "4"},
    )


def test_nothing_is_written_where_nothing_would_change(api, proxy, proxied):
    api.create("Gateway", "shared", spec={"tls": "off", "routes": routes("other")})
    missing = [GATEWAY | {"name": "missing"}, GATEWAY | {"kind": "Unserved"}]
    merge = {"spec": {"tls": "off", "no": {"such": None}}}
    policy(api, GATEWAY, *missing, merge=merge, remove=[MINE, {"path": "/spec/no/such"}])
    api.gone(deleted_shop(api))
    assert not proxy.seen(method="PATCH", path="/gateways")


def test_a_writer_that_reorders_the_list_never_costs_the_wrong_item(api, proxy, proxied):
    gateway = api.create("Gateway", "shared", spec={"routes": routes("shop", "a", "b")})
    policy(api, remove=[MINE])
    orders = iter([("a", "shop", "b"), ("b", "a", "shop"), ("c", "shop", "a", "b")])
    race = proxy.before(
        lambda _: api.patch(gateway, {"spec": {"routes": routes(*next(orders))}}), times=3, **WRITE
    )
    api.gone(deleted_shop(api))
    assert [each.status for each in race.hits] == [409] * 3
    assert api.get(gateway)["spec"]["routes"] == routes("c", "a", "b")


def test_an_object_that_leaves_the_selection_during_the_patch_is_untouched(api, proxy, proxied):
    gateway = api.create("Gateway", "shared", labels={"a": "b"}, spec={"routes": routes("shop")})
    policy(api, GATEWAY | {"labelSelector": {"matchLabels": {"a": "b"}}}, remove=[MINE])
    race = proxy.before(lambda _: api.label(gateway, {"a": None}), times=1, **WRITE)
    api.gone(deleted_shop(api))
    assert race.hits
    assert api.get(gateway)["spec"]["routes"] == routes("shop")


@pytest.mark.parametrize(
    ("patch", "reason"),
    [
        ({"merge": {"spec": "${subject.spec.?nothing.orValue(null)}"}}, "InvalidExpression"),
        ({"remove": [{"path": "/spec/${subject.spec.empty}"}]}, "InvalidExpression"),
        ({"remove": [{"path": "/spec/routes", "where": "item.no == 1"}]}, "InvalidExpression"),
        ({"remove": [{"path": "/spec/routes", "where": "key == 0"}]}, "InvalidExpression"),
        ({"remove": [{"path": "/spec/routes/0"}]}, "InvalidSteps"),
        ({"remove": [{"path": "/metadata/${subject.spec.field}"}]}, "InvalidSteps"),
        ({"merge": {"metadata": {"${subject.spec.field}": None}}}, "InvalidSteps"),
    ],
)
def test_an_unusable_result_never_widens_what_is_removed(api, controller, patch, reason):
    gateway = api.create(
        "Gateway", "shared", finalizers=["a.b/c"], spec={"routes": routes("a", "b")}
    )
    policy(api, **patch)
    api.held(deleted_shop(api, spec={"empty": "", "field": "finalizers"}), reason)
    assert api.get(gateway) == gateway


def test_a_policy_that_would_patch_finalizers_is_invalid(api, controller):
    invalid = policy(api, remove=[{"path": "/metadata/finalizers", "where": "true"}], wait=False)
    assert "finalizer" in condition(api.ready(invalid, "False", "InvalidSteps"))["message"]


def test_a_pruned_patch_is_reported_and_not_repeated_for_each_event(api, proxy, proxied):
    schema = {"type": "object", "properties": {"spec": {"type": "object"}}}
    api.install_crd("Widget", schema=schema)
    widget = api.create("Widget", "shared", spec={})
    policy(api, GATEWAY | {"kind": "Widget"}, merge={"spec": {"unknown": 1}})
    shop = deleted_shop(api)
    eventually(lambda: proxy.seen(method="PATCH", path="/widgets/"))
    for number in range(30):
        api.label(widget, {"busy": str(number)})
    assert "/spec/unknown" in api.held(shop, "Rejected")["status"]["message"]
    assert len([r for r in proxy.seen(method="PATCH", path="/widgets/") if r.status == 200]) <= 5
    api.delete(widget)
    api.gone(shop)


def test_a_patch_that_keeps_being_reverted_is_reported_and_slowed(api, proxy, proxied):
    spec = {"routes": routes("shop")}
    gateway = api.create("Gateway", "shared", spec=spec)
    policy(api, remove=[MINE])
    # Each list that would confirm the patch finds it reverted.
    reverter = proxy.before(
        lambda _: api.patch(gateway, {"spec": spec}), method="GET", path="/gateways$", watch=False
    )
    shop = deleted_shop(api)
    assert "keeps reverting" in api.held(shop, "Contended")["status"]["message"]
    assert len([each for each in proxy.seen(**WRITE) if each.status == 200]) <= 5
    reverter.remove()
    api.gone(shop)
    assert api.get(gateway)["spec"]["routes"] == []


def test_a_step_over_the_limit_touches_nothing(api, controller):
    gateways = api.create_many("Gateway", "abc", spec={"routes": routes("shop")})
    policy(
        api,
        {"apiVersion": "example.com/v1", "kind": "Gateway", "all": True},
        remove=[MINE],
        limit=2,
    )
    api.held(deleted_shop(api), "LimitExceeded")
    assert [api.get(each) for each in gateways] == gateways


def test_a_successors_item_is_safe_from_a_released_subject(api, proxy, proxied):
    gateway = api.create("Gateway", "shared", spec={"routes": routes("shop")})
    policy(api, remove=[MINE])
    with proxy.hold(method="GET", path="/gateways$") as first_read:
        shop = deleted_shop(api)
        first_read.wait()
        proxy.pause_watches(path="/shops")
        api.patch(shop, {"metadata": {"finalizers": None}})
        api.create("Shop", "shop")
        proxy.clear()
    eventually(lambda: len(proxy.seen(method="GET", path="/shops/shop$")) > 1)
    assert api.get(gateway) == gateway


def test_no_secret_value_is_shown(api, controller):
    secret = api.create("Secret", "shared", stringData={"a": "hunter2"})
    policy(
        api,
        {"apiVersion": "v1", "kind": "Secret", "name": "shared"},
        merge={"metadata": {"labels": {"a": "${object.data.a} !"}}},
    )
    record = api.held(deleted_shop(api), "Rejected")
    assert secret["data"]["a"] not in str(record) + controller.logs
