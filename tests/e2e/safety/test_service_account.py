"""With `serviceAccount`, a tenant's subject reaches only what the tenant's account could."""

import json

import pytest

from tests.e2e.safety.shops import OURS, delete, entries, labelled, spec
from tests.harness import rule

ACCOUNT = {"name": "${subject.spec.account}"}
LISTED = delete("listed", {"inventory": {"entries": "object.spec.made"}})
ALL_VERBS = "get list watch patch delete"


@pytest.fixture
def tenant(api):
    """An account that may do as it likes with the ConfigMaps of its own namespace."""
    account = api.service_account("tenant")
    api.grant(account.user, [rule(ALL_VERBS, "configmaps")], api.namespace)
    return account


def delete_shop(api, name="corner", namespace=None, **shop_spec):
    shop = api.create("Shop", name, namespace=namespace, spec={"account": "tenant", **shop_spec})
    api.delete(api.guarded(shop))
    return shop


def test_an_inventory_deletes_only_what_the_tenant_could(api, controller, tenant):
    api.policy(spec(LISTED, serviceAccount=ACCOUNT))
    own = api.create("ConfigMap", "own")
    elsewhere = api.new_namespace()
    foreign = api.create("ConfigMap", "foreign", namespace=elsewhere)
    api.grant(tenant.user, [rule("get list watch", "configmaps")], elsewhere)
    role = api.create("ClusterRole", "precious")

    api.gone(delete_shop(api, "honest", made=entries(own)))
    readable = delete_shop(api, "readable", made=entries(foreign))
    unreadable = delete_shop(api, "unreadable", made=entries(role))

    for shop in (readable, unreadable):
        assert tenant.user in api.held(shop, "Forbidden")["status"]["message"]
    assert [api.exists(each) for each in (own, foreign, role)] == [False, True, True]

    api.grant(tenant.user, [rule("delete", "configmaps")], elsewhere)
    api.gone(readable)
    assert not api.exists(foreign)


def test_one_tenants_cache_is_not_lent_to_another(api, controller, tenant):
    api.policy(spec(delete("maps", labelled(namespace=api.namespace)), serviceAccount=ACCOUNT))
    api.create("ConfigMap", "private-name", labels=OURS, finalizers=["example.com/slow"])
    api.held(delete_shop(api), "WaitingForObjects")

    record = api.held(delete_shop(api, namespace=api.new_namespace()), "Forbidden")

    assert "private-name" not in json.dumps(record)


def test_a_tenant_cannot_have_an_inventory_read_that_it_could_not_read(api, controller, tenant):
    own = api.create("ConfigMap", "listed-there")
    elsewhere = api.new_namespace()
    api.create("Order", "corner", namespace=elsewhere, spec={"made": entries(own)})
    source = {"apiVersion": "example.com/v1", "kind": "Order", "optional": True}
    inventory = {"from": source | {"namespace": elsewhere}, "entries": "object.spec.made"}
    api.policy(spec(delete("listed", {"inventory": inventory}), serviceAccount=ACCOUNT))

    record = api.held(delete_shop(api), "Forbidden")

    assert api.exists(own)
    assert not record["spec"].get("inventories")


def test_a_tenant_cannot_use_a_kubeconfig_that_it_could_not_read(api, controller, tenant):
    vault, target = api.new_namespace(), api.new_namespace()
    doomed = api.create("ConfigMap", "doomed", namespace=target, labels=OURS)
    kubeconfig = {"kubeconfig": api.plane.kubeconfig.read_text()}
    api.create("Secret", "admin", namespace=vault, stringData=kubeconfig)
    clusters = {"guest": {"kubeconfigSecret": {"namespace": vault, "name": "admin"}}}
    step = delete("maps", labelled(namespace=target), cluster="guest")
    api.policy(spec(step, clusters=clusters, serviceAccount=ACCOUNT))

    shop = delete_shop(api)
    record = api.held(shop, "Forbidden")
    assert api.exists(doomed)
    assert api.plane.token not in json.dumps(record) + controller.logs

    api.grant(tenant.user, [rule("get list watch", "secrets")], vault)
    api.gone(shop)
    assert not api.exists(doomed)


def test_patches_freezes_and_jobs_have_only_the_tenants_rights(api, controller, tenant):
    key = api.create("Secret", "key", labels=OURS)
    secrets = {"objects": [labelled("Secret")]}
    job = {"spec": {"template": {"spec": {"containers": [{"name": "c", "image": "none"}]}}}}
    api.grant(tenant.user, [rule("get list watch", "secrets jobs", "batch")], api.namespace)
    api.grant(tenant.user, [rule("get list watch", "secrets")], api.namespace)
    actions = {"patch": secrets | {"merge": {"data": {"a": "Yg=="}}}, "freeze": secrets, "job": job}
    steps = [{"name": action, "after": [], action: body} for action, body in actions.items()]
    api.policy(spec(*steps, serviceAccount=ACCOUNT))

    record = api.held(delete_shop(api), "Forbidden")

    api.until(record, lambda r: all(s.get("reason") == "Forbidden" for s in r["status"]["steps"]))
    assert api.get(key) == key
    assert api.names("Job") == api.names("ValidatingAdmissionPolicy") == []


def test_an_unusable_account_never_falls_back_on_the_controllers_rights(api, controller):
    api.policy(spec(LISTED, serviceAccount=ACCOUNT))
    own = api.create("ConfigMap", "own")

    shops = [
        delete_shop(api, f"shop-{index}", account=account, made=entries(own))
        for index, account in enumerate(("", None, "other:default", "two\nlines"))
    ]

    for shop in shops:
        api.held(shop, "InvalidExpression")
    assert api.exists(own)
