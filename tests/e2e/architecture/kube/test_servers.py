"""Servers and kinds that differ from the usual: legacy discovery, no `watch`, and throttling."""

import asyncio
import time

import pytest

from controller.engine.access import lacking
from controller.kube import discovery_documents, watch
from controller.kube.client import Query
from controller.kube.errors import UnknownKindError
from controller.kube.objects import GroupKind, Resource
from controller.kube.resources import CONFIG_MAPS, NAMESPACES
from controller.policy.need import Need
from controller.policy.selection import KindRef
from tests.harness import rule
from tests.harness.waiting import TIMEOUT
from tests.support.connecting import connect, until

COMPONENT_STATUS = GroupKind("", "ComponentStatus")
FLOW_CONTROL = "flowcontrol.apiserver.k8s.io/v1"


async def test_legacy_discovery_finds_the_same_kinds_and_a_failing_group_is_unknown(
    api, proxy, monkeypatch
):
    async with connect(proxy.kubeconfig) as cluster:
        discovery = cluster.discovery
        await discovery.refresh()
        aggregated = set(discovery)
        # This read opens a connection for each group, which a busy machine may be slow to do.
        monkeypatch.setattr(discovery_documents, "_GROUP_TIMEOUT_SECONDS", TIMEOUT)
        proxy.before(lambda r: r.headers.update(Accept="application/json"), path="^/apis?$")
        await discovery.refresh()
        assert proxy.seen(path="^/apis/apps/v1$")
        assert set(discovery) == aggregated

        monkeypatch.setattr(discovery_documents, "_GROUP_TIMEOUT_SECONDS", 3)
        proxy.fail(503, path="^/apis/example.com/v1$")
        proxy.hang(path="^/apis/batch/v1$")
        await discovery.refresh()
        for kind in (GroupKind("example.com", "Shop"), GroupKind("batch", "Job")):
            with pytest.raises(UnknownKindError, match=f"v1.{kind.group}"):
                discovery.lookup(kind)
        assert discovery.lookup(GroupKind("apps", "Deployment"))
        assert discovery.lookup(GroupKind("apps", "Absent")) is None


async def test_a_kind_with_no_watch_verb_is_polled_and_needs_no_right_to_watch(
    api, proxy, monkeypatch
):
    monkeypatch.setattr(watch, "_POLL_SECONDS", 0.05)
    account = api.service_account("reader", [rule("list", "componentstatuses")])
    async with connect(proxy.kubeconfig_for(account.token)) as cluster:
        resource = await cluster.discovery.resolve(COMPONENT_STATUS)
        need = Need(KindRef(COMPONENT_STATUS), ("list", "watch", "delete"))
        assert [each.verb for each in await lacking(cluster, [need])] == ["delete"]

        changes, states = [], []
        view = cluster.view(Query(resource), on_state=lambda: states.append(None))
        view.subscribe(lambda old, new: changes.append((old and old.name, new and new.name)))
        await view.ready()
        await until(lambda: len(proxy.seen(path="componentstatuses")) >= 3)
        assert (changes, len(states)) == ([], 1)

        # These objects have no UID and no resourceVersion, and only the server can change them.
        changed = [{"metadata": {"name": "etcd-0", "labels": {"a": "b"}}}]
        proxy.rewrite(lambda page: page | {"items": changed}, path="componentstatuses")
        await until(lambda: changes)
    assert set(changes) == {("etcd-0", "etcd-0"), ("scheduler", None), ("controller-manager", None)}
    assert not proxy.seen(watch=True)


async def test_a_kind_that_refuses_its_watch_is_polled_too(api, proxy, monkeypatch):
    monkeypatch.setattr(watch, "_POLL_SECONDS", 0.05)
    proxy.fail(405, watch=True)
    async with connect(proxy.kubeconfig) as cluster:
        view = cluster.view(Query(Resource("example.com", "v1", "Shop", "shops", True)))
        await until(lambda: proxy.seen(watch=True))
        shop = api.create("Shop", "a")
        await until(lambda: view.store.get((api.namespace, "a")))
        api.delete(shop)
        await until(lambda: not view.store.get((api.namespace, "a")))
        assert view.error is None
    assert len(proxy.seen(watch=True)) == 1


async def test_a_429_about_one_kind_does_not_delay_another(api, proxy):
    refusal = proxy.fail(429, retry_after=30, path="configmaps")
    async with connect(proxy.kubeconfig) as cluster:
        waiting = cluster.spawn(cluster.client.get(CONFIG_MAPS, api.namespace, "a"))
        await until(lambda: refusal.hits)
        for _ in range(3):
            assert await cluster.client.get(NAMESPACES, "", api.namespace)
        assert not waiting.done()
        assert len(refusal.hits) == 1


async def test_priority_and_fairness_pauses_every_kind(api, proxy):
    """The account's requests for ConfigMaps get a priority level that rejects the excess."""
    account = api.service_account("throttled", [rule("get list", "configmaps namespaces")])
    limited = {"nominalConcurrencyShares": 0, "borrowingLimitPercent": 0}
    level = {"type": "Limited", "limited": limited | {"limitResponse": {"type": "Reject"}}}
    head = {"apiVersion": FLOW_CONTROL, "metadata": {"name": "none"}}
    api.create_doc(head | {"kind": "PriorityLevelConfiguration", "spec": level})
    everything = {"verbs": ["*"], "apiGroups": ["*"], "resources": ["configmaps"]}
    matched = {
        "subjects": [{"kind": "User", "user": {"name": account.user}}],
        "resourceRules": [everything | {"namespaces": ["*"]}],
    }
    schema = {"priorityLevelConfiguration": {"name": "none"}, "matchingPrecedence": 2}
    api.create_doc(head | {"kind": "FlowSchema", "spec": schema | {"rules": [matched]}})

    refused_at = []

    def note(code, *_):
        if code == "429":
            refused_at.append(time.monotonic())

    async with connect(account.kubeconfig, on_response=note) as cluster:

        async def read_until_refused():
            while not refused_at:
                await cluster.client.get(CONFIG_MAPS, api.namespace, "a")

        readers = [asyncio.create_task(read_until_refused()) for _ in range(16)]
        await until(lambda: refused_at)
        await asyncio.sleep(0.1)  # The body of the refusal follows its status line.
        assert await cluster.client.get(NAMESPACES, "", api.namespace)
        assert time.monotonic() - refused_at[0] >= 1
        for reader in readers:
            reader.cancel()
        await asyncio.gather(*readers, return_exceptions=True)
