"""The trash's memory in a large cluster, and how much it slows a flood of deletions.

Floods take turns under a controller without the trash and under one with it. Each is of separate
DELETEs, which is the most work for the trash. Linux only: it reads /proc.
"""

import re
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path
from statistics import median

from bench.history import DEADLINE_SECONDS, NEIGHBOURS, fill
from bench.scan import SPEC, definitions_of_many_kinds
from controller.engine.crds import definitions
from controller.sandbox import ControlPlane
from tests.harness import Api, Controller, eventually
from tests.harness.kinds import CRD

SAVED = "teardown_trash_saved_objects_total"
REQUESTS = "rest_client_requests_total"
DELETERS, IDLE_SECONDS = 16, 10


def peak_megabytes(controller: Controller) -> int:
    status = Path(f"/proc/{controller.pid}/status").read_text()
    return round(int(re.search(r"VmHWM:\s*(\d+)", status)[1]) / 1000)


def flood(api: Api, objects: int, flags: tuple[str, ...]) -> tuple[float, int, int, int]:
    """Its seconds, the controller's peak memory before and after, and its requests while idle."""
    names = [f"flood-{n}" for n in range(objects)]
    made = api.create_many("ConfigMap", names, namespace=api.new_namespace(), data=SPEC)
    controller = Controller(api.plane, *flags).start()

    def wait_for(saved: int) -> None:
        if flags:
            eventually(lambda: controller.metric(SAVED) >= saved, timeout=DEADLINE_SECONDS)

    try:
        api.delete(api.create("ConfigMap", "probe"))
        wait_for(1)
        time.sleep(IDLE_SECONDS / 2)
        before = controller.metric(REQUESTS)
        time.sleep(IDLE_SECONDS)
        requests = round(controller.metric(REQUESTS) - before)
        idle, began = peak_megabytes(controller), time.perf_counter()
        with ThreadPoolExecutor(DELETERS) as pool:
            list(pool.map(api.delete, made))
        seconds = time.perf_counter() - began
        wait_for(objects + 1)
        return seconds, idle, peak_megabytes(controller), requests
    finally:
        controller.stop()


def measure(objects: int = 5_000, cluster: int = 50_000, crds: int = 150, runs: int = 5) -> dict:
    kinds = [*definitions_of_many_kinds(crds), *definitions()]
    with ControlPlane(crds=kinds) as plane, closing(Api(plane)) as api:
        for crd in api.list(CRD):
            api.settle_crd(crd)
        for _ in range(NEIGHBOURS):
            fill(api, api.new_namespace(), (cluster - objects) // NEIGHBOURS, crds)
        off, on = [], []
        for _ in range(runs):
            off.append(flood(api, objects, ()))
            on.append(
                flood(api, objects, ("--trash=1h", f"--snapshot-namespace={api.new_namespace()}"))
            )
    without, with_trash = (median(each[0] for each in floods) for floods in (off, on))
    return {
        "objects": objects,
        "cluster": cluster,
        "crds": crds,
        "seconds_without": round(without, 2),
        "seconds": round(with_trash, 2),
        "slowdown_percent": round(100 * (with_trash / without - 1), 1),
        "idle_requests": max(each[3] for each in on),
        "mb_without": max(each[2] for each in off),
        "mb_idle": max(each[1] for each in on),
        "mb": max(each[2] for each in on),
    }
