"""`teardown delete --helm` on releases whose hooks and operator really run."""

from concurrent.futures import ThreadPoolExecutor

from tests.harness import ALL, eventually
from tests.harness.kinds import CRD
from tests.node import dask, images
from tests.node.pods import pod_spec, workload_spec
from tests.production.dask_operator import GROUP, OPERATOR, RELEASE
from tests.support.charts import hook, manifest


def hook_job(name, annotations, script):
    template = {"spec": pod_spec(script) | {"restartPolicy": "Never"}}
    spec = {"backoffLimit": 0, "template": template}
    return manifest("Job", name, "batch/v1", annotations=annotations, spec=spec)


def test_delete_hooks_run_in_order_and_a_failed_one_stops_everything(api, pods, helm, teardown):
    audit = pods.server("audit")
    # Each hook reports whether it finds the chart's Secret.
    secret = {"name": "shop", "key": "password", "optional": True}
    env = [{"name": "PASSWORD", "valueFrom": {"secretKeyRef": secret}}]

    def reporting(name, event, weight=0, then="true"):
        script = f'wget -qO- "{audit.url}?{name}:$PASSWORD" && {then}'
        job = hook_job(name, hook(event, weight, "before-hook-creation,hook-succeeded"), script)
        job["spec"]["template"]["spec"]["containers"][0]["env"] = env
        return job

    allowed = f"wget -qO- {audit.url.removesuffix('/cgi-bin/log')}/allowed"
    helm.install(
        "shop",
        manifest("Secret", "shop", stringData={"password": "{{ .Values.password }}"}),
        manifest("Deployment", "shop", "apps/v1", spec=workload_spec("shop", pod_spec())),
        reporting("backup", "pre-delete", 2),
        reporting("drain", "pre-delete", 1, then=allowed),
        reporting("deregister", "post-delete"),
        password="hunter2",
    )
    (shop,) = pods.ready({"app": "shop"})
    command = "delete", "--helm", "shop", "-n", api.namespace, "--yes"

    stopped = teardown(*command)
    assert stopped.returncode == 1, stopped.stdout + stopped.stderr
    assert "drain" in stopped.stderr
    assert audit.requests() == ["drain:hunter2"]
    assert pods.ready({"app": "shop"})[0]["metadata"]["uid"] == shop["metadata"]["uid"]

    pods.exec(audit.pod, "touch /tmp/allowed")
    result = teardown(*command)
    assert result.returncode == 0, result.stdout + result.stderr
    assert audit.requests()[1:] == ["drain:hunter2", "backup:hunter2", "deregister:"]
    assert not api.exists(shop)
    assert helm("list", "--all", "--short") == ""
    assert api.names("Secret") == []
    eventually(lambda: not api.names("Job"), "the hooks to be removed")


def test_a_hook_that_cannot_run_is_explained_and_a_rerun_goes_on_with_it(api, helm, teardown):
    from_secret = [{"name": "KEY", "valueFrom": {"secretKeyRef": {"name": "key", "key": "key"}}}]
    volumes = [{"name": "key", "secret": {"secretName": "absent"}}]
    mounts = [{"name": "key", "mountPath": "/key"}]
    # By release: the hook's Pod, and what must be said of it.
    cases = {
        # Nothing listens on this port of the node.
        "image": (pod_spec("true", image="127.0.0.1:1/absent:1"), "127.0.0.1:1/absent:1"),
        "env": (pod_spec("true", env=from_secret), 'CreateContainerConfigError: secret "key" not'),
        "mount": (pod_spec("true", volumeMounts=mounts) | {"volumes": volumes}, '"absent" not'),
        "account": (pod_spec("true") | {"serviceAccountName": "absent"}, "reports FailedCreate"),
    }
    for name, (pod, _) in cases.items():
        job = hook_job(name, hook("pre-delete"), "true")
        job["spec"]["template"]["spec"] |= pod
        helm.install(name, manifest("ConfigMap", name), job)

    def delete(name):
        return teardown("delete", "--helm", name, "-n", api.namespace, "--yes")

    with ThreadPoolExecutor(len(cases)) as pool:
        for name, result in zip(cases, pool.map(delete, cases), strict=True):
            assert result.returncode == 3, result.stdout + result.stderr
            assert cases[name][1] in result.stderr
            assert "--no-hooks" in result.stderr
            assert api.exists("ConfigMap", name)

    started = api.get("Job", "env")
    api.create("Secret", "key", stringData={"key": "hunter2"})
    api.until(started, lambda live: live["status"]["succeeded"])
    result = delete("env")
    assert result.returncode == 0, result.stdout + result.stderr
    assert api.get("Job", "env")["metadata"]["uid"] == started["metadata"]["uid"]
    assert not api.exists("ConfigMap", "env")


def test_an_operator_outlives_its_custom_resources(api, pods, helm, teardown, witness):
    name, tag = images.NEIGHBOURS.split(":")
    values = f"image.name={name},image.tag={tag},resources.requests.cpu=100m"
    helm("install", RELEASE, dask.chart(), f"--set={values},livenessProbe.timeoutSeconds=60")
    crds = [each for each in api.list(CRD) if each["spec"]["group"] == GROUP]
    for crd in crds:
        api.settle_crd(crd)
    (operator,) = pods.ready({"app.kubernetes.io/instance": RELEASE})

    tenant = api.new_namespace()
    selector = {"dask.org/cluster-name": "etl", "dask.org/component": "scheduler"}
    service = {"selector": selector, "ports": [{"name": "tcp-comm", "port": 8786}]}
    spec = {
        "worker": {"replicas": 2, "spec": pod_spec()},
        "scheduler": {"spec": pod_spec(), "service": service},
    }
    cluster = api.create("DaskCluster", "etl", namespace=tenant, spec=spec)
    running = pods.ready({"dask.org/cluster-name": "etl"}, 3, tenant)
    api.until(cluster, lambda live: live["metadata"]["finalizers"])
    seen = witness("Pod", "DaskCluster", CRD)

    result = teardown("delete", "--helm", RELEASE, "-n", api.namespace, "--with-crds", "--yes")

    assert result.returncode == 0, result.stdout + result.stderr
    seen.wait(operator, "gone")
    seen.assert_order([cluster, *running], crds, operator)
    for kind in ("Deployment", "Pod", "Service", "Secret"):
        assert api.names(kind) + api.names(kind, tenant) == []
    for kind in ("ClusterRole", "ClusterRoleBinding"):
        assert not [each for each in api.names(kind, ALL) if each.startswith(OPERATOR)]
