"""The loop of `teardown fix`: explain the wait, apply the mildest remedy, and explain it again.

Nothing is changed that was not shown first, and each object is saved before its first change.
A change that reaches other objects too is taken back at the end, or by the next run.
"""

import asyncio
import math
import time
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

from controller.engine.reader import GraphReader
from controller.kube.cluster import Cluster
from controller.kube.concurrency import concurrently
from controller.kube.errors import ApiError, KubeError, NoSuchObjectError
from controller.kube.item import Item
from controller.kube.objects import Key, Resource
from controller.kube.retry import Backoff
from controller.ops.delete.volumes import retain
from controller.ops.fix.choices import Choices
from controller.ops.fix.consequences import Consequences, consequences_of
from controller.ops.fix.writes import perform
from controller.ops.plan.output import Harm
from controller.ops.snapshots import Saver
from controller.ops.why.bypasses import Bypass, annotated, bypasses_left
from controller.ops.why.explainer import Explainer
from controller.ops.why.explanation import CauseName, Explanation
from controller.ops.why.remedies import Attempt, Impact, PatchObject, Remedy
from controller.ops.why.waits import Outlook, outlook
from controller.policy.outcome import EXPECTED

# A chain with more objects than this is repaired in several rounds.
_FOLLOWED = 1000
# How long controllers get to react to one remedy before a more destructive one is used.
_SETTLE_SECONDS = 5.0
# With no time limit, this is how long a remedy gets to take effect before `fix` gives up.
_EFFECT_SECONDS = 60.0
_SECOND_LOOK_SECONDS = 1.0
_BETWEEN_LOOKS = Backoff(0.25, 3.0)
_LOOKS_IN_SILENCE = 4  # About two seconds.
_OUTLASTS_OTHER_REMEDIES = (CauseName.FINALIZER, CauseName.POLICY_MISSING)


class Dialogue(Protocol):
    may_ask: bool
    """Whether there is a person to decide about a disruptive remedy."""

    def confirm(self, remedies: Sequence[Remedy], harms: Sequence[Harm]) -> None:
        """Shows routine remedies, and raises unless they and their harms are wanted."""

    def decide(self, remedies: Sequence[Remedy], harms: Sequence[Harm]) -> bool:
        """Shows disruptive remedies, and returns whether they are wanted."""

    def report(self, remedy: Remedy, error: Exception | None) -> None: ...

    def say(self, text: str) -> None: ...

    def waiting(self) -> None:
        """Says why the command has not ended yet."""


@dataclass
class Repair:
    cluster: Cluster
    resource: Resource
    key: Key
    finalizers: Collection[str]
    """Those that the user has named, and so allows to be dropped."""
    saver: Saver
    keep_volumes: bool = False
    snapshot: Path | None = None
    notes: list[str] = field(default_factory=list)
    """What the latest look could not read."""
    failed: dict[Attempt, Exception] = field(default_factory=dict)
    """They are tried again once another remedy has succeeded."""
    to_take_back: list[PatchObject] = field(default_factory=list)
    _stuck: Item | None = None
    _accepted: set[tuple[str, str]] = field(default_factory=set)
    """The harms that were shown and accepted, each with the UID of its object."""
    _spent: set[Attempt] = field(default_factory=set)
    _saved: set[str] = field(default_factory=set)
    _last_change: tuple[float, Impact] | None = None

    async def look(self) -> Explanation | None:
        """None once the object is gone. A successor of the same name is not the object."""
        cluster = self.cluster
        await cluster.discovery.refresh()
        if not cluster.discovery.lookup(self.resource.group_kind):
            return None
        explainer = Explainer(GraphReader(cluster), bulk=True)
        explanation = await explainer.explain_named(self.resource.ref(*self.key), _FOLLOWED)
        self.notes = explainer.notes()
        # If the kind cannot be read, the explanation says why.
        with suppress(KubeError):
            meta = await cluster.client.get_meta(self.resource, *self.key)
            if not meta or (self._stuck and meta.uid != self._stuck.meta.uid):
                return None
            self._stuck = Item(self.resource, meta)
        return explanation

    def choices(self, explanation: Explanation) -> Choices:
        return Choices.of(explanation, self.finalizers, self._spent | self.failed.keys())

    async def run(
        self, explanation: Explanation | None, dialogue: Dialogue, timeout: float | None
    ) -> Explanation | None:
        """Returns the last explanation, or None if the object is gone.

        `timeout` is how long to wait, after the last change, for what may end by itself. With
        None there is no limit, and the wait ends when only a person can end it.
        """
        approved: set[tuple[str, str]] = set()
        suspected: set[str] = set()
        began, looks = time.monotonic(), 0
        settle = min(_SETTLE_SECONDS, timeout or math.inf)
        while explanation and not is_unobstructed(explanation):
            choices = self.choices(explanation)
            batch = choices.first(may_ask=dialogue.may_ask)
            changed_at, last_impact = self._last_change or (began, Impact.DROPS_FINALIZER)
            waited = time.monotonic() - changed_at
            is_settling = self._last_change is not None and waited < settle
            impact = batch[0].impact if batch else Impact.HARMLESS
            escalates = impact > last_impact or impact == Impact.DISRUPTIVE
            if batch and not (is_settling and escalates):
                if all(remedy.key in approved for remedy in batch):
                    if not await self._apply(batch, dialogue):
                        approved -= {remedy.key for remedy in batch}
                        approved |= await self._ask(batch, dialogue)
                    looks = 0
                else:
                    # An answer may take a while, so another look comes before any change.
                    shown = batch if impact == Impact.DISRUPTIVE else choices.routine
                    approved |= await self._ask(
                        [r for r in shown if r.key not in approved], dialogue
                    )
            elif is_settling or self._is_worth_waiting(explanation, waited, timeout):
                if (looks := looks + 1) == _LOOKS_IN_SILENCE:
                    dialogue.waiting()
                await asyncio.sleep(_BETWEEN_LOOKS.pause(looks))
            elif (causes := {root.cause for root in explanation.roots()}) - suspected:
                # One look may catch a moment between two controllers.
                suspected |= causes
                await asyncio.sleep(min(_SECOND_LOOK_SECONDS, settle))
            else:
                break
            explanation = await self.look()
        return explanation

    async def find_bypasses(self) -> list[Bypass]:
        """Takes over those of an earlier run for this object, and returns all others."""
        left = await GraphReader(self.cluster).ask(bypasses_left)
        own = str(self.resource), self.key
        self.to_take_back += (each.undo for each in left if each.made_for == own)
        return [each for each in left if each.made_for != own]

    async def take_back(self, dialogue: Dialogue) -> None:
        """Those that fail stay in `to_take_back`."""
        for undo in self.to_take_back[::-1]:
            try:
                await perform(self.cluster, undo)
            except NoSuchObjectError:
                self.to_take_back.remove(undo)
            except EXPECTED as error:
                dialogue.report(undo, error)
            else:
                self.to_take_back.remove(undo)
                dialogue.report(undo, None)

    async def consequences(self, remedies: Sequence[Remedy]) -> Consequences:
        ref = self.resource.ref(*self.key)
        return await consequences_of(
            self.cluster, remedies, ref, self._stuck, keep_volumes=self.keep_volumes
        )

    async def _ask(self, asked: Sequence[Remedy], dialogue: Dialogue) -> set[tuple[str, str]]:
        harms = (await self.consequences(asked)).harms
        if asked[0].impact != Impact.DISRUPTIVE:
            dialogue.confirm(asked, harms)
        elif not dialogue.decide(asked, harms):
            self._spent.update(remedy.attempt for remedy in asked)
            return set()
        self._accepted.update(map(_identity, harms))
        return {remedy.key for remedy in asked}

    def _is_worth_waiting(
        self, explanation: Explanation, waited: float, timeout: float | None
    ) -> bool:
        if timeout and waited >= timeout:
            return False
        causes = [root.cause for root in explanation.roots()]
        if self._last_change and waited < (timeout or _EFFECT_SECONDS):
            return not any(cause in _OUTLASTS_OTHER_REMEDIES for cause in causes)
        return all(outlook(cause) <= Outlook.ENDS_BY_ITSELF for cause in causes)

    async def _apply(self, batch: Sequence[Remedy], dialogue: Dialogue) -> bool:
        """Returns false, having changed nothing, if a harm has appeared since the question."""
        harms, dependents, data_at_risk = await self.consequences(batch)
        if not self._accepted.issuperset(map(_identity, harms)):
            return False
        targets = {item.meta.uid: item for item in (*(r.target for r in batch), *dependents)}
        unsaved = [target for uid, target in targets.items() if uid and uid not in self._saved]
        title = f"the repair of {self.resource.ref(*self.key)}"
        self.snapshot = await self.saver.save(self.cluster.client, title, unsaved) or self.snapshot
        self._saved.update(targets)
        if self.keep_volumes:
            await retain(self.cluster.client, data_at_risk, dialogue.say)
        failed: dict[Attempt, Exception] = {}

        async def apply(remedy: Remedy) -> None:
            undo = None
            if isinstance(remedy, PatchObject):
                remedy = annotated(remedy, self.resource, self.key)
                undo = remedy.undo
            # It is noted first, since a write whose answer is lost may still have been made.
            if undo:
                self.to_take_back.append(undo)
            try:
                await perform(self.cluster, remedy)
            except EXPECTED as error:
                if undo and isinstance(error, ApiError) and error.status < 500:
                    self.to_take_back.remove(undo)
                failed[remedy.attempt] = error
            else:
                self._spent.add(remedy.attempt)
            dialogue.report(remedy, failed.get(remedy.attempt))

        await concurrently(apply, batch)
        if len(failed) < len(batch):
            self._last_change, self.failed = (time.monotonic(), batch[0].impact), {}
        self.failed |= failed
        return True


def _identity(harm: Harm) -> tuple[str, str]:
    return harm.harm, harm.object.uid


def is_unobstructed(explanation: Explanation) -> bool:
    """Whether the object is not being deleted, and nothing would stop a DELETE of it."""
    return explanation.cause == CauseName.NOT_DELETED and bool(explanation.next)
