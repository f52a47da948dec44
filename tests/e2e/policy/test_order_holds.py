"""Promise 3, and the rest of what steps do."""

import pytest

from tests.harness import eventually
from tests.support.policies import SLOW, delete, owned, part, shop, spec, steps_of, untouched

DATABASES, MAPS, ORDERS = owned("Database"), owned(), owned("Order")


def states(api, subject):
    record = api.record(subject)
    return {name: step["state"] for name, step in steps_of(record).items()} if record else {}


def test_a_step_starts_when_the_one_before_it_is_gone_not_accepted(api, controller, witness):
    api.policy(spec(delete("databases", DATABASES), delete("maps")))
    history = witness("Shop", "Database", "ConfigMap")
    subject, slow, later = shop(api), part(api, "db", "Database", finalizers=SLOW), part(api, "map")
    api.delete(subject)

    def names_the_holder():
        steps = steps_of(api.held(subject, "WaitingForObjects"))
        assert steps["databases"]["objects"][0]["note"] == "terminating, held by example.com/slow"
        return steps

    assert eventually(names_the_holder)["maps"]["state"] == "Pending"
    assert untouched(api, later)
    api.drop_finalizer(slow)
    history.wait(subject, "gone")
    history.assert_order(slow, later)
    history.assert_gone_in_order([slow, later], subject)


def test_a_stuck_step_holds_only_its_successors(api, controller):
    api.policy(
        spec(
            delete("last", ORDERS, after=["stuck", "free"]),
            delete("stuck", DATABASES, after=[]),
            delete("free", MAPS, after=[]),
        )
    )
    subject, slow = shop(api), part(api, "db", "Database", finalizers=SLOW)
    free, last = part(api, "map"), part(api, "order", "Order")
    api.delete(subject)
    eventually(
        lambda: states(api, subject) == {"last": "Pending", "stuck": "Running", "free": "Done"}
    )
    assert not api.exists(free)
    assert untouched(api, last)
    api.drop_finalizer(slow)
    api.gone(subject)
    assert not api.exists(last)


def test_when_is_asked_again_until_the_step_finishes(api, controller):
    wanted = "subject.metadata.?annotations.skip.orValue('') != 'yes'"
    api.policy(
        spec(
            delete("never", ORDERS, when="false"),
            delete("databases", DATABASES, when=wanted),
            delete("maps"),
        )
    )
    subject, slow = shop(api), part(api, "db", "Database", finalizers=SLOW)
    spared, later = part(api, "order", "Order"), part(api, "map")
    api.delete(subject)
    api.held(subject, "WaitingForObjects")
    api.annotate(subject, {"skip": "yes"})
    api.gone(subject)
    assert states(api, subject) == {"never": "Skipped", "databases": "Skipped", "maps": "Done"}
    assert api.exists(slow)
    assert untouched(api, spared)
    assert not api.exists(later)


def test_wait_for_ends_when_objects_are_gone_or_satisfy_until(api, controller):
    wait = {"objects": [DATABASES], "until": "object.?spec.drained.orValue(false)"}
    api.policy(spec({"name": "drain", "waitFor": wait}, delete("maps")))
    subject, later = shop(api), part(api, "map")
    drains, goes = part(api, "drains", "Database"), part(api, "goes", "Database")
    api.delete(subject)
    assert steps_of(api.held(subject, "WaitingForObjects"))["drain"]["remaining"] == 2
    drains = api.patch(drains, {"spec": {"drained": True}})
    eventually(lambda: steps_of(api.record(subject))["drain"]["remaining"] == 1)
    assert untouched(api, later, goes)
    api.delete(goes)
    api.gone(subject)
    assert untouched(api, drains)


def test_a_dependent_that_appears_in_mid_teardown_goes_too(api, controller):
    api.policy(spec())
    subject, slow = shop(api), part(api, "slow", finalizers=SLOW)
    api.delete(subject)
    api.terminating(slow)
    api.gone(part(api, "late"))
    api.drop_finalizer(slow)
    api.gone(subject)


def test_a_finished_delete_step_reopens_and_other_steps_stay_finished(api, controller):
    api.policy(
        spec(
            delete("maps"),
            {"name": "orders", "waitFor": {"objects": [ORDERS]}},
            delete("databases", DATABASES),
        )
    )
    subject, slow = shop(api), part(api, "db", "Database", finalizers=SLOW)
    api.delete(subject)
    api.terminating(slow)
    returned, order = part(api, "returned", finalizers=SLOW), part(api, "order", "Order")
    api.drop_finalizer(slow)
    eventually(
        lambda: states(api, subject) == {"maps": "Running", "orders": "Done", "databases": "Done"}
    )
    api.drop_finalizer(returned)
    api.gone(subject)
    assert untouched(api, order)


def test_a_workload_is_gone_only_with_its_pods(api, controller):
    api.policy(spec(delete("jobs", owned("Job", apiVersion="batch/v1"))))
    pod = {"restartPolicy": "Never", "containers": [{"name": "c", "image": "none"}]}
    eventually(lambda: api.exists("ServiceAccount", "default"))
    part(api, "job", "Job", spec={"template": {"metadata": {"finalizers": SLOW}, "spec": pod}})
    subject, (running,) = shop(api), eventually(lambda: api.list("Pod"))
    api.seen_by_collector(running)
    api.delete(subject)
    eventually(
        lambda: "foregroundDeletion" in str(steps_of(api.held(subject, "WaitingForObjects")))
    )
    api.terminating(running)
    api.drop_finalizer(running, *SLOW)
    api.gone(subject)
    assert not api.exists(running)


def test_a_grace_period_cuts_short_a_pod_that_is_already_terminating(api, controller):
    step = {"name": "pods", "delete": {"objects": [owned("Pod")], "gracePeriodSeconds": 0}}
    api.policy(spec(step))
    eventually(lambda: api.exists("ServiceAccount", "default"))
    on_a_dead_node = {"nodeName": "dead", "containers": [{"name": "c", "image": "none"}]}
    subject, pod = shop(api), part(api, "pod", "Pod", spec=on_a_dead_node)
    api.delete(pod, gracePeriodSeconds=3600)
    api.delete(subject)
    api.gone(subject)
    assert not api.exists(pod)


def test_cascade_does_not_change_the_steps_of_a_policy_that_runs_on_orphan(api, controller):
    api.policy(spec(onOrphan="Run"))
    for propagation in ("Orphan", "Foreground"):
        name = propagation.lower()
        subject, target = shop(api, name), part(api, name, of=name)
        api.delete(subject, propagation=propagation)
        api.gone(subject)
        assert not api.exists(target)


def test_a_step_timeout_holds_or_continues_and_records_what_is_left(api, controller):
    api.policy(
        spec(
            delete("databases", DATABASES, timeout="300ms", onTimeout="Continue"),
            delete("maps", timeout="300ms"),
        )
    )
    subject = shop(api)
    left, slow = part(api, "db", "Database", finalizers=SLOW), part(api, "map", finalizers=SLOW)
    api.delete(subject)
    api.terminating(slow)
    assert (
        "step maps: not finished after 300ms" in api.held(subject, "TimedOut")["status"]["message"]
    )
    api.drop_finalizer(slow)
    api.gone(subject)
    record = api.record(subject)
    assert (record["status"]["phase"], record["status"]["reason"]) == ("Done", "TimedOut")
    assert steps_of(record)["databases"]["objects"][0]["name"] == "db"
    assert api.exists(left)
    eventually(lambda: controller.metric("teardown_objects_left_behind_total", policy="test") == 1)


def test_the_whole_timeout_holds_by_default_and_releases_if_told_to(api, controller):
    steps = delete("databases", DATABASES), delete("maps")
    api.policy(spec(*steps, timeout="2s"))
    subject, later = shop(api), part(api, "map")
    part(api, "db", "Database", finalizers=SLOW)
    api.delete(subject)
    assert api.held(subject, "TimedOut")["status"]["phase"] == "Blocked"
    api.policy(spec(*steps, timeout="2s", onTimeout="Release"))
    api.gone(subject)
    message = api.record(subject)["status"]["message"]
    assert f"unfinished steps: databases, maps; left behind: Database {api.namespace}/db" in message
    assert untouched(api, later)


@pytest.mark.parametrize("whole", [True, False], ids=["policy", "step"])
def test_a_timeout_that_passes_while_the_record_is_written_still_fires(
    api, proxy, start_controller, whole
):
    start_controller(kubeconfig=proxy.kubeconfig)
    if whole:
        api.policy(spec(delete("maps"), timeout="3s", onTimeout="Release"))
    else:
        api.policy(spec(delete("maps", timeout="3s", onTimeout="Continue")))
    subject, late = shop(api), part(api, "late", finalizers=SLOW)
    stuck = part(api, "stuck", finalizers=SLOW)
    for each in (late, stuck, subject):
        api.delete(each)
    eventually(lambda: api.record(subject))
    proxy.delay(3, method="PATCH", path="/teardowns", times=1)
    api.drop_finalizer(late)  # The last event: from here on, only the clock can end the wait.
    api.gone(subject)
    assert api.record(subject)["status"]["reason"] == "TimedOut"


def test_a_dependent_that_the_cache_has_not_seen_still_goes_first(
    api, proxy, start_controller, witness
):
    start_controller(kubeconfig=proxy.kubeconfig)
    api.policy(spec())
    history = witness("ConfigMap")
    first, subject, base = shop(api, "first"), shop(api), part(api, "base")
    part(api, "warms-the-cache", of="first")
    api.delete(first)
    api.gone(first)
    with proxy.pause_watches(path="configmaps"):
        needs = {"config.kubernetes.io/depends-on": f"/namespaces/{api.namespace}/ConfigMap/base"}
        top = part(api, "top", annotations=needs)
        api.delete(subject)
        api.gone(subject)
    history.assert_order(top, base)


@pytest.mark.parametrize("watch", ["healthy", "paused"])
def test_an_object_made_just_before_a_steps_last_delete_goes_before_the_next_step(
    api, proxy, start_controller, witness, watch
):
    start_controller(kubeconfig=proxy.kubeconfig)
    api.policy(spec(delete("maps"), delete("databases", DATABASES)))
    history, late = witness("ConfigMap", "Database"), []
    subject, _, database = shop(api), part(api, "early"), part(api, "db", "Database")

    def create_another(_):
        late.append(part(api, "late"))

    if watch == "paused":
        proxy.pause_watches(path="configmaps")
    proxy.before(create_another, method="DELETE", path="configmaps", times=1)
    api.delete(subject)
    api.gone(subject)
    history.assert_order(late, database)


def test_a_reopened_step_ends_in_a_live_read_though_a_later_step_exists(
    api, proxy, start_controller
):
    start_controller(kubeconfig=proxy.kubeconfig)
    api.policy(spec(delete("maps"), delete("databases", DATABASES)))
    subject, slow = shop(api), part(api, "db", "Database", finalizers=SLOW)
    api.delete(subject)
    api.terminating(slow)
    part(api, "returned")
    api.drop_finalizer(slow)
    api.gone(subject)
    *_, last = proxy.seen(path="configmaps", watch=False)
    assert last.method == "GET"


def test_a_reopened_step_gets_its_time_again(api, controller):
    maps = delete("maps", timeout="3s", onTimeout="Continue")
    api.policy(spec(maps, delete("databases", DATABASES, timeout="3s")))
    subject, slow = shop(api), part(api, "db", "Database", finalizers=SLOW)
    api.delete(subject)
    api.held(subject, "TimedOut")  # by now the first step's time is up too
    returned = part(api, "returned")
    api.drop_finalizer(slow)
    api.gone(subject)
    assert not api.exists(returned)


def test_waiting_for_other_policies_is_not_the_steps_time_and_ends_in_a_last_look(api, controller):
    in_use_by = [
        {"apiVersion": "example.com/v1", "kind": "Order", "references": "object.spec.shop"}
    ]
    api.policy(spec(inUseBy=in_use_by, timeout="4s", onTimeout="Release"), name="quick")
    api.policy(spec(delete("databases", DATABASES), inUseBy=in_use_by, timeout="5s"), name="slow")
    subject, slow = shop(api), part(api, "db", "Database", finalizers=SLOW)
    api.delete(subject)
    api.held(subject, "WaitingForPolicies", policy="quick")
    api.held(subject, "TimedOut", policy="slow")
    returned = part(api, "returned")
    api.drop_finalizer(slow)
    api.gone(subject)
    assert not api.exists(returned)
    assert api.record(subject, policy="quick")["status"]["reason"] == "Completed"


def test_no_sync_wave_puts_a_namespace_ahead_of_its_contents(api, controller, witness):
    name = api.new_namespace()
    namespace = api.annotate(api.get("Namespace", name), {"argocd.argoproj.io/sync-wave": "5"})
    inside = api.create("ConfigMap", "inside", namespace=name)
    objects = [
        {"apiVersion": "v1", "kind": "Namespace", "name": name},
        {"apiVersion": "v1", "kind": "ConfigMap", "namespace": name, "name": "inside"},
    ]
    subject = {"apiVersion": "example.com/v1", "kind": "Shop"}
    api.policy({"subject": subject, "steps": [{"name": "all", "delete": {"objects": objects}}]})
    seen = witness("ConfigMap", "Namespace")
    api.delete(api.guarded(api.create("Shop", "a")))
    api.terminating(namespace)
    seen.assert_order(inside, namespace)
