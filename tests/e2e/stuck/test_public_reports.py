"""Those of the public reports whose cause only a dry run shows, or that `fix` has to end."""

import pytest

from tests.e2e.stuck.staging import denying_server, held_by, operator, target, webhook
from tests.support.staging import refused
from tests.unit.ops.why.test_public_reports import DATABASES


@pytest.fixture
def why(teardown):
    def run(obj):
        result = teardown("why", *target(obj))
        assert result.returncode == 0, result.stderr
        chain, _, advice = result.stdout.partition("Next:")
        return chain, advice

    return run


def test_an_operators_own_webhook_rejects_the_object_that_it_has_to_release(api, why):
    """kedacore/keda#4397"""
    operator(api, "scaler", DATABASES, ready=True)
    database = held_by(api, "Database", "db")
    with denying_server(api.plane, "the target does not exist") as config:
        webhook(api, "CREATE UPDATE", "databases", config)
        refused(api, database, "denied", "UPDATE")
        chain, advice = why(database)
    assert "the target does not exist" in chain
    assert "checks.example.com" in advice.splitlines()[0]


def test_an_uninstall_leaves_both_finalizers_and_a_webhook(api, why):
    """VictoriaMetrics/helm-charts#2726"""
    doomed = api.create("Namespace", "doomed")
    database = held_by(api, "Database", "db", namespace="doomed")
    webhook(api, "UPDATE", "databases", {"service": {"namespace": "doomed", "name": "operator"}})
    refused(api, database, "failed calling webhook", "UPDATE")
    api.delete(doomed)
    chain, advice = why(doomed)
    assert "Service doomed/operator does not exist" in chain
    first, second, *_ = advice.splitlines()
    assert "checks.example.com" in first
    assert "install the operator" in second


def test_a_paused_object_is_ignored_by_its_operator(api, why, teardown):
    """kubernetes-sigs/cluster-api-provider-aws#4584"""
    operator(api, "provider", DATABASES, ready=True)
    database = held_by(api, "Database", "db", annotations={"cluster.x-k8s.io/paused": ""})
    assert "paused by cluster.x-k8s.io/paused" in why(database)[1]
    for flags, is_still_paused in ((["--yes"], True), ([], False)):
        teardown("fix", *target(database), "--timeout=1ms", *flags, stdin="y\n")
        assert bool(api.get(database)["metadata"].get("annotations")) == is_still_paused


def ingress(api):
    spec = {"defaultBackend": {"service": {"name": "web", "port": {"number": 80}}}}
    return held_by(api, "Ingress", "web", "ingress.k8s.aws/resources", "controller", spec=spec)


def test_a_load_balancer_controllers_webhook_outlives_it(api, why):
    """kubernetes/kubernetes#95983"""
    web = ingress(api)
    webhook(api, "UPDATE", "ingresses", {"service": {"namespace": api.namespace, "name": "lb"}})
    refused(api, web, "failed calling webhook", "UPDATE")
    _, advice = why(web)
    assert "checks.example.com" in advice.splitlines()[0]
