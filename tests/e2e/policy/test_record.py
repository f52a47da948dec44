"""Promises 7 and 9: a held subject says why, and never with a Secret's value."""

import base64

from tests.harness import ALL, eventually
from tests.support.policies import PAID, SLOW, delete, owned, part, shop, spec, steps_of

PASSWORD = "hunter2-very-secret"


def test_a_held_subject_always_says_why(api, controller, kubectl):
    api.policy(spec())
    subject = shop(api)
    api.create_many(
        "ConfigMap", [f"m{n:02}" for n in range(25)], labels={"shop": "a"}, finalizers=SLOW
    )
    api.delete(subject)
    record = api.held(subject, "WaitingForObjects")
    status, step = record["status"], steps_of(record)["maps"]
    assert record["metadata"]["labels"]["teardown.dev/policy"] == "test"
    assert status["message"].endswith("m04 and 20 more to go")
    assert (step["remaining"], len(step["objects"])) == (25, 20)
    eventually(lambda: status["message"] in [each["message"] for each in api.events(subject)])
    header, row = kubectl("get", "teardowns").stdout.splitlines()
    assert header.split() == ["NAME", "KIND", "NAMESPACE", "SUBJECT", "PHASE", "REASON", "AGE"]
    assert row.split()[1:6] == ["Shop", api.namespace, "a", "Running", "WaitingForObjects"]
    assert controller.metric("teardown_subjects", policy="test", state="held") == 1
    assert (
        controller.metric("teardown_oldest_held_seconds", policy="test", reason="WaitingForObjects")
        > 0
    )
    assert (
        controller.metric("teardown_objects_deleted_total", policy="test", kind="ConfigMap") == 25
    )


def test_there_is_always_a_way_out_and_it_is_recorded(api, controller):
    api.policy(spec())
    now, later = shop(api), shop(api, "b")
    for name, subject in (("a", now), ("b", later)):
        part(api, name, of=name, finalizers=SLOW)
        api.delete(subject)
    api.held(now, "WaitingForObjects")
    api.held(later, "WaitingForObjects")
    api.drop_finalizer(now, "teardown.dev/test")
    assert (
        f"left behind: ConfigMap {api.namespace}/a"
        in api.held(now, "Abandoned")["status"]["message"]
    )
    controller.kill()
    api.drop_finalizer(later, "teardown.dev/test")
    controller.start()
    assert api.held(later, "Abandoned")["status"]["phase"] == "Done"


def test_a_quick_teardown_costs_no_record_and_few_requests(api, proxy, start_controller):
    start_controller(kubeconfig=proxy.kubeconfig)
    api.policy(spec())
    first, subject = shop(api, "first"), shop(api)
    api.create_many("ConfigMap", "vwxyz", labels={"shop": "a"})
    api.delete(first)
    api.gone(first)
    eventually(lambda: proxy.watching("configmaps"))
    proxy.clear()
    api.delete(subject)
    api.gone(subject)
    assert api.record(subject) is None
    assert len(proxy.seen(method="DELETE")) == 5
    assert len(proxy.seen(method="PATCH", path="shops")) == 1
    lists = proxy.seen(method="GET", path="/(configmaps|secrets|.*claims|.*sets)$", watch=False)
    of_the_step = [each for each in lists if "labelSelector" in each.query]
    assert len(of_the_step) == 2  # before and after
    searched_for_marks = [each.path.rsplit("/", 1)[1] for each in lists if each not in of_the_step]
    holding_data = ["configmaps", "persistentvolumeclaims", "secrets", "statefulsets"]
    assert sorted(searched_for_marks) == holding_data


def test_a_restart_among_idle_subjects_makes_no_write(api, proxy, start_controller):
    controller = start_controller(kubeconfig=proxy.kubeconfig)
    policy = api.policy(spec())
    shop(api)
    api.until(policy, lambda p: p["status"]["subjects"]["guarded"] == 1)
    controller.kill()
    proxy.clear()
    controller.start()
    shop(api, "new")
    api.until(policy, lambda p: p["status"]["subjects"]["guarded"] == 2)
    writes = [each.path.rsplit("/", 1)[1] for each in proxy.requests if each.method != "GET"]
    assert writes == ["new", "status"]


def test_a_record_outlives_its_subject_and_then_expires(api, start_controller):
    controller = start_controller()
    api.policy(spec())
    subject, slow = shop(api), part(api, "slow", finalizers=SLOW)
    api.delete(subject)
    first = api.held(subject, "WaitingForObjects")
    api.delete(first)
    eventually(lambda: api.record(subject), "a deleted record to be written again")
    api.drop_finalizer(slow)
    api.gone(subject)
    record = api.held(subject, "Completed")
    assert record["status"]["phase"] == "Done"
    assert controller.stop() == 0
    start_controller("--record-ttl", "3s")
    api.gone(record)


def test_no_secret_value_reaches_a_log_an_event_a_status_or_a_metric(api, start_controller):
    controller = start_controller("--log-level", "debug")
    encoded = base64.b64encode(PASSWORD.encode()).decode()
    mine = {"apiVersion": "v1", "kind": "Secret", "labelSelector": {"matchLabels": {"shop": "a"}}}
    leaky = [
        owned("Secret", where="object.data[object.data.password] == ''"),
        owned("Secret", where="object.metadata.name.matches(object.data.password + '(')"),
        owned("Secret", where="int(subject.data.password) > 0"),
        owned("Secret", where="object.data.password"),
        owned("Secret", name="${subject.data.password}/x"),
        owned("Secret", labelSelector={"matchLabels": {"shop": "${subject.data.password}"}}),
        owned(
            "Secret",
            name="${subject.metadata.annotations.map(k, subject.metadata.annotations[k])[0]}",
        ),
    ]
    api.policy(
        spec(*(delete(f"s{n}", each, after=[]) for n, each in enumerate(leaky)), subject=mine)
    )
    policy = api.policy(
        spec(subject=mine | {"when": "subject.data[subject.data.password] == ''"}), name="when"
    )
    fields = {
        "stringData": {"password": PASSWORD},
        "annotations": {"kubectl.kubernetes.io/last-applied-configuration": PASSWORD},
    }
    subject = api.guarded(part(api, "a", "Secret", **fields))
    part(api, "target", "Secret", **fields)
    api.until(policy, lambda p: p["status"]["subjects"]["unguarded"] == 2)
    api.delete(subject)
    record = api.until(
        api.held(subject, "InvalidExpression"),
        lambda live: {step["reason"] for step in live["status"]["steps"]} == {"InvalidExpression"},
    )
    eventually(lambda: len(api.events(subject)) >= 2)
    said = [record, api.list("TeardownPolicy"), api.list("Event", ALL), controller.get("/metrics")]
    for text in (*map(str, said), controller.logs):
        assert PASSWORD not in text
        assert encoded.rstrip("=") not in text


def test_the_server_is_not_quoted_on_a_value_that_came_from_a_secret(api, controller):
    labels = {"metadata": {"labels": {"a": "${subject.data.password}"}}}
    pod = {
        "restartPolicy": "${subject.data.password}",
        "containers": [{"name": "c", "image": "none"}],
    }
    steps = (
        {"name": "patch", "patch": {"objects": [owned()], "merge": labels}},
        {"name": "job", "after": [], "job": {"spec": {"template": {"spec": pod}}}},
    )
    api.policy(spec(*steps, subject={"apiVersion": "v1", "kind": "Secret", **PAID}))
    part(api, "map")
    secret = api.create("Secret", "a", labels={"tier": "paid"}, stringData={"password": PASSWORD})
    api.delete(api.guarded(secret))
    eventually(lambda: str(api.record(secret)).count("'reason': 'Rejected'") == 3)
    encoded = secret["data"]["password"].rstrip("=")
    assert encoded not in str(api.record(secret)) + controller.logs
