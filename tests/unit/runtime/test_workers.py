"""What workers make of each way that a reconcile can end, on virtual time."""

import asyncio
from contextlib import asynccontextmanager

import pytest
from prometheus_client import generate_latest
from structlog.testing import capture_logs

from controller.kube.errors import UnreachableError
from controller.kube.flow import FLOW
from controller.runtime.metrics import REGISTRY
from controller.runtime.queue import WorkQueue
from controller.runtime.workers import SLOW_SECONDS, run_isolated_workers, run_workers
from tests.unit.runtime.virtual_time import now, on_virtual_time


@asynccontextmanager
async def working(reconcile, keys, count=1, run=run_workers):
    queue = WorkQueue("test")
    for key in keys:
        queue.add(key)
    task = asyncio.create_task(run(queue, reconcile, count))
    yield queue
    task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task


def sample(series, **labels):
    return REGISTRY.get_sample_value(series, {"controller": "test", **labels})


@on_virtual_time
async def test_a_returned_delay_brings_the_key_back():
    times = []

    async def reconcile(key):
        times.append(now())
        return {1: 7.0, 2: 0.0}.get(len(times))

    async with working(reconcile, "a"):
        await asyncio.sleep(100)
        assert times == [0, 7, 7]
        assert sample("controller_runtime_reconcile_total", result="requeue_after") == 2
        assert sample("controller_runtime_reconcile_total", result="success") == 1
        assert sample("workqueue_work_duration_seconds_count", name="test") == 3
        assert b"_created" not in generate_latest(REGISTRY)


@on_virtual_time
async def test_slow_keys_give_up_their_workers_and_the_extra_workers_end():
    started, flows = {}, set()

    async def reconcile(key):
        started[key] = now()
        flows.add(FLOW.get())
        await asyncio.sleep(30 if key.isupper() else 0.1)

    async with working(reconcile, "ABCd", run=run_isolated_workers) as queue:
        await asyncio.sleep(100)
        assert started["d"] == pytest.approx(3 * SLOW_SECONDS)
        queue.add("e")
        queue.add("f")
        await asyncio.sleep(1)
        assert started["f"] == pytest.approx(started["e"] + 0.1)
    assert len(flows) == 6


async def raise_bug():
    raise ValueError("hunter2")


async def await_something_cancelled():
    raise asyncio.CancelledError("hunter2")


async def fail_in_a_task_group():
    async with asyncio.TaskGroup() as group:
        group.create_task(raise_bug())


@pytest.mark.parametrize("fault", [raise_bug, await_something_cancelled, fail_in_a_task_group])
@on_virtual_time
async def test_a_crash_is_retried_stops_no_other_key_and_shows_no_data(fault):
    seen = []

    async def reconcile(key):
        seen.append(key)
        if key == "bad" and seen.count(key) < 3:
            await fault()

    with capture_logs() as logs:
        async with working(reconcile, ["bad", "good"]):
            await asyncio.sleep(1)
            assert sample("controller_runtime_reconcile_panics_total") == 2
    assert seen == ["bad", "good", "bad", "bad"]
    assert fault.__name__ in logs[0]["exception"]
    assert "hunter2" not in str(logs)


@on_virtual_time
async def test_a_failed_request_is_logged_with_its_cause_and_backs_off():
    async def reconcile(key):
        raise UnreachableError("connection refused")

    with capture_logs() as logs:
        async with working(reconcile, "a"):
            await asyncio.sleep(1)
            assert sample("controller_runtime_reconcile_errors_total") == 8
            assert sample("controller_runtime_reconcile_panics_total") == 0
    assert {entry["error"] for entry in logs} == {"connection refused"}


@on_virtual_time
async def test_work_is_bounded_by_the_number_of_workers_and_stops_when_cancelled():
    async def reconcile(key):
        await asyncio.sleep(10)

    with capture_logs() as logs:
        async with working(reconcile, range(10), count=3):
            await asyncio.sleep(15)
            assert sample("controller_runtime_active_workers") == 3
            assert sample("workqueue_depth", name="test") == 4
    assert (now(), logs) == (15, [])


@on_virtual_time
async def test_reconciles_that_never_suspend_leave_room_for_other_tasks():
    async def reconcile(key):
        return None

    async with working(reconcile, range(50_000)) as queue:
        for _ in range(5):
            await asyncio.sleep(0)
        assert 0 < len(queue) < 50_000
