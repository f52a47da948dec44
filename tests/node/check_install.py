"""The built image, installed as the README and the chart say, and run by a kubelet."""

from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlencode

import pytest
import yaml

from controller.engine.crds import definitions
from tests.harness import ApiError, eventually, rule
from tests.harness.kinds import ROOT
from tests.harness.objects import unique
from tests.node import images
from tests.node.pods import pod_spec
from tests.production import shops
from tests.production.installing import wait_for_crds

NAME = "kube-teardown"
REPLICAS = {"teardown.dev/deployment": NAME}
MANIFESTS = ROOT / "manifests"
pytestmark = pytest.mark.timeout(900)


def succeed(result):
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


class Installation:
    def __init__(self, api, pods, helm, teardown, kubectl):
        self.api, self.pods = api, pods
        self._helm, self._teardown, self._kubectl = helm, teardown, kubectl

    def install(self, way):
        if way == "helm":
            flags = "--create-namespace", f"--set=image={images.PRODUCT}"
            self._helm("install", NAME, MANIFESTS, *flags, namespace=NAME)
        else:
            self._apply(succeed(self._teardown("manifests", "--image", images.PRODUCT)))
        wait_for_crds(self.api)
        return self.replicas()

    def add_policy(self, spec):
        head = {"apiVersion": "teardown.dev/v1alpha1", "kind": "TeardownPolicy"}
        file = self.api.plane.directory / f"{unique('policy')}.yaml"
        file.write_text(yaml.safe_dump({**head, "metadata": {"name": "shop"}, "spec": spec}))
        self._apply(succeed(self._teardown("rbac", "-f", file)))
        self._apply(file.read_text())
        self.api.ready(self.api.get("TeardownPolicy", "shop"))

    def uninstall(self, way):
        succeed(self._teardown("uninstall", "--yes"))
        if way == "helm":
            # A deleted admission policy goes on refusing for a moment.
            eventually(self._namespace_may_go)
            self._helm("uninstall", NAME, namespace=NAME)
            self.api.delete("Namespace", NAME)
        for each in definitions():
            self.api.gone(each)
        self.api.gone("Namespace", NAME)

    def replicas(self):
        return self.pods.ready(REPLICAS, 2, NAME)

    def leader(self):
        """The Pod that holds the Lease, and its identity there."""

        def check():
            (lease,) = self.api.list("Lease", NAME) or [{}]
            holder = lease["spec"]["holderIdentity"]
            found = [pod for pod in self.replicas() if holder.startswith(pod["metadata"]["name"])]
            return found[0], holder

        return eventually(check, "a replica to lead")

    def _apply(self, text):
        succeed(self._kubectl("apply", "-f", "-", stdin=text))

    def _namespace_may_go(self):
        try:
            return self.api.request(
                "DELETE", self.api.path("Namespace", NAME), query={"dryRun": "All"}
            )
        except ApiError as error:
            raise AssertionError(str(error)) from error


@pytest.fixture
def ours(api, pods, helm, teardown, kubectl):
    return Installation(api, pods, helm, teardown, kubectl)


def start_prometheus(api, pods):
    """Returns a function to query it. It finds its targets as the ServiceMonitor asks."""
    monitor = yaml.safe_load((MANIFESTS / "monitoring/service-monitor.yaml").read_text())["spec"]
    alerts = yaml.safe_load((MANIFESTS / "monitoring/alerts.yaml").read_text())["spec"]

    def service_label(name):
        return f"__meta_kubernetes_service_label_{name.replace('.', '_').replace('/', '_')}"

    wanted = {service_label(k): v for k, v in monitor["selector"]["matchLabels"].items()}
    wanted["__meta_kubernetes_endpoint_port_name"] = monitor["endpoints"][0]["port"]
    scrape = {
        "job_name": "monitor",
        "kubernetes_sd_configs": [{"role": "endpoints", "namespaces": {"names": [NAME]}}],
        "relabel_configs": [
            *({"action": "keep", "source_labels": [k], "regex": v} for k, v in wanted.items()),
            {"source_labels": [service_label(monitor["jobLabel"])], "target_label": "job"},
            {"source_labels": ["__meta_kubernetes_pod_name"], "target_label": "pod"},
        ],
    }
    config = {
        "global": {"scrape_interval": "3s"},
        "rule_files": ["alerts.yaml"],
        "scrape_configs": [scrape],
    }
    files = {"config.yaml": yaml.safe_dump(config), "alerts.yaml": yaml.safe_dump(alerts)}
    api.create("ConfigMap", "prometheus", data=files)
    api.grant(
        f"system:serviceaccount:{api.namespace}:default",
        [rule("get list watch", "endpoints services pods")],
    )
    spec = pod_spec(
        image=images.NEIGHBOURS,
        command=["prometheus", "--config.file=/config/config.yaml", "--storage.tsdb.path=/tmp/db"],
        volumeMounts=[{"name": "config", "mountPath": "/config"}],
        readinessProbe={
            "httpGet": {"path": "/-/ready", "port": 9090},
            "periodSeconds": 1,
            "timeoutSeconds": 30,
        },
    )
    volumes = [{"name": "config", "configMap": {"name": "prometheus"}}]
    pods.run("prometheus", **spec, volumes=volumes)

    def query(expression):
        """Each value, by the name of its Pod."""
        path = f"{api.path('Pod', 'prometheus')}:9090/proxy/api/v1/query"
        answer = api.request("GET", f"{path}?{urlencode({'query': expression})}")
        return {s["metric"].get("pod"): float(s["value"][1]) for s in answer["data"]["result"]}

    return query


def names(objects):
    return {each["metadata"]["name"] for each in objects}


def restarts(pod):
    return pod["status"]["containerStatuses"][0]["restartCount"]


@pytest.mark.parametrize(("way", "other_way"), [("manifests", "helm"), ("helm", "manifests")])
def test_a_teardown_survives_a_kill_and_a_rollout_and_an_uninstall_allows_a_new_install(
    api, pods, ours, kubectl, way, other_way
):
    first = ours.install(way)
    query = start_prometheus(api, pods)
    backup = pod_spec(
        "echo backing up $TEARDOWN_SUBJECT_NAME; until [ -e /tmp/end ]; do sleep 1; done"
    )
    policy = shops.spec()
    policy["steps"].insert(0, {"name": "backup", "job": {"spec": {"template": {"spec": backup}}}})
    ours.add_policy(policy)

    # The kubelet's probes pass on the leader and on the standby, and Prometheus finds both.
    for pod in first:
        container = pod["spec"]["containers"][0]
        for probe in ("livenessProbe", "readinessProbe"):
            port = container["ports"][0]["containerPort"]
            api.request("GET", f"{api.path(pod)}:{port}/proxy{container[probe]['httpGet']['path']}")
    eventually(lambda: query(f'up{{job="{NAME}"}}') == dict.fromkeys(names(first), 1))

    shop, database = shops.guarded_subject(api, "corner")
    api.delete(shop)
    (job,) = eventually(lambda: api.list("Job"))
    (worker,) = pods.ready({"job-name": job["metadata"]["name"]})
    eventually(lambda: pods.logs(worker) == "backing up corner\n")

    killed, identity = ours.leader()
    pods.kill(killed)
    api.until(killed, lambda live: restarts(live) > restarts(killed), what="be restarted")
    ended = api.get(killed)["status"]["containerStatuses"][0]["lastState"]["terminated"]
    assert ended["exitCode"] == 137
    eventually(lambda: ours.leader()[1] != identity, "another process to lead")

    before_rollout = [pods.follow(pod) for pod in ours.replicas()]
    succeed(kubectl("rollout", "restart", f"deployment/{NAME}", "-n", NAME))
    eventually(lambda: not names(ours.replicas()) & names(first), "both replicas to be replaced")
    leader, _ = ours.leader()

    assert "deletionTimestamp" not in api.get(database)["metadata"]
    assert api.exists(shop)
    pods.exec(worker, "touch /tmp/end")
    api.gone(shop)
    assert not api.exists(database)
    assert (names(api.list("Job")), api.exists(worker)) == (names([job]), True), "it ran again"

    name = leader["metadata"]["name"]
    eventually(lambda: query(f'teardown_completed_total{{job="{NAME}"}} > 0') == {name: 1})
    eventually(lambda: query(f'leader_election_master_status{{job="{NAME}"}} > 0') == {name: 1})
    for log in [whole() for whole in before_rollout] + [pods.logs(p) for p in ours.replicas()]:
        assert "Traceback" not in log
        assert '"exception"' not in log

    spared, its_database = shops.guarded_subject(api, "spared")
    ours.uninstall(way)
    api.unguarded(spared)
    assert "deletionTimestamp" not in api.get(its_database)["metadata"]

    ours.install(other_way)
    ours.add_policy(shops.spec())
    api.delete(api.guarded(spared))
    api.gone(spared)
    assert not api.exists(its_database)
    ours.uninstall(other_way)


def test_delete_waits_for_a_steps_job_that_works_and_stops_at_one_that_cannot(api, ours, teardown):
    ours.install("manifests")
    secret = {"secretKeyRef": {"name": "${subject.metadata.name}", "key": "key"}}
    backup = pod_spec("sleep 25", env=[{"name": "KEY", "valueFrom": secret}])
    policy = shops.spec()
    policy["steps"].insert(0, {"name": "backup", "job": {"spec": {"template": {"spec": backup}}}})
    ours.add_policy(policy)
    api.create("Secret", "working", stringData={"key": "hunter2"})
    subjects = {name: shops.guarded_subject(api, name) for name in ("working", "keyless")}

    def delete(name):
        return teardown("delete", "shop", name, "-n", api.namespace, "--yes")

    with ThreadPoolExecutor() as pool:
        working, keyless = pool.map(delete, subjects)

    succeed(working)
    assert not any(map(api.exists, subjects["working"]))
    assert keyless.returncode == 3, keyless.stdout + keyless.stderr
    assert 'CreateContainerConfigError: secret "keyless" not found' in keyless.stdout
    assert all(map(api.exists, subjects["keyless"]))
    ours.uninstall("manifests")
