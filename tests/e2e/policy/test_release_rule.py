"""The release rule against a server. tests/unit/policy/test_decision.py explores it without one."""

from tests.e2e.safety.shops import ORDERS
from tests.harness import eventually, finalizers
from tests.support.policies import SLOW, delete, owned, part, shop, spec
from tests.support.props import request

DATABASES = delete("databases", owned("Database"))


def test_every_step_that_can_run_is_tried_before_a_timeout_releases(api, controller):
    api.policy(spec(DATABASES, delete("maps"), timeout="1h", onTimeout="Release"))
    subject, slow = shop(api), part(api, "db", "Database", finalizers=SLOW)
    later = part(api, "map")
    api.delete(subject)
    record = api.until(
        api.held(subject, "WaitingForObjects"), lambda r: SLOW[0] in str(r["status"])
    )
    controller.kill()
    api.drop_finalizer(slow)
    long_ago = "2020-01-01T00:00:00.000Z"  # The timeout passes while the controller is down.
    api.patch(record, {"status": {"startedAt": long_ago}})
    controller.start()
    api.gone(subject)
    assert not api.exists(later)
    assert api.held(subject, "Completed")["status"]["startedAt"].startswith("2020-")


def test_a_before_delete_policy_added_while_the_controller_is_down_runs_too(
    api, controller, witness
):
    history = witness("Shop", "Database", "ConfigMap")
    api.policy(spec(delete("maps"), trigger="BeforeDelete"), "first")
    subject, first, second = shop(api), part(api, "map"), part(api, "db", "Database")
    controller.kill()
    api.policy(spec(DATABASES, trigger="BeforeDelete"), "second", wait=False)
    request(api, subject)
    controller.start()
    api.gone(subject)
    history.assert_order([first, second], subject)


def test_referrers_are_read_again_before_a_requested_subject_is_deleted(
    api, proxy, start_controller
):
    start_controller(kubeconfig=proxy.kubeconfig)
    api.policy(spec(DATABASES, trigger="BeforeDelete"), "steps")
    api.policy(spec(inUseBy=ORDERS) | {"steps": []}, "use")
    subject, slow = shop(api), part(api, "db", "Database", finalizers=SLOW)
    api.guarded(subject, policy="use")
    request(api, subject)
    api.terminating(slow)
    with proxy.pause_watches(path="/orders$"):
        unseen = api.create("Order", "late", spec={"shop": "a"})
        api.drop_finalizer(slow)
        api.held(subject, "IsBeingUsed")
        assert "deletionTimestamp" not in api.get(subject)["metadata"]
    api.delete(unseen)
    api.gone(subject)


def test_a_subject_whose_namespace_was_finalized_by_force(api, controller, teardown):
    wait = {"name": "regions", "waitFor": {"objects": [owned("Region")]}}
    api.policy(spec(wait))
    name = api.new_namespace()
    subject, region = shop(api, namespace=name), part(api, "region", "Region")
    api.delete("Namespace", name)
    api.held(subject, "WaitingForObjects")

    def finalize():
        if not (namespace := api.get("Namespace", name)):
            return True
        del namespace["metadata"]["resourceVersion"]
        api.request("PUT", f"{api.path(namespace)}/finalize", namespace | {"spec": {}})
        return False

    eventually(finalize)
    api.delete(region)
    advice = f"kubectl create namespace {name}"
    assert advice in api.held(subject, "Rejected")["status"]["message"]
    refused = teardown("release", "shop", "a", "-n", name, "--yes")
    assert refused.returncode == 1
    assert advice in refused.stderr
    assert finalizers(api.get(subject))

    api.new_namespace(name)
    api.gone(subject)
    api.held(subject, "Completed")
