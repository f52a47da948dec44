"""`guardAt: Admission`, and the count of the subjects that go without the finalizer."""

import json

import pytest
import yaml

from tests.e2e.faults.shop import policy
from tests.harness import condition, eventually, finalizers
from tests.unit.policy.test_admission_when import document, spec

RULE, OURS = "test.guard.teardown.dev", ["teardown.dev/test"]
KINDS = ("MutatingAdmissionPolicy", "MutatingAdmissionPolicyBinding")


def admitted(api, spec=None, **metadata):
    """The finalizers that a new Shop would get."""
    shop = {"apiVersion": "example.com/v1", "kind": "Shop", "spec": spec or {}}
    shop["metadata"] = metadata if "generateName" in metadata else {"name": "new"} | metadata
    return finalizers(api.request("POST", api.path("Shop"), shop, query={"dryRun": "All"}))


@pytest.fixture
def supported(api):
    if api.plane.binaries.minor_version < 32:
        pytest.skip("this server has no MutatingAdmissionPolicy")


@pytest.mark.usefixtures("supported")
def test_no_subject_escapes_however_briefly_it_lives(api, proxy, start_controller):
    controller = start_controller(kubeconfig=proxy.kubeconfig)
    governing = api.policy(spec())
    assert governing["status"]["guardedAt"] == "Admission"
    assert f"guarded at admission, by {KINDS[0]} {RULE}" in condition(governing)["message"]

    def come_and_go(prefix):
        for name in (f"{prefix}-{number}" for number in range(10)):
            api.create("Database", name, labels={"shop": name})
            api.delete(api.create("Shop", name))

    come_and_go("up")
    eventually(lambda: not api.names("Shop"))
    assert controller.metric("teardown_missed_total") == 0
    assert not proxy.seen(method="PATCH", path="/shops/", where=lambda r: isinstance(r.json, dict))
    controller.kill()
    come_and_go("down")
    released = api.create("Shop", "released", finalizers=["example.com/other"])
    assert finalizers(released) == ["example.com/other", *OURS]
    label = {"teardown.dev/deny-orphan": "true"}
    assert released["metadata"]["labels"] == label
    labelled = api.create("Shop", "labelled", labels={"a": "b"})
    assert labelled["metadata"]["labels"] == label | {"a": "b"}
    api.delete(labelled)
    api.delete(released)
    assert finalizers(api.drop_finalizer(released, *OURS)) == ["example.com/other"]
    controller.start()
    eventually(lambda: api.names("Shop") == ["released"])
    assert not api.names("Database")

    for kind in KINDS:
        lost = api.get(kind, RULE)
        api.delete(lost)
        api.until(kind, RULE, lambda rule, lost=lost: not api.exists(lost))
    api.delete(governing)
    api.gone(governing)
    assert not any(api.exists(kind, RULE) for kind in KINDS)
    assert not admitted(api)


@pytest.mark.usefixtures("supported")
def test_a_policy_deleted_while_its_rule_is_checked_outlives_the_rule(
    api, proxy, start_controller, witness
):
    controller = start_controller(kubeconfig=proxy.kubeconfig)
    governing = api.policy(spec())
    controller.kill()
    rule, seen = api.get(KINDS[0], RULE), witness(KINDS[0], "TeardownPolicy")
    with proxy.hold(method="GET", path=f"/mutatingadmissionpolicybindings/{RULE}") as checking:
        controller.start()
        checking.wait()
        api.delete(governing)
        seen.wait(governing, "terminating")
    seen.assert_gone_in_order(rule, governing)


@pytest.mark.usefixtures("supported")
def test_an_operator_that_applies_its_own_finalizer_cannot_remove_ours(api, controller, kubectl):
    def apply(name, **metadata):
        head = {"apiVersion": "example.com/v1", "kind": "Shop"}
        shop = head | {"metadata": {"name": name, "namespace": api.namespace, **metadata}}
        flags = "--server-side", "--field-manager=operator", "-f", "-"
        applied = kubectl("apply", *flags, stdin=json.dumps(shop))
        assert applied.returncode == 0, applied.stderr
        return api.get("Shop", name)

    # As release 0.1.0 guarded it at admission: with no label, and no manager of the finalizer.
    stored = api.create("Shop", "stored", finalizers=OURS, spec={"size": 1})
    managers = stored["metadata"]["managedFields"]
    del managers[0]["fieldsV1"]["f:metadata"]
    api.patch(stored, {"metadata": {"managedFields": managers}})

    api.policy(spec())
    api.until(stored, lambda live: live["metadata"].get("labels"))
    controller.kill()
    api.create("Shop", "created", spec={"size": 1})
    api.create("Shop", "empty")
    for name in ("created", "empty", "applied", "stored"):
        api.create("Database", name, labels={"shop": name})
        api.delete(apply(name, finalizers=["example.com/operator"], labels={"operator": "a"}))
        left = apply(name)
        assert finalizers(left) == OURS
        assert left["metadata"]["labels"] == {"teardown.dev/deny-orphan": "true"}
    controller.start()
    eventually(lambda: not api.names("Shop"))
    assert not api.names("Database")


@pytest.mark.usefixtures("supported")
def test_the_rule_guards_only_what_the_policy_matches_now(api, controller, teardown):
    terms = [
        {"key": "tier", "operator": "NotIn", "values": ["free", ""]},
        {"key": "skip", "operator": "DoesNotExist"},
    ]
    selector = {"matchLabels": {"app": "shop"}, "matchExpressions": terms}
    when = 'subject.spec.size > 1 && !subject.metadata.name.startsWith("tmp-\'") // a comment'
    governing = api.policy(spec(labelSelector=selector, when=when))
    assert "except those with a generated name" in condition(governing)["message"]
    controller.kill()
    labels, big = {"app": "shop"}, {"size": 2}
    assert admitted(api, big, labels=labels) == OURS
    assert admitted(api, big, labels=labels | {"tier": "gold"}, finalizers=OURS) == OURS
    for other in ({}, {"app": "x"}, labels | {"tier": ""}, labels | {"skip": ""}):
        assert not admitted(api, big, labels=other)
    assert not admitted(api, {"size": 1}, labels=labels)
    assert not admitted(api, {}, labels=labels)  # `when` fails, and the object is still created.
    assert not admitted(api, big, labels=labels, generateName="shop-")
    moving = {"clusterctl.cluster.x-k8s.io/delete-for-move": ""}
    assert not admitted(api, big, labels=labels, annotations=moving)

    # With no controller to rewrite it, the rule stops for an edit of the subject, and only that.
    api.patch(governing, {"spec": {"subject": {"when": "false"}}})
    eventually(lambda: not admitted(api, big, labels=labels))
    api.patch(governing, {"spec": {"subject": {"when": when}, "paused": True}})
    eventually(lambda: admitted(api, big, labels=labels))
    assert RULE in teardown("uninstall", "--dry-run").stdout
    api.delete(governing)
    eventually(lambda: not admitted(api, big, labels=labels))


@pytest.mark.usefixtures("supported")
def test_a_when_that_the_server_cannot_evaluate_leaves_guarding_to_the_controller(api, controller):
    secrets = spec(apiVersion="v1", kind="Secret", when="subject.type == 'example.com/ours'")
    api.policy(secrets)
    assert finalizers(api.create("Secret", "ours", type="example.com/ours")) == OURS
    assert not finalizers(api.create("Secret", "other"))
    for when, cause in {
        "subject.metadata.uid != ''": "reads subject.metadata.uid",
        "subject.kind in ['Shop', 1]": "the API server refuses spec.subject.when",
    }.items():
        governing = api.policy(spec(when=when))
        assert governing["status"]["guardedAt"] == "Controller"
        assert cause in condition(governing)["message"]
        assert not any(api.exists(kind, RULE) for kind in KINDS)
    shop = api.create("Shop", "shop")
    assert not finalizers(shop)
    api.guarded(shop)


def test_without_the_feature_each_missed_subject_is_counted_once(api, proxy, start_controller):
    def hide_the_feature(groups):
        for version in (v for group in groups["items"] for v in group["versions"]):
            served = version.get("resources") or ()
            version["resources"] = [r for r in served if "mutatingadmission" not in r["resource"]]
        return groups

    proxy.rewrite(hide_the_feature, path="^/apis$")
    controller = start_controller(kubeconfig=proxy.kubeconfig)
    governing = api.policy(spec(when="subject.spec.ours"))
    assert governing["status"]["guardedAt"] == "Controller"
    assert "does not serve MutatingAdmissionPolicy" in condition(governing)["message"]
    ours = {"spec": {"ours": True}}
    api.delete(api.guarded(api.create("Shop", "in-time", **ours)))
    api.gone("Shop", "in-time")
    with proxy.hold(method="PATCH", path="/shops/"):
        api.delete(api.create("Shop", "other", spec={"ours": False}))
        api.delete(slow := api.create("Shop", "slow", finalizers=["example.com/other"], **ours))
        api.drop_finalizer(slow)
        api.delete(api.create("Shop", "quick", **ours))
    eventually(
        lambda: all(
            f"/{name}" in str(controller.entries(event="teardown missed"))
            for name in ("slow", "quick")
        )
    )
    missed = controller.entries(event="teardown missed")
    assert len(missed) == 2
    assert "torn down from its last state" in missed[0]["detail"]
    assert controller.metric("teardown_missed_total", policy="test") == 2

    # After a gap in the watch, it was guarded in one state and is gone in the next.
    raced = api.guarded(api.create("Shop", "raced", **ours))
    api.until(governing, lambda live: live["status"]["subjects"]["guarded"] == 1)
    with proxy.pause_watches(path="/shops"):
        api.delete(raced)
        api.drop_finalizer(raced, *OURS)
        proxy.expire_watches("/shops")
    eventually(lambda: controller.metric("teardown_missed_total", policy="test") == 3)
    assert controller.metric("teardown_missed_recorded_total", policy="test") == 2
    assert "teardown scan" in controller.entries(event="teardown missed")[-1]["detail"]


@pytest.mark.usefixtures("supported")
def test_rbac_prints_the_right_that_the_rule_needs_and_only_then(api, teardown, start_controller):
    def printed(spec):
        return yaml.safe_load(teardown("rbac", "-f", "-", stdin=json.dumps(document(spec))).stdout)

    assert "mutating" not in str(printed(policy()))
    base = next(
        each
        for each in yaml.safe_load_all(teardown("manifests").stdout)
        if each["metadata"]["name"] == "kube-teardown-base"
    )
    account = api.service_account("controller", base["rules"] + printed(policy())["rules"])
    start_controller(kubeconfig=account.kubeconfig)
    governing = api.ready(api.policy(spec(), wait=False), "False", "Forbidden")
    assert governing["status"]["guardedAt"] == "Controller"
    api.guarded(api.create("Shop", "shop"))
    api.grant(account.user, printed(spec())["rules"])
    assert api.ready(governing)["status"]["guardedAt"] == "Admission"
