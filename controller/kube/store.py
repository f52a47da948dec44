"""A set of objects with indexes. No method awaits, so a reader never sees half a change."""

from collections.abc import Hashable, Iterable, Iterator
from typing import Protocol

from controller.kube.objects import Key, Meta


class Index(Hashable, Protocol):
    """The values that an object can be looked up by. Equal indexes are built once."""

    def __call__(self, meta: Meta, /) -> Iterable[Hashable]: ...


def by_key(meta: Meta) -> tuple[Key]:
    return (meta.key,)


class Store:
    def __init__(self, objects: Iterable[Meta] = ()) -> None:
        self._objects = {meta.key: meta for meta in objects}
        self._indexes: dict[Index, dict[Hashable, set[Key]]] = {}

    def __len__(self) -> int:
        return len(self._objects)

    def __iter__(self) -> Iterator[Meta]:
        return iter(self._objects.values())

    def get(self, key: Key) -> Meta | None:
        return self._objects.get(key)

    def find(self, index: Index, value: Hashable) -> list[Meta]:
        if index is by_key:
            found = self._objects.get(value)  # type: ignore[call-overload]
            return [found] if found else []
        return [self._objects[key] for key in self._built(index).get(value, ())]

    def count(self, index: Index, value: Hashable) -> int:
        return len(self._built(index).get(value, ()))

    def put(self, key: Key, new: Meta | None) -> Meta | None:
        """Sets or, given None, removes an object. Returns what was there."""
        old = self._objects.get(key)
        if new:
            self._objects[key] = new
        elif old:
            del self._objects[key]
        for index, entries in self._indexes.items():
            before, after = set(index(old) if old else ()), set(index(new) if new else ())
            for value in before - after:
                entries[value].discard(key)
                if not entries[value]:
                    del entries[value]
            for value in after - before:
                entries.setdefault(value, set()).add(key)
        return old

    def forget_indexes(self) -> None:
        """Those still in use are rebuilt on demand."""
        self._indexes.clear()

    def _built(self, index: Index) -> dict[Hashable, set[Key]]:
        entries = self._indexes.get(index)
        if entries is None:
            entries = self._indexes[index] = {}
            for key, meta in self._objects.items():
                for value in index(meta):
                    entries.setdefault(value, set()).add(key)
        return entries
