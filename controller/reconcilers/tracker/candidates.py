"""Finds the objects that a tracker selects or owns. A failed read is reported, never ignored.

Kinds are watched without a label selector, because an object may have left a selection while the
controller was down, or may have been given the reference by an installer.
"""

from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, field

from controller.api.tracker import Place
from controller.engine.kinds import resolve
from controller.engine.target import Target
from controller.graph.keep import mark_of_a_tool
from controller.graph.locks import outlives_its_holders
from controller.graph.relations.containment import CONTAINER_KINDS
from controller.graph.relations.ownership import references
from controller.kube.client import Query
from controller.kube.cluster import Cluster
from controller.kube.concurrency import concurrently
from controller.kube.errors import NotFoundError
from controller.kube.informer import LINGER_SECONDS, View
from controller.kube.lister import Interest
from controller.kube.objects import GroupKind, Meta
from controller.kube.offloading import compute
from controller.kube.store import Index
from controller.policy.expressions.fields import Projection, projection
from controller.policy.faults import PolicyError
from controller.policy.outcome import EXPECTED, Outcome, explain
from controller.policy.ownership import by_tracker
from controller.policy.search import Search
from controller.policy.selection import KindRef
from controller.policy.tracker import NO_SUBJECT, Tracker
from controller.reconcilers.tracker.state import Revision


@dataclass(frozen=True)
class _ByLabel:
    key: str

    def __call__(self, meta: Meta, /) -> tuple[Hashable, ...]:
        return (meta.labels[self.key],) if self.key in meta.labels else ()


def _by_name(meta: Meta) -> tuple[str]:
    return (meta.name,)


def _every_object(_: Meta) -> tuple[bool]:
    return (True,)


def _if_kept(meta: Meta) -> tuple[bool, ...]:
    return (True,) if mark_of_a_tool(meta) or outlives_its_holders(meta) else ()


@dataclass(frozen=True)
class _Watch:
    user: str
    query: Query
    projection: Projection | None
    lookups: frozenset[tuple[Index, Hashable]]


@dataclass
class Candidates:
    objects: dict[str, Target] = field(default_factory=dict)
    """By UID: the objects that may match, that refer to the tracker, or that keep a container."""
    problems: list[Outcome] = field(default_factory=list)
    places: set[Place] = field(default_factory=set)
    """The places that the selections cover, except those that could not be read."""
    unserved: set[GroupKind] = field(default_factory=set)


class CandidateFinder:
    def __init__(self, home: Cluster) -> None:
        self._home = home
        self._views: dict[_Watch, View] = {}
        self._searches: dict[GroupKind, list[Search]] = {}

    async def selects(self, target: Target) -> bool:
        """Raises `ExpressionError` if a `where` fails."""
        for search in self._searches.get(target.ref.group_kind, ()):
            if search.admits(target.meta) and (
                not search.where
                or await compute(search.where.holds, {"object": target.document()}, target.ref)
            ):
                return True
        return False

    async def find(
        self,
        tracker: Tracker,
        revision: Revision,
        recorded: Sequence[Place],
        wake: Callable[..., None],
        *,
        live: bool,
    ) -> Candidates:
        cluster, candidates = self._home.as_user(tracker.user), Candidates()
        # Selections come last, so that their version overrides the one in a recorded place.
        named = (
            *(KindRef.of(p.api_version, p.kind) for p in recorded),
            *(s.kind for s in tracker.adopt),
        )
        kinds = {each.kind: each for each in named}
        common: set[tuple[Index, Hashable]] = {(by_tracker, revision.uid)}
        if any(kind in kinds for kind in CONTAINER_KINDS):
            common.add((_if_kept, True))
        self._searches, in_use = {}, set()

        async def read_kind(kind: KindRef) -> None:
            try:
                watches = await self._watches_for(tracker, kind, recorded, common)
                in_use.update(watches)
                found = [
                    t for watch in watches for t in await self._read(cluster, watch, wake, live)
                ]
            except EXPECTED as error:
                if (
                    isinstance(error, PolicyError)
                    and revision.terminating
                    and not _namespaces_in(recorded, kind)
                ):
                    return  # An invalid selection has adopted nothing, so it holds nothing.
                if isinstance(error, NotFoundError):
                    await cluster.discovery.refresh()
                outcome = explain(error)
                message = (
                    f"cannot tell which {kind.kind} objects the tracker owns: {outcome.message}"
                )
                candidates.problems.append(outcome.but(message=message))
                return
            if not watches:
                candidates.unserved.add(kind.kind)
            candidates.objects.update((each.meta.uid, each) for each in found)
            candidates.places.update(
                Place(each.resource.api_version, each.resource.kind, each.namespace)
                for each in self._searches.get(kind.kind, ())
            )

        await concurrently(read_kind, list(kinds.values()))
        for watch in self._views.keys() - in_use:
            self._views.pop(watch).close(LINGER_SECONDS)
        return candidates

    def close(self) -> None:
        while self._views:
            self._views.popitem()[1].close(LINGER_SECONDS)

    async def _watches_for(
        self,
        tracker: Tracker,
        kind: KindRef,
        recorded: Sequence[Place],
        common: set[tuple[Index, Hashable]],
    ) -> list[_Watch]:
        selections = [each for each in tracker.adopt if each.kind == kind]
        fields = projection(each.reads("object") for each in selections)
        resource = await resolve(self._home, kind, "spec.adopt", exact=fields is not None)
        if not resource:
            return []
        searches = [await compute(each.bind, resource, NO_SUBJECT) for each in selections]
        self._searches[kind.kind] = searches
        namespaces = {each.namespace for each in searches} | _namespaces_in(recorded, kind)
        lookups = frozenset(common).union(*map(_lookups, searches))
        return [
            _Watch(tracker.user, Query(resource, namespace), fields, lookups)
            for namespace in ([""] if "" in namespaces else sorted(namespaces))
        ]

    async def _read(
        self, cluster: Cluster, watch: _Watch, wake: Callable[..., None], live: bool
    ) -> Iterator[Target]:
        def changed(old: Meta | None, new: Meta | None) -> None:
            if not old or not new or _relevant_fields(old, watch) != _relevant_fields(new, watch):
                wake()

        if not (view := self._views.get(watch)):
            view = self._views[watch] = cluster.view(watch.query, watch.projection, wake)
            for lookup in watch.lookups:
                view.subscribe(changed, *lookup)
        await view.ready()
        store, lister = view.store, cluster.lister
        if live:
            store = await lister.live(cluster.client, watch.query, Interest(), watch.projection)
        found = {meta.uid: meta for lookup in watch.lookups for meta in store.find(*lookup)}
        metas = found.values() if live else lister.cached(found.values(), watch.projection)
        return (Target.of(watch.query.resource, meta, watch.projection) for meta in metas)


def _namespaces_in(places: Sequence[Place], kind: KindRef) -> set[str]:
    """The namespaces that these places give for the kind."""
    return {p.namespace for p in places if GroupKind.of(p.api_version, p.kind) == kind.kind}


def _lookups(search: Search) -> set[tuple[Index, Hashable]]:
    """The narrowest index that holds every match."""
    if search.name:
        return {(_by_name, search.name)}
    for each in search.selector.requirements:
        if each.operator == "In":
            return {(_ByLabel(each.key), value) for value in each.values}
    return {(_every_object, True)}


def _relevant_fields(meta: Meta, watch: _Watch) -> tuple[object, ...]:
    """The fields that a decision depends on. A change to any other field is ignored."""
    marks = meta.labels, meta.annotations, references(meta), meta.finalizers
    return *marks, meta.terminating, meta.generation, meta.extract(watch.projection)
