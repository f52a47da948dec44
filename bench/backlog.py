"""What stuck subjects cost: memory, and the time of healthy work under the same policy.

Each stuck subject waits for one ConfigMap, which has a finalizer that nobody removes.
"""

import asyncio
import time
from contextlib import suppress

import uvloop

from bench.contenders import Limit, Ours
from bench.rig import each, rig, until
from bench.scenarios import SETTLE, names, one

PROBES = 6
RECORDS = "/apis/teardown.dev/v1alpha1/teardowns"


async def probe(ours, namespace, prefix):
    """Times a few healthy teardowns, by us and by a bare client, and guarding new subjects."""
    teardowns, limits, guardings = [], [], []
    for name in names(PROBES, prefix):
        teardowns.append(await one(ours, namespace, name))
        limits.append(await one(Limit(ours.rig), namespace, f"bare-{name}"))
        async with ours.rig.guardings(namespace) as guarded:
            started = time.monotonic()
            await ours.rig.create_shop(namespace, f"new-{name}")
            guardings.append(await guarded(1) - started)
        await asyncio.sleep(1)
    return {
        "teardown_seconds": [round(seconds, 2) for seconds in teardowns],
        "limit_seconds": [round(seconds, 2) for seconds in limits],
        "guard_seconds": [round(seconds, 2) for seconds in guardings],
    }


async def backlog(count):
    async def create(name):
        await r.create_shop(stuck, name)
        await r.create_map(stuck, name, labels={"shop": name}, finalizers=["example.com/stuck"])

    async def all_wait():
        page = await r.get(f"{RECORDS}?limit=1")
        return page["metadata"].get("remainingItemCount", 0) + 1 >= count

    async def has_started():
        with suppress(OSError):
            return await ours.metric("teardown_policy_ready")

    async def seconds_until_subjects_are_listed():
        """No teardown can begin before that."""
        started = time.monotonic()
        await until(lambda: ours.metric('teardown_subjects.*state="held"'), pause=0.25)
        return round(time.monotonic() - started, 2)

    async def has_resumed():
        """A new process reads each record once."""
        asked = await ours.metric('rest_client_requests_total.*method="GET"')
        return asked >= count and not await ours.metric("workqueue_depth")

    async with rig() as r:
        stuck, healthy = await r.namespace(), await r.namespace()
        async with Ours(r) as ours:
            probed = [name for prefix in "abc" for name in names(PROBES, prefix)]
            await ours.stock(healthy, probed)
            bare = [f"bare-{name}" for name in probed]
            await Limit(r).stock(healthy, bare)
            empty_mb = ours.process.megabytes()
            await each(create, names(count))
            await ours.settled(count + len(probed))
            await asyncio.sleep(SETTLE)
            beside = asyncio.create_task(probe(ours, healthy, "a"))
            await each(lambda name: ours.delete(stuck, name), names(count))
            getting_stuck = await beside
            await until(all_wait, pause=1)
            await asyncio.sleep(SETTLE)
            stuck_mb, peak_mb = ours.process.megabytes(), ours.process.peak()
            all_stuck = await probe(ours, healthy, "b")
        async with Ours(r) as ours:
            launched = time.monotonic()
            await until(has_started)
            start_seconds = round(time.monotonic() - launched, 1)
            listing = asyncio.create_task(seconds_until_subjects_are_listed())
            after_restart = await probe(ours, healthy, "c")
            after_restart["seconds_to_start_and_list_records"] = start_seconds
            after_restart["seconds_of_the_first_spent_listing_subjects"] = await listing
            await until(has_resumed, pause=1)
            after_restart["peak_mb"] = ours.process.peak()
    return {
        "subjects": count,
        "mb": stuck_mb,
        "peak_mb": peak_mb,
        "kb_per_subject": round((stuck_mb - empty_mb) * 1000 / count, 1),
        "getting_stuck": getting_stuck,
        "all_stuck": all_stuck,
        "after_restart": after_restart,
    }


def measure(count=3000):
    return uvloop.run(backlog(count))
