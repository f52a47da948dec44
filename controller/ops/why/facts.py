"""What an explanation is worked out from: the object graph, and the results of live checks.

An explanation is a query, as in `graph/objects.py`. It sends nothing itself. It names the checks
that it wants, such as a dry run, and `explainer` runs it again once they have been made.
"""

import time
from collections import defaultdict
from collections.abc import Awaitable, Callable, Hashable, Mapping, Sequence
from typing import Any, Protocol, TypeVar

from controller.api.record import ListedObject
from controller.graph.objects import ObjectGraph
from controller.kube.cluster import Cluster
from controller.kube.errors import ForbiddenError
from controller.kube.item import Item
from controller.kube.objects import Json, Meta, ObjectRef
from controller.kube.resources import NAMESPACES
from controller.ops.why.explanation import Advice, Explanation
from controller.policy.outcome import listing

A = TypeVar("A")
T = TypeVar("T")

LiveCheck = Callable[[Cluster, Sequence[A]], Awaitable[Sequence[T]]]
"""Asks the server what a graph cannot hold. It gives one result for each argument."""
AdviseOn = Callable[[Item], Advice]
"""Gives the advice about an awaited object whose deletion nobody has asked for."""

FOLLOWED = 8
"""How many of the objects that one waits for are explained. Unlike ones are chosen first."""
# Among many objects, this many of each sort get a request of their own.
_SAMPLE_SIZE = 5


class Follow(Protocol):
    """Explains the objects that something waits for."""

    def __call__(
        self, items: Sequence[Item], advise: AdviseOn, total: int = 0, /
    ) -> list[Explanation]:
        """`total` counts all of the objects, where `items` are only the first."""


class Facts:
    def __init__(
        self,
        graph: ObjectGraph,
        silent_versions: Mapping[str, Sequence[str]] | None = None,
        *,
        bulk: bool = False,
    ) -> None:
        """`silent_versions` has, by API group, the versions whose APIService is not answering.

        `bulk` is for explaining many objects, of which only a sample gets a request each.
        """
        self.graph = graph
        self.silent_versions = silent_versions or {}
        self.read_since = time.time()
        """Nothing in the graph was read before this moment."""
        self.results: dict[tuple[LiveCheck[Any, Any], Hashable], Any] = {}
        self.wanted: list[tuple[LiveCheck[Any, Any], Hashable, Any]] = []
        """The checks that the query has asked for and that have no result yet."""
        self.remarks: dict[str, None] = {}
        self._bulk = bulk
        self._samples: defaultdict[Hashable, dict[str, Any]] = defaultdict(dict)

    def result(self, check: LiveCheck[A, T], key: Hashable, argument: A) -> T | None:
        """None until the check has been made. It is made once for each `key`."""
        if not self.has_result(check, key):
            self.wanted.append((check, key, argument))
        result: T | None = self.results.get((check, key))
        return result

    def has_result(self, check: LiveCheck[Any, Any], key: Hashable) -> bool:
        return (check, key) in self.results

    def sample(self, topic: Hashable, item: Item, value: T) -> dict[str, T]:
        """By UID, the values of the objects that get their own request on this topic. The object
        joins them if there is room."""
        sample = self._samples[topic]
        if not self._bulk or len(sample) < _SAMPLE_SIZE:
            sample.setdefault(item.meta.uid, value)
        return sample

    def note(self, remark: str) -> None:
        self.remarks[remark] = None

    def notes(self) -> list[str]:
        unread = self.graph.unread
        denied = sorted(str(r) for r, error in unread.items() if isinstance(error, ForbiddenError))
        notes = [f"you may not read {listing(denied)}"] if denied else []
        notes += [
            f"cannot read {resource}: {error}"
            for resource, error in unread.items()
            if not isinstance(error, ForbiddenError)
        ]
        return [*(f"{each}; a cause there would not show" for each in notes), *self.remarks]

    def named(self, ref: ObjectRef) -> Item | None:
        """The object, or until it has been read a stand-in with its name. Asking for a part of that
        saves a first request for the metadata. None if the kind is not served."""
        if not (resource := self.graph.resources.get(ref.group_kind)):
            return None
        return self.graph.get(ref) or Item(resource, Meta(ref.name, ref.namespace))

    def namespace_of(self, item: Item) -> Item | None:
        name = item.meta.namespace
        return self.graph.get(NAMESPACES.ref("", name)) if name else None

    def document(self, ref: ObjectRef) -> Json:
        """The whole object. Empty if it is absent or, as `is_unreadable` says, cannot be read."""
        item = self.named(ref)
        return (item and self.graph.document(item)) or {}

    def is_unreadable(self, ref: ObjectRef) -> bool:
        graph = self.graph
        if ref.group in graph.silent_groups:
            return not self.document(ref)
        if graph.resources.get(ref.group_kind) not in graph.unread or self.document(ref):
            return False
        return bool(graph.get(ref)) or not graph.is_known(ref)

    def still_there(self, listed: Sequence[ListedObject]) -> tuple[list[Item], bool]:
        """Those that still exist, and whether any could not be read."""
        refs = [each.ref for each in listed]
        found = [item for ref in refs if (item := self.graph.get(ref))]
        for ref in refs:
            if ref.group in self.silent_versions:
                self.note(f"cannot read {ref.group_kind}, as its APIService is not answering")
        return found, not all(map(self.graph.is_known, refs))
