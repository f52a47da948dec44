"""Reads what was deleted lately in a cluster or a namespace, with the caller's rights.

What could not be read is never passed off as nothing: see `History.gaps` and `History.unseen`.
"""

import asyncio
from collections.abc import Awaitable, Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import NamedTuple

import msgspec

from controller.engine.history import exact_lists
from controller.engine.history.exact_lists import CompactionPoint, EarlierDeletions
from controller.engine.history.replay import replay
from controller.engine.history.timeline import DeletedObject, Timeline, copy_of, is_ending
from controller.engine.snapshots.stored_version import in_stored_version
from controller.graph.kinds import METRICS_GROUPS, is_builtin
from controller.graph.relations import containment
from controller.kube import clock, decoding
from controller.kube.client import Client, Query
from controller.kube.cluster import Cluster
from controller.kube.concurrency import concurrently
from controller.kube.errors import ApiError, ForbiddenError, KubeError, UnreachableError
from controller.kube.objects import CLAIM, CRD, NAMESPACE, STATEFUL_SET, Resource
from controller.kube.resources import LEASES

# Each watch takes a second and a connection. macOS gives a process 256 open files by default.
_WATCHES_AT_ONCE = 220
# For one kind. One that is behind a dead conversion webhook must not use up the others' history.
_KIND_SECONDS = 45.0
EVERY_KIND = "objects of any kind"
WITHOUT_CRD = "they cannot be read until their CRD is restored"
_EXPIRED = "the server's history of them does not reach back that far"


def is_recorded(resource: Resource) -> bool:
    """Events and Leases change all the time, and nobody wants one back."""
    return resource.can_linger and resource.group_kind != LEASES.group_kind


class Gap(NamedTuple):
    """A kind of which the history is known only from some version on, or not at all."""

    reach: int | None
    error: KubeError | None = None

    def hides(self, version: int) -> bool:
        return self.reach is None or version < self.reach

    @property
    def cause(self) -> str:
        if isinstance(self.error, ForbiddenError):
            return "you may not list them"
        return str(self.error or _EXPIRED)


@dataclass
class History:
    resources: list[Resource]
    """The kinds that are served."""
    silent_groups: list[str] = field(default_factory=list)
    deleted: dict[str, DeletedObject] = field(default_factory=dict)
    """By UID."""
    gaps: dict[Resource, Gap] = field(default_factory=dict)
    """One for each kind that was to be read."""
    listed: set[tuple[str, Resource]] = field(default_factory=set)
    """The UID of a Namespace or CRD, and a kind of which all that it had is in `deleted`."""
    since: float | None = None
    """The time of `reach`, or a later one, if any can be told."""

    @property
    def reach(self) -> int:
        """The version from which on every kind is known, of those that could be read."""
        return max((gap.reach or 0 for gap in self.gaps.values() if not gap.error), default=0)

    def unseen(self, root: DeletedObject) -> dict[str, str]:
        """The kinds that may have gone with `root` and may be missing, with the causes."""
        kind, meta = root.resource.group_kind, root.saved.meta
        is_release = root.uninstalls is not None
        is_container = containment.is_container(root.item)
        # Nothing says which kinds these had, and hardly any user may read every kind.
        allowed = (k for k, gap in self.gaps.items() if not isinstance(gap.error, ForbiddenError))
        kinds = _kinds_in(root, self.gaps) if is_container else _kinds_taken_by(root, allowed)
        if root.is_late and (kinds or is_container):
            return {EVERY_KIND: "the deletion began before the server's history does"}
        found = {
            str(each): self.gaps[each].cause
            for each in kinds
            if self.gaps[each].hides(root.intact_at) and (meta.uid, each) not in self.listed
        }
        if kind == NAMESPACE:
            found |= self.unanswered()
        for crd in self.absent_definitions() if is_container or is_release else ():
            is_namespaced = decoding.document(crd.saved.raw)["spec"]["scope"] == "Namespaced"
            went_later = crd.intact_at > root.intact_at
            if crd is root or (went_later and kind != CRD and (is_namespaced or is_release)):
                found[crd.saved.meta.name] = WITHOUT_CRD
        return found

    def unanswered(self) -> dict[str, str]:
        """The API groups that may have had objects, and whose kinds are unknown, with the cause."""
        groups = (each for each in self.silent_groups if each not in METRICS_GROUPS)
        return dict.fromkeys(groups, "their API server is not answering")

    def absent_definitions(self) -> list[DeletedObject]:
        served = set(map(str, self.resources))
        crds = (each for each in self.deleted.values() if each.resource.group_kind == CRD)
        return [each for each in crds if each.saved.meta.name not in served]


def _kinds_in(container: DeletedObject, resources: Iterable[Resource]) -> list[Resource]:
    if container.resource.group_kind == NAMESPACE:
        return [each for each in resources if each.namespaced]
    return [each for each in resources if str(each) == container.saved.meta.name]


def _kinds_taken_by(root: DeletedObject, resources: Iterable[Resource]) -> list[Resource]:
    """What any other built-in kind owns is made again by its controller."""
    resource = root.resource
    if root.uninstalls:
        return list(resources)
    if resource.group_kind == STATEFUL_SET:
        return [each for each in resources if each.group_kind == CLAIM]
    if is_builtin(resource.group):
        return []
    reaches_out = root.saved.meta.finalizers or not resource.namespaced
    return [each for each in resources if each.namespaced or reaches_out]


def _stored_versions(history: History) -> Iterator[tuple[str, Resource]]:
    """The kinds whose CRD was deleted, each in the version that needs no conversion webhook."""
    served = {str(each): each for each in history.resources}
    for crd in history.deleted.values():
        if crd.resource.group_kind == CRD and (resource := served.get(crd.saved.meta.name)):
            for version in decoding.document(crd.saved.raw)["spec"]["versions"]:
                if version["storage"] and version["served"]:
                    yield str(resource), msgspec.structs.replace(resource, version=version["name"])


async def read_history(
    cluster: Cluster,
    namespace: str = "",
    opens: Callable[[DeletedObject], bool] = lambda _: True,
    after: Mapping[str, int] | None = None,
) -> History:
    """What was deleted in one namespace and at cluster scope, or by default everywhere.

    `opens` chooses the deleted Namespaces and CRDs whose contents are also listed as they were just
    before. That costs a request for each kind, and finds what has yet to go as well.

    With `after`, only those kinds are read, and Namespaces and CRDs. Nothing is listed for the sake
    of what went before a kind's version there.
    """
    await cluster.discovery.refresh()

    async def as_stored(resource: Resource) -> Resource:
        with suppress(KubeError):  # Reading its objects will fail too, and say why.
            return await in_stored_version(cluster.client, resource)
        return resource

    resources = await concurrently(as_stored, list(cluster.discovery))
    history = History(resources, list(cluster.discovery.stale))
    await _Reader(cluster.client, namespace, history, after or {}).read(opens)
    return history


async def time_of(client: Client, version: int) -> float | None:
    """Versions have no time, but the control plane renews its Leases every few seconds."""
    with suppress(KubeError):
        leases = exact_lists.objects_at(client, Query(LEASES, "kube-system"), version)
        specs = [decoding.document(raw).get("spec") or {} async for _, raw in leases]
        return max(filter(None, (clock.moment(s.get("renewTime")) for s in specs)), default=None)
    return None


async def read_record_before(client: Client, record: DeletedObject) -> None:
    """Gives a record of Helm's the state that it had before the uninstall rewrote it."""
    query = Query(record.resource, record.saved.meta.namespace, name=record.saved.meta.name)
    with suppress(KubeError):
        async for meta, raw in exact_lists.objects_at(client, query, record.intact_at):
            if meta.uid == record.saved.meta.uid and not is_ending(record.resource, meta):
                record.saved, record.is_late = copy_of(record.resource, raw), False


class _Reader:
    def __init__(
        self, client: Client, namespace: str, history: History, after: Mapping[str, int]
    ) -> None:
        self._after = after
        self._client, self._namespace, self._history = client, namespace, history
        self._compaction = CompactionPoint(client)
        self._watches = asyncio.Semaphore(_WATCHES_AT_ONCE)
        self._creations: list[tuple[int, str]] = []

    async def read(self, opens: Callable[[DeletedObject], bool]) -> None:
        history = self._history
        kinds = list(filter(is_recorded, history.resources))
        if after := self._after:
            kinds = [k for k in kinds if str(k) in after or k.group_kind in (NAMESPACE, CRD)]
        # The watches come first, because a compaction cannot take away what they have read.
        await asyncio.gather(*(self._attempt(self._replay, each) for each in kinds))
        of_containers = [each for each in kinds if each.group_kind in (NAMESPACE, CRD)]
        await concurrently(lambda each: self._attempt(self._go_back, each), of_containers)
        containers = (e for e in history.deleted.values() if containment.is_container(e.item))
        # The earliest comes last, so that its copy of an object that two of them held is kept.
        for container in sorted(filter(opens, containers), key=lambda each: -each.intact_at):
            if not container.is_late:
                await self._list_contents(container)
        others = [each for each in kinds if each not in of_containers]
        await concurrently(lambda each: self._attempt(self._go_back, each), others)
        later = (stamp for version, stamp in self._creations if version >= history.reach)
        moment = await time_of(self._client, history.reach) or clock.moment(min(later, default=""))
        history.since = moment

    def _known_until(self, resource: Resource) -> int:
        """A Namespace that began to go before that may be taking its contents still."""
        name, after = str(resource), self._after
        if resource.group_kind == NAMESPACE and name in after:
            return 0
        return after.get(name, min(after.values(), default=0))

    def _query(self, resource: Resource) -> Query:
        if resource.group_kind == NAMESPACE:
            return Query(resource, name=self._namespace)
        return Query(resource, self._namespace if resource.namespaced else "")

    async def _attempt(self, read: Callable[[Resource], Awaitable[None]], kind: Resource) -> None:
        gaps = self._history.gaps
        try:
            async with self._watches, asyncio.timeout(_KIND_SECONDS):
                await read(kind)
            return
        except TimeoutError:
            failure: KubeError = UnreachableError(f"no full answer in {_KIND_SECONDS:.0f}s")
        except KubeError as error:
            if isinstance(error, ApiError) and error.status == 401:
                raise
            failure = error
        gaps[kind] = gaps.get(kind, Gap(None))._replace(error=failure)

    async def _replay(self, resource: Resource) -> None:
        query, timeline = self._query(resource), Timeline(resource)

        def observe(event: decoding.Event) -> None:
            meta = timeline.observe(event)
            if event.type == "ADDED" and meta.creation_timestamp:
                self._creations.append((int(meta.resource_version), meta.creation_timestamp))

        try:
            reach = await replay(self._client, query, observe)
        except KubeError:
            # Lists need other rights than a watch, and no cache.
            reach = await exact_lists.latest_version(self._client, query)
        self._history.deleted |= timeline.deleted
        self._history.gaps[resource] = Gap(reach)
        for each in timeline.deleted.values():
            if each.is_late and each.uninstalls:
                await read_record_before(self._client, each)

    async def _go_back(self, resource: Resource) -> None:
        history = self._history
        if (until := history.gaps[resource].reach) is None:
            return
        listed = {uid for uid, kind in history.listed if kind == resource}
        known = history.deleted.keys() if listed else ()
        query, after = self._query(resource), self._known_until(resource)
        earlier = EarlierDeletions(self._client, query, until, known, after)
        try:
            await earlier.read(self._compaction, thorough=not listed)
        finally:
            history.gaps[resource] = Gap(earlier.reach)
            for each in earlier.found:
                if replayed := history.deleted.get(each.saved.meta.uid):
                    each.gone_at = replayed.gone_at
                history.deleted[each.saved.meta.uid] = each

    async def _list_contents(self, container: DeletedObject) -> None:
        history, version = self._history, container.intact_at
        is_namespace = container.resource.group_kind == NAMESPACE
        namespace = container.saved.meta.name if is_namespace else self._namespace
        stored = dict(_stored_versions(history))

        async def read(resource: Resource) -> None:
            gap = history.gaps[resource]
            if version < self._compaction.version or isinstance(gap.error, ForbiddenError):
                return
            if self._after and not gap.hides(self._known_until(resource)):
                return
            query = Query(
                stored.get(str(resource), resource), namespace if resource.namespaced else ""
            )
            # After a failure, the kind's gap says whether anything may be missing.
            with suppress(KubeError):
                async for meta, raw in exact_lists.objects_at(self._client, query, version):
                    if is_ending(resource, meta):
                        if seen := history.deleted.get(meta.uid):
                            seen.intact_at = min(seen.intact_at, version - 1)
                        continue
                    saved = copy_of(query.resource, raw)
                    found = DeletedObject(resource, saved, version)
                    found = history.deleted.setdefault(meta.uid, found)
                    found.saved, found.is_late = saved, False
                history.listed.add((container.saved.meta.uid, resource))

        await concurrently(read, _kinds_in(container, history.gaps))
