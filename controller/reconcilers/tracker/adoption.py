"""A tracker's `adopt`: maintains its ownerReferences, and finally deletes what only it owns.

A place is a kind and a namespace. It is recorded in `status.kinds` before anything is adopted
there, and removed only after a live read finds nothing adopted. A terminating tracker adopts
nothing, and is ready for release only after a live read.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import partial

import structlog

from controller.api.record import Reason
from controller.api.tracker import Place, TrackerStatus
from controller.engine.actions.base import ActionPlan
from controller.engine.actions.recreation import Recreation
from controller.engine.selecting.kept_dependents import spared_by_tracker
from controller.engine.target import Target
from controller.graph.kinds import METRICS_GROUPS
from controller.kube.cluster import Cluster
from controller.kube.item import Item
from controller.kube.objects import Json
from controller.policy import ownership
from controller.policy.faults import ExpressionError
from controller.policy.outcome import Outcome, blocked, explain, waiting
from controller.policy.tracker import Tracker
from controller.reconcilers.tracker.canary import Canary
from controller.reconcilers.tracker.candidates import CandidateFinder, Candidates
from controller.reconcilers.tracker.decisions import Decider, TrackerDecision
from controller.reconcilers.tracker.references import find_references
from controller.reconcilers.tracker.state import READY, Revision, TrackerState, body_of
from controller.reconcilers.tracker.writer import OwnerWriter

log = structlog.get_logger()


@dataclass
class _Plan:
    due: list[Target] = field(default_factory=list)
    """The objects to patch or delete now."""
    deleting: list[Target] = field(default_factory=list)
    """Those of `due` that are to be deleted."""
    awaited: list[Target] = field(default_factory=list)
    """The objects that must be gone before the tracker goes."""
    paused: list[tuple[float, str]] = field(default_factory=list)
    """For each patch that was reverted: the seconds until it is repeated, and what it does."""
    faults: list[Outcome] = field(default_factory=list)
    kept: int = 0


class Adoption:
    def __init__(self, home: Cluster, state: TrackerState, canary: Canary) -> None:
        self.owned, self.has_unserved_kinds, self.searched_every_kind = 0, False, False
        self._home, self._state, self.canary = home, state, canary
        self._finder, self._writer = CandidateFinder(home), OwnerWriter(state)
        self._recreation = Recreation("stop whatever creates them")
        self._places = set(body_of(state.meta).status.kinds)
        self._prepared: Revision | None = None
        self._search_is_outdated = False
        """Whether something has been deleted since the search of all kinds, or an API was down."""

    async def reconcile(
        self, tracker: Tracker, revision: Revision, wake: Callable[..., None]
    ) -> Outcome:
        state, deleter, live = self._state, self._writer.deleter, False
        deleter.expire_requests()
        account = self._home.as_user(tracker.user)
        self._writer.forget_old_writes()
        if self._prepared != revision:
            await self._prepare(account, revision)
        while True:
            recorded = sorted(self._places, key=str)
            candidates = await self._finder.find(tracker, revision, recorded, wake, live=live)
            self.has_unserved_kinds = bool(candidates.unserved)
            await self._record_places(revision, self._places | candidates.places)
            decider = Decider(self._home.client, state, revision, self._finder, candidates, deleter)
            plan = await self._plan(decider, candidates)
            if plan.deleting and (holders := await self._holders(account, decider, candidates)):
                decider.spare(holders)
                plan = await self._plan(decider, candidates)
            describe = partial(ActionPlan([plan.awaited]).describe, note=deleter.note)
            self._search_is_outdated = self._search_is_outdated or bool(plan.awaited)
            if plan.due:
                if plan.deleting and (
                    pause := self._recreation.before_deleting(plan.deleting, [plan.awaited])
                ):
                    return describe(pause)
                if failure := await self._writer.apply(account, revision, decider, plan.due):
                    return describe(failure)
                live = False
            elif obstacle := _obstacle(candidates, plan):
                return describe(deleter.schedule_resend(obstacle, plan.awaited))
            elif not live and (revision.terminating or self._places != candidates.places):
                live = True
            elif not revision.terminating:
                await self._record_places(revision, candidates.places)
                return READY.but(message=_notes(candidates, plan))
            elif pause := self._recreation.settling():
                return pause
            elif self._search_is_outdated and await self._search_all_kinds(account, revision):
                continue
            elif self._search_is_outdated and not state.orphaning:
                # An API is down, and this raises with its name. It comes last, since the tracker
                # may itself have owned that APIService.
                account.discovery.require_complete(except_for=METRICS_GROUPS)
            else:
                return READY

    def close(self) -> None:
        self._finder.close()

    async def _plan(self, decider: Decider, candidates: Candidates) -> _Plan:
        plan, uid = _Plan(), self._state.meta.uid
        self.owned = sum(ownership.is_owned(each.meta, uid) for each in candidates.objects.values())
        for target in candidates.objects.values():
            try:
                decision = await decider.decide(target)
                plan.kept += decider.keeps(target) and not decision and await self._selects(target)
            except ExpressionError as error:
                plan.faults.append(explain(error))
                continue
            if decision in (TrackerDecision.DELETE, TrackerDecision.WAIT):
                plan.awaited.append(target)
            if decision and decision != TrackerDecision.WAIT:
                if pause := self._writer.pause(target, decision):
                    plan.paused.append((pause, f"{decision.value} {target.ref}"))
                else:
                    plan.due.append(target)
                    if decision == TrackerDecision.DELETE:
                        plan.deleting.append(target)
        return plan

    async def _holders(
        self, account: Cluster, decider: Decider, candidates: Candidates
    ) -> list[str]:
        """The UIDs of the owned objects that would take along a kept one of any other kind."""
        name, uid = self._state.meta.name, self._state.meta.uid
        owned = [
            Item(each.resource, each.meta)
            for each in candidates.objects.values()
            if ownership.is_owned(each.meta, uid)
            and not (each.meta.terminating or decider.keeps(each))
        ]
        reasons = await spared_by_tracker(account, self._state.meta, owned)
        for item in owned:
            if reason := reasons.get(item.meta.uid):
                log.info("object kept", object=str(item.ref), tracker=name, detail=reason)
        return list(reasons)

    async def _selects(self, target: Target) -> bool:
        try:
            return await self._finder.selects(target)
        except ExpressionError:
            return False  # The object is kept in any case.

    async def _prepare(self, account: Cluster, revision: Revision) -> None:
        """Runs once for each revision, before any object is read."""
        if not revision.terminating:
            await self.canary.attach(revision)
        else:
            self._state.orphaning = await self.canary.is_orphaned() or self._state.orphaning
            await self._search_all_kinds(account, revision)
        self._prepared = revision

    async def _search_all_kinds(self, account: Cluster, revision: Revision) -> bool:
        """Returns whether there are references to the tracker in a place not yet recorded."""
        await account.discovery.refresh()
        is_complete = account.discovery.is_complete(except_for=METRICS_GROUPS)
        found, self.searched_every_kind = await find_references(account, revision.uid, self._places)
        await self._record_places(revision, self._places.union(found))
        self._search_is_outdated = not is_complete
        return bool(found)

    async def _record_places(self, revision: Revision, places: Iterable[Place]) -> None:
        wanted = sorted(places, key=str)

        def fields(status: TrackerStatus) -> Json:
            return {} if status.kinds == wanted else {"kinds": wanted or None}

        if set(wanted) != self._places:
            # If the reply is lost, a place that may have been removed must be recorded again.
            self._places.intersection_update(wanted)
            await self._state.update_status(revision, fields)
            self._places = set(wanted)


def _obstacle(candidates: Candidates, plan: _Plan) -> Outcome | None:
    if problems := candidates.problems + plan.faults:
        problem = min(problems, key=lambda each: (not each.retry, each.message))
        return problem.but(again_in=min(plan.paused)[0]) if plan.paused else problem
    if plan.paused:
        seconds, what = min(plan.paused)
        message = f"The tracker has to {what} again and again: something keeps reverting that"
        return blocked(Reason.CONTENDED, message, again_in=seconds)
    if plan.awaited:
        return waiting(f"waiting for {ActionPlan([plan.awaited]).names()} to go")
    return None


def _notes(candidates: Candidates, plan: _Plan) -> str:
    unserved = ", ".join(sorted(map(str, candidates.unserved)))
    notes = (
        plan.kept and f"{plan.kept:,} kept, and so not adopted",
        unserved and f"not served, so taken as empty: {unserved}",
    )
    return "; ".join(each for each in notes if isinstance(each, str) and each)
