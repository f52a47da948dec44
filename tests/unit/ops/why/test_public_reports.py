"""Stuck deletions that people have reported on GitHub, each staged anew from its description.

A test passes if `why` names what the report found to be the cause, and advises nothing futile.
More are in test_public_reports_on_a_server.py, and one is in test_every_wait_ends.py.
"""

from tests.harness import rule
from tests.unit.graph.building import obj
from tests.unit.ops.why.in_memory import doomed_namespace, held_by, operator, terminating, why

DATABASES = rule("get list watch update patch", "databases", "example.com")
KOPF = "kopf.zalando.org/KopfFinalizerMarker"
ARGO = "resources-finalizer.argocd.argoproj.io"


def test_a_garbage_collector_finalizer_in_a_namespaces_spec():
    """kubernetes/kubernetes#77086"""
    chain, advice = why(doomed_namespace("foregroundDeletion"))
    assert "/finalize" in chain
    assert "--finalizer foregroundDeletion" in advice
    assert "install the operator" not in advice


def test_a_kopf_operator_of_namespaces_that_is_not_running():
    """rgeraskin/remove-empty-ns-operator#5"""
    sweeper = operator("sweeper", rule("get list watch patch delete", "namespaces"), replicas=0)
    chain, advice = why(held_by("Namespace", "doomed", KOPF, "kopf"), *sweeper)
    assert "Deployment system/sweeper is not running" in chain
    assert "install the operator" not in advice


def test_a_snapshot_that_never_becomes_ready_holds_its_claim():
    """kubernetes-csi/external-snapshotter#1305"""
    group = "snapshot.storage.k8s.io"
    rights = rule("update", "persistentvolumeclaims"), rule("update", "volumesnapshots", group)
    spec = {"source": {"persistentVolumeClaimName": "data"}}
    finalizer = "snapshot.storage.kubernetes.io/pvc-as-source-protection"
    chain, advice = why(
        held_by("PersistentVolumeClaim", "data", finalizer),
        obj(f"VolumeSnapshot.{group}", "broken", spec=spec),
        obj(f"VolumeSnapshot.{group}", "nightly", spec=spec, status={"readyToUse": True}),
        *operator("snapshot-controller", *rights),
    )
    assert "VolumeSnapshot shop/broken" in chain
    assert "nightly" not in chain + advice


def test_a_running_operator_has_lost_its_credentials():
    """crossplane-contrib/provider-kubernetes#38"""
    said = 'cannot get credentials: Secret "cloud" not found'
    conditions = [{"type": "Synced", "status": "False", "reason": "Error", "message": said}]
    database = held_by("Database", "db", status={"conditions": conditions})
    chain, _ = why(database, *operator("provider", DATABASES))
    assert "Deployment system/provider is running" in chain
    assert said in chain


def test_a_gateway_still_uses_its_class():
    """tigera/operator#5292"""
    group = "gateway.networking.k8s.io"
    chain, _ = why(
        held_by(
            f"GatewayClass.{group}", "envoy", f"gateway-exists-finalizer.{group}", namespace=""
        ),
        obj(f"Gateway.{group}", "public", spec={"gatewayClassName": "envoy"}),
        obj(f"Gateway.{group}", "internal", spec={"gatewayClassName": "nginx"}),
        *operator("envoy-gateway", rule("update patch", "gatewayclasses", group)),
    )
    assert "Gateway shop/public" in chain
    assert "internal" not in chain


def test_an_operator_was_stopped_before_its_objects_were_deleted():
    """carlosedp/lbconfig-operator#5"""
    chain, advice = why(held_by("Database", "db"), *operator("balancer", DATABASES, replicas=0))
    assert "Deployment system/balancer is not running (scaled to 0)" in chain
    assert "--replicas=1" in advice


def test_a_finalizer_that_was_written_by_hand_holds_a_namespace():
    """rancher/rancher#35427"""
    stuck = held_by("ConfigMap", "stuck", "stuck.io/stuck", "kubectl-create", namespace="doomed")
    chain, advice = why(doomed_namespace(), stuck)
    assert "finalizer stuck.io/stuck, which kubectl-create added" in chain
    assert "kubectl patch configmaps stuck -n doomed" in advice


def test_an_operators_role_is_uninstalled_before_the_operator():
    """kube-logging/logging-operator#1873"""
    database = held_by("Database", "db", "logging.banzaicloud.io/finalizer")
    chain, advice = why(database, *operator("logging-operator"))
    assert "Deployment system/logging-operator is running" in chain
    assert "let ServiceAccount system/logging-operator update" in advice


def test_an_upgraded_provisioner_may_not_patch_volumes():
    """kubernetes-csi/external-provisioner#1277"""
    rights = rule("get list watch create delete", "persistentvolumes")
    driver = operator("efs-csi-controller", rights, image="example.com/csi-provisioner:v5")
    finalizer = "external-provisioner.volume.kubernetes.io/finalizer"
    spec = {"csi": {"driver": "efs.csi.aws.com", "volumeHandle": "disk"}}
    _, advice = why(
        held_by("PersistentVolume", "disk", finalizer, "csi-provisioner", spec=spec), *driver
    )
    assert "let ServiceAccount system/efs-csi-controller update" in advice


def test_a_volume_is_deleted_while_it_is_bound():
    """kubernetes/kubernetes#69697"""
    bound = {"claimRef": {"namespace": "shop", "name": "data"}}
    disk = terminating("PersistentVolume", "disk", "kubernetes.io/pv-protection", spec=bound)
    chain, advice = why(disk, obj("PersistentVolumeClaim", "data"))
    assert "PersistentVolumeClaim shop/data" in chain
    assert "finalizers" not in advice


def test_a_kopf_handler_retries_for_ever():
    """nolar/kopf#1134"""
    handler = {"purpose": "delete", "retries": 9000, "success": False, "message": "not made yet"}
    status = {"kopf": {"progress": {"delete": handler}}}
    database = held_by("Database", "db", KOPF, "kopf", status=status)
    assert "not made yet" in why(database, *operator("checker", DATABASES))[0]


def argo_cd():
    rights = rule("update patch", "applications appprojects", "argoproj.io")
    return operator("argocd-application-controller", rights)


def test_an_applications_project_was_deleted_first():
    """argoproj/argo-cd#4369"""
    said = 'appproject.argoproj.io "shop" not found'
    status = {"conditions": [{"type": "DeletionError", "message": said}]}
    chain, _ = why(held_by("Application.argoproj.io", "web", ARGO, status=status), *argo_cd())
    assert said in chain


def test_applications_still_belong_to_a_project():
    """argoproj/argo-cd#9722"""
    chain, _ = why(
        held_by("AppProject.argoproj.io", "shop", ARGO),
        obj("Application.argoproj.io", "web", spec={"project": "shop"}),
        obj("Application.argoproj.io", "unrelated", spec={"project": "default"}),
        *argo_cd(),
    )
    assert "Application shop/web" in chain
    assert "unrelated" not in chain


def test_an_operator_says_in_a_normal_event_what_it_waits_for():
    """aws/karpenter-provider-aws#6462"""
    said = {"reason": "WaitingOnNodeClaimTermination", "message": "Waiting on default-4jf2r"}
    event = obj("Event", "waiting", type="Normal", lastTimestamp="2020-01-01T00:00:05Z", **said)
    chain, _ = why(held_by("Database", "db"), *operator("karpenter", DATABASES), events=[event])
    assert "default-4jf2r" in chain


def test_a_load_balancer_controller_has_no_cloud_credentials():
    """kubernetes-sigs/aws-load-balancer-controller#2894: only its log shows that."""
    ingresses = rule("update patch", "ingresses", "networking.k8s.io")
    own = rule("update", "targetgroupbindings", "elbv2.k8s.aws")
    web = held_by("Ingress", "web", "ingress.k8s.aws/resources", "controller")
    _, advice = why(web, *operator("aws-load-balancer-controller", ingresses, own))
    assert "kubectl logs deployments.apps/aws-load-balancer-controller" in advice
