"""A held subject notices whatever ends its wait."""

from controller.api.record import Record, RecordSpec, RecordStatus, SubjectRef
from controller.engine.actions import ACTIONS
from controller.policy import stored_progress
from controller.policy.outcome import waiting
from controller.policy.policy import Policy
from tests.e2e.safety.shops import ORDERS, delete, labelled, spec
from tests.harness import eventually

STUCK = "example.com/stuck"
CASES = "freed", "used", "released", "unrecorded", "edited"


def test_a_held_subject_notices_whatever_ends_its_wait(api, start_controller):
    controller = start_controller()
    steps = delete(), delete("secrets", labelled("Secret"))
    api.policy(spec(*steps, inUseBy=ORDERS))

    def stuck(name):
        marks = {"labels": {"shop": name}}
        api.create("ConfigMap", name, finalizers=[STUCK], **marks)
        api.create("Secret", name, **marks)
        return api.guarded(api.create("Shop", name))

    shops = {name: stuck(name) for name in CASES}
    order = api.create("Order", "open", spec={"shop": "used"})
    for shop in shops.values():
        api.delete(shop)
    for name, shop in shops.items():
        api.held(shop, "IsBeingUsed" if name == "used" else "WaitingForObjects")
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


def test_a_crowd_in_one_namespace_does_not_keep_another_waiting_for_their_cache(
    api, proxy, start_controller
):
    start_controller(kubeconfig=proxy.kubeconfig)
    api.policy(spec(delete()))
    crowded = api.new_namespace()
    crowd = api.create_many("Shop", [f"shop-{n}" for n in range(12)], namespace=crowded)
    crowd = [api.guarded(each) for each in crowd]
    shop = api.guarded(api.create("Shop", "alone"))
    api.create("ConfigMap", "alone", labels={"shop": "alone"})

    with proxy.hold(path=f"^/api/v1(/namespaces/{crowded})?/configmaps$") as slow_lists:
        for each in crowd:
            api.delete(each)
        slow_lists.wait()
        api.delete(shop)
        api.gone(shop)
        assert not api.exists("ConfigMap", "alone")
        assert len(api.names("Shop", crowded)) == len(crowd)
    eventually(lambda: not api.names("Shop", crowded))


def test_a_crowd_does_not_keep_another_namespace_waiting_for_its_search_for_kept_objects(
    api, proxy, start_controller
):
    def with_config_map(name, namespace, **fields):
        api.create("ConfigMap", name, namespace=namespace, labels={"shop": name}, **fields)
        return api.create("Shop", name, namespace=namespace)

    start_controller(kubeconfig=proxy.kubeconfig)
    api.policy(spec(delete()))
    crowded = api.new_namespace()
    crowd = [with_config_map(f"shop-{n}", crowded, finalizers=[STUCK]) for n in range(64)]
    late = api.guarded(with_config_map("late", crowded))
    alone = api.guarded(with_config_map("alone", api.namespace))
    for each in crowd:
        api.delete(api.guarded(each))
    for each in crowd:
        api.held(each, "WaitingForObjects")

    with proxy.hold(path=f"^/api/v1/namespaces/{crowded}/secrets$") as slow_list:
        api.delete(late)
        slow_list.wait()
        api.delete(alone)
        api.gone(alone)
        assert api.exists(late)
    api.gone(late)


def test_a_late_step_still_says_what_it_waits_for_when_it_is_restored():
    document = {"metadata": {"name": "test"}, "spec": spec(delete(timeout="1m"))}
    policy = Policy.parse(document, ACTIONS)
    progress = stored_progress.restore(None, policy)
    progress.start(1000)
    progress.report("maps", waiting("waiting for ConfigMap a: b to go", remaining=1), 1)
    steps = stored_progress.step_statuses(progress, 2000)
    assert steps[0].reason == "TimedOut"

    record = Record(
        RecordSpec("test", SubjectRef("v1", "Shop", "a", "uid")),
        RecordStatus("Blocked", "TimedOut", steps=steps),
    )
    assert stored_progress.step_statuses(stored_progress.restore(record, policy), 2000) == steps
