"""`teardown delete namespace` beside kubectl, on a node where the namespace's Pods really run.

    python -m tests.node --small python -m bench.running_pods [PAIRS]

Every figure is the wall time of one whole command. The two commands take turns to go first.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, closing
from pathlib import Path
from statistics import median

from tests.harness import Api
from tests.harness.processes import TEARDOWN
from tests.node.cluster import KUBECONFIG_VARIABLE, Cluster
from tests.node.pods import Pods, pod_spec, workload_spec

# For how many seconds one more Pod ignores SIGTERM. Kubernetes looks at a terminating namespace
# only now and then, so kubectl's time rises in steps, and one length would not be a fair sample.
CASES = {"quick": 0, "slow_10s": 10, "slow_30s": 30}


def fill(api, pods, grace):
    api.create("ConfigMap", "settings", data={"colour": "blue"})
    api.create("Secret", "password", stringData={"password": "hunter2"})
    api.create("Deployment", "worker", spec=workload_spec("worker", pod_spec()) | {"replicas": 3})
    pods.server("web")
    pods.ready({"app": "worker"}, 3)
    if grace:
        pods.ignoring_sigterm("slow", grace)


def timed(cluster, words, grace):
    with closing(Api(cluster)) as api, ExitStack() as cleanup:
        fill(api, Pods(api, cleanup), grace)
        environment = os.environ | {
            "KUBECONFIG": str(cluster.kubeconfig),
            "XDG_STATE_HOME": str(cluster.directory),
            "XDG_CONFIG_HOME": str(cluster.directory / "config"),
        }
        command = [*words, "namespace", api.namespace]
        started = time.perf_counter()
        subprocess.run(command, env=environment, stdout=sys.stderr, check=True)
        seconds = time.perf_counter() - started
        if api.exists("Namespace", api.namespace):
            raise RuntimeError(f"{words} has left the namespace")
        return round(seconds, 2)


def measure(cluster, grace, pairs):
    commands = [
        ("teardown", (*TEARDOWN, "delete", "--yes")),
        ("kubectl", (cluster.binaries.kubectl, "delete")),
    ]
    times = {label: [] for label, _ in commands}
    for _ in range(pairs):
        for label, words in commands:
            times[label].append(timed(cluster, words, grace))
        commands.reverse()
    return times | {"times_kubectl": round(median(times["teardown"]) / median(times["kubectl"]), 2)}


def main(pairs=3):
    with tempfile.TemporaryDirectory() as directory:
        cluster = Cluster(Path(os.environ[KUBECONFIG_VARIABLE]), Path(directory))
        for name, grace in CASES.items():
            print(name, json.dumps(measure(cluster, grace, pairs)), flush=True)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
