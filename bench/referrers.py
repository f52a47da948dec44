"""What referrers cost: CPU for a change to one, memory by their size, and the wait for a release.

Every Order names the same held Shop, which is the worst case for a change.
"""

import asyncio
import statistics
import time

from bench.contenders import Ours
from bench.rig import POLICIES, each, rig, shops, until

POLICY = {
    "apiVersion": "teardown.dev/v1alpha1",
    "kind": "TeardownPolicy",
    "metadata": {"name": "in-use"},
    "spec": {
        "subject": {"apiVersion": "example.com/v1", "kind": "Shop"},
        "inUseBy": [
            {"apiVersion": "example.com/v1", "kind": "Order", "references": "object.spec.uses"}
        ],
    },
}
# Paced, so that each change is reconciled by itself and both sizes run for equally long.
CHANGES_PER_SECOND = 100
# Longer than the rest between shared reads, so that each release is a lone one.
SECONDS_BETWEEN_RELEASES = 0.5


def measure(few=100, many=10_000, kilobytes=20, changes=1000, releases=10) -> dict:
    """`kilobytes` is the size of a large referrer: half in its spec, half in an annotation."""
    return {
        "few": asyncio.run(_run(few, 0, changes, releases)),
        "many": asyncio.run(_run(many, 0, changes, releases)),
        "many_large": asyncio.run(_run(many, kilobytes, changes, releases)),
    }


async def _run(count, kilobytes, changes, releases):
    async with rig() as bench:
        namespace = await bench.namespace()
        orders = f"/apis/example.com/v1/namespaces/{namespace}/orders"
        padding = "x" * (kilobytes * 500)

        async def order(name, shop):
            metadata = {"name": name, "annotations": {"example.com/notes": padding}}
            head = {"apiVersion": "example.com/v1", "kind": "Order", "metadata": metadata}
            await bench.call("POST", orders, head | {"spec": {"uses": [shop], "notes": padding}})

        await each(lambda n: order(f"order-{n}", "popular"), range(count))
        lone = [f"lone-{n}" for n in range(releases)]
        await each(lambda name: order(name, name), lone)
        await bench.call("POST", POLICIES, POLICY)
        async with Ours(bench) as ours:
            await _hold(bench, ours, namespace, ["popular", *lone])
            resident = ours.process.megabytes()
            cpu = await _cpu_for_changes(bench, ours, orders, count, changes)
            waits = [await _release(bench, namespace, f"{orders}/{name}") for name in lone]
            return {
                "referrers": count,
                "padding_kb": kilobytes,
                "cpu_ms_per_change": round(cpu / changes * 1000, 3),
                "rss_mb": resident,
                "peak_rss_mb": ours.process.peak(),
                "release_ms_median": round(statistics.median(waits) * 1000),
                "release_ms_max": round(max(waits) * 1000),
            }


async def _hold(bench, ours, namespace, names):
    await each(lambda name: bench.create_shop(namespace, name), names)
    await ours.settled(len(names))
    await each(lambda name: bench.call("DELETE", f"{shops(namespace)}/{name}"), names)

    async def all_held():
        records = (await bench.get("/apis/teardown.dev/v1alpha1/teardowns")).get("items") or []
        reasons = [record.get("status", {}).get("reason") for record in records]
        return reasons == ["IsBeingUsed"] * len(names)

    await until(all_held)


async def _cpu_for_changes(bench, ours, orders, count, changes):
    """Referrers stop naming the Shop and name it again, so that every change alters its use."""
    before, start = ours.process.cpu(), time.monotonic()
    for change in range(changes):
        patch = {"spec": {"uses": ["popular"] if change % 2 else []}}
        path = f"{orders}/order-{change // 2 % count}"
        await bench.call("PATCH", path, patch, "application/merge-patch+json")
        await asyncio.sleep(start + (change + 1) / CHANGES_PER_SECOND - time.monotonic())
    await ours.settled(0)
    return ours.process.cpu() - before


async def _release(bench, namespace, last_referrer):
    await asyncio.sleep(SECONDS_BETWEEN_RELEASES)
    async with bench.deletions(namespace) as gone:
        start = time.monotonic()
        await bench.call("DELETE", last_referrer)
        return await gone(1) - start
