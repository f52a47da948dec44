"""Waits for objects to go and for hooks to finish, for as long as that can happen without a person.

One look may catch a moment between two controllers, so a wait ends only when two in a row agree.
"""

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
from controller.ops.delete.garbage_collection import (
    GarbageCollection,
    retained,
    waits_for_its_users,
)
from controller.ops.delete.progress import DeletionProgress
from controller.ops.delete.remaining import Remaining
from controller.ops.delete.sender import Sender
from controller.ops.delete.snapshot import SnapshotUpdater
from controller.ops.delete.teardowns import Teardowns
from controller.ops.phrases import command
from controller.ops.why.explainer import Explainer
from controller.ops.why.explanation import CauseName, Explanation
from controller.ops.why.waits import Outlook, outlook
from controller.policy.outcome import HeldError, blocked, listing

_TICK_SECONDS = 0.05
# After this long without news, the command says what it is waiting for.
_SILENT_SECONDS = 2.0
# Each time that this long passes with no news, it asks what `why` would.
_QUIET_SECONDS = 10.0
# The controller has judged a blocked teardown already, so the second look at its record comes soon.
_BLOCKED_SECONDS = 1.0
_WORTH_SAYING = (
    CauseName.CONDITION,
    CauseName.POD_CANNOT_START,
    CauseName.POD_NOT_STOPPING,
    CauseName.POD_PENDING,
)
_EXPLAINED = 5


class StillHeldError(Exception):
    """The deletion of these objects has been asked for, and has not ended."""

    def __init__(self, items: list[Item]) -> None:
        super().__init__()
        self.items = items


class HookCannotRunError(Exception):
    """The Pod of a hook will not run unless a person acts. The hook is left in place."""


@dataclass
class Waiter:
    cluster: Cluster
    remaining: Remaining
    sender: Sender
    snapshot: SnapshotUpdater
    gc: GarbageCollection
    teardowns: Teardowns
    progress: DeletionProgress
    timeout: float | None
    """Counted from the start of the deletion. With one, nothing else ends a wait."""
    has_waited: bool = False
    """Set whenever something did not go at once, so that others had time to create objects."""
    _said: set[str] = field(default_factory=set)
    _looked_at: float = 0.0
    _suspected: set[tuple[str, str]] = field(default_factory=set)
    """The UIDs and causes that needed a person at the last look."""
    _blocked_since: dict[str, float] = field(default_factory=dict)
    _checked_at: dict[str, str] = field(default_factory=dict)
    """By UID, the resourceVersion at which an object was last found not to be retained."""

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
            if silence >= _SILENT_SECONDS and await self._give_up_on_retained(awaited):
                continue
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

    async def look_at_hook(self, item: Item) -> None:
        """Call it often while a hook's Job or Pod is unfinished. Raises `HookCannotRunError`."""
        from controller.ops.helm.hooks import WAY_OUT
        from controller.ops.why import pods

        if self._is_time_to_look():
            explainer = Explainer(GraphReader(self.cluster))
            root = await explainer.ask(lambda facts: pods.running(facts, item))
            if self._needing_a_person([(item, root)]):
                raise HookCannotRunError(
                    f"the hook {root.message.rstrip('.')}. Next: {root.advice}; then run the "
                    f"command again, or {WAY_OUT}."
                )

    async def _give_up_on_retained(self, awaited: Sequence[Item]) -> bool:
        """Returns whether any that should go with its claim has since been set to Retain."""
        changed = [
            item
            for item in awaited
            if item.meta.uid in self.gc.due
            and not item.meta.terminating
            and self._checked_at.get(item.meta.uid) != item.meta.resource_version
        ]
        if not changed:
            return False
        self._checked_at |= {item.meta.uid: item.meta.resource_version for item in changed}
        found = await GraphReader(self.cluster).ask(lambda graph: retained(graph, changed))
        for item in found:
            self.gc.note_retained(item.meta.uid)
            self.progress.say(f"{item.ref} stays: it has been set to Retain since the plan.")
        return bool(found)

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
        else:
            since = self._blocked_since
            since = {uid: since.get(uid, now) for uid in self.teardowns.needing_a_person()}
            self._blocked_since = since
            lasting = {uid for uid in since if now - since[uid] >= _BLOCKED_SECONDS}
            held = [self.remaining.present[u] for u in lasting & self.remaining.present.keys()]
        if not held and self._is_time_to_look():
            unlike = {
                (item.resource, item.meta.finalizers): item
                for item in awaited
                if not self.gc.may_be_late(item)
            }
            asked = list(unlike.values())[:_EXPLAINED]
            explanations = await Explainer(GraphReader(self.cluster)).explain(asked)
            pairs = zip(asked, explanations, strict=True)
            held = self._needing_a_person([(i, root) for i, e in pairs for root in e.roots()])
        if held:
            raise StillHeldError(held)

    def _is_time_to_look(self) -> bool:
        if self.progress.last_news > self._looked_at:
            self._suspected.clear()
        return time.monotonic() - max(self.progress.last_news, self._looked_at) >= _QUIET_SECONDS

    def _needing_a_person(self, roots: Sequence[tuple[Item, Explanation]]) -> list[Item]:
        """Says what a look has found. Returns the objects about which the one before agrees."""
        for item, root in roots:
            if root.cause in _WORTH_SAYING and root.message not in self._said:
                self._said.add(root.message)
                self.progress.say(root.message)
            elif root.cause == CauseName.FINALIZER:
                self._point_at(item, root)
        suspected = {
            (item.meta.uid, root.cause): item
            for item, root in roots
            if outlook(root.cause) > Outlook.UNKNOWN and not self.timeout
        }
        agreed = {key[0]: item for key, item in suspected.items() if key in self._suspected}
        self._suspected, self._looked_at = set(suspected), time.monotonic()
        return list(agreed.values())

    def _point_at(self, item: Item, root: Explanation) -> None:
        """An operator may be slow or out of sight, so this wait has no end. Says so, once."""
        if item.meta.uid not in self._said:
            self._said.add(item.meta.uid)
            why = command("teardown why", item.resource, item.meta.key)
            end = "--timeout" if self.timeout else "you press Ctrl-C"
            self.progress.say(f"{root.about}: {root.message}")
            self.progress.say(
                f"{item.ref} waits for a finalizer, and so does this command until {end}. "
                f"To look into it, run {why}."
            )


def _described(awaited: Sequence[Item]) -> str:
    if awaited[1:]:
        return f"{listing([item.ref for item in awaited[:_EXPLAINED]], len(awaited))} to go"
    holder = Target.of(awaited[0].resource, awaited[0].meta).holder()
    return f"{awaited[0].ref} to go" + (f" ({holder})" if holder else "")
