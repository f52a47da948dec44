"""`teardown why` finds each cause, staged on a real server, and ends with what to do."""

import json
from datetime import UTC, datetime, timedelta

import pytest
import yaml

from controller.ops.why.liveness import is_our_lease
from controller.policy.selector import Selector
from controller.reconcilers.process import lease_name
from tests.e2e.stuck.staging import CONTAINERS
from tests.harness import eventually, finalizers, rule
from tests.harness.kinds import definition
from tests.support.staging import (
    DATABASES,
    OTHER,
    SHOP,
    USED_BY_ORDERS,
    closed_port_url,
    dead_api_service,
    dead_webhook,
    empty_service,
    refused,
    request,
    shop_with_database,
    shops,
)


@pytest.fixture
def why(api, teardown):
    def run(*words, env=None):
        result = teardown("why", *words, "-n", api.namespace, env=env)
        assert result.returncode == 0, result.stderr
        return result.stdout

    return run


def next_thing(output):
    (line,) = [each for each in output.splitlines() if each.startswith("Next:")]
    assert output.splitlines()[-1].startswith(("Next:", "Then:"))
    return line


def stuck(api, kind="Database", name="db", **fields):
    made = api.create(kind, name, finalizers=[OTHER], **fields)
    api.delete(made)
    return made


def test_it_names_another_partys_finalizer_and_who_set_it(api, why, proxy, kubectl):
    database = api.create("Database", "db", finalizers=["example.com/first"])
    patch = [{"op": "add", "path": "/metadata/finalizers/-", "value": OTHER}]
    flags = ["--type=json", "-p", json.dumps(patch), "--field-manager=backup-operator"]
    kubectl("patch", "database", "db", "-n", api.namespace, *flags).check_returncode()
    api.delete(database)
    api.drop_finalizer(database, "example.com/first")

    output = why("database/db", env={"KUBECONFIG": proxy.kubeconfig})

    assert f"Blocked by finalizer {OTHER}, which backup-operator added" in output
    assert all(each.method == "GET" or each.query["dryRun"] for each in proxy.requests)
    assert finalizers(api.get(database)) == [OTHER]
    # The last resort that it offers works as printed.
    words = next_thing(output).split("`")[1].replace("'", "").split()
    kubectl(*words[1:]).check_returncode()
    api.gone(database)


def test_it_follows_a_referrer_through_its_waiting_step_to_the_root(api, controller, why):
    api.policy(shops(inUseBy=USED_BY_ORDERS))
    api.policy(shops(subject=SHOP | {"kind": "Order"}), "orders")
    shop = api.guarded(api.create("Shop", "a"))
    order = api.guarded(api.create("Order", "o", spec={"shop": "a"}))
    api.create("Database", "db", labels={"shop": "o"}, finalizers=[OTHER])
    api.delete(shop)
    api.held(shop, "IsBeingUsed")
    assert f"kubectl delete orders.example.com o -n {api.namespace}" in next_thing(why("shop", "a"))

    api.delete(order)
    api.held(order, "WaitingForObjects")
    answer = json.loads(why("shop", "a", "-o", "json"))

    causes, node = [], answer["chain"]
    while node:
        causes.append(node["cause"])
        (node,) = node.get("because", [None])
    assert causes == [
        *("Terminating", "IsBeingUsed", "Terminating", "WaitingForObjects"),
        *("Terminating", "ForeignFinalizer"),
    ]
    assert [each["object"]["name"] for each in answer["roots"]] == ["db"]


def test_it_says_that_a_step_only_waits_and_that_a_policy_is_paused(api, controller, why):
    spec = shops(steps=[{"name": "drain", "waitFor": {"objects": [DATABASES]}}])
    api.policy(spec)
    shop, _ = shop_with_database(api)
    api.delete(shop)
    api.held(shop, "WaitingForObjects")
    assert "step drain only waits for Database" in next_thing(why("shop", "a"))
    api.policy(spec | {"paused": True})
    api.held(shop, "Paused")
    assert '{"spec":{"paused":false}}' in next_thing(why("shop", "a"))


def test_it_follows_a_namespace_to_its_contents_and_a_dead_api_service(api, why, teardown):
    doomed = api.new_namespace()
    stuck(api, namespace=doomed)
    api.delete("Namespace", doomed)
    output = why("ns", doomed)
    assert f"Database {doomed}/db has been terminating" in output
    assert OTHER in next_thing(output)

    with dead_api_service(api):
        assert "kubectl delete apiservices.apiregistration.k8s.io v1.metrics.example.com" in (
            next_thing(why("ns", doomed))
        )
        assert "APIService v1.metrics.example.com is not answering" in why()
        assert "metrics.example.com" in teardown("why", "gauge", "a").stderr


@pytest.mark.parametrize("operation", ["UPDATE", "DELETE"])
def test_it_finds_a_dead_admission_webhook(api, why, operation):
    database = stuck(api) if operation == "UPDATE" else api.create("Database", "db")
    hook = dead_webhook(api, database, operation)
    before = api.get(database)

    output = why("database", "db")

    assert "Admission webhook checks.example.com is not answering" in output
    assert "validatingwebhookconfigurations.admissionregistration.k8s.io checks" in (
        next_thing(output)
    )
    # One that fails open is not a cause, and the dry run that now passes changes nothing.
    api.patch(hook, {"webhooks": [hook["webhooks"][0] | {"failurePolicy": "Ignore"}]})
    eventually(lambda: "webhook" not in why("database", "db"))
    assert api.get(database) == before


def test_it_quotes_a_refusal_by_someone_elses_admission_policy(api, why):
    database = api.create("Database", "db")
    match = {"apiGroups": ["example.com"], "apiVersions": ["*"], "resources": ["databases"]}
    spec = {
        "matchConstraints": {"resourceRules": [match | {"operations": ["DELETE"]}]},
        "validations": [{"expression": "false", "message": "take a backup first"}],
    }
    api.create("ValidatingAdmissionPolicy", "backups", spec=spec)
    binding = {"policyName": "backups", "validationActions": ["Deny"]}
    api.create("ValidatingAdmissionPolicyBinding", "backups", spec=binding)
    refused(api, database, "take a backup first")
    (root,) = json.loads(why("database/db", "-o", "json"))["roots"]
    assert root["cause"] == "DeleteRefused"
    assert "take a backup first" in root["message"]


def test_a_reader_who_may_not_write_finds_a_webhook_with_no_endpoints(api, why):
    dead_webhook(api, stuck(api), "UPDATE", empty_service(api))
    reader = api.service_account(rules=[rule("get list", "*", "*")])
    output = why("database", "db", env={"KUBECONFIG": reader.kubeconfig})
    assert f"bring back Service {api.namespace}/hook" in next_thing(output)


def test_it_finds_a_dead_conversion_webhook(api, why):
    doc = definition("Gadget", group="converted.example.com")
    (first,) = doc["spec"]["versions"]
    doc["spec"]["versions"].append(first | {"name": "v2", "storage": False})
    crd = api.install_crd(doc)
    head = {"apiVersion": "converted.example.com/v1", "kind": "Gadget"}
    api.create_doc(head | {"metadata": {"name": "g", "finalizers": [OTHER]}})
    webhook = {"clientConfig": {"url": closed_port_url()}, "conversionReviewVersions": ["v1"]}
    api.patch(crd, {"spec": {"conversion": {"strategy": "Webhook", "webhook": webhook}}})
    try:
        eventually(lambda: "conversion webhook of CRD gadgets.converted" in why("gadget", "g"))
        assert "Warning: The conversion webhook" in why()
        api.delete(crd)
        assert '"strategy":"None"' in next_thing(why("crd", crd["metadata"]["name"]))
    finally:
        api.patch(crd, {"spec": {"conversion": {"strategy": "None", "webhook": None}}})


def test_it_sees_that_a_controller_with_no_lease_has_stopped(api, controller, why):
    api.policy(shops(inUseBy=USED_BY_ORDERS))
    first, database = shop_with_database(api, finalizers=[OTHER])
    second, _ = shop_with_database(api, "b")
    api.create("Order", "o", spec={"shop": "b"})
    api.delete(first)
    api.held(first, "WaitingForObjects")
    controller.stop()
    api.delete(second)
    api.drop_finalizer(database)

    output = why("shop", "b")
    assert "start the controller" in next_thing(output)
    assert f"Order {api.namespace}/o" in output
    assert "start the controller" in next_thing(why("shop", "a"))

    api.delete("TeardownPolicy", "test")
    assert "is waiting for 2 teardowns to finish" in why("teardownpolicy", "test")


def test_a_running_job_is_waited_for_and_not_for_its_deletion(api, controller, why):
    pod = {"spec": {"restartPolicy": "Never", "containers": CONTAINERS}}
    api.policy(shops() | {"steps": [{"name": "bill", "job": {"spec": {"template": pod}}}]})
    shop = api.guarded(api.create("Shop", "a"))
    api.delete(shop)
    api.held(shop, "WaitingForObjects")
    assert "to succeed; `kubectl describe job" in next_thing(why("shop", "a"))


def test_a_subject_in_a_flood_is_told_that_it_waits_its_turn(api, proxy, start_controller, why):
    lease = "--leader-elect", "--leader-election-namespace", api.namespace
    start_controller("--workers=1", *lease, kubeconfig=proxy.kubeconfig)
    policy = api.policy(shops())
    subjects = [shop_with_database(api, f"s{number}")[0] for number in range(100)]
    with proxy.hold(method="DELETE", path="/databases/"):
        for each in subjects:
            api.delete(each)
        api.until(policy, lambda live: live["status"]["subjects"]["held"] == 100)
        output = why("shop", "s99")
    assert "one of 100 subjects that policy test works through" in output
    assert "kubectl get teardownpolicy test --watch" in next_thing(output)


def test_a_lease_tells_whether_the_controller_is_running(api, start_controller, why):
    controller = start_controller("--leader-elect", "--leader-election-namespace", api.namespace)
    api.policy(shops())
    shop, _ = shop_with_database(api, finalizers=[OTHER])
    api.delete(shop)
    api.held(shop, "WaitingForObjects")
    assert "controller" not in why("shop", "a")

    controller.kill()
    earlier = (datetime.now(UTC) - timedelta(minutes=10)).strftime("%Y-%m-%dT%H:%M:%S.%fZ")
    api.patch("Lease", "kube-teardown", {"spec": {"renewTime": earlier}})
    output = why("shop", "a")
    assert f"not running: Lease {api.namespace}/kube-teardown was last renewed 10m ago" in output
    assert f"kubectl get pods -n {api.namespace}" in next_thing(output)
    assert is_our_lease(lease_name(Selector.parse("shard=a")))


def test_a_cycle_is_named_and_not_followed_for_ever(api, controller, why):
    api.policy({"subject": SHOP, "inUseBy": [SHOP | {"references": "object.spec.partner"}]})
    pair = [api.guarded(api.create("Shop", a, spec={"partner": b})) for a, b in ("ab", "ba")]
    for each in pair:
        api.delete(each)
    api.held(pair[0], "DependencyCycle")
    output, n = why("shop", "a"), api.namespace
    assert f"Shop {n}/a -> Shop {n}/b -> Shop {n}/a" in output
    assert "break the cycle" in next_thing(output)


def test_it_says_what_would_refuse_a_delete(api, controller, why):
    api.policy({"subject": SHOP, "inUseBy": USED_BY_ORDERS, "whileInUse": "Deny"})
    api.policy(shops(subject=SHOP | {"kind": "Gateway"}, trigger="BeforeDelete"), "first")
    shop = api.guarded(api.create("Shop", "a"))
    gateway, _ = shop_with_database(api, "g", "Gateway", finalizers=[OTHER])
    assert "nobody has asked for its deletion" in next_thing(why("shop", "a"))
    api.create("Order", "o", spec={"shop": "a"})
    refused(api, shop, "in use")

    output = why("shop", "a")
    assert "Policy test refuses a DELETE: 1 object still uses it" in output
    assert "remove the reference from Order" in next_thing(output)
    assert "teardown delete gateways.example.com g" in next_thing(why("gateway", "g"))

    request(api, gateway)
    api.held(gateway, "WaitingForObjects")
    assert OTHER in next_thing(why("gateway", "g"))


def test_it_follows_a_tracker_to_what_it_owns(api, controller, why):
    api.create("Database", "db", labels={"shop": "a"}, finalizers=[OTHER])
    adopt = DATABASES | {
        "namespace": api.namespace,
        "labelSelector": {"matchLabels": {"shop": "a"}},
    }
    tracker = api.ready(api.create("ResourceTracker", "a", spec={"adopt": [adopt]}))
    api.delete(tracker)
    api.terminating("Database", "db")
    api.until(tracker, lambda t: t["status"].get("objects"))
    assert OTHER in next_thing(why("resourcetracker", "a"))


def test_what_cannot_be_read_is_a_note_and_never_a_clean_bill(api, why):
    doomed = api.new_namespace()
    stuck(api, namespace=doomed)
    api.delete("Namespace", doomed)
    reader = api.service_account(rules=[rule("get", "namespaces")])
    env = {"KUBECONFIG": reader.kubeconfig}

    output = why("namespace", doomed, env=env)
    assert "Note: you may not read" in output
    assert "someone who may list" in next_thing(output)
    output = why(env=env)
    assert "Nothing is stuck among what could be read" in output
    assert "Note: you may not read" in output


def test_with_no_arguments_it_lists_all_that_is_stuck_oldest_first_by_cause(api, teardown):
    calm = teardown("why")
    assert (calm.stdout, "teardown scan" in calm.stderr) == ("Nothing is stuck.\n", True)
    oldest = stuck(api, name="z")
    since = api.get(oldest)["metadata"]["deletionTimestamp"]
    eventually(lambda: datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ") > since)
    api.delete(api.create("Shop", "a", finalizers=["teardown.dev/old"]))
    stuck(api, "Region", "a")
    assert finalizers(api.create("Database", "healthy", finalizers=[OTHER]))

    groups = yaml.safe_load(teardown("why", "-o", "yaml").stdout)["stuck"]

    assert [
        (group["cause"], [(e["object"]["kind"], e["object"]["name"]) for e in group["objects"]])
        for group in groups
    ] == [
        ("ForeignFinalizer", [("Database", "z"), ("Region", "a")]),
        ("PolicyMissing", [("Shop", "a")]),
    ]
    text = teardown("why", "-n", api.namespace).stdout
    assert text.startswith("ForeignFinalizer (1)\n")
    assert text.count("Next:") == 2
