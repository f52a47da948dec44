"""Follows what goes along with other objects, so that the command can wait for it.

The garbage collector takes up to 30 s to learn of a new CRD, and never does if that is deleted
meanwhile. So the dependents of a custom resource are deleted from here when the collector is slow.
"""

import time
from collections import defaultdict
from collections.abc import Callable, Iterable

from controller.api import names
from controller.graph.edges import Edge, Relation
from controller.graph.holds import CLAIM_PROTECTION, VOLUME_PROTECTION
from controller.graph.keep import keep_mark
from controller.graph.kinds import is_builtin
from controller.graph.objects import ObjectGraph
from controller.graph.relations import binds
from controller.graph.relations.ownership import owner_uids
from controller.kube.item import Item
from controller.kube.objects import Meta

# A collector that knows the owner's kind acts within milliseconds.
_COLLECTOR_SECONDS = 2.0
# The collector reads discovery every 30 s, and then retries with backoff.
_LEARNING_SECONDS = 90.0
_PROTECTION = (CLAIM_PROTECTION, VOLUME_PROTECTION)


class GarbageCollection:
    def __init__(self, is_present: Callable[[str], bool]) -> None:
        self.due: dict[str, tuple[Item, float]] = {}
        """The dependents that nothing keeps any more, as they were planned, and since when."""
        self.uncertain: set[str] = set()
        """The UIDs of those that only probably go along. They are not waited for."""
        self.retained: set[str] = set()
        """The UIDs of the volumes that somebody has set to Retain since the plan."""
        self._is_present = is_present
        self._causes: defaultdict[str, list[Edge]] = defaultdict(list)
        self._dependents: defaultdict[str, list[Item]] = defaultdict(list)
        self._tried: set[str] = set()

    def follow(self, edges: Iterable[Edge]) -> None:
        """What some of them go with may have gone already, in an earlier run."""
        followed, guessed = [], []
        for edge in edges:
            if edge.confidence == "Likely":
                guessed.append(edge.dependent)
            elif edge.relation != Relation.CONTAINED_IN:
                followed.append(edge.dependent)
                self._causes[edge.dependent.meta.uid].append(edge)
                self._dependents[edge.dependency.meta.uid].append(edge.dependent)
        guessed = [item for item in guessed if item.meta.uid not in self._causes]
        for item in guessed:
            if item.meta.uid not in self.uncertain:
                self.uncertain.add(item.meta.uid)
                guessed += self._dependents.get(item.meta.uid, ())
        self._consider(followed)

    def note_gone(self, uid: str) -> None:
        self.due.pop(uid, None)
        self._consider(self._dependents.pop(uid, []))

    def note_retained(self, uid: str) -> None:
        self.retained.add(uid)
        self.due.pop(uid, None)

    def has_new_owners(self, current: Item) -> bool:
        """Whether it has been orphaned or adopted since the plan, so that it stays."""
        if current.meta.terminating or self._is_deleted_with_another(current):
            return False
        owners = owner_uids(current.meta)
        return not (owners and owners <= owner_uids(self.due[current.meta.uid][0].meta))

    def may_be_late(self, current: Item) -> bool:
        """Whether the collector, or a volume's provisioner, may simply not have acted yet."""
        _, since = self.due.get(current.meta.uid, (None, None))
        return bool(
            since and not current.meta.terminating and time.monotonic() - since < _LEARNING_SECONDS
        )

    def take_overdue(self, current: list[Item]) -> list[Item]:
        """Those of the ownerless that the command should delete itself. Each is given once."""
        latest = time.monotonic() - _COLLECTOR_SECONDS
        overdue = [
            item
            for item in current
            if item.meta.uid not in self._tried
            and self.due[item.meta.uid][1] <= latest
            and not (item.meta.terminating or keep_mark(item.meta, item.ref.group_kind))
            and not self._is_deleted_with_another(item)
            and any(not is_builtin(owner.resource.group) for owner in self._owners(item))
        ]
        self._tried.update(item.meta.uid for item in overdue)
        return overdue

    def _consider(self, items: list[Item]) -> None:
        for item in (each for each in items if self._is_present(each.meta.uid)):
            owners = [self._is_present(owner.meta.uid) for owner in self._owners(item)]
            if (owners and not any(owners)) or self._is_deleted_with_another(item):
                self.due.setdefault(item.meta.uid, (item, time.monotonic()))

    def _owners(self, item: Item) -> list[Item]:
        edges = self._causes[item.meta.uid]
        return [edge.dependency for edge in edges if edge.relation == Relation.OWNED_BY]

    def _is_deleted_with_another(self, item: Item) -> bool:
        return any(
            edge.relation == Relation.DELETED_WITH
            and not self._is_present(edge.dependency.meta.uid)
            for edge in self._causes[item.meta.uid]
        )


def retained(graph: ObjectGraph, items: Iterable[Item]) -> list[Item]:
    """The volumes, and the contents of volume snapshots, that outlive their claims."""
    volumes = (item for item in items if item.resource.group_kind in binds.STORAGE)
    found = [(item, graph.extract(item, binds.volume_details)) for item in volumes]
    return [item for item, details in found if details and details.outlives_its_claim]


def waits_for_its_users(meta: Meta) -> bool:
    """Whether it is terminating, and may be held only because something still uses it."""
    return bool(meta.terminating and meta.finalizers) and all(
        each in _PROTECTION or names.policy_of(each) for each in meta.finalizers
    )
