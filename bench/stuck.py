"""How many requests `teardown why` makes for a cluster full of stuck objects."""

import json
import time
from contextlib import closing

from controller.engine.crds import definitions
from controller.sandbox import ControlPlane
from tests.e2e.stuck.staging import stuck_subjects
from tests.harness import Api, Proxy
from tests.harness.kinds import CRD, TEST_CRDS
from tests.harness.processes import TEARDOWN, run

DEADLINE_SECONDS = 600


def measure(subjects: int = 3_000, namespaces: int = 300) -> dict:
    crds = [*definitions(), *TEST_CRDS]
    with ControlPlane(crds=crds, controllers=()) as plane, closing(Api(plane)) as api:
        for crd in api.list(CRD):
            api.settle_crd(crd)
        objects = stuck_subjects(api, subjects, namespaces)
        with closing(Proxy(plane)) as proxy:
            started = time.perf_counter()
            words = "why", "-o", "json", "--kubeconfig", proxy.kubeconfig
            result = run(TEARDOWN, plane, *words, timeout=DEADLINE_SECONDS)
            seconds, requests = time.perf_counter() - started, len(proxy.requests)
    found = sum(len(group["objects"]) for group in json.loads(result.stdout)["stuck"])
    if found != objects:
        raise RuntimeError(f"why lists {found} of {objects} stuck objects")
    return {"subjects": subjects, "requests": requests, "seconds": round(seconds, 2)}
