"""manifests/examples/hypershift.yaml on two control planes. The test plays the cloud."""

from tests.e2e.examples.scenes.hypershift import (
    claim,
    hosted_cluster,
    pod,
    service,
    stage,
    volume_spec,
)
from tests.harness import condition, eventually, finalizers
from tests.harness.kinds import definition
from tests.support.props import (
    CLAIM_SPEC,
    CLOUD,
    CONTAINERS,
    creation_refusal,
    deletion_refusal,
    freezes,
    kubeconfig_secret,
    reaches,
    request,
    thawed,
)

OWNED = {"ingresscontroller.operator.openshift.io/owning-ingresscontroller": "default"}
CONFIG = "Config.imageregistry.operator.openshift.io"
DESTROY = "openshift.io/destroy-cluster"
FROZEN = {
    "Pod": {"containers": CONTAINERS},
    "PersistentVolumeClaim": CLAIM_SPEC,
    "PersistentVolume": volume_spec("Delete"),
    "Service": {"ports": [{"port": 80}]},
    "IngressController": {},
}


def listed(step):
    return sorted(each["name"] for each in step.get("objects", []))


def test_five_groups_empty_the_guest_independently_before_the_cluster_is_deleted(
    api, guest_api, controller, witness, real_crds
):
    guest, held = guest_api, {"finalizers": [CLOUD]}
    api.operator_crd("HostedCluster", real=real_crds)
    for kind in ("Config", "IngressController"):
        guest.operator_crd(kind, real=real_crds)
    snapshots = definition("VolumeSnapshot", group="snapshot.storage.k8s.io")
    snapshots["metadata"]["annotations"] = {"api-approved.kubernetes.io": "unapproved, a stand-in"}
    guest.install_crd(snapshots)
    registry = guest.create(
        CONFIG,
        "cluster",
        spec={"managementState": "Managed", "replicas": 1},
        status={"storage": {"managementState": "Managed"}, "storageManaged": True},
    )
    ingress = guest.create("IngressController", "default", spec={}, **held)
    router = pod(guest, "router", node="a", namespace=guest.new_namespace("openshift-ingress"))
    public = service(guest, "public", **held)
    owned = [service(guest, "labelled", labels=OWNED), service(guest, "noted", annotations=OWNED)]
    database, data = pod(guest, "database", "data", node="a"), claim(guest, "data")
    disk = guest.create("PersistentVolume", "disk", spec=volume_spec("Delete"))
    snapshot = guest.create("VolumeSnapshot", "nightly", **held)
    spared = [
        service(guest, "internal", "ClusterIP"),
        pod(guest, "web"),
        guest.create("PersistentVolume", "retained", spec=volume_spec("Retain")),
    ]
    at_home = [service(api, "public"), pod(api, "database", "data"), claim(api, "data")]
    in_guest = witness("Service", "Pod", "PersistentVolume", api=guest)
    home = witness("Service", "Pod", "PersistentVolumeClaim")
    kubeconfig_secret(api, guest.plane.kubeconfig, "guest-admin-kubeconfig")
    api.example("hypershift.yaml")
    cluster = api.guarded(hosted_cluster(api))
    assert "teardown delete" in deletion_refusal(api, cluster)
    request(api, cluster)

    remaining = {
        "registry-storage": ["cluster"],
        "ingress-controllers": ["default"],
        "load-balancers": ["public"],
        "claims": ["data", "database"],
        "snapshots": ["nightly"],
    }

    def all_are_listed():
        found = reaches(api, cluster, freeze="Done", routers="Done")
        assert {name: listed(found[name]) for name in remaining} == remaining
        return CLOUD in found["load-balancers"]["objects"][0]["note"]

    eventually(all_are_listed)
    assert not guest.exists(router), "it has a node, so only no grace period removes it"
    assert guest.get(registry)["spec"]["managementState"] == "Removed"
    for kind, spec in FROZEN.items():
        assert "is being torn down" in creation_refusal(guest, kind, spec=spec)
    assert not creation_refusal(api, "Pod", spec=FROZEN["Pod"])
    progress = "CloudResourcesCleanupProgressing"
    live = api.until(cluster, lambda c: "nightly" in condition(c, progress).get("message", ""))
    assert "deletionTimestamp" not in live["metadata"]

    # From the last group to the first, so that none can be waiting for one above it.
    guest.drop_finalizer(snapshot)
    guest.delete(database, gracePeriodSeconds=0)
    reaches(api, cluster, snapshots="Done", claims="Done", volumes_gone="Running")
    assert not guest.exists(data)
    guest.delete(disk)
    guest.drop_finalizer(public)
    reaches(api, cluster, volumes_gone="Done", load_balancers="Done")
    eventually(
        lambda: listed(reaches(api, cluster)["load-balancers-gone"]) == ["labelled", "noted"]
    )
    in_guest.assert_untouched(*owned)
    for each in owned:
        guest.delete(each)
    guest.drop_finalizer(ingress)
    found = reaches(api, cluster, load_balancers_gone="Done", ingress_controllers="Done")
    assert found["registry-storage"]["state"] == "Running"
    guest.patch_status(registry, {"storage": {"managementState": "Unmanaged"}})

    api.gone(cluster)
    api.held(cluster, "Completed")
    in_guest.assert_untouched(*spared)
    home.assert_untouched(*at_home)
    thawed(guest, "Pod", spec=FROZEN["Pod"])


def test_no_annotation_no_cleanup(api, guest_api, controller, witness):
    scene = stage(api, guest=lambda: guest_api)
    seen = witness(*{each["kind"] for each in scene.guest_goes}, api=guest_api)
    api.annotate(scene.subject, dict.fromkeys(scene.subject["metadata"]["annotations"]))
    api.example("hypershift.yaml")
    request(api, scene.subject)
    api.guarded(hosted_cluster(api, "later"))
    api.delete(scene.subject)
    assert not api.exists(scene.subject)
    secret = api.guarded(scene.stays[0])
    api.delete(secret)
    api.gone(secret)
    seen.assert_untouched(*scene.guest_goes)
    assert not freezes(guest_api)


def test_deleting_the_namespace_keeps_the_kubeconfig_until_the_guest_is_empty(
    api, guest_api, controller
):
    scene = stage(api, guest=lambda: guest_api)
    slow = service(guest_api, "slow", finalizers=[CLOUD])
    api.example("hypershift.yaml")
    secret = api.guarded(scene.stays[0])
    api.guarded(scene.subject)
    api.delete("Namespace", api.namespace)
    api.held(secret, "IsBeingUsed")
    guest_api.terminating(slow)
    guest_api.drop_finalizer(slow)
    api.gone(scene.subject)
    api.gone(secret)
    assert not any(map(guest_api.exists, scene.guest_goes))
    thawed(guest_api, "Pod", spec=FROZEN["Pod"])


def test_hypershift_destroy_cluster_can_be_run_again_after_the_teardown(api, guest_api, controller):
    """That command adds its finalizer and the annotation, and then sends a plain DELETE."""
    scene = stage(api, guest=lambda: guest_api)
    cluster = api.patch(scene.subject, {"metadata": {"finalizers": [DESTROY]}})
    api.example("hypershift.yaml")
    assert "teardown delete" in deletion_refusal(api, api.guarded(cluster))

    request(api, cluster)
    api.terminating(cluster)
    api.unguarded(cluster)

    assert not any(map(guest_api.exists, scene.guest_goes))
    assert not deletion_refusal(api, cluster)
    assert finalizers(api.get(cluster)) == [DESTROY]
