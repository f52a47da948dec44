"""A dead APIService or webhook holds only what needs it, by name, and only while it is dead."""

import socket

import pytest

from tests.e2e.faults.shop import assert_no_storm, open_shop, policy
from tests.harness import ApiError, condition, eventually, finalizers
from tests.harness.cleanup import AUTOMANAGED

GROUP = "dead.example.org"
API_SERVICE = f"v1.{GROUP}"
WEBHOOK = "dead.webhooks.example.org"


@pytest.fixture
def controller(start_controller, proxy):
    return start_controller(kubeconfig=proxy.kubeconfig)


@pytest.fixture
def closed_port():
    """Bound, so that nothing else takes it, but not listening."""
    with socket.socket() as holder:
        holder.bind(("127.0.0.1", 0))
        yield holder.getsockname()[1]


def kill_group(api):
    """Hands the group to a Service with no address and no endpoints."""
    api.create("Service", "nobody", spec={"clusterIP": "None", "ports": [{"port": 443}]})
    spec = {"group": GROUP, "version": "v1", "groupPriorityMinimum": 1000, "versionPriority": 100}
    spec["service"] = {"namespace": api.namespace, "name": "nobody"}
    if api.exists("APIService", API_SERVICE):
        merge = {"metadata": {"labels": {AUTOMANAGED: None}}, "spec": spec}
        service = api.patch("APIService", API_SERVICE, merge)
    else:
        service = api.create("APIService", API_SERVICE, spec=spec)
    return api.until(service, lambda s: condition(s, "Available").get("status") == "False")


def group_is_stale(api):
    accept = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList"
    groups = api.request("GET", "/apis", headers={"Accept": accept})["items"]
    return any(
        each["metadata"]["name"] == GROUP and each["versions"][0].get("freshness") == "Stale"
        for each in groups
    )


def kill_webhook(api, port, operation, probe):
    """Returns once the webhook refuses that operation on objects like `probe`."""
    plural = api.resource(probe["kind"]).plural
    matched = {"apiGroups": ["example.com"], "apiVersions": ["v1"], "resources": [plural]}
    webhook = {
        "name": WEBHOOK,
        "clientConfig": {"url": f"https://127.0.0.1:{port}/"},
        "rules": [matched | {"operations": [operation]}],
        "sideEffects": "None",
        "admissionReviewVersions": ["v1"],
    }
    configuration = api.create("ValidatingWebhookConfiguration", "dead", webhooks=[webhook])

    def refuses():
        method, body = ("DELETE", None) if operation == "DELETE" else ("PATCH", {"probe": True})
        try:
            api.request(method, api.path(probe), body, query={"dryRun": "All"})
        except ApiError as error:
            return WEBHOOK in error.message
        return False

    eventually(refuses)
    return configuration


def test_a_dead_apiservice_that_no_policy_uses_holds_nothing(api, proxy, start_controller):
    kill_group(api)
    eventually(lambda: group_is_stale(api))
    start_controller(kubeconfig=proxy.kubeconfig)
    api.policy(policy())
    shop, database = open_shop(api)
    api.delete(shop)
    api.gone(shop)
    assert not api.exists(database)
    assert_no_storm(proxy)
    assert not proxy.seen(path=GROUP)


def test_a_kind_behind_a_dead_apiservice_is_unknown_and_not_empty(api, proxy, controller):
    service = kill_group(api)
    eventually(lambda: group_is_stale(api))
    api.policy(policy("Widget", f"{GROUP}/v1"))
    shop = api.guarded(api.create("Shop", "shop"))
    proxy.clear()
    api.delete(shop)
    assert API_SERVICE in api.held(shop, "Unreachable")["status"]["message"]
    assert_no_storm(proxy)
    assert api.exists(shop)

    api.delete(service)
    api.gone(shop)


def test_an_apiservice_that_dies_holds_the_subject_until_it_answers_again(api, proxy, controller):
    api.install_crd("Widget", group=GROUP)
    api.policy(policy("Widget", f"{GROUP}/v1"))
    shop, widget = open_shop(api, kind="Widget")
    service = kill_group(api)

    def is_unavailable():
        try:
            api.get(widget)
        except ApiError as error:
            return error.status == 503
        return False

    eventually(is_unavailable)
    proxy.clear()
    api.delete(shop)
    message = api.held(shop, "Unreachable")["status"]["message"]
    assert_no_storm(proxy)
    assert api.exists(shop)

    # The CRD takes the group back. A deleted APIService would leave it unserved for a moment.
    api.patch(service, {"metadata": {"labels": {AUTOMANAGED: "true"}}, "spec": {"service": None}})
    api.gone(shop)
    assert not api.exists(widget)
    assert GROUP in message


def test_a_dead_webhook_that_refuses_the_finalizer_is_reported(api, proxy, controller, closed_port):
    governing = api.policy(policy())
    webhook = kill_webhook(api, closed_port, "UPDATE", open_shop(api, "probe")[0])
    proxy.clear()
    shop = api.create("Shop", "shop")
    unready = api.ready(governing, "False")
    assert WEBHOOK in condition(unready)["message"]
    assert unready["status"]["subjects"]["unguarded"] == 1
    eventually(lambda: any(WEBHOOK in event["message"] for event in api.events(shop)))
    assert_no_storm(proxy)
    assert not finalizers(api.get(shop))

    api.delete(webhook)
    api.guarded(shop)
    assert api.ready(governing)["status"]["subjects"]["unguarded"] == 0


@pytest.mark.parametrize("refused", ["the release", "a deletion"])
def test_a_dead_webhook_holds_the_subject_by_name(api, proxy, controller, closed_port, refused):
    api.policy(policy())
    shop, database = open_shop(api)
    target = ("UPDATE", shop) if refused == "the release" else ("DELETE", database)
    webhook = kill_webhook(api, closed_port, *target)
    proxy.clear()
    api.delete(shop)
    assert WEBHOOK in api.held(shop, "Unreachable")["status"]["message"]
    assert_no_storm(proxy)
    assert api.exists(shop)
    assert api.exists(database) == (refused == "a deletion")

    late = api.create("Database", "late", labels={"shop": "shop"})
    if refused == "the release":
        # A try that had made its last check before `late` came must not find the webhook gone.
        api.gone(late)
    api.delete(webhook)
    api.gone(shop)
    assert not api.exists(database)
    assert not api.exists(late)
    api.held(shop, "Completed")
