"""How long `teardown restore namespace` takes to find what `kubectl delete` has removed.

Every run is the whole command with --dry-run, from the start of the process. It has saved a copy
and made its plan by the time that it ends.
"""

import json
import resource
import tempfile
import time
from contextlib import closing, contextmanager
from statistics import median

import uvloop

from bench.rig import connected, each, maps
from bench.scan import SPEC, definitions_of_many_kinds
from controller.sandbox import ControlPlane
from tests.harness import Api
from tests.harness.kinds import CRD
from tests.harness.processes import TEARDOWN, run

DEADLINE_SECONDS = 1800
NEIGHBOURS = 9
# As kubeadm runs etcd. A reader of the history then has to wait for bookmarks.
ETCD_FLAGS = ("--experimental-watch-progress-notify-interval=5s",)


@contextmanager
def cluster_with(crds):
    plane = ControlPlane(
        crds=crds,
        etcd_flags=ETCD_FLAGS,
        apiserver_flags=("--profiling=true",),
        manager_flags=("--kube-api-qps=-1",),
    )
    with plane, closing(Api(plane)) as api:
        for crd in api.list(CRD):
            api.settle_crd(crd)
        try:
            yield api
        finally:
            api.made.clear()  # They go with the control plane.


async def fill(plane, namespace: str, objects: int, crds: int) -> None:
    """With `crds`, a tenth are Secrets and a tenth are of those kinds. The rest are ConfigMaps."""

    async def create(n):
        path, body, kind = maps(namespace), {"data": SPEC}, n // 10 % (crds or 1)
        if crds and n % 10 == 0:
            path, body = f"/api/v1/namespaces/{namespace}/secrets", {"stringData": SPEC}
        elif crds and n % 10 == 1:
            version = f"group{kind // 5}.example.com/v1"
            path = f"/apis/{version}/namespaces/{namespace}/kind{kind}s"
            body = {"apiVersion": version, "kind": f"Kind{kind}", "spec": SPEC}
        await rig.call("POST", path, body | {"metadata": {"name": f"object-{n}"}})

    async with connected(plane) as rig:
        await each(create, range(objects))


def fill_neighbours(api: Api, objects: int, crds: int) -> None:
    for _ in range(NEIGHBOURS):
        uvloop.run(fill(api.plane, api.new_namespace(), objects // NEIGHBOURS, crds))


def children_cpu() -> float:
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])


def find(api: Api, expected: int) -> tuple[float, float]:
    """Its seconds, and its own CPU seconds."""
    with tempfile.TemporaryDirectory() as home:
        words = "restore", "namespace", api.namespace, "--dry-run", "-o", "json"
        env = {"XDG_STATE_HOME": home, "XDG_CONFIG_HOME": home}
        began, cpu = time.perf_counter(), children_cpu()
        result = run(TEARDOWN, api.plane, *words, env=env, timeout=DEADLINE_SECONDS)
        took = time.perf_counter() - began, children_cpu() - cpu
    plan = {} if result.returncode else json.loads(result.stdout)
    if len(plan.get("planned", ())) != expected or "unseen" in plan:
        raise RuntimeError(f"the plan is not complete: {result.stderr}")
    return took


def measure(objects: int = 5_000, cluster: int = 50_000, crds: int = 150, runs: int = 5) -> dict:
    with cluster_with(definitions_of_many_kinds(crds)) as api:
        fill_neighbours(api, cluster - objects, crds)
        uvloop.run(fill(api.plane, api.namespace, objects, crds))
        api.delete("Namespace", api.namespace)
        api.gone("Namespace", api.namespace, timeout=DEADLINE_SECONDS)
        times, cpu = zip(*(find(api, objects + 1) for _ in range(runs)), strict=True)
    return {
        "objects": objects,
        "cluster": cluster,
        "crds": crds,
        "seconds": round(median(times), 2),
        "slowest": round(max(times), 2),
        "own_cpu_seconds": round(median(cpu), 2),
    }
