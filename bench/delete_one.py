"""`teardown delete` of one ConfigMap, and of a small namespace, in a large cluster, beside kubectl.

Every figure is the median wall time of a whole command. Both tools have a warm cache. The ConfigMap
is alone in its namespace, and then among all of the objects, any of which it might own.
"""

import time
from contextlib import closing, contextmanager
from statistics import median

from bench.scan import definitions_of_many_kinds
from controller.sandbox import ControlPlane
from tests.harness import Api, Proxy
from tests.harness.kinds import CRD
from tests.harness.processes import TEARDOWN, run

LATENCY_SECONDS = 0.05
DEADLINE_SECONDS = 600


@contextmanager
def large_cluster(objects, crds):
    """Half are ConfigMaps and half custom resources, all in the namespace of `api`."""
    with ControlPlane(crds=definitions_of_many_kinds(crds)) as plane, closing(Api(plane)) as api:
        for crd in api.list(CRD):
            api.settle_crd(crd)
        api.create_many("ConfigMap", [f"map-{n}" for n in range(objects // 2)])
        for kind in range(crds):
            api.create_many(f"Kind{kind}", [f"object-{n}" for n in range(kind, objects // 2, crds)])
        yield api


def timed(api, program, prepare, runs, *flags):
    home = api.plane.directory
    env = {"KUBECACHEDIR": home / "cache", "XDG_STATE_HOME": home, "XDG_CONFIG_HOME": home}
    env["SSL_CERT_FILE"] = None  # As for a user, the system's authorities are loaded.
    env["PYTHONDONTWRITEBYTECODE"] = None

    def once():
        target = prepare(api)
        name, namespace = target["metadata"]["name"], target["metadata"].get("namespace")
        words = "delete", target["kind"], name, "-n", namespace or api.namespace, *flags
        began = time.perf_counter()
        result = run(program, api.plane, *words, env=env, timeout=DEADLINE_SECONDS)
        seconds = time.perf_counter() - began
        if result.returncode or api.exists(target):
            raise RuntimeError(f"it was not deleted: {result.stdout}{result.stderr}")
        return seconds

    once()
    return round(median(once() for _ in range(runs)), 3)


def config_map(api):
    return api.create("ConfigMap", "doomed", namespace=api.new_namespace())


def config_map_in_the_large_namespace(api):
    return api.create("ConfigMap", "doomed")


def small_namespace(api):
    name = api.new_namespace()
    api.create_many("ConfigMap", [f"map-{n}" for n in range(100)], namespace=name)
    return api.get("Namespace", name)


def measure(objects: int = 10_000, crds: int = 150, runs: int = 7) -> dict:
    result = {"objects": objects, "crds": crds}
    with large_cluster(objects, crds) as api, closing(Proxy(api.plane)) as proxy:
        for prepare in (config_map, config_map_in_the_large_namespace, small_namespace):
            ours = timed(api, TEARDOWN, prepare, runs, "--yes")
            theirs = timed(api, [api.plane.binaries.kubectl], prepare, runs)
            ratio = round(ours / theirs, 2)
            result[prepare.__name__] = {"teardown": ours, "kubectl": theirs, "ratio": ratio}
        flags = "--yes", "--kubeconfig", proxy.kubeconfig
        timed(api, TEARDOWN, config_map, 1, *flags)
        proxy.clear()
        near = timed(api, TEARDOWN, config_map, runs, *flags)
        result["requests"] = len(proxy.requests) // (runs + 1)
        proxy.delay(LATENCY_SECONDS)
        far = timed(api, TEARDOWN, config_map, runs, *flags)
    return result | {"seconds_added_by_latency": round(far - near, 3)}
