"""A flood opens a bounded number of teardowns, and nobody in it is forgotten."""

import asyncio
import random
from collections import Counter

import pytest

from controller.kube.objects import ObjectRef
from controller.runtime.fair_semaphore import FairSemaphore, Turn
from controller.runtime.limiter import ConcurrencyLimiter


@pytest.mark.parametrize("seed", range(20))
def test_no_flow_has_more_than_its_places_and_everyone_is_called_in_order(seed):
    chance, called = random.Random(seed), []
    limiter = ConcurrencyLimiter(3, called.append)
    arrivals = [ObjectRef(str(n % 2), "Shop", "team", str(n)) for n in range(40)]
    inside, asked, admitted = [], [], []
    while arrivals or inside:
        if arrivals and (not inside or chance.random() < 0.6):
            asked.append(ref := arrivals.pop(0))
            if limiter.admit(ref, ref[0]):
                called.append(ref)
        else:
            limiter.leave(inside.pop(chance.randrange(len(inside))))
        inside += called
        admitted += called
        called.clear()
        for ref in set(asked) - set(admitted):  # Asking again gains and loses nothing.
            assert not limiter.admit(ref, ref[0])
            assert sum(flow == ref[0] for flow, *_ in inside) == 3
        assert max(Counter(flow for flow, *_ in inside).values(), default=0) <= 3
    assert sorted(admitted, key=lambda ref: ref[0]) == sorted(asked, key=lambda ref: ref[0])


def test_a_flood_in_one_namespace_does_not_put_another_at_the_end_of_the_line():
    called = []
    limiter = ConcurrencyLimiter(1, called.append)
    flood = [ObjectRef("", "Shop", "flooded", str(n)) for n in range(10)]
    for ref in (*flood, other := ObjectRef("", "Shop", "other", "a")):
        limiter.admit(ref, None)
    limiter.leave(flood[0])
    limiter.leave(flood[1])
    assert called == [flood[1], other]


def test_a_few_extra_places_are_only_for_namespaces_with_few_teardowns():
    called = []
    limiter = ConcurrencyLimiter(96, called.append)

    def admitted(namespace, count):
        refs = [ObjectRef("", "Shop", namespace, str(n)) for n in range(count)]
        return [ref for ref in refs if limiter.admit(ref, None)]

    flood, quiet, late = admitted("flooded", 100), admitted("quiet", 5), admitted("late", 5)
    assert list(map(len, (flood, quiet, late))) == [96, 4, 2]
    for ref in (*quiet, *late):
        limiter.leave(ref)
    assert not called
    assert len(admitted("later", 1)) == 1
    limiter.leave(flood[0])
    assert called == [ObjectRef("", "Shop", "flooded", "96")]


async def test_flows_take_turns_at_a_semaphore_and_a_cancelled_waiter_loses_no_place():
    semaphore, served = FairSemaphore(1), []

    async def write(name):
        async with Turn(semaphore, name[0]):
            served.append(name)

    await semaphore.acquire(None)
    tasks = {name: asyncio.create_task(write(name)) for name in ("a1", "a2", "a3", "a4", "b1")}
    await asyncio.sleep(0)
    tasks["a2"].cancel()
    semaphore.release(None)
    tasks["a1"].cancel()  # It has just been given the place.
    await asyncio.wait(tasks.values())
    assert (served, semaphore.free) == (["b1", "a3", "a4"], 1)


async def test_one_flow_leaves_some_places_of_a_semaphore_to_the_others():
    semaphore = FairSemaphore(16)
    flood = [asyncio.create_task(semaphore.acquire("flood")) for _ in range(16)]
    await asyncio.sleep(0)
    assert sum(each.done() for each in flood) == 14
    assert not semaphore.locked("other")
    async with Turn(semaphore, "other"):
        pass
    semaphore.release("flood")
    await asyncio.sleep(0)
    assert (sum(each.done() for each in flood), semaphore.free) == (15, 2)
    flood[-1].cancel()


def test_one_that_has_moved_to_another_flow_does_not_use_up_a_turn():
    called = []
    limiter = ConcurrencyLimiter(1, called.append)
    first, moved, last = (ObjectRef("", "Shop", "team", name) for name in "abc")
    for ref in (first, moved, last):
        limiter.admit(ref, "old")
    assert limiter.admit(moved, "new")
    limiter.leave(first)
    assert last in called
    assert last in limiter
