"""`mode: Audit` records what would be done, changes and refuses nothing, and releases."""

from tests.e2e.safety.shops import ORDERS, OURS, delete, labelled, spec
from tests.harness import finalizers

JOB = {"template": {"spec": {"containers": [{"name": "c", "image": "none"}]}}}


def test_audit_records_every_action_and_changes_and_refuses_nothing(api, start_controller, proxy):
    start_controller(kubeconfig=proxy.kubeconfig)
    shop = api.create("Shop", "corner")
    api.create("Order", "open", spec={"shop": "corner"})
    api.create("ConfigMap", "settings", labels=OURS)
    api.create("ConfigMap", "ledger", labels=OURS | {"teardown.dev/keep": "true"})
    api.create("Secret", "key", labels=OURS)
    secrets = {"objects": [labelled("Secret")]}
    steps = [
        delete(),
        {"name": "wait", "waitFor": secrets},
        {"name": "patch", "patch": secrets | {"merge": {"metadata": {"labels": {"a": "b"}}}}},
        {"name": "freeze", "freeze": secrets},
        {"name": "job", "job": {"spec": JOB}},
        delete("never", when="false"),
    ]
    refusals = {"trigger": "BeforeDelete", "inUseBy": ORDERS, "whileInUse": "Deny"}
    api.policy(spec(*steps, mode="Audit", statusCondition="Leaving", **refusals))

    api.delete(api.guarded(shop))
    api.gone(shop)

    status = api.held(shop, "Audited")["status"]
    assert status["phase"] == "Done"
    assert f"used by Order {api.namespace}/open" in status["message"]
    assert [step["message"].split(" ")[1] for step in status["steps"]] == [
        *("delete", "wait", "patch", "refuse", "run", "be"),
    ]
    assert [obj["name"] for obj in status["steps"][0]["objects"]] == ["settings"]
    assert [obj["name"] for obj in status["steps"][0]["keptObjects"]] == ["ledger"]
    writes = {r.path for r in proxy.requests if r.method != "GET"}
    bookkeeping = ("/apis/teardown.dev/", "/events", "reviews")
    assert {p for p in writes if not any(word in p for word in bookkeeping)} == {api.path(shop)}


def test_audit_records_what_would_hold_and_releases_anyway(api, start_controller, proxy):
    start_controller(kubeconfig=proxy.kubeconfig)
    shop = api.create("Shop", "corner")
    api.create("ConfigMap", "settings", labels=OURS)
    steps = delete(), delete("secrets", labelled("Secret")), delete("bad", when="subject.spec.x")
    api.policy(spec(*steps, mode="Audit", limits={"objects": 0}))
    proxy.fail(403, path="/secrets")

    api.delete(api.guarded(shop))
    api.gone(shop)

    reasons = [step["reason"] for step in api.held(shop, "Audited")["status"]["steps"]]
    assert reasons == ["LimitExceeded", "Forbidden", "InvalidExpression"]


def test_audit_neither_waits_for_nor_weakens_an_enforcing_policy(api, controller):
    shop = api.create("Shop", "corner")
    order = api.create("Order", "open", spec={"shop": "corner"})
    settings = api.create("ConfigMap", "settings", labels=OURS)
    key = api.create("Secret", "key", labels=OURS)
    api.policy(spec(inUseBy=ORDERS), "enforce")
    api.policy(spec(delete("secrets", labelled("Secret")), mode="Audit"), "audit")
    api.guarded(shop, policy="enforce")

    api.delete(api.guarded(shop, policy="audit"))
    api.held(shop, "IsBeingUsed", policy="enforce")
    assert finalizers(api.unguarded(shop, policy="audit")) == ["teardown.dev/enforce"]

    api.delete(order)
    api.gone(shop)
    assert (api.exists(settings), api.exists(key)) == (False, True)


def test_switching_to_audit_in_mid_teardown_stops_the_steps(api, controller):
    shop = api.create("Shop", "corner")
    api.create("ConfigMap", "slow", labels=OURS, finalizers=["example.com/slow"])
    key = api.create("Secret", "key", labels=OURS)
    steps = delete(), delete("secrets", labelled("Secret"))
    api.policy(spec(*steps))
    api.delete(api.guarded(shop))
    api.held(shop, "WaitingForObjects")

    api.policy(spec(*steps, mode="Audit"))

    api.gone(shop)
    message = api.held(shop, "Audited")["status"]["message"]
    assert api.exists(key)
    assert "nothing was changed" not in message
