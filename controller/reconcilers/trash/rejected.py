"""The entries that the server has rejected, as a quota or an admission rule may. It does no I/O.

They wait here for another try, so that they hold up no other deletion.
"""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

from controller.kube.objects import Resource
from controller.kube.watch import BACKOFF
from controller.reconcilers.trash.pending import DeletionRoot
from controller.reconcilers.trash.store import NewEntry

# The overhead also bounds the number of entries, each of which costs a request at each try.
_MOST_BYTES, _ENTRY_OVERHEAD = 8 << 20, 32 << 10
_KEPT_SECONDS = 3600.0


@dataclass
class _Attempts:
    first_at: float
    size: int
    failures: int = 0
    next_at: float = 0


class RejectedEntries:
    def __init__(self) -> None:
        self._entries: dict[NewEntry, _Attempts] = {}
        """The oldest first."""

    def __len__(self) -> int:
        return len(self._entries)

    @property
    def next_at(self) -> float:
        return min((each.next_at for each in self._entries.values()), default=float("inf"))

    @property
    def waiting_since(self) -> float:
        """When the oldest was made, by the wall clock."""
        return min((each.made_at for each in self._entries), default=float("inf"))

    def add(self, entry: NewEntry, now: float) -> None:
        size = sum(len(each.saved.raw) for each in entry.objects) + _ENTRY_OVERHEAD
        attempts = self._entries.setdefault(entry, _Attempts(now, size))
        attempts.failures += 1
        attempts.next_at = now + BACKOFF.pause(attempts.failures)

    def discard(self, entry: NewEntry) -> None:
        self._entries.pop(entry, None)

    def due(self, now: float) -> list[NewEntry]:
        return [entry for entry, attempts in self._entries.items() if attempts.next_at <= now]

    def hold_up(self, entry: NewEntry) -> bool:
        """A deletion's parts are stored in order, or its end would pass it off as whole."""
        roots = {part.root for part in entry.parts}
        for earlier in self._entries:
            if earlier is entry:
                break
            if any(part.root in roots for part in earlier.parts):
                return True
        return False

    def has_part_of(self, root: DeletionRoot) -> bool:
        return any(part.root is root for entry in self._entries for part in entry.parts)

    def give_up(self, now: float) -> list[NewEntry]:
        """Removes the old ones and, for room, those of the namespace that has the most."""
        given_up = [e for e, tried in self._entries.items() if tried.first_at < now - _KEPT_SECONDS]
        for entry in given_up:
            del self._entries[entry]
        sizes: Counter[str] = Counter()
        for entry, attempts in self._entries.items():
            sizes[entry.namespace] += attempts.size
        while sizes.total() > _MOST_BYTES:
            ((namespace, _),) = sizes.most_common(1)
            given_up.append(next(e for e in reversed(self._entries) if e.namespace == namespace))
            sizes[namespace] -= self._entries.pop(given_up[-1]).size
        return given_up

    def unsaved(self) -> Iterator[tuple[Resource, int]]:
        """The versions from which a restart would have to read these kinds again."""
        for entry in self._entries:
            yield from ((each.resource, each.intact_at) for each in entry.objects)
