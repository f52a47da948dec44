from tests.e2e.examples.scenes.cluster_api import stage
from tests.support.props import deletion_refusal, freezes, request, thawed


def staged(api, guest_api, **options):
    scene = stage(api, guest=lambda: guest_api, **options)
    api.example("cluster-api.yaml")
    api.guarded(scene.subject)
    return scene


def test_a_cluster_is_emptied_of_cloud_resources_before_it_is_deleted(api, guest_api, controller):
    # The example names v1beta1, which Cluster API 1.16 is due to stop serving.
    scene = staged(api, guest_api, version="v1beta2")
    assert "teardown delete clusters.cluster.x-k8s.io guest" in deletion_refusal(api, scene.subject)
    # The kubeconfig is deleted too early, and is kept for as long as it is needed.
    secret, *at_home = scene.stays
    api.delete(api.guarded(secret))
    api.held(secret, "IsBeingUsed")
    request(api, scene.subject)
    api.gone(scene.subject)
    assert not any(map(guest_api.exists, scene.guest_goes))
    for where, objects in ((guest_api, scene.guest_stays), (api, at_home)):
        assert all("deletionTimestamp" not in where.get(each)["metadata"] for each in objects)
    api.gone(secret)
    thawed(guest_api, "ConfigMap")


def test_clusterctl_move_removes_nothing_and_finds_no_finalizer_on_other_clusters(
    api, guest_api, controller, witness
):
    labels = {"cluster.x-k8s.io/cluster-name": "plain"}
    not_opted_in = api.create("Secret", "plain-kubeconfig", labels=labels)
    scene = staged(api, guest_api)
    api.guarded(scene.stays[0])
    seen = witness(*{each["kind"] for each in scene.guest_goes}, api=guest_api)
    api.annotate(scene.subject, {"clusterctl.cluster.x-k8s.io/delete-for-move": ""})
    api.delete(scene.subject)
    api.gone(scene.subject)
    seen.assert_untouched(*scene.guest_goes)
    assert not freezes(guest_api)
    assert api.get(not_opted_in) == not_opted_in, "a move would copy a finalizer"
