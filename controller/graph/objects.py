"""The objects of one cluster, as far as they have been read.

A query is a plain function of the graph, and asks for whatever it needs. The graph answers with
what it has, and notes what it lacks. `engine/reader.py` then reads that and runs the query again,
until nothing is lacking. So a query must have no side effects, and it should ask for all that it
can before it gives up, since the reads of one round are sent together.

What could not be read is never passed off as absent: see `unread` and `is_known`.
"""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple, Protocol, Self, TypeVar, runtime_checkable

from controller.kube.errors import ForbiddenError, KubeError
from controller.kube.item import Item
from controller.kube.objects import Extractor, GroupKind, Json, Meta, ObjectRef, Resource
from controller.kube.schema_fields import ANY_FIELDS, Fields

T = TypeVar("T")
Extract = Callable[[Json, Meta], T | None]
"""Keeps a part of a whole object. It must be hashable, as a module's function is."""


def whole_object(document: Json, _: Meta, /) -> Json:
    return document


@runtime_checkable
class SelectiveExtractor(Protocol):
    """An extractor for a kind whose objects are large, and seldom have what it keeps."""

    def may_yield(self, metadata: Json) -> bool:
        """Whether an object with this metadata, managedFields included, is worth reading whole."""


class Read(NamedTuple):
    """A part of the cluster. An empty namespace, name or label does not narrow it."""

    resource: Resource
    namespace: str = ""
    name: str = ""
    label: str = ""
    """As `key=value`."""
    extractor: Extractor | None = None
    """What is wanted of each object besides its metadata."""
    schema_will_do: bool = False
    """If the kind has many objects, its schema is read in their place."""


class FinalizerRule(Protocol):
    """What a well-known tool deletes before it removes its finalizer from an object, the holder."""

    @property
    def tool(self) -> str: ...

    @property
    def kind(self) -> GroupKind:
        """The holder's kind."""

    @property
    def finalizers(self) -> Sequence[str]: ...

    @property
    def is_gitops(self) -> bool:
        """Whether the holder deploys the objects, and creates them again while it exists."""

    @property
    def has_objects(self) -> bool:
        """Whether anything in this cluster can belong to a holder."""

    @property
    def outside(self) -> str:
        """What the finalizer destroys outside this cluster, if anything."""

    @property
    def mark(self) -> str:
        """The label or annotation in which a GitOps tool names the holder of each object."""

    def deletes(self, graph: "ObjectGraph", holder: Item) -> bool | None:
        """Whether the holder's settings have the finalizer delete. None if that cannot be told."""

    def selected(self, graph: "ObjectGraph", holder: Item) -> Iterable[Item]:
        """The objects that belong to the holder."""

    def may_select(self, kind: GroupKind) -> bool:
        """Whether an object of this kind can belong to any holder."""

    def is_fully_read(self, graph: "ObjectGraph", holder: Item) -> bool:
        """False if `selected` may lack objects, because they could not be read."""

    def holders_of(self, graph: "ObjectGraph", item: Item) -> list[Item]:
        """The holders that one object belongs to, without reading their other objects."""

    def leaves(self, graph: "ObjectGraph", holder: Item, item: Item) -> bool:
        """Whether the finalizer leaves an object that belongs to the holder."""


class ObjectGraph:
    def __init__(
        self,
        resources: Iterable[Resource],
        finalizer_rules: Sequence[FinalizerRule] = (),
        silent_groups: Iterable[str] = (),
    ) -> None:
        """An empty graph, for a reader to fill."""
        self.resources = {each.group_kind: each for each in resources}
        self.finalizer_rules = finalizer_rules
        self.silent_groups = frozenset(silent_groups)
        """The API groups whose server is not answering, so that their kinds are unknown."""
        self.unread: dict[Resource, KubeError] = {}
        """The kinds of which a read has failed. Callers often pass over a refusal, so that is the
        error only if there was no other."""
        self._items: defaultdict[GroupKind, dict[str, dict[str, Item]]] = defaultdict(dict)
        """By kind, namespace and name."""
        self._extracts: defaultdict[Extractor, dict[str, Any]] = defaultdict(dict)
        """By extractor and UID."""
        self._schemas: dict[Resource, Fields] = {}
        self._done: dict[tuple[Resource, Extractor | None], set[tuple[str, str, str]]] = {}
        """The namespace, name and label of each read that has succeeded."""
        self._failed: set[Read] = set()
        self._errors: dict[Read, KubeError] = {}
        """By the part of the cluster, whatever was wanted of its objects."""
        self._lacking: set[Read] | None = None
        self._asked_in_vain: dict[ObjectRef, str] | None = None
        self._is_complete = False
        self._cache: dict[Hashable, Any] = {}

    @classmethod
    def of(
        cls,
        items: Iterable[Item],
        resources: Iterable[Resource] = (),
        finalizer_rules: Sequence[FinalizerRule] = (),
    ) -> Self:
        """A graph of these objects and no others. It never needs a reader."""
        graph = cls(resources, finalizer_rules)
        graph._is_complete = True
        for item in items:
            graph.add(item)
        return graph

    # What queries ask.

    def objects(self, kind: GroupKind, namespace: str = "", label: str = "") -> list[Item]:
        """The objects of a kind. The namespace means nothing for a cluster-scoped kind."""
        return self._list(kind, namespace, label, None)

    def extracts(
        self, kind: GroupKind, namespace: str, extractor: Extract[T]
    ) -> list[tuple[Item, T]]:
        """The objects of a kind for which the extractor yields something, and what that is."""
        items = self._list(kind, namespace, "", extractor)
        return [(i, value) for i in items if (value := self._value(i, extractor)) is not None]

    def documents(self, kind: GroupKind, namespace: str = "") -> list[tuple[Item, Json]]:
        """Whole objects take much memory, so use `extracts` for a kind that may have many."""
        return self.extracts(kind, namespace, whole_object)

    def everything(self, namespace: str = "", label: str = "") -> list[Item]:
        """The objects in a namespace, or by default in the whole cluster."""
        return self.cached(
            ("everything", namespace, label),
            lambda: [
                item
                for kind, resource in self.resources.items()
                if resource.can_linger and (resource.namespaced or not namespace)
                for item in self.objects(kind, namespace, label)
            ],
        )

    def get(self, ref: ObjectRef) -> Item | None:
        """None if it is absent or, as `is_known` then says, cannot be read."""
        if not (read := self._read_of(ref)):
            return None
        self._require(read)
        return self._items[ref.group_kind].get(read.namespace, {}).get(ref.name)

    def extract(self, item: Item, extractor: Extract[T]) -> T | None:
        """None if the extractor yields nothing, or the object has gone or cannot be read."""
        if item.meta.uid not in self._extracts[whole_object] and (read := self._read_of(item.ref)):
            self._require(read._replace(extractor=extractor))
        return self._value(item, extractor)

    def document(self, item: Item) -> Json | None:
        return self.extract(item, whole_object)

    def schema(self, kind: GroupKind, extractor: Extract[Any]) -> Fields | None:
        """The fields that a custom kind can have, to judge whether its `extracts` are worth asking
        for. Any field if that is unknown, or they cost nothing more. None until that is settled."""
        resource = self.resources[kind]
        if fields := self._schemas.get(resource):
            return fields
        if not self.lacks(Read(resource, extractor=extractor)):
            return ANY_FIELDS
        self._require(Read(resource, extractor=extractor, schema_will_do=True))
        return None

    def is_known(self, ref: ObjectRef) -> bool:
        """Whether the answer of `get` says for certain if the object exists."""
        if not (read := self._read_of(ref)):
            return ref.group not in self.silent_groups
        return self.has(read)

    def failure(self, kind: GroupKind, namespace: str = "", name: str = "") -> KubeError | None:
        """Why the list from `objects` or `extracts` may be incomplete, or `get` has failed."""
        if not (resource := self.resources.get(kind)):
            return None
        return self._errors.get(Read(resource, namespace if resource.namespaced else "", name))

    def unlisted(self, namespace: str = "") -> list[Resource]:
        """The kinds of which `everything` may lack objects."""
        return [
            each
            for each in self.unread
            if (each.namespaced or not namespace) and self.failure(each.group_kind, namespace)
        ]

    @property
    def is_lacking(self) -> bool:
        """Whether the running query has asked for something unread, so that its answer is void and
        any costly work can wait for the next run."""
        return bool(self._lacking)

    def cached(self, key: Hashable, build: Callable[[], T]) -> T:
        """Builds an index once for each state of the graph."""
        if key not in self._cache:
            self._cache[key] = build()
        value: T = self._cache[key]
        return value

    # What fills it.

    def add(self, item: Item, extracts: Mapping[Extractor, Any] | None = None) -> None:
        """Replaces what the graph has under the same name."""
        kind = item.resource.group_kind
        self.resources.setdefault(kind, item.resource)
        self._items[kind].setdefault(item.meta.namespace, {})[item.meta.name] = item
        for extractor, value in (extracts or {}).items():
            self._extracts[extractor][item.meta.uid] = value
        self._cache.clear()

    def add_schema(self, resource: Resource, fields: Fields) -> None:
        self._schemas[resource] = fields
        self._cache.clear()

    def note_done(self, read: Read) -> None:
        place = read.namespace, read.name, read.label
        self._done.setdefault((read.resource, read.extractor), set()).add(place)
        self._cache.clear()

    def note_failed(self, read: Read, error: KubeError) -> None:
        self._failed.add(read)
        self._errors.setdefault(read._replace(extractor=None), error)
        if isinstance(self.unread.setdefault(read.resource, error), ForbiddenError):
            self.unread[read.resource] = error
        self._cache.clear()

    def has(self, read: Read) -> bool:
        """Whether this read, or a wider one, has succeeded."""
        if self._is_complete:
            return read.resource not in self.unread
        resource, namespace, name, label, extractor, _ = read
        places = (("", "", ""), (namespace, "", ""), ("", "", label), (namespace, name, label))
        for each in (extractor, whole_object):
            if (done := self._done.get((resource, each))) and not done.isdisjoint(places):
                return True
        return False

    def lacks(self, read: Read) -> bool:
        """Whether this read has yet to be tried."""
        return not (self._is_complete or read in self._failed or self.has(read))

    @contextmanager
    def recording(self) -> Iterator[set[Read]]:
        """Collects the reads that a query lacks. If there are any, its answer is void."""
        self._lacking = lacking = set[Read]()
        try:
            yield lacking
        finally:
            self._lacking = None
            if lacking:
                self._cache.clear()

    @contextmanager
    def noting_unread(self) -> Iterator[dict[ObjectRef, str]]:
        """Collects the single objects that are asked for and could not be read, each with why."""
        self._asked_in_vain = unread = dict[ObjectRef, str]()
        try:
            yield unread
        finally:
            self._asked_in_vain = None

    def _require(self, read: Read) -> None:
        if not self.lacks(read):
            noted = self._asked_in_vain
            if noted is not None and read.name and read in self._failed and not self.has(read):
                error = self._errors[read._replace(extractor=None)]
                noted[read.resource.ref(read.namespace, read.name)] = str(error)
            return
        if self._lacking is None:
            raise LookupError(f"{read.resource} has not been read; ask through the reader")
        self._lacking.add(read)

    def _read_of(self, ref: ObjectRef) -> Read | None:
        if not (resource := self.resources.get(ref.group_kind)):
            return None
        return Read(resource, ref.namespace if resource.namespaced else "", ref.name)

    def _list(
        self, kind: GroupKind, namespace: str, label: str, extractor: Extractor | None
    ) -> list[Item]:
        if not (resource := self.resources.get(kind)):
            return []
        namespace = namespace if resource.namespaced else ""
        self._require(Read(resource, namespace, "", label, extractor))
        places = self._items[kind]
        groups = [places.get(namespace, {})] if namespace else places.values()
        items = [item for group in groups for item in group.values()]
        key, _, value = label.partition("=")
        return [item for item in items if item.meta.labels.get(key) == value] if label else items

    def _value(self, item: Item, extractor: Extract[T]) -> T | None:
        uid, values = item.meta.uid, self._extracts[extractor]
        if uid not in values and (document := self._extracts[whole_object].get(uid)):
            values[uid] = extractor(document, item.meta)
        return values.get(uid)
