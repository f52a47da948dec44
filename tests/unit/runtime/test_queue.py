"""The queue's promises, on virtual time."""

import asyncio
import gc
import random
import weakref
from itertools import pairwise

import pytest

from controller.runtime.queue import WorkQueue
from tests.unit.runtime.virtual_time import now, on_virtual_time


async def take(queue):
    key = await queue.get()
    queue.done(key)
    return key


async def drain(queue):
    return [await take(queue) for _ in range(len(queue))]


@on_virtual_time
async def test_a_key_is_queued_once_and_keeps_its_place():
    queue = WorkQueue("test")
    for key in "abab":
        queue.add(key)
    queue.add("a", background=True)
    assert await drain(queue) == ["a", "b"]


@on_virtual_time
async def test_a_key_added_during_its_work_runs_again_afterwards():
    queue = WorkQueue("test")
    queue.add("a")
    await queue.get()
    queue.add("z", background=True)
    queue.add("a")
    queue.add("a", background=True)
    assert len(queue) == 1
    queue.done("a")
    assert await drain(queue) == ["a", "z"]


@on_virtual_time
async def test_a_flood_in_one_flow_does_not_starve_another():
    queue = WorkQueue("test", flow=lambda key: key[0])
    for key in [*(f"a{n}" for n in range(1000)), "b0", "b1"]:
        queue.add(key)
    assert (await drain(queue))[:5] == ["a0", "b0", "a1", "b1", "a2"]


@on_virtual_time
async def test_background_keys_wait_until_a_plain_add_promotes_them():
    queue = WorkQueue("test")
    for key in "abc":
        queue.add(key, background=True)
    queue.add("d")
    queue.add("c")
    assert await drain(queue) == ["d", "c", "a", "b"]


@on_virtual_time
async def test_the_earliest_delay_wins():
    queue = WorkQueue("test")
    for seconds in (30, 10, 20):
        queue.add_after("a", seconds)
    queue.forget("a")
    assert (await take(queue), now()) == ("a", 10)
    await asyncio.sleep(100)
    assert len(queue) == 0


@on_virtual_time
async def test_retries_double_up_to_the_cap_and_start_over_when_forgotten():
    queue, times = WorkQueue("test"), [0]
    for attempt in range(17):
        if attempt == 16:
            queue.forget("a")
        queue.retry("a")
        await take(queue)
        times.append(now())
    expected = [min(0.005 * 2**n, 30) for n in range(16)] + [0.005]
    assert [b - a for a, b in pairwise(times)] == pytest.approx(expected)


@on_virtual_time
async def test_the_bucket_limits_retries_but_not_fresh_keys():
    queue = WorkQueue("test")
    for key in range(500):
        queue.retry(key)
    await asyncio.sleep(0.01)
    assert len(queue) == 100
    await asyncio.sleep(10)
    assert len(queue) == 200
    queue.add("fresh")
    assert len(queue) == 201


@on_virtual_time
async def test_a_flow_full_of_failures_does_not_hold_up_another_flow_retry():
    queue = WorkQueue("test", flow=lambda key: key[0])
    for n in range(5000):
        queue.retry(f"a{n}")
    await asyncio.sleep(1)
    queue.retry("b")
    while await take(queue) != "b":
        pass
    assert now() < 1.3


@on_virtual_time
async def test_a_cancelled_worker_passes_its_key_on():
    queue = WorkQueue("test")
    first, second = asyncio.create_task(queue.get()), asyncio.create_task(queue.get())
    await asyncio.sleep(1)
    queue.add("a")
    first.cancel()
    assert await second == "a"


@on_virtual_time
async def test_nothing_of_a_key_remains_once_it_is_done_and_forgotten():
    class Key:
        pass

    queue, keys = WorkQueue("test", flow=lambda key: key), [Key() for _ in range(300)]
    alive = weakref.WeakSet(keys)
    for key in keys:
        queue.add(key, background=True)
        queue.add_after(key, 0.5)
        queue.retry(key)
    await asyncio.sleep(1)
    for key in keys:
        queue.retry(key)
    await drain(queue)
    for key in keys:
        queue.forget(key)
    del key, keys
    gc.collect()
    assert len(alive) == 0


@pytest.mark.parametrize("seed", range(5))
@on_virtual_time
async def test_no_add_is_lost_and_no_key_is_in_two_hands(seed):
    dice, queue = random.Random(seed), WorkQueue("test", flow=lambda key: key % 3)
    owed, in_hand = set(), set()
    for _ in range(3000):
        move = dice.randrange(3)
        if move == 0:
            owed.add(key := dice.randrange(12))
            queue.add(key, background=dice.random() < 0.5)
        elif move == 1 and len(queue):
            key = await queue.get()
            assert key not in in_hand
            owed.remove(key)
            in_hand.add(key)
        elif in_hand:
            in_hand.remove(key := dice.choice(sorted(in_hand)))
            queue.done(key)
        assert len(queue) == len(owed - in_hand)


@on_virtual_time
async def test_a_flow_at_its_limit_waits_and_leaves_the_workers_to_others():
    queue = WorkQueue("test", flow=lambda key: key[0], per_flow=2)
    for key in ("a0", "a1", "a2"):
        queue.add(key)
    queue.add("b0", background=True)
    assert {await queue.get() for _ in range(3)} == {"a0", "a1", "b0"}
    third = asyncio.ensure_future(queue.get())
    await asyncio.sleep(1)
    assert not third.done()
    queue.done("a0")
    assert await third == "a2"
