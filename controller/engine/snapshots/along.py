"""Finds what goes along with a teardown's deletions, so that its snapshot can have that too.

Any object can own any other, so this lists every kind. Teardowns that ask together share one such
reading, which keeps a flood from listing every kind for each subject.
"""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

from controller.engine.reader import GraphReader
from controller.engine.snapshots.format import SnapshotError
from controller.graph.cascade import DeleteRequest, cascade
from controller.graph.kinds import METRICS_GROUPS
from controller.graph.objects import ObjectGraph
from controller.graph.relations import ownership
from controller.kube.cluster import Cluster
from controller.kube.errors import ForbiddenError
from controller.kube.informer import Spawn
from controller.kube.item import Item
from controller.kube.objects import NAMESPACE
from controller.kube.sharing import SharedReads
from controller.policy.outcome import listing

_Requests = Sequence[DeleteRequest]


class Along(NamedTuple):
    items: list[Item]
    unread: list[str]
    """The kinds that a `serviceAccount` may not list beyond the namespaces that it deletes in."""


class _Reading(NamedTuple):
    graph: ObjectGraph
    along: dict[int, list[Item]]
    """By the identity of each list of requests."""


class AlongFinder:
    def __init__(self, spawn: Spawn) -> None:
        self._reads: SharedReads[_Requests, _Reading] = SharedReads(spawn)

    async def find(self, cluster: Cluster, policy: str, requests: _Requests) -> Along:
        """Raises `SnapshotError` or `KubeError` if some of it may be out of sight."""
        topic = policy, cluster.client.user
        graph, along = await self._reads.ask(topic, requests, partial(_read, cluster))
        return Along(along[id(requests)], _excused(graph, requests, cluster.client.user))


async def _read(cluster: Cluster, questions: list[_Requests]) -> _Reading:
    await cluster.discovery.refresh()
    cluster.discovery.require_complete(except_for=METRICS_GROUPS)
    reader = GraphReader(cluster)
    along = await reader.ask(lambda graph: {id(each): may_go(graph, each) for each in questions})
    return _Reading(reader.graph, along)


def may_go(graph: ObjectGraph, requests: _Requests) -> list[Item]:
    """What goes along with the requests, and what would if its other owners went at the same time.

    Another step or teardown may be deleting those, and would see our objects as the ones that stay.
    """
    widened = list(requests)
    while True:
        deletion = cascade(graph, widened)
        co_owned = [
            DeleteRequest(item)
            for owner in deletion.going.values()
            if owner.propagation != "Orphan"
            for item in ownership.dependents(graph, owner.item)
            if not deletion.goes(item)
        ]
        if not co_owned:
            requested = {each.item.meta.uid for each in requests}
            return [item for item in deletion.items if item.meta.uid not in requested]
        widened += co_owned


def _excused(graph: ObjectGraph, requests: _Requests, account: str) -> list[str]:
    """An account is confined to its namespaces on purpose. Any other failed read raises."""
    namespaces = {
        item.meta.name if item.resource.group_kind == NAMESPACE else item.meta.namespace
        for item, _, _ in requests
    } - {""}
    unread = sorted((each for each in graph.unread if each.verbs), key=str)
    failed = [
        each
        for each in unread
        if not (account and isinstance(graph.unread[each], ForbiddenError))
        or (each.namespaced and any(graph.failure(each.group_kind, n) for n in namespaces))
    ]
    if not failed:
        return [str(each) for each in unread]
    error = graph.unread[failed[0]]
    remedy = "make them readable"
    if isinstance(error, ForbiddenError):
        remedy = f"grant what `teardown rbac{' --service-account' if account else ''}` prints"
    raise SnapshotError(
        f"what goes along cannot be found without reading {listing(failed)} "
        f"({error}); {remedy}, or set snapshot.onlySelected: true"
    )
