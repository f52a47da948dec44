"""Carries out a tracker's decisions. Each write is conditional on the state that was judged."""

import time
from collections.abc import Sequence

from controller.engine.batch import first_failure, write_each
from controller.engine.change_log import Change
from controller.engine.deleter import Deleter, Result
from controller.engine.target import Target
from controller.kube.cluster import Cluster
from controller.kube.objects import Json
from controller.kube.retry import retry_on_conflict
from controller.policy import ownership
from controller.policy.outcome import Outcome
from controller.reconcilers.tracker.decisions import Decider, TrackerDecision
from controller.reconcilers.tracker.state import Revision, TrackerState, log_change

# The least time between two equal patches of one object, so that a fight over it stays slow.
_REPEAT_SECONDS = 2.0
# A few objects that admission refuses must not keep the rest of their kind from being adopted.
_FAILURES_PER_KIND = 20


class OwnerWriter:
    def __init__(self, state: TrackerState) -> None:
        self.deleter = Deleter(failures_per_kind=_FAILURES_PER_KIND)
        self._state = state
        self._patched_at: dict[tuple[str, TrackerDecision], float] = {}

    def forget_old_writes(self) -> None:
        horizon = time.monotonic() - _REPEAT_SECONDS
        self._patched_at = {key: at for key, at in self._patched_at.items() if at > horizon}

    def pause(self, target: Target, decision: TrackerDecision) -> float:
        """The seconds to wait because the same patch has just been made, and been reverted."""
        at = self._patched_at.get((target.meta.uid, decision))
        return max(at + _REPEAT_SECONDS - time.monotonic(), 0) if at else 0

    async def apply(
        self, cluster: Cluster, revision: Revision, decider: Decider, due: Sequence[Target]
    ) -> Outcome | None:
        """Returns the first failure, if there is any."""
        # Read the tracker after its objects. If a reference is missing because the garbage
        # collector has orphaned the object, this read shows that the tracker is terminating.
        await self._state.confirm(revision)
        deleting: list[Target] = []

        async def decide(target: Target) -> TrackerDecision | None:
            decision = await decider.decide(target)
            self._state.check(revision)
            return decision

        async def attempt(target: Target) -> None:
            decision = await decide(target)
            if decision == TrackerDecision.DELETE:
                deleting.append(target)
            elif decision and decision != TrackerDecision.WAIT:
                await target.patch(cluster, self._patch_for(target, decision))
                self._patched_at[target.meta.uid, decision] = time.monotonic()
                self._log(target, "patched", decision.name.lower())

        async def reread(target: Target) -> Target | None:
            fresh = await target.reread(cluster)
            if fresh and not revision.terminating:
                await self._state.confirm(revision)
            return fresh

        async def still_wanted(_: Target, current: Target) -> bool:
            return await decide(current) == TrackerDecision.DELETE

        not_patched = await write_each(
            lambda t: retry_on_conflict(t.ref, t, attempt, reread), due, _FAILURES_PER_KIND
        )
        not_deleted = await self.deleter.delete(
            cluster, deleting, still_wanted=still_wanted, on_change=self._log_deletion
        )
        return first_failure("update", not_patched) or first_failure("delete", not_deleted)

    def _patch_for(self, target: Target, decision: TrackerDecision) -> Json:
        tracker = self._state.meta
        if decision == TrackerDecision.ADOPT:
            return ownership.adopting(target.meta, tracker)
        if decision == TrackerDecision.DISOWN:
            return ownership.disowning(target.meta, tracker.uid)
        return ownership.unmarking(tracker.uid)

    def _log_deletion(self, target: Target, result: Result) -> None:
        self._log(target, result.change, result.value)

    def _log(self, target: Target, change: Change, detail: str) -> None:
        log_change(self._state.meta.name, change, target.ref, target.meta.uid, detail)
