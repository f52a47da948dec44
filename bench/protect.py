"""What the admission rule of `teardown protect` adds to the deletion of other objects."""

import asyncio
import time
from statistics import median

import yaml

from bench.rig import Process, each, maps, rig, until
from controller.engine.install_files import manifests_dir

ADMISSION = "/apis/admissionregistration.k8s.io/v1"
PLURALS = {
    "ValidatingAdmissionPolicy": "validatingadmissionpolicies",
    "ValidatingAdmissionPolicyBinding": "validatingadmissionpolicybindings",
}


def measure(count: int = 2000, rounds: int = 10) -> dict:
    return asyncio.run(_run(count, rounds))


async def _run(count, rounds):
    rule = list(yaml.safe_load_all((manifests_dir() / "protect.yaml").read_text()))
    async with rig() as bench:
        namespace = await bench.namespace()
        await bench.create_map(namespace, "locked", labels={"teardown.dev/protected": "true"})
        await _delete_others(bench, namespace, count)  # This warms the server up.
        pairs, installed = [], False
        for _ in range(rounds):
            # The machine's speed drifts, so the rounds are paired, and each pair is reversed.
            pair = {installed: await _delete_others(bench, namespace, count)}
            installed = not installed
            await _switch(bench, namespace, rule, installed)
            pairs.append(pair | {installed: await _delete_others(bench, namespace, count)})
    result = {"objects": count, "rounds": rounds}
    for index, name in enumerate(("seconds", "server_cpu_seconds")):
        added = [pair[True][index] / pair[False][index] * 100 - 100 for pair in pairs]
        result[name] = {
            "without": round(median(pair[False][index] for pair in pairs), 3),
            "with": round(median(pair[True][index] for pair in pairs), 3),
            "added_percent_median": round(median(added), 1),
            "added_percent_range": [round(min(added), 1), round(max(added), 1)],
        }
    return result


async def _switch(bench, namespace, rule, installed):
    for document in rule:
        path, metadata = f"{ADMISSION}/{PLURALS[document['kind']]}", document["metadata"]
        if installed:
            await bench.call("POST", path, document | {"metadata": {"name": metadata["name"]}})
        else:
            await bench.call("DELETE", f"{path}/{metadata['name']}")

    async def has_taken_effect():
        async with bench.http.delete(f"{maps(namespace)}/locked?dryRun=All") as response:
            return response.status == (403 if installed else 200)

    await until(has_taken_effect)


async def _delete_others(bench, namespace, count):
    names = [f"other-{number}" for number in range(count)]
    await each(lambda name: bench.create_map(namespace, name, labels={"app": name}), names)
    server = Process(bench.plane.pids["kube-apiserver"])
    started, cpu = time.perf_counter(), server.cpu()
    await each(lambda name: bench.call("DELETE", f"{maps(namespace)}/{name}"), names)
    return time.perf_counter() - started, server.cpu() - cpu
