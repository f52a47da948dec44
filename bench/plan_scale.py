"""The time, memory and requests that `teardown plan` takes in a large cluster with many CRDs.

It plans the Namespace that has all of the objects, and a ConfigMap in another one.
"""

import json
import subprocess
import sys
import time
from contextlib import closing

from bench.scan import SPEC, definitions_of_many_kinds
from controller.sandbox import ControlPlane
from tests.harness import Api, Proxy
from tests.harness.kinds import CRD
from tests.harness.processes import TEARDOWN

# A child's peak memory starts at its parent's, so a small process stands between.
MEASURING = """
import os, subprocess, sys
usage = os.wait4(subprocess.Popen(sys.argv[1:]).pid, 0)[2]
print(usage.ru_utime + usage.ru_stime, usage.ru_maxrss, file=sys.stderr)
"""


def plan(kubeconfig, words, expected):
    command = [*TEARDOWN, "plan", *words, "-o", "json", "--kubeconfig", kubeconfig]
    began = time.perf_counter()
    result = subprocess.run(
        [sys.executable, "-c", MEASURING, *command], capture_output=True, check=True
    )
    seconds = time.perf_counter() - began
    found = sum(map(len, json.loads(result.stdout or "{}").get("layers", ())))
    if found != expected:
        raise RuntimeError(f"the plan deletes {found} objects, not {expected}: {result.stderr}")
    cpu_seconds, peak_kib = map(float, result.stderr.split()[-2:])
    return {
        "seconds": round(seconds, 2),
        "own_cpu_seconds": round(cpu_seconds, 2),
        "peak_mb": round(peak_kib * 1024 / 1e6),
    }


def cost(plane, words, expected):
    # The first list of a kind makes the server start its cache, so that run is not timed.
    with closing(Proxy(plane)) as proxy:
        plan(proxy.kubeconfig, words, expected)
        requests = len(proxy.requests)
    return plan(plane.kubeconfig, words, expected) | {"requests": requests}


def measure(objects: int = 10_000, crds: int = 150) -> dict:
    """It measures with a tenth of the objects, and with all. Half of them are custom resources."""
    result, made, definitions = {}, 0, definitions_of_many_kinds(crds)
    with ControlPlane(crds=definitions, controllers=()) as plane, closing(Api(plane)) as api:
        for crd in api.list(CRD):
            api.settle_crd(crd)
        elsewhere = api.new_namespace()
        api.create("ConfigMap", "alone", namespace=elsewhere)
        for half in (objects // 20, objects // 2):
            api.create_many("Secret", [f"secret-{n}" for n in range(made, half)])
            for kind in range(crds):
                names = [f"object-{n}" for n in range(made + kind, half, crds)]
                api.create_many(f"Kind{kind}", names, spec=SPEC)
            made = half
            result[f"{2 * half} objects"] = {
                "namespace": cost(plane, ["namespace", api.namespace], 2 * half + 1),
                "one_object": cost(plane, ["configmap", "alone", "-n", elsewhere], 1),
            }
    return result
