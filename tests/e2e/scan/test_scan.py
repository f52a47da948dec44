"""`teardown scan` on a real server. What each check finds is in test_findings.py."""

import pytest

from controller.engine.install_files import manifests_dir
from tests.harness import eventually, rule
from tests.harness.access import RBAC
from tests.harness.processes import run
from tests.production.installing import empty_cluster, wait_for_crds
from tests.production.tools import program
from tests.support.scanning import by_name, run_next, scan, verdicts
from tests.support.staging import dead_api_service, shops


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


def test_the_command_and_its_filters(api, teardown):
    api.create("Secret", "loose", stringData={"password": "hunter2"})
    stale = binding(api, "RoleBinding", "stale", "gone")
    shop = api.create("Shop", "a", finalizers=["example.com/close"])
    api.delete(shop)
    here = "-n", api.namespace

    text = teardown("scan", *here, "--strict")
    assert text.returncode == 4
    assert f"Next: teardown delete secrets loose -n {api.namespace}" in text.stdout
    assert "hunter2" not in text.stdout
    [proven] = scan(api.plane, *here, "--proven")["findings"]
    assert proven["object"] == {
        "apiVersion": f"{RBAC}/v1",
        "kind": "RoleBinding",
        "namespace": api.namespace,
        "name": "stale",
        "uid": stale["metadata"]["uid"],
    }
    found = by_name(scan(api.plane, *here, "--cause", "unused,NoOperator"))
    assert found.keys() == {"Secret loose", "Shop a"}
    assert "example.com/close" in run_next(api.plane, found["Shop a"]).stdout
    neither = teardown("scan", *here, "--cause", "Unused", "--proven", "--strict")
    assert neither.returncode == 0
    assert neither.stdout == "Findings that do not match --cause or --proven: 3.\n"
    unknown = teardown("scan", "--cause", "Unsed")
    assert unknown.returncode == 2
    assert "Unused" in unknown.stderr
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


def test_what_a_subject_and_a_release_left_and_how_a_tenant_sees_it(api, proxy):
    api.policy(shops(), wait=False)
    api.create("Shop", "open")
    for shop in ("open", "closed"):
        api.create("Database", shop, labels={"shop": shop})
    labels = {"owner": "helm", "name": "live", "status": "deployed"}
    api.create("Secret", "sh.helm.release.v1.live.v1", labels=labels)
    api.create("ConfigMap", "live", annotations=of_release(api, "live"))
    api.create("Secret", "own", annotations=of_release(api, "gone"))
    workload(api, "left", annotations=of_release(api, "gone"), container=reading("own"))
    api.create("ConfigMap", "settings")
    account = api.service_account("operator", [rule("get", "*", "example.com")])
    api.grant(account.user, [rule("get", "configmaps")], api.namespace)
    manager = workload(api, "manager", pod={"serviceAccountName": "operator"})
    api.patch(manager, {"spec": {"replicas": 1}})
    eventually(lambda: len(api.list("ReplicaSet")) == 2)

    report = scan(api.plane, "-n", api.namespace, "--kubeconfig", proxy.kubeconfig)

    of_the_release = ("Deployment left", "Secret own")
    assert verdicts(report) == {
        "Database closed": "SubjectGone Proven",
        **dict.fromkeys(of_the_release, "ReleaseGone Proven"),
    }
    for listed_once in ("/pods", "/deployments", "/customresourcedefinitions", "/rolebindings"):
        assert sum(each.path.endswith(listed_once) for each in proxy.requests) == 1
    api.grant("tenant", [rule("get list", "*", "*")], api.namespace)
    as_tenant = scan(api.plane, "-n", api.namespace, "--as", "tenant")
    assert verdicts(as_tenant) == dict.fromkeys(of_the_release, "ReleaseGone Likely")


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
