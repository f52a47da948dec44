"""The circuit breaker of `limits.subjects`, as plain state. It reads no clock and sends nothing.

It trips when more than `count` deletions are asked for within `per`. If the flood comes from one
namespace, it holds only that namespace, so that one tenant cannot stop the others' teardowns.
"""

from collections import Counter
from collections.abc import Collection, Iterable
from typing import NamedTuple

from controller.api.policy import BreakerStatus, SubjectLimit, Trip
from controller.api.record import Reason
from controller.api.schema import seconds
from controller.kube import clock

EVERYWHERE = ""
"""In place of a namespace. It is also the namespace of a cluster-scoped subject."""
_SAME_FLOOD_SECONDS = 10.0


class CountedDeletion(NamedTuple):
    at: int
    id: str
    namespace: str


def deletion_id(uid: str) -> str:
    """Enough of a UID to tell thousands apart, in a status that has to list them all."""
    return uid[-12:]


def approval_of(trip: Trip) -> str:
    """What lifts this trip, and no later one, once it is in the policy's annotation."""
    return f"{Reason.TOO_MANY_DELETIONS}:{trip.namespace}@{trip.since}"


class Breaker:
    def __init__(self, stored: BreakerStatus | None) -> None:
        stored = stored or BreakerStatus()
        self.trips = {trip.namespace: trip for trip in stored.tripped}
        self._limit: SubjectLimit | None = None
        """The limit under which it last tripped, if that was in this process."""
        self.deletions: dict[str, CountedDeletion] = {}
        for at, id_, namespace in (each.split("/", 2) for each in stored.recent):
            self.deletions[id_] = CountedDeletion(int(at), id_, namespace)

    def trip_for(self, namespace: str) -> Trip | None:
        return self.trips.get(EVERYWHERE) or self.trips.get(namespace)

    def count(
        self, waiting: Collection[CountedDeletion], limit: SubjectLimit, now: float
    ) -> list[Trip]:
        """Takes in the deletions whose teardown has yet to start, and returns any new trips."""
        per = seconds(limit.per)
        self.deletions = {each.id: each for each in waiting} | self.deletions
        flooded = _floods(self.deletions.values(), limit.count, per)
        new = [
            Trip(clock.stamp(now, precise=True), namespace)
            for namespace in sorted(flooded - self.trips.keys())
        ]
        if new and (general := self.trips.get(EVERYWHERE)):
            # A flood from one namespace passes the limit for all of them a moment before it passes
            # its own, if another namespace has deleted something lately.
            is_same_flood = now - (clock.moment(general.since) or 0) < _SAME_FLOOD_SECONDS
            if is_same_flood and limit == self._limit and len(flooded) == 1:
                del self.trips[EVERYWHERE]
            else:
                new = []
        self.trips |= {trip.namespace: trip for trip in new}
        if new:
            self._limit = limit
        ids = {each.id for each in waiting}
        self.deletions = {
            id_: each
            for id_, each in self.deletions.items()
            if id_ in ids or each.at + per > now - 1
        }
        return new

    def lift(self, trip: Trip) -> None:
        """The count starts again from nothing in the namespaces that the trip held."""
        del self.trips[trip.namespace]
        self.deletions = {
            id_: each
            for id_, each in self.deletions.items()
            if trip.namespace not in (EVERYWHERE, each.namespace)
        }

    def status(self, limit: SubjectLimit, now: float) -> BreakerStatus:
        """A deletion that is held needs no entry, because its subject is still there to count."""
        oldest = now - 1 - seconds(limit.per)
        recent = (each for each in sorted(self.deletions.values()) if each.at > oldest)
        return BreakerStatus(
            [self.trips[namespace] for namespace in sorted(self.trips)],
            ["/".join(map(str, each)) for each in recent if not self.trip_for(each.namespace)],
        )


def _floods(deletions: Iterable[CountedDeletion], count: int, per: float) -> set[str]:
    """The namespaces that pass the limit by themselves, or else `EVERYWHERE`.

    The flood is everywhere if, at some time, the limit is passed even without the deletions of
    the busiest such namespace.
    """
    ordered = sorted(deletions)
    flooded = {latest for latest, window, _ in _windows(ordered, per) if window[latest] > count}
    for _, window, total in _windows(ordered, per):
        if total - max((window[each] for each in flooded), default=0) > count:
            return {EVERYWHERE}
    return {EVERYWHERE} if EVERYWHERE in flooded else flooded


def _windows(ordered: list[CountedDeletion], per: float) -> Iterable[tuple[str, Counter[str], int]]:
    """For each deletion: its namespace, and the deletions within `per` of it, by namespace and
    in total."""
    window, first = Counter[str](), 0
    for position, deletion in enumerate(ordered):
        window[deletion.namespace] += 1
        while deletion.at - ordered[first].at > per:
            window[ordered[first].namespace] -= 1
            first += 1
        yield deletion.namespace, window, position - first + 1
