"""Leader election on a real Lease."""

import asyncio
import time
from contextlib import AsyncExitStack
from datetime import datetime

import pytest

from controller.runtime import leader
from controller.runtime.leader import Elector, LeaseLostError
from controller.runtime.metrics import REGISTRY
from tests.harness.waiting import TIMEOUT
from tests.support.connecting import connect, until

PATIENT = {"duration": 900, "renew_deadline": 600, "retry_period": 300}
"""Nothing happens by the clock within a test."""
EAGER = PATIENT | {"retry_period": 0.2}


class Replica:
    def __init__(self, elector):
        self.elector, self.working = elector, False
        self.task = asyncio.create_task(self._run())

    async def _run(self):
        async with self.elector.leading():
            self.working = True
            try:
                await asyncio.Event().wait()
            finally:
                self.working = False

    async def stop(self):
        self.task.cancel()
        await asyncio.gather(self.task, return_exceptions=True)

    async def loses(self, cause):
        await until(self.task.done)
        with pytest.raises(LeaseLostError, match=cause):
            self.task.result()
        assert not self.working
        assert not self.elector.holds()


@pytest.fixture
async def start(api, proxy):
    async with AsyncExitStack() as stack:

        async def start(identity, timings, *, leads=False, via=proxy):
            cluster = await stack.enter_async_context(connect(via.kubeconfig))
            replica = Replica(Elector(cluster.client, api.namespace, "lock", identity, **timings))
            stack.push_async_callback(replica.stop)
            await until(lambda: replica.working or not leads)
            return replica

        yield start


def spec(api):
    return api.get("Lease", "lock")["spec"]


def status():
    return REGISTRY.get_sample_value("leader_election_master_status", {"name": "lock"})


async def test_of_replicas_that_start_together_exactly_one_leads(api, proxy, start):
    race = proxy.hold(method="POST")
    replicas = {name: await start(name, EAGER) for name in "abc"}
    await until(lambda: len(race.hits) == 3)
    race.release()
    await until(lambda: len(proxy.seen(method="PUT")) >= 3)
    assert [name for name, each in replicas.items() if each.working] == [
        spec(api)["holderIdentity"]
    ]
    assert status() == 1


async def test_a_stopped_leader_is_replaced_without_waiting_for_any_timer(api, proxy, start):
    first = await start("a", PATIENT, leads=True)
    await until(lambda: not proxy.watching("leases"))
    second = await start("b", PATIENT)
    await until(lambda: proxy.watching("leases"))
    assert not second.elector.holds()
    await first.stop()
    assert not first.elector.holds()
    await until(lambda: second.working)
    assert (spec(api)["holderIdentity"], spec(api)["leaseTransitions"]) == ("b", 1)
    await second.stop()
    assert (spec(api)["holderIdentity"], status()) == ("", 0)


async def test_a_killed_leader_is_replaced_when_its_lease_ends_by_our_clock(api, start):
    long_ago = "2020-01-01T00:00:00.000000Z"
    dead = {"holderIdentity": "dead", "leaseDurationSeconds": 2, "renewTime": long_ago}
    api.create("Lease", "lock", spec=dead)
    began = time.time()
    await start("a", PATIENT, leads=True)
    assert datetime.fromisoformat(spec(api)["acquireTime"]).timestamp() - began >= 2


async def test_a_leader_that_is_cut_off_stops_before_its_successor_starts(api, proxy, start):
    timings = {"duration": 6, "renew_deadline": 4, "retry_period": 0.5}
    first = await start("a", timings, leads=True)
    second = await start("b", PATIENT, via=api.plane)
    proxy.blackhole()
    await until(lambda: second.working)
    assert first.task.done()
    await first.loses("did not answer in time")


async def test_a_leader_stops_when_the_lease_names_someone_else(api, start):
    first = await start("a", EAGER, leads=True)
    api.patch("Lease", "lock", {"spec": {"holderIdentity": "b"}})
    await first.loses("'b' holds it now")
    assert spec(api)["holderIdentity"] == "b"


async def test_a_frozen_leader_knows_at_once_on_waking_and_never_resumes(start, monkeypatch):
    first = await start("a", EAGER, leads=True)
    now = leader._now
    monkeypatch.setattr(leader, "_now", lambda: now() + 600)
    assert not first.elector.holds()
    await first.loses("not renewed within")


async def test_a_leader_that_freezes_before_its_first_renewal_stops(api, monkeypatch):
    async def freeze_at_once(elector):
        now = leader._now
        async with elector.leading():
            monkeypatch.setattr(leader, "_now", lambda: now() + 600)
            await asyncio.sleep(TIMEOUT)

    async with connect(api.plane.kubeconfig) as cluster:
        with pytest.raises(LeaseLostError, match="not renewed within"):
            await freeze_at_once(Elector(cluster.client, api.namespace, "lock", "a", **EAGER))


async def test_a_leader_outlasts_errors_lost_replies_and_a_deleted_lease(api, proxy, start):
    first = await start("a", EAGER, leads=True)
    await until(lambda: not proxy.watching("leases"))
    second = await start("b", EAGER)
    await until(lambda: proxy.watching("leases") and proxy.seen(method="PUT"))
    lost = proxy.lose_reply(method="PUT", times=3)
    with proxy.fail(500, method="PUT"):
        await until(lambda: first.elector.error)
    await until(lambda: len(lost.hits) == 3 and not first.elector.error)
    api.delete("Lease", "lock")
    await until(lambda: api.exists("Lease", "lock"))
    assert (first.working, second.working, spec(api)["holderIdentity"]) == (True, False, "a")


async def test_missing_rights_are_reported_and_waited_out(proxy, start):
    with proxy.fail(403, message="no rights on leases"):
        replica = await start("a", EAGER)
        await until(lambda: replica.elector.error == "no rights on leases")
    await until(lambda: replica.working)


async def test_a_failure_of_the_work_passes_through_and_frees_the_lease(api):
    async with connect(api.plane.kubeconfig) as cluster:
        with pytest.raises(TimeoutError):
            async with Elector(cluster.client, api.namespace, "lock", "a").leading():
                raise TimeoutError
    assert spec(api)["holderIdentity"] == ""
