import json

from tests.e2e.examples.scenes.hypershift import pod
from tests.e2e.examples.scenes.namespace import OPT_IN, deployment, stage
from tests.harness import eventually
from tests.support.props import (
    CLOUD,
    creation_refusal,
    deletion_refusal,
    freezes,
    reaches,
    request,
)
from tests.support.staging import shops


def test_a_namespace_is_frozen_and_emptied_in_order_before_it_is_deleted(api, controller, witness):
    scene = stage(api)
    name = scene.subject["metadata"]["name"]
    web = deployment(api, "web", 1, namespace=name)
    slow = pod(api, "slow", namespace=name, finalizers=[CLOUD])
    shop = api.create("Shop", "a", namespace=name, finalizers=[CLOUD])
    eventually(lambda: len(api.list("Pod", name)) == 3, "the Deployment's Pod")
    pods = api.list("Pod", name)
    kinds = {each["kind"] for each in [scene.subject, web, shop, *scene.goes]}
    seen = witness(*kinds)
    api.example("namespace.yaml")
    api.guarded(scene.subject)
    assert f"teardown delete namespaces {name}" in deletion_refusal(api, scene.subject)
    assert not deletion_refusal(api, api.get("Namespace", api.namespace))

    request(api, scene.subject)
    api.terminating(shop)
    assert not creation_refusal(api, "Secret", namespace=name)
    api.drop_finalizer(shop)
    reaches(api, scene.subject, freeze="Done", everything="Running")
    assert creation_refusal(api, "Secret", namespace=name)
    assert not creation_refusal(api, "Secret")
    api.drop_finalizer(slow)
    order, _, *mounted = scene.goes
    seen.assert_order([order, shop], [web, *pods], mounted, scene.subject)
    api.gone(scene.subject)
    seen.assert_untouched(*scene.stays)
    eventually(lambda: not freezes(api), "the freeze to be lifted")


def test_a_subject_that_holds_for_its_namespace_is_left_to_the_namespaces_delete(
    api, controller, teardown
):
    api.policy(shops(onNamespaceDeleted="Hold"))
    name = api.new_namespace()
    shop = api.guarded(api.create("Shop", "a", namespace=name))
    api.create("Order", "open", namespace=name)
    planned = json.loads(teardown("plan", "namespace", name, "-o", "json").stdout)
    assert [layer[0]["name"] for layer in planned["layers"]] == ["open", name]
    assert [hold["reason"] for hold in planned["holds"]] == ["NamespaceDeleted"]

    api.example("namespace.yaml")
    namespace = api.guarded(api.label(api.get("Namespace", name), OPT_IN))
    request(api, namespace)

    api.terminating(namespace)
    api.held(shop, "NamespaceDeleted")
