"""`trigger: BeforeDelete`: who can start a teardown, and how it ends."""

import pytest

from tests.harness import condition, eventually, rule
from tests.support.props import (
    EMPTY,
    FINISHED,
    REQUESTED,
    SHOP,
    WAIT,
    annotations,
    call_off,
    deletion_refusal,
    policy,
    reaches,
    refusal,
    request,
    shop,
    uid,
)

RULE = "test.before-delete.teardown.dev"
POLICY, BINDING = "ValidatingAdmissionPolicy", "ValidatingAdmissionPolicyBinding"
MOVING = "clusterctl.cluster.x-k8s.io/delete-for-move"


def before_delete(api, *steps, **options):
    return policy(api, *(steps or [EMPTY]), trigger="BeforeDelete", **options)


def a_later_request_is_served(api):
    later = shop(api, "later", namespace=api.new_namespace())
    request(api, later)
    api.gone(later)


def test_a_plain_delete_is_refused_with_a_command_that_works(api, controller, kubectl, witness):
    seen = witness("Shop", "Database")
    before_delete(api, wait=False)
    subject, database = shop(api), api.create("Database", "a")
    # Being guarded is enough: there is no need to wait for Ready.
    message = refusal(api.delete, subject)
    assert f"teardown delete shops.example.com shop -n {api.namespace}" in message
    command = message.partition("(or: kubectl ")[2].rstrip(")")
    assert kubectl(*command.split()).returncode == 0
    seen.assert_order(database, subject)


def test_the_steps_do_not_run_again_after_the_subject_is_deleted(
    api, start_controller, proxy, witness
):
    seen = witness("Database")
    controller = start_controller(kubeconfig=proxy.kubeconfig)
    before_delete(api)
    subject, database = shop(api), api.create("Database", "a")
    release = proxy.hang(method="PATCH", path="/shops/", where=lambda r: isinstance(r.json, list))
    request(api, subject)
    release.wait()
    controller.kill()
    release.remove()
    api.terminating(subject)
    assert not api.exists(database)
    newer = api.create("Database", "b")
    controller.start()
    api.gone(subject)
    seen.assert_untouched(newer)


@pytest.mark.parametrize(
    ("kind", "group", "subresources"),
    [("Shop", "example.com", ""), ("Region", "example.com", ""), ("Namespace", "", "status")],
)
def test_a_user_who_may_patch_but_not_delete_cannot_request_a_teardown(
    api, controller, kind, group, subresources
):
    resource = api.resource(kind)
    match = {"labelSelector": {"matchLabels": {"governed": "yes"}}}
    subject = {"apiVersion": resource.api_version, "kind": kind, **match}
    api.policy({"subject": subject, "trigger": "BeforeDelete"})
    plural = f"{kind.lower()}s"
    api.grant("editor", [rule("get patch", f"{plural} {plural}/status", group)])
    only_this = rule("delete patch", plural, group) | {"resourceNames": ["governed"]}
    api.grant("owner", [only_this])
    governed = api.guarded(api.create(kind, "governed", labels={"governed": "yes"}))
    unrelated = api.create(kind, "unrelated")

    editor = api.as_user("editor")
    for key in (REQUESTED, FINISHED):
        patch = {"metadata": {"annotations": {key: uid(governed)}}}
        for suffix in {"", subresources and f"/{subresources}"}:
            message = refusal(editor.request, "PATCH", api.path(governed) + suffix, patch)
            assert f"only someone who may delete this object can set {key}" in message
    assert "teardown delete" in deletion_refusal(api, governed)

    # The rule fails closed, so a slip in it would refuse these.
    for obj in (governed, unrelated):
        editor.label(obj, {"any": "label"})
        editor.annotate(obj, {"any": "annotation", REQUESTED: "not-the-uid"})
        editor.annotate(obj, {"any": None, REQUESTED: None})
        editor.patch_status(obj, {"conditions": []})
    api.delete(unrelated)
    if kind != "Namespace":
        api.create(kind, "collected", labels={"a": "b"})
        api.request("DELETE", api.path(kind), query={"labelSelector": "a=b"})
        assert api.names(kind) == ["governed"]

    request(api.as_user("owner"), governed)
    if kind == "Namespace":
        api.until(governed, lambda each: "deletionTimestamp" in each["metadata"])
        api.unguarded(governed)
    else:
        api.gone(governed)


def test_a_copied_manifest_triggers_nothing(api, controller, witness):
    before_delete(api)
    original = shop(api, namespace=api.new_namespace())
    request(api, original)
    api.gone(original)
    database, seen = api.create("Database", "a"), witness("Database")
    copy = shop(api, annotations={REQUESTED: uid(original), FINISHED: uid(original)})
    a_later_request_is_served(api)
    seen.assert_untouched(database)
    assert "teardown delete" in deletion_refusal(api, copy)


def test_removing_the_request_stops_the_teardown(api, controller, witness):
    before_delete(api, WAIT, EMPTY)
    subject, order = shop(api), api.create("Order", "open")
    database, seen = api.create("Database", "a"), witness("Database")
    request(api, subject)
    reaches(api, subject, wait="Running")
    call_off(api, subject)
    api.held(subject, "CalledOff")
    api.delete(order)
    a_later_request_is_served(api)
    seen.assert_untouched(database)
    assert "teardown delete" in deletion_refusal(api, subject)

    request(api, subject)
    api.gone(subject)
    assert not api.exists(database)


@pytest.mark.parametrize("trigger", ["OnDelete", "BeforeDelete"])
def test_a_subject_that_is_being_moved_is_released_with_no_step(api, controller, witness, trigger):
    policy(api, EMPTY, trigger=trigger)
    subject = shop(api)
    database, seen = api.create("Database", "a"), witness("Database")
    controller.stop()
    api.annotate(subject, {MOVING: ""})
    api.delete(subject)
    controller.start()
    api.gone(subject)
    seen.assert_untouched(database)


def test_a_request_from_before_the_rule_triggers_nothing_even_across_a_kill(
    api, start_controller, proxy, witness
):
    api.grant("editor", [rule("patch", "shops", "example.com")])
    planted = [api.create("Shop", name) for name in ("a", "b")]
    for each in planted:
        api.as_user("editor").annotate(each, {REQUESTED: uid(each), FINISHED: uid(each)})
    database, seen = api.create("Database", "a"), witness("Database")
    controller = start_controller(kubeconfig=proxy.kubeconfig)
    sweep = proxy.hang(method="PATCH", path="/shops/b$")
    before_delete(api, wait=False)
    sweep.wait()
    controller.kill()
    sweep.remove()
    controller.start()
    a_later_request_is_served(api)
    for each in planted:
        live = api.guarded(each)
        assert not annotations(live)
        assert "deletionTimestamp" not in live["metadata"]
    seen.assert_untouched(database)
    eventually(lambda: "RequestIgnored" in [each["reason"] for each in api.events(planted[1])])


def test_a_request_made_while_the_controller_is_down_is_honoured(api, controller):
    before_delete(api)
    subject, database = shop(api), api.create("Database", "a")
    controller.kill()
    request(api, subject)
    before_delete(api, name="newer", wait=False)
    controller.start()
    api.gone(subject)
    assert not api.exists(database)


def test_a_request_made_during_an_upgrade_that_rewords_the_rule_is_honoured(api, controller):
    before_delete(api)
    subject = shop(api)
    controller.kill()
    # Leave the rule as an earlier release would have: in other words, but intact and swept.
    validations = api.get(POLICY, RULE)["spec"]["validations"]
    validations[1]["messageExpression"] = "'the earlier wording'"
    old = api.patch(POLICY, RULE, {"spec": {"validations": validations}})["metadata"]
    kind, _, binding = annotations(api.get(BINDING, RULE))["teardown.dev/vetted"].split()
    mark = f"{kind} {old['uid']}/{old['generation']} {binding}"
    api.annotate(api.get(BINDING, RULE), {"teardown.dev/vetted": mark})
    request(api, subject)
    controller.start()
    api.gone(subject)


def test_a_lost_rule_is_put_back_and_only_work_under_way_survives_it(api, controller):
    before_delete(api, WAIT)
    api.grant("editor", [rule("patch", "shops", "example.com")])
    under_way, planted = shop(api, "under-way"), shop(api, "planted")
    order = api.create("Order", "open")
    request(api, under_way)
    reaches(api, under_way, wait="Running")
    controller.kill()
    api.delete(BINDING, RULE)
    eventually(lambda: not refusal(request, api.as_user("editor"), planted))
    controller.start()
    api.until(planted, lambda each: not annotations(each))
    api.delete(order)
    api.gone(under_way)
    assert "teardown delete" in deletion_refusal(api, planted)


def test_a_rule_that_is_deleted_or_narrowed_by_hand_is_put_back(api, controller):
    before_delete(api)
    subject = shop(api)
    never = {"matchLabels": {"never": "true"}}
    for kind, edit in (
        (POLICY, None),
        (BINDING, None),
        (POLICY, {"matchConditions": [{"name": "never", "expression": "false"}]}),
        (POLICY, {"matchConstraints": {"objectSelector": never}}),
        (BINDING, {"matchResources": {"objectSelector": never}}),
    ):
        spec = api.get(kind, RULE)["spec"]
        if edit:
            api.patch(kind, RULE, {"spec": edit})
        else:
            api.delete(kind, RULE)
        api.until(kind, RULE, lambda each, spec=spec: each["spec"] == spec)
    eventually(lambda: deletion_refusal(api, subject))

    api.delete("TeardownPolicy", "test")
    api.gone("TeardownPolicy", "test")
    assert not api.exists(POLICY, RULE)
    assert not api.exists(BINDING, RULE)


def test_a_delete_step_requests_the_teardown_of_its_target(api, controller, witness):
    seen = witness("Region", "Shop", "Database")
    before_delete(api)
    shops = {"objects": [SHOP | {"namespace": api.namespace, "all": True}]}
    regions = {"apiVersion": "example.com/v1", "kind": "Region"}
    api.policy({"subject": regions, "steps": [{"name": "shops", "delete": shops}]}, "regions")
    region = api.guarded(api.create("Region", "eu"))
    subject, database = shop(api), api.create("Database", "a")
    api.delete(region)
    seen.assert_order(database, subject)
    seen.assert_gone_in_order(subject, region)


def test_the_collector_and_a_terminating_namespace_are_not_refused(api, controller, witness):
    seen = witness("Shop", "Database")
    before_delete(api)
    owner, doomed = api.create("ConfigMap", "owner"), api.new_namespace()
    owned, database = shop(api, owner=owner), api.create("Database", "a")
    inside = shop(api, namespace=doomed)
    api.delete(owner)
    seen.assert_gone_in_order(database, owned)
    api.delete("Namespace", doomed)
    eventually(lambda: not api.exists(inside) or not refusal(api.delete, inside))
    api.gone(inside)


def test_a_rule_that_cannot_be_removed_is_reported_and_goes_with_its_policy(
    api, start_controller, proxy
):
    start_controller(kubeconfig=proxy.kubeconfig)
    before_delete(api)
    proxy.fail(403, method="DELETE", path="/validatingadmissionpolic")
    edited = api.ready(policy(api, EMPTY, wait=False), "False", "Forbidden")
    assert RULE in condition(edited)["message"]
    api.delete(edited)
    api.gone(edited)
    api.gone(BINDING, RULE)
    api.gone(POLICY, RULE)


def test_opting_out_withdraws_the_request(api, controller):
    opted_in = SHOP | {"labelSelector": {"matchLabels": {"clean": "yes"}}}
    api.policy({"subject": opted_in, "trigger": "BeforeDelete", "steps": [WAIT]})
    subject, order = shop(api, labels={"clean": "yes"}), api.create("Order", "o")
    request(api, subject)
    api.held(subject, "WaitingForObjects")
    api.label(subject, {"clean": None})
    api.unguarded(subject)
    api.delete(order)
    api.label(subject, {"clean": "yes"})
    assert REQUESTED not in api.guarded(subject)["metadata"].get("annotations", {})


def test_an_approval_does_not_outlive_its_request(api, controller):
    before_delete(api, EMPTY, WAIT, limits={"objects": 0})
    subject, approved = shop(api), api.create("Database", "approved")
    api.create("Order", "o")
    request(api, subject)
    api.annotate(api.held(subject, "LimitExceeded"), {"teardown.dev/approved": "LimitExceeded"})
    api.gone(approved)
    call_off(api, subject)
    api.held(subject, "CalledOff")
    later = api.create("Database", "later")
    request(api, subject)
    api.annotate(api.held(subject, "LimitExceeded"), {"teardown.dev/approved": "LimitExceeded"})
    api.gone(later)


def test_a_policy_that_is_still_getting_ready_is_waited_for(api, proxy, start_controller):
    controller = start_controller(kubeconfig=proxy.kubeconfig)
    before_delete(api, WAIT, name="quick")
    late = before_delete(api, name="late")
    subject, database = api.guarded(shop(api), policy="late"), api.create("Database", "a")
    order = api.create("Order", "o")
    controller.kill()
    request(api, subject)
    api.patch(late, {"metadata": {"finalizers": None}})  # so that it starts with a write
    with proxy.hold(method="PATCH", path="teardownpolicies/late$"):
        controller.start()
        api.held(subject, "WaitingForObjects", policy="quick")
        api.delete(order)
        reaches(api, subject, "quick", wait="Done")
    api.gone(subject)
    assert not api.exists(database)
