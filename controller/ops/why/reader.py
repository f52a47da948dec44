"""The reads of one explanation. Each is made once, and one that fails becomes a note."""

import asyncio
from collections import defaultdict
from collections.abc import Awaitable, Callable, Hashable, Sequence
from contextlib import suppress
from typing import Any, Protocol, TypeVar

from controller.api.record import ListedObject
from controller.kube import list_all
from controller.kube.client import Query
from controller.kube.cluster import Cluster
from controller.kube.concurrency import concurrently
from controller.kube.errors import (
    ApiError,
    ForbiddenError,
    KubeError,
    NotFoundError,
    UnknownKindError,
)
from controller.kube.item import Item
from controller.kube.objects import GroupKind, Json, Key, Meta, ObjectRef, Resource
from controller.kube.sharing import SharedReads
from controller.ops.operators import OperatorFinder
from controller.ops.why.explanation import Advice, Explanation
from controller.policy.outcome import listing

T = TypeVar("T")


AdviseOn = Callable[[Item], Awaitable[Advice]]
"""Gives the advice about an awaited object whose deletion nobody has asked for."""

# Up to this many requests for one kind are cheaper than a list of the whole kind.
_SINGLE_READS = 5


class Follow(Protocol):
    """Explains the objects that something waits for."""

    async def __call__(
        self, items: Sequence[Item], advise: AdviseOn, total: int = 0, /
    ) -> list[Explanation]:
        """`total` counts all of the objects, where `items` are only the first."""


class ClusterReader:
    def __init__(self, cluster: Cluster, *, bulk: bool = False, namespace: str = "") -> None:
        """`bulk` is for explaining many objects, most of which are in `namespace` if that is set.
        After the first few requests for a kind, one list of that kind then answers the rest."""
        self.cluster, self.client = cluster, cluster.client
        self.operators = OperatorFinder(cluster.client)
        self.failures: dict[Resource, KubeError] = {}
        """The kinds that could not be read."""
        self._bulk, self._namespace = bulk, namespace
        self._remarks: dict[str, None] = {}
        self._answers: dict[Hashable, asyncio.Task[Any]] = {}
        self._asked: defaultdict[Hashable, set[Hashable]] = defaultdict(set)
        self._listed: dict[tuple[Resource, str], dict[Key, Item]] = {}
        self._rereads: SharedReads[Key, dict[Key, Json]] = SharedReads(asyncio.create_task)

    def note(self, remark: str) -> None:
        self._remarks[remark] = None

    def notes(self) -> list[str]:
        denied = sorted(str(r) for r, e in self.failures.items() if isinstance(e, ForbiddenError))
        notes = [f"you may not read {listing(denied, len(denied))}"] if denied else []
        notes += [
            f"cannot read {resource}: {error}"
            for resource, error in self.failures.items()
            if not isinstance(error, ForbiddenError)
        ]
        return [*(f"{each}; a cause there would not show" for each in notes), *self._remarks]

    async def once(self, key: Hashable, work: Callable[[], Awaitable[T]]) -> T:
        async def run() -> T:
            return await work()

        if key not in self._answers:
            self._answers[key] = asyncio.create_task(run())
        answer: T = await self._answers[key]
        return answer

    def may_ask_singly(self, topic: Hashable, question: Hashable) -> bool:
        """Whether this question is among the few of its topic that get their own request."""
        asked = self._asked[topic]
        if not self._bulk or len(asked) < _SINGLE_READS:
            asked.add(question)
        return question in asked

    async def document(self, resource: Resource, key: Key) -> Json | None:
        """None if it is absent or, as `failures` then says, cannot be read."""
        if not self.may_ask_singly(resource, key) and (kind := await self._kind(resource, key[0])):
            return kind.get(key[0], {}).get(key[1])
        return await self._read(resource, key, lambda: self.client.get(resource, *key))

    async def documents(self, resource: Resource, namespace: str = "") -> list[Json] | None:
        """None if they cannot be read."""
        wants_whole_kind = namespace and not self.may_ask_singly(resource, namespace)
        if wants_whole_kind and (kind := await self._kind(resource, namespace)):
            return list(kind.get(namespace, {}).values())
        return await self._list(Query(resource, namespace))

    async def item(self, resource: Resource, key: Key) -> Item | None:
        for namespace in ("", key[0]):
            if (listed := self._listed.get((resource, namespace))) is not None:
                return listed.get(key)
        document = await self.document(resource, key)
        return Item.of(resource, document) if document else None

    async def items(self, resource: Resource, namespace: str = "") -> list[Item]:
        async def read() -> list[Item]:
            found = await list_all.items(self.client, resource, namespace)
            self._listed[resource, namespace] = {item.meta.key: item for item in found}
            return found

        return await self._read(resource, namespace, read) or []

    async def reread(self, resource: Resource, key: Key) -> Json | None:
        """Like `document`, but from a read that begins now. Concurrent callers share one."""

        async def read(keys: list[Key]) -> dict[Key, Json]:
            if len(keys) > _SINGLE_READS:
                namespaces = {namespace for namespace, _ in keys}
                query = Query(resource, namespaces.pop() if len(namespaces) == 1 else "")
                found = await self.client.list_documents(query)
            else:
                found = [doc for each in keys if (doc := await self.client.get(resource, *each))]
            return {_key_of(document): document for document in found}

        found = await self._read(resource, object(), lambda: self._rereads.ask(resource, key, read))
        return found.get(key) if found else None

    async def everything(self, namespace: str = "") -> list[Item]:
        async def read() -> list[Item]:
            kinds = list_all.kinds(self.cluster, namespaced_only=bool(namespace))
            found = await concurrently(lambda each: self.items(each, namespace), kinds)
            return [item for each in found for item in each]

        if namespace and ("everything", "") in self._answers:
            return (await self.once("by namespace", self._by_namespace)).get(namespace, [])
        return await self.once(("everything", namespace), read)

    async def still_there(self, listed: list[ListedObject]) -> tuple[list[Item], bool]:
        """Those that still exist, and whether any could not be read."""
        found, unseen = [], False
        for each in listed:
            ref = ObjectRef(*GroupKind.of(each.api_version, each.kind), each.namespace, each.name)
            try:
                resource = self.cluster.discovery.lookup(ref.group_kind)
            except UnknownKindError as error:
                self.note(str(error))
                resource, unseen = None, True
            if resource and (item := await self.item(resource, ref.key)):
                found.append(item)
            unseen = unseen or resource in self.failures
        return found, unseen

    async def owners(self, item: Item) -> list[Item]:
        """The object's controller, that one's controller, and so on, as far as they can be read."""
        chain = [item]
        while references := chain[-1].meta.owner_references:
            reference = next((each for each in references if each.controller), references[0])
            resource = None
            with suppress(UnknownKindError):
                kind = GroupKind.of(reference.api_version, reference.kind)
                resource = self.cluster.discovery.lookup(kind)
            # A Node owns its static Pods, but is not what anybody deployed.
            if not resource or resource.kind == "Node":
                break
            namespace = chain[-1].meta.namespace if resource.namespaced else ""
            if resource.namespaced and not namespace:
                break
            owner = await self.item(resource, (namespace, reference.name))
            if not owner and resource in self.failures:
                owner = Item(resource, Meta(reference.name, namespace, reference.uid))
            is_known = any(each.meta.uid == reference.uid for each in chain)
            if not owner or owner.meta.uid != reference.uid or is_known:
                break
            chain.append(owner)
        return chain[1:]

    async def _list(self, query: Query) -> list[Json] | None:
        found = await self._read(query.resource, query, lambda: self.client.list_documents(query))
        return found if query.resource in self.failures else found or []

    async def _kind(self, resource: Resource, namespace: str) -> dict[str, dict[str, Json]] | None:
        """The kind's objects by namespace and name, from a list that covers `namespace`."""
        query = Query(resource, namespace if namespace == self._namespace else "")

        async def index() -> dict[str, dict[str, Json]] | None:
            if (documents := await self._list(query)) is None:
                return None
            found: dict[str, dict[str, Json]] = {query.namespace: {}}
            for document in documents:
                place, name = _key_of(document)
                found.setdefault(place, {})[name] = document
            return found

        return await self.once(("index", query), index)

    async def _by_namespace(self) -> dict[str, list[Item]]:
        grouped: dict[str, list[Item]] = {}
        for each in await self.everything():
            grouped.setdefault(each.meta.namespace, []).append(each)
        return grouped

    async def _read(
        self, resource: Resource, key: Hashable, read: Callable[[], Awaitable[T]]
    ) -> T | None:
        try:
            return await self.once((resource, key), read)
        except NotFoundError:
            return None
        except KubeError as error:
            if isinstance(error, ApiError) and error.status == 401:
                raise
            self.failures.setdefault(resource, error)
            return None


def _key_of(document: Json) -> Key:
    return document["metadata"].get("namespace", ""), document["metadata"]["name"]
