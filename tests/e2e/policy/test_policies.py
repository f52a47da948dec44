"""Policies that come, change and go while the controller runs, and promise 8."""

from tests.harness import condition, eventually, finalizers
from tests.support.policies import PAID, SLOW, delete, owned, part, shop, spec, untouched


def test_a_new_policy_guards_what_exists_and_a_narrowed_one_lets_go(api, controller):
    free, paid = api.create("Shop", "free"), api.create("Shop", "paid", labels={"tier": "paid"})
    api.policy(spec())
    api.guarded(free)
    api.guarded(paid)
    api.policy(spec(subject=PAID))
    api.unguarded(free)
    assert finalizers(api.get(paid))


def test_a_policy_that_changes_its_kind_while_the_controller_is_down(api, controller):
    policy = api.policy(spec())
    old, new = shop(api), api.create("Order", "o")
    controller.kill()
    api.policy(spec(subject={"kind": "Order"}), wait=False)
    controller.start()
    api.unguarded(old)
    api.guarded(new)
    api.until(policy, lambda p: [k["kind"] for k in p["status"]["kinds"]] == ["Order"])


def test_mending_the_step_that_holds_a_teardown_frees_it(api, controller):
    api.policy(spec(delete("maps", owned(where="object.data.tpyo == 'x'"))))
    subject, target = shop(api), part(api, "map", data={"typo": "x"})
    api.delete(subject)
    api.held(subject, "InvalidExpression")
    api.policy(spec(delete("maps", owned(where="object.data.typo == 'x'"))))
    api.gone(subject)
    assert not api.exists(target)


def test_a_policy_that_turns_invalid_releases_nobody(api, controller):
    api.policy(spec())
    idle, held, target = shop(api, "idle"), shop(api), part(api, "map")
    for broken, reason in (
        ({"when": "subject.("}, "InvalidExpression"),
        ({"kind": "Shpo"}, "UnknownKind"),
    ):
        api.ready(api.policy(spec(subject=broken), wait=False), "False", reason)
        controller.restart()
        api.delete(held)
        api.held(held, reason)
        assert untouched(api, idle, target)
    api.policy(spec())
    api.gone(held)
    assert not api.exists(target)


def test_deleting_a_policy_leaves_cleanly(api, controller):
    policy = api.policy(spec())
    idle, its_map = shop(api, "idle", finalizers=SLOW), part(api, "idle", of="idle")
    held, slow = shop(api), part(api, "slow", finalizers=SLOW)
    api.delete(held)
    api.terminating(slow)
    api.delete(policy)
    assert finalizers(api.unguarded(idle)) == SLOW
    api.until(policy, lambda p: "waits for 1 of its subjects" in condition(p)["message"])
    newcomer = api.create("Shop", "newcomer")
    api.drop_finalizer(slow)
    api.gone(held)
    api.gone(policy)
    assert untouched(api, its_map, newcomer)
    eventually(lambda: not any("policy" in sample.labels for sample in controller.metrics()))


def test_a_policy_deleted_while_the_controller_is_down_even_an_invalid_one(api, controller):
    policy = api.policy(spec())
    subject = shop(api)
    controller.kill()
    api.policy(spec(subject={"when": "subject.("}), wait=False)
    api.delete(policy)
    controller.start()
    api.gone(policy)
    assert not finalizers(api.get(subject))


def test_a_policy_goes_only_when_the_server_shows_no_subject_left(api, proxy, start_controller):
    start_controller(kubeconfig=proxy.kubeconfig)
    policy = api.policy(spec())
    with proxy.pause_watches(path="shops"):
        unseen = api.create("Shop", "restored", finalizers=["teardown.dev/test"])
        proxy.clear()
        api.delete(policy)
        api.until(policy, lambda p: "being deleted" in condition(p)["message"])
        assert proxy.seen(path="shops$", watch=False)
    api.gone(policy)
    assert not finalizers(api.get(unseen))


def test_a_mended_step_sees_the_fields_that_it_has_begun_to_read(api, controller):
    reads_body = delete("orders", owned("Order"), when="has(subject.spec)")
    api.policy(spec(reads_body), name="other")
    api.policy(spec(delete("maps", owned(where="object.metadata.labels.typo == ''"))))
    subject, spared, target = (
        shop(api, spec={"keep": ["spared"]}),
        part(api, "spared"),
        part(api, "map"),
    )
    api.delete(subject)
    api.unguarded(subject, policy="other")
    api.held(subject, "InvalidExpression", policy="test")
    where = "!(object.metadata.name in subject.?spec.?keep.orValue([]))"
    api.policy(spec(delete("maps", owned(where=where))))
    api.gone(subject)
    assert not api.exists(target)
    assert untouched(api, spared)
