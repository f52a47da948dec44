"""Follows what the garbage collector deletes once its owners have gone.

The collector takes up to 30 s to learn of a new CRD, and never does if that is deleted meanwhile.
So the dependents of a custom resource are deleted from here when the collector is slow.
"""

import time
from collections import defaultdict
from collections.abc import Callable

from controller.api import names
from controller.graph.keep import keep_mark
from controller.graph.kinds import is_builtin
from controller.kube.item import Item
from controller.kube.objects import GroupKind, Meta
from controller.ops.plan.deletion_plan import DeletionPlan

# A collector that knows the owner's kind acts within milliseconds.
_COLLECTOR_SECONDS = 2.0
# The collector reads discovery every 30 s, and then retries with backoff.
_LEARNING_SECONDS = 90.0
_PROTECTION = ("kubernetes.io/pvc-protection", "kubernetes.io/pv-protection")


class GarbageCollection:
    def __init__(self, plan: DeletionPlan, is_present: Callable[[str], bool]) -> None:
        self.ownerless: dict[str, tuple[Item, float]] = {}
        """The dependents whose owners have all gone, as they were planned, and since when."""
        self._is_present = is_present
        self._owned: defaultdict[str, list[Item]] = defaultdict(list)
        self._tried: set[str] = set()
        self._collected = [each.item for each in plan.along.dependents if each.collected]

    def start(self) -> None:
        self.follow(self._collected)

    def follow(self, dependents: list[Item]) -> None:
        """The owners of some may have gone already, in an earlier run."""
        for item in dependents:
            for owner in item.meta.owner_references:
                self._owned[owner.uid].append(item)
        self._consider(dependents)

    def note_gone(self, uid: str) -> None:
        self.ownerless.pop(uid, None)
        self._consider(self._owned.pop(uid, []))

    def has_new_owners(self, current: Item) -> bool:
        """Whether it has been orphaned or adopted since the plan, so that it stays."""
        planned, _ = self.ownerless[current.meta.uid]
        owners = _owners(current.meta)
        return not current.meta.terminating and not (owners and owners <= _owners(planned.meta))

    def may_be_late(self, current: Item) -> bool:
        """Whether the collector may simply have yet to learn that the object has no owners."""
        _, since = self.ownerless.get(current.meta.uid, (None, None))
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
            and self.ownerless[item.meta.uid][1] <= latest
            and not (item.meta.terminating or keep_mark(item.meta, item.ref.group_kind))
            and any(
                not is_builtin(GroupKind.of(owner.api_version, owner.kind).group)
                for owner in item.meta.owner_references
            )
        ]
        self._tried.update(item.meta.uid for item in overdue)
        return overdue

    def _consider(self, items: list[Item]) -> None:
        for item in items:
            if self._is_present(item.meta.uid) and not any(
                map(self._is_present, _owners(item.meta))
            ):
                self.ownerless[item.meta.uid] = item, time.monotonic()


def waits_for_its_users(meta: Meta) -> bool:
    """Whether it is terminating, and may be held only because something still uses it."""
    return bool(meta.terminating and meta.finalizers) and all(
        each in _PROTECTION or names.policy_of(each) for each in meta.finalizers
    )


def _owners(meta: Meta) -> set[str]:
    return {owner.uid for owner in meta.owner_references}
