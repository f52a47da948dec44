"""A record says what is true, even after a write whose sender never learnt what became of it."""

import pytest

from tests.e2e.faults.shop import open_shop, policy
from tests.harness import eventually

SLOW = "example.com/slow"
RECORD_PATCH = {"method": "PATCH", "path": "/teardowns/"}
RECORD_CREATE = {"method": "POST", "path": "/teardowns"}


def held_shop(api):
    api.policy(policy())
    shop, database = open_shop(api)
    api.patch(database, {"metadata": {"finalizers": [SLOW]}})
    api.delete(shop)
    api.held(shop, "WaitingForObjects")
    return shop, database


def test_a_write_that_arrives_late_does_not_replace_the_ending(api, proxy, start_controller):
    controller = start_controller(kubeconfig=proxy.kubeconfig)
    shop, database = held_shop(api)

    with proxy.hold(**RECORD_PATCH, times=1) as held:
        api.policy(policy() | {"paused": True}, wait=False)
        late = held.wait()
        controller.kill()
        api.policy(policy(), wait=False)
        api.drop_finalizer(database, SLOW)
        controller.start()
        api.gone(shop)
        ended = api.held(shop, "Completed")
        controller.stop()
    eventually(lambda: late.status, "the answer to the late write")

    assert api.record(shop)["status"] == ended["status"]


def test_a_write_whose_answer_was_lost_is_undone_when_the_state_changes_back(
    api, proxy, start_controller
):
    start_controller(kubeconfig=proxy.kubeconfig)
    shop, _ = held_shop(api)

    def names_the_latecomer():
        return "latecomer" in api.record(shop)["status"]["message"]

    with proxy.lose_reply(**RECORD_PATCH, where=lambda request: b"latecomer" in request.body):
        latecomer = api.create("Database", "latecomer", labels={"shop": "shop"}, finalizers=[SLOW])
        eventually(names_the_latecomer)
        api.drop_finalizer(latecomer, SLOW)
        eventually(lambda: not names_the_latecomer(), "the record to forget what has gone")


def test_a_record_whose_creation_went_unanswered_gets_the_true_ending(api, proxy, start_controller):
    start_controller(kubeconfig=proxy.kubeconfig)
    api.policy(policy())
    shop, database = open_shop(api)
    api.patch(database, {"metadata": {"finalizers": [SLOW]}})

    with proxy.lose_reply(**RECORD_CREATE, where=lambda request: b"Completed" not in request.body):
        api.delete(shop)
        api.held(shop, "WaitingForObjects")
        api.drop_finalizer(database, SLOW)
        api.gone(shop)

    eventually(lambda: api.record(shop)["status"]["phase"] == "Done", "the record to end")
    assert api.record(shop)["status"]["reason"] == "Completed"


@pytest.mark.parametrize(
    ("code", "message"),
    [(403, "forbidden"), (500, 'Internal error occurred: failed calling webhook "a.example.com"')],
)
def test_a_teardown_that_needs_no_record_ends_although_records_are_refused(
    api, proxy, start_controller, code, message
):
    start_controller(kubeconfig=proxy.kubeconfig)
    api.policy(policy())
    shop, database = open_shop(api)
    api.patch(database, {"metadata": {"finalizers": [SLOW]}})

    with proxy.fail(code, message=message, **RECORD_CREATE) as refusal:
        api.delete(shop)
        refusal.wait()
        api.drop_finalizer(database, SLOW)
        api.gone(shop)

    assert not api.record(shop)
