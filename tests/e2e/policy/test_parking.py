"""A subject that has been parked to save memory still notices whatever ends its wait."""

from controller.api.record import Record, RecordSpec, RecordStatus, SubjectRef
from controller.engine.actions import ACTIONS
from controller.policy import stored_progress
from controller.policy.outcome import waiting
from controller.policy.policy import Policy
from controller.policy.progress import Progress
from tests.e2e.safety.shops import ORDERS, delete, labelled, spec
from tests.harness import eventually

STUCK = "example.com/stuck"
CASES = "freed", "used", "released", "unrecorded", "edited"
WAITING_WITH_ONE_WORKER = 32


def test_a_parked_subject_goes_on_as_if_it_had_not_been(api, start_controller):
    controller = start_controller("--workers", 1, "--log-level", "debug")
    steps = delete(), delete("secrets", labelled("Secret"))
    api.policy(spec(*steps, inUseBy=ORDERS))

    def stuck(name):
        marks = {"labels": {"shop": name}}
        api.create("ConfigMap", name, finalizers=[STUCK], **marks)
        api.create("Secret", name, **marks)
        return api.guarded(api.create("Shop", name))

    def parked():
        return {e["subject"].rpartition("/")[2] for e in controller.entries(event="subject parked")}

    # Its first step runs a second time. No record says so, so it has to stay open.
    returned = api.guarded(api.create("Shop", "returned"))
    marks = {"labels": {"shop": "returned"}, "finalizers": [STUCK]}
    secret = api.create("Secret", "returned", **marks)
    api.delete(returned)
    api.terminating(secret)
    api.create("ConfigMap", "returned", **marks)
    api.drop_finalizer(secret, STUCK)
    eventually(lambda: "step maps" in api.held(returned, "WaitingForObjects")["status"]["message"])

    shops = {name: stuck(name) for name in CASES}
    order = api.create("Order", "open", spec={"shop": "used"})
    for shop in shops.values():
        api.delete(shop)
    for name, shop in shops.items():
        api.held(shop, "IsBeingUsed" if name == "used" else "WaitingForObjects")
    for number in range(WAITING_WITH_ONE_WORKER):
        api.delete(stuck(f"later-{number}"))
    eventually(lambda: parked() >= set(CASES))
    assert "returned" not in parked()
    assert controller.metric("teardown_oldest_held_seconds", reason="IsBeingUsed") > 0

    api.drop_finalizer(api.get("ConfigMap", "freed"), STUCK)
    api.gone(shops["freed"])
    assert not api.exists("Secret", "freed")

    api.delete(order)
    api.terminating("ConfigMap", "used")

    api.drop_finalizer(shops["released"], "teardown.dev/test")
    eventually(lambda: api.record(shops["released"])["status"]["reason"] == "Abandoned")
    assert api.exists("Secret", "released")

    record = api.record(shops["unrecorded"])
    api.delete(record)
    again = eventually(lambda: api.record(shops["unrecorded"]))
    assert again["metadata"]["uid"] != record["metadata"]["uid"]
    assert again["status"]["startedAt"] == record["status"]["startedAt"]

    api.policy(spec(steps[1], inUseBy=ORDERS))
    api.gone(shops["edited"])
    assert not api.exists("Secret", "edited")


def test_a_late_step_still_says_what_it_waits_for_when_it_is_restored():
    document = {"metadata": {"name": "test"}, "spec": spec(delete(timeout="1m"))}
    policy = Policy.parse(document, ACTIONS)
    progress = Progress.new(policy)
    progress.start(1000)
    progress.report("maps", waiting("waiting for ConfigMap a: b to go", remaining=1), 1)
    steps = stored_progress.step_statuses(progress, 2000)
    assert steps[0].reason == "TimedOut"

    record = Record(
        RecordSpec("test", SubjectRef("v1", "Shop", "a", "uid")),
        RecordStatus("Blocked", "TimedOut", steps=steps),
    )
    assert stored_progress.step_statuses(stored_progress.restore(record, policy), 2000) == steps
