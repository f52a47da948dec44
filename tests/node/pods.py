"""Workloads that really run, made from busybox. The package's docstring lists them."""

import shlex
import subprocess
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import Any

from tests.harness import Api, condition, eventually
from tests.harness.objects import unique
from tests.harness.processes import run
from tests.harness.waiting import TIMEOUT
from tests.node.images import BUSYBOX

Object = dict[str, Any]

# The first process of a container ignores every signal for which it has no handler.
UNTIL_SIGTERM = 'trap "exit 0" TERM; sleep 86400 & wait'
UNTIL_SIGKILL = "exec sleep 86400"
PORT = 8080
# It answers 200 to /cgi-bin/log?TEXT, and logs the text.
SERVER = f"""
mkdir -p /tmp/cgi-bin; touch /tmp/requests /tmp/index.html
printf '%s\\n' '#!/bin/sh' 'echo "$QUERY_STRING" >> /tmp/requests; echo; echo ok' > /tmp/cgi-bin/log
chmod +x /tmp/cgi-bin/log
httpd -p {PORT} -h /tmp
"""


def pod_spec(script: str = UNTIL_SIGTERM, **container: Any) -> Object:
    # A Pod that asks for no CPU gets next to none on a busy machine.
    resources = {"requests": {"cpu": "10m"}}
    main = {"name": "main", "image": BUSYBOX, "command": ["sh", "-c", script]}
    return {"containers": [{**main, "resources": resources, **container}]}


def slow_pre_stop_spec(name: str, server: "HttpServer", calls: int = 6) -> Object:
    """Each call adds a line to the Pod's log: `call succeeded` or `call failed`."""
    call = f"timeout 10 wget -qO /dev/null '{server.url}?{name}'"
    script = f"""
        for _ in $(seq {calls}); do
            sleep 1; {call} && echo call succeeded || echo call failed
        done > /proc/1/fd/1
    """
    lifecycle = {"preStop": {"exec": {"command": ["sh", "-c", script]}}}
    return pod_spec(f"echo started; {UNTIL_SIGTERM}", lifecycle=lifecycle)


def workload_spec(name: str, spec: Object) -> Object:
    labels = {"app": name}
    template = {"metadata": {"labels": labels}, "spec": spec}
    return {"selector": {"matchLabels": labels}, "template": template}


class Pods:
    def __init__(self, api: Api, cleanup: ExitStack) -> None:
        self.api = api
        self._cleanup = cleanup

    def run(self, name: str, script: str = UNTIL_SIGTERM, **spec: Any) -> Object:
        return self._start(name, pod_spec(script) | spec)

    def server(self, name: str, until: str = UNTIL_SIGTERM) -> "HttpServer":
        probe = {"httpGet": {"port": PORT}, "periodSeconds": 1, "timeoutSeconds": 30}
        ports = [{"port": 80, "targetPort": PORT}]
        service = self.api.create("Service", name, spec={"selector": {"app": name}, "ports": ports})
        spec = workload_spec(name, pod_spec(SERVER + until, readinessProbe=probe))
        self.api.create("Deployment", name, spec=spec)
        (pod,) = self.ready({"app": name})
        address = f"http://{service['spec']['clusterIP']}"
        # kube-proxy learns of the Pod a moment after it is ready.
        self.exec(pod, f"until timeout 5 wget -qO- {address}/; do sleep 0.2; done")
        return HttpServer(self, pod, f"{address}/cgi-bin/log")

    def with_slow_pre_stop(self, name: str, server: "HttpServer", calls: int = 6) -> Object:
        return self._start(name, slow_pre_stop_spec(name, server, calls))

    def ignoring_sigterm(self, name: str, grace: int | None = None) -> Object:
        return self.run(name, f"echo started; {UNTIL_SIGKILL}", terminationGracePeriodSeconds=grace)

    def stateful_set(self, name: str, text: str, password: str) -> "StatefulApp":
        """Its volume is of the default class, and the file is written once, from outside."""
        self.api.create("Secret", name, stringData={"password": password})
        secret = {"secretKeyRef": {"name": name, "key": "password"}}
        spec = pod_spec(
            env=[{"name": "PASSWORD", "valueFrom": secret}],
            volumeMounts=[{"name": "data", "mountPath": "/data"}],
        )
        claim = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Mi"}}}
        claims = [{"metadata": {"name": "data"}, "spec": claim}]
        more = {"serviceName": name, "volumeClaimTemplates": claims}
        self.api.create("StatefulSet", name, spec=workload_spec(name, spec) | more)
        (pod,) = self.ready({"app": name})
        self.exec(pod, f"printf %s {shlex.quote(text)} > /data/file")
        bound = self.api.get("PersistentVolumeClaim", f"data-{name}-0")["spec"]["volumeName"]
        return StatefulApp(self, name, self.api.namespace, self.api.get("PersistentVolume", bound))

    def ready(
        self, labels: Mapping[str, str], count: int = 1, namespace: str | None = None
    ) -> list[Object]:
        """Waits until there are just this many Pods with the labels, and all are ready."""

        def check() -> list[Object]:
            found: list[Object] = self.api.list("Pod", namespace, labels=dict(labels))
            assert len(found) == count, f"there are {len(found)}"
            for pod in found:
                assert "deletionTimestamp" not in pod["metadata"], "one is terminating"
                assert condition(pod).get("status") == "True", pod["status"]
            return found

        pods: list[Object] = eventually(check, f"{count} ready Pods with {labels}")
        return pods

    def exec(self, pod: Object, script: str) -> str:
        return self._kubectl("exec", *_address(pod), "--", "sh", "-ec", script)

    def logs(self, pod: Object) -> str:
        return self._kubectl("logs", *_address(pod))

    def follow(self, pod: Object) -> Callable[[], str]:
        """The Pod must have logged a line, since that is how we know that the stream is open.

        The kubelet may end the text with an error of its own, when it finds the container gone.
        """
        plane = self.api.plane
        file = plane.directory / unique("log")
        command = [plane.binaries.kubectl, f"--kubeconfig={plane.kubeconfig}", "logs", "--follow"]
        with file.open("w") as output:
            process = subprocess.Popen([*command, *_address(pod)], stdout=output)
        self._cleanup.enter_context(process)
        self._cleanup.callback(process.kill)
        eventually(file.read_text, "the first line of the log")

        def whole() -> str:
            process.wait(TIMEOUT)
            return str(file.read_text())

        return whole

    def kill(self, pod: Object) -> None:
        """Sends SIGKILL to its first container. Deleting the Pod would send SIGTERM first."""
        container = self.api.get(pod)["status"]["containerStatuses"][0]["containerID"]
        members = f"grep -ls {container.rpartition('/')[2]} /proc/[0-9]*/cgroup | cut -d/ -f3"
        self.on_node(f"kill -KILL $({members})")

    def on_node(self, script: str) -> str:
        """Runs a script that sees the node's processes, and its files under /node."""
        mount = {"name": "node", "mountPath": "/node", "readOnly": True}
        spec = pod_spec(volumeMounts=[mount], securityContext={"privileged": True})
        spec |= {"hostPID": True, "volumes": [{"name": "node", "hostPath": {"path": "/"}}]}
        pod = self._start(unique("on-node"), spec, namespace="default")
        try:
            return self.exec(pod, script)
        finally:
            self.api.delete(pod)

    def _start(self, name: str, spec: Object, namespace: str | None = None) -> Object:
        self.api.until("ServiceAccount", "default", bool, namespace=namespace)
        self.api.create("Pod", name, namespace=namespace, labels={"app": name}, spec=spec)
        return self.ready({"app": name}, namespace=namespace)[0]

    def _kubectl(self, *words: str) -> str:
        result = run([self.api.plane.binaries.kubectl], self.api.plane, *words)
        assert result.returncode == 0, result.stdout + result.stderr
        return str(result.stdout)


@dataclass(frozen=True)
class HttpServer:
    pods: Pods
    pod: Object
    url: str  # add ?TEXT

    def requests(self) -> list[str]:
        """The text of each request so far."""
        return self.pods.exec(self.pod, "cat /tmp/requests").split()


@dataclass(frozen=True)
class StatefulApp:
    pods: Pods
    name: str
    namespace: str
    volume: Object

    def read(self) -> tuple[str, str]:
        """The file and the password, as the Pod sees them once it is ready."""
        (pod,) = self.pods.ready({"app": self.name}, namespace=self.namespace)
        return self.pods.exec(pod, "cat /data/file"), self.pods.exec(pod, 'printf %s "$PASSWORD"')

    def file_exists(self) -> bool:
        """Whether the file is on the node's disk, whatever has become of the objects."""
        file = PurePosixPath(f"/node{self.volume['spec']['hostPath']['path']}") / "file"
        return bool(self.pods.on_node(f"if [ -e {file} ]; then echo yes; fi"))


def _address(pod: Object) -> tuple[str, str]:
    return f"--namespace={pod['metadata']['namespace']}", pod["metadata"]["name"]
