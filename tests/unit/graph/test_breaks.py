"""What stays, and needs something that goes."""

import pytest

from controller.graph.breaks import breaks
from tests.harness import rule
from tests.unit.graph.building import graph_of, obj
from tests.unit.graph.workloads import (
    bound_claim,
    deleting,
    granted,
    operator,
    pods_of,
    storage_driver,
    webhook,
    workload,
)

GATEWAY, ROUTE = "Gateway.gateway.networking.k8s.io", "HTTPRoute.gateway.networking.k8s.io"
X = {"name": "x"}


def broken(going, *others, **options):
    """The confidence for each object that breaks."""
    graph = graph_of(*(going if isinstance(going, list) else [going]), *others)
    found = breaks(graph, deleting(graph, going, **options))
    return {f"{e.dependent.resource.kind}/{e.dependent.meta.name}": e.confidence for e in found}


@pytest.mark.parametrize(
    ("kind", "spec", "target", "expected"),
    [
        ("App", {"tls": {"secretName": "x"}}, "Secret", "Proven"),
        ("App", {"env": [{"valueFrom": {"secretKeyRef": X}}]}, "Secret", "Proven"),
        ("App", {"configMapKeyRef": X}, "ConfigMap", "Proven"),
        ("App", {"apiTokenSecretRef": X}, "Secret", "Proven"),
        ("App", {"TLSSecretRef": X}, "Secret", "Proven"),
        ("App", {"existingSecret": "x"}, "Secret", "Proven"),
        ("App", {"imagePullSecrets": [X]}, "Secret", "Proven"),
        ("App", {"secretNames": ["x"]}, "Secret", "Proven"),
        ("App", {"from": [{"kind": "ConfigMap", **X}]}, "ConfigMap", "Proven"),
        ("App", {"issuerRef": X}, "Issuer.cert-manager.io", "Proven"),
        ("App", {"database": X}, "Database", "Proven"),
        (GATEWAY, {"listeners": [{"tls": {"certificateRefs": [X]}}]}, "Secret", "Proven"),
        (ROUTE, {"rules": [{"backendRefs": [X]}]}, "Service", "Proven"),
        (ROUTE, {"parentRefs": [X]}, GATEWAY, "Proven"),
        ("App", {"databases": [X]}, "Database", "Likely"),
        ("App", {"script": {"key": "a", **X}}, "Secret", "Likely"),
        ("App", {"secretRef": {"optional": True, **X}}, "Secret", None),
        ("App", {"secretRef": {"namespace": "other", **X}}, "Secret", None),
        ("App", {"secretRef": X}, "ConfigMap", None),
        ("App", {"ref": {"kind": "Service", "group": "knative.dev", **X}}, "Service", None),
        ("App", {"resources": [{"kind": "Secret", **X}]}, "Secret", None),
        ("App", {"writeConnectionSecretToRef": X}, "Secret", None),
        ("App", {"secretRef": {"name": 1}, "a": [[None, {"kind": [], **X}]]}, "Secret", None),
        ("Certificate.cert-manager.io", {"secretName": "x"}, "Secret", None),
        ("Teardown.teardown.dev", {"secretName": "x"}, "Secret", None),
    ],
)
def test_a_custom_resource_refers_by_convention(kind, spec, target, expected):
    user = obj(kind, "user", spec=spec, status={"secretName": "x"})
    assert [*broken(obj(target, "x"), user).values()] == ([expected] if expected else [])


def test_a_reference_may_cross_namespaces():
    reference = {"secretRef": {"name": "x", "namespace": "shop"}}
    app = obj("App", "far", namespace="other", spec=reference)
    assert broken(obj("Namespace", "shop"), obj("Secret", "x"), app) == {"App/far": "Proven"}


@pytest.mark.parametrize(("namespace", "expected"), [("system", "Proven"), ("shop", "Likely")])
def test_a_cluster_scoped_resource_means_its_operators_namespace(namespace, expected):
    app = obj("App", "a", namespace="", spec={"secretName": "x"})
    secret = obj("Secret", "x", namespace=namespace)
    assert broken(secret, app, *operator("apps")) == {"App/a": expected}


@pytest.mark.parametrize(
    ("value", "namespace", "is_named"),
    [
        ("cache:6379", "shop", True),
        ("cache", "shop", True),
        ("redis://user:word@cache/0", "shop", True),
        ("http://cache.shop.svc.cluster.local", "other", True),
        ("cache-0.cache.shop.svc:1", "other", True),
        ("cache:6379", "other", False),
        ("my-cache:6379", "shop", False),
        ("/var/cache", "shop", False),
        ("https://cache.example.com", "shop", False),
    ],
)
def test_a_name_in_a_variable_is_a_likely_need(value, namespace, is_named):
    web = workload("web", namespace=namespace, container={"env": [{"name": "A", "value": value}]})
    expected = {"Deployment/web": "Likely"} if is_named else {}
    assert broken(obj("Service", "cache"), web, *pods_of(web)) == expected


def test_an_admission_binding_needs_its_parameters():
    kind = {"paramKind": {"apiVersion": "v1", "kind": "ConfigMap"}}
    spec = {"policyName": "p", "paramRef": {"namespace": "shop", **X}}
    rules = obj("ValidatingAdmissionPolicy", "p", spec=kind)
    binding = obj("ValidatingAdmissionPolicyBinding", "b", spec=spec)
    assert [*broken(obj("ConfigMap", "x"), rules, binding).values()] == ["Proven"]
    assert broken(obj("Secret", "x"), rules, binding) == {}


def test_a_need_is_lifted_to_the_top_owner_that_stays():
    web, settings = workload("web", volumes=[{"configMap": X}]), obj("ConfigMap", "x")
    assert broken(settings, web, *pods_of(web)) == {"Deployment/web": "Proven"}
    assert broken([settings, web], *pods_of(web)) == {}
    orphaned = broken([settings, web], *pods_of(web), propagation="Orphan")
    assert orphaned == {"ReplicaSet/web-1": "Proven"}


def test_what_is_made_again_or_has_finished_raises_no_alarm():
    web, app = workload("web", volumes=[{"secret": {"secretName": "x"}}]), obj("App", "a")
    made = obj("Secret", "x", owners=[app])
    certificate = obj("Certificate.cert-manager.io", "c", spec={"secretName": "x"})
    done = obj("Pod", "done", spec=web["spec"]["template"]["spec"], status={"phase": "Failed"})
    assert broken(made, app, web) == {}
    assert broken(app, made, web) == {"Deployment/web": "Proven"}
    assert broken(obj("Secret", "x"), certificate, web) == {}
    assert broken([obj("Secret", "x"), certificate], web) == {"Deployment/web": "Proven"}
    backup = obj("Backup", "b", spec={"secretName": "x"}, status={"phase": "completed"})
    assert broken(obj("Secret", "x"), done, backup) == {}
    assert broken(obj("ServiceAccount", "default"), web) == {}
    assert broken(obj("Node", "one"), web, *pods_of(web)) == {}


def test_only_a_claim_that_is_not_bound_needs_its_class():
    waiting = obj("PersistentVolumeClaim", "new", spec={"storageClassName": "fast"})
    found = broken(obj("StorageClass", "fast"), waiting, *bound_claim())
    assert found == {"PersistentVolumeClaim/new": "Proven"}


def test_a_service_and_its_callers_break_with_its_only_workload():
    web, service = workload("web"), obj("Service", "s", spec={"selector": {"app": "web"}})
    replicas, pod = pods_of(web)
    both = {"Service/s": "Proven", "ValidatingWebhookConfiguration/hook": "Proven"}
    assert broken(web, replicas, pod, service, webhook("s")) == both
    assert broken(pod, web, replicas, service, webhook("s")) == {}
    assert broken(web, replicas, pod, service, obj("Pod", "b", labels={"app": "web"})) == {}
    assert broken(web, replicas, pod, service, propagation="Orphan") == {}


def test_the_collector_strands_a_webhook_that_its_service_owns():
    service = obj("Service", "s")
    found = broken(service, webhook("s", owners=[service]))
    assert found == {"ValidatingWebhookConfiguration/hook": "Proven"}


def test_objects_break_with_their_operator_unless_a_copy_of_it_stays():
    (deployment, *rights), app = operator("one"), obj("App", "a")
    copy = operator("two", container={"image": "r/one:2"})
    assert broken(deployment, *rights, app) == {"App/a": "Proven"}
    assert broken(deployment, *rights, app, *copy) == {}
    assert broken(deployment, *rights, app, *operator("dashboard")) == {"App/a": "Likely"}


def test_a_built_in_object_breaks_with_the_operator_of_its_finalizer():
    rules = rule("update", "ingresses", "networking.k8s.io"), rule("get", "pools", "lb.acme.io")
    held = obj("Ingress", "held", finalizers=["lb.acme.io/address"])
    assert broken(*operator("edge", *rules), held, obj("Ingress", "b")) == {
        "Ingress/held": "Proven"
    }


def test_an_operator_needs_the_rights_that_nothing_else_gives_it():
    deployment, role, binding = operator("apps")
    plain, *rights = operator("web", rule("get", "pods"))
    assert broken(binding, role, deployment) == {"Deployment/apps": "Proven"}
    assert broken([role, binding], deployment) == {"Deployment/apps": "Proven"}
    assert (
        broken(binding, role, deployment, *granted("apps", rule("*", "*", "*"), name="all")) == {}
    )
    assert broken(rights, plain) == {"Deployment/web": "Likely"}


def test_a_claim_breaks_with_its_storage_driver():
    found = broken(obj("Namespace", "system"), *storage_driver(), *bound_claim())
    assert found["PersistentVolumeClaim/data"] == "Proven"


@pytest.mark.parametrize(
    ("manager", "expected"),
    [("controller", {"Service/s": "Proven"}), ("cloud-controller-manager", {})],
)
def test_a_load_balancer_breaks_with_the_controller_that_gave_it_an_address(manager, expected):
    fields = {"managedFields": [{"manager": manager, "subresource": "status"}]}
    service = obj("Service", "s", metadata=fields, spec={"type": "LoadBalancer"})
    balancer = operator("balancer", rule("update", "services/status"))
    assert broken(*balancer, service, obj("Service", "inner")) == expected
