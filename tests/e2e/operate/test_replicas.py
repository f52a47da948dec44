"""Two replicas: one acts, and the other takes over when it stops, dies or freezes."""

import signal
from datetime import datetime

import pytest

from tests.harness import eventually
from tests.production import shops

LEADING = "leader_election_master_status"
LEASE_SECONDS = 15


@pytest.fixture
def replica(api, start_controller):
    flags = "--leader-elect", "--leader-election-namespace", api.namespace
    return lambda **options: start_controller(*flags, **options)


def lease(api):
    return api.get("Lease", "kube-teardown")["spec"]


def writes(proxy):
    return [(each.method, each.path) for each in proxy.requests if each.method != "GET"]


def test_a_stopped_leader_hands_over_without_waiting_for_the_lease(api, replica, proxy):
    leader = replica()
    standby = replica(kubeconfig=proxy.kubeconfig)
    api.policy(shops.spec())
    shops.tear_down_a_shop(api, "first")
    assert (leader.metric(LEADING), standby.metric(LEADING)) == (1, 0)
    assert all("/leases" in each.path and each.method == "GET" for each in proxy.requests)

    assert leader.stop() == 0
    assert leader.entries(event="released the lease")
    eventually(lambda: standby.metric(LEADING))
    assert lease(api)["leaseTransitions"] == 1
    shops.tear_down_a_shop(api, "second")


def test_a_killed_leaders_teardown_is_finished_when_its_lease_runs_out(api, replica):
    leader, standby = replica(), replica()
    api.policy(shops.spec())
    shop, database = shops.guarded_subject(api, "a", slow=True)
    api.delete(shop)
    api.terminating(database)
    leader.kill()
    last = lease(api)
    api.drop_finalizer(database)
    api.gone(shop)
    assert standby.metric(LEADING) == 1
    renewed, taken = map(datetime.fromisoformat, (last["renewTime"], lease(api)["acquireTime"]))
    assert LEASE_SECONDS <= (taken - renewed).total_seconds() < 2 * LEASE_SECONDS


def test_a_leader_frozen_past_its_lease_starts_no_write_and_exits(api, replica, proxy):
    leader, successor = replica(kubeconfig=proxy.kubeconfig), replica()
    api.policy(shops.spec())
    shop, _ = shops.guarded_subject(api, "a")
    leader.signal(signal.SIGSTOP)
    api.guarded(api.create("Shop", "b"))
    # With the successor gone too, this work waits in the frozen leader's sockets, undone.
    successor.kill()
    api.delete(shop)
    api.create("Shop", "c")

    proxy.clear()
    leader.signal(signal.SIGCONT)
    assert leader.wait_exit() == 1
    assert writes(proxy) == []
    (last,) = leader.entries(event="exiting")
    assert "lost the lease" in last["cause"]
