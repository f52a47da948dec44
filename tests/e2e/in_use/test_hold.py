"""`whileInUse: Hold`: who counts as a user, and what happens when that cannot be told."""

from tests.e2e.in_use.shops import STUCK, deleted, protect, step, told, user
from tests.harness import condition, eventually

ORDERS = "/orders$"


def test_a_subject_stays_until_its_last_user_leaves_or_stops_naming_it(api, controller):
    api.policy(protect(steps=[step("delete", "Database")]))
    shop, database = api.create("Shop", "a"), api.create("Database", "db")
    elsewhere = api.new_namespace()
    near = user(api, "near", "", "dangling", "a", finalizers=[STUCK])
    far = user(api, "far", f"{api.namespace}/a", namespace=elsewhere)
    user(api, "namesake", "a", "/", namespace=elsewhere)
    api.create("Order", "without-the-field")
    api.delete(near)

    status = told(api, deleted(api, shop), f"Order {elsewhere}/far")
    assert f"Order {api.namespace}/near" in status["message"]
    assert "namesake" not in status["message"]
    assert [each["state"] for each in status["steps"]] == ["Pending"]

    api.drop_finalizer(near)
    api.until(api.record(shop), lambda record: "near" not in record["status"]["message"])
    assert "deletionTimestamp" not in api.get(database)["metadata"]
    api.patch(far, {"spec": {"uses": []}})
    api.gone(shop)
    assert not api.exists(database)


def test_many_users_are_counted_once_and_the_first_are_named(api, proxy, start_controller):
    start_controller(kubeconfig=proxy.kubeconfig)
    spec = protect("Region")
    api.policy(spec | {"inUseBy": spec["inUseBy"] * 2})
    orders = api.create_many("Order", [f"o{n:02}" for n in range(30)], spec={"uses": ["eu", "eu"]})
    region = deleted(api, api.create("Region", "eu"))
    assert "/o00, " in told(api, region, "/o04 and 25 more")["message"]

    with proxy.pause_watches(path=ORDERS):
        for order in orders[:3]:
            api.delete(order)
        user(api, "o99", "eu")
        proxy.expire_watches(ORDERS)
    told(api, region, "/o07 and 23 more")


def test_a_user_that_the_cache_has_not_seen_holds_the_subject(api, proxy, start_controller):
    changed = user(api, "changed", "other")
    start_controller(kubeconfig=proxy.kubeconfig)
    api.policy(protect())
    a, b = (api.guarded(api.create("Shop", name)) for name in "ab")

    with proxy.pause_watches(path=ORDERS):
        new = user(api, "new", "a")
        api.patch(changed, {"spec": {"uses": ["b"]}})
        api.delete(a)
        api.delete(b)
        told(api, a, "/new")
        told(api, b, "/changed")
    api.delete(new)
    api.delete(changed)
    api.gone(a)
    api.gone(b)


def test_subjects_share_a_confirmation_that_reads_only_metadata(api, proxy, start_controller):
    names = [f"s{n}" for n in range(30)]
    order = user(api, "all", *names)
    user(api, "bystander", "other")
    start_controller(kubeconfig=proxy.kubeconfig)
    api.policy(protect())
    shops = [deleted(api, each) for each in api.create_many("Shop", names)]
    for shop in shops:
        api.held(shop, "IsBeingUsed")

    proxy.clear()
    api.delete(order)
    for shop in shops:
        api.gone(shop)
    lists = proxy.seen(method="GET", path=ORDERS, watch=False)
    assert 0 < len(lists) < len(shops) / 3
    assert all("PartialObjectMetadataList" in str(each.headers) for each in lists)


def test_a_failing_expression_holds_every_subject_and_names_the_referrer(api, controller):
    api.policy(protect(references="object.spec.uses"))
    odd, odder = api.create("Order", "odd", spec={}), user(api, "odder", 7)
    shop = deleted(api, api.create("Shop", "a"))

    status = told(api, shop, f"Order {api.namespace}/odd:", "InvalidExpression")
    assert status["message"].startswith("spec.inUseBy[0].references: ")
    api.patch(odd, {"spec": {"uses": []}})
    told(api, shop, f"an int on Order {api.namespace}/odder", "InvalidExpression")
    api.delete(odder)
    api.gone(shop)


def test_a_kind_that_cannot_be_listed_holds_the_subject(api, proxy, start_controller):
    start_controller(kubeconfig=proxy.kubeconfig)
    policy = api.policy(protect())
    shop = api.guarded(api.create("Shop", "a"))

    with proxy.fail(500, path=ORDERS, watch=False):
        api.delete(shop)
        told(api, shop, "cannot tell what uses", "Unreachable")
        forbidden = proxy.fail(403, path=ORDERS, watch=True)
        proxy.cut_watches(ORDERS)
        api.ready(policy, "False", "Forbidden")
    told(api, shop, "cannot tell what uses", "Forbidden")
    forbidden.remove()
    api.gone(shop)


def test_a_kind_that_could_never_be_listed_holds_the_subject(api, proxy, start_controller):
    start_controller(kubeconfig=proxy.kubeconfig)
    with proxy.fail(403, path=ORDERS):
        api.policy(protect(), wait=False)
        shop = deleted(api, api.create("Shop", "a"))
        api.held(shop, "Forbidden")
    api.gone(shop)


def test_subjects_that_use_each_other_are_reported_as_a_cycle(api, controller):
    api.policy(protect(by="Shop"))
    vain = user(api, "vain", "vain", of="Shop")
    a, b, c = (user(api, name, used, of="Shop") for name, used in ("ac", "ba", "cb"))
    api.gone(deleted(api, vain))
    for shop in (deleted(api, a), deleted(api, b)):
        api.held(shop, "IsBeingUsed")

    deleted(api, c)
    chain = " -> ".join(f"Shop {api.namespace}/{name}" for name in "abca")
    assert told(api, a, chain, "DependencyCycle")["phase"] == "Blocked"
    api.held(b, "DependencyCycle")
    api.held(c, "DependencyCycle")

    outsider = user(api, "outsider", "a", of="Shop")
    api.patch(b, {"spec": {"uses": []}})
    for shop in (a, b, c):
        api.held(shop, "IsBeingUsed")
    api.delete(outsider)
    api.gone(b)


def test_a_referrer_kind_may_come_and_go(api, controller):
    policy = api.policy(protect(by="Voucher", whileInUse="Deny"))
    assert "not served" in condition(policy)["message"]
    api.gone(deleted(api, api.create("Shop", "early")))

    for name in ("first", "second"):
        shop = api.guarded(api.create("Shop", name, finalizers=[STUCK]))
        crd = api.install_crd("Voucher")
        api.until(policy, lambda live: condition(live)["message"] == "The policy is in force")
        keeper = api.guarded(api.create("Shop", f"{name}-kept"))
        user(api, "v", f"{name}-kept", of="Voucher")
        api.until(keeper, lambda live: live["metadata"].get("labels"))

        api.remove_crd(crd)
        api.until(policy, lambda live: "not served" in condition(live)["message"])
        api.ready(policy)
        api.delete(shop)
        api.unguarded(shop)
        eventually(lambda keeper=keeper: not api.get(keeper)["metadata"].get("labels"))


def test_a_kind_too_new_for_the_caches_holds_the_subject(api, proxy, start_controller):
    start_controller(kubeconfig=proxy.kubeconfig)
    api.policy(protect(by="Coupon"))
    shop = api.guarded(api.create("Shop", "a"))

    with proxy.pause_watches(path="customresourcedefinitions|apiservices"):
        crd = api.install_crd("Coupon")
        user(api, "c", "a", of="Coupon")
        api.delete(shop)
        told(api, shop, "Coupon")
    api.remove_crd(crd)
    api.gone(shop)


def test_a_cache_that_kept_only_references_serves_a_later_selection(api, controller):
    api.policy(protect())
    mine, other = (api.create("Order", name, labels={"shop": name}) for name in "ab")
    orders = {"apiVersion": "example.com/v1", "kind": "Order", "allNamespaces": True}
    orders["where"] = "object.metadata.?labels.?shop.orValue('') == subject.metadata.name"
    api.policy(protect(steps=[{"name": "orders", "delete": {"objects": [orders]}}]))

    api.gone(deleted(api, api.create("Shop", "a")))
    assert not api.exists(mine)
    assert api.exists(other)


def test_a_failed_referrer_holds_nothing_in_a_namespace_that_it_cannot_name(api, controller):
    api.policy(protect(references="object.spec.uses"))
    odd = api.create("Order", "odd", spec={})
    told(api, deleted(api, api.create("Shop", "a")), "/odd", "InvalidExpression")
    api.gone(deleted(api, api.create("Shop", "a", namespace=api.new_namespace())))
    api.delete(odd)
    api.gone("Shop", "a")
