"""Who shares a live read with whom, and how long each caller waits for it."""

import asyncio
from types import SimpleNamespace

import pytest

from controller.kube import sharing
from tests.unit.runtime.virtual_time import now, on_virtual_time


@pytest.fixture(autouse=True)
def clock(monkeypatch):
    monkeypatch.setattr(sharing, "time", SimpleNamespace(monotonic=now))


async def reads_for(moments, *, read_seconds, **options):
    """A caller asks at each moment. Returns when each read began, and whom it served."""
    shared, reads = sharing.SharedReads(asyncio.create_task, **options), []

    async def read(questions):
        reads.append((now(), questions))
        await asyncio.sleep(read_seconds)

    async def ask(moment):
        await asyncio.sleep(moment)
        await shared.ask("topic", moment, read)

    await asyncio.gather(*map(ask, moments))
    shared.stop()
    assert all(began >= max(questions) for began, questions in reads)
    return reads


@pytest.mark.parametrize(
    ("expects_bursts", "batches"), [(False, [[0], [5], [5.1, 5.2]]), (True, [[0], [5, 5.1, 5.2]])]
)
@on_virtual_time
async def test_the_first_caller_of_a_burst_can_wait_for_the_others(expects_bursts, batches):
    reads = await reads_for([0, 5, 5.1, 5.2], read_seconds=1, expects_bursts=expects_bursts)
    assert [questions for _, questions in reads] == batches


@pytest.mark.parametrize(
    ("read_seconds", "is_writing", "longest_wait"),
    [(0.1, True, 0), (1, False, 0.03), (1, True, 0.3)],
)
@on_virtual_time
async def test_a_lone_caller_waits_briefly_and_only_after_a_slow_read(
    read_seconds, is_writing, longest_wait
):
    options = {"is_writing": lambda: is_writing, "expects_bursts": True}
    (first, _), (second, _) = await reads_for([0, 1.5], read_seconds=read_seconds, **options)
    assert first == 0
    assert second - 1.5 <= longest_wait


@on_virtual_time
async def test_the_read_of_a_caller_that_has_left_is_not_used_again():
    shared = sharing.SharedReads(asyncio.create_task, expects_bursts=True)

    def read_of(caller):
        return lambda _: asyncio.sleep(1, caller)

    assert [await shared.ask("topic", None, read_of(each)) for each in "ab"] == ["a", "b"]
    shared.stop()
