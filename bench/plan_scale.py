"""The time and memory that `plan` and `scan` take in a large cluster with many CRDs.

It plans the Namespace that has all of the objects, and a ConfigMap in another one. No kind's schema
can refer to another object, so a plan reads custom resources only as metadata. If $BASELINE is a
directory with another version's source, that version is measured too.
"""

import json
import os
import subprocess
import sys
import time
from contextlib import closing

from bench.scan import SPEC, definitions_of_many_kinds
from bench.scenarios import median
from controller.sandbox import ControlPlane
from tests.harness import Api
from tests.harness.kinds import CRD
from tests.harness.objects import unique
from tests.harness.processes import TEARDOWN

BASELINE = os.environ.get("BASELINE")
# A child's peak memory starts at its parent's, so a small process stands between.
MEASURING = """
import os, subprocess, sys
usage = os.wait4(subprocess.Popen(sys.argv[1:]).pid, 0)[2]
print(usage.ru_utime + usage.ru_stime, usage.ru_maxrss, file=sys.stderr)
"""


def timed(kubeconfig, cache, words, expected, source=None):
    command = [*TEARDOWN, *words, "-o", "json", "--kubeconfig", kubeconfig]
    env = os.environ | {"KUBECACHEDIR": str(cache), "PYTHONDONTWRITEBYTECODE": ""}
    began = time.perf_counter()
    result = subprocess.run(
        [sys.executable, "-c", MEASURING, *command],
        capture_output=True,
        check=True,
        cwd=source,
        env=env,
    )
    seconds = time.perf_counter() - began
    output = json.loads(result.stdout or "{}")
    found = sum(map(len, output.get("layers", [output.get("findings", ())])))
    if found != expected:
        raise RuntimeError(f"{words} finds {found} objects, not {expected}: {result.stderr}")
    cpu_seconds, peak_kib = map(float, result.stderr.split()[-2:])
    return {
        "seconds": round(seconds, 2),
        "own_cpu_seconds": round(cpu_seconds, 2),
        "peak_mb": round(peak_kib * 1024 / 1e6),
    }


def costs(plane, commands, runs):
    """Each figure is that of the median run. The versions take turns."""
    cache, result = plane.directory / unique("cache"), {}
    sources = {"ours": None} | ({"baseline": BASELINE} if BASELINE else {})
    # The first list of a kind makes the server start its cache, and Python compiles the source.
    for source in sources.values():
        timed(plane.kubeconfig, cache, *commands["one_object"], source)
    empty_caches = (plane.directory / unique("cache") for _ in range(runs))
    result["one_object_without_cache"] = median(
        [timed(plane.kubeconfig, each, *commands["one_object"]) for each in empty_caches]
    )
    for name, command in commands.items():
        found = {version: [] for version in sources}
        for _ in range(runs):
            for version, source in sources.items():
                found[version].append(timed(plane.kubeconfig, cache, *command, source))
        result[name] = {version: median(each) for version, each in found.items()}
    return result


def measure(objects: int = 10_000, crds: int = 150, runs: int = 3) -> dict:
    """It measures with a tenth of the objects, and with all. Half of them are custom resources."""
    result, made, definitions = {}, 0, definitions_of_many_kinds(crds)
    # Under the sandbox's memory limit, a server this large would mostly collect its garbage.
    untuned = ControlPlane(crds=definitions, controllers=(), go_tuning={})
    with untuned as plane, closing(Api(plane)) as api:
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
            commands = {
                "one_object": (["plan", "configmap", "alone", "-n", elsewhere], 1),
                "namespace": (["plan", "namespace", api.namespace], 2 * half + 1),
                # Nothing uses any of the objects, so each is a finding.
                "scan": (["scan"], 2 * half + 1),
            }
            result[f"{2 * half} objects"] = costs(plane, commands, runs)
    return result
