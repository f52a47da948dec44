"""Who waits for whom: the limits on requests in flight, and the pauses after a 429."""

import asyncio
from collections import Counter

import pytest

from controller.kube import slots
from controller.kube.errors import ApiError
from controller.kube.slots import SHARED_SLOTS, SLOTS_PER_KIND, RequestClass, Slots
from controller.kube.throttling import Throttling


def writes(flow, resource="shops", user=""):
    return RequestClass(flow, user, resource, True)


class Traffic:
    """Requests that hang until they are cancelled."""

    def __init__(self):
        self.slots, self.sent, self.tasks = Slots(), Counter(), []

    async def start(self, request, count):
        async def hang():
            self.sent[request] += 1
            await asyncio.Event().wait()

        self.tasks += [asyncio.create_task(self.slots.run(request, hang)) for _ in range(count)]
        await asyncio.sleep(0)
        return self.sent[request]

    async def cancel(self):
        for task in self.tasks:
            task.cancel()
        await asyncio.gather(*self.tasks, return_exceptions=True)
        self.sent.clear()


@pytest.fixture
async def traffic(monkeypatch):
    monkeypatch.setattr(slots, "SLOW_SECONDS", 3600)
    traffic = Traffic()
    yield traffic
    await traffic.cancel()


async def test_hanging_writes_leave_other_flows_and_kinds_their_own_slots(traffic):
    assert await traffic.start(writes("bad"), 100) == SLOTS_PER_KIND
    assert await traffic.start(writes("good"), 100) == SLOTS_PER_KIND
    assert await traffic.start(writes("bad", "orders"), 100) == SLOTS_PER_KIND


async def test_a_flow_can_send_while_others_hold_every_shared_slot(traffic):
    for _ in range(2):  # The second round shows that cancelled requests gave every slot back.
        for kind in range(10):
            await traffic.start(writes("bad", str(kind)), 100)
        assert traffic.sent.total() == SHARED_SLOTS + slots.RESERVED_PER_FLOW
        assert await traffic.start(writes("good"), 100) == slots.RESERVED_PER_FLOW
        await traffic.cancel()


async def test_slow_requests_stop_counting_against_the_shared_slots(traffic, monkeypatch):
    monkeypatch.setattr(slots, "SLOW_SECONDS", 0)
    for flow in range(10):
        await traffic.start(writes(flow), 100)
    for _ in range(100):
        await asyncio.sleep(0)
    assert list(traffic.sent.values()) == [SLOTS_PER_KIND] * 10


async def must_wait(throttling, request):
    waiting = asyncio.create_task(throttling.wait(request))
    await asyncio.sleep(0)
    return waiting.cancel()


async def test_a_429_with_a_status_pauses_only_requests_like_it():
    throttling = Throttling()
    throttling.note_refusal(writes("a"), ApiError(429, "TooManyRequests", "", retry_after=30))
    throttling.note_other_answer(writes("a"))
    assert await must_wait(throttling, writes("a"))
    assert not await must_wait(throttling, writes("a", "orders"))
    assert not await must_wait(throttling, writes("b"))


async def test_a_plain_429_pauses_the_whole_identity_unless_one_kind_keeps_getting_it():
    throttling = Throttling()
    throttling.note_refusal(writes("a"), ApiError(429, "", "", retry_after=30))
    assert await must_wait(throttling, writes("b", "orders"))
    assert not await must_wait(throttling, writes("b", "orders", user="tenant"))

    throttling = Throttling()
    throttling.note_refusal(writes("a"), ApiError(429, "", "", retry_after=1e-9))
    throttling.note_refusal(writes("a"), ApiError(429, "", "", retry_after=30))
    assert await must_wait(throttling, writes("a"))
    assert not await must_wait(throttling, writes("b", "orders"))


async def test_a_watch_cache_that_stays_down_is_reported_instead_of_awaited():
    throttling = Throttling()
    error = ApiError(429, "TooManyRequests", "down", retry_after=30).because("WatchCacheNotReady")
    throttling.note_refusal(writes("a"), error)
    with pytest.raises(ApiError, match="down"):
        await throttling.wait(writes("a"))
