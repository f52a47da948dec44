"""The reader gives a query what it asks for, reads it once, and says what it could not read."""

import asyncio
import json

import pytest

from controller.engine.reader import GraphReader
from controller.graph.cascade import DeleteRequest, cascade
from controller.graph.relations.refers_to.index import referrers
from controller.kube.objects import GroupKind, ObjectRef
from controller.kube.resources import SECRETS
from tests.harness import rule
from tests.harness.waiting import TIMEOUT, eventually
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


async def test_a_large_kind_is_searched_only_where_its_schema_lets_it_refer(
    api, proxy, tmp_path, monkeypatch
):
    monkeypatch.setenv("KUBECACHEDIR", str(tmp_path))
    text, elsewhere, crds = {"type": "string"}, api.new_namespace(), {}

    def schema(*fields):
        spec = {"type": "object", "properties": dict.fromkeys(fields, text)}
        return {"type": "object", "properties": {"spec": spec}}

    def hashed_url():
        return json.loads(api.request("GET", "/openapi/v3"))["paths"].get(
            "apis/large.example.com/v1"
        )

    for kind, fields in {
        "Plain": ["colour"],
        "Near": ["secretName"],
        "Far": ["secretName", "namespace"],
    }.items():
        crds[kind] = api.install_crd(kind, group="large.example.com", schema=schema(*fields))
        api.create_many(kind, [f"a{number}" for number in range(21)], namespace=elsewhere)
    api.create("Secret", "key")
    reference = {"secretName": "key", "namespace": api.namespace}
    api.create("Near", "user", spec={"secretName": "key"})
    api.create("Far", "user", namespace=elsewhere, spec=reference)

    async def users(kubeconfig=proxy.kubeconfig):
        proxy.clear()
        async with connect(kubeconfig) as cluster:
            reader = await GraphReader.open(cluster)
            (secret,) = await reader.find([(SECRETS, (api.namespace, "key"))])
            edges = await reader.ask(lambda graph: referrers(graph, secret))
        return names(edge.dependent for edge in edges)

    # Neither may read the CRDs, and one may not read other namespaces.
    rules = [rule("get", "secrets"), rule("list", "*", "large.example.com")]
    wide, narrow = api.service_account("wide", rules), api.service_account("narrow")
    api.grant(narrow.user, rules, api.namespace)
    assert await users(wide.kubeconfig) == ["Far/user", "Near/user"]
    assert await users(narrow.kubeconfig) == ["Near/user"]

    async def read_from_the_cache():
        assert await users() == ["Far/user", "Near/user"]
        return not proxy.seen(path="/customresourcedefinitions/")

    # The index follows the CRDs within a second, and nothing is cached before it has them.
    async with asyncio.timeout(TIMEOUT):
        while not await read_from_the_cache():
            pass
    assert sorted(each.path for each in proxy.seen(path="large.example.com")) == [
        "/apis/large.example.com/v1/fars",
        f"/apis/large.example.com/v1/namespaces/{api.namespace}/nears",
    ]

    (cached,) = (tmp_path / "teardown").iterdir()
    cached.write_text("damaged")
    assert await users() == ["Far/user", "Near/user"]

    before, (version,) = hashed_url(), crds["Plain"]["spec"]["versions"]
    version["schema"] = {"openAPIV3Schema": schema(*reference)}
    api.patch(crds["Plain"], {"spec": {"versions": [version]}})
    eventually(lambda: hashed_url() != before)
    new = api.create("Plain", "user", namespace=elsewhere)
    eventually(lambda: api.patch(new, {"spec": reference}).get("spec"))
    assert await users() == ["Far/user", "Near/user", "Plain/user"]
