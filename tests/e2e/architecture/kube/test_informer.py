"""Caches follow a real server through whatever happens to their watches."""

import asyncio

import pytest

from controller.kube.client import Query
from controller.kube.errors import ForbiddenError
from controller.kube.objects import Resource
from controller.kube.resources import CONFIG_MAPS
from tests.support.connecting import connect, until

SHOPS = Resource("example.com", "v1", "Shop", "shops", True)


async def follow(cluster, query, extractor=None):
    """A filled view, and the changes that it announces as (old UID, new UID)."""
    view, changes = cluster.view(query, extractor), []
    view.subscribe(lambda old, new: changes.append((old and old.uid, new and new.uid)))
    await view.ready()
    return view, changes


def uid(obj):
    return obj["metadata"]["uid"]


def spec(document, meta):
    return document.get("spec")


def lists(proxy):
    return proxy.seen(path="/shops$", watch=False)


@pytest.mark.parametrize("fault", ["cut_watches", "silence_watches"])
async def test_a_broken_watch_resumes_where_it_was_without_a_list(api, proxy, fault):
    async with connect(proxy.kubeconfig, watch_silence=1) as cluster:
        view, changes = await follow(cluster, Query(SHOPS, api.namespace))
        first = api.create("Shop", "first")
        await until(lambda: changes)
        await asyncio.to_thread(getattr(proxy, fault), "shops")
        api.delete(first)
        second = api.create("Shop", "second")
        await until(lambda: view.store.get((api.namespace, "second")))
    assert changes == [(None, uid(first)), (uid(first), None), (None, uid(second))]
    assert len(lists(proxy)) == 1


async def test_an_expired_watch_lists_again_and_announces_what_it_missed(api, proxy):
    gone, reborn, changed, _ = (api.create("Shop", name) for name in ("a", "b", "c", "same"))
    async with connect(proxy.kubeconfig) as cluster:
        view, changes = await follow(cluster, Query(SHOPS, api.namespace))
        await until(lambda: proxy.watching("shops"))
        proxy.pause_watches(path="shops")
        api.delete(gone)
        api.delete(reborn)
        successor = api.create("Shop", "b")
        api.label(changed, {"a": "b"})
        proxy.expire_watches("shops")
        await until(lambda: changes)
        assert view.error is None
    assert changes == [
        (uid(gone), None),
        (uid(reborn), None),
        (None, uid(successor)),
        (uid(changed), uid(changed)),
    ]


async def test_an_event_of_over_a_megabyte_arrives_whole(api):
    text = "é\n" * 300_000
    async with connect(api.plane.kubeconfig) as cluster:
        view, changes = await follow(cluster, Query(SHOPS, api.namespace), spec)
        api.create("Shop", "large", spec={"text": text})
        await until(lambda: changes)
        assert view.store.get((api.namespace, "large")).extract(spec) == {"text": text}


async def test_a_cache_says_when_the_server_is_down_and_catches_up_after_its_restart(api):
    before = api.create("ConfigMap", "before", labels={"ours": "yes"})
    async with connect(api.plane.kubeconfig) as cluster:
        view, changes = await follow(cluster, Query(CONFIG_MAPS, api.namespace, "ours"))
        api.plane.stop_apiserver()
        await until(lambda: view.error)
        assert len(view.store) == 1
        api.plane.start_apiserver()
        api.delete(before)
        after = api.create("ConfigMap", "after", labels={"ours": "yes"})
        await until(lambda: len(changes) == 2 and not view.error)
    assert changes == [(uid(before), None), (None, uid(after))]


async def test_a_refused_list_is_an_error_and_not_an_empty_cache(api, proxy):
    api.create("Shop", "a")
    refusal = proxy.fail(403, path="shops")
    async with connect(proxy.kubeconfig) as cluster:
        view = cluster.view(Query(SHOPS, api.namespace))
        with pytest.raises(ForbiddenError):
            await view.ready()
        assert not view.synced
        refusal.remove()
        await until(lambda: view.synced)
        assert (len(view.store), view.error) == (1, None)


async def test_only_metadata_is_fetched_until_someone_needs_more(api, proxy):
    api.create("Shop", "a", spec={"size": 1})
    query = Query(SHOPS, api.namespace)
    async with connect(proxy.kubeconfig) as cluster:
        plain, _ = await follow(cluster, query)
        await until(lambda: proxy.watching("shops"))
        assert all("as=PartialObjectMetadata" in r.headers["Accept"] for r in proxy.requests)
        assert plain.store.get((api.namespace, "a")).extracts is None
        whole, _ = await follow(cluster, query, spec)
        assert whole.store.get((api.namespace, "a")).extract(spec) == {"size": 1}
        assert len(cluster.informers) == 1


async def test_views_share_one_watch_that_ends_with_the_last_of_them(api, proxy):
    query = Query(SHOPS, api.namespace)
    async with connect(proxy.kubeconfig) as cluster:
        (one, unheard), (two, heard) = await follow(cluster, query), await follow(cluster, query)
        one.close()
        one.close()
        api.create("Shop", "a")
        await until(lambda: heard)
        two.close(linger=300)
        three, _ = await follow(cluster, query)
        assert (unheard, len(lists(proxy)), len(proxy.seen(watch=True))) == ([], 1, 1)
        three.close(linger=0.01)
        await until(lambda: not cluster.informers and not proxy.watching("shops"))


async def test_one_users_cache_is_never_shown_to_another(api):
    query = Query(SHOPS, api.namespace)
    async with connect(api.plane.kubeconfig) as cluster:
        await follow(cluster, query)
        with pytest.raises(ForbiddenError):
            await follow(cluster.as_user("nobody"), query)
