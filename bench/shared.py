"""What `ifShared: Keep` costs in a flood, at two sizes and beside the same flood without it.

Each Shop selects a ConfigMap of its own, one that it shares with a neighbour, and one that all
share.
"""

import asyncio
import time

from bench.contenders import Ours
from bench.rig import POLICIES, each, maps, rig
from bench.scenarios import SETTLE, names


def measure(few=1000, many=10_000) -> dict:
    return {
        f"{mode.lower()}_{count}": asyncio.run(_flood(mode, count))
        for count in filter(None, (few, many))
        for mode in ("Delete", "Keep")
    }


def _policy(mode):
    selections = [
        {"labelSelector": {"matchLabels": {"shop": "${subject.metadata.name}"}}},
        {"labelSelector": {"matchLabels": {"pair": "${subject.metadata.labels.pair}"}}},
        {"name": "everyones"},
    ]
    objects = [{"apiVersion": "v1", "kind": "ConfigMap", **fields} for fields in selections]
    return {
        "apiVersion": "teardown.dev/v1alpha1",
        "kind": "TeardownPolicy",
        "metadata": {"name": "shared"},
        "spec": {
            "subject": {"apiVersion": "example.com/v1", "kind": "Shop"},
            "steps": [{"name": "maps", "delete": {"objects": objects, "ifShared": mode}}],
        },
    }


async def _flood(mode, count):
    async with rig() as bench:
        namespace = await bench.namespace()

        async def stock(number):
            name, pair = f"s{number}", {"pair": f"p{number // 2}"}
            await bench.create_shop(namespace, name, labels=pair)
            await bench.create_map(namespace, name, labels={"shop": name})
            if number % 2 == 0:
                await bench.create_map(namespace, pair["pair"], labels=pair)

        await each(stock, range(count))
        await bench.create_map(namespace, "everyones")
        await bench.call("POST", POLICIES, _policy(mode))
        async with Ours(bench) as ours:
            await ours.settled(count)
            await asyncio.sleep(SETTLE)
            async with bench.deletions(namespace) as gone:
                before = await bench.requests()
                cpu, started = ours.process.cpu(), time.monotonic()
                await each(lambda name: ours.delete(namespace, name), names(count))
                seconds = await gone(count) - started
            result = {
                "seconds": round(seconds, 2),
                "ms_per_subject": round(seconds / count * 1000, 2),
                "cpu_ms_per_subject": round((ours.process.cpu() - cpu) / count * 1000, 2),
                "requests_per_subject": round((await bench.requests() - before).total() / count, 2),
                "peak_mb": ours.process.peak(),
            }
        left = {item["metadata"]["name"] for item in (await bench.get(maps(namespace)))["items"]}
        assert left <= {"kube-root-ca.crt"}, f"{len(left)} ConfigMaps were left behind"
        return result
