"""Whether dead guests slow a healthy one's teardown, under the same policy.

A healthy subject has five ConfigMaps in its guest, which is the one control plane reached through
a kubeconfig. The dead guests are loopback sockets that refuse a connection, or never answer one.
The rounds begin once the dead guests' subjects are deleted, and span several of their retries.
"""

import asyncio
import base64
import socket
import statistics
import time
from contextlib import ExitStack

from bench.contenders import PARTS, Ours
from bench.rig import POLICIES, each, maps, rig, shops, until

RECORDS = "/apis/teardown.dev/v1alpha1/teardowns"
PAUSE = 0.6  # between rounds, so that 25 of them outlast a guest's 10 s timeout
SELECTION = {
    "apiVersion": "v1",
    "kind": "ConfigMap",
    "namespace": "${subject.metadata.namespace}",
    "labelSelector": {"matchLabels": {"shop": "${subject.metadata.name}"}},
}
POLICY = {
    "apiVersion": "teardown.dev/v1alpha1",
    "kind": "TeardownPolicy",
    "metadata": {"name": "guests"},
    "spec": {
        "subject": {"apiVersion": "example.com/v1", "kind": "Shop"},
        "clusters": {"guest": {"kubeconfigSecret": {"name": "${subject.metadata.name}"}}},
        "steps": [{"name": "maps", "cluster": "guest", "delete": {"objects": [SELECTION]}}],
    },
}


def measure(dead: int = 50, rounds: int = 25) -> dict:
    """Seconds from a healthy subject's DELETE until it is gone."""
    return asyncio.run(_measure(dead, rounds))


async def _measure(dead, rounds):
    results = {"dead": dead, "rounds": rounds}
    async with rig() as bench:
        await bench.call("POST", POLICIES, POLICY)
        for case, count in (("none", 0), ("refusing", dead), ("silent", dead)):
            with ExitStack() as stack:
                servers = [_dead_server(stack, listens=case == "silent") for _ in range(count)]
                async with Ours(bench):
                    results[case] = await _case(bench, servers, rounds)
    for case in ("refusing", "silent"):
        slowdown = results[case]["slowest_s"] - results["none"]["median_s"]
        results[case]["worst_slowdown_s"] = round(slowdown, 3)
    return results


def _dead_server(stack, *, listens):
    """The kernel refuses for a socket that is only bound, and accepts for one that listens."""
    sock = stack.enter_context(socket.socket())
    sock.bind(("127.0.0.1", 0))
    if listens:
        sock.listen()
    return f"https://127.0.0.1:{sock.getsockname()[1]}"


async def _case(bench, servers, rounds):
    graveyard, namespace = await bench.namespace(), await bench.namespace()
    dead = {f"dead-{number}": server for number, server in enumerate(servers)}
    healthy = [f"healthy-{number}" for number in range(rounds + 1)]
    await _stock(bench, graveyard, dead)
    await _stock(bench, namespace, dict.fromkeys(healthy, bench.plane.server))
    for name in healthy:
        for part in range(PARTS):
            await bench.create_map(namespace, f"{name}-{part}", labels={"shop": name})

    async with bench.deletions(namespace) as deleted:

        async def tear_down(name):
            began = time.monotonic()
            await bench.call("DELETE", f"{shops(namespace)}/{name}")
            return await deleted(1) - began

        await tear_down(healthy.pop())  # the first use of a kubeconfig pays for an import
        await each(lambda name: bench.call("DELETE", f"{shops(graveyard)}/{name}"), dead)
        seconds = []
        for name in healthy:
            seconds.append(await tear_down(name))
            await asyncio.sleep(PAUSE)
    if (await bench.get(f"{maps(namespace)}?labelSelector=shop")).get("items"):
        raise RuntimeError("a healthy subject went before its ConfigMaps")

    async def all_are_held():
        records = (await bench.get(RECORDS)).get("items") or []
        ours = [each for each in records if each["spec"]["subject"]["namespace"] == graveyard]
        return [each["status"]["reason"] for each in ours] == ["Unreachable"] * len(dead)

    await until(all_are_held, pause=0.5)
    release = {"metadata": {"finalizers": None}}, "application/merge-patch+json"
    await each(lambda name: bench.call("PATCH", f"{shops(graveyard)}/{name}", *release), dead)
    return {"median_s": round(statistics.median(seconds), 3), "slowest_s": round(max(seconds), 3)}


async def _stock(bench, namespace, servers):
    async with bench.guardings(namespace) as guarded:
        for name, server in servers.items():
            plane = bench.plane
            file = plane.write_kubeconfig(plane.directory / "guest", plane.token, server)
            data = {"kubeconfig": base64.b64encode(file.read_bytes()).decode()}
            secret = {"metadata": {"name": name}, "data": data}
            await bench.call("POST", f"/api/v1/namespaces/{namespace}/secrets", secret)
            await bench.create_shop(namespace, name)
        if servers:
            await guarded(len(servers))
