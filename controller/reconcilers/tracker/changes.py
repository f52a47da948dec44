"""A tracker's `changes`: applies new ones, restores dropped ones, and reports overwritten ones.

Targets are watched, so a tracker with nothing to do sends no request.
"""

from collections.abc import Callable, Sequence

from controller.engine.kinds import resolve
from controller.kube.client import Query
from controller.kube.cluster import Cluster
from controller.kube.concurrency import concurrently
from controller.kube.errors import NotFoundError
from controller.kube.informer import View
from controller.kube.objects import Json, Meta, ObjectRef, Resource
from controller.policy.changes import undo
from controller.policy.expressions.fields import Projection, visible
from controller.policy.faults import PolicyError
from controller.policy.outcome import EXPECTED, Outcome, explain, listing
from controller.policy.tracker import Tracker, WantedChange
from controller.reconcilers.tracker.editor import OnNotRestored, TargetEditor
from controller.reconcilers.tracker.state import READY, Revision, TrackerChangedError, TrackerState
from controller.reconcilers.tracker.undo_log import UndoLogs, by_target, entries_of

TARGET_MISSING = "TargetMissing"
_WHOLE = Projection(frozenset({()}))


class Changes:
    def __init__(
        self,
        home: Cluster,
        state: TrackerState,
        trackers: View,
        undo_logs: UndoLogs,
        on_not_restored: OnNotRestored,
    ) -> None:
        self.has_unserved_kinds = False
        self._home, self._state, self._trackers = home, state, trackers
        self._undo_logs, self._on_not_restored = undo_logs, on_not_restored
        self._views: dict[ObjectRef, tuple[tuple[str, Resource], View]] = {}

    async def reconcile(
        self, tracker: Tracker, revision: Revision, wake: Callable[..., None]
    ) -> Outcome:
        seen = await self._state.confirm(revision) if revision.terminating else self._state.meta
        wanted: dict[ObjectRef, list[WantedChange]] = {ref: [] for ref in by_target(seen)}
        for change in () if revision.terminating else tracker.changes:
            wanted.setdefault(change.target.ref, []).append(change)
        for ref in [ref for ref in self._views if not wanted.get(ref)]:
            self._views.pop(ref)[1].close()
        self.has_unserved_kinds = False

        async def reconcile_one(ref: ObjectRef) -> Outcome:
            try:
                return await self._reconcile_target(tracker, revision, ref, wanted[ref], wake)
            except TrackerChangedError:
                raise
            except EXPECTED as error:
                if isinstance(error, NotFoundError):
                    await self._home.discovery.refresh()
                outcome, verb = explain(error), "change" if wanted[ref] else "restore"
                return outcome.but(message=f"cannot {verb} {ref}: {outcome.message}")

        outcomes = await concurrently(reconcile_one, sorted(wanted))
        if problems := [each for each in outcomes if each.reason != READY.reason]:
            return min(problems, key=lambda each: not each.retry)
        return READY.but(message="; ".join(each.message for each in outcomes if each.message))

    def close(self) -> None:
        while self._views:
            self._views.popitem()[1][1].close()

    async def _reconcile_target(
        self,
        tracker: Tracker,
        revision: Revision,
        ref: ObjectRef,
        wanted: Sequence[WantedChange],
        wake: Callable[..., None],
    ) -> Outcome:
        own = entries_of(self._state.meta, ref)
        if wanted:
            document = await self._cached(tracker, wanted, wake)
            if not document and not own:
                return _missing(ref)
            applied = {(each.uid, each.change) for each in own if not each.plan}
            if document and len(applied) == len(own):
                uid = document["metadata"]["uid"]
                if applied == {(uid, each.digest) for each in wanted}:
                    return READY.but(message=self._overridden(ref, document, own))
        async with self._undo_logs.open(ref, tracker.name, revision) as undo_log:
            editor = TargetEditor(
                self._home, undo_log, tracker.name, revision, self._on_not_restored
            )
            exists = await editor.run(wanted)
        return READY if exists or not wanted else _missing(ref)

    async def _cached(
        self, tracker: Tracker, wanted: Sequence[WantedChange], wake: Callable[..., None]
    ) -> Json | None:
        change, ref = wanted[0], wanted[0].target.ref
        field = f"{change.field}.target"
        resource = await resolve(self._home, change.kind, field, exact=True)
        if ref in self._views and self._views[ref][0] != (tracker.user, resource):
            self._views.pop(ref)[1].close()
        if not resource:
            self.has_unserved_kinds = True
            return None
        if resource.namespaced != bool(ref.namespace):
            scope = "namespaced, so give one" if resource.namespaced else "cluster-scoped"
            raise PolicyError(f"{field}.namespace", f"{resource.kind} is {scope}")
        if ref not in self._views:
            query = Query(resource, ref.namespace, name=ref.name)
            view = self._home.as_user(tracker.user).view(query, _WHOLE, wake)
            view.subscribe(wake)
            self._views[ref] = (tracker.user, resource), view
        view = self._views[ref][1]
        await view.ready()
        meta: Meta | None = view.store.get(ref.key)
        return visible(resource, meta, meta.extract(_WHOLE)) if meta else None

    def _overridden(self, ref: ObjectRef, document: Json, own: Sequence[undo.UndoEntry]) -> str:
        others = self._trackers.store.find(by_target, ref)
        entries = [entry for each in others for entry in entries_of(each, ref)]
        if undo.unfinished(document, entries):
            return ""
        paths = sorted({path for each in own for path in undo.overridden(document, entries, each)})
        return f"someone else has changed {listing(paths)} of {ref}" if paths else ""


def _missing(ref: ObjectRef) -> Outcome:
    return Outcome(
        "waiting", TARGET_MISSING, f"{ref} does not exist; the change is made once it does"
    )
