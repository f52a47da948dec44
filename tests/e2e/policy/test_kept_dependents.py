"""A step deletes nothing that would take along an object which the policy keeps."""

import json

from tests.harness import eventually
from tests.support.staging import DATABASES, shops

KEEP = {"teardown.dev/keep": "true"}
OURS = {"shop": "a"}


def deleting(name, *kinds):
    custom = ("Database", "Gateway")
    objects = [
        {**DATABASES, "apiVersion": "example.com/v1" if kind in custom else "v1", "kind": kind}
        for kind in kinds
    ]
    return {"name": name, "delete": {"objects": objects}}


def test_both_stay_whichever_step_selects_the_child_and_the_plan_says_so(api, controller, teardown):
    steps = [
        deleting("early", "Secret"),
        deleting("parents", "Database", "Gateway", "Service", "ServiceAccount"),
        deleting("late", "ConfigMap", "Endpoints"),
    ]
    api.policy(shops(steps=steps))
    shop = api.guarded(api.create("Shop", "a"))

    def parent(name):
        return api.create("Database", name, labels=OURS)

    def kept(kind, name, **fields):
        marks = KEEP | fields.pop("annotations", {})
        return api.create(kind, name, labels=OURS, annotations=marks, **fields)

    staying = []
    for kind in ("Secret", "Gateway", "ConfigMap"):
        staying.append(owner := parent(f"of-{kind.lower()}"))
        staying.append(kept(kind, f"kept-{kind.lower()}", owner=owner))
    staying.append(top := parent("top"))
    unselected = api.create("Order", "between", owner=top)
    staying.append(kept("ConfigMap", "grandchild", owner=unselected))
    staying.append(api.create("Service", "manual", labels=OURS, spec={"clusterIP": "None"}))
    staying.append(kept("Endpoints", "manual"))
    staying.append(api.create("ServiceAccount", "robot", labels=OURS))
    of_robot = {"kubernetes.io/service-account.name": "robot"}
    token_type = "kubernetes.io/service-account-token"
    staying.append(kept("Secret", "token", annotations=of_robot, type=token_type))
    going = [plain := parent("plain"), api.create("ConfigMap", "child", labels=OURS, owner=plain)]
    going.append(one_of_two := parent("one-of-two"))
    staying.append(co_owned := kept("ConfigMap", "co-owned", owner=one_of_two))
    other = api.create("Order", "other-owner")
    reference = {"apiVersion": other["apiVersion"], "kind": "Order", "name": "other-owner"}
    owners = [
        *co_owned["metadata"]["ownerReferences"],
        reference | {"uid": other["metadata"]["uid"]},
    ]
    api.patch(co_owned, {"metadata": {"ownerReferences": owners}})
    expected = sorted((each["kind"], each["metadata"]["name"]) for each in staying)

    plan = json.loads(teardown("plan", "shop", "a", "-n", api.namespace, "-o", "json").stdout)
    planned = [each for step in plan["policies"][0]["steps"] for each in step["kept"]]
    assert sorted((each["kind"], each["name"]) for each in planned) == expected

    api.delete(shop)
    api.gone(shop)
    eventually(lambda: not any(map(api.exists, going)), "the others to go")
    assert not [each for each in (*staying, unselected) if not api.exists(each)]


def test_a_step_holds_while_a_later_ones_keep_marks_cannot_be_read(api, start_controller, proxy):
    start_controller(kubeconfig=proxy.kubeconfig)
    api.policy(shops(steps=[deleting("parents", "Database"), deleting("children", "Gateway")]))
    shop = api.guarded(api.create("Shop", "a"))
    parent = api.create("Database", "parent", labels=OURS)
    child = api.create("Gateway", "child", labels=OURS, annotations=KEEP, owner=parent)

    with proxy.fail(403, method="GET", path="/gateways"):
        api.delete(shop)
        api.held(shop, "Forbidden")
    api.gone(shop)
    assert api.exists(parent)
    assert api.exists(child)
