"""Requests and discovery against a real server."""

import asyncio
import time

import pytest

from controller.kube import client as client_module
from controller.kube.client import Query
from controller.kube.errors import (
    ApiError,
    ConflictError,
    NotLeaderError,
    UnknownKindError,
    UnreachableError,
    UnusableNameError,
)
from controller.kube.objects import GroupKind, Meta
from controller.kube.resources import CONFIG_MAPS, SECRETS
from tests.harness import condition
from tests.harness.waiting import TIMEOUT
from tests.support.connecting import connect


@pytest.fixture
async def cluster(proxy):
    async with connect(proxy.kubeconfig) as cluster:
        yield cluster


@pytest.fixture
def client(cluster):
    return cluster.client


async def test_a_list_is_paged_and_restarts_when_its_token_expires(api, proxy, client, monkeypatch):
    monkeypatch.setattr(client_module, "_PAGE_SIZE", 2)
    api.create_many("ConfigMap", "abcde", labels={"ours": "yes"})
    query = Query(CONFIG_MAPS, api.namespace, "ours")
    expiry = proxy.fail(410, query="continue=", times=1)
    found, version = await client.list_meta(query)
    assert [meta.name for meta in found] == list("abcde")
    assert version
    assert len(expiry.hits) == 1
    proxy.fail(410, query="continue=")
    with pytest.raises(ApiError):
        await client.list_meta(query)


async def test_a_429_is_tried_again_no_sooner_than_the_server_asks(api, proxy, client):
    api.create("ConfigMap", "a")
    proxy.fail(429, retry_after=2, times=1)
    asked = time.monotonic()
    assert await client.get(CONFIG_MAPS, api.namespace, "a")
    assert time.monotonic() - asked >= 1.99
    assert [request.status for request in proxy.requests] == [429, 200]


async def test_a_server_that_never_answers_is_unreachable(api, proxy):
    proxy.blackhole()
    async with connect(proxy.kubeconfig, timeout=0.2) as cluster:
        with pytest.raises(UnreachableError, match="did not answer in time"):
            await cluster.client.get(CONFIG_MAPS, api.namespace, "a")


@pytest.mark.parametrize("text", ["", ".", "..", "../x", "a/status", "%2e%2e"])
async def test_a_name_that_is_not_one_path_segment_is_never_sent(proxy, client, text):
    for meta in (Meta(name=text, namespace="default"), Meta(name="a", namespace=text)):
        with pytest.raises(UnusableNameError):
            await client.get(CONFIG_MAPS, *meta.key)
        with pytest.raises(UnusableNameError):
            await client.delete(CONFIG_MAPS, meta)
    assert proxy.requests == []


async def test_punctuation_in_a_name_stays_part_of_the_name(api, proxy, client):
    api.create("ConfigMap", "a")
    for name in ("a?watch=true", "a#b", "a,metadata.name=a", "a\\", "a b\r\nX: y", "é"):
        assert await client.get(CONFIG_MAPS, api.namespace, name) is None
        assert proxy.requests[-1].path.endswith(f"/configmaps/{name}")
        assert (await client.list_meta(Query(CONFIG_MAPS, api.namespace, name=name)))[0] == []


async def test_no_write_reaches_a_successor_with_the_same_name(api, client):
    first = api.create("ConfigMap", "a")
    seen = await client.get_meta(CONFIG_MAPS, api.namespace, "a")
    api.delete(first)
    successor = api.create("ConfigMap", "a")
    with pytest.raises(ConflictError):
        await client.delete(CONFIG_MAPS, seen)
    with pytest.raises(ConflictError):
        await client.merge_patch(CONFIG_MAPS, seen, {"data": {"a": "b"}})
    with pytest.raises(ConflictError):
        await client.json_patch(CONFIG_MAPS, seen, [{"op": "add", "path": "/data", "value": {}}])
    assert api.get(successor) == successor


async def test_an_invalid_patch_of_a_secret_is_not_mistaken_for_a_conflict(api, client):
    """The server's message about a Secret is withheld, so the two must differ by more than that."""
    api.create("Secret", "a")
    seen = await client.get_meta(SECRETS, api.namespace, "a")
    with pytest.raises(ApiError) as refusal:
        await client.json_patch(SECRETS, seen, [{"op": "add", "path": "/type", "value": "a/b"}])
    assert (refusal.value.status, refusal.value.fields) == (422, ("type",))


async def test_only_a_write_that_is_safe_to_repeat_is_sent_again_when_its_answer_is_lost(
    api, proxy, client
):
    document = {"metadata": {"namespace": api.namespace, "name": "a"}}
    with proxy.lose_reply(method="POST", times=1), pytest.raises(UnreachableError):
        await client.create(CONFIG_MAPS, document)
    meta = await client.get_meta(CONFIG_MAPS, api.namespace, "a")
    with proxy.lose_reply(method="PATCH", times=1), pytest.raises(UnreachableError):
        await client.merge_patch(CONFIG_MAPS, meta, {"data": {"a": "b"}})
    meta = await client.get_meta(CONFIG_MAPS, api.namespace, "a")
    with proxy.lose_reply(method="DELETE", times=1):
        assert await client.delete(CONFIG_MAPS, meta)

    post, patch, delete, again = (each for each in proxy.requests if each.method != "GET")
    assert (post.method, patch.method, again.method) == ("POST", "PATCH", "DELETE")
    assert again.json == delete.json
    assert again.json["preconditions"]["uid"] == meta.uid


async def test_delete_tells_gone_from_terminating(api, client):
    api.create("ConfigMap", "quick")
    api.create("ConfigMap", "slow", finalizers=["example.com/slow"])
    for name, gone in (("quick", True), ("slow", False)):
        seen = await client.get_meta(CONFIG_MAPS, api.namespace, name)
        assert await client.delete(CONFIG_MAPS, seen) is gone


async def test_a_process_that_is_not_leading_reads_but_does_not_write(api, proxy):
    api.create("ConfigMap", "a")
    async with connect(proxy.kubeconfig, may_write=lambda: False) as cluster:
        seen = await cluster.client.get_meta(CONFIG_MAPS, api.namespace, "a")
        with pytest.raises(NotLeaderError):
            await cluster.client.delete(CONFIG_MAPS, seen)
    assert [request.method for request in proxy.requests] == ["GET"]


async def test_a_refusal_about_a_secret_does_not_quote_it(api, proxy, client):
    proxy.fail(422, message='Invalid value: "hunter2"')
    with pytest.raises(ApiError) as refusal:
        await client.create(SECRETS, {"metadata": {"namespace": api.namespace, "name": "a"}})
    assert "hunter2" not in str(refusal.value)


async def test_a_dead_api_service_is_unknown_and_holds_up_no_other_group(api, cluster):
    spec = {
        "group": "dead.example.com",
        "version": "v1",
        "groupPriorityMinimum": 100,
        "versionPriority": 1,
        "insecureSkipTLSVerify": True,
        "service": {"namespace": api.namespace, "name": "absent"},
    }
    service = api.create("APIService", "v1.dead.example.com", spec=spec)
    api.until(service, lambda live: condition(live, "Available").get("status") == "False")
    discovery = cluster.discovery
    async with asyncio.timeout(TIMEOUT):
        while "dead.example.com" not in discovery.stale:
            await discovery.refresh()
    with pytest.raises(UnknownKindError, match=r"v1\.dead\.example\.com"):
        await discovery.resolve(GroupKind("dead.example.com", "Thing"))
    assert (await discovery.resolve(GroupKind("example.com", "Shop"))).plural == "shops"
    assert await discovery.resolve(GroupKind("example.com", "Absent")) is None


async def test_a_kind_is_found_as_soon_as_its_crd_is_served(api, cluster):
    widget = GroupKind("example.com", "Widget")
    assert await cluster.discovery.resolve(widget) is None
    api.install_crd("Widget", namespaced=False)
    assert (await cluster.discovery.resolve(widget)).namespaced is False
