"""How much longer `teardown plan` takes among many CRDs than among none but its subject's own.

Every run is the whole command, from the start of the process. Both halves use one control plane.
"""

import time
from contextlib import closing
from statistics import median

import yaml

from bench.scan import definitions_of_many_kinds
from controller.api import names
from controller.engine.crds import definitions
from controller.sandbox import ControlPlane
from tests.e2e.safety.shops import OURS, spec
from tests.harness import Api, Proxy
from tests.harness.kinds import CRD, definition
from tests.harness.processes import TEARDOWN, run
from tests.support.props import CONTAINERS

SELECTED = 10
DEADLINE_SECONDS = 600


def small_set() -> list[dict]:
    """A Deployment and a Service are the kinds whose forecast looks at CRDs."""
    labels = {"app": "web"}
    template = {"metadata": {"labels": labels}, "spec": {"containers": CONTAINERS}}
    fields = {
        ("apps/v1", "Deployment"): {
            "spec": {"selector": {"matchLabels": labels}, "template": template}
        },
        ("v1", "Service"): {"spec": {"selector": labels, "ports": [{"port": 80}]}},
        ("v1", "ConfigMap"): {},
        ("v1", "Secret"): {},
    }
    return [
        {"apiVersion": api_version, "kind": kind, "metadata": {"name": "object-web"}, **rest}
        for (api_version, kind), rest in fields.items()
    ]


def cost(api: Api, runs: int, words: list[str], stdin: str, expected: int) -> dict:
    def plan(*flags) -> float:
        command = ["plan", *words, "-n", api.namespace, "--full", *flags]
        began = time.perf_counter()
        result = run(TEARDOWN, api.plane, *command, stdin=stdin, timeout=DEADLINE_SECONDS)
        seconds = time.perf_counter() - began
        named = result.stdout.count("/object-")
        if result.returncode or named != expected or "could not" in result.stdout:
            raise RuntimeError(f"the plan is not complete: {result.stdout}{result.stderr}")
        return seconds

    # The first list of a kind makes the server start its cache, so that run is not timed.
    plan()
    with closing(Proxy(api.plane)) as proxy:
        plan("--kubeconfig", proxy.kubeconfig)
        requests = len(proxy.requests)
    return {"seconds": round(median(plan() for _ in range(runs)), 3), "requests": requests}


def measure(crds: int = 150, runs: int = 7) -> dict:
    """Each added kind has one object in the subject's namespace, which the plan leaves alone."""
    own = [*definitions(), definition("Shop", status=True)]
    with ControlPlane(crds=own, controllers=()) as plane, closing(Api(plane)) as api:
        for crd in api.list(CRD):
            api.settle_crd(crd)
        policy = api.policy(spec(), wait=False)
        # No controller runs, so the subject is created with the finalizer that one would add.
        api.create("Shop", "corner", finalizers=[names.finalizer(policy["metadata"]["name"])])
        api.create_many("ConfigMap", [f"object-{n}" for n in range(SELECTED)], labels=OURS)
        manifests = small_set()
        text = yaml.safe_dump_all(manifests)
        for manifest in manifests:
            api.create_doc(manifest)

        def costs() -> dict:
            return {
                "subject": cost(api, runs, ["shop", "corner"], "", SELECTED),
                "file": cost(api, runs, ["-f", "-"], text, len(manifests)),
            }

        before = costs()
        for crd in [api.create_doc(each) for each in definitions_of_many_kinds(crds)]:
            api.settle_crd(crd)
            api.create(crd["spec"]["names"]["kind"], "bystander")
        after = costs()
    return {"crds": crds} | {
        target: {
            "among_none": before[target],
            "among_many": after[target],
            "ratio": round(after[target]["seconds"] / before[target]["seconds"], 2),
        }
        for target in before
    }
