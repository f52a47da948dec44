"""Which of a step's deletions can prove its cache current."""

import time

from controller.engine.actions import ACTIONS
from controller.engine.context import Context
from controller.engine.deleter import Deleter
from controller.engine.selecting.finder import Finder
from controller.policy.policy import Policy
from tests.support.connecting import connect, until
from tests.support.policies import part, spec


async def test_an_object_read_live_counts_for_the_cache_that_has_the_same_version(api, proxy):
    """Or else, in a flood, each subject that had to read live would leave the next to do so."""
    api.create("Shop", "a")
    part(api, "same")
    changed = part(api, "changed")
    policy = Policy.parse({"metadata": {"name": "test"}, "spec": spec()}, ACTIONS)
    async with connect(proxy.kubeconfig) as cluster:
        shops = await cluster.discovery.resolve(*policy.subject)
        subject = await cluster.client.get_meta(shops, api.namespace, "a")
        context = Context(cluster, None, policy, shops, subject)
        finder = Finder(policy.steps[0], context, lambda *_: None)
        await finder.find(live=False)
        await until(lambda: proxy.watching("configmaps"))
        paused = proxy.pause_watches()
        api.label(changed, {"edited": "true"})
        found = {target.meta.name: target for target in await finder.find(live=True)}
        cache, began = found["same"].cache, time.monotonic()

        await delete(cluster, found["changed"])
        assert not cache.covers(began)
        await delete(cluster, found["same"])
        assert not cache.covers(began)
        assert await finder.find(live=False) == []

        paused.release()
        await until(lambda: cache.covers(began))


async def delete(cluster, target):
    async def always(*_):
        return True

    assert not await Deleter().delete(
        cluster, [target], still_wanted=always, on_change=lambda *_: None
    )
