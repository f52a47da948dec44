"""The undo log of one target, which is spread over the status of each tracker that changed it.

The log is opened with a live read and then follows its own writes, so it is never stale.
"""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from weakref import WeakValueDictionary

import msgspec

from controller.api import names
from controller.api.record import Reason
from controller.api.tracker import SavedChange, TargetRef, TrackerSpec
from controller.kube.client import Client, Query
from controller.kube.cluster import Cluster
from controller.kube.lister import Interest
from controller.kube.objects import Json, Meta, ObjectRef
from controller.policy.changes.undo import UndoEntry
from controller.policy.outcome import HeldError, blocked
from controller.policy.policy import decode_spec
from controller.policy.tracker import user_of
from controller.reconcilers.tracker.state import (
    Revision,
    TrackerChangedError,
    body_of,
    tracker_body,
    update_status,
)


def by_target(tracker: Meta) -> set[ObjectRef]:
    """An index: the objects for which a tracker has entries."""
    return {each.target.ref for each in body_of(tracker).status.changes}


def entries_of(tracker: Meta, ref: ObjectRef) -> list[UndoEntry]:
    changes = body_of(tracker).status.changes
    return [_entry(tracker, each) for each in changes if each.target.ref == ref]


def _entry(tracker: Meta, saved: SavedChange) -> UndoEntry:
    try:
        # The name chooses the account that writes, so the stored one is not trusted.
        return msgspec.convert(saved.entry | {"tracker": tracker.name}, UndoEntry)
    except msgspec.ValidationError:
        message = (
            f"an entry for {saved.target.ref} in status.changes of ResourceTracker "
            f"{tracker.name} cannot be read; correct or remove that entry"
        )
        raise HeldError(blocked(Reason.REJECTED, message, retry=True)) from None


def _contended(message: str) -> HeldError:
    return HeldError(blocked(Reason.CONTENDED, message, retry=True))


class UndoLog:
    def __init__(self, client: Client, ref: ObjectRef, trackers: dict[str, Meta]) -> None:
        self.ref, self._client, self._trackers = ref, client, trackers

    @property
    def entries(self) -> list[UndoEntry]:
        return [entry for each in self._trackers.values() for entry in entries_of(each, self.ref)]

    @property
    def target(self) -> TargetRef | None:
        """The target in the version that its entries are written in, if it has any."""
        saved = (s.target for t in self._trackers.values() for s in body_of(t).status.changes)
        return next((each for each in saved if each.ref == self.ref), None)

    def user(self, tracker: str) -> str:
        return user_of(decode_spec(body_of(self._trackers[tracker]).spec, TrackerSpec))

    async def begin(self, target: TargetRef, entry: UndoEntry, revision: Revision) -> None:
        """Saves a new entry, unless its tracker has changed since it asked for that."""
        await self._save(entry, None, entry, target, revision)

    async def replace(self, old: UndoEntry, new: UndoEntry | None) -> None:
        assert self.target
        await self._save(old, old, new, self.target, None)

    async def _save(
        self,
        place: UndoEntry,
        old: UndoEntry | None,
        new: UndoEntry | None,
        target: TargetRef,
        revision: Revision | None,
    ) -> None:
        tracker = self._trackers[place.tracker]
        expected = entries_of(tracker, self.ref)

        def decide(live: Meta) -> Json:
            if revision and Revision.of(live) != revision:
                raise TrackerChangedError
            if entries_of(live, self.ref) != expected:
                raise _contended(f"something else has edited the status of tracker {tracker.name}")
            log = [
                each
                for each in body_of(live).status.changes
                if each.target.ref != self.ref or _entry(live, each) != old
            ]
            if new:
                log.append(SavedChange(target, msgspec.to_builtins(new)))
            return {"changes": log or None}

        try:
            self._trackers[tracker.name] = await update_status(self._client, tracker, decide)
        except TrackerChangedError:
            if revision:
                raise
            # If another tracker has gone, no event wakes this one, so it must report and retry.
            raise _contended(f"tracker {tracker.name} has gone") from None


class UndoLogs:
    def __init__(self, home: Cluster) -> None:
        self._home = home
        self._locks: WeakValueDictionary[ObjectRef, asyncio.Lock] = WeakValueDictionary()

    @asynccontextmanager
    async def open(self, ref: ObjectRef, name: str, revision: Revision) -> AsyncIterator[UndoLog]:
        """Locks the log for one tracker. Raises if that tracker is no longer at `revision`."""
        home = self._home
        async with self._locks.setdefault(ref, asyncio.Lock()):
            store = await home.lister.live(
                home.client, Query(names.TRACKERS), Interest(), tracker_body
            )
            own = store.get(("", name))
            if not own or Revision.of(own) != revision:
                raise TrackerChangedError
            trackers = {each.name: each for each in (*store.find(by_target, ref), own)}
            yield UndoLog(home.client, ref, trackers)
