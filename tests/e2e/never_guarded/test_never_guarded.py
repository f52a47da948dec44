"""A subject that goes before the finalizer is added is torn down from its last state."""

import base64
import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest

from tests.e2e.external.server import Server
from tests.e2e.faults.shop import policy
from tests.harness import eventually, finalizers
from tests.harness.client import ApiError

SUBJECTS = 1000
OURS = "teardown.dev/test"


@pytest.fixture
def slow_to_guard(proxy, start_controller):
    """A controller whose finalizer never arrives on a Shop or a Secret."""
    controller = start_controller(kubeconfig=proxy.kubeconfig)
    proxy.fail(503, method="PATCH", path="/(shops|secrets)/")
    return controller


def stock(api, shop, name=None):
    return api.create("Database", name or shop, labels={"shop": shop})


def come_and_go(api, name, kind="Shop", **fields):
    subject = api.create(kind, name, **fields)
    api.delete(subject)
    return subject


def status_when(api, subject, reason):
    def reached():
        status = api.get("Teardown", f"test.{subject['metadata']['uid']}")
        return status and status["status"]["reason"] == reason and status["status"]

    return eventually(reached, f"the record to say {reason}")


def kept(status):
    return {each["name"]: each["note"] for each in status["steps"][0].get("keptObjects", ())}


@contextmanager
def unseen(proxy):
    """The controller learns of all that happens to Shops meanwhile only afterwards."""
    with proxy.pause_watches(path="/shops"):
        yield


@pytest.mark.timeout(900)  # Its waits are longer than the default allows.
def test_a_flood_of_short_lived_subjects_leaks_nothing(api, controller):
    """The policy has no `guardAt`, so no admission policy takes part, whatever the server has."""
    governing = api.policy(policy() | {"delay": "1h"})
    names = [f"shop-{number}" for number in range(SUBJECTS)]
    released = api.guarded(api.create("Shop", "released"))
    stock(api, "released")
    api.delete(released)
    api.held(released, "Delayed")
    api.drop_finalizer(released, OURS)
    status_when(api, released, "Abandoned")
    api.policy(policy())

    def live_briefly(name):
        stock(api, name)
        come_and_go(api, name)

    def be_succeeded(name):
        come_and_go(api, name)
        eventually(lambda: not api.exists("Shop", name))
        api.create("Shop", name)
        stock(api, name)

    succeeded = [f"succeeded-{number}" for number in range(10)]
    with ThreadPoolExecutor(8) as pool:
        for each in (pool.map(live_briefly, names), pool.map(be_succeeded, succeeded)):
            list(each)

    def is_over():
        counts = api.get(governing)["status"]["subjects"]
        return (counts["guarded"], counts["held"]) == (len(succeeded), 0)

    eventually(lambda: not set(names) & set(api.names("Database")), "no leak", timeout=600)
    eventually(is_over, "every teardown to end", timeout=600)
    assert sorted(api.names("Database")) == ["released", *succeeded]
    missed = controller.metric("teardown_missed_total")
    assert controller.metric("teardown_missed_recorded_total") == missed > 0


def test_its_steps_spare_a_successor_and_what_is_younger(api, proxy, slow_to_guard):
    spec = policy()
    spec["steps"][0]["delete"]["ifShared"] = "Delete"
    api.policy(spec)
    with unseen(proxy):
        stock(api, "succeeded")
        succeeded = come_and_go(api, "succeeded")
        api.create("Shop", "succeeded")
        # All of this is likely to happen within one second, so that timestamps cannot tell.
        alone = api.create("Shop", "alone")
        stock(api, "alone", "older")
        edited = stock(api, "alone", "edited")
        api.delete(alone)
        stock(api, "alone", "younger")
        api.annotate(edited, {"written": "after the deletion"})
    assert "shared with Shop" in kept(status_when(api, succeeded, "Completed"))["succeeded"]
    assert kept(status_when(api, alone, "Completed")) == {
        "younger": "it was created after the subject was deleted"
    }
    assert sorted(api.names("Database")) == ["succeeded", "younger"]


def test_any_other_missed_subject_is_only_counted(api, proxy, start_controller):
    controller = start_controller(kubeconfig=proxy.kubeconfig)
    governing = api.policy(policy())
    others = ["before-the-edit", "in-a-gap", "released"]
    for name in (*others, "last"):
        stock(api, name)
    released = api.guarded(api.create("Shop", "released"))
    proxy.fail(503, method="PATCH", path="/shops/")
    api.drop_finalizer(released, OURS)
    api.delete(released)

    in_a_gap = api.create("Shop", "in-a-gap")
    eventually(lambda: proxy.seen(method="PATCH", path="/in-a-gap$"))
    with unseen(proxy):
        api.annotate(in_a_gap, {"unseen": "edit"})
        proxy.clear()
        proxy.expire_watches("/shops")
        eventually(lambda: proxy.seen(method="GET", path="/shops$", watch=True))
    api.delete(in_a_gap)
    eventually(lambda: controller.metric("teardown_missed_total") == 2)

    with unseen(proxy):
        come_and_go(api, "before-the-edit")
        api.patch(governing, {"spec": {"timeout": "1h"}})
        api.until(governing, lambda live: live["status"]["observedGeneration"] == 2)
    api.ready(governing)
    status_when(api, come_and_go(api, "last"), "Completed")
    assert controller.metric("teardown_missed_total") == 4
    assert controller.metric("teardown_missed_recorded_total") == 1
    assert sorted(api.names("Database")) == others


def test_a_safeguard_holds_the_record_through_a_kill(api, slow_to_guard, teardown):
    def run(*words):
        result = teardown(*words, "-n", api.namespace)
        assert result.returncode == 0, result.stderr
        return result.stdout

    def listing(name):
        database = {"apiVersion": "example.com/v1", "kind": "Database", "name": name}
        return {"spec": {"parts": [database | {"namespace": api.namespace}], "unread": "private"}}

    steps = [
        {"name": "parts", "delete": {"objects": [{"inventory": {"entries": "object.spec.parts"}}]}}
    ]
    governing = api.policy(policy() | {"delay": "1h", "steps": steps})
    gone = {}
    for name in ("approved", "released", "released-later"):
        api.create("Database", name)
        gone[name] = come_and_go(api, name, **listing(name))
        assert "`delay` is not over" in status_when(api, gone[name], "NeverGuarded")["message"]
    assert "private" not in str(api.list("Teardown"))
    explained = run("why", "shop", "approved")
    assert "before policy test had guarded it" in explained
    assert "teardown approve shops.example.com approved" in explained
    assert "NeverGuarded (3)" in run("why")

    slow_to_guard.kill()
    assert "will not be run: parts" in run("release", "shop", "released", "--yes")
    slow_to_guard.start()
    status_when(api, gone["released"], "Abandoned")
    api.delete(governing)
    assert "approved NeverGuarded" in run("approve", "shop", "approved")
    status_when(api, gone["approved"], "Completed")
    assert "waiting for 1 teardown" in run("why", "teardownpolicy", "test")
    run("release", "--all", "shops", "--yes")
    status_when(api, gone["released-later"], "Abandoned")
    api.gone(governing)
    assert sorted(api.names("Database")) == ["released", "released-later"]
    assert "does not exist" in teardown("approve", "shop", "approved", "-n", api.namespace).stderr


def test_each_safeguard_applies(api, slow_to_guard, teardown):
    def holds(name, reason, *, propagation=None):
        database, shop = stock(api, name), api.create("Shop", name)
        api.delete(shop, propagation=propagation)
        status_when(api, shop, reason)
        assert api.exists(database)
        approved = teardown("approve", "shop", name, "-n", api.namespace)
        assert approved.returncode == 0, approved.stderr
        status_when(api, shop, "Completed")
        assert not api.exists(database)

    orders = {"apiVersion": "example.com/v1", "kind": "Order", "references": "object.spec.shop"}
    api.policy({"subject": policy()["subject"], "inUseBy": [orders]}, name="use")
    api.policy(policy(), wait=False)
    api.ready(api.get("TeardownPolicy", "test"))
    api.create("Order", "order", spec={"shop": "used"})
    holds("used", "NeverGuarded")
    holds("orphaning", "Orphaned", propagation="Orphan")
    api.policy(policy() | {"limits": {"subjects": {"count": 0, "per": "1h"}}})
    holds("flood", "TooManyDeletions")


def test_a_step_that_cannot_spare_a_successor_waits_for_approval(
    api, proxy, slow_to_guard, teardown
):
    with Server() as server:
        spec = policy()
        spec["steps"].append(
            {"name": "call", "http": {"url": server.url + "/${subject.metadata.name}"}}
        )
        api.policy(spec)
        with unseen(proxy):
            early = come_and_go(api, "early")
            api.create("Shop", "early")
        assert "a successor has its name" in status_when(api, early, "NeverGuarded")["message"]

        slow = api.create("Database", "slow", labels={"shop": "late"}, finalizers=["a.b/c"])
        late = come_and_go(api, "late")
        api.terminating(slow)
        # As after a hold for something else, and then for a successor that has gone since.
        earlier = {"teardown.dev/approved": "NeverGuarded,NeverGuarded:another-uid"}
        api.annotate(api.get("Teardown", f"test.{late['metadata']['uid']}"), earlier)
        with unseen(proxy):
            successor = api.create("Shop", "late")
            api.drop_finalizer(slow)
            status_when(api, late, "NeverGuarded")
        assert not server.seen

        assert teardown("approve", "shop", "late", "-n", api.namespace).returncode == 0
        status_when(api, late, "Completed")
        assert teardown("release", "shop", "early", "--yes", "-n", api.namespace).returncode == 0
        status_when(api, early, "Abandoned")
        assert [each.path for each in server.seen] == ["/late"]
        assert not finalizers(api.get(successor))


def test_no_value_of_a_secret_is_recorded(api, slow_to_guard):
    value = "hunter2-value"
    encoded = base64.b64encode(value.encode()).decode()
    spec = policy()
    spec["subject"] = {
        "apiVersion": "v1",
        "kind": "Secret",
        "labelSelector": {"matchLabels": {"a": "b"}},
    }
    spec["steps"][0]["when"] = "subject.data.key != ''"
    api.policy(spec)
    fields = {"labels": {"a": "b"}, "annotations": {"copy": value}, "data": {"key": encoded}}
    slow = api.create("Database", "slow", labels={"shop": "slow"}, finalizers=["a.b/c"])
    stock(api, "quick")
    status_when(api, come_and_go(api, "quick", "Secret", **fields), "Completed")
    held = come_and_go(api, "slow", "Secret", **fields)
    api.terminating(slow)
    slow_to_guard.kill()
    slow_to_guard.start()
    assert "lacks subject.data.key" in status_when(api, held, "InvalidExpression")["message"]
    assert api.names("Database") == ["slow"]
    shown = json.dumps(api.list("Teardown")) + slow_to_guard.logs
    assert value not in shown
    assert encoded not in shown


def test_a_patch_spares_what_is_younger_and_a_snapshot_has_the_rest(
    api, proxy, start_controller, teardown
):
    start_controller("--snapshot-namespace", api.namespace, kubeconfig=proxy.kubeconfig)
    proxy.fail(503, method="PATCH", path="/shops/")
    gateways = {"apiVersion": "example.com/v1", "kind": "Gateway", "all": True}
    unmark = {"objects": [gateways], "merge": {"spec": {"${subject.metadata.name}": None}}}
    spec = policy() | {"snapshot": {}}
    spec["steps"].insert(0, {"name": "unmark", "patch": unmark})
    api.policy(spec)
    with unseen(proxy):
        older = api.create("Gateway", "older", spec={"shop": "on", "other": "on"})
        stock(api, "shop")
        shop = come_and_go(api, "shop")
        younger = api.create("Gateway", "younger", spec={"shop": "on"})
    assert list(kept(status_when(api, shop, "Completed"))) == ["younger"]
    assert api.get(older)["spec"] == {"other": "on"}
    assert api.get(younger)["spec"] == {"shop": "on"}
    assert not api.names("Database")
    restored = teardown("restore", "--last", "--yes", "--snapshot-namespace", api.namespace)
    assert api.names("Database") == ["shop"], restored.stdout + restored.stderr


def test_one_that_went_with_its_crd_waits_for_approval(api, proxy, slow_to_guard, teardown):
    crd = api.install_crd("Widget")
    spec = policy()
    spec["subject"]["kind"] = "Widget"
    api.policy(spec)
    proxy.fail(503, method="PATCH", path="/widgets/")
    # The server puts off the first watch of a new kind, and this one is about to go.
    eventually(lambda: proxy.watching("/widgets"))
    database, widget = stock(api, "widget"), api.create("Widget", "widget")
    with proxy.hold(method="GET", path="/customresourcedefinitions$", query="widgets"):
        api.delete(crd)
        api.gone(crd)
    status_when(api, widget, "DefinitionDeleted")
    assert api.exists(database)
    api.install_crd("Widget")
    api.ready(api.get("TeardownPolicy", "test"))
    status_when(api, widget, "DefinitionDeleted")
    assert teardown("approve", "widget", "widget", "-n", api.namespace).returncode == 0
    status_when(api, widget, "Completed")


def test_an_approval_lifts_no_risk_that_the_record_does_not_show(
    api, proxy, slow_to_guard, teardown
):
    with Server() as server:
        orders = {"apiVersion": "example.com/v1", "kind": "Order", "references": "object.spec.shop"}
        call = {"name": "call", "http": {"url": server.url}}
        api.policy(policy() | {"steps": [call], "inUseBy": [orders]})
        api.create("Order", "order", spec={"shop": "used"})
        with unseen(proxy):
            used = come_and_go(api, "used")
            api.create("Shop", "used")
        eventually(
            lambda: all(
                words in status_when(api, used, "NeverGuarded")["message"]
                for words in ("a successor has its name", "Order")
            )
        )

        with unseen(proxy):
            orphaning = api.create("Shop", "orphaning")
            api.delete(orphaning, propagation="Orphan")
            api.gone(orphaning)
            api.create("Shop", "orphaning")
        status_when(api, orphaning, "Orphaned")
        assert teardown("approve", "shop", "orphaning", "-n", api.namespace).returncode == 0
        assert "a successor has its name" in status_when(api, orphaning, "NeverGuarded")["message"]
        assert not server.seen


def test_one_that_is_released_or_opts_out_gets_no_step(api, proxy, start_controller, teardown):
    """Another finalizer keeps each of them terminating."""
    start_controller(kubeconfig=proxy.kubeconfig)
    proxy.fail(503, method="PATCH", path="/shops/")
    spec = policy() | {"delay": "1h"}
    spec["subject"]["when"] = (
        "subject.metadata.name != 'never-matched' || has(subject.metadata.deletionTimestamp)"
    )
    api.policy(spec)
    never_matched = come_and_go(api, "never-matched", finalizers=["a.b/c"])
    opted_out = come_and_go(api, "opted-out", finalizers=["a.b/c"])
    released = come_and_go(api, "released", finalizers=["a.b/c", "teardown.dev/other"])
    for each in (opted_out, released):
        status_when(api, each, "NeverGuarded")
    api.annotate(opted_out, {"teardown.dev/orphan": opted_out["metadata"]["uid"]})
    assert teardown("release", "shop", "released", "--yes", "-n", api.namespace).returncode == 0

    def reasons():
        return {r["spec"]["subject"]["name"]: r["status"]["reason"] for r in api.list("Teardown")}

    def have_ended():
        assert reasons() == {"opted-out": "CalledOff", "released": "Abandoned"}
        return True

    eventually(have_ended)
    assert finalizers(api.get(released)) == finalizers(api.get(never_matched)) == ["a.b/c"]


def test_a_deleted_record_is_not_written_again(api, proxy, slow_to_guard):
    spec = policy()
    gateways = {"apiVersion": "example.com/v1", "kind": "Gateway", "all": True}
    spec["steps"].append({"name": "later", "delete": {"objects": [gateways]}})
    governing = api.policy(spec)
    later = api.create("Gateway", "later")
    slow = api.create("Database", "slow", labels={"shop": "shop"}, finalizers=["a.b/c"])
    shop = come_and_go(api, "shop")
    api.terminating(slow)
    api.until(governing, lambda live: live["status"]["subjects"]["held"] == 1)
    with proxy.pause_watches(path="/teardowns"):
        api.delete(api.get("Teardown", f"test.{shop['metadata']['uid']}"))
        api.drop_finalizer(slow)
        eventually(lambda: "has been released" in slow_to_guard.logs or not api.exists(later))
    api.until(governing, lambda live: live["status"]["subjects"]["held"] == 0)
    assert api.exists(later)
    assert not api.list("Teardown")


def test_whoever_may_approve_a_record_cannot_make_it_name_another_subject(api):
    subject = {"apiVersion": "example.com/v1", "kind": "Shop", "name": "mine", "uid": "1"}
    deleted = {"deletedAt": "2030-01-01T00:00:00Z"}
    state = {"object": {"metadata": {"name": "mine"}}, "fields": [["spec"]]}
    guarded = api.create("Teardown", "guarded", spec={"policy": "test", "subject": subject})
    spec = {"policy": "test", "subject": subject | deleted, "lastState": state}
    never_guarded = api.create("Teardown", "never-guarded", spec=spec)
    for record, change in (
        (guarded, {"subject": deleted, "lastState": state}),
        (never_guarded, {"lastState": {"object": {"metadata": {"name": "theirs"}}}}),
        (never_guarded, {"lastState": {"object": {"spec": {"database": "theirs"}}}}),
        (never_guarded, {"policy": "another"}),
        (never_guarded, {"subject": {"uid": "2"}}),
        (never_guarded, {"subject": {"deletedAt": "2040-01-01T00:00:00Z"}}),
    ):
        with pytest.raises(ApiError, match="cannot be changed"):
            api.patch(record, {"spec": change})
    api.patch(never_guarded, {"spec": {"subject": {"apiVersion": "example.com/v2"}}})
