"""Turns each entry of known_finalizers.yaml into a rule that the object graph can ask."""

from collections.abc import Iterator, Sequence
from functools import cache, cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec
import yaml

from controller.api.schema import Model
from controller.graph.objects import ObjectGraph
from controller.kube.item import Item
from controller.kube.objects import GroupKind, Json

if TYPE_CHECKING:
    from controller.policy.finalizer_searches import FinalizerSearches


class _Entry(Model):
    """The top of known_finalizers.yaml describes these fields."""

    tool: str
    api_version: str
    kinds: list[str]
    finalizers: list[str]
    git_ops: bool = False
    mark: str = ""
    when: str | None = None
    objects: list[Json] = []
    deletes_when: str | None = None
    leaves: str | None = None
    outside: str = ""


class KnownFinalizer:
    def __init__(self, entry: _Entry, kind: str) -> None:
        self._entry = entry
        self.tool, self.finalizers, self.outside = entry.tool, entry.finalizers, entry.outside
        self.kind = GroupKind.of(entry.api_version, kind)
        self.is_gitops, self.has_objects, self.mark = entry.git_ops, bool(entry.objects), entry.mark

    @cached_property
    def searches(self) -> "FinalizerSearches":
        """Importing them is slow, so a cluster pays only for the tools that it has."""
        from controller.policy.finalizer_searches import FinalizerSearches

        entry = self._entry
        return FinalizerSearches(
            self.kind, entry.when, entry.objects, entry.deletes_when, entry.leaves
        )

    def may_select(self, kind: GroupKind) -> bool:
        return any(
            "kind" not in each or GroupKind.of(each["apiVersion"], each["kind"]) == kind
            for each in self._entry.objects
        )

    def holders_of(self, graph: ObjectGraph, item: Item) -> list[Item]:
        return self.searches.holders_of(graph, item) if self.kind in graph.resources else []

    def deletes(self, graph: ObjectGraph, holder: Item) -> bool | None:
        return self.searches.deletes(graph, holder)

    def selected(self, graph: ObjectGraph, holder: Item) -> Iterator[Item]:
        return self.searches.selected(graph, holder)

    def is_fully_read(self, graph: ObjectGraph, holder: Item) -> bool:
        return self.searches.is_fully_read(graph, holder)

    def leaves(self, graph: ObjectGraph, holder: Item, item: Item) -> bool:
        return self.searches.leaves(graph, holder, item)


@cache
def known_finalizers() -> Sequence[KnownFinalizer]:
    text = Path(__file__).with_suffix(".yaml").read_bytes()
    entries = msgspec.convert(yaml.load(text, yaml.CSafeLoader), list[_Entry])
    return [KnownFinalizer(entry, kind) for entry in entries for kind in entry.kinds]
