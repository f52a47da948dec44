from tests.clusters.props import (
    CLOUD,
    creation_refusal,
    deletion_refusal,
    freezes,
    reaches,
    request,
)
from tests.examples.scenes.hypershift import pod
from tests.examples.scenes.namespace import deployment, stage
from tests.harness import eventually


def test_a_namespace_is_frozen_and_emptied_in_order_before_it_is_deleted(api, controller, witness):
    scene = stage(api)
    name = scene.subject["metadata"]["name"]
    web = deployment(api, "web", 1, namespace=name)
    slow = pod(api, "slow", namespace=name, finalizers=[CLOUD])
    eventually(lambda: len(api.list("Pod", name)) == 3, "the Deployment's Pod")
    pods = api.list("Pod", name)
    kinds = {each["kind"] for each in [scene.subject, web, *scene.goes]}
    seen = witness(*kinds)
    api.example("namespace.yaml")
    api.guarded(scene.subject)
    assert f"teardown delete namespaces {name}" in deletion_refusal(api, scene.subject)
    assert not deletion_refusal(api, api.get("Namespace", api.namespace))

    request(api, scene.subject)
    reaches(api, scene.subject, freeze="Done", workloads="Running", claims="Pending")
    assert creation_refusal(api, "Secret", namespace=name)
    assert not creation_refusal(api, "Secret")
    api.drop_finalizer(slow)
    _, claim, *credentials = scene.goes
    seen.assert_order([web, *pods], claim, credentials, scene.subject)
    api.gone(scene.subject)
    seen.assert_untouched(*scene.stays)
    eventually(lambda: not freezes(api), "the freeze to be lifted")
