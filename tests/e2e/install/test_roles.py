"""The shipped roles and account: a policy's role outlasts the policy."""

from contextlib import closing
from functools import partial

import pytest
import yaml

from tests.e2e.examples.scenes import secrets_in_use
from tests.harness import Controller, eventually, finalizers
from tests.harness.api import EXAMPLES
from tests.harness.processes import output_of, run
from tests.production import shops
from tests.production.installing import empty_cluster, wait_for_crds

NAME = "kube-teardown"
ACCOUNT = f"system:serviceaccount:{NAME}:{NAME}"
AGGREGATED = "teardown.dev/aggregate-to-controller=true"


pytestmark = pytest.mark.server


@pytest.fixture(scope="module")
def installed():
    """A cluster with the install, and a controller that runs as its account."""
    with empty_cluster() as api:
        kubectl(api, "apply", "-f", "-", stdin=output_of("manifests"))
        wait_for_crds(api)
        eventually(lambda: api.allowed(ACCOUNT, "list", "teardownpolicies", "teardown.dev"))
        token = api.token_for(NAME, NAME)
        kubeconfig = api.plane.write_kubeconfig(api.plane.directory / "account", token)
        with closing(Controller(api.plane, kubeconfig=kubeconfig).start()) as controller:
            yield api, controller
            assert not controller.complaint()


def kubectl(api, *args, **options):
    result = run([api.plane.binaries.kubectl], api.plane, *args, **options)
    assert result.returncode == 0, result.stderr


def test_kubectl_delete_of_every_example_ends_and_leaves_nothing(installed):
    api, _ = installed
    rules = partial(api.names, "ValidatingAdmissionPolicy")
    guards, records = rules(), api.names("Teardown")  # Another test here may have run first.
    scene = secrets_in_use.stage(api)
    kubectl(api, "apply", "-f", EXAMPLES)
    for policy in ("secrets-in-use", "configmaps-in-use"):
        api.ready(api.get("TeardownPolicy", policy))
    in_use = api.guarded(scene.stays[0])
    assert rules() != guards

    kubectl(api, "delete", "-f", EXAMPLES, "--timeout=60s")

    assert api.names("TeardownPolicy") == []
    assert api.names("ClusterRole", labels=AGGREGATED) == ["kube-teardown-base"]
    assert rules() == guards
    assert set(api.names("Teardown")) <= set(records)
    left = api.get(in_use)["metadata"]
    assert (left.get("finalizers"), left["labels"]) == (None, secrets_in_use.PROTECT)


def test_a_printed_role_that_is_deleted_first_works_until_its_policy_is_gone(installed):
    api, controller = installed
    head = {"apiVersion": "teardown.dev/v1alpha1", "kind": "TeardownPolicy"}
    policy = head | {"metadata": {"name": "shops"}, "spec": shops.spec()}
    role = api.apply(output_of("rbac", "-f", "-", stdin=yaml.dump(policy)))
    api.ready(api.apply(policy))
    shop, database = shops.guarded_subject(api, "slow", slow=True)
    assert not api.allowed(
        ACCOUNT, "patch", "clusterroles", "rbac.authorization.k8s.io", name=f"{NAME}-base"
    )

    api.delete(role)
    eventually(lambda: any("TeardownPolicy shops" in e["message"] for e in api.events(role)))
    api.delete(shop)
    api.terminating(database)
    api.delete(policy)
    controller.restart()
    assert finalizers(api.get(role)) == ["needed-by.teardown.dev/shops"]
    api.drop_finalizer(database)

    for each in (shop, policy, role):
        api.gone(each)


def test_a_printed_role_outlasts_its_tracker(installed):
    api, _ = installed
    gateway = api.create("Gateway", "g", spec={"tls": "off"})
    target = {"apiVersion": "example.com/v1", "kind": "Gateway", "name": "g"}
    change = {"target": target | {"namespace": api.namespace}, "merge": {"spec": {"tls": "on"}}}
    head = {"apiVersion": "teardown.dev/v1alpha1", "kind": "ResourceTracker"}
    tracker = head | {"metadata": {"name": "tls"}, "spec": {"changes": [change]}}
    role = api.apply(output_of("rbac", "-f", "-", stdin=yaml.dump(tracker)))
    api.ready(api.apply(tracker))

    api.delete(role)
    eventually(lambda: any("ResourceTracker tls" in e["message"] for e in api.events(role)))
    api.delete(tracker)

    api.gone(role)
    assert not api.exists(tracker)
    assert api.get(gateway)["spec"] == {"tls": "off"}


def test_a_released_role_is_not_patched_again_while_the_cache_still_has_it(
    api, proxy, start_controller
):
    """By then the role no longer grants that patch, so the server could refuse it."""
    start_controller(kubeconfig=proxy.kubeconfig)
    labels, roles = dict([AGGREGATED.split("=")]), {}
    for name in ("first", "second"):
        api.policy(shops.spec(), name)
        needed = [f"needed-by.teardown.dev/{name}"]
        roles[name] = api.delete(api.create("ClusterRole", name, labels=labels, finalizers=needed))
        eventually(partial(api.events, roles[name]))

    with proxy.pause_watches(path="/clusterroles$"):
        for name, role in roles.items():
            api.delete("TeardownPolicy", name)
            api.gone(role)

    assert len(proxy.seen(method="PATCH", path="/clusterroles/first$")) == 1


def test_whoever_may_view_the_cluster_may_read_our_kinds_and_not_write_them(installed):
    api, _ = installed
    kubectl(api, "create", "clusterrolebinding", "viewer", "--clusterrole=view", "--user=viewer")
    for resource in ("teardownpolicies", "teardowns", "resourcetrackers"):
        may = partial(api.allowed, "viewer", resource=resource, group="teardown.dev")
        eventually(partial(may, "list"))
        assert all(map(may, ("get", "watch")))
        assert not any(map(may, ("create", "update", "patch", "delete")))
