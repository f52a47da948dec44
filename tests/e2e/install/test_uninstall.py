"""Promise 8: uninstalling removes all that is ours, and deletes nothing else.

These tests delete the CRDs, so they have a control plane of their own.
"""

import base64

import pytest

from controller.engine.crds import definitions
from tests.e2e.inventories.objects import intact
from tests.harness import ALL, finalizers, rule
from tests.harness.kinds import CRD, TEST_CRDS
from tests.harness.planes import own_cluster
from tests.support.staging import (
    DATABASES,
    DELETE_DATABASES,
    OTHER,
    SHOP,
    USED_BY_ORDERS,
    Running,
    dead_api_service,
    refused,
    request,
    shop_with_database,
    shops,
)

OURS = "app.kubernetes.io/name=kube-teardown"
AGGREGATE = "teardown.dev/aggregate-to-controller"
RULES = ("ValidatingAdmissionPolicy", "ValidatingAdmissionPolicyBinding")
FREEZE = {"name": "freeze", "freeze": {"objects": [DATABASES]}}


@pytest.fixture(scope="module")
def plane():
    with own_cluster([*definitions(), *TEST_CRDS]) as admin:
        yield admin.plane


@pytest.fixture(autouse=True)
def _definitions(api):
    for each in definitions():
        if not api.exists(each):
            api.install_crd(each)


def assert_nothing_of_ours(api):
    assert not [name for name in api.names(CRD) if name.endswith("teardown.dev")]
    assert not [name for kind in RULES for name in api.names(kind)]
    for kind in ("Shop", "Gateway", "Database", "ConfigMap"):
        for each in api.list(kind, ALL):
            assert "teardown.dev" not in str({**each["metadata"], "managedFields": None})


def test_what_a_tracker_owns_is_orphaned_before_the_crds_go(api, controller, teardown):
    gateway = api.create("Gateway", "g", spec={"tls": "off"})
    here = {"apiVersion": "example.com/v1", "namespace": api.namespace}
    change = {"target": here | {"kind": "Gateway", "name": "g"}, "merge": {"spec": {"tls": "on"}}}
    spec = {"adopt": [here | {"kind": "Database", "all": True}], "changes": [change]}
    adopted = api.create("Database", "db", owner=gateway)
    tracker = api.ready(api.create("ResourceTracker", "t", spec=spec))
    api.until(adopted, lambda db: len(db["metadata"]["ownerReferences"]) == 2)
    by_installer = api.create("ConfigMap", "settings", owner=tracker)

    with dead_api_service(api):
        doubtful = teardown("uninstall", "--yes")
    assert doubtful.returncode == 1
    assert "a tracker may own some, so nothing was changed" in doubtful.stderr
    assert "annotations" not in api.get(tracker)["metadata"]

    result = teardown("uninstall", "--yes")

    assert result.returncode == 0, result.stderr
    assert "leave in place the changes made by tracker t" in result.stdout
    assert_nothing_of_ours(api)
    assert intact(api, by_installer)
    assert api.get(adopted)["metadata"]["ownerReferences"] == adopted["metadata"]["ownerReferences"]
    assert api.get(gateway)["spec"] == {"tls": "on"}


@pytest.mark.parametrize("running", [True, False])
def test_it_leaves_cleanly_and_tears_nothing_down(api, controller, teardown, running):
    api.policy(shops(inUseBy=USED_BY_ORDERS, whileInUse="Deny"))
    api.policy({"subject": SHOP | {"kind": "Order"}, "inUseBy": USED_BY_ORDERS}, "orders")
    wait = {"name": "wait", "waitFor": {"objects": [DATABASES]}}
    gateways = shops(subject=SHOP | {"kind": "Gateway"}, trigger="BeforeDelete")
    api.policy(gateways | {"steps": [FREEZE, wait, DELETE_DATABASES]}, "gateways")
    api.policy(shops(subject=SHOP | {"kind": "Region"}, steps=[], paused=True), "regions")
    used, used_database = shop_with_database(api)
    api.create("Order", "o", spec={"shop": "a"})
    refused(api, used, "in use")
    requested, requested_database = shop_with_database(api, "g", "Gateway")
    request(api, requested)
    # Its use ends when the Order is let go, which must not set its steps off.
    held, held_database = shop_with_database(api, "b")
    api.patch(held, {"metadata": {"finalizers": ["teardown.dev/test", OTHER]}})
    last_user = api.guarded(api.create("Order", "last", spec={"shop": "b"}))
    api.create("Order", "keeps-last", spec={"shop": "last"})
    api.delete(last_user)
    request(api, held)
    api.delete(held)
    api.held(held, "IsBeingUsed")
    forgotten = api.create("ConfigMap", "old", finalizers=["teardown.dev/long-gone", OTHER])
    api.until(api.held(requested, "WaitingForObjects"), lambda r: "wait" in r["status"]["message"])
    if not running:
        controller.stop()

    for flags, code in (((), 1), (("--dry-run",), 0)):
        preview = teardown("uninstall", *flags)
        assert preview.returncode == code
        (let_go,) = [each for each in preview.stdout.splitlines() if "WITHOUT" in each]
        assert f"Shop {api.namespace}/b" in let_go
        assert not api.get("TeardownPolicy", "test")["spec"].get("paused")
    result = teardown("uninstall", "--yes")

    assert result.returncode == 0, result.stderr
    assert_nothing_of_ours(api)
    assert not api.exists(last_user)
    assert finalizers(api.get(held)) == finalizers(api.get(forgotten)) == [OTHER]
    for each in (used, used_database, requested, requested_database, held_database):
        assert intact(api, each)
    assert teardown("uninstall").stdout == "There is nothing to uninstall.\n"


def test_it_can_be_run_again_after_an_interruption(api, controller, teardown, proxy):
    api.policy(shops(inUseBy=USED_BY_ORDERS))
    held, database = shop_with_database(api)
    order = api.create("Order", "o", spec={"shop": "a"})
    api.delete(held)
    api.held(held, "IsBeingUsed")

    with proxy.fail(500, method="PATCH", path="/shops/"):
        result = teardown("uninstall", "--yes", "--kubeconfig", proxy.kubeconfig)
    assert result.returncode == 1
    assert "run `teardown uninstall` again" in result.stderr
    api.delete(order)
    api.held(held, "Paused")
    with proxy.lose_reply(method="DELETE", path="/customresourcedefinitions/"):
        assert teardown("uninstall", "--yes", "--kubeconfig", proxy.kubeconfig).returncode == 1

    assert teardown("uninstall", "--yes").returncode == 0
    assert_nothing_of_ours(api)
    assert intact(api, database)


def test_it_lifts_a_guests_freeze_or_says_that_it_cannot(api, guest_api, controller, teardown):
    kubeconfig = base64.b64encode(guest_api.plane.kubeconfig.read_bytes()).decode()
    there = DATABASES | {"namespace": guest_api.namespace}
    steps = [FREEZE | {"cluster": "guest", "freeze": {"objects": [there]}}, DELETE_DATABASES]
    guest = {"kubeconfigSecret": {"name": "${subject.metadata.name}"}}
    api.policy(shops(steps=steps, clusters={"guest": guest}))
    freezes = {}
    for name in "ab":
        api.create("Secret", name, data={"kubeconfig": kubeconfig})
        shop, database = shop_with_database(api, name, finalizers=[OTHER])
        api.delete(shop)
        api.terminating(database)
        freezes[name] = api.record(shop)["status"]["freezes"][0]["name"]
    controller.stop()
    api.delete("Secret", "b")

    result = teardown("uninstall", "--yes")

    assert result.returncode == 0, result.stderr
    assert [guest_api.names(kind) for kind in RULES] == [[freezes["b"]]] * 2
    (left,) = [each for each in result.stdout.splitlines() if each.startswith("Left:")]
    assert freezes["b"] in left


@pytest.mark.parametrize("shared", [False, True])
def test_it_removes_the_install_but_no_namespace_that_holds_more(
    api, teardown, kubectl, proxy, shared
):
    namespace = f"{api.namespace}-install"
    manifests = teardown("manifests", "-n", namespace).stdout
    kubectl("apply", "--server-side", "-f", "-", stdin=manifests).check_returncode()
    refused(api, api.get(CRD, "teardowns.teardown.dev"), "teardown uninstall")
    api.create("Lease", "kube-teardown", namespace=namespace)
    theirs = shared and api.create("ConfigMap", "theirs", namespace=namespace)

    rules, labels = [rule("get", "shops", "example.com")], {AGGREGATE: "true"}
    api.create("ClusterRole", "of-a-policy", rules=rules, labels=labels)
    # Its rules are null until they have been aggregated for the first time.
    api.until("ClusterRole", "kube-teardown", lambda role: rules[0] in (role["rules"] or ()))
    sums = []

    def note_the_sum(_):
        sums.append(api.get("ClusterRole", "kube-teardown"))

    with proxy.before(note_the_sum, method="DELETE", path="/clusterroles/kube-teardown-base$"):
        result = teardown("uninstall", "--yes", "--kubeconfig", proxy.kubeconfig)

    assert result.returncode == 0, result.stderr
    assert sums == [None], "aggregation could create the role again"
    assert not api.exists("ClusterRole", "kube-teardown")
    assert_nothing_of_ours(api)
    kinds = "Deployment Service ServiceAccount Role RoleBinding ClusterRole ClusterRoleBinding"
    assert not [name for kind in kinds.split() for name in api.names(kind, ALL, labels=OURS)]
    assert not api.names("Lease", namespace)
    left = api.get("Namespace", namespace)
    assert bool(left and "deletionTimestamp" not in left["metadata"]) == shared
    if shared:
        assert f"it also holds ConfigMap {namespace}/theirs" in result.stdout
        assert intact(api, theirs)


def test_a_namespace_that_the_plan_kept_stays_though_it_has_been_emptied(api, teardown, kubectl):
    namespace = f"{api.namespace}-install"
    manifests = teardown("manifests", "-n", namespace).stdout
    kubectl("apply", "--server-side", "-f", "-", stdin=manifests).check_returncode()
    theirs = api.create("ConfigMap", "theirs", namespace=namespace)

    with Running(api, "uninstall") as uninstall:
        uninstall.says("Uninstall?")
        api.delete(theirs)
        uninstall.answer("yes")
        assert uninstall.ends() == 0, uninstall.output

    assert "deletionTimestamp" not in api.get("Namespace", namespace)["metadata"]
