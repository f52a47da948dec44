"""A live read is as fresh as its question, however the server is asked."""

import asyncio
from contextlib import asynccontextmanager

import pytest

from controller.kube.client import Query
from controller.kube.errors import ForbiddenError
from controller.kube.lister import Interest
from controller.kube.resources import CONFIG_MAPS
from tests.support.connecting import connect, until

FROM_MEMORY = {"path": "/configmaps$", "query": "resourceVersionMatch=NotOlderThan"}


class Flood:
    """A cache of a namespace's ConfigMaps, with one of our own writes always under way."""

    def __init__(self, cluster, namespace):
        self.cluster, self.query = cluster, Query(CONFIG_MAPS, namespace, "part")
        self.view = cluster.view(self.query)

    async def write(self):
        key = self.query.namespace, "busy"
        while True:
            seen = self.view.store.get(key)
            with self.view.freshness.writing(seen):
                patch = {"data": {"was": seen.resource_version}}
                await self.cluster.client.merge_patch(CONFIG_MAPS, seen, patch)
                await until(lambda seen=seen: self.view.store.get(key) is not seen)

    async def names(self):
        store = await self.cluster.lister.live(self.cluster.client, self.query, Interest())
        return sorted(meta.name for meta in store)

    async def names_from_memory(self, proxy):
        """A slow machine may run out of patience, and then the read is an ordinary one."""
        for _ in range(20):
            found = await self.names()
            if proxy.seen(**FROM_MEMORY):
                return found
        raise AssertionError("no read named a resourceVersion")


@asynccontextmanager
async def flood(api, proxy):
    part(api, "busy")
    async with connect(proxy.kubeconfig) as cluster:
        writer = Flood(cluster, api.namespace)
        await writer.view.ready()
        cluster.spawn(writer.write())
        yield writer


def part(api, name):
    return api.create("ConfigMap", name, labels={"part": "x"})


async def test_amid_our_own_writes_the_server_answers_from_memory_and_misses_nothing(api, proxy):
    async with flood(api, proxy) as writer:
        proxy.delay_watches(0.1)
        expected = ["busy"]
        for name in ("c", "d", "e"):
            expected.append(part(api, name)["metadata"]["name"])
            version = int(api.get("ConfigMap", name)["metadata"]["resourceVersion"])
            proxy.clear()
            assert await writer.names_from_memory(proxy) == expected
            assert int(proxy.seen(**FROM_MEMORY)[0].query["resourceVersion"]) > version


async def test_a_stalled_watch_vouches_for_no_version(api, proxy):
    async with flood(api, proxy) as writer:
        await writer.names_from_memory(proxy)
        with proxy.pause_watches():
            part(api, "unseen")
            proxy.clear()
            assert await writer.names() == ["busy", "unseen"]
            assert not proxy.seen(**FROM_MEMORY)


@pytest.mark.parametrize("status", [400, 504])
async def test_a_server_that_lacks_the_version_is_asked_in_the_ordinary_way(api, proxy, status):
    async with flood(api, proxy) as writer:
        proxy.fail(status, **FROM_MEMORY)
        assert await writer.names_from_memory(proxy) == ["busy"]


async def test_a_current_cache_does_not_stand_in_for_a_refused_read(api, proxy):
    async with flood(api, proxy) as writer:
        proxy.fail(403, path="/configmaps$", watch=False)
        with pytest.raises(ForbiddenError):
            await writer.names()


async def test_a_read_from_memory_goes_on_past_its_first_page(api, proxy, monkeypatch):
    monkeypatch.setattr("controller.kube.client._PAGE_SIZE", 2)
    api.create_many("ConfigMap", "cdefg", labels={"part": "x"})
    async with flood(api, proxy) as writer:
        assert await writer.names_from_memory(proxy) == ["busy", *"cdefg"]
        assert {each.status for each in proxy.seen(path="/configmaps$", watch=False)} == {200}


async def test_callers_who_ask_together_share_lists_whose_urls_stay_short(api, proxy):
    values = [f"{number:063}" for number in range(200)]
    api.create("ConfigMap", "last", labels={"part": values[-1]})
    query = Query(CONFIG_MAPS, api.namespace)
    async with connect(proxy.kubeconfig) as cluster:
        asked = (Interest(labels=(("part", value),)) for value in values)
        stores = await asyncio.gather(
            *(cluster.lister.live(cluster.client, query, i) for i in asked)
        )
    assert [meta.name for meta in stores[-1]] == ["last"]
    lengths = [len(each.query["labelSelector"]) for each in proxy.seen(path="/configmaps$")]
    assert len(lengths) == 3
    assert max(lengths) < 8000
