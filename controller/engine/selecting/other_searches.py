"""Works out what a step would select for any subject of its policy, without a request for each.

A selection that cannot be worked out becomes the widest search that it could have meant, with
its fault. So it holds the teardowns whose objects it could have selected, and no others.
"""

from collections.abc import Hashable
from contextlib import suppress
from typing import NamedTuple

from msgspec.structs import replace

from controller.api import names
from controller.api.record import Reason
from controller.engine.context import Context
from controller.engine.kinds import resolve
from controller.engine.records import RecordFile
from controller.engine.selecting import inventories
from controller.kube.client import Query
from controller.kube.cluster import Cluster
from controller.kube.errors import NotFoundError, UnknownKindError
from controller.kube.objects import Json, Meta, Resource
from controller.kube.offloading import compute
from controller.kube.resources import ANY_RESOURCE
from controller.kube.store import Store
from controller.policy import inventory
from controller.policy.expressions.fields import Projection, projection, visible
from controller.policy.faults import PolicyError
from controller.policy.inventory import InventorySelection
from controller.policy.matching import is_triggered, match
from controller.policy.need import known_namespace, known_text
from controller.policy.outcome import EXPECTED, HeldError, blocked, explain
from controller.policy.search import Search
from controller.policy.selection import KindRef, KindSelection, KindsSelection, Scope
from controller.policy.sharing import OtherSubject, SubjectSearch
from controller.policy.steps import Step


class _Sources(NamedTuple):
    """The objects that an `inventory.from` can name."""

    resource: Resource
    fields: Projection | None
    store: Store


def guest_of(context: Context, step: Step) -> Hashable:
    """Two subjects work in the same cluster if they name the same kubeconfig."""
    guest = context.guest(step)
    return guest and replace(guest, user="")


class SearchBuilder:
    def __init__(self, context: Context, step: Step) -> None:
        self._context, self._step = context.about(context.subject), step
        self._guest = guest_of(context, step)
        own_lists = (each.source_fields for each in step.inventories if not each.source)
        self._fields = projection([context.policy.subject_fields, *own_lists])
        self._sources: dict[InventorySelection, _Sources] = {}
        self._unserved: set[KindRef] = set()
        self._kinds_version = 0
        self._has_fresh_discovery = False

    async def list_subjects(self, cluster: Cluster, namespace: str) -> list[Meta]:
        """Also reads all else that `version` and `searches` depend on."""
        context = self._context
        query = Query(context.resource, namespace, labels=str(context.policy.selector))
        subjects = await self._list(query, self._fields)
        self._sources = {}
        for each in self._step.inventories:
            try:
                await self._list_sources(each)
            except NotFoundError:
                # An earlier step may have deleted their CRD.
                await context.home.discovery.refresh()
                await self._list_sources(each)
        self._has_fresh_discovery = False
        for unserved in list(self._unserved):
            with suppress(UnknownKindError):
                if await self._resource(cluster, unserved):
                    self._unserved.discard(unserved)
                    self._kinds_version += 1
        return subjects

    def version(self, subject: Meta) -> Hashable:
        """A value that changes whenever the subject's searches may have."""
        versions: list[object] = [subject.resource_version, self._kinds_version]
        for selection, sources in self._sources.items():
            with suppress(PolicyError):
                key = selection.source_key(sources.resource, self._context_of(subject).own_scope)
                source = sources.store.get(key)
                versions.append(source and source.resource_version)
        return tuple(versions)

    async def searches(self, subject: Meta, cluster: Cluster) -> list[SubjectSearch]:
        """Empty for an object that will have no teardown, or none in this cluster."""
        context, step = self._context_of(subject), self._step
        policy = context.policy
        has_finalizer = names.finalizer(policy.name) in subject.finalizers
        if names.is_finished(subject) or (subject.terminating and not has_finalizer):
            return []
        matched = await compute(match, policy, context.resource, context.subject)
        if matched.governs is False:
            return []
        user, doubt = None, matched.fault
        try:
            user = await compute(policy.account.user, context.own_scope) if policy.account else ""
            if await compute(guest_of, context, step) != self._guest:
                return []
        except PolicyError as error:
            doubt = explain(error)
        skips = False
        with suppress(PolicyError):  # It shares what it selects either way.
            skips = await context.skips(step)
        ending = is_triggered(policy.before_delete, subject)
        other = OtherSubject(context.ref, subject.uid, context.scope(step), user, skips, ending)
        found: list[SubjectSearch] = []
        for selection in step.selections:
            try:
                if isinstance(selection, InventorySelection):
                    found += await self._of_inventory(selection, other, context, cluster)
                elif isinstance(selection, KindsSelection):
                    search = await compute(_of_kind, selection, ANY_RESOURCE, other)
                    found.append(search._replace(kinds=selection))
                elif resource := await self._resource(cluster, selection.kind):
                    found.append(await compute(_of_kind, selection, resource, other))
            except EXPECTED as error:
                found.append(SubjectSearch(other, None, explain(error)))
        return [each._replace(fault=each.fault or doubt) for each in found] if doubt else found

    async def _list_sources(self, selection: InventorySelection) -> None:
        home, source = self._context.home, selection.source
        if source and (kind := await resolve(home, source, selection.field, exact=True)):
            fields = projection([selection.source_fields])
            namespace = known_text(selection.source_namespace) if kind.namespaced else ""
            store = Store(await self._list(Query(kind, namespace), fields))
            self._sources[selection] = _Sources(kind, fields, store)

    async def _of_inventory(
        self, selection: InventorySelection, other: OtherSubject, context: Context, cluster: Cluster
    ) -> list[SubjectSearch]:
        scope, entries = context.own_scope, None
        try:
            if (source := await compute(self._source, selection, scope)) is not None:
                entries = await inventories.convert(selection, source, scope)
        except (HeldError, PolicyError):
            # One of its own earlier steps may have deleted or emptied the inventory.
            if not other.ending or (entries := await _pinned(context, selection)) is None:
                raise
        found = []
        for kind, keys in (entries or {}).items():
            try:
                if resource := await self._resource(cluster, kind):
                    found.append(SubjectSearch(other, selection.search(resource, keys)))
            except UnknownKindError as error:
                # An API that is down concerns only the Namespaces that these entries are in.
                unknown = Resource(kind.kind.group, kind.version, kind.kind.kind, "", True)
                found.append(SubjectSearch(other, Search(unknown, keys=keys), explain(error)))
        return found

    def _source(self, selection: InventorySelection, scope: Scope) -> Json | None:
        """The object that holds a subject's inventory. None if it is missing, and may be."""
        if not selection.source:
            subject: Json = scope.variables["subject"]
            return subject
        missing = f"{selection.source.kind} is not served"
        if sources := self._sources.get(selection):
            key = selection.source_key(sources.resource, scope)
            if meta := sources.store.get(key):
                return visible(sources.resource, meta, meta.extract(sources.fields))
            missing = f"{sources.resource.ref(*key)} does not exist"
        if selection.optional:
            return None
        message = f"{selection.field}.from: {missing}"
        raise HeldError(blocked(Reason.INVENTORY_MISSING, message, retry=True))

    async def _resource(self, cluster: Cluster, kind: KindRef) -> Resource | None:
        """Asks discovery at most once for each list, however many kinds are missing from it."""
        if not self._has_fresh_discovery and not cluster.discovery.lookup(*kind):
            await cluster.discovery.refresh()
            self._has_fresh_discovery = True
        if not (resource := cluster.discovery.lookup(*kind)):
            self._unserved.add(kind)
        return resource

    async def _list(self, query: Query, fields: Projection | None) -> list[Meta]:
        return (await self._context.home.client.list_meta(query, [fields] if fields else []))[0]

    def _context_of(self, subject: Meta) -> Context:
        body = {self._context.policy.body: subject.extract(self._fields)}
        return self._context.about(replace(subject, extracts=body))


async def _pinned(context: Context, selection: InventorySelection) -> inventory.Entries | None:
    file = RecordFile(context.home.client, context.policy.name, context.subject.uid)
    record = await file.load()
    packed = record.spec.inventories.get(selection.digest) if record else None
    return None if packed is None else inventory.unpack(packed)


def _of_kind(selection: KindSelection, resource: Resource, other: OtherSubject) -> SubjectSearch:
    scope = other.scope
    try:
        return SubjectSearch(other, selection.bind(resource, scope))
    except PolicyError as error:
        everywhere = selection.spec.all_namespaces or not resource.namespaced
        namespace = "" if everywhere else known_namespace(selection.namespace, scope)
        widest = Search(resource, namespace=namespace, name=known_text(selection.name, scope))
        return SubjectSearch(other, widest, explain(error))
