"""Finds the objects whose deletion would take along a kept one, for a step, an expiry or a tracker.

It reads only what the deleting identity may, so no role needs a right for it. A Namespace or
CRD is searched whole. Below an owner it lists the kinds that hold data, and the owner's own API
group, since a cluster may have hundreds of kinds. Only an expiry asks for all groups. From each
kept object that it finds, it follows the owners upwards through any kind. Teardowns that ask
together share the lists.
"""

import asyncio
import time
from collections.abc import Awaitable, Callable, Hashable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

from controller.api import names
from controller.engine.context import Context
from controller.engine.reader import GraphReader
from controller.engine.selecting.kept_objects import requests_of
from controller.engine.target import Target
from controller.graph.cascade import DeleteRequest, cascade, may_take_along
from controller.graph.kinds import METRICS_GROUPS, is_builtin
from controller.graph.objects import ObjectGraph, Read
from controller.graph.relations.containment import CONTAINER_KINDS, kind_defined_by
from controller.graph.spare import holders, keeps_its_holders, kept_along
from controller.kube.access import Permission, likely_denied
from controller.kube.client import Client
from controller.kube.cluster import Cluster
from controller.kube.concurrency import concurrently
from controller.kube.errors import ForbiddenError
from controller.kube.item import Item
from controller.kube.objects import (
    CLAIM,
    CONFIG_MAP,
    ENDPOINTS,
    NAMESPACE,
    SECRET,
    SERVICE,
    STATEFUL_SET,
    VOLUME,
    Extractor,
    GroupKind,
    Meta,
    Resource,
)
from controller.kube.resources import API_SERVICES
from controller.policy.steps import Step

_Requests = Sequence[DeleteRequest]

# A StatefulSet stands between an operator's custom resource and its claims.
_HOLD_DATA = frozenset({CLAIM, VOLUME, SECRET, CONFIG_MAP, STATEFUL_SET})
# A DELETE that keeps failing is tried many times in the first seconds.
_ANSWER_LASTS_SECONDS = 30.0
# A kind behind a dead conversion webhook answers "come back later" for minutes.
_NEIGHBOUR_SECONDS = 10.0


class KeptDependents:
    """An instance serves one step of one teardown."""

    __slots__ = ("_answers", "_context", "_step", "_valid_until")

    def __init__(self, step: Step, context: Context) -> None:
        self._step, self._context = step, context
        self._answers: dict[str, str] = {}
        """By UID, why an object has to stay. Empty for one that need not."""
        self._valid_until = 0.0

    async def among(self, targets: Sequence[Target], crowded_namespace: str) -> dict[str, str]:
        """Why each such target stays, by its UID. It reads only if one of them is new to it.

        Calls that name a `crowded_namespace` share its long lists only with each other.
        """
        uids = [each.meta.uid for each in targets if not each.meta.terminating]
        if not all(uid in self._answers for uid in uids):
            context, step = self._context, self._step
            found = await holders_of_kept(
                await context.cluster(step),
                (context.policy.name, crowded_namespace),
                requests_of(step, targets),
                partial(context.client_of_a_run, step),
            )
            self._answers = dict.fromkeys(uids, "") | found
            self._valid_until = time.monotonic() + _ANSWER_LASTS_SECONDS
        return {uid: reason for uid in uids if (reason := self._answers.get(uid))}

    def note_wait(self) -> None:
        self._valid_until = 0.0

    def expire(self) -> bool:
        """Forgets answers from before a wait, or from long ago. Returns true if it had any."""
        if not self._answers or time.monotonic() < self._valid_until:
            return False
        self._answers = {}
        return True


async def holders_of_kept(
    cluster: Cluster,
    asker: Hashable,
    requests: _Requests,
    rights_of: Callable[[], Awaitable[Client | None]] | None = None,
    *,
    every_kind: bool = False,
) -> dict[str, str]:
    """Why each object that would take a kept one along has to stay, by its UID.

    Calls with an equal `asker`, which identifies a policy or a tracker, share their lists and their
    failures. `rights_of` gives the identity whose rights limit the search, if that is not the
    cluster's own. With `every_kind`, the search below an owner covers all API groups.
    """

    async def read(questions: list[_Requests]) -> dict[int, dict[str, str]]:
        client = await rights_of() if rights_of else cluster.client
        return await _read(cluster, client, questions, every_kind=every_kind)

    topic = "kept dependents", asker, cluster.client.user, every_kind
    answers: dict[int, dict[str, str]] = await cluster.shared_reads.ask(topic, requests, read)
    return answers[id(requests)]


async def spared_by_tracker(
    cluster: Cluster,
    tracker: Meta,
    owned: Sequence[Item],
    rights_of: Callable[[], Awaitable[Client | None]] | None = None,
) -> dict[str, str]:
    """`holders_of_kept` for the objects that a tracker is about to delete."""
    requests = list(map(DeleteRequest, owned))
    return await holders_of_kept(cluster, f"tracker {tracker.name}", requests, rights_of)


async def _read(
    cluster: Cluster, rights_of: Client | None, questions: list[_Requests], *, every_kind: bool
) -> dict[int, dict[str, str]]:
    """The answers, by the identity of each question."""
    requests = [request for each in questions for request in each]
    if any(each.item.resource.group_kind in CONTAINER_KINDS for each in requests):
        await cluster.discovery.refresh()
    if any(each.item.resource.group_kind == NAMESPACE for each in requests):
        cluster.discovery.require_complete(except_for=METRICS_GROUPS | _losing_their_api(requests))
    reader = GraphReader(cluster)
    graph = reader.graph = _PartialGraph(reader.graph, requests)
    if rights_of:
        graph.listable = await _allowed(rights_of, "list", graph)

    def answers(graph: ObjectGraph) -> dict[int, dict[str, str]]:
        return {id(each): _reasons(graph, each) for each in questions}

    async def in_time() -> dict[int, dict[str, str]] | None:
        with suppress(TimeoutError):
            async with asyncio.timeout(_NEIGHBOUR_SECONDS):
                return await reader.ask(answers)
        return None

    found = await in_time()
    # The other groups come second, so that a slow one cannot use up the time of the owner's own.
    # A Namespace has been searched whole already, and this would add all of the cluster.
    if every_kind and any(each.item.resource.group_kind != NAMESPACE for each in requests):
        graph.search_every_group()
        found = await in_time()
    graph.neighbours = set()
    if found is None:
        found = await reader.ask(answers)
    if rights_of and (kept := list(graph.kept.values())):
        graph.gettable = await _allowed(rights_of, "get", graph)
        await reader.ask(lambda graph: [holders(graph, each) for each in kept])
        graph.gettable = {"": set()}
        found = await reader.ask(answers)
    for resource, error in graph.unread.items():
        if graph.must_be_read(resource) and not isinstance(error, ForbiddenError):
            raise error.with_context(f"cannot read {resource}, to look for kept objects and owners")
    return found


def _losing_their_api(requests: _Requests) -> set[str]:
    """The API groups whose APIService is to be deleted too, and so may never answer again."""
    services = (e.item for e in requests if e.item.resource.group_kind == API_SERVICES.group_kind)
    return {each.meta.name.partition(".")[2] for each in services}


def _reasons(graph: ObjectGraph, requests: _Requests) -> dict[str, str]:
    if not any(may_take_along(graph, each) for each in requests):
        return {}
    # What is going already cannot be saved by sparing its holder. That includes the subject.
    deletion = cascade(
        graph,
        requests,
        is_cut=lambda edge: names.is_ending(edge.dependent.meta),
        other_owners_stay=False,
    )
    return {
        edge.dependency.meta.uid: f"deleting it would delete {item.ref}, which is kept"
        for item in kept_along(deletion)
        for edge in deletion.holders(item)
    }


async def _allowed(client: Client, verb: str, graph: "_PartialGraph") -> dict[str, set[GroupKind]]:
    """The kinds in each namespace, and under "" in the whole cluster. Asking spares the server's
    audit log a refusal for every kind."""
    wanted = [Permission(verb, each) for each in graph.resources.values()]
    every = set(graph.resources)

    async def allowed_in(namespace: str) -> set[GroupKind]:
        lacking = await likely_denied(client, wanted, namespace)
        return every - {each.resource.group_kind for each in lacking}

    allowed = {"": await allowed_in("")}
    if allowed[""] != every:
        places = list(graph.namespaces)
        allowed |= zip(places, await concurrently(allowed_in, places), strict=True)
    return allowed


class _PartialGraph(ObjectGraph):
    """It asks only for what may be read and is worth it. All else stays unknown."""

    def __init__(self, empty: ObjectGraph, requests: _Requests) -> None:
        super().__init__(empty.resources.values(), empty.finalizer_rules, empty.silent_groups)
        self.kept: dict[str, Item] = {}
        """By UID, the kept objects that have been read."""
        items = [each.item for each in requests]
        for item in items:
            self.add(item)
            self.note_done(Read(self.resources[item.resource.group_kind], *item.meta.key))
        kinds = {item.resource for item in items}
        custom = {each for each in kinds if not is_builtin(each.group)}
        defined = {kind for item in items if (kind := kind_defined_by(self, item))}
        self._emptied = {i.meta.name for i in items if i.resource.group_kind == NAMESPACE}
        self._searched = {*_HOLD_DATA, *(each.group_kind for each in defined)}
        if any(each.group_kind == SERVICE for each in kinds):
            self._searched.add(ENDPOINTS)
        self._spans_namespaces = any(not each.namespaced for each in kinds)
        self.namespaces = {*self._emptied, *(item.meta.namespace for item in items)} - {""}
        self.neighbours = {each.group for each in (*custom, *defined)}
        """The API groups whose kinds are searched too, if they answer."""
        self.listable: dict[str, set[GroupKind]] = {"": set()}
        self.gettable: dict[str, set[GroupKind]] = {"": set()}
        """Filled only while the holders of kept objects are read."""
        self._holder_kinds: set[GroupKind] = set()

    def add(self, item: Item, extracts: Mapping[Extractor, Any] | None = None) -> None:
        super().add(item, extracts)
        if keeps_its_holders(item):
            self.kept[item.meta.uid] = item

    def search_every_group(self) -> None:
        self.neighbours = {kind.group for kind in self.resources}
        self._cache.clear()

    def must_be_read(self, resource: Resource) -> bool:
        kind = resource.group_kind
        is_needed = kind in self._searched or kind in self._holder_kinds
        return is_needed or any(self.failure(kind, name) for name in self._emptied)

    def lacks(self, read: Read) -> bool:
        resource, kind = read.resource, read.resource.group_kind
        may_get = kind in self.gettable.get(read.namespace, self.gettable[""])
        if read.name and may_get and kind not in CONTAINER_KINDS and super().lacks(read):
            self._holder_kinds.add(kind)
            return True
        if kind not in self.listable.get(read.namespace, self.listable[""]):
            return False
        if resource.namespaced and not (read.namespace or self._spans_namespaces):
            return False
        is_wanted = (
            kind in self._searched
            or kind.group in self.neighbours
            or read.namespace in self._emptied
            or (bool(read.name) and is_builtin(kind.group))
        )
        return is_wanted and super().lacks(read)
