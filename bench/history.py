"""How long `teardown restore namespace` takes to find what `kubectl delete` has removed.

Every run is the whole command with --dry-run, from the start of the process. It has saved a copy
and made its plan by the time that it ends.
"""

import json
import tempfile
import time
from contextlib import closing
from statistics import median

from bench.scan import SPEC, definitions_of_many_kinds
from controller.sandbox import ControlPlane
from tests.harness import Api
from tests.harness.kinds import CRD
from tests.harness.processes import TEARDOWN, run

DEADLINE_SECONDS = 1800
NEIGHBOURS = 9


def fill(api: Api, namespace: str, objects: int, crds: int) -> None:
    """A tenth are Secrets, a tenth are of the custom kinds, and the rest are ConfigMaps."""
    tenth = objects // 10
    names = [f"object-{n}" for n in range(objects)]
    api.create_many("Secret", names[:tenth], namespace=namespace, stringData=SPEC)
    for n in range(min(crds, tenth)):
        api.create_many(f"Kind{n}", names[n:tenth:crds], namespace=namespace, spec=SPEC)
    api.create_many("ConfigMap", names[2 * tenth :], namespace=namespace, data=SPEC)


def find(api: Api, expected: int) -> float:
    with tempfile.TemporaryDirectory() as home:
        words = "restore", "namespace", api.namespace, "--dry-run", "-o", "json"
        env = {"XDG_STATE_HOME": home, "XDG_CONFIG_HOME": home}
        began = time.perf_counter()
        result = run(TEARDOWN, api.plane, *words, env=env, timeout=DEADLINE_SECONDS)
        seconds = time.perf_counter() - began
    plan = {} if result.returncode else json.loads(result.stdout)
    if len(plan.get("planned", ())) != expected or "unseen" in plan:
        raise RuntimeError(f"the plan is not complete: {result.stderr}")
    return seconds


def measure(objects: int = 5_000, cluster: int = 50_000, crds: int = 150, runs: int = 5) -> dict:
    definitions = definitions_of_many_kinds(crds)
    with ControlPlane(crds=definitions) as plane, closing(Api(plane)) as api:
        for crd in api.list(CRD):
            api.settle_crd(crd)
        for _ in range(NEIGHBOURS):
            fill(api, api.new_namespace(), (cluster - objects) // NEIGHBOURS, crds)
        fill(api, api.namespace, objects, crds)
        api.delete("Namespace", api.namespace)
        api.gone("Namespace", api.namespace, timeout=DEADLINE_SECONDS)
        times = [find(api, objects + 1) for _ in range(runs)]
    sizes = {"objects": objects, "cluster": cluster, "crds": crds}
    return sizes | {"seconds": round(median(times), 2), "slowest": round(max(times), 2)}
