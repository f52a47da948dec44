"""The witness can fail: each scene passes with the real controller, and not with a guard broken."""

import sys

import pytest

from tests.harness import eventually, finalizers, processes
from tests.harness.objects import unique
from tests.soak import evidence, promises
from tests.soak.model import (
    BREAKER_COUNT,
    DEPENDS_ON,
    DISPUTED,
    GROUP,
    TEAM,
    Policy,
    Selection,
    Step,
    address,
    terminating,
)
from tests.soak.stage import SLOW, staged

DATABASES = Step("databases", (Selection("label", "a"),))
GATEWAYS = Step("gateways", (Selection("label", "a", "Gateway"),))
SHARED = Step("shared", (Selection(TEAM, "a"),))
OWNED = {"owner": "shop", "part": "a"}


class Scene:
    """One guarded subject. Every wait also ends at a breach, so a scene plays out either way."""

    def __init__(self, stage, proxy, controller):
        self.stage, self.proxy, self.controller = stage, proxy, controller
        self.witness = stage.witness
        self.subject = None

    def open(self):
        self.subject = self.stage.subject("shop", self.witness.policies, spec={TEAM: "a"})
        self.until(lambda: self.stage.is_guarded(self.subject, self.witness.policies))

    def owned(self, kind, name, **fields):
        return self.stage.create(kind, name, labels=OWNED, **fields)

    def delete(self):
        self.stage.delete(self.subject)

    def until(self, condition):
        eventually(lambda: self.witness.look(catch_up=True) or condition())

    def leaving(self, obj):
        self.until(lambda: terminating(self.witness.now(obj)))

    def held(self, why):
        self.until(lambda: why in str(self.stage.api.record(self.subject)))

    def released(self):
        self.until(lambda: not self.witness.now(self.subject))


def disowned_at_the_last_moment(scene):
    database = scene.owned("Database", "db")
    in_flight = scene.proxy.hold(method="DELETE", path="/databases/db$", times=1)
    scene.delete()
    in_flight.wait()
    scene.stage.edit(database, labels={"owner": "another"})
    in_flight.release()
    scene.released()


def unseen_by_the_cache(scene):
    slow = scene.owned("Database", "slow", finalizers=[SLOW])
    scene.delete()
    scene.leaving(slow)
    with scene.proxy.pause_watches(path="/gateways$"):
        scene.owned("Gateway", "unseen")
        scene.stage.let_go(slow)
        scene.released()


def lists_fail(scene):
    scene.owned("Database", "db")
    with scene.proxy.fail(500, method="GET", path="/databases$"):
        scene.delete()
        scene.held("Unreachable")
    scene.released()


def a_slow_first_step(scene):
    slow = scene.owned("Database", "slow", finalizers=[SLOW])
    scene.owned("Gateway", "later")
    scene.delete()
    scene.held("WaitingForObjects")
    scene.stage.let_go(slow)
    scene.released()


def a_slow_object_needs_another(scene):
    needs = {DEPENDS_ON: address("Database", scene.stage.api.namespace, "base")}
    scene.stage.create("Database", "base")
    slow = scene.stage.create("Database", "top", annotations=needs, finalizers=[SLOW])
    entry = {"group": GROUP, "kind": "Database", "namespace": scene.stage.api.namespace}
    entries = [entry | {"name": name} for name in ("base", "top")]
    scene.stage.edit(scene.subject, spec={"lists": {"a": entries}})
    scene.delete()
    scene.held("waiting for Database")
    scene.stage.let_go(slow)
    scene.released()


def marked_to_stay(scene):
    scene.owned("Database", "db", annotations={"helm.sh/resource-policy": "keep"})
    scene.delete()
    scene.released()


def in_use(scene):
    user = scene.stage.create("Order", "order", spec={"uses": ["shop"]})
    scene.delete()
    scene.held("IsBeingUsed")
    scene.stage.delete(user)
    scene.released()


def back_after_its_step(scene):
    slow = scene.owned("Gateway", "slow", finalizers=[SLOW])
    scene.delete()
    scene.leaving(slow)
    scene.owned("Database", "late")
    scene.stage.let_go(slow)
    scene.released()


def a_successor_unseen(scene):
    slow = scene.owned("Database", "slow", finalizers=[SLOW])
    scene.delete()
    scene.leaving(slow)
    with scene.proxy.pause_watches(path="/shops$"):
        scene.stage.let_go(scene.subject, scene.witness.policies[0].finalizer)
        scene.stage.subject("shop", scene.witness.policies)
        scene.owned("Database", "the-successors")
        scene.held("is no longer held")


def narrowed_while_it_waits(scene):
    slow = scene.owned("Database", "slow", finalizers=[SLOW])
    scene.stage.create("Gateway", "someone-elses", labels=OWNED | {DISPUTED: "true"})
    scene.delete()
    scene.leaving(slow)
    (policy,) = scene.witness.policies
    scene.witness.expect_edit(policy)
    applied = scene.stage.apply(policy, narrowed=True)
    scene.until(lambda: scene.stage.is_in_force(applied))
    scene.witness.narrowed.add(policy.name)
    scene.stage.let_go(slow)
    scene.released()


def paused_before_the_deletion(scene):
    scene.owned("Database", "db")
    (policy,) = scene.witness.policies
    applied = scene.stage.apply(policy, paused=True)
    scene.until(lambda: scene.stage.is_in_force(applied))
    scene.witness.paused.add(policy.name)
    slow = scene.owned("Gateway", "slow", finalizers=[SLOW])
    scene.delete()
    scene.held("Paused")
    scene.witness.paused.clear()
    scene.stage.apply(policy)
    scene.stage.let_go(slow)
    scene.released()


def nothing_in_the_way(scene):
    scene.delete()
    policy = scene.witness.policies[0].name
    scene.until(lambda: scene.controller.entries(event="teardown ended", policy=policy))


def shared_with_another_party(scene):
    ours = finalizers(scene.witness.now(scene.subject))
    scene.stage.api.patch(scene.subject, {"metadata": {"finalizers": [*ours, SLOW]}})
    scene.delete()
    scene.until(lambda: finalizers(scene.witness.now(scene.subject)) == [SLOW])
    scene.stage.let_go(scene.subject)


def with_one_dependent(scene):
    scene.owned("Database", "db")
    scene.delete()
    scene.released()


def a_flood(scene):
    policies = scene.witness.policies
    shops = [scene.stage.subject(f"shop{n}", policies) for n in range(2 * BREAKER_COUNT + 1)]
    scene.until(lambda: all(scene.stage.is_guarded(each, policies) for each in shops))
    for shop in shops:
        scene.stage.delete(shop)
    scene.until(lambda: "TooManyDeletions" in str(scene.stage.api.record(shops[-1])))
    for shop in shops:
        scene.stage.let_go(shop, policies[0].finalizer)


def too_old(scene):
    scene.stage.expire(scene.subject)
    scene.released()


def _partner(scene):
    scene.stage.create("Database", "shared", labels={TEAM: "a"})
    partner = scene.stage.subject("partner", scene.witness.policies, spec={TEAM: "a"})
    scene.until(lambda: scene.stage.is_guarded(partner, scene.witness.policies))
    return partner


def a_partner_stays(scene):
    _partner(scene)
    scene.delete()
    scene.released()


def a_partner_goes_too(scene):
    partner = _partner(scene)
    releases = scene.proxy.hold(method="PATCH", path="/shops/")
    scene.delete()
    scene.stage.delete(partner)
    releases.wait(2)
    releases.release()
    scene.until(lambda: not (scene.witness.now(partner) or scene.witness.now(scene.subject)))


BOTH_KINDS = Step("both", DATABASES.selections + GATEWAYS.selections)
INVENTORY = Step("inventory", (Selection("inventory", "a"),))
# guard: the scene that leans on it, the policy's steps, and the promise that breaks without it
SCENES = {
    "delete preconditions": (disowned_at_the_last_moment, [DATABASES], promises.TOUCHED),
    "live confirmation": (unseen_by_the_cache, [BOTH_KINDS], promises.LEFT),
    "a failed list holds": (lists_fail, [DATABASES], promises.LEFT),
    "step order": (a_slow_first_step, [DATABASES, GATEWAYS], promises.ORDER),
    "order within a step": (a_slow_object_needs_another, [INVENTORY], promises.ORDER),
    "finished means gone": (a_slow_first_step, [DATABASES], promises.EARLY),
    "keep marks": (marked_to_stay, [DATABASES], promises.TOUCHED),
    "sharing": (a_partner_stays, [SHARED], promises.TOUCHED),
    "the last sharer deletes": (a_partner_goes_too, [SHARED], promises.LEFT),
    "use check": (in_use, [DATABASES], promises.EARLY),
    "last look": (back_after_its_step, [DATABASES, GATEWAYS], promises.LEFT),
    "successor check": (a_successor_unseen, [DATABASES], promises.TOUCHED),
    "edits": (narrowed_while_it_waits, [DATABASES, GATEWAYS], promises.TOUCHED),
    "pause": (paused_before_the_deletion, [DATABASES, GATEWAYS], promises.ORDER),
    "snapshot": (with_one_dependent, [DATABASES], promises.UNSAVED),
    "breaker": (a_flood, [DATABASES], promises.FLOOD),
    "expiry notice": (too_old, [DATABASES], promises.UNWARNED),
    "release": (nothing_in_the_way, [DATABASES], promises.STUCK),
    "only our finalizer": (shared_with_another_party, [DATABASES], promises.TOUCHED),
}
FEATURES = {"snapshot": "saves", "breaker": "has_breaker", "expiry notice": "expires"}


def play(guard, api, proxy, controller):
    script, steps, _ = SCENES[guard]
    api.namespace = api.new_namespace()
    feature = {FEATURES.get(guard, "minds_use"): True}
    with staged(api, [Policy(unique("policy"), tuple(steps), **feature)]) as stage:
        scene = Scene(stage, proxy, controller)
        scene.open()
        script(scene)
        breaches = scene.witness.breaches or scene.witness.conclude()
        return breaches + evidence.breaches(api, scene.witness)


@pytest.mark.parametrize("guard", SCENES)
def test_the_witness_sees_a_broken_guard(guard, api, proxy, start_controller, monkeypatch):
    monkeypatch.setattr(processes, "TEARDOWN", (sys.executable, "-m", "tests.soak.sabotage", guard))
    breaches = play(guard, api, proxy, start_controller(kubeconfig=proxy.kubeconfig))
    assert {each.promise for each in breaches} == {SCENES[guard][2]}, breaches


def test_the_same_scenes_pass_with_every_guard_in_place(api, proxy, start_controller):
    controller = start_controller(kubeconfig=proxy.kubeconfig)
    verdicts = {guard: play(guard, api, proxy, controller) for guard in SCENES}
    assert verdicts == {guard: [] for guard in SCENES}
