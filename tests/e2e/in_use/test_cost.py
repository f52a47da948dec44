"""The work and the memory that a referrer costs, counted and not timed."""

from contextlib import asynccontextmanager

import pytest

from controller.engine.actions import ACTIONS
from controller.engine.in_use.usage import Usage, live_use, references_of
from controller.kube.objects import Meta
from controller.kube.store import Store
from controller.policy.expressions.expression import Expression
from controller.policy.policy import Policy
from tests.e2e.in_use.shops import protect, user
from tests.support.connecting import connect, until


@asynccontextmanager
async def watching(kubeconfig):
    async with connect(kubeconfig) as cluster:
        policy = Policy.parse({"metadata": {"name": "test"}, "spec": protect()}, ACTIONS)
        shops = await cluster.discovery.resolve(*policy.subject)
        changes = []
        usage = Usage(cluster, await references_of(cluster, policy, shops), changes.append)
        await until(lambda: usage.settled)
        changes.clear()
        yield usage, changes, lambda shop: live_use(cluster, policy, shops, shop, usage)


def count_calls(monkeypatch, owner, name):
    calls, original = [], getattr(owner, name)
    monkeypatch.setattr(owner, name, lambda *args: calls.append(args) or original(*args))
    return calls


@pytest.mark.parametrize("users", [30, 150])
async def test_a_change_looks_at_no_more_users_than_a_record_lists(api, monkeypatch, users):
    bulk = {"annotations": {"notes": "x" * 1000}, "spec": {"uses": ["a"], "notes": "x" * 1000}}
    api.create_many("Order", [f"o{n}" for n in range(users)], **bulk)
    shop = Meta("a", api.namespace, "uid")
    async with watching(api.plane.kubeconfig) as (usage, changes, _):
        assert "xxx" not in repr([each.meta for each in usage.of(shop).users])
        reads, walks = (count_calls(monkeypatch, Store, name) for name in ("get", "__iter__"))

        user(api, "new", "a")
        assert await until(lambda: changes) == [shop.key]
        assert usage.of(shop).hold().remaining == users + 1
        assert len(reads) <= 25
        assert not walks


async def test_a_live_read_evaluates_only_what_the_cache_lacks(api, proxy, monkeypatch):
    api.create_many("Order", [f"o{n}" for n in range(10)], spec={"uses": ["a"]})
    shop = Meta("a", api.namespace, "uid")
    async with watching(proxy.kubeconfig) as (usage, _, confirm):
        evaluations = count_calls(monkeypatch, Expression, "evaluate")
        assert (await confirm(shop)).total == 10
        assert not evaluations

        proxy.pause_watches()
        user(api, "unseen", "a")
        assert (usage.of(shop).total, (await confirm(shop)).total) == (10, 11)
        assert len(evaluations) == 1
