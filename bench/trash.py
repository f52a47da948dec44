"""The trash's memory in a large cluster, and how much it slows a flood of deletions.

Floods take turns under a controller without the trash and under one with it. Each is of separate
DELETEs of ConfigMaps, which is the most work for the trash. Linux only: it reads /proc.
"""

import time
from contextlib import contextmanager
from statistics import median
from typing import NamedTuple

import uvloop

from bench.history import cluster_with, fill, fill_neighbours
from bench.rig import Process, connected, each, maps, wait_for
from bench.scan import definitions_of_many_kinds
from controller.engine.crds import definitions
from tests.harness import Api, Controller

SAVED = "teardown_trash_saved_objects_total"
REQUESTS = "rest_client_requests_total"
SERVERS = "etcd", "kube-apiserver", "kube-controller-manager"
IDLE_SECONDS = 20


class Flood(NamedTuple):
    seconds: float
    cpu: float
    """Of the controller and the control plane, while it lasts."""
    cpu_until_saved: float
    seconds_until_saved: float
    megabytes: float
    """The controller's peak, since its start."""


def wait_until_saved(controller: Controller, objects: int) -> None:
    def has_saved() -> bool:
        time.sleep(1)  # Each scrape costs the controller CPU.
        return controller.metric(SAVED) >= objects

    wait_for(controller, has_saved)


@contextmanager
def running(api: Api, *, trash: bool):
    flags = ("--trash=1h", f"--snapshot-namespace={api.new_namespace()}") if trash else ()
    controller = Controller(api.plane, *flags).start()
    try:
        if trash:
            api.delete(api.create("ConfigMap", "probe"))
            wait_until_saved(controller, 1)
        yield controller
    finally:
        controller.stop()


def flood(api: Api, objects: int, *, trash: bool) -> Flood:
    namespace = api.new_namespace()
    uvloop.run(fill(api.plane, namespace, objects, 0))

    def cpu() -> float:
        servers = (api.plane.pids[name] for name in SERVERS)
        return sum(Process(pid).cpu() for pid in (controller.pid, *servers))

    async def delete_all() -> tuple[float, float]:
        async with connected(api.plane) as rig:
            # Otherwise one flood pays for collecting the server's garbage, and the next does not.
            await rig.call("GET", "/debug/pprof/heap?gc=1")
            began = time.perf_counter(), cpu()
            paths = (f"{maps(namespace)}/object-{n}" for n in range(objects))
            await each(lambda path: rig.call("DELETE", path), paths)
            return began

    with running(api, trash=trash) as controller:
        began, cpu_before = uvloop.run(delete_all())
        seconds, during = time.perf_counter() - began, cpu() - cpu_before
        if trash:
            wait_until_saved(controller, objects + 1)
        peak = Process(controller.pid).peak()
        return Flood(seconds, during, cpu() - cpu_before, time.perf_counter() - began, peak)


def idle_reads(api: Api) -> int:
    with running(api, trash=True) as controller:
        time.sleep(2)
        before = controller.metric(REQUESTS, method="GET")
        time.sleep(IDLE_SECONDS)
        return round(controller.metric(REQUESTS, method="GET") - before)


def measure(objects: int = 5_000, cluster: int = 50_000, crds: int = 150, runs: int = 6) -> dict:
    with cluster_with([*definitions_of_many_kinds(crds), *definitions()]) as api:
        in_empty_cluster = flood(api, objects, trash=True)
        fill_neighbours(api, cluster - objects, crds)
        # The trash begins by reading the server's recent events, so forget those of the filling.
        api.plane.restart_apiserver()
        in_full_cluster = flood(api, objects, trash=True)
        floods: dict[bool, list[Flood]] = {False: [], True: []}
        for number in range(runs):
            # The order alternates, since the server gets slower as etcd grows.
            for trash in (True, False) if number % 2 else (False, True):
                floods[trash].append(flood(api, objects, trash=trash))
        reads = idle_reads(api)
    off, on = (Flood(*map(median, zip(*floods[each], strict=True))) for each in (False, True))
    return {
        "objects": objects,
        "cluster": cluster,
        "crds": crds,
        "seconds_without": [round(each.seconds, 2) for each in floods[False]],
        "seconds": [round(each.seconds, 2) for each in floods[True]],
        "slowdown_percent": round(100 * (on.seconds / off.seconds - 1), 1),
        "more_cpu_percent": round(100 * (on.cpu / off.cpu - 1), 1),
        "more_cpu_until_saved_percent": round(100 * (on.cpu_until_saved / off.cpu - 1), 1),
        "seconds_until_saved": round(on.seconds_until_saved, 1),
        "idle_reads": reads,
        "mb_without": max(each.megabytes for each in floods[False]),
        "mb_in_empty_cluster": in_empty_cluster.megabytes,
        "mb_in_full_cluster": in_full_cluster.megabytes,
        "mb": max(each.megabytes for each in floods[True]),
    }
