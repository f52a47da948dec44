"""`teardown approve`, and the hold that keeps a deleted CRD from taking every tenant's data."""

from tests.support.staging import OTHER, SHOP, shop_with_database, shops

WIDGET = SHOP | {"kind": "Widget"}


def test_a_deleted_definition_holds_until_approved(api, controller, teardown):
    crd = api.install_crd("Widget")
    api.policy(shops(subject=WIDGET))
    api.policy(shops(limits={"objects": 0}), "limited")
    tenants = {name: shop_with_database(api, name, "Widget") for name in "abcd"}
    limited, limited_database = shop_with_database(api, "s")
    api.delete(limited)
    api.held(limited, "LimitExceeded")
    controller.stop()
    api.delete(crd)
    api.terminating(tenants["a"][0])
    controller.start()
    for widget, database in tenants.values():
        api.held(widget, "DefinitionDeleted")
        assert api.exists(database)
    assert (
        "teardown approve widgets.example.com a"
        in teardown("why", "crd/widgets.example.com").stdout
    )

    assert teardown("approve", "widget", "a", "-n", api.namespace).returncode == 0
    api.gone(tenants["a"][0])
    assert teardown("release", "widget", "b", "-n", api.namespace, "--yes").returncode == 0
    assert "No subject" in teardown("approve", "--all", "-n", "default").stdout
    assert api.names("Database") == ["b-db", "c-db", "d-db", "s-db"]

    unconfirmed = teardown("approve", "--all")
    assert (unconfirmed.returncode, "pass --yes" in unconfirmed.stderr) == (1, True)
    assert unconfirmed.stdout.count("would approve") == 2
    result = teardown("approve", "--all", "--yes")
    assert result.stdout.count("approved DefinitionDeleted") == 2
    api.gone(crd)
    assert api.names("Database") == ["b-db", "s-db"]
    assert "annotations" not in api.record(limited)["metadata"]
    assert api.exists(limited_database)


def test_a_teardown_that_began_before_the_definition_went_needs_no_approval(api, controller):
    crd = api.install_crd("Widget")
    api.policy(shops(subject=WIDGET))
    widget, database = shop_with_database(api, "a", "Widget", finalizers=[OTHER])
    api.delete(widget)
    api.held(widget, "WaitingForObjects")
    api.delete(crd)
    controller.restart()
    api.drop_finalizer(database)
    api.gone(widget)


def test_approve_lets_one_subject_past_a_limit(api, controller, teardown):
    api.policy(shops(limits={"objects": 0}))
    (first, _), (second, spared) = (shop_with_database(api, name) for name in "ab")
    api.delete(first)
    api.delete(second)
    api.held(first, "LimitExceeded")
    api.held(second, "LimitExceeded")
    dry_run = teardown("approve", "shop/b", "-n", api.namespace, "--dry-run")
    assert "would approve LimitExceeded" in dry_run.stdout
    result = teardown("approve", "shop/a", "-n", api.namespace)
    assert result.stdout == f"Shop {api.namespace}/a: approved LimitExceeded under policy test\n"
    api.gone(first)
    assert api.names("Database") == [spared["metadata"]["name"]]


def test_nothing_is_approved_in_advance(api, controller, teardown):
    api.policy(shops())
    shop, _ = shop_with_database(api, finalizers=[OTHER])
    assert "awaits no approval" in teardown("approve", "shop/a", "-n", api.namespace).stderr
    api.delete(shop)
    api.held(shop, "WaitingForObjects")
    result = teardown("approve", "shop/a", "-n", api.namespace)
    assert result.returncode == 1
    assert "is held by WaitingForObjects" in result.stderr
    assert "annotations" not in api.record(shop)["metadata"]
