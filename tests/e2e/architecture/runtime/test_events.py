"""Events as a real server stores them, and as kubectl shows them."""

import pytest
from structlog.testing import capture_logs

from controller.kube.decoding import meta_of
from controller.kube.objects import Meta, Resource
from controller.kube.resources import CONFIG_MAPS
from controller.runtime import events
from controller.runtime.events import Recorder
from tests.support.connecting import connect, until

ROLES = Resource("rbac.authorization.k8s.io", "v1", "ClusterRole", "clusterroles", False)


@pytest.fixture
async def recorder(proxy):
    async with connect(proxy.kubeconfig) as cluster:
        recorder = Recorder(cluster.client, "teardown")
        cluster.spawn(recorder.run())
        yield recorder


async def flush(api, recorder):
    """One namespace's Events are written in order, so a last one shows that the rest are done."""
    marker = api.create("ConfigMap", None, metadata={"generateName": "marker-"})
    recorder.emit(CONFIG_MAPS, meta_of(marker), "Flushed", "")
    await until(lambda: api.events(marker))


async def test_events_are_written_at_either_scope_and_kubectl_shows_them(api, recorder, kubectl):
    config, role = api.create("ConfigMap", "a"), api.create("ClusterRole", "Odd:" + "x" * 240)
    recorder.emit(CONFIG_MAPS, meta_of(config), "Held", "waiting\x1b\ud800for 2", warning=True)
    recorder.emit(ROLES, meta_of(role), "Done", "é" * 5000)
    await flush(api, recorder)
    described = kubectl("describe", "configmap", "a", "-n", api.namespace).stdout
    assert all(part in described for part in ("Warning", "Held", "teardown", "waiting  for 2"))
    await until(lambda: api.events(role))
    [event] = api.events(role)
    assert (event["metadata"]["namespace"], event["type"]) == ("default", "Normal")
    assert len(event["message"].encode()) <= 1024


async def test_repeats_are_counted_on_one_event_even_after_it_expires(api, proxy, recorder):
    config = api.create("ConfigMap", "a")
    for expected in (100, 200, 300):
        for _ in range(100):
            recorder.emit(CONFIG_MAPS, meta_of(config), "Held", "waiting")
        await flush(api, recorder)
        [event] = api.events(config)
        assert event["count"] == expected
        if expected == 200:
            api.delete(event)
    assert len(proxy.seen(method="PATCH")) == 2


async def test_one_object_cannot_flood_the_server(api, recorder):
    config = api.create("ConfigMap", "a")
    for number in range(200):
        recorder.emit(CONFIG_MAPS, meta_of(config), "Held", f"waiting for {number}")
    await flush(api, recorder)
    assert len(api.events(config)) == 25


async def test_a_terminating_namespace_drops_events_quietly(api, proxy, recorder):
    leaving = api.new_namespace()
    config = api.create("ConfigMap", "a", namespace=leaving, finalizers=["example.com/slow"])
    api.delete("Namespace", leaving)
    api.terminating(config)
    with capture_logs() as logs:
        for reason in ("Held", "Later"):
            recorder.emit(CONFIG_MAPS, meta_of(config), reason, "waiting")
        await until(lambda: len(proxy.seen(path=leaving)) == 2)
    first, second = proxy.seen(path=leaving)
    assert (first.status, second.json["reason"], logs) == (403, "Later", [])


async def test_a_lost_reply_neither_loses_nor_doubles_an_event(api, proxy, recorder):
    config = api.create("ConfigMap", "a")
    proxy.lose_reply(method="POST", times=1)
    recorder.emit(CONFIG_MAPS, meta_of(config), "Held", "waiting")
    await flush(api, recorder)
    assert len(api.events(config)) == 1


async def test_a_backlog_is_bounded_and_reported_once(api, proxy, recorder, monkeypatch):
    monkeypatch.setattr(events, "MOST_PENDING", 3)
    with capture_logs() as logs:
        for number in range(5000):
            recorder.emit(CONFIG_MAPS, Meta("a", api.namespace, str(number)), "Held", "waiting")
    await until(lambda: len(api.list("Event")) >= 3)
    await flush(api, recorder)
    assert len(api.list("Event", fields="reason=Held")) == 3
    assert [entry["event"] for entry in logs] == ["dropping Events"]


async def test_a_namespace_whose_events_hang_neither_delays_nor_crowds_out_another(
    api, proxy, recorder, monkeypatch
):
    monkeypatch.setattr(events, "MOST_PENDING", 5)
    hanging = proxy.hang(path="/namespaces/stuck/events")
    for number in range(50):
        recorder.emit(CONFIG_MAPS, Meta("a", "stuck", str(number)), "Held", "waiting")
        await until(lambda: hanging.hits)
    await flush(api, recorder)
    assert len(hanging.hits) == 1
