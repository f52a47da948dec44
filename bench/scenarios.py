"""The benchmarks of deleting and of guarding. Each has a control plane to itself."""

import asyncio
import statistics
import time

from bench.contenders import Collector, Kopf, Limit, MarkedLimit, Ours
from bench.rig import Process, each, maps, rig

# Lets the caches and the server's own collection settle, and makes every object older than its
# subject's deletion by the clock, which counts whole seconds.
SETTLE = 2
REST = 70  # longer than unused caches and connections are kept
PADDING = {"padding": "x" * 2000}


def names(count, prefix="s"):
    return [f"{prefix}{number}" for number in range(count)]


async def flood(contender, count, meanwhile=None):
    """Deletes `count` subjects at once. The clock stops when the last is gone."""
    r, process = contender.rig, contender.process
    namespace = await r.namespace()
    await contender.stock(namespace, names(count))
    await asyncio.sleep(SETTLE)
    server = Process(r.plane.pids["kube-apiserver"])
    async with r.deletions(namespace) as gone:
        before = await r.requests()
        if process:
            process.reset_peak()
        cpu, server_cpu, started = process and process.cpu(), server.cpu(), time.monotonic()
        beside = meanwhile and asyncio.create_task(meanwhile())
        await each(lambda name: contender.delete(namespace, name), names(count))
        seconds = await gone(count) - started
        result = {
            "seconds": round(seconds, 2),
            "cpu_seconds": process and round(process.cpu() - cpu, 2),
            "server_cpu_seconds": round(server.cpu() - server_cpu, 2),
            "peak_mb": process and process.peak(),
            "requests_per_subject": round((await r.requests() - before).total() / count, 2),
        }
    left = (await r.get(f"{maps(namespace)}?labelSelector=shop&limit=1")).get("items")
    assert not left, f"{contender.name} left {left[0]['metadata']['name']} behind"
    return result | (await beside if beside else {})


async def one(ours, namespace, name):
    """Seconds from sending one subject's DELETE to seeing it gone."""
    async with ours.rig.deletions(namespace) as gone:
        started = time.monotonic()
        await ours.delete(namespace, name)
        return await gone(1) - started


def median(runs):
    middle = sorted(runs, key=lambda run: run["seconds"])[len(runs) // 2]
    return middle | {"all_seconds": [run["seconds"] for run in runs]}


async def fresh_flood(kind, r, count):
    async with kind(r) as contender:
        return await flood(contender, count)


def turns(runs, marked):
    return ([Limit, MarkedLimit, Ours] if marked else [Limit, Ours]) * runs


async def bulk(count=1000, runs=5, slow_runs=1, marked=0):
    """The two that are close take turns, and each reports its median run."""
    results = {}
    async with rig() as r:
        for kind in turns(runs, marked) + [Collector, Kopf] * slow_runs:
            results.setdefault(kind.name, []).append(await fresh_flood(kind, r, count))
    return {name: median(all_runs) for name, all_runs in results.items()}


async def large(count=10_000, probes=10):
    """A flood, with single deletions under another policy spread through it. Floods of a tenth
    its size come before and after it, since a machine's speed drifts."""

    async def probe():
        seconds = []
        for name in names(probes):
            await asyncio.sleep(count / 2500)
            seconds.append(round(await one(ours, elsewhere, name), 2))
        return {"other_policy_seconds": seconds}

    async with rig() as r:
        tenths = [await fresh_flood(Ours, r, count // 10) for _ in range(2)]
        async with Ours(r) as ours:
            await ours.add_policy("other")
            elsewhere = await r.namespace()
            await ours.stock(elsewhere, names(probes), "other", labels={"policy": "other"})
            whole = await flood(ours, count, probe)
        tenths.append(await fresh_flood(Ours, r, count // 10))
    return {"whole": whole, "tenth": median(tenths)}


async def guard_at_the_limit(limit, namespace, count):
    """A client that is already running, knows every name, and only sends the patches."""
    r = limit.rig
    server = Process(r.plane.pids["kube-apiserver"])
    async with r.guardings(namespace) as guarded:
        server_cpu, started = server.cpu(), time.monotonic()
        await each(lambda name: limit.guard(namespace, name), names(count))
        return {
            "seconds": round(await guarded(count) - started, 1),
            "server_cpu_seconds": round(server.cpu() - server_cpu, 1),
        }


async def guard(contender, namespace, count, *, rests):
    server = Process(contender.rig.plane.pids["kube-apiserver"])
    async with contender.rig.guardings(namespace) as guarded:
        server_cpu, started = server.cpu(), time.monotonic()
        async with contender:
            first = await guarded(1) - started
            seconds = await guarded(count - 1) - started
            result = {
                "seconds": round(seconds, 1),
                "seconds_until_the_first": round(first, 1),
                "cpu_seconds": round(contender.process.cpu(), 1),
                "server_cpu_seconds": round(server.cpu() - server_cpu, 1),
            }
            if rests:
                await contender.settled(count)
                await asyncio.sleep(SETTLE)
                asked = await contender.metric("rest_client_requests_total")
                await asyncio.sleep(20)
                result["idle_requests"] = (
                    await contender.metric("rest_client_requests_total") - asked
                )
            return result | {"peak_mb": contender.process.peak()}


async def restart(r, count):
    started = time.monotonic()
    async with Ours(r) as ours:
        await ours.settled(count)
        seconds = time.monotonic() - started
        await asyncio.sleep(SETTLE)
        return {
            "seconds": round(seconds, 1),
            "writes": await ours.metric('rest_client_requests_total.*method="(?!GET)'),
            "peak_mb": ours.process.peak(),
        }


async def guard_in_turn(kinds, count):
    """From a cold start until every subject has the finalizer. Each run has a control plane of its
    own, and the same watch times them all. Our first run goes on to an idle time and a restart."""
    runs, once = {}, {}
    for kind in kinds:
        async with rig() as r:
            namespace, rests = await r.namespace(), kind is Ours and not once
            await each(lambda name, n=namespace, r=r: r.create_shop(n, name, PADDING), names(count))
            result = await (
                guard_at_the_limit(kind(r), namespace, count)
                if issubclass(kind, Limit)
                else guard(kind(r), namespace, count, rests=rests)
            )
            runs.setdefault(kind.name, []).append(result)
            if rests:
                manager = Process(r.plane.pids["kube-controller-manager"])
                once[Collector.name] = {"peak_mb": manager.peak()}
                once["at_rest"] = {"requests_in_20_seconds": result.pop("idle_requests")}
                once["restart"] = await restart(r, count)
    return {name: median(all_runs) for name, all_runs in runs.items()} | once


async def idle(count=10_000, runs=3, slow_runs=1, marked=0):
    return await guard_in_turn(turns(runs, marked) + [Kopf] * slow_runs, count)


async def huge(count=100_000):
    return await guard_in_turn([Ours], count)


async def latency(count=51, unrelated=50_000):
    async def measure(r):
        async with Ours(r) as ours:
            await ours.stock(namespace, names(count + 1))
            await asyncio.sleep(SETTLE)
            seconds = []
            for name in names(count + 1):
                seconds.append(await one(ours, namespace, name))
                await asyncio.sleep(0.1)
            warm = sorted(seconds[1:])
            return {
                "cold_ms": round(seconds[0] * 1000),
                "median_ms": round(statistics.median(warm) * 1000),
                "worst_ms": round(warm[-1] * 1000),
                "peak_mb": ours.process.peak(),
            }

    async with rig() as r:
        namespace = await r.namespace()
        quiet = await measure(r)
        await each(lambda name: r.create_map(namespace, name), names(unrelated, "unrelated-"))
        count = min(count, 11)
        return {"quiet": quiet, "crowded": await measure(r)}


async def rounds(count=1000, times=20):
    """What the controller holds: before, a second after each round, and when it has come to rest
    after the first and the last."""

    async def level(pause):
        await asyncio.sleep(pause)
        return {
            "mb": ours.process.megabytes(),
            "tasks": await ours.metric("teardown_tasks"),
            "sockets": ours.process.sockets(),
        }

    levels, at_rest = [], []
    async with rig() as r, Ours(r) as ours:
        await ours.settled(0)
        before = await level(SETTLE)
        for number in range(times):
            await flood(ours, count)
            levels.append(await level(1))
            if number in (0, times - 1):
                at_rest.append(await level(REST))
    after_each = {key: [each[key] for each in levels] for key in before}
    return {"before": before, "after_each": after_each, "at_rest": at_rest}
