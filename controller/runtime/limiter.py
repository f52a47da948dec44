"""Bounds the teardowns that are open only to wait for their turn, and with them a flood's memory.

The rest of a flood stays in the cache, in line, where namespaces take turns. A teardown gives up
its place as soon as it has recorded that it waits for something else, so stuck subjects keep no
other out for long. Places become free in bursts, though, and seconds apart. So there are some
extra ones, for the namespaces that have no part in the flood.
"""

from collections import Counter
from collections.abc import Callable, Hashable
from operator import attrgetter
from typing import NamedTuple, TypeVar

from controller.kube.objects import ObjectRef
from controller.runtime.fair_queue import FairQueue, remove

K = TypeVar("K", bound=Hashable)

_PLACES_PER_EXTRA = 16
# A namespace gets an extra place only while it has fewer teardowns open than this.
_FEW = 4


class _Pool(NamedTuple):
    """A flow's usual places go to those in line. Its extra ones go only to newcomers."""

    flow: Hashable
    is_extra: bool


class ConcurrencyLimiter:
    def __init__(self, places: int, call: Callable[[ObjectRef], None]) -> None:
        """Each flow has this many `places`. `call` is told whose turn has come."""
        self._places, self._call = places, call
        self._admitted: dict[ObjectRef, _Pool] = {}
        self._taken: Counter[_Pool] = Counter()
        self._taken_in_namespace: Counter[tuple[Hashable, str]] = Counter()
        self._lines: dict[Hashable, FairQueue[ObjectRef]] = {}

    def __contains__(self, ref: ObjectRef) -> bool:
        return ref in self._admitted

    def admit(self, ref: ObjectRef, flow: Hashable) -> bool:
        """If false, the object waits in line. Call `leave` once it no longer needs its place."""
        if ref in self._admitted:
            return True
        is_in_line = flow in self._lines and ref in self._lines[flow].members
        if is_in_line or not (pool := self._pool_with_room(flow, ref.namespace)):
            self._lines.setdefault(flow, FairQueue(attrgetter("namespace"))).push(ref)
            return False
        self._admitted[ref] = pool
        self._taken[pool] += 1
        self._taken_in_namespace[flow, ref.namespace] += 1
        return True

    def leave(self, ref: ObjectRef) -> None:
        flow, _ = pool = self._admitted[ref]
        remove(self._admitted, ref)
        _count_down(self._taken, pool)
        _count_down(self._taken_in_namespace, (flow, ref.namespace))
        # The next in line may since have got a place in another flow, and then takes none here.
        while flow in self._lines and self._taken[_Pool(flow, is_extra=False)] < self._places:
            following, *_ = self._lines[flow].pop()
            if not self._lines[flow]:
                del self._lines[flow]
            self.admit(following, flow)
            self._call(following)

    def _pool_with_room(self, flow: Hashable, namespace: str) -> _Pool | None:
        usual, extra = _Pool(flow, is_extra=False), _Pool(flow, is_extra=True)
        if self._taken[usual] < self._places:
            return usual
        is_quiet = self._taken_in_namespace[flow, namespace] < _FEW
        return (
            extra if is_quiet and self._taken[extra] < self._places // _PLACES_PER_EXTRA else None
        )


def _count_down(counts: Counter[K], key: K) -> None:
    counts[key] -= 1
    if not counts[key]:
        remove(counts, key)
