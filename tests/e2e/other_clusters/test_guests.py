"""Steps in another cluster, with two real control planes."""

import json

import pytest

from tests.harness import eventually
from tests.support.props import (
    CLOUD,
    DATABASE,
    GUEST,
    JOB_SPEC,
    WAIT,
    creation_refusal,
    encoded,
    end_job,
    kubeconfig_secret,
    policy,
    reaches,
    shop,
    steps,
    thawed,
    the_job,
)

EVERY_DATABASE = {"objects": [DATABASE | {"allNamespaces": True, "all": True}]}
EMPTY = {"name": "databases", "cluster": "guest", "delete": EVERY_DATABASE}
FREEZE = {"name": "freeze", "cluster": "guest", "freeze": EVERY_DATABASE}


@pytest.fixture
def guest_proxy(guest_api, start_proxy):
    return start_proxy(guest_api.plane)


def test_every_action_works_in_a_guest_and_leaves_home_alone(api, guest_api, controller, witness):
    there = {"namespace": guest_api.namespace}
    gateway = {"objects": [{"apiVersion": "example.com/v1", "kind": "Gateway", **there}]}
    gateway["objects"][0]["name"] = "shared"
    maps = {"apiVersion": "v1", "kind": "ConfigMap", "allNamespaces": True}
    policy(
        api,
        {"name": "maps", "cluster": "guest", "freeze": {"objects": [maps]}},
        FREEZE,
        {"name": "edit", "cluster": "guest", "patch": gateway | {"merge": {"spec": {"on": False}}}},
        {"name": "idle", "cluster": "guest", "waitFor": gateway | {"until": "has(object.idle)"}},
        EMPTY,
        {"name": "cloud", "cluster": "guest", "job": {"spec": JOB_SPEC, **there}},
        clusters=GUEST,
    )
    subject = shop(api)
    secret = kubeconfig_secret(api, guest_api.plane.kubeconfig)
    at_home = api.create("Database", "a"), api.create("Gateway", "shared", spec={"on": True})
    seen = witness("Database", "Gateway")
    database = guest_api.create("Database", "a")
    shared = guest_api.create("Gateway", "shared", spec={"on": True})
    api.delete(subject)

    guest_api.until(shared, lambda each: each["spec"] == {"on": False})
    assert creation_refusal(guest_api, "Database")
    assert creation_refusal(guest_api, "ConfigMap")
    assert not creation_refusal(api, "Database")
    assert guest_api.exists(database)
    guest_api.patch(shared, {"idle": True})
    job = the_job(guest_api)
    assert not guest_api.exists(database)
    end_job(guest_api, job)
    api.gone(subject)
    assert guest_api.get(job)["spec"]["ttlSecondsAfterFinished"] == 24 * 3600
    thawed(guest_api, "Database")
    seen.assert_untouched(*at_home)
    assert api.exists(secret)
    assert not api.list("Job")


def test_a_freeze_in_a_guest_is_lifted_though_the_secret_went_with_the_subject(
    api, guest_api, controller
):
    policy(api, FREEZE, clusters=GUEST)
    subject = shop(api, finalizers=[CLOUD])
    secret = kubeconfig_secret(api, guest_api.plane.kubeconfig)
    api.delete(subject)
    api.unguarded(subject)
    api.delete(secret)
    assert creation_refusal(guest_api, "Database")
    api.drop_finalizer(subject)
    thawed(guest_api, "Database")


def test_a_guest_has_no_default_namespace(api, guest_api, controller):
    namespace = guest_api.new_namespace(api.namespace)
    namesake = guest_api.create("Database", "a", namespace=namespace)
    kubeconfig_secret(api, guest_api.plane.kubeconfig)
    step = EMPTY | {"delete": {"objects": [DATABASE | {"all": True}]}}
    policy(api, step, clusters=GUEST)
    subject = shop(api)
    api.delete(subject)
    assert "no default namespace" in api.held(subject, "InvalidSteps")["status"]["message"]
    assert guest_api.exists(namesake)


def test_a_kubeconfig_that_reaches_outside_itself_is_refused_unread(
    api, guest_api, guest_proxy, controller, tmp_path
):
    token, ran = guest_api.plane.token, tmp_path / "ran"
    (tmp_path / "token").write_text(token)
    plugin = {"apiVersion": "client.authentication.k8s.io/v1", "command": "touch"}
    cases = {
        "exec": ("user", plugin | {"args": [str(ran)]}),
        "auth-provider": ("user", {"name": "oidc", "config": {"id-token": token}}),
        "tokenFile": ("user", str(tmp_path / "token")),
        "certificate-authority": ("cluster", str(guest_api.plane.ca_file)),
        "proxy-url": ("cluster", guest_proxy.server),
    }
    policy(api, EMPTY, clusters=GUEST)
    subjects = {}
    for field, (section, value) in cases.items():
        config = json.loads(guest_proxy.kubeconfig.read_text())
        config[f"{section}s"][0][section][field] = value
        kubeconfig_secret(api, json.dumps(config).encode(), f"{field.lower()}-kubeconfig")
        subjects[field] = shop(api, field.lower())
    kubeconfig_secret(api, f"{{[{token}".encode(), "garbage-kubeconfig")
    subjects["is refused"] = shop(api, "garbage")
    for subject in subjects.values():
        api.delete(subject)
    for words, subject in subjects.items():
        message = api.held(subject, "Unreachable")["status"]["message"]
        assert words in message.partition("-kubeconfig")[2]
    assert not ran.exists()
    assert not guest_proxy.requests
    assert token not in json.dumps([api.list("Teardown"), api.list("Event"), controller.logs])


def test_a_missing_secret_holds_and_each_new_kubeconfig_is_taken_up(
    api, guest_api, guest_proxy, controller
):
    policy(api, EMPTY, clusters=GUEST)
    subject, database = shop(api), guest_api.create("Database", "a", finalizers=[CLOUD])
    api.delete(subject)
    message = api.held(subject, "Unreachable")["status"]["message"]
    assert f"Secret {api.namespace}/shop-kubeconfig" in message

    secret = kubeconfig_secret(api, guest_proxy.kubeconfig_for("expired"))
    eventually(lambda: "Unauthorized" in api.record(subject)["status"]["message"])
    # The next rotation comes while a request on the old connection is still unanswered.
    hang = guest_proxy.hang(method="DELETE")
    api.patch(secret, {"data": {"kubeconfig": encoded(guest_proxy.kubeconfig)}})
    hang.wait()
    api.patch(secret, {"data": {"kubeconfig": encoded(guest_api.plane.kubeconfig)}})
    guest_proxy.refuse()
    guest_api.terminating(database)
    guest_api.drop_finalizer(database)
    api.gone(subject)


def test_a_guest_that_dies_midway_holds_until_it_is_back(api, guest_api, controller):
    policy(api, EMPTY, clusters=GUEST)
    subject, database = shop(api), guest_api.create("Database", "a", finalizers=[CLOUD])
    kubeconfig_secret(api, guest_api.plane.kubeconfig)
    api.delete(subject)
    guest_api.terminating(database)
    guest_api.plane.stop_apiserver()
    record = api.held(subject, "Unreachable")
    assert f"Secret {api.namespace}/shop-kubeconfig" in record["status"]["message"]
    assert "127.0.0.1" not in record["status"]["message"], "the address is the Secret's too"

    guest_api.plane.start_apiserver()
    assert api.exists(subject)
    guest_api.drop_finalizer(database)
    api.gone(subject)


def test_guests_that_never_answer_hold_their_own_subjects_and_no_other(
    api, guest_api, guest_proxy, start_controller
):
    controller = start_controller("--workers", 1)
    policy(api, FREEZE, EMPTY, clusters=GUEST)
    guest_proxy.blackhole()
    stuck = [shop(api, f"stuck-{number}") for number in range(3)]
    for number, subject in enumerate(stuck):
        kubeconfig_secret(api, guest_proxy.kubeconfig, f"stuck-{number}-kubeconfig")
        api.delete(subject)
    healthy, database = shop(api), guest_api.create("Database", "a")
    kubeconfig_secret(api, guest_api.plane.kubeconfig)
    api.delete(healthy)
    api.gone(healthy)
    assert not guest_api.exists(database)
    for subject in stuck:
        assert "did not answer" in api.held(subject, "Unreachable")["status"]["message"]
    assert controller.stop() == 0
    assert "Unclosed" not in controller.logs


def test_a_timeout_fires_with_no_event_to_wake_it_across_a_restart(api, controller):
    policy(api, EMPTY, clusters=GUEST, timeout="8s", onTimeout="Release")
    subject = shop(api)
    api.delete(subject)
    # With no Secret nothing is retried, so only the clock can end this.
    started = api.held(subject, "Unreachable")["status"]["startedAt"]
    controller.restart()
    api.gone(subject)
    record = api.held(subject, "TimedOut")
    assert record["status"]["startedAt"] == started
    assert steps(record)["databases"]["reason"] == "Unreachable"


def test_a_guest_is_watched_only_during_its_teardown(
    api, guest_api, guest_proxy, proxy, start_controller
):
    start_controller(kubeconfig=proxy.kubeconfig)
    pods = {"objects": [{"apiVersion": "v1", "kind": "Pod", "allNamespaces": True, "all": True}]}
    policy(api, EMPTY | {"delete": pods}, WAIT, clusters=GUEST)
    kubeconfig_secret(api, guest_proxy.kubeconfig)
    subject, order = shop(api), api.create("Order", "open")
    assert not guest_proxy.requests
    api.delete(subject)
    reaches(api, subject, databases="Done")
    eventually(lambda: guest_proxy.watching("/pods") and proxy.watching("/secrets"))

    api.delete(order)
    api.gone(subject)
    # Well within the minute for which a cache at home lingers.
    eventually(lambda: not guest_proxy.watching() and not proxy.watching("/secrets"), timeout=15)
    assert not proxy.seen(path="/pods")


def test_shutting_down_while_a_freeze_is_being_lifted_is_clean_and_loses_nothing(
    api, guest_api, guest_proxy, controller
):
    policy(api, FREEZE, clusters=GUEST)
    kubeconfig_secret(api, guest_proxy.kubeconfig)
    subject, hang = shop(api), guest_proxy.hang(method="DELETE")
    api.delete(subject)
    hang.wait()
    assert controller.stop() == 0
    hang.remove()
    controller.start()
    thawed(guest_api, "Database")


def test_a_freeze_in_a_guest_without_admission_policies_names_the_cause(
    api, guest_api, guest_proxy, controller
):
    guest_proxy.fail(404, path="/admissionregistration.k8s.io/v1/validatingadmissionpolic")
    policy(api, FREEZE, EMPTY, clusters=GUEST)
    subject, database = shop(api), guest_api.create("Database", "a")
    kubeconfig_secret(api, guest_proxy.kubeconfig)
    api.delete(subject)

    status = api.held(subject, "UnknownKind")["status"]
    assert "needs Kubernetes 1.30 or later, and cluster guest does not serve" in status["message"]
    assert "freezes" not in status
    assert guest_api.exists(database)
