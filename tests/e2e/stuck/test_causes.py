"""What `why` reads from a server and a controller, and what that costs."""

import json

from tests.e2e.stuck.staging import held_by, operator, record, stuck_subjects, target
from tests.harness import ALL, eventually, rule
from tests.support.staging import OTHER, dead_api_service, dead_webhook, shops


def roots(teardown, obj, *flags):
    return json.loads(teardown("why", *target(obj), "-o", "json", *flags).stdout)["roots"]


def test_it_finds_the_workload_behind_kopf_and_quotes_its_warning(api, teardown):
    operator(api, "backups", rule("patch", "databases", "example.com"))
    operator(api, "dashboard", rule("get list", "databases", "example.com"), replicas=0)
    database = held_by(api, "Database", "db", "kopf.zalando.org/KopfFinalizerMarker", "kopf")
    about = {key: database["metadata"][key] for key in ("name", "namespace", "uid")}
    warning = {"type": "Warning", "reason": "Retrying", "message": "the bucket is not empty"}
    api.create("Event", "failed", involvedObject=about, **warning)

    (root,) = roots(teardown, database)

    assert f"Deployment {api.namespace}/backups is not running (0 of 1 Pods" in root["message"]
    assert "Its latest warning says: Retrying: the bucket is not empty" in root["evidence"]
    assert "dashboard" not in str(root)


def test_a_deleted_policy_names_the_right_that_the_controller_lacks(
    api, teardown, start_controller
):
    ours = rule("*", "*", "teardown.dev apiextensions.k8s.io apiregistration.k8s.io")
    reads = rule("get list watch", "*", "*")
    account = api.service_account(rules=[ours, reads, rule("patch delete", "*", "example.com")])
    start_controller(kubeconfig=account.kubeconfig)
    policy = api.policy(shops())
    api.guarded(api.create("Shop", "a"))
    api.patch(account.role, {"rules": [ours, reads]})
    eventually(lambda: not api.allowed(account.user, "patch", "shops", "example.com"))
    api.delete(policy)
    api.ready(api.get(policy), "False", "Forbidden")

    (root,) = roots(teardown, policy)

    assert root["cause"] == "Forbidden"
    assert "patch" in root["message"]
    assert "teardown rbac" in root["next"]


def test_a_record_with_no_typed_cause_is_still_followed_to_the_outage(api, teardown):
    gauges = {"apiVersion": "metrics.example.com/v1", "kind": "Gauge", "name": "a"}
    api.policy(shops(steps=[{"name": "databases", "delete": {"objects": [gauges]}}]), wait=False)
    first, second = (api.create("Shop", name, finalizers=["teardown.dev/test"]) for name in "ab")
    said = 'Internal error occurred: failed calling webhook "checks.example.com": failed to call'
    record(api, first, "Unreachable", f"cannot delete Database db: {said}")
    record(api, second, "Unreachable", "cannot tell whether Gauge.metrics.example.com is served")
    dead_webhook(api, api.create("Database", "db"), "DELETE")
    for shop in (first, second):
        api.delete(shop)

    with dead_api_service(api):
        assert [root["cause"] for root in roots(teardown, first)] == ["DeadAdmissionWebhook"]
        assert [root["cause"] for root in roots(teardown, second)] == ["DeadAPIService"]


def test_many_stuck_objects_cost_no_request_each(api, teardown, proxy):
    stuck = stuck_subjects(api, subjects=60, namespaces=12)

    result = teardown("why", "-o", "json", "--kubeconfig", proxy.kubeconfig)

    groups = json.loads(result.stdout)["stuck"]
    assert sum(len(group["objects"]) for group in groups) == stuck
    assert OTHER in result.stdout
    # Only the oldest of a long group are printed, but all of one namespace's fit.
    namespace = api.list("Database", ALL)[0]["metadata"]["namespace"]
    assert "Waiting for Database" in teardown("why", "-n", namespace).stdout
    assert "namespace misspelt does not exist" in teardown("why", "-n", "misspelt").stdout
    for plural in ("shops", "databases", "teardowns", "orders", "events"):
        assert len(proxy.seen(path=f"/{plural}")) < 20, plural
