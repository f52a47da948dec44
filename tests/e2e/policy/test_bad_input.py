"""Bad input names its field and cause, deletes nothing, and leaves everything else running."""

import msgspec
import pytest

from tests.harness import ApiError, condition, eventually, finalizers
from tests.support.policies import delete, owned, part, shop, spec, untouched

MAPS = {"apiVersion": "v1", "kind": "ConfigMap"}

REFUSED_BY_THE_CRD = [
    (spec(delete("a", owned(wher="true"))), "wher"),
    (spec(delete("a", MAPS)), "spec.steps[0].delete.objects[0]: .*narrows nothing"),
    (spec(delete("a", MAPS | {"labelSelector": {"matchLabels": {}}})), "narrows nothing"),
    (spec(delete("a", MAPS | {"all": False})), "narrows nothing"),
    (spec(delete("a", owned(namespace="x", allNamespaces=True))), "not both"),
    (spec({"name": "a"}), "exactly one of"),
    (spec(delete("a"), delete("a")), "same name"),
    (spec(delete("a", timeout="soon")), "spec.steps[0].timeout"),
    (spec(delete("a", owned(where="true || " * 600 + "true"))), "where: Too long"),
    (spec(*(delete(f"s{n}") for n in range(65))), "spec.steps: Too many"),
]

REPORTED_ON_THE_POLICY = {
    "cycle": (
        spec(delete("a", after=["b"]), delete("b")),
        "InvalidSteps",
        "cycle: a after b after a",
    ),
    "after": (spec(delete("a", after=["c"])), "InvalidSteps", "after: there is no step named 'c'"),
    "syntax": (
        spec(delete("a", owned(where="object.("))),
        "InvalidExpression",
        "where: the expression does not compile",
    ),
    "variable": (spec(delete("a", when="object.x")), "InvalidExpression", "spec.steps[0].when"),
    "template": (
        spec(delete("a", owned(name="${subject"))),
        "InvalidExpression",
        "name: a ${ is never closed",
    ),
    "scope": (spec(delete("a", owned("Region", namespace="x"))), "InvalidSteps", "cluster-scoped"),
    "default": (spec(subject={"kind": "Region"}), "InvalidSteps", "no default namespace"),
    "size": (
        spec(delete("a", *[owned(where="true" + " " * 4000)] * 40)),
        "InvalidSteps",
        "limit of 128 KiB",
    ),
}


def test_what_a_schema_can_refuse_is_refused_at_apply(api):
    for policy, cause in REFUSED_BY_THE_CRD:
        with pytest.raises(ApiError, match=cause.replace("[", r"\[")):
            api.policy(policy, wait=False)
    with pytest.raises(ApiError, match=r"metadata.name: Too long"):
        api.policy(spec(), name="x" * 64, wait=False)


def test_an_invalid_policy_says_why_and_leaves_the_others_running(api, controller):
    policies = {
        name: api.policy(policy, name=name, wait=False)
        for name, (policy, _, _) in REPORTED_ON_THE_POLICY.items()
    }
    for name, (_, reason, cause) in REPORTED_ON_THE_POLICY.items():
        assert cause in condition(api.ready(policies[name], "False", reason))["message"]
    api.policy(spec(delete("orders", owned("Order"))))
    subject, order, spared = shop(api), part(api, "order", "Order"), part(api, "map")
    assert finalizers(subject) == ["teardown.dev/test"]
    api.delete(subject)
    api.gone(subject)
    assert not api.exists(order)
    assert untouched(api, spared)


def test_an_expression_that_fails_on_one_object_deletes_none(api, controller):
    api.policy(spec(delete("maps", owned(where="object.data.size == 'small'"))))
    held, maps = shop(api), [part(api, "fine", data={"size": "small"}), part(api, "odd")]
    other, target = shop(api, "b"), part(api, "other", of="b", data={"size": "small"})
    api.delete(held)
    api.delete(other)
    message = api.held(held, "InvalidExpression")["status"]["message"]
    assert f"objects[0].where: the expression fails on ConfigMap {api.namespace}/odd" in message
    api.gone(other)
    assert not api.exists(target)
    assert untouched(api, *maps)


def test_a_name_too_long_to_be_a_label_value(api, controller):
    api.policy(spec())
    subject, lookalike = shop(api, "x" * 64), part(api, "map", of="x" * 63)
    api.delete(subject)
    message = api.held(subject, "InvalidExpression")["status"]["message"]
    assert "matchLabels.shop: the result is unusable: a label value may have at most 63" in message
    assert untouched(api, lookalike)


def test_an_expression_past_the_cost_limit_holds_its_subject(api, controller):
    loops = "subject.spec.n.all(a, subject.spec.n.all(b, a + b >= 0))"
    api.policy(spec(delete("maps", when=loops)))
    costly, cheap = shop(api, spec={"n": list(range(200))}), shop(api, "b", spec={"n": [1]})
    api.delete(costly)
    api.delete(cheap)
    assert "10,000 iterations" in api.held(costly, "InvalidExpression")["status"]["message"]
    api.gone(cheap)


def test_a_flood_of_matches_holds_only_its_own_subject(api, controller):
    flood = "subject.spec.n.exists(a, object.metadata.name.matches('(.?){900}z'))"
    api.policy(spec(delete("maps", owned(where=flood))))
    costly, cheap = shop(api, "a", spec={"n": [0] * 8_000}), shop(api, "b", spec={"n": [0]})
    kept, deleted = part(api, "map", of="a"), part(api, "quiz", of="b")
    api.delete(costly)
    api.delete(cheap)
    api.gone(cheap)
    assert "limit of 1 s" in api.held(costly, "InvalidExpression")["status"]["message"]
    assert untouched(api, kept)
    assert not api.exists(deleted)


def test_kubectl_explain_describes_the_fields(kubectl):
    words = "explain", "teardownpolicy.spec.steps.after"
    # The server publishes a CRD's schema a moment after it begins to serve the kind.
    eventually(lambda: "must finish first" in kubectl(*words).stdout)


def test_an_object_nested_too_deeply_holds_its_step_and_not_the_process(api, controller, kubectl):
    api.policy(spec(delete("orders", owned("Order", where="has(object.spec)"))))
    subject, order = shop(api), part(api, "order", "Order")
    nested = '{"spec":' + '{"a":' * 4000 + "1" + "}" * 4001
    patch = ["patch", "order", "order", "-n", api.namespace, "--type=merge", "-p", nested]
    assert kubectl(*patch).returncode == 0
    api.delete(subject)
    try:
        msgspec.json.decode(nested)  # Later Pythons can go that deep, and then it is deleted.
    except RecursionError:
        assert "nested too deeply" in api.held(subject, "Unreachable")["status"]["message"]
        assert kubectl("delete", "order", "order", "-n", api.namespace).returncode == 0
    api.gone(subject)
    assert not api.exists(order)
