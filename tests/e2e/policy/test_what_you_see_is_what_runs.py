"""Promise 10: a teardown follows its policy as it is now, whenever that was edited."""

import pytest

from tests.harness import ALL, eventually, finalizers
from tests.support.policies import SLOW, delete, owned, part, shop, spec, steps_of, untouched
from tests.support.props import JOB_SPEC, creation_refusal, end_job, reaches, thawed, the_job

TOO_WIDE = owned(labelSelector={"matchExpressions": [{"key": "shop", "operator": "Exists"}]})
DATABASES = delete("databases", owned("Database"))
APPROVED = "teardown.dev/approved"


def job(word):
    spec = {"template": {"metadata": {"labels": {"word": word}}, **JOB_SPEC["template"]}}
    return {"name": "backup", "job": {"spec": spec}}


@pytest.fixture(params=["running", "down"])
def edit(request, api, controller):
    """Edits the policy, either under the controller's eyes or while it is down."""

    def apply(new_spec):
        if request.param == "down":
            controller.kill()
        policy = api.policy(new_spec, wait=False)
        if request.param == "down":
            controller.start()
        api.ready(policy)

    return apply


def test_narrowing_a_selector_and_raising_the_limit_deletes_only_the_new_selection(api, edit):
    api.policy(spec(delete("maps", TOO_WIDE), limits={"objects": 1}))
    subject, own, others = shop(api), part(api, "own"), part(api, "others", of="b")
    api.delete(subject)
    api.held(subject, "LimitExceeded")
    edit(spec(delete("maps"), limits={"objects": 10}))
    api.gone(subject)
    assert not api.exists(own)
    assert untouched(api, others)
    (step,) = api.record(subject)["spec"]["steps"]
    assert step["delete"]["objects"] == [owned()]


def test_a_later_step_that_is_narrowed_during_a_pause(api, controller):
    api.policy(spec(DATABASES, delete("maps", TOO_WIDE)))
    subject, slow = shop(api), part(api, "db", "Database", finalizers=SLOW)
    own, others = part(api, "own"), part(api, "others", of="b")
    api.delete(subject)
    api.held(subject, "WaitingForObjects")
    api.policy(spec(DATABASES, delete("maps", TOO_WIDE), paused=True))
    api.held(subject, "Paused")
    api.drop_finalizer(slow)
    api.policy(spec(DATABASES, delete("maps"), paused=True))
    api.policy(spec(DATABASES, delete("maps")))
    api.gone(subject)
    assert not api.exists(own)
    assert untouched(api, others)


def test_a_corrected_job_runs_before_the_step_that_deletes_the_data(api, edit):
    api.policy(spec(job("wrong"), delete("maps", owned(where="object.data.tpyo == 'x'"))))
    subject, data = shop(api), part(api, "data", data={"typo": "x"})
    api.delete(subject)
    end_job(api, first := the_job(api))
    api.held(subject, "InvalidExpression")
    edit(spec(job("right"), delete("maps", owned(where="object.data.typo == 'x'"))))
    second = the_job(api, other_than=first)
    assert second["spec"]["template"]["metadata"]["labels"]["word"] == "right"
    assert untouched(api, data)
    end_job(api, second)
    api.gone(subject)
    assert not api.exists(data)


def test_a_finished_step_stays_finished_once_a_later_step_has_touched_something(api, edit):
    api.policy(spec(job("old"), DATABASES))
    subject, slow = shop(api), part(api, "db", "Database", finalizers=SLOW)
    api.delete(subject)
    end_job(api, the_job(api))
    api.terminating(slow)
    edit(spec(job("new"), DATABASES))
    api.drop_finalizer(slow)
    api.gone(subject)
    assert len(api.list("Job", ALL)) == 1
    assert "It is not run again" in steps_of(api.record(subject))["backup"]["message"]


def test_a_superseded_job_ends_before_a_later_step_starts(api, controller, witness):
    history = witness("Job", "ConfigMap")
    api.policy(spec(job("old"), delete("maps")))
    subject, data = shop(api), part(api, "data")
    api.delete(subject)
    old = the_job(api)
    api.policy(spec(delete("maps")))
    api.gone(subject)
    history.assert_order(old, data)


def test_a_removed_freeze_is_lifted_and_a_removed_step_never_runs(api, controller):
    freeze = {"name": "freeze", "freeze": {"objects": [owned("Order")]}}
    new_order = {"metadata": {"labels": {"shop": "a"}}}
    api.policy(spec(freeze, DATABASES, delete("maps")))
    subject, slow = shop(api), part(api, "db", "Database", finalizers=SLOW)
    dropped, added = part(api, "map"), part(api, "gateway", "Gateway")
    api.delete(subject)
    reaches(api, subject, freeze="Done", databases="Running")
    assert creation_refusal(api, "Order", **new_order)
    api.policy(spec(DATABASES, delete("gateways", owned("Gateway"))))
    thawed(api, "Order", **new_order)
    api.drop_finalizer(slow)
    api.gone(subject)
    assert not api.exists(added)
    assert untouched(api, dropped)


@pytest.mark.parametrize("by_hand", [False, True], ids=["command", "annotation"])
def test_an_approval_does_not_cover_the_successor_of_a_step(api, controller, teardown, by_hand):
    api.policy(spec(delete("maps"), limits={"objects": 0}))
    subject, slow = shop(api), part(api, "slow", finalizers=SLOW)
    others = part(api, "others", of="b")
    api.delete(subject)

    def approve():
        record = api.held(subject, "LimitExceeded")
        if by_hand:
            api.annotate(record, {APPROVED: "LimitExceeded"})
        else:
            assert teardown("approve", "shop", "a", "-n", api.namespace).returncode == 0

    approve()
    api.terminating(slow)
    api.held(subject, "WaitingForObjects")
    api.policy(spec(delete("maps", TOO_WIDE), limits={"objects": 0}))
    api.held(subject, "LimitExceeded")
    assert untouched(api, others)
    approve()
    api.gone(others)


def test_an_audit_does_not_count_as_the_step(api, proxy, start_controller):
    start_controller(kubeconfig=proxy.kubeconfig)
    api.policy(spec(mode="Audit"))
    subject, target = shop(api), part(api, "map")
    with proxy.fail(500, method="PATCH", path="/shops/") as release:
        api.delete(subject)
        release.wait()
        eventually(lambda: steps_of(api.record(subject))["maps"]["state"] == "Audited")
        assert finalizers(api.get(subject))
        api.policy(spec())
        api.gone(target)
    api.gone(subject)
    api.held(subject, "Completed")
