"""What `teardown plan` costs for many objects, and how soon `--help` answers."""

import subprocess
import time
from collections import Counter
from contextlib import closing
from statistics import median

from controller.sandbox import ControlPlane
from tests.e2e.safety.shops import OURS, as_file, delete, labelled, spec
from tests.harness import Api, Proxy
from tests.harness.kinds import CRD, ROOT, TEST_CRDS
from tests.harness.processes import TEARDOWN, run

KINDS = {"ConfigMap": "v1", "Secret": "v1", "Database": "example.com/v1", "Order": "example.com/v1"}
RUNS = 3
DEADLINE_SECONDS = 600


def seconds(work) -> float:
    """The median of a few runs."""
    times = []
    for _ in range(RUNS):
        started = time.perf_counter()
        work()
        times.append(time.perf_counter() - started)
    return round(median(times), 3)


def help_seconds(*command: str) -> float:
    words = [*TEARDOWN, *command, "--help"]
    return seconds(lambda: subprocess.run(words, cwd=ROOT, check=True, capture_output=True))


def measure(objects: int = 5_000) -> dict:
    policy = as_file(spec(delete("all", *(labelled(*kind) for kind in KINDS.items()))))
    with ControlPlane(crds=TEST_CRDS, controllers=()) as plane, closing(Api(plane)) as api:
        for crd in api.list(CRD):
            api.settle_crd(crd)
        api.create("Shop", "corner")
        for offset, kind in enumerate(KINDS):
            names = [f"object-{n}" for n in range(offset, objects, len(KINDS))]
            api.create_many(kind, names, labels=OURS)

        def plan(*flags) -> None:
            words = ["plan", "shop", "corner", "-n", api.namespace, "-f", "-", "--full", *flags]
            result = run(TEARDOWN, plane, *words, stdin=policy, timeout=DEADLINE_SECONDS)
            if (named := result.stdout.count("/object-")) != objects:
                raise RuntimeError(f"the plan names {named} of {objects} objects: {result.stderr}")

        with closing(Proxy(plane)) as proxy:
            plan("--kubeconfig", proxy.kubeconfig)
            by_path = Counter(request.path for request in proxy.requests)
        result = {
            "objects": objects,
            "requests": by_path.total(),
            "most_requests_for_one_kind": max(by_path.values()),
            "seconds": seconds(plan),
            "seconds_without_dependents": seconds(lambda: plan("--no-dependents")),
        }
    return result | {"help_seconds": help_seconds(), "plan_help_seconds": help_seconds("plan")}
