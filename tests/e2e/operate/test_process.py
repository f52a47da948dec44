"""`teardown run` as a kubelet sees it: probes, signals, logs and exit codes."""

import json
import signal

import pytest

from tests.harness import eventually, rule
from tests.production import shops


def not_ready_because(controller, cause):
    def check():
        status, text = controller.get("/readyz")
        assert cause in text, text
        return status == 503

    eventually(check)
    assert controller.get("/healthz") == (200, "ok")


def becomes_ready(controller):
    eventually(lambda: controller.get("/readyz") == (200, "ok"))


def test_without_its_crds_it_is_alive_and_says_so_until_they_come(api, start_controller, proxy):
    with proxy.fail(404, path="^/apis/teardown.dev/"):
        controller = start_controller(kubeconfig=proxy.kubeconfig, wait=False)
        not_ready_because(controller, "the CRDs are not installed")
    becomes_ready(controller)


def test_it_names_each_permission_that_it_lacks_until_it_has_them(api, start_controller):
    account = api.service_account()
    flags = "--leader-elect", "--leader-election-namespace", api.namespace
    controller = start_controller(*flags, kubeconfig=account.kubeconfig, wait=False)
    not_ready_because(controller, "leases")
    api.grant(account.user, [rule("get list watch create update", "leases", "coordination.k8s.io")])
    not_ready_because(controller, "teardownpolicies")
    ours = "teardownpolicies teardowns resourcetrackers"
    api.grant(account.user, [rule("list watch", ours, "teardown.dev")])
    becomes_ready(controller)


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_in_mid_teardown_ends_it_cleanly_and_every_log_line_is_json(
    api, controller, number
):
    api.policy(shops.spec())
    shop, database = shops.guarded_subject(api, "a", slow=True)
    api.delete(shop)
    api.terminating(database)
    controller.signal(number)
    assert controller.wait_exit() == 0
    entries = [json.loads(line) for line in controller.logs.splitlines()]
    assert all({"timestamp", "event"} <= entry.keys() for entry in entries)
    assert {entry["level"] for entry in entries} == {"info"}
    assert controller.entries(event="stopping", signal=number.name)
    assert api.exists(shop)


def test_a_leader_stops_though_the_server_does_not_answer(api, start_controller, proxy):
    flags = "--leader-elect", "--leader-election-namespace", api.namespace
    controller = start_controller(*flags, kubeconfig=proxy.kubeconfig)
    with proxy.hang():
        assert controller.stop() == 0


@pytest.mark.parametrize(
    ("flag", "cause"),
    [
        ("--workers=0", "--workers"),
        ("--qps=nan", "--qps"),
        ("--record-ttl=soon", "not a duration"),
        ("--watch-silence=0s", "longer than zero"),
        ("--policy-selector=a=b=c", "--policy-selector"),
        ("--leader-election-namespace=a/b", "not a namespace"),
        ("--metrics-bind-address=8080", "not an address"),
        ("--context=absent", "absent"),
    ],
)
def test_a_bad_flag_is_named(teardown, flag, cause):
    result = teardown("run", "--metrics-bind-address=0", flag)
    assert result.returncode in (1, 2)
    assert cause in result.stderr
