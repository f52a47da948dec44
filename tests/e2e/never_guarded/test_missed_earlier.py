"""A controller that starts finds in the server's history the subjects that came and went."""

import pytest

from tests.e2e.never_guarded.test_never_guarded import (
    OURS,
    come_and_go,
    kept,
    policy,
    status_when,
    stock,
)
from tests.harness import condition, eventually

pytestmark = pytest.mark.server


def test_only_a_subject_whose_whole_life_is_proven_is_torn_down(api, proxy, start_controller):
    come_and_go(api, "before-the-policy")
    controller = start_controller("--log-level=debug", kubeconfig=proxy.kubeconfig)
    governing = api.policy(policy())
    released = api.guarded(api.create("Shop", "released"))
    with proxy.fail(503, method="PATCH", path="/shops/"):
        torn_down = come_and_go(api, "torn-down")
        status_when(api, torn_down, "Completed")
        api.delete("Teardown", f"test.{torn_down['metadata']['uid']}")
        # A refused finalizer can make it unready for a moment, and only a ready one tears down.
        api.until(
            governing,
            lambda live: (
                condition(live)["status"] == "True" and live["status"]["subjects"]["guarded"] == 1
            ),
        )
        controller.kill()

    spared = ["before-the-policy", "released", "torn-down"]
    for name in (*spared, "missed"):
        stock(api, name)
    api.drop_finalizer(released, OURS)
    api.delete(released)
    missed = come_and_go(api, "missed")
    stock(api, "missed", "younger")
    controller.start()

    assert list(kept(status_when(api, missed, "Completed"))) == ["younger"]
    eventually(lambda: controller.entries(event="looked for missed subjects"))
    assert sorted(api.names("Database")) == [*spared, "younger"]
    assert controller.metric("teardown_missed_total") == 2
    assert controller.metric("teardown_missed_recorded_total") == 1

    # Under a generation that no controller has put in force, nothing is proven.
    controller.kill()
    api.patch(governing, {"spec": {"timeout": "1h"}})
    stock(api, "after-an-edit")
    come_and_go(api, "after-an-edit")
    controller.start()
    api.until(governing, lambda live: live["status"]["observedGeneration"] == 2)
    controller.restart()
    eventually(lambda: len(controller.entries(event="looked for missed subjects")) == 2)
    assert controller.metric("teardown_missed_total") == 0
    assert api.exists("Database", "after-an-edit")


def test_a_policy_that_was_not_ready_counts_what_came_and_went(api, controller):
    governing = api.policy(policy())
    controller.kill()
    unready = condition(api.get(governing)) | {"status": "False", "reason": "Rejected"}
    api.patch_status(governing, {"conditions": [unready]})
    stock(api, "missed")
    come_and_go(api, "missed")

    controller.start()

    eventually(lambda: controller.metric("teardown_missed_total") == 1)
    assert controller.metric("teardown_missed_recorded_total") == 0
    assert api.exists("Database", "missed")
