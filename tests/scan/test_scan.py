"""`teardown scan` finds each kind of leak, spares what has a use, and changes nothing."""

import pytest

from controller.engine.install_files import manifests_dir
from tests.cli.staging import DATABASES, dead_api_service, shops
from tests.harness import eventually, rule
from tests.harness.access import RBAC
from tests.harness.processes import run
from tests.production.installing import empty_cluster, wait_for_crds
from tests.production.tools import program
from tests.scan.scanning import by_name, run_next, scan, verdicts

CLAIM = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}


def workload(api, name, kind="Deployment", *, annotations=None, pod=None, container=None, **spec):
    containers = [{"name": "main", "image": "example.com/app", **(container or {})}]
    template = {
        "metadata": {"labels": {"app": name}},
        "spec": {"containers": containers} | (pod or {}),
    }
    spec |= {"replicas": 0, "selector": {"matchLabels": {"app": name}}, "template": template}
    return api.create(kind, name, annotations=annotations or {}, spec=spec)


def reading(secret):
    return {"envFrom": [{"secretRef": {"name": secret}}]}


def of_release(api, name):
    return {"meta.helm.sh/release-name": name, "meta.helm.sh/release-namespace": api.namespace}


def binding(api, kind, name, *accounts, role="view"):
    subjects = [{"kind": "ServiceAccount", "namespace": api.namespace, "name": a} for a in accounts]
    role_ref = {"apiGroup": RBAC, "kind": "ClusterRole", "name": role}
    return api.create(kind, name, roleRef=role_ref, subjects=subjects)


def operator_for(api, verbs="get list watch"):
    api.service_account("operator", [rule(verbs, "*", "example.com")])
    return workload(api, "manager", pod={"serviceAccountName": "operator"})


def test_only_what_nothing_uses_is_unused(api, teardown):
    operator_for(api)
    secrets = "loose", "rollback", "by-order", "by-flag", "by-role", "by-neighbour", "namesake"
    api.create_many("Secret", secrets, stringData={"password": "hunter2"})
    api.create("ConfigMap", "dashboard", labels={"grafana_dashboard": "1"})
    api.create("ConfigMap", "rules", labels={"example.com/load": "yes"})
    api.create("ConfigMap", "kept", annotations={"teardown.dev/keep": "true"})
    api.create("ConfigMap", "labelled", labels={"app": "web"})
    api.create_many("PersistentVolumeClaim", ["data-db-7", "data-old-0"], spec=CLAIM)
    web = workload(api, "web", container=reading("rollback"))
    eventually(lambda: api.list("ReplicaSet", labels="app=web"))
    container = {
        "name": "main",
        "image": "example.com/app",
        "args": ["--tls=$(NAMESPACE)/by-flag"],
        "env": [{"name": "LABEL", "value": "example.com/load"}],
    }
    api.patch(web, {"spec": {"template": {"spec": {"containers": [container]}}}})
    claims = [{"metadata": {"name": "data"}, "spec": CLAIM}]
    workload(api, "db", "StatefulSet", serviceName="db", volumeClaimTemplates=claims)
    api.create("ControllerRevision", "odd", revision=1, data={"spec": "not a map"})
    api.create("Order", "a", spec={"login": {"from": "by-order"}})
    api.create("Role", "reader", rules=[rule("get", "secrets") | {"resourceNames": ["by-role"]}])
    other = api.new_namespace()
    api.create(
        "Order", "b", namespace=other, spec={"namespace": api.namespace, "name": "by-neighbour"}
    )
    api.create("Order", "c", namespace=other, spec={"name": "namesake"})

    assert verdicts(scan(api.plane, "-n", api.namespace)) == dict.fromkeys(
        (
            "Secret loose",
            "Secret namesake",
            "ConfigMap labelled",
            "PersistentVolumeClaim data-old-0",
        ),
        "Unused Likely",
    )
    text = teardown("scan", "-n", api.namespace, "--strict")
    assert text.returncode == 4
    assert f"Next: teardown delete secrets loose -n {api.namespace}" in text.stdout
    assert "hunter2" not in text.stdout
    assert teardown("scan", "-n", other, "--strict").returncode == 0
    misspelt = teardown("scan", "-n", "no-such-place")
    assert misspelt.returncode == 1
    assert "no-such-place" in misspelt.stderr


def test_what_points_at_something_that_is_gone(api, proxy):
    def hook(service):
        return {
            "name": f"{service}.example.com",
            "clientConfig": {"service": {"namespace": api.namespace, "name": service}},
            "sideEffects": "None",
            "admissionReviewVersions": ["v1"],
        }

    api.create("ServiceAccount", "there")
    binding(api, "ClusterRoleBinding", "scan-stale", "gone")
    binding(api, "RoleBinding", "scan-stale", "gone", "gone-too")
    binding(api, "RoleBinding", "scan-mixed", "gone", "there")
    volume = {"capacity": {"storage": "1Gi"}, "accessModes": ["ReadWriteOnce"]}
    volume |= {"hostPath": {"path": "/data"}, "claimRef": {"namespace": api.namespace, "name": "a"}}
    api.create("PersistentVolume", "scan-released", spec=volume, status={"phase": "Released"})
    api.create("PersistentVolume", "scan-bound", spec=volume, status={"phase": "Bound"})
    api.create("Service", "there", spec={"ports": [{"port": 443}], "clusterIP": "None"})
    for name, services in {"dead": ["gone"], "half": ["gone", "there"], "live": ["there"]}.items():
        api.create("MutatingWebhookConfiguration", f"scan-{name}", webhooks=[*map(hook, services)])
    with dead_api_service(api):
        api.delete("Service", "hook")
        report = scan(api.plane, "--kubeconfig", proxy.kubeconfig)

    assert {request.method for request in proxy.requests} == {"GET"}
    assert {k: v for k, v in verdicts(report).items() if " scan-" in k or "APIService" in k} == {
        "ClusterRoleBinding scan-stale": "AccountMissing Proven",
        "RoleBinding scan-stale": "AccountMissing Proven",
        "PersistentVolume scan-released": "VolumeReleased Proven",
        "MutatingWebhookConfiguration scan-dead": "ServiceMissing Proven",
        "MutatingWebhookConfiguration scan-half": "ServiceMissing Likely",
        "APIService v1.metrics.example.com": "ServiceMissing Proven",
    }
    found = by_name(report)
    assert found["MutatingWebhookConfiguration scan-half"]["next"].startswith("teardown plan")
    assert run_next(api.plane, found["RoleBinding scan-stale"], "--yes").returncode == 0
    assert not api.exists("RoleBinding", "scan-stale")


def test_dependents_of_a_subject_that_is_gone(api, proxy):
    operator_for(api)
    by_name_only = {"apiVersion": "v1", "kind": "Secret", "name": "${subject.metadata.name}-login"}
    by_app = {
        "apiVersion": "v1",
        "kind": "ServiceAccount",
        "labelSelector": {"matchLabels": {"app": "${subject.spec.app}"}},
    }
    steps = [{"name": "parts", "delete": {"objects": [DATABASES, by_name_only, by_app]}}]
    api.policy(shops(steps=steps), wait=False)
    api.create("Shop", "open", spec={"app": "till"})
    api.create("Shop", "closed", namespace=api.new_namespace(), spec={"app": "old"})
    for shop in ("open", "closed"):
        api.create("Database", shop, labels={"shop": shop})
        api.create("Secret", f"{shop}-login")
    for app in ("till", "old"):
        api.create("ServiceAccount", app, labels={"app": app})
    api.create("Database", "kept", labels={"shop": "closed", "helm.sh/resource-policy": "keep"})
    api.create("Database", "unrelated")

    def found():
        return scan(api.plane, "-n", api.namespace, "--kubeconfig", proxy.kubeconfig)

    assert verdicts(found()) == {
        "Database closed": "SubjectGone Proven",
        "Secret closed-login": "SubjectGone Likely",
        "ServiceAccount old": "SubjectGone Likely",
    }
    with proxy.fail(403, path="/orders$"):
        assert verdicts(report := found())["Database closed"] == "SubjectGone Likely"
        assert "orders.example.com" in report["notes"][0]
    with proxy.fail(403, path="/shops$"), proxy.fail(403, path="/pods$"):
        assert not found()["findings"]


def test_objects_of_a_release_that_is_gone_as_a_tenant_sees_them(api):
    for name, status in {"live": "deployed", "history": "uninstalled"}.items():
        labels = {"owner": "helm", "name": name, "status": status}
        api.create("Secret", f"sh.helm.release.v1.{name}.v1", labels=labels)
        api.create("ConfigMap", name, annotations=of_release(api, name))
    gone = of_release(api, "gone")
    api.create("ConfigMap", "kept", annotations=gone | {"helm.sh/resource-policy": "keep"})
    api.create("ConfigMap", "adopted", annotations=gone | {"argocd.argoproj.io/tracking-id": "x"})
    api.create_many("Secret", ["own", "borrowed"], annotations=gone)
    workload(api, "left", annotations=gone, container=reading("own"))
    workload(api, "other", container=reading("borrowed"))
    eventually(lambda: len(api.list("ReplicaSet")) == 2)

    report = scan(api.plane, "-n", api.namespace)

    assert verdicts(report) == {
        "ConfigMap history": "ReleaseGone Proven",
        "ConfigMap kept": "ReleaseGone Likely",
        "ConfigMap adopted": "ReleaseGone Likely",
        "Deployment left": "ReleaseGone Proven",
        "Secret own": "ReleaseGone Proven",
        "Secret borrowed": "ReleaseGone Likely",
    }
    borrowed = by_name(report)["Secret borrowed"]
    assert f"still used by Deployment {api.namespace}/other" in borrowed["evidence"][-1]
    assert borrowed["next"].startswith("teardown plan")
    api.grant("tenant", [rule("get list", "*", "*")], api.namespace)
    as_tenant = scan(api.plane, "-n", api.namespace, "--as", "tenant")
    assert verdicts(as_tenant) == dict.fromkeys(verdicts(report), "ReleaseGone Likely")


def test_custom_resources_are_reported_once_their_operator_is_gone(api):
    operator = operator_for(api, "get list watch patch")
    shop = api.create("Shop", "a", finalizers=["example.com/close"])
    api.create("Order", "a", owner=shop)
    api.create("ConfigMap", "a", owner=shop)
    api.create("Database", "a", annotations={"argocd.argoproj.io/tracking-id": "shop:x"})
    assert not scan(api.plane, "-n", api.namespace)["findings"]

    api.delete(operator)
    eventually(lambda: not api.list("ReplicaSet"))
    api.delete(shop)

    report = scan(api.plane, "-n", api.namespace)
    assert verdicts(report) == dict.fromkeys(("Shop a", "Order a"), "NoOperator Likely")
    finding = by_name(report)["Shop a"]
    assert finding["evidence"][-1] == f"It owns ConfigMap {api.namespace}/a."
    assert "example.com/close" in run_next(api.plane, finding).stdout


@pytest.mark.slow
@pytest.mark.server
def test_nothing_has_leaked_on_a_new_cluster_or_after_our_own_install():
    nothing = {"findings": [], "notes": []}
    with empty_cluster() as api:
        assert scan(api.plane) == nothing
        words = "install", "kube-teardown", manifests_dir(), "-n", "kube-teardown"
        installed = run([program("helm")], api.plane, *words, "--create-namespace")
        assert installed.returncode == 0, installed.stderr
        wait_for_crds(api)
        api.example("secrets-in-use.yaml", wait=False)
        eventually(lambda: api.list("Pod", "kube-teardown"))
        assert scan(api.plane) == nothing
