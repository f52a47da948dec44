"""`onOrphan: Deny`: `--cascade=orphan` never runs the steps that it seems to skip."""

import shlex

import pytest

from controller.engine.install_files import manifests_dir
from tests.harness import eventually, finalizers
from tests.support.policies import PAID, SHOP, SLOW, caught_up, part, shop, spec, untouched
from tests.support.props import refusal

POLICY = spec(subject=PAID)
TIER = {"tier": "paid"}
LABEL = {"teardown.dev/deny-orphan": "true"}


def refused(api, path, **options):
    return bool(refusal(api.request, "DELETE", path, {"dryRun": ["All"], **options}))


def is_labelled(obj):
    return LABEL.items() <= obj["metadata"].get("labels", {}).items()


@pytest.fixture
def rule(api):
    api.apply((manifests_dir() / "orphan.yaml").read_text())
    probe = api.create("Order", "probe", labels=LABEL, finalizers=["teardown.dev/probe"])
    eventually(lambda: refused(api, api.path(probe), propagationPolicy="Orphan"))


@pytest.mark.usefixtures("rule")
def test_the_refusal_shows_how_to_delete_without_the_steps(api, controller, kubectl):
    subject, data = api.create("Shop", "a", labels=TIER), part(api, "data")
    api.policy(POLICY, wait=False)
    api.guarded(subject)
    controller.stop()
    orphan = "delete", "shop", "a", "-n", api.namespace, "--cascade=orphan", "--wait=false"

    answer = kubectl(*orphan)
    assert "--cascade=orphan does not stop the steps" in answer.stderr
    assert kubectl(*shlex.split(answer.stderr.partition("run: kubectl")[2])).returncode == 0
    assert kubectl(*orphan).returncode == 0
    controller.start()

    api.gone(subject)
    assert untouched(api, data)


@pytest.mark.usefixtures("rule")
def test_every_explicit_request_is_refused_and_nothing_else_is(api, controller):
    policy = api.policy(POLICY)
    copied = {"teardown.dev/orphan": "the-uid-of-another-object"}
    subject, data = shop(api, "a", labels=TIER, annotations=copied), part(api, "data")
    path = api.path(subject)
    preset = shop(api, "preset", labels=TIER, finalizers=["orphan"])
    copy = api.create("Shop", "copy", labels=LABEL, finalizers=SLOW)

    assert refused(api, path, propagationPolicy="Orphan")
    assert refused(api, path, orphanDependents=True)
    assert refused(api, path.removesuffix("/a"), propagationPolicy="Orphan")
    assert not refused(api, path)
    assert not refused(api, path, orphanDependents=False)
    assert not refused(api, path, propagationPolicy="Foreground")
    assert not refused(api, api.path(preset))
    assert not refused(api, api.path(copy), propagationPolicy="Orphan")

    api.delete(subject)
    api.gone(subject)
    assert not api.exists(data)

    api.patch(policy, {"spec": {"onOrphan": "Run"}})
    api.until(preset, lambda live: not is_labelled(live))
    assert not refused(api, api.path(preset), propagationPolicy="Orphan")
    assert untouched(api, copy)


def test_the_label_costs_no_write_and_leaves_with_the_last_policy_that_denies(
    api, proxy, start_controller
):
    def writes(name):
        return len(proxy.seen(method="PATCH", path=f"/shops/{name}$"))

    # This is how release 0.1.0 left a subject, and the rule of its policy.
    earlier = api.create("Shop", "earlier", labels=TIER, finalizers=["teardown.dev/first"])
    match = {"apiGroups": ["example.com"], "apiVersions": ["*"], "resources": ["shops"]}
    own_rule = api.create(
        "ValidatingAdmissionPolicy",
        "first.orphan.teardown.dev",
        labels={"app.kubernetes.io/managed-by": "kube-teardown"},
        spec={
            "matchConstraints": {"resourceRules": [match | {"operations": ["DELETE"]}]},
            "validations": [{"expression": "true"}],
        },
    )
    start_controller(kubeconfig=proxy.kubeconfig)
    first = api.policy(POLICY, "first")
    api.until(earlier, is_labelled)
    api.gone(own_rule)

    subject = shop(api, "a", labels=TIER, finalizers=SLOW)
    assert is_labelled(subject)
    api.delete(subject)
    assert not is_labelled(api.unguarded(subject))
    assert writes("a") == 2

    second = api.policy(POLICY, "second")
    api.policy({"subject": SHOP}, "no-steps")
    api.until(earlier, lambda live: len(finalizers(live)) == 3)
    api.delete(first)
    api.gone(first)
    assert is_labelled(api.get(earlier))
    api.delete(second)
    api.gone(second)
    assert not is_labelled(api.get(earlier))


def test_the_controller_gives_way_to_an_operator_that_dictates_the_labels(api, controller):
    api.policy(spec())
    subject = shop(api)
    for _ in range(5):
        api.label(subject, dict.fromkeys(LABEL))
        api.until(subject, is_labelled)

    stripped = api.label(subject, dict.fromkeys(LABEL))

    caught_up(api)
    assert untouched(api, stripped)


def test_an_orphaning_that_is_not_refused_holds_until_a_person_decides(api, controller, teardown):
    api.policy(spec())
    kept, approved = shop(api, "kept"), shop(api, "approved", finalizers=["orphan"])
    data = part(api, "kept", of="kept"), part(api, "approved", of="approved")

    api.delete(kept, propagation="Orphan")
    api.request("DELETE", api.path(approved))
    for each in (kept, approved):
        api.held(each, "Orphaned")
        api.until(each, lambda live: "orphan" not in finalizers(live))
    controller.restart()
    caught_up(api)

    assert "teardown approve" in teardown("why", "shop/kept", "-n", api.namespace).stdout
    assert untouched(api, *data)
    for words in (("release", "shop/kept"), ("approve", "shop/approved")):
        result = teardown(*words, "-n", api.namespace, "--yes")
        assert result.returncode == 0, result.stderr
    api.gone(kept)
    api.gone(approved)
    assert untouched(api, data[0])
    assert not api.exists(data[1])
