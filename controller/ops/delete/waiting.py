"""Waits for objects to go, for as long as that can happen without a person."""

import asyncio
import time
from collections.abc import Sequence
from dataclasses import dataclass, field

from controller.api import names
from controller.api.record import Reason
from controller.engine.deleter import Result
from controller.engine.reader import GraphReader
from controller.engine.target import Target
from controller.kube.cluster import Cluster
from controller.kube.item import Item
from controller.ops.delete.garbage_collection import GarbageCollection, waits_for_its_users
from controller.ops.delete.progress import Progress
from controller.ops.delete.remaining import Remaining
from controller.ops.delete.sender import Sender
from controller.ops.delete.snapshot import SnapshotUpdater
from controller.ops.delete.teardowns import Teardowns
from controller.ops.phrases import command
from controller.ops.why.explainer import Explainer
from controller.ops.why.explanation import CauseName
from controller.ops.why.waits import Outlook, outlook
from controller.policy.outcome import HeldError, blocked, listing

_TICK_SECONDS = 0.05
# After this long without news, the command says what it is waiting for.
_SILENT_SECONDS = 2.0
# With no news for this long, it asks what `why` would, in case only a person can end the wait.
_QUIET_SECONDS = 15.0
_EXPLAINED = 5


class StillHeldError(Exception):
    """The deletion of these objects has been asked for, and has not ended."""

    def __init__(self, items: list[Item]) -> None:
        super().__init__()
        self.items = items


@dataclass
class Waiter:
    cluster: Cluster
    remaining: Remaining
    sender: Sender
    snapshot: SnapshotUpdater
    gc: GarbageCollection
    teardowns: Teardowns
    progress: Progress
    timeout: float | None
    """Counted from the start of the deletion. With one, nothing else ends a wait."""
    has_waited: bool = False
    """Set whenever something did not go at once, so that others had time to create objects."""
    _pointed_at: set[str] = field(default_factory=set)

    async def until_gone(
        self,
        items: Sequence[Item],
        *,
        followed: Sequence[Item] = (),
        workloads_deleted_later: bool = False,
    ) -> None:
        """Also waits for what goes along with them. Raises `StillHeldError`.

        `followed` may go meanwhile, so they are saved again when they are edited. If workloads are
        deleted later, a dependent that they use is not waited for, since that would never end.
        """
        remaining, progress = self.remaining, self.progress
        progress.last_news, announced = time.monotonic(), ""
        while awaited := self._awaited(items, workloads_deleted_later):
            self.has_waited = True
            progress.waiting_for = f"waiting for {_described(awaited)}"
            for line in self.teardowns.news():
                progress.last_news = time.monotonic()
                progress.say(line)
            silence = time.monotonic() - progress.last_news
            if silence >= _SILENT_SECONDS and announced != progress.waiting_for:
                progress.say(announced := progress.waiting_for)
            progress.draw()
            await self._stop_if_held(awaited)
            began = time.monotonic()
            await remaining.update([*followed, *items, *self._due()])
            await self.snapshot.save(
                self.snapshot.edited(remaining.among(followed), during_steps=True)
            )
            await self._send_what_is_due(remaining.among(items))
            if self._awaited(items, workloads_deleted_later):
                await asyncio.sleep(max(_TICK_SECONDS, min(time.monotonic() - began, 1.0)))
        progress.waiting_for = ""

    def _due(self) -> list[Item]:
        current = self.remaining.among(item for item, _ in self.gc.due.values())
        return [item for item in current if not self.gc.has_new_owners(item)]

    def _awaited(self, items: Sequence[Item], workloads_deleted_later: bool) -> list[Item]:
        along = [
            i for i in self._due() if not (workloads_deleted_later and waits_for_its_users(i.meta))
        ]
        present = (*self.remaining.among(items), *along)
        return [item for item in present if item.meta.uid not in self.remaining.hidden]

    async def _send_what_is_due(self, items: list[Item]) -> None:
        """Repeats the DELETEs that were refused as in use, and stands in for a slow collector."""
        idle = [item for item in items if not names.is_ending(item.meta)]
        await self.sender.delete([i for i in idle if self.sender.result(i) == Result.IN_USE])
        await self.sender.delete_ownerless(self.gc.take_overdue(self._due()))
        # A cache may be older than our request, so only a live read shows that it was withdrawn.
        requested = [item for item in idle if self.sender.result(item) == Result.REQUESTED]
        await self.remaining.update(requested, live=True)
        for item in self.remaining.among(requested):
            if not names.is_ending(item.meta):
                message = f"the request has been withdrawn, so {item.ref} stays"
                raise HeldError(blocked(Reason.CALLED_OFF, message))

    async def _stop_if_held(self, awaited: list[Item]) -> None:
        now, held = time.monotonic(), []
        if self.timeout:
            if now - self.progress.began >= self.timeout:
                # What is known of them may be older than their DELETE.
                await self.remaining.update(awaited, live=True)
                held = self.remaining.among(awaited)
        elif blocked_subjects := self.teardowns.needing_a_person():
            held = [
                self.remaining.present[u] for u in blocked_subjects & self.remaining.present.keys()
            ]
        if not held and not self.timeout and now - self.progress.last_news >= _QUIET_SECONDS:
            unlike = {
                (item.resource, item.meta.finalizers): item
                for item in awaited
                if not self.gc.may_be_late(item)
            }
            asked = list(unlike.values())[:_EXPLAINED]
            explanations = await Explainer(GraphReader(self.cluster)).explain(asked)
            for item, explanation in zip(asked, explanations, strict=True):
                roots = explanation.roots()
                if any(outlook(each.cause) > Outlook.UNKNOWN for each in roots):
                    held.append(item)
                elif any(each.cause == CauseName.FINALIZER for each in roots):
                    self._point_at(item)
            self.progress.last_news = time.monotonic()
        if held:
            raise StillHeldError(held)

    def _point_at(self, item: Item) -> None:
        """An operator may be slow or out of sight, so this wait has no end. Says so, once."""
        if item.meta.uid not in self._pointed_at:
            self._pointed_at.add(item.meta.uid)
            why = command("teardown why", item.resource, item.meta.key)
            self.progress.say(
                f"{item.ref} waits for a finalizer, and so does this command until you press "
                f"Ctrl-C. To see whose it is, run {why}."
            )


def _described(awaited: Sequence[Item]) -> str:
    if awaited[1:]:
        return f"{listing([item.ref for item in awaited[:_EXPLAINED]], len(awaited))} to go"
    holder = Target.of(awaited[0].resource, awaited[0].meta).holder()
    return f"{awaited[0].ref} to go" + (f" ({holder})" if holder else "")
