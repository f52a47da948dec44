"""For a moment after it starts, an API server's discovery lacks every custom group."""

from tests.e2e.faults.shop import assert_no_storm, policy


def without_custom_groups(discovery):
    groups = [each for each in discovery["items"] if each["metadata"]["name"] != "example.com"]
    return discovery | {"items": groups}


def test_a_kind_that_a_starting_server_omits_is_unknown_and_not_empty(api, proxy, start_controller):
    proxy.fail(500, path="^/readyz$")
    proxy.rewrite(without_custom_groups, path="^/apis$")
    start_controller(kubeconfig=proxy.kubeconfig)
    subjects = {
        "apiVersion": "v1",
        "kind": "ConfigMap",
        "labelSelector": {"matchLabels": {"a": "b"}},
    }
    api.policy(policy() | {"subject": subjects})
    subject = api.guarded(api.create("ConfigMap", "shop", labels={"a": "b"}))
    database = api.create("Database", "shop", labels={"shop": "shop"})
    proxy.clear()
    api.delete(subject)
    assert "not ready" in api.held(subject, "Unreachable")["status"]["message"]
    assert_no_storm(proxy)
    assert api.exists(subject)

    proxy.heal()
    api.gone(subject)
    assert not api.exists(database)
