"""`teardown delete` beside kubectl and a bare client: objects from a file, and a whole namespace.

Every figure is the wall time of one whole command. Start-up is the time of the same command when
none of its objects exists and the file has only one.
"""

import asyncio
import os
import tempfile
import time
from pathlib import Path
from statistics import median

import uvloop
import yaml

from bench.rig import each, maps, rig
from tests.harness.kinds import ROOT
from tests.harness.processes import TEARDOWN


async def timed(bench, directory, *words):
    environment = os.environ | {
        "KUBECONFIG": str(bench.plane.kubeconfig),
        "XDG_STATE_HOME": str(directory),
        "XDG_CONFIG_HOME": str(directory / "config"),
    }
    started = time.perf_counter()
    process = await asyncio.create_subprocess_exec(
        *map(str, words), cwd=ROOT, env=environment, stdout=asyncio.subprocess.DEVNULL
    )
    if await process.wait():
        raise RuntimeError(f"{words} exited with {process.returncode}")
    return round(time.perf_counter() - started, 2)


async def filled(bench, count):
    namespace, names = await bench.namespace(), [f"map-{n}" for n in range(count)]
    await each(lambda name: bench.create_map(namespace, name), names)
    return namespace, names


def saved(directory, names):
    file = Path(directory, f"{len(names)}.yaml")
    head = {"apiVersion": "v1", "kind": "ConfigMap"}
    file.write_text(yaml.safe_dump_all(head | {"metadata": {"name": name}} for name in names))
    return file


async def check_empty(bench, namespace):
    items = (await bench.get(maps(namespace)))["items"]
    if left := [item for item in items if item["metadata"]["name"].startswith("map-")]:
        raise RuntimeError(f"{len(left)} objects are left in {namespace}")


async def from_file(bench, directory, count, rounds):
    runs = [await from_file_once(bench, directory, count) for _ in range(rounds)]
    ratios = [run["times_bare_client"] for run in runs]
    return {key: median(run[key] for run in runs) for key in runs[0]} | {"all_ratios": ratios}


async def from_file_once(bench, directory, count):
    kubectl, ours = bench.plane.binaries.kubectl, (*TEARDOWN, "delete", "--yes")
    result = {"objects": count}
    for label, words in (
        ("teardown", ours),
        ("kubectl", (kubectl, "delete", "--wait=false")),
    ):
        namespace, names = await filled(bench, count)
        file = saved(directory, names)
        result[label] = await timed(bench, directory, *words, "-f", file, "-n", namespace)
        await check_empty(bench, namespace)
    absent = saved(directory, ["absent"])
    result["start_up"] = await timed(bench, directory, *ours, "-f", absent, "-n", namespace)

    namespace, names = await filled(bench, count)
    started = time.perf_counter()
    await each(lambda name: bench.call("DELETE", f"{maps(namespace)}/{name}"), names)
    result["bare_client"] = round(time.perf_counter() - started, 2)
    own = result["teardown"] - result["start_up"]
    return result | {"times_bare_client": round(own / result["bare_client"], 2)}


async def whole_namespace(bench, directory, count):
    result = {"objects": count}
    for label, words in (
        ("teardown", (*TEARDOWN, "delete", "--yes")),
        ("teardown_no_order", (*TEARDOWN, "delete", "--yes", "--no-order")),
        ("kubectl", (bench.plane.binaries.kubectl, "delete")),
    ):
        namespace, _ = await filled(bench, count)
        result[label] = await timed(bench, directory, *words, "namespace", namespace)
        await check_empty(bench, namespace)
    return result


def measure(in_file: int = 2_000, in_namespace: int = 5_000, rounds: int = 5) -> dict:
    async def both():
        with tempfile.TemporaryDirectory() as directory:
            async with rig() as bench:
                return {
                    "file": await from_file(bench, directory, in_file, rounds),
                    "namespace": await whole_namespace(bench, directory, in_namespace),
                }

    return uvloop.run(both())
