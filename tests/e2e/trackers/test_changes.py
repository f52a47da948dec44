"""ResourceTracker `changes`: saved, applied, and restored by three-way comparison."""

import pytest

from tests.e2e.trackers.trackers import (
    STATUS,
    change,
    event,
    is_real,
    labelled,
    remove,
    says,
    track,
)
from tests.harness import ApiError, condition, eventually, rule

ORIGINAL = {"tls": "off", "old": 1, "routes": [{"name": "base"}]}
WRITE = {"method": "PATCH", "path": "/gateways/shared$", "where": is_real}
SCHEMA = {
    "type": "object",
    "properties": {
        "spec": {
            "type": "object",
            "properties": {
                "size": {"type": "integer", "maximum": 5},
                "routes": {
                    "type": "array",
                    "items": {
                        "type": "object",
                        "properties": {
                            "name": {"type": "string"},
                            "port": {"type": "integer", "default": 80},
                        },
                    },
                },
            },
        }
    },
}


@pytest.fixture
def gateway(api):
    return api.create("Gateway", "shared", spec=ORIGINAL)


@pytest.fixture
def proxied(proxy, start_controller):
    return start_controller(kubeconfig=proxy.kubeconfig)


def spec(api, obj):
    return api.get(obj)["spec"]


def mine(gateway, name="a"):
    return change(gateway, {"spec": {"tls": name}}, routes={"name": name})


def test_what_was_absent_is_absent_again_and_what_was_there_stays(api, controller, gateway):
    merge = {"spec": {"tls": "strict", "old": None, "new": {"deep": 1}}}
    merge["metadata"] = {"labels": {"a": "b"}}
    changes = [
        change(gateway, merge, routes={"name": "base"}, hosts="a"),
        change(gateway, routes={"name": "a"}),
    ]
    tracker = track(api, changes=changes)
    routes = [{"name": "base"}, {"name": "a"}]
    assert spec(api, gateway) == {
        "tls": "strict",
        "new": {"deep": 1},
        "routes": routes,
        "hosts": ["a"],
    }
    remove(api, tracker)
    assert spec(api, gateway) == ORIGINAL
    assert "labels" not in api.get(gateway)["metadata"]


def test_an_edited_or_dropped_change_is_restored(api, controller, gateway):
    tracker = track(api, changes=[mine(gateway)])
    api.patch(tracker, {"spec": {"changes": [mine(gateway, "b")]}})
    api.ready(tracker)
    assert spec(api, gateway) == ORIGINAL | {
        "tls": "b",
        "routes": [{"name": "base"}, {"name": "b"}],
    }
    api.patch(tracker, {"spec": {"changes": []}})
    assert "changes" not in api.ready(tracker)["status"]
    assert spec(api, gateway) == ORIGINAL


@pytest.mark.parametrize("order", ["ab", "ba"])
def test_two_trackers_leave_in_either_order(api, controller, gateway, order):
    common = change(gateway, hosts="common")
    trackers = {name: track(api, name, changes=[mine(gateway, name), common]) for name in "ab"}
    first, last = order
    remove(api, trackers[first])
    routes = [{"name": "base"}, {"name": last}]
    assert spec(api, gateway) == ORIGINAL | {"tls": last, "routes": routes, "hosts": ["common"]}
    remove(api, trackers[last])
    assert spec(api, gateway) == ORIGINAL


def test_many_trackers_at_once_with_lagging_caches_end_at_the_original(
    api, proxy, proxied, gateway
):
    proxy.delay_watches(0.3)
    trackers = [track(api, name, changes=[mine(gateway, name)], wait=False) for name in "abcdef"]
    for each in trackers:
        api.ready(each)
    assert len(spec(api, gateway)["routes"]) == 7
    for each in trackers[::2] + trackers[1::2]:
        api.delete(each)
    for each in trackers:
        api.gone(each)
    assert spec(api, gateway) == ORIGINAL


def test_what_someone_else_has_changed_stays_and_is_reported(api, controller, gateway):
    tracker = track(api, changes=[mine(gateway)])
    routes = [{"name": "theirs"}, {"name": "a"}, {"name": "base"}]
    api.patch(gateway, {"spec": {"tls": "theirs", "routes": routes}})
    says(api, tracker, "someone else has changed /spec/tls")
    remove(api, tracker)
    assert spec(api, gateway) == ORIGINAL | {"tls": "theirs", "routes": [routes[0], routes[2]]}
    assert "/spec/tls" in event(api, tracker, "NotRestored")["message"]


def test_a_recreated_target_is_not_given_the_old_values(api, controller, gateway):
    leaving, staying = (
        track(api, changes=[mine(gateway)]),
        track(api, "b", changes=[change(gateway, hosts="b")]),
    )
    controller.kill()
    api.delete(gateway)
    new = {"tls": "a", "routes": [{"name": "a"}]}
    api.create("Gateway", "shared", spec=new)
    api.delete(leaving)
    controller.start()
    api.gone(leaving)
    api.until(gateway, lambda live: live["spec"] == new | {"hosts": ["b"]})
    remove(api, staying)
    assert spec(api, gateway) == new


def test_a_missing_target_is_awaited_and_does_not_hold_the_tracker(api, controller, gateway):
    api.delete(gateway)
    tracker = track(api, changes=[mine(gateway)], wait=False)
    api.ready(tracker, "False", "TargetMissing")
    api.create("Gateway", "shared", spec={})
    api.ready(tracker)
    assert spec(api, gateway)["tls"] == "a"
    api.delete(gateway)
    remove(api, tracker)


def test_a_secret_is_refused_as_a_target(api):
    secret = api.create("Secret", "secret")
    with pytest.raises(ApiError, match="a Secret cannot be a target"):
        track(api, changes=[change(secret, {"data": {"a": "Yg=="}})])


def test_finalizers_cannot_be_changed(api, controller):
    held = api.create("Gateway", "held", finalizers=["example.com/theirs"])
    tracker = track(api, changes=[change(held, {"metadata": {"finalizers": None}})], wait=False)
    says(api, tracker, "a finalizer is for its owner to remove")
    remove(api, tracker)
    assert api.get(held) == held


@pytest.mark.parametrize("fault", ["hang", "lose_reply"])
def test_a_kill_between_saving_and_applying_loses_nothing(api, proxy, proxied, gateway, fault):
    """With `lose_reply` the target is changed, and the tracker does not know it."""
    stall = getattr(proxy, fault)(**WRITE)
    proxy.hang(method="PATCH", path=STATUS, where=lambda _: stall.hits)
    tracker = track(api, changes=[mine(gateway)], wait=False)
    stall.wait()
    if fault == "lose_reply":
        api.until(gateway, lambda live: live["spec"]["tls"] == "a")
    proxied.kill()
    assert "plan" in api.get(tracker)["status"]["changes"][0]["entry"]
    proxy.heal()

    proxied.start()
    api.ready(tracker)
    assert spec(api, gateway)["routes"] == [{"name": "base"}, {"name": "a"}]
    remove(api, tracker)
    assert spec(api, gateway) == ORIGINAL


@pytest.mark.parametrize("path", [STATUS, "/resourcetrackers/a$"], ids=["log", "finalizer"])
def test_a_kill_between_restoring_and_releasing_loses_nothing(api, proxy, proxied, gateway, path):
    first = track(api, changes=[mine(gateway)])
    second = track(api, "b", changes=[mine(gateway, "b")])
    proxy.clear()
    stall = proxy.hang(method="PATCH", path=path, where=lambda _: proxy.seen(**WRITE))
    api.delete(first)
    stall.wait()
    proxied.kill()
    proxy.heal()
    assert api.exists(first)
    routes = [{"name": "base"}, {"name": "b"}]
    assert spec(api, gateway)["routes"] == routes
    api.patch(gateway, {"spec": {"routes": [{"name": "theirs"}, *routes]}})
    api.delete(second)

    proxied.start()
    api.gone(first)
    api.gone(second)
    assert spec(api, gateway) == ORIGINAL | {"routes": [{"name": "theirs"}, {"name": "base"}]}


def test_a_reordering_during_the_restore_never_costs_another_item(api, proxy, proxied, gateway):
    tracker = track(api, changes=[mine(gateway)])
    routes = [{"name": "a"}, {"name": "new"}, {"name": "base"}]
    race = proxy.before(
        lambda _: api.patch(gateway, {"spec": {"routes": routes}}), times=1, **WRITE
    )
    remove(api, tracker)
    assert race.hits
    assert spec(api, gateway) == ORIGINAL | {"routes": routes[1:]}


def test_defaults_are_learnt_and_what_is_pruned_or_refused_is_reported(api, controller):
    api.install_crd("Widget", schema=SCHEMA)
    widget = api.create("Widget", "shared", spec={"size": 1})
    pruned = track(api, "pruned", changes=[change(widget, {"spec": {"sise": 2}})], wait=False)
    refused = track(api, "refused", changes=[change(widget, {"spec": {"size": 9}})], wait=False)
    says(api, pruned, "does not store /spec/sise")
    assert "changes" not in api.ready(refused, "False", "Rejected")["status"]
    assert api.get(widget) == widget

    defaulted = track(api, "defaulted", changes=[change(widget, routes={"name": "a"})])
    assert spec(api, widget)["routes"] == [{"name": "a", "port": 80}]
    for each in (defaulted, pruned, refused):
        remove(api, each)
    assert spec(api, widget) == {"size": 1}


def test_a_refused_restore_holds_its_tracker_and_no_other(api, controller, gateway):
    account = api.service_account(rules=[rule("get list watch patch", "gateways", "example.com")])
    identity = {"namespace": account.namespace, "name": account.name}
    tracker = track(api, changes=[mine(gateway)], serviceAccount=identity)
    api.patch(account.role, {"rules": [rule("get list watch", "gateways", "example.com")]})
    eventually(lambda: not api.allowed(account.user, "patch", "gateways", "example.com"))
    api.delete(tracker)
    api.ready(tracker, "False", "Forbidden")
    remove(api, track(api, "b", changes=[mine(gateway, "b")]))
    assert spec(api, gateway)["tls"] == "a"
    api.patch(tracker, {"spec": {"serviceAccount": None}})
    api.gone(tracker)
    assert spec(api, gateway) == ORIGINAL


def test_a_settled_tracker_writes_nothing_after_a_restart(api, proxy, proxied, gateway):
    adopted = api.create("ConfigMap", "adopted", labels={"shop": "a"})
    tracker = track(api, changes=[mine(gateway)], adopt=[labelled()])
    api.until(tracker, lambda live: live["status"].get("owned") == 1)
    api.until(tracker, lambda live: condition(live)["message"] == "The tracker is in force")
    proxied.kill()
    proxy.clear()
    proxied.start()
    track(api, "later", adopt=[labelled("b")], changes=[change(adopted, {"data": {"a": "b"}})])
    assert not proxy.seen(method="PATCH", path="/resourcetrackers/a|/gateways")


def test_a_tracker_follows_its_target_to_the_next_api_version(api, controller):
    crd = api.install_crd("Route", version="v1beta1")
    route = api.create("Route", "shared", spec=ORIGINAL)
    tracker = track(api, changes=[mine(route)])
    (old,) = crd["spec"]["versions"]
    versions = [old | {"served": False, "storage": False}, old | {"name": "v1"}]
    api.patch(crd, {"spec": {"versions": versions}})
    moved = route | {"apiVersion": "example.com/v1"}
    path = f"/apis/example.com/v1/namespaces/{api.namespace}/routes/shared"
    eventually(lambda: "routes" in str(api.request("GET", "/apis/example.com/v1")))

    api.patch(tracker, {"spec": {"changes": [mine(moved, "b")]}})

    routes = [{"name": "base"}, {"name": "b"}]
    changed = ORIGINAL | {"tls": "b", "routes": routes}
    eventually(lambda: api.request("GET", path)["spec"] == changed)
    remove(api, tracker)
    assert api.request("GET", path)["spec"] == ORIGINAL
