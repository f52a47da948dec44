"""Healthy teardowns beside a hanging webhook, a dead conversion webhook and a 1 MB Pod at once."""

import statistics
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from threading import Event

from bench.rig import Process, wait_for
from controller.engine.crds import definitions
from controller.sandbox import ControlPlane
from tests.e2e.faults.shop import open_shop, policy
from tests.harness import Api, Controller
from tests.harness.kinds import CRD, TEST_CRDS
from tests.harness.neighbours import HANGS, dead_conversion, dead_port, hanging_webhook, huge_pod

SECRETS_IN_USE = {
    "subject": {"apiVersion": "v1", "kind": "Secret"},
    "inUseBy": [{"apiVersion": "v1", "kind": "Pod"}],
}
SECONDS_BETWEEN_PROBES = 0.02
# Spreads the teardowns over the retries of the broken kind.
SECONDS_BETWEEN_TEARDOWNS = 0.5


def measure(slow_subjects: int = 100, teardowns: int = 20) -> dict:
    with (
        ControlPlane(crds=[*definitions(), *TEST_CRDS]) as plane,
        closing(Api(plane)) as api,
        dead_port(hangs=True) as hanging,
        dead_port(hangs=False) as refusing,
        ThreadPoolExecutor() as pool,
    ):
        for crd in api.list(CRD):
            api.settle_crd(crd)
        api.create_doc(hanging_webhook(hanging, "orders"))
        controller = Controller(plane).start()
        api.policy(policy())
        api.policy(SECRETS_IN_USE, name="secrets")
        alone = _teardowns(api, controller, "alone", teardowns)

        finished = Event()
        probing = pool.submit(_probe_health, controller, finished)
        try:
            held = _break_a_kind(api, refusing)
            names = [f"order-{number}" for number in range(slow_subjects)]
            api.create_many("Order", names, labels={HANGS: ""})
            api.policy(policy() | _subject("Order"), name="slow", wait=False)
            pod = api.create_doc(huge_pod("huge"))
            beside = _teardowns(api, controller, "beside", teardowns, pod)
        finally:
            finished.set()
        if not api.exists(held) or any("finalizers" in o["metadata"] for o in api.list("Order")):
            raise RuntimeError("a neighbour was not broken throughout")
        return {
            "alone": alone,
            "beside_bad_neighbours": beside,
            "healthz_ms_max": round(max(probing.result()) * 1000),
            "peak_rss_mb": Process(controller.pid).peak(),
        }


def _subject(kind):
    return {"subject": {"apiVersion": "example.com/v1", "kind": kind}}


def _break_a_kind(api, port):
    """Returns a subject whose step waits for a kind that cannot be read."""
    crd = api.install_crd("Relic")
    api.create("Relic", "relic", labels={"shop": "gateway"})
    api.patch(crd, dead_conversion("Relic", port))
    api.policy(policy("Relic", "example.com/v2") | _subject("Gateway"), name="broken")
    gateway = api.guarded(api.create("Gateway", "gateway"))
    api.delete(gateway)
    api.held(gateway, "Unreachable")
    return gateway


def _teardowns(api, controller, prefix, count, pod=None):
    """Times one teardown after another. The Pod changes before each, and so is read again."""
    guarding, deleting = [], []
    for number in range(count):
        if pod:
            api.label(pod, {"round": str(number)})
        started = time.perf_counter()
        shop, database = open_shop(api, f"{prefix}-{number}")
        guarded = time.perf_counter()
        api.delete(shop)
        wait_for(controller, lambda shop=shop: not api.exists(shop))
        guarding.append(guarded - started)
        deleting.append(time.perf_counter() - guarded)
        if api.exists(database):
            raise RuntimeError(f"the Database of Shop {prefix}-{number} was left")
        time.sleep(SECONDS_BETWEEN_TEARDOWNS)
    return {
        "guard_ms_max": round(max(guarding) * 1000),
        "teardown_ms_median": round(statistics.median(deleting) * 1000),
        "teardown_ms_max": round(max(deleting) * 1000),
    }


def _probe_health(controller, finished):
    seconds = []
    while not finished.wait(SECONDS_BETWEEN_PROBES):
        started = time.perf_counter()
        if (status := controller.get("/healthz")[0]) != 200:
            raise RuntimeError(f"/healthz answered {status}")
        seconds.append(time.perf_counter() - started)
    return seconds
