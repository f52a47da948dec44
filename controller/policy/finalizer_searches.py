"""Evaluates the selections and expressions of one entry of known_finalizers.yaml.

They are compiled only when an object of the entry's kind is met.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import msgspec

from controller.api import policy as api
from controller.graph.objects import ObjectGraph
from controller.kube.item import Item
from controller.kube.objects import GroupKind, Json, Key, Meta
from controller.kube.resources import ANY_RESOURCE
from controller.policy import inventory
from controller.policy.expressions.expression import Expression
from controller.policy.expressions.fields import Fields, projection, visible
from controller.policy.faults import PolicyError
from controller.policy.inventory import InventorySelection
from controller.policy.search import Search
from controller.policy.selection import KindSelection, Scope, optional_test

_Labels = tuple[tuple[str, str], ...]


class _Compiled(NamedTuple):
    when: Expression | None
    deletes_when: Expression | None
    leaves: Expression | None
    selections: list[KindSelection | InventorySelection]


class _Bound(NamedTuple):
    """An entry as it applies to one holder."""

    scope: Scope
    deletes: bool | None
    searches: list[Search]


class _Searches:
    """The searches of all holders for one kind, by the name or the labels that each asks for."""

    def __init__(self) -> None:
        self._label_keys: dict[tuple[str, ...], None] = {}
        self._index: defaultdict[Key | _Labels, list[tuple[Item, Search]]] = defaultdict(list)

    def add(self, holder: Item, search: Search) -> None:
        self._label_keys[_keys_of(search.distinguishing)] = None
        for each in [search.distinguishing] if search.keys is None else search.keys:
            self._index[each].append((holder, search))

    def that_may_find(self, meta: Meta) -> Iterator[tuple[Item, Search]]:
        yield from self._index.get(meta.key, ())
        for keys in self._label_keys:
            yield from self._index.get(_labels_of(meta, keys), ())


@dataclass(eq=False)
class FinalizerSearches:
    """`FinalizerRule` says what the public methods answer."""

    kind: GroupKind
    when: str | None
    objects: list[Json]
    deletes_when: str | None
    leaves_when: str | None

    def deletes(self, graph: ObjectGraph, holder: Item) -> bool | None:
        return self._bound(graph, holder).deletes

    def selected(self, graph: ObjectGraph, holder: Item) -> Iterator[Item]:
        bound, seen = self._bound(graph, holder), set()
        for search in bound.searches:
            for item in _candidates(graph, search):
                if item.meta.uid not in seen and _is_found(graph, search, bound.scope, item):
                    seen.add(item.meta.uid)
                    yield item

    def is_fully_read(self, graph: ObjectGraph, holder: Item) -> bool:
        return all(_is_read(graph, search) for search in self._bound(graph, holder).searches)

    def holders_of(self, graph: ObjectGraph, item: Item) -> list[Item]:
        index = graph.cached((self, "searches"), lambda: self._index_searches(graph))
        found = {
            holder.meta.uid: holder
            for kind in (item.resource.group_kind, ANY_RESOURCE.group_kind)
            for holder, search in index.get(kind, _Searches()).that_may_find(item.meta)
            if _is_found(graph, search, self._bound(graph, holder).scope, item)
        }
        return list(found.values())

    def leaves(self, graph: ObjectGraph, holder: Item, item: Item) -> bool:
        leaves, scope = self.compiled.leaves, self._bound(graph, holder).scope
        return bool(leaves and _holds(graph, leaves, scope, item))

    @cached_property
    def compiled(self) -> _Compiled:
        return _Compiled(
            optional_test(self.when, "when", ("subject",)),
            optional_test(self.deletes_when, "deletesWhen", ("subject",)),
            optional_test(self.leaves_when, "leaves", ("subject", "object")),
            [_selection(each) for each in msgspec.convert(self.objects, list[api.Selection])],
        )

    @cached_property
    def _holder_fields(self) -> Fields:
        *tests, selections = self.compiled
        fields = [each.reads("subject") for each in (*tests, *selections) if each]
        fields += (
            each.source_fields
            for each in selections
            if isinstance(each, InventorySelection) and not each.source
        )
        return frozenset().union(*fields)

    def _index_searches(self, graph: ObjectGraph) -> dict[GroupKind, _Searches]:
        index = defaultdict[GroupKind, _Searches](_Searches)
        for holder in graph.objects(self.kind):
            for search in self._bound(graph, holder).searches:
                index[search.resource.group_kind].add(holder, search)
        return index

    def _bound(self, graph: ObjectGraph, holder: Item) -> _Bound:
        return graph.cached((self, holder.meta.uid), lambda: self._bind(graph, holder))

    def _bind(self, graph: ObjectGraph, holder: Item) -> _Bound:
        body = _body(graph, holder, self._holder_fields)
        scope = Scope.of(holder.resource, holder.meta, body)
        if body is None:
            return _Bound(scope, None, [])
        when, deletes_when, _, selections = self.compiled
        searches: list[Search] = []
        try:
            if when and not when.holds(scope.variables):
                return _Bound(scope, False, [])
            for selection in selections:
                searches += _searches(graph, selection, scope)
            return _Bound(scope, not deletes_when or deletes_when.holds(scope.variables), searches)
        except PolicyError:
            return _Bound(scope, None, searches)


def _selection(spec: api.Selection) -> KindSelection | InventorySelection:
    if spec.inventory:
        return InventorySelection(spec, spec.inventory, "objects")
    if spec.kinds:
        any_kind = {"api_version": ANY_RESOURCE.api_version, "kind": ANY_RESOURCE.kind}
        spec = msgspec.structs.replace(spec, kinds=None, **any_kind)
    return KindSelection(spec, "objects")


def _searches(
    graph: ObjectGraph, selection: KindSelection | InventorySelection, scope: Scope
) -> Iterator[Search]:
    """A kind that is not served has no objects. Raises `PolicyError`."""
    if isinstance(selection, KindSelection):
        is_any = selection.kind.kind == ANY_RESOURCE.group_kind
        if resource := ANY_RESOURCE if is_any else graph.resources.get(selection.kind.kind):
            yield selection.bind(resource, scope)
        return
    source = _inventory_source(graph, selection, scope)
    entries = inventory.collect(
        selection.entry(item, position, source, scope)
        for position, item in enumerate(selection.items(source, scope))
    )
    for kind, keys in entries.items():
        if resource := graph.resources.get(kind.kind):
            yield selection.search(resource, keys)


def _inventory_source(graph: ObjectGraph, selection: InventorySelection, scope: Scope) -> Json:
    if not selection.source:
        subject: Json = scope.variables["subject"]
        return subject
    resource = graph.resources.get(selection.source.kind)
    item = graph.get(resource.ref(*selection.source_key(resource, scope))) if resource else None
    if not item or (body := _body(graph, item, selection.source_fields)) is None:
        raise PolicyError(selection.field, "the inventory is missing, or cannot be read")
    return visible(item.resource, item.meta, body)


def _candidates(graph: ObjectGraph, search: Search) -> list[Item]:
    resource, namespace, keys = search.resource, search.namespace, _keys_of(search.distinguishing)
    if search.keys is not None:
        found = (graph.get(resource.ref(*key)) for key in sorted(search.keys))
        return [item for item in found if item]

    def by_labels() -> dict[_Labels, list[Item]]:
        is_any, kind, index = resource == ANY_RESOURCE, resource.group_kind, defaultdict(list)
        for item in graph.everything(namespace) if is_any else graph.objects(kind, namespace):
            index[_labels_of(item.meta, keys)].append(item)
        return index

    index = graph.cached(("by labels", resource, namespace, keys), by_labels)
    return index.get(search.distinguishing, [])


def _keys_of(labels: _Labels) -> tuple[str, ...]:
    return tuple(key for key, _ in labels)


def _labels_of(meta: Meta, keys: Sequence[str]) -> _Labels:
    return tuple((key, meta.labels.get(key, "")) for key in keys)


def _is_read(graph: ObjectGraph, search: Search) -> bool:
    _candidates(graph, search)  # The graph knows of a failure only once it has been asked.
    if search.keys is not None:
        return all(graph.is_known(search.resource.ref(*key)) for key in search.keys)
    if search.resource == ANY_RESOURCE:
        return not graph.unlisted(search.namespace)
    return not graph.failure(search.resource.group_kind, search.namespace)


def _is_found(graph: ObjectGraph, search: Search, scope: Scope, item: Item) -> bool:
    """If `where` cannot be evaluated, the object counts: it is better to warn of too much."""
    return search.admits(item.meta) and (
        not search.where or _holds(graph, search.where, scope, item) is not False
    )


def _holds(graph: ObjectGraph, test: Expression, scope: Scope, item: Item) -> bool | None:
    """None if that cannot be told."""
    seen = visible(item.resource, item.meta, _body(graph, item, test.reads("object")))
    try:
        return test.holds({**scope.variables, "object": seen})
    except PolicyError:
        return None


def _body(graph: ObjectGraph, item: Item, fields: Fields) -> Json | None:
    """These fields of the object, outside its metadata. None if they cannot be read."""
    extractor = projection([fields])
    return graph.extract(item, extractor) if extractor else {}
