"""The reader of the history takes only a proof, and never silence, for the end of a replay."""

from contextlib import asynccontextmanager, closing

import pytest

from controller.api.names import RECORDS
from controller.engine.history import exact_lists
from controller.engine.history.reader import read_history
from controller.engine.history.replay import replay
from controller.kube.client import Query
from controller.kube.resources import CONFIG_MAPS, NAMESPACES, SECRETS
from controller.sandbox import ControlPlane
from tests.harness import Api, eventually
from tests.support.connecting import connect


class Stalled:
    """A watch whose server gets no further than the first deletion before the watch ends."""

    def __init__(self, stream):
        self._stream, self.has_stalled = stream, False

    async def iter_any(self):
        async for line in self._stream:
            self.has_stalled |= line.startswith(b'{"type":"DELETED"')
            if not self.has_stalled:
                yield line


async def test_a_deletion_is_found_although_a_watch_stalls_before_it(api):
    made = api.create("Region", api.namespace), api.create("Gateway", "gate")
    for each in made:
        api.delete(each)
    stalls = {"regions": 1, "gateways": 100}
    async with connect(api.plane.kubeconfig) as cluster:
        watch = cluster.client.watch

        @asynccontextmanager
        async def stalling(query, *arguments, **options):
            async with watch(query, *arguments, **options) as stream:
                stalled = Stalled(stream) if stalls.get(query.resource.plural) else None
                yield stalled or stream
            if stalled and stalled.has_stalled:
                stalls[query.resource.plural] -= 1

        cluster.client.watch = stalling
        history = await read_history(cluster, api.namespace)

    assert (stalls["regions"], stalls["gateways"] < 100) == (0, True)
    assert {each["metadata"]["uid"] for each in made} <= history.deleted.keys()


async def test_deletions_that_are_too_many_to_date_are_found_and_marked(api, monkeypatch):
    monkeypatch.setattr(exact_lists, "_DATING_BUDGET", 0)
    made, found = api.create_many("ConfigMap", list("abc")), []

    async def add(deleted):
        found.append((deleted.saved.meta.name, deleted.is_undated))

    async with connect(api.plane.kubeconfig) as cluster:
        client, query = cluster.client, Query(CONFIG_MAPS, api.namespace)
        before = await exact_lists.latest_version(client, query)
        for each in made:
            api.delete(each)
        versions = before, await exact_lists.latest_version(client, query)
        earlier = exact_lists.EarlierDeletions(client, query, versions, (), add)
        earlier.accepts_undated = True
        await earlier.read(exact_lists.CompactionPoint(client), thorough=False)

    assert (found, earlier.reach) == ([("a", True), ("b", True), ("c", True)], before)


async def test_no_list_is_spent_on_dating_the_deletion_of_a_record(api, proxy):
    subject = {"apiVersion": "example.com/v1", "kind": "Shop", "name": "a", "uid": "1"}
    made = api.create_many("Teardown", list("abc"), spec={"policy": "test", "subject": subject})
    found = []

    async def add(deleted):
        found.append(deleted.saved.meta.name)

    async with connect(proxy.kubeconfig) as cluster:
        client, query = cluster.client, Query(RECORDS)
        before = await exact_lists.latest_version(client, query)
        for each in made:
            api.delete(each)
        versions = before, await exact_lists.latest_version(client, query)
        earlier = exact_lists.EarlierDeletions(client, query, versions, (), add)
        await earlier.read(exact_lists.CompactionPoint(client), thorough=False)

    assert found == ["a", "b", "c"]
    listed = {int(each.query["resourceVersion"]) for each in proxy.seen(query="Exact")}
    assert listed == set(versions)


async def test_a_namespace_is_found_although_lists_show_it_only_terminating(api):
    found = []

    async def add(deleted):
        found.append((deleted.saved.meta.labels["stage"], bool(deleted.deleted_at)))

    async with connect(api.plane.kubeconfig) as cluster:
        client = cluster.client
        before = await exact_lists.latest_version(client, Query(NAMESPACES))
        name = api.new_namespace(finalizers=["example.com/hold"], labels={"stage": "new"})
        api.delete(api.patch("Namespace", name, {"metadata": {"labels": {"stage": "edited"}}}))
        api.create_many("ConfigMap", [f"later-{n}" for n in range(30)])
        query = Query(NAMESPACES, name=name)
        versions = before, await exact_lists.latest_version(client, query)
        earlier = exact_lists.EarlierDeletions(client, query, versions, (), add)
        await earlier.read(exact_lists.CompactionPoint(client), thorough=False)
    api.drop_finalizer("Namespace", name, "example.com/hold")

    assert found == [("edited", True)]


@pytest.mark.server
async def test_a_bookmark_ends_a_replay_once_the_cache_has_moved_past_its_last_event():
    flags, seen = ["--experimental-watch-progress-notify-interval=200ms"], []

    async def observe(event):
        seen.append(event.type)

    def cached_version():
        secrets = api.request("GET", "/api/v1/secrets", query={"resourceVersion": "0"})
        return int(secrets["metadata"]["resourceVersion"])

    with ControlPlane(etcd_flags=flags) as plane, closing(Api(plane)) as api:
        api.create("Secret", "last")
        later = int(api.create("ConfigMap", "later")["metadata"]["resourceVersion"])
        eventually(lambda: cached_version() >= later, "etcd to report its progress")
        async with connect(plane.kubeconfig) as cluster:
            replayed = await replay(cluster.client, Query(SECRETS), observe)

    assert (seen, replayed.is_complete) == (["ADDED"], True)
