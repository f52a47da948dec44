"""The controller loses its token or its rights, says so, waits quietly, and carries on."""

import json

import pytest
import yaml

from tests.e2e.faults.shop import assert_no_storm, open_shop, policy
from tests.harness import condition, eventually, rule
from tests.harness.kinds import ROOT

NEEDED = {"shops": "get list watch patch", "databases": "get list watch delete"}


def rules(verbs):
    return [rule(each, resource, "example.com") for resource, each in verbs.items()]


@pytest.fixture
def account(api):
    """The installed base role, with what the policy needs in a role of its own."""
    documents = yaml.safe_load_all((ROOT / "manifests" / "rbac.yaml").read_text())
    base = next(each for each in documents if each["metadata"]["name"] == "kube-teardown-base")
    account = api.service_account("controller", rules(NEEDED))
    api.grant(account.user, base["rules"])
    return account


@pytest.fixture
def token_file(account, tmp_path):
    (file := tmp_path / "token").write_text(account.token)
    return file


@pytest.fixture
def controller(api, proxy, start_controller, token_file):
    kubeconfig = proxy.kubeconfig_for("")
    config = json.loads(kubeconfig.read_text())
    config["users"][0]["user"] = {"tokenFile": str(token_file)}
    kubeconfig.write_text(json.dumps(config))
    controller = start_controller(kubeconfig=kubeconfig)
    api.policy(policy())
    return controller


def expire(proxy, token):
    """The server itself goes on honouring a revoked token for ten seconds."""
    return proxy.fail(
        401, message="Unauthorized", where=lambda r: r.headers["Authorization"] == f"Bearer {token}"
    )


def test_a_token_rotated_in_time_costs_no_failure(api, proxy, controller, account, token_file):
    shop, database = open_shop(api)
    token_file.write_text(api.token_for(account.name))
    refusals = expire(proxy, account.token)
    api.delete(shop)
    api.gone(shop)
    assert not api.exists(database)
    assert refusals.hits
    assert not controller.entries(level="warning")


def test_a_token_rotated_late_is_reported_and_then_picked_up(
    api, proxy, controller, account, token_file
):
    shop, database = open_shop(api)
    proxy.clear()
    expire(proxy, account.token)
    api.delete(shop)
    eventually(lambda: "Unauthorized" in str(controller.entries(level="warning")))
    assert controller.metric("rest_client_requests_total", code="401")
    assert_no_storm(proxy)
    assert api.exists(shop)

    token_file.write_text(fresh := api.token_for(account.name))
    api.gone(shop)
    assert not api.exists(database)
    assert account.token not in controller.logs
    assert fresh not in controller.logs


@pytest.mark.parametrize(
    ("verb", "resource"), [("delete", "databases"), ("list", "databases"), ("patch", "shops")]
)
def test_a_withdrawn_permission_holds_the_subject_until_it_is_back(
    api, proxy, controller, account, verb, resource
):
    shop, database = open_shop(api)
    api.patch(
        account.role, {"rules": rules(NEEDED | {resource: NEEDED[resource].replace(verb, "")})}
    )
    eventually(lambda: not api.allowed(account.user, verb, resource, "example.com"))
    proxy.clear()
    api.delete(shop)
    record = api.held(shop, "Forbidden")
    assert f'cannot {verb} resource "{resource}"' in record["status"]["message"]
    unready = api.ready(api.get("TeardownPolicy", "test"), "False", "Forbidden")
    assert f"{verb} {resource}" in condition(unready)["message"]
    assert_no_storm(proxy)
    assert api.exists(shop)

    api.patch(account.role, {"rules": rules(NEEDED)})
    api.gone(shop)
    assert not api.exists(database)
    api.ready(unready)
