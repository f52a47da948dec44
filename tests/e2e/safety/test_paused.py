"""`paused: true` holds every subject and does nothing."""

from tests.e2e.safety.shops import OURS, SHOP, delete, labelled, spec
from tests.harness import finalizers

SECRETS = delete("secrets", labelled("Secret"))


def test_a_pause_holds_the_steps_of_every_policy_until_it_ends(api, controller, witness):
    shop = api.create("Shop", "corner")
    objects = [api.create(kind, "made", labels=OURS) for kind in ("ConfigMap", "Secret")]
    seen = witness("ConfigMap", "Secret")
    api.policy(spec(paused=True), "paused")
    api.policy(spec(SECRETS), "other")
    api.guarded(shop, policy="paused")

    api.delete(api.guarded(shop, policy="other"))
    api.held(shop, "Paused", policy="paused")
    assert (
        "policy paused is paused" in api.held(shop, "Paused", policy="other")["status"]["message"]
    )
    seen.assert_untouched(*objects)

    api.policy(spec(), "paused")
    api.gone(shop)
    assert not any(map(api.exists, objects))


def test_a_pause_in_mid_teardown_stops_the_next_step_across_a_restart(api, controller):
    shop = api.create("Shop", "corner")
    slow = api.create("ConfigMap", "slow", labels=OURS, finalizers=["example.com/slow"])
    key = api.create("Secret", "key", labels=OURS)
    api.policy(spec(delete(), SECRETS))
    api.delete(api.guarded(shop))
    api.terminating(slow)

    api.policy(spec(delete(), SECRETS, paused=True))
    api.held(shop, "Paused")
    api.drop_finalizer(slow)
    controller.restart()
    later = api.guarded(api.create("Shop", "later"))
    api.delete(later)
    api.held(later, "Paused")
    assert api.exists(key)

    api.policy(spec(delete(), SECRETS))
    api.gone(shop)
    assert not api.exists(key)


def test_a_pause_releases_nobody_by_timeout_audit_or_opting_out(api, controller):
    subject = SHOP | {"labelSelector": {"matchLabels": {"tier": "paid"}}}
    impatient = {"timeout": "1ms", "onTimeout": "Release", "mode": "Audit"}
    api.policy(spec(subject=subject, paused=True, **impatient))
    shop = api.guarded(api.create("Shop", "corner", labels={"tier": "paid"}))

    api.label(shop, {"tier": None})
    api.delete(shop)

    api.held(shop, "Paused")
    assert finalizers(api.get(shop)) == ["teardown.dev/test"]
