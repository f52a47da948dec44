"""What the trash holds, and what has to go for more to fit. It does no I/O.

A namespace that outgrows its share evicts its own oldest entries, and never another's. What does
not fit even then is refused.
"""

from collections import Counter
from collections.abc import Collection

from controller.engine.snapshots.in_trash import PartName
from controller.kube.objects import Meta

# A namespace's share is a quarter of the whole. One deletion may take twice that.
_SHARES = 4


class TrashSpace:
    def __init__(self, limit: int) -> None:
        self.limit, self.share, self.used = limit, limit // _SHARES, 0
        self.secrets: dict[PartName, Meta] = {}
        self._used_by: Counter[str] = Counter()

    def add(self, name: PartName, secret: Meta) -> None:
        self.remove(name)
        self.secrets[name] = Meta(
            secret.name, secret.namespace, secret.uid, secret.resource_version
        )
        self.used += name.size
        self._used_by[name.namespace] += name.size

    def remove(self, name: PartName) -> None:
        if self.secrets.pop(name, None):
            self.used -= name.size
            self._used_by[name.namespace] -= name.size
            if not self._used_by[name.namespace]:
                del self._used_by[name.namespace]

    def to_evict(self, namespace: str, size: int, spared: Collection[int]) -> list[PartName] | None:
        """The Secrets that make room for a new entry, or None if it is refused.

        `spared` has the entries with earlier parts of the same deletions. Nothing newer than one of
        those goes either, since a deletion that kept its beginning and its end would look whole.
        """
        own, freed = self._used_by[namespace] + size, 0
        evicted: list[PartName] = []
        if own > self.share:
            for name in sorted(each for each in self.secrets if each.namespace == namespace):
                is_same_entry = evicted and evicted[-1].entry == name.entry
                if name.entry in spared or not (is_same_entry or own - freed > self.share):
                    break
                evicted.append(name)
                freed += name.size
        fits = own - freed <= 2 * self.share and self.used + size - freed <= self.limit
        return evicted if fits else None
