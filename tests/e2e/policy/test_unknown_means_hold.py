"""Promises 2 and 4: what cannot be seen holds the subject, and only the server releases it."""

import pytest

from tests.harness import condition, eventually, rule
from tests.support.policies import SLOW, delete, owned, part, shop, spec, steps_of


@pytest.mark.parametrize(
    ("status", "reason"), [(403, "Forbidden"), (500, "Unreachable"), (404, "Unreachable")]
)
def test_a_failed_list_holds_the_subject(api, proxy, start_controller, status, reason):
    start_controller(kubeconfig=proxy.kubeconfig)
    api.policy(spec())
    subject, target = shop(api), part(api, "map")
    with proxy.fail(status, method="GET", path="configmaps"):
        api.delete(subject)
        assert api.held(subject, reason)["status"]["phase"] == "Blocked"
        assert api.exists(subject)
    api.gone(subject)
    assert not api.exists(target)


def test_a_cache_may_hold_a_subject_but_only_the_server_releases_it(api, proxy, start_controller):
    start_controller(kubeconfig=proxy.kubeconfig)
    api.policy(spec())
    first, second = shop(api, "first"), shop(api, "a")
    api.delete(first)
    api.gone(first)
    eventually(lambda: proxy.watching("configmaps"))
    with proxy.pause_watches(path="configmaps"):
        unseen = part(api, "unseen")
        api.delete(second)
        api.gone(second)
    assert not api.exists(unseen)


def test_an_empty_cache_releases_nobody_while_the_live_read_fails(api, proxy, start_controller):
    start_controller(kubeconfig=proxy.kubeconfig)
    api.policy(spec())
    subject, slow = shop(api), part(api, "slow", finalizers=SLOW)
    api.delete(subject)
    api.held(subject, "WaitingForObjects")
    with proxy.fail(500, method="GET", path="configmaps", watch=False):
        api.drop_finalizer(slow)
        api.held(subject, "Unreachable")
    api.gone(subject)


def test_failed_discovery_is_not_an_unserved_kind(api, proxy, start_controller):
    start_controller(kubeconfig=proxy.kubeconfig)
    api.policy(spec(delete("widgets", owned("Widget", apiVersion="absent.example.com/v1"))))
    subject = shop(api)
    with proxy.fail(500, path="^/apis$"):
        api.delete(subject)
        api.held(subject, "Unreachable")
    api.gone(subject)


def test_a_kind_that_is_not_served_has_no_objects(api, controller):
    policy = api.policy(
        spec(delete("widgets", owned("Widget", apiVersion="absent.example.com/v1")))
    )
    assert (
        "not served, so taken as empty: Widget.absent.example.com" in condition(policy)["message"]
    )
    subject = shop(api)
    api.delete(subject)
    api.gone(subject)


def test_a_version_that_is_not_served_is_not_an_empty_kind(api, controller):
    old = owned("Database", apiVersion="example.com/v1beta1")
    api.policy(
        spec(delete("by-label", old), delete("by-field", old | {"where": "has(object.spec)"}))
    )
    subject, database = shop(api), part(api, "db", "Database")
    api.delete(subject)
    assert "served as v1, not as v1beta1" in api.held(subject, "UnknownKind")["status"]["message"]
    assert not api.exists(database)


def test_a_kind_whose_crd_arrives_after_the_policy(api, controller):
    late = {"apiVersion": "late.example.com/v1"}
    steps = delete("parts", owned("Part", **late))
    policy = api.policy(spec(steps, subject=late | {"kind": "Machine"}), wait=False)
    assert "Machine" in condition(api.ready(policy, "False", "UnknownKind"))["message"]
    api.install_crd("Machine", group="late.example.com")
    subject = api.guarded(api.create("Machine", "a"))
    api.install_crd("Part", group="late.example.com")
    api.until(policy, lambda p: condition(p)["message"] == "The policy is in force")
    target = part(api, "part", "Part")
    api.delete(subject)
    api.gone(subject)
    assert not api.exists(target)


def test_a_kind_whose_crd_leaves_before_the_policy(api, controller):
    gone = {"apiVersion": "gone.example.com/v1"}
    machines, parts = (api.install_crd(k, group="gone.example.com") for k in ("Machine", "Part"))
    api.policy(spec(delete("parts", owned("Part", **gone)), delete("maps")))
    policy = api.policy(spec(subject=gone | {"kind": "Machine"}), name="machines")
    first, second, target = shop(api, "first"), shop(api), part(api, "map")
    api.delete(first)
    api.gone(first)
    api.remove_crd(parts)
    api.delete(second)
    api.gone(second)
    assert not api.exists(target)

    api.remove_crd(machines)
    api.ready(policy, "False", "UnknownKind")
    api.delete(policy)
    api.gone(policy)


def test_a_missing_permission_shows_on_the_policy_and_the_record(api, start_controller):
    account = api.service_account(
        rules=[
            rule("*", "*", "teardown.dev example.com"),
            rule("get list watch", "customresourcedefinitions", "apiextensions.k8s.io"),
        ]
    )
    start_controller(kubeconfig=account.kubeconfig)
    policy = api.policy(spec(), wait=False)
    assert "configmaps" in condition(api.ready(policy, "False", "Forbidden"))["message"]
    subject, target = shop(api), part(api, "map")
    api.delete(subject)
    assert "cannot list" in steps_of(api.held(subject, "Forbidden"))["maps"]["message"]
    api.grant(account.user, [rule("get list watch delete", "configmaps")], api.namespace)
    api.gone(subject)
    assert not api.exists(target)
