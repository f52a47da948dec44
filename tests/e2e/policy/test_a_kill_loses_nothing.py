"""Promise 5, and the faults of a watch that the whole controller must ride out."""

from datetime import UTC, datetime
from pathlib import Path
from string import Template

import pytest
import yaml

from tests.harness import eventually
from tests.support.policies import PAID, SLOW, delete, owned, part, shop, spec, steps_of, untouched


def test_a_subject_deleted_while_the_controller_is_down(api, controller):
    api.policy(spec())
    subject, target = shop(api), part(api, "map")
    controller.kill()
    api.delete(subject)
    controller.start()
    api.gone(subject)
    assert not api.exists(target)


def test_a_subject_that_opts_out_while_it_is_down_and_is_then_deleted(api, controller):
    api.policy(spec(subject=PAID))
    subject, target = shop(api, labels={"tier": "paid"}), part(api, "map")
    controller.kill()
    api.label(subject, {"tier": None})
    api.delete(subject)
    controller.start()
    api.gone(subject)
    assert untouched(api, target)


@pytest.mark.parametrize(
    "instant",
    [
        {"method": "DELETE", "path": "databases"},
        {"method": "DELETE", "path": "configmaps"},
        {"method": "PATCH", "path": "shops"},
    ],
    ids=["first-step", "second-step", "release"],
)
def test_a_kill_at_any_instant_loses_nothing(api, proxy, start_controller, witness, instant):
    controller = start_controller(kubeconfig=proxy.kubeconfig)
    api.policy(spec(delete("databases", owned("Database")), delete("maps")))
    history = witness("Shop", "Database", "ConfigMap")
    subject, first, second = shop(api), part(api, "db", "Database"), part(api, "map")
    with proxy.hang(**instant) as request:
        api.delete(subject)
        request.wait()
        controller.kill()
    controller.start()
    history.wait(subject, "gone")
    history.assert_gone_in_order(first, second, subject)


def test_finished_waits_and_clocks_survive_a_kill(api, controller):
    wait = {"name": "drain", "waitFor": {"objects": [owned("Order")], "until": "has(object.spec)"}}
    databases = delete("databases", owned("Database"), timeout="1h")
    api.policy(spec(wait, databases, delete("maps", owned(where="subject.spec.maps"))))
    subject, slow = shop(api, spec={"maps": True}), part(api, "db", "Database", finalizers=SLOW)
    order, later = part(api, "order", "Order", spec={"drained": True}), part(api, "map")
    api.delete(subject)
    started = eventually(
        lambda: api.record(subject) and steps_of(api.record(subject))["databases"].get("startedAt")
    )
    assert datetime.fromisoformat(started) <= datetime.now(UTC)
    controller.kill()
    api.patch(order, {"spec": None})
    controller.start()
    api.drop_finalizer(slow)
    api.gone(subject)
    assert steps_of(api.record(subject))["databases"]["startedAt"] == started
    assert api.exists(order)
    assert not api.exists(later)


def test_a_lost_reply_loses_nothing(api, proxy, start_controller):
    start_controller(kubeconfig=proxy.kubeconfig)
    api.policy(spec())
    lost = [
        proxy.lose_reply(method="PATCH", path="shops", times=1),
        proxy.lose_reply(method="DELETE", times=1),
        proxy.lose_reply(method="POST", path="teardowns", times=1),
    ]
    subject, slow = shop(api), part(api, "slow", finalizers=SLOW)
    api.delete(subject)
    api.held(subject, "WaitingForObjects")
    lost.append(proxy.lose_reply(method="PATCH", path="shops", times=1))
    api.drop_finalizer(slow)
    api.gone(subject)
    for rule in lost:
        rule.wait()  # The server shows a write before the proxy gets the reply to lose.
    api.held(subject, "Completed")


@pytest.mark.parametrize("fault", ["cut_watches", "expire_watches", "silence_watches"])
def test_a_broken_watch_misses_nothing(api, proxy, start_controller, fault):
    start_controller("--watch-silence", "2s", kubeconfig=proxy.kubeconfig)
    api.policy(spec())
    subject, slow = shop(api), part(api, "slow", finalizers=SLOW)
    other, target = shop(api, "b"), part(api, "other", of="b")
    api.delete(subject)
    api.held(subject, "WaitingForObjects")
    getattr(proxy, fault)("shops|configmaps")
    api.drop_finalizer(slow)
    api.delete(other)
    api.gone(subject)
    api.gone(other)
    assert not api.exists(target)


def test_an_event_of_over_a_megabyte(api, controller):
    api.policy(spec(delete("maps", owned(where="subject.spec.padding.size() > 1000000"))))
    subject, target = shop(api, spec={"padding": "x" * 1_300_000}), part(api, "map")
    api.delete(subject)
    api.gone(subject)
    assert not api.exists(target)


def test_an_api_server_restart_in_mid_teardown(api, controller):
    api.policy(spec(delete("databases", owned("Database")), delete("maps")))
    subject, slow, later = shop(api), part(api, "db", "Database", finalizers=SLOW), part(api, "map")
    api.delete(subject)
    api.terminating(slow)
    api.plane.restart_apiserver()
    assert untouched(api, later)
    api.drop_finalizer(slow)
    api.gone(subject, timeout=120)
    assert not api.exists(later)


def test_a_target_whose_refusal_was_lifted_is_still_deleted_after_a_kill(
    api, proxy, start_controller
):
    controller = start_controller(kubeconfig=proxy.kubeconfig)
    in_use_by = [{"apiVersion": "example.com/v1", "kind": "Shop", "references": "object.spec.db"}]
    database = {"apiVersion": "example.com/v1", "kind": "Database"}
    api.policy({"subject": database, "inUseBy": in_use_by, "whileInUse": "Deny"}, name="guard")
    api.policy(spec(delete("databases", owned("Database"))))
    subject, target = shop(api, spec={"db": "db"}), part(api, "db", "Database")
    api.until(target, lambda each: "in-use.teardown.dev/guard" in each["metadata"]["labels"])

    def is_requested(_):
        return "teardown.dev/requested" in api.get(target)["metadata"].get("annotations", {})

    with proxy.hang(method="DELETE", where=is_requested) as request:
        api.delete(subject)
        request.wait()
        controller.kill()
    controller.start()
    api.gone(subject)
    api.gone(target)


def test_a_record_in_the_stored_format_resumes(api, controller):
    stored = Template((Path(__file__).parent / "stored_record.yaml").read_text())
    api.policy(spec(*yaml.safe_load(stored.template)["spec"]["steps"]))
    subject, pinned = shop(api, spec={"regions": []}), api.create("Region", "pinned")
    spared = api.create("Order", "no-longer-waited-for")
    controller.kill()
    api.delete(subject)
    api.apply(stored.substitute(uid=subject["metadata"]["uid"], namespace=api.namespace))
    controller.start()
    api.gone(subject)
    assert api.record(subject)["status"]["reason"] == "Completed"
    assert not api.exists(pinned)
    assert untouched(api, spared)
