"""Who is guarded, and promise 6: other parties' finalizers and edits are never disturbed."""

from itertools import count

from tests.harness import condition, eventually, finalizers
from tests.support.policies import PAID, SLOW, caught_up, delete, owned, part, shop, spec, untouched


def test_the_finalizer_follows_the_selector_and_when(api, controller):
    policy = api.policy(spec(subject=PAID | {"when": "subject.spec.clean"}))
    fields = {"labels": {"tier": "paid"}, "spec": {"clean": True}}
    free = api.create("Shop", "free", spec={"clean": True})
    subject = shop(api, **fields)
    assert finalizers(subject) == ["teardown.dev/test"]
    api.until(policy, lambda p: p["status"]["subjects"]["guarded"] == 1)
    api.patch(subject, {"spec": {"clean": False}})
    api.unguarded(subject)
    assert untouched(api, free)


def test_a_subject_keeps_what_it_has_when_when_fails(api, controller):
    policy = api.policy(spec(subject={"when": "subject.spec.clean"}))
    guarded, target = shop(api, spec={"clean": True}), part(api, "map")
    bare = api.create("Shop", "bare")
    api.patch(guarded, {"spec": None})
    api.delete(guarded)
    assert "spec.subject.when" in api.held(guarded, "InvalidExpression")["status"]["message"]
    reported = api.until(policy, lambda p: p["status"]["subjects"]["unguarded"] == 1)
    assert condition(reported)["status"] == "True"
    assert f"Shop {api.namespace}/bare" in condition(reported)["message"]
    assert eventually(lambda: api.events(bare))[0]["reason"] == "InvalidExpression"
    assert untouched(api, bare, target)


def test_opting_out_during_deletion_releases_with_no_further_step(api, controller):
    api.policy(spec(delete("databases", owned("Database")), delete("maps"), subject=PAID))
    subject, later = shop(api, labels={"tier": "paid"}), part(api, "map")
    part(api, "db", "Database", finalizers=SLOW)
    api.delete(subject)
    api.held(subject, "WaitingForObjects")
    api.label(subject, {"tier": "free"})
    api.gone(subject)
    assert api.held(subject, "CalledOff")["status"]["phase"] == "Done"
    assert untouched(api, later)


def test_a_finalizer_added_meanwhile_is_never_overwritten(api, proxy, start_controller):
    start_controller(kubeconfig=proxy.kubeconfig)
    api.policy(spec())
    with proxy.hold(method="PATCH", path="shops", times=1) as request:
        subject = api.create("Shop", "a")
        request.wait()
        api.patch(subject, {"metadata": {"finalizers": SLOW, "labels": {"new": "yes"}}})
    guarded = api.guarded(subject)
    assert finalizers(guarded) == [*SLOW, "teardown.dev/test"]
    assert guarded["metadata"]["labels"] == {"new": "yes", "teardown.dev/deny-orphan": "true"}


def test_it_never_removes_another_partys_finalizer(api, proxy, start_controller):
    start_controller(kubeconfig=proxy.kubeconfig)
    api.policy(spec())
    subject = shop(api, finalizers=["example.com/first"])
    api.patch(subject, {"metadata": {"finalizers": [*finalizers(subject), "example.com/last"]}})
    with proxy.hold(method="PATCH", path="shops", times=1) as request:
        api.delete(subject)
        request.wait()
        api.drop_finalizer(subject, "example.com/first")  # moves the last one into our place
    assert finalizers(api.unguarded(subject)) == ["example.com/last"]


def test_a_busy_subject_is_released_at_the_first_try(api, proxy, start_controller):
    start_controller(kubeconfig=proxy.kubeconfig)
    api.policy(spec())
    subject = shop(api)
    edits = proxy.before(lambda *_: api.annotate(subject, {"n": "1"}), method="PATCH", path="shops")
    api.delete(subject)
    api.gone(subject)
    assert len(edits.hits) == 1


def test_a_busy_dependent_is_retried_and_then_reported(api, proxy, start_controller):
    start_controller(kubeconfig=proxy.kubeconfig)
    api.policy(spec())
    subject, busy, numbers = shop(api), part(api, "busy"), count()
    with proxy.before(lambda *_: api.annotate(busy, {"n": str(next(numbers))}), method="DELETE"):
        api.delete(subject)
        assert "busy: something else keeps" in api.held(subject, "Contended")["status"]["message"]
    api.gone(subject)
    assert not api.exists(busy)


def test_a_subject_in_a_terminating_namespace(api, controller):
    api.policy(spec(delete("regions", owned("Region"))))
    namespace = api.new_namespace()
    subject = shop(api, namespace=namespace)
    region = part(api, f"{namespace}-region", "Region", finalizers=SLOW)
    api.delete("Namespace", namespace)
    api.held(subject, "WaitingForObjects")  # its Event is refused, which must not matter
    api.drop_finalizer(region)
    api.gone("Namespace", namespace)


def test_a_namespaces_default_namespace_is_itself(api, controller):
    everything = {"apiVersion": "example.com/v1", "kind": "Order", "all": True}
    subject = {"apiVersion": "v1", "kind": "Namespace", **PAID}
    api.policy(spec({"name": "orders", "waitFor": {"objects": [everything]}}, subject=subject))
    name = api.new_namespace(labels={"tier": "paid"})
    namespace = api.guarded("Namespace", name)
    inside, outside = (
        api.create("Order", "o", namespace=name, finalizers=SLOW),
        api.create("Order", "o"),
    )
    api.delete(namespace)
    assert api.held(namespace, "WaitingForObjects")["status"]["steps"][0]["remaining"] == 1
    api.drop_finalizer(inside)
    api.gone(namespace)
    assert untouched(api, outside)


def test_several_policies_on_one_subject_each_finish_their_own(api, controller):
    api.policy(spec(), name="maps")
    api.policy(spec(delete("databases", owned("Database"))), name="databases")
    subject = shop(api)
    assert finalizers(subject) == ["teardown.dev/databases", "teardown.dev/maps"]
    quick, slow = part(api, "map"), part(api, "db", "Database", finalizers=SLOW)
    api.delete(subject)
    api.held(subject, "WaitingForObjects", policy="databases")
    assert finalizers(api.unguarded(subject, policy="maps")) == ["teardown.dev/databases"]
    assert not api.exists(quick)
    api.drop_finalizer(slow)
    api.gone(subject)


def test_a_pause_under_one_policy_holds_the_steps_of_all(api, controller):
    api.policy(spec(), name="maps")
    api.policy(spec(delete("databases", owned("Database")), paused=True), name="paused")
    subject, target = shop(api), part(api, "map")
    api.delete(subject)
    assert "policy paused" in api.held(subject, "Paused", policy="maps")["status"]["message"]
    caught_up(api)
    assert untouched(api, target)
    api.policy(spec(delete("databases", owned("Database"))), name="paused")
    api.gone(subject)
    assert not api.exists(target)
