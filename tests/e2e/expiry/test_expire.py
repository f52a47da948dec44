"""A subject expires only after notice, and only at the wish of someone who may delete it."""

import json
import time

import pytest

from controller.kube import clock
from tests.harness import ApiError, condition, eventually, rule
from tests.harness.kinds import ROOT
from tests.support.policies import SHOP, SLOW, caught_up, part, shop, spec
from tests.support.props import call_off

AT, AFTER, NOTICE = (
    f"teardown.dev/{key}" for key in ("expires-at", "expires-after", "expiry-notice")
)
LATER, LATEST = "2090-01-01T00:00:00Z", "2091-01-01T00:00:00Z"
PREVIEW = {"preview": "true"}
OPTED_IN = {"labelSelector": {"matchLabels": PREVIEW}}


def annotations(obj):
    return obj["metadata"].get("annotations", {})


def having(api, obj, key):
    return api.until(obj, lambda live: key in annotations(live))


def event(api, obj, reason):
    return eventually(lambda: next((e for e in api.events(obj) if e["reason"] == reason), None))


def test_an_old_object_goes_after_its_notice_despite_a_restart_and_nothing_else_does(
    api, controller, teardown
):
    def old(name, ttl="1s", **fields):
        return api.create("Shop", name, spec={"ttl": ttl}, **fields)

    owner = api.create("Order", "owner")
    reference = {key: owner[key] for key in ("apiVersion", "kind")} | {"controller": True}
    reference |= {key: owner["metadata"][key] for key in ("name", "uid")}
    # Its own finalizer keeps the notice readable, however late the test looks.
    due, dependent = old("a", finalizers=SLOW), part(api, "settings")
    young, unreadable = old("young", "24h"), old("unreadable", "soon")
    staying = [young, unreadable, old("extended", annotations={AT: LATER})]
    staying += [old("typo", annotations={AT: "friday"}), api.create("Shop", "silent")]
    staying += [old("owned", metadata={"ownerReferences": [reference]})]
    policy = api.policy(spec(expire={"after": "${subject.spec.ttl}", "notice": "4s"}))

    notice = annotations(having(api, due, NOTICE))[NOTICE]
    assert AT in event(api, due, "Expiring")["message"]
    controller.restart()
    api.unguarded(api.terminating(due))

    assert time.time() >= clock.moment(notice.split()[-1]) + 4
    assert not api.exists(dependent)
    assert [e["count"] for e in api.events(due) if e["reason"] == "Expiring"] == [1]
    assert controller.entries(event="object deleted", uid=due["metadata"]["uid"])
    for obj in staying:
        live = api.guarded(obj)
        assert "deletionTimestamp" not in live["metadata"]
        assert NOTICE not in annotations(live)
    assert "give a duration" in event(api, unreadable, "NotExpiring")["message"]
    api.until(policy, lambda live: "3 cannot expire" in condition(live)["message"])

    deadline = clock.stamp(clock.moment(young["metadata"]["creationTimestamp"]) + 24 * 3600)
    assert annotations(api.get(young))[AT] == deadline
    plan = teardown("plan", "shop/young", "-n", api.namespace, "-o", "json", "--no-dependents")
    (planned,) = json.loads(plan.stdout)["policies"]
    assert planned["expiresAt"] == deadline
    assert f"The object expires at {deadline}." in planned["notes"]

    api.policy(spec())
    api.until(young, lambda live: not annotations(live))
    assert annotations(api.get("Shop", "extended")) == {AT: LATER}
    assert api.names("ValidatingAdmissionPolicy") == []


def test_expiry_takes_the_path_of_any_deletion(api, controller):
    expire = {"after": "0s", "notice": "1ms"}
    order = {"apiVersion": "example.com/v1", "kind": "Order", "references": "object.spec.shop"}
    fields = {"inUseBy": [order], "whileInUse": "Deny", "trigger": "BeforeDelete"}
    user, dependent = api.create("Order", "user", spec={"shop": "a"}), part(api, "settings")
    api.policy(spec(expire=expire, paused=True, **fields))
    subject = shop(api)
    caught_up(api)
    assert annotations(api.get(subject)) == {}

    api.policy(spec(expire=expire, **fields))
    api.gone("Shop", "witness")
    # The server names only one of the two rules that refuse the DELETE.
    eventually(lambda: {"IsBeingUsed", "NotExpiring"} & {e["reason"] for e in api.events(subject)})
    assert "deletionTimestamp" not in api.get(subject)["metadata"]
    assert api.exists(dependent)

    api.delete(user)
    api.gone(subject)
    assert not api.exists(dependent)


def test_a_withdrawn_request_is_made_again_only_after_a_new_notice(api, controller):
    subject = api.create("Shop", "a")
    api.policy(spec(expire={"after": "0s", "notice": "1ms"}, trigger="BeforeDelete", delay="1h"))
    api.held(subject, "Delayed")
    assert len(controller.entries(event="subject expiring")) == 1

    call_off(api, subject)

    having(api, subject, "teardown.dev/requested")
    eventually(lambda: len(controller.entries(event="subject expiring")) == 2)


def test_a_lock_or_keep_mark_stops_expiry_and_the_breaker_stops_a_flood(api, controller, teardown):
    kept = api.create("Shop", "kept", annotations={"teardown.dev/keep": "true"})
    locked = api.create("Shop", "locked", labels={"teardown.dev/protected": "true"})
    flood = api.create_many("Shop", "abc")
    parts = [part(api, name, of=name) for name in "abc"]
    limits = {"subjects": {"count": 1, "per": "1h"}}

    api.policy(spec(expire={"after": "0s", "notice": "1ms"}, limits=limits, delay="1h"))

    for subject in flood:
        api.terminating(subject)
    eventually(lambda: "TooManyDeletions" in str(api.list("Teardown")))
    assert all(map(api.exists, parts))
    assert "is protected" in event(api, locked, "NotExpiring")["message"]
    assert NOTICE not in annotations(api.get(locked))
    api.label(locked, {"teardown.dev/protected": None})
    assert NOTICE in annotations(api.terminating(locked))
    assert "is marked teardown.dev/keep" in event(api, kept, "NotExpiring")["message"]
    assert "deletionTimestamp" not in api.get(kept)["metadata"]
    assert "does not expire" in teardown("plan", "shop/kept", "-n", api.namespace).stdout


def test_a_namespace_does_not_expire_while_it_has_a_kept_object(api, controller):
    mine = {"expires-with": api.namespace}
    kept, plain = (api.get("Namespace", api.new_namespace(labels=mine)) for _ in range(2))
    inside = kept["metadata"]["name"]
    api.create("Secret", "keys", namespace=inside, annotations={"helm.sh/resource-policy": "keep"})
    subject = {"apiVersion": "v1", "kind": "Namespace", "labelSelector": {"matchLabels": mine}}

    api.policy({"subject": subject, "expire": {"after": "0s", "notice": "1ms"}})

    api.gone(plain)
    assert f"Secret {inside}/keys, which is kept" in event(api, kept, "NotExpiring")["message"]
    assert "deletionTimestamp" not in api.get(kept)["metadata"]


def test_a_mark_in_another_api_group_stops_an_expiry(api, controller):
    kept, plain = (api.create("Shop", name) for name in ("kept", "plain"))
    api.create("ServiceAccount", "robot", owner=kept, annotations={"teardown.dev/keep": "true"})

    api.policy(spec(expire={"after": "0s", "notice": "1ms"}))

    api.gone(plain)
    assert "robot, which is kept" in event(api, kept, "NotExpiring")["message"]
    assert "deletionTimestamp" not in api.get(kept)["metadata"]


@pytest.mark.parametrize("fault", ["when", "invalid"])
def test_a_policy_that_cannot_judge_a_subject_may_give_it_longer(api, controller, fault):
    both, plain = api.create("Shop", "both", labels=PREVIEW), api.create("Shop", "plain")
    when = "subject.metadata.annotations['tier'] == 'a'" if fault == "when" else "1 +"
    longer = spec(subject=OPTED_IN | {"when": when}, expire={"after": "720h"})
    api.ready(api.policy(longer, "longer", wait=False), "True" if fault == "when" else "False")

    api.policy(spec(expire={"after": "0s", "notice": "1ms"}))

    api.gone(plain)
    assert (
        "policy longer may give it a later deadline" in event(api, both, "NotExpiring")["message"]
    )
    assert "deletionTimestamp" not in api.get(both)["metadata"]
    api.delete("TeardownPolicy", "longer")
    api.gone(both)


def test_the_owner_of_a_kept_object_does_not_expire_and_only_a_due_one_is_searched(
    api, start_controller, proxy, teardown
):
    start_controller(kubeconfig=proxy.kubeconfig)
    api.policy(spec(expire={"after": "${subject.spec.ttl}", "notice": "1ms"}))
    kept, plain = (api.create("Shop", name, spec={"ttl": "24h"}) for name in ("kept", "plain"))
    between = api.create("Order", "between", owner=kept)
    api.create("Secret", "keys", owner=between, annotations={"teardown.dev/keep": "true"})
    api.create("Secret", "unmarked", owner=plain)
    for each in (kept, plain):
        having(api, each, AT)
    assert not proxy.seen(path=f"/{api.namespace}/secrets")
    plan = json.loads(teardown("plan", "shop/kept", "-n", api.namespace, "-o", "json").stdout)
    (planned,) = plan["policies"]
    assert not planned.get("expiresAt")
    assert f"Secret {api.namespace}/keys, which is kept" in "".join(planned["notes"])

    for each in (kept, plain):
        api.patch(each, {"spec": {"ttl": "0s"}})

    api.gone(plain)
    message = event(api, kept, "NotExpiring")["message"]
    assert f"Secret {api.namespace}/keys, which is kept" in message
    assert "deletionTimestamp" not in api.get(kept)["metadata"]


def test_only_who_may_delete_can_opt_in_or_shorten(api, controller):
    def refused(obj, patch, words):
        with pytest.raises(ApiError, match=f"only someone who may delete this Shop can {words}"):
            editor.patch(obj, patch)

    def annotating(values):
        return {"metadata": {"annotations": values}}

    subject = OPTED_IN | {"when": "subject.?spec.?stage.orValue('') != 'live'"}
    after = "${subject.metadata.?annotations[?'ttl'].orValue('24h')}"
    policy = api.policy(spec(subject=subject, expire={"after": after}))
    editor = api.service_account("editor", [rule("get create patch", "shops", "example.com")]).api
    plain = editor.create("Shop", "plain")
    live = api.create("Shop", "live", labels=PREVIEW, spec={"stage": "live"})
    preview = having(api, api.create("Shop", "a", labels=PREVIEW, annotations={"ttl": "9h"}), AT)

    refused(plain, {"metadata": {"labels": PREVIEW}}, "make this change")
    refused(live, {"spec": {"stage": "test"}}, "make this change")
    with pytest.raises(ApiError, match="only someone who may delete"):
        editor.create("Shop", "new", labels=PREVIEW)
    for values in ({"ttl": "1s"}, {"ttl": None}, {AT: clock.now()}, {AT: "x"}, {AFTER: "1h"}):
        refused(preview, annotating(values), "shorten its life")
    forged = f"{preview['metadata']['uid']} {annotations(preview)[AT]} {clock.now()}"
    refused(preview, annotating({NOTICE: forged}), "set teardown.dev/expiry-notice")

    for place, key, value in (
        ("annotations", "helm.sh/resource-policy", " Keep"),
        ("annotations", "argocd.argoproj.io/sync-options", "Prune=false, Delete=false"),
        ("labels", "teardown.dev/protected", "true"),
    ):
        editor.patch(preview, {"metadata": {place: {key: value}}})
        for other in (None, "false"):
            refused(preview, {"metadata": {place: {key: other}}}, "make this change")
        api.patch(preview, {"metadata": {place: {key: None}}})

    editor.patch(preview, {"spec": {"size": 2}, "metadata": {"annotations": {AT: None}}})
    having(api, preview, AT)
    editor.annotate(preview, {"ttl": "10h"})
    api.until(preview, lambda now: annotations(now)[AFTER] == "10h")
    editor.annotate(preview, {AT: LATEST})
    for earlier in (LATER, None):
        refused(preview, annotating({AT: earlier}), "shorten its life")
    api.annotate(preview, {AT: LATER})
    editor.label(preview, {"preview": None})
    assert annotations(api.unguarded(preview)) == {"ttl": "10h", AT: LATER}

    assert api.get("ValidatingAdmissionPolicy", "test.expiry.teardown.dev")
    api.delete(policy)
    api.gone(policy)
    assert api.names("ValidatingAdmissionPolicy") == []


def test_a_far_deadline_is_found_by_the_sweep_and_a_refused_event_is_no_notice(
    api, start_controller, tmp_path
):
    # Python imports this at startup, so the controller sweeps often enough for a test to watch.
    (tmp_path / "sitecustomize.py").write_text(
        "from controller.reconcilers.subject import expiration\n"
        "expiration.SWEEP_SECONDS, expiration._NEAR_SECONDS = 0.2, 0.4\n"
    )
    rules = [rule("*", "*", "teardown.dev example.com admissionregistration.k8s.io")]
    rules += [rule("get list watch", "*", "*"), rule("*", "leases", "coordination.k8s.io")]
    account = api.service_account("controller", rules)
    start_controller(kubeconfig=account.kubeconfig, env={"PYTHONPATH": f"{tmp_path}:{ROOT}"})
    body = {"subject": SHOP, "expire": {"after": "3s", "notice": "1s"}}
    policy, subject = api.policy(body), shop(api)

    api.until(policy, lambda live: "events is forbidden" in condition(live)["message"])
    assert NOTICE not in annotations(api.get(subject))

    api.grant(account.user, [rule("create patch", "events")])
    api.gone(subject)
    event(api, subject, "Expired")
