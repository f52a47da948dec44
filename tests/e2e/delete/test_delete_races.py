"""What `delete` does when the cluster changes around it, or refuses it, in one particular way."""

import gzip
import itertools
import json
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest

from tests.e2e.examples.scenes.namespace import deployment
from tests.e2e.inventories.objects import intact
from tests.harness import ApiError, eventually, rule
from tests.support.comparing import restore
from tests.support.staging import (
    DELETE_DATABASES,
    OTHER,
    Running,
    refused,
    shop_with_database,
    shops,
)

NAMESPACE_CONTROLLER = "system:serviceaccount:kube-system:namespace-controller"


def saved_text(snapshots):
    return "".join(gzip.decompress(p.read_bytes()).decode() for p in snapshots.glob("*.json.gz"))


def test_edited_steps_outdate_the_plan_and_what_steps_delete_is_saved_as_it_went(
    api, controller, teardown, snapshots
):
    policy = api.policy(shops())
    shop, database = shop_with_database(api)
    words = "delete", "shop/a", "-n", api.namespace
    with Running(api, *words) as command:
        command.says("[y/N]")
        api.patch(policy, {"spec": {"steps": [DELETE_DATABASES | {"timeout": "1h"}]}})
        command.answer("y")
        assert command.ends() == 1
        assert "policy test, for Shop" in command.output
        assert "Nothing was deleted" in command.output
    assert intact(api, shop)

    with Running(api, *words) as command:
        command.says("[y/N]")
        api.patch(database, {"spec": {"size": 2}})
        late = api.create("Database", "late", labels={"shop": "a"})
        command.answer("y")
        assert command.ends() == 0, command.output
    assert f"Created meanwhile, and goes along: Database {api.namespace}/late" in command.output
    controller.stop()
    restore(teardown, "--last")
    assert api.get(database)["spec"] == {"size": 2}
    assert api.get(late)


def test_a_dependent_that_is_edited_while_its_owner_is_held_is_saved_again(api, snapshots):
    shop = api.create("Shop", "a", finalizers=[OTHER])
    menu = api.create("ConfigMap", "menu", owner=shop, data={"dish": "soup"})
    with Running(api, "delete", "shop/a", "-n", api.namespace, "--yes") as command:
        api.terminating(shop)
        api.patch(menu, {"data": {"dish": "salad"}})
        eventually(lambda: "salad" in saved_text(snapshots), "the edit to be saved")
        api.drop_finalizer(shop)
        assert command.ends() == 0, command.output


@pytest.mark.parametrize("kind", ["Shop", "Order"], ids=["status subresource", "plain field"])
def test_an_object_whose_status_is_written_twenty_times_a_second_goes(api, teardown, kind):
    busy, done = api.create(kind, "busy", spec={"size": 1}), threading.Event()

    def write():
        with suppress(ApiError):
            for beat in itertools.takewhile(lambda _: not done.wait(0.05), itertools.count()):
                if kind == "Shop":
                    api.patch_status(busy, {"beat": beat})
                else:
                    api.patch(busy, {"status": {"beat": beat}})

    with ThreadPoolExecutor() as pool:
        pool.submit(write)
        try:
            result = teardown("delete", kind, "busy", "-n", api.namespace, "--yes")
        finally:
            done.set()

    assert result.returncode == 0, result.stderr
    assert not api.exists(busy)


def test_a_content_that_is_replaced_during_the_question_stops_it(api):
    name = api.new_namespace()
    shop, old = (api.create(kind, "a", namespace=name) for kind in ("Shop", "ConfigMap"))
    with Running(api, "delete", "namespace", name) as command:
        command.says("[y/N]")
        api.delete(old)
        api.create("ConfigMap", "a", namespace=name, data={"new": "value"})
        command.answer("y")
        assert command.ends() == 1
    assert "has been replaced since the plan" in command.output
    assert intact(api, shop)


@pytest.mark.parametrize("status", [401, 403])
def test_losing_access_while_an_object_is_stuck_is_no_success(api, proxy, status):
    shop = api.create("Shop", "a", finalizers=[OTHER])
    words = "delete", "shop/a", "-n", api.namespace, "--yes", "-o", "json"
    with Running(api, *words, kubeconfig=proxy.kubeconfig) as command:
        command.says("waiting for Shop")
        eventually(lambda: proxy.watching("/shops"), "a watch that can be cut")
        proxy.fail(status)
        proxy.cut_watches("/shops")
        assert command.ends() == 3, command.output
    report = json.loads(command.output[command.output.index("{\n") :])
    assert (report["deleted"], [each["name"] for each in report["left"]]) == ([], ["a"])
    assert api.exists(shop)


def test_what_goes_along_can_be_checked_again_with_only_the_right_to_list_it(api, teardown):
    menu = api.create("ConfigMap", "menu", owner=api.create("Shop", "a"))
    rules = [rule("get list delete", "shops", "example.com"), rule("list", "configmaps")]
    user = api.service_account("user", rules)
    words = "shop/a", "-n", api.namespace, "--yes", "--kubeconfig", user.kubeconfig
    assert teardown("delete", *words).returncode == 4  # The Shop may own claims.
    result = teardown("delete", *words, "--allow", "data-loss")
    assert result.returncode == 0, result.stderr
    assert not api.exists(menu)


@pytest.mark.parametrize(
    "exemption",
    [
        "false",
        f"request.userInfo.username == '{NAMESPACE_CONTROLLER}'",
        "has(namespaceObject.metadata.deletionTimestamp)",
    ],
    ids=["nobody", "the namespace controller", "a terminating namespace"],
)
def test_a_refused_content_stops_all_or_is_left_to_the_namespace(api, teardown, exemption):
    name = api.new_namespace(labels={"tenant": "true"})
    web = deployment(api, "web", 0, namespace=name)
    role = {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": "view"}
    bindings = api.create_many("RoleBinding", ["a", "b"], namespace=name, roleRef=role)
    match = {"apiGroups": [role["apiGroup"]], "apiVersions": ["v1"], "resources": ["rolebindings"]}
    constraints = {"resourceRules": [match | {"operations": ["DELETE"]}]}
    constraints["namespaceSelector"] = {"matchLabels": {"tenant": "true"}}
    spec = {"matchConstraints": constraints, "validations": [{"expression": exemption}]}
    api.create("ValidatingAdmissionPolicy", "tenancy", spec=spec)
    binding = {"policyName": "tenancy", "validationActions": ["Deny"]}
    api.create("ValidatingAdmissionPolicyBinding", "tenancy", spec=binding)
    refused(api, bindings[0], "tenancy")

    result = teardown("delete", "namespace", name, "--yes")

    if exemption == "false":
        assert (result.returncode, "Nothing was deleted" in result.stderr) == (1, True)
        assert intact(api, web)
        api.label(api.get("Namespace", name), {"tenant": None})
    else:
        assert result.returncode == 0, result.stdout + result.stderr
        assert "would not go" not in result.stdout
        assert not api.exists("Namespace", name)
