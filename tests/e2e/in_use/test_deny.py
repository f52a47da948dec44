"""`whileInUse: Deny`: the DELETE is refused, but never so that something is stuck."""

from tests.e2e.in_use.shops import LABEL, POD, deleted, labelled, protect, refusal, told, user
from tests.harness import condition, finalizers

DENY = protect(whileInUse="Deny")
RULES = ("ValidatingAdmissionPolicy", "ValidatingAdmissionPolicyBinding")


def test_a_delete_is_refused_while_the_subject_is_in_use(api, controller):
    api.policy(DENY)
    shop, order = api.create("Shop", "a"), user(api, "o", "a")
    labelled(api, shop)
    assert f"teardown why shops.example.com a -n {api.namespace}" in refusal(api, shop)

    api.label(shop, {LABEL + "test": None})
    labelled(api, shop)
    controller.kill()
    assert "in use" in refusal(api, shop)
    assert "deletionTimestamp" not in api.get(shop)["metadata"]

    api.delete(order)
    controller.start()
    api.delete(labelled(api, shop, present=False))
    api.gone(shop)


def test_the_finalizer_holds_in_the_moment_before_the_label(api, proxy, start_controller):
    start_controller(kubeconfig=proxy.kubeconfig)
    api.policy(DENY)
    shop = api.guarded(api.create("Shop", "a"))
    with proxy.pause_watches(path="/orders$"):
        order = user(api, "o", "a")
        api.delete(shop)
        told(api, shop, "/o")
    api.delete(order)
    api.gone(shop)


def test_a_doubt_keeps_the_label_and_is_noted_on_the_policy(api, controller):
    policy = api.policy(DENY)
    shop, order = api.create("Shop", "a"), user(api, "o", "a")
    labelled(api, shop)

    api.patch(order, {"spec": {"uses": [7]}})
    api.until(policy, lambda live: f"Order {api.namespace}/o" in condition(live)["message"])
    api.held(deleted(api, api.create("Shop", "b")), "InvalidExpression")
    assert "in use" in refusal(api, shop)
    api.delete(order)
    labelled(api, shop, present=False)
    api.until(policy, lambda live: condition(live)["message"] == "The policy is in force")


def test_the_status_says_which_deletions_the_rule_cannot_refuse(api, controller):
    subject = {
        "apiVersion": "admissionregistration.k8s.io/v1",
        "kind": RULES[1],
        "labelSelector": {"matchLabels": {"protected": "true"}},
    }
    api.policy(DENY | {"subject": subject}, name="bindings", wait=False)
    pods = api.policy(protect("Pod", whileInUse="Deny"))
    assert "an eviction, as by `kubectl drain`, is not refused" in condition(pods)["message"]
    bindings = api.ready(api.get("TeardownPolicy", "bindings"))
    assert "a DELETE is not refused" in condition(bindings)["message"]

    # The warnings are true of this server.
    unbound = {"policyName": "absent", "validationActions": ["Deny"]}
    binding = api.create(RULES[1], "a", labels={"protected": "true"}, spec=unbound)
    pod = api.create("Pod", "a", spec=POD)
    user(api, "o", "a")
    api.delete(labelled(api, binding, "bindings"))
    assert "this Pod is in use" in refusal(api, labelled(api, pod))
    eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": "a"}}
    api.request("POST", api.path("Pod", "a", api.namespace) + "/eviction", eviction)
    for each in (binding, pod):
        api.held(each, "IsBeingUsed")

    api.patch(pods, {"spec": {"whileInUse": "Hold"}})
    api.until(pods, lambda live: condition(live)["message"] == "The policy is in force")
    before_delete = {"subject": pods["spec"]["subject"], "trigger": "BeforeDelete"}
    steps = [
        {"name": "a", "delete": {"objects": [{"apiVersion": "v1", "kind": "Secret", "name": "a"}]}}
    ]
    drained = api.policy(before_delete | {"steps": steps}, name="before-delete")
    assert "an eviction" in condition(drained)["message"]


def test_a_namespace_with_subjects_and_their_users_still_goes(api, controller):
    api.policy(DENY | {"inUseBy": DENY["inUseBy"] + protect(by="Shop")["inUseBy"]})
    used = [api.create("Shop", "a"), user(api, "b", "a", of="Shop"), user(api, "c", "b", of="Shop")]
    user(api, "o", "c")
    for shop in used:
        labelled(api, shop)

    api.delete("Namespace", api.namespace)
    api.gone("Namespace", api.namespace)


def test_the_garbage_collector_is_admitted_and_the_finalizer_holds(api, controller):
    api.policy(DENY)
    owner, order = api.create("Gateway", "owner"), user(api, "o", "a")
    shop = api.seen_by_collector(labelled(api, api.create("Shop", "a", owner=owner)))

    api.delete(owner, propagation="Foreground")
    api.held(shop, "IsBeingUsed")
    api.delete(order)
    api.gone(shop)
    api.gone(owner)


def test_each_policy_takes_its_own_label_and_rules_when_it_goes(api, controller):
    first, _ = api.policy(DENY, "first"), api.policy(DENY, "second")
    shop, order = api.create("Shop", "a"), user(api, "o", "a")
    labelled(api, labelled(api, shop, "first"), "second")

    api.delete(first)
    api.gone(first)
    assert list(api.get(shop)["metadata"]["labels"]) == [LABEL + "second"]
    assert finalizers(api.get(shop)) == ["teardown.dev/second"]
    for kind in RULES:
        assert api.names(kind, labels="teardown.dev/policy") == ["second.in-use.teardown.dev"]
    assert "in use" in refusal(api, shop)

    api.policy(protect(), "second")
    api.delete(labelled(api, shop, "second", present=False))
    api.held(shop, "IsBeingUsed")
    assert not any(api.names(kind, labels="teardown.dev/policy") for kind in RULES)
    assert api.exists(order)
