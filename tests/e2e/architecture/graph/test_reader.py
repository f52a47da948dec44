"""The reader gives a query what it asks for, reads it once, and says what it could not read."""

import pytest

from controller.engine.reader import GraphReader
from controller.graph.cascade import DeleteRequest, cascade
from controller.kube.objects import GroupKind, ObjectRef
from tests.harness import rule
from tests.support.connecting import connect
from tests.unit.graph.building import names

CONFIG_MAP = GroupKind("", "ConfigMap")


def data(document, _):
    return document.get("data")


async def test_a_query_is_answered_with_one_read_of_each_kind(api, proxy):
    shop = api.create("Shop", "a")
    api.create("ConfigMap", "owned", owner=shop, data={"a": "b"})
    ref = ObjectRef("example.com", "Shop", api.namespace, "a")

    def query(graph):
        settings = graph.extracts(CONFIG_MAP, api.namespace, data)
        return cascade(graph, [DeleteRequest(graph.get(ref))]).items, settings

    async with connect(proxy.kubeconfig) as cluster:
        await cluster.discovery.refresh()
        reader = GraphReader(cluster)
        await reader.ask(lambda graph: graph.get(ref))
        with pytest.raises(LookupError):
            reader.graph.objects(CONFIG_MAP, api.namespace)
        going, settings = await reader.ask(query)
        assert names(going) == ["ConfigMap/owned", "Shop/a"]
        assert [value for _, value in settings] == [{"a": "b"}]
        assert len(proxy.seen(path="/configmaps$")) == 1
        proxy.clear()
        assert await reader.ask(query) == (going, settings)
        assert not proxy.requests


async def test_a_refused_list_is_unread_and_narrower_reads_are_still_tried(api):
    for number in range(12):
        api.create("ConfigMap", f"c{number}")
    account = api.service_account("narrow", [rule("get", "configmaps")])
    refs = [ObjectRef(*CONFIG_MAP, api.namespace, f"c{number}") for number in range(13)]
    secret = ObjectRef("", "Secret", api.namespace, "s")

    async with connect(account.kubeconfig) as cluster:
        await cluster.discovery.refresh()
        reader = GraphReader(cluster)
        found = await reader.ask(lambda graph: [graph.get(ref) for ref in refs])
        assert [bool(each) for each in found] == [True] * 12 + [False]
        assert reader.graph.is_known(refs[-1])
        assert not reader.graph.unread

        await reader.ask(lambda graph: (graph.objects(CONFIG_MAP), graph.get(secret)))
        assert sorted(map(str, reader.graph.unread)) == ["configmaps", "secrets"]
        assert reader.graph.failure(CONFIG_MAP)
        assert not reader.graph.is_known(secret)
