"""Applies and restores one tracker's changes on one target.

It follows the protocol in `policy/changes/undo.py`: nothing is written to the target before the
plan for that write is saved, and the plan is removed only after it has been carried out.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from controller.api.record import Reason
from controller.api.tracker import TargetRef
from controller.engine.kinds import resolve
from controller.kube import decoding
from controller.kube.client import Client, path_of
from controller.kube.cluster import Cluster
from controller.kube.errors import ApiError, ConflictError, NoSuchObjectError
from controller.kube.objects import Json, Meta, Resource
from controller.kube.retry import retry_on_conflict
from controller.policy.changes import patching, undo
from controller.policy.changes.patching import PatchError
from controller.policy.changes.undo import UndoEntry
from controller.policy.outcome import HeldError, blocked, explain
from controller.policy.selection import KindRef
from controller.policy.tracker import WantedChange
from controller.reconcilers.tracker.state import Revision, log_change
from controller.reconcilers.tracker.undo_log import UndoLog

OnNotRestored = Callable[[str, Resource, Meta, Sequence[str]], None]
"""Called with a tracker's name, a target, and pointers to the fields that were not restored."""


class _Live(NamedTuple):
    """The target as the server has just returned it."""

    resource: Resource
    target: TargetRef
    document: Json


class TargetEditor:
    def __init__(
        self,
        home: Cluster,
        undo_log: UndoLog,
        name: str,
        revision: Revision,
        on_not_restored: OnNotRestored,
    ) -> None:
        self._home, self._undo_log, self._name, self._revision = home, undo_log, name, revision
        self._on_not_restored = on_not_restored
        self._refused: dict[str, HeldError] = {}
        """For each change that cannot be applied at present, by its digest, the reason."""

    async def run(self, wanted: Sequence[WantedChange]) -> bool:
        """Returns False if the target is missing. Raises if a change cannot be made or undone."""

        async def is_done(live: _Live) -> bool:
            try:
                return not await self._advance(*live, wanted)
            except NoSuchObjectError as error:
                # As after any conflict, the next read decides what becomes of the entries.
                raise ConflictError(409, "Conflict", str(error)) from None

        ref = self._undo_log.ref
        while live := await self._read(wanted):
            if await retry_on_conflict(ref, live, is_done, lambda _: self._read(wanted)):
                if self._refused:
                    raise next(iter(self._refused.values()))
                return True
        return False

    async def _read(self, wanted: Sequence[WantedChange]) -> _Live | None:
        """Reads the target, and drops our entries for any earlier object of the same name."""
        while target := self._undo_log.target or (wanted[0].target if wanted else None):
            kind = KindRef.of(target.api_version, target.kind)
            # Restoring compares before it writes, so it can follow a kind to its next version.
            is_exact = bool(wanted) and wanted[0].target == target
            resource = await resolve(self._home, kind, "target", exact=is_exact)
            document = resource and await self._client(self._name).get(resource, *target.ref.key)
            uid = document["metadata"]["uid"] if document else None
            if not (stale := [each for each in self._own() if each.uid != uid]):
                return _Live(resource, target, document) if resource and document else None
            await self._undo_log.replace(stale[0], None)
        return None

    def _own(self) -> list[UndoEntry]:
        return [each for each in self._undo_log.entries if each.tracker == self._name]

    def _client(self, tracker: str) -> Client:
        return self._home.client.as_user(self._undo_log.user(tracker))

    async def _advance(
        self, resource: Resource, target: TargetRef, document: Json, wanted: Sequence[WantedChange]
    ) -> bool:
        """Takes the next step of the protocol. Returns False if there is none left."""
        entries, own = self._undo_log.entries, self._own()
        if entry := undo.unfinished(document, entries):
            await self._finish(resource, document, entry)
            return True
        handled = {*self._refused, *(each.change for each in own)}
        if change := next((each for each in wanted if each.digest not in handled), None):
            try:
                await self._begin(resource, target, document, change)
            except (PatchError, ApiError) as error:
                self._refuse(change.digest, error)
            return True
        digests = {each.digest for each in wanted}
        if dropped := [each for each in own if each.change not in digests]:
            entry = max(dropped, key=lambda each: each.sequence)
            planned = undo.plan_restore(document, entries, entry)
            await self._dry_run(resource, document, planned)
            await self._undo_log.replace(entry, planned)
            self._refused.clear()  # The dropped change may have been why they were refused.
            return True
        return False

    async def _begin(
        self, resource: Resource, target: TargetRef, document: Json, change: WantedChange
    ) -> None:
        if resource.api_version != target.api_version:
            raise PatchError(
                f"other changes to this object were made in {target.api_version}, which is no "
                "longer served; remove them, and then add them again"
            )
        if change.target != target:
            raise PatchError(f"other changes to this object use {target.api_version}; use that too")
        entry = undo.plan_apply(document, self._undo_log.entries, self._name, change.change)
        entry = undo.as_stored(entry, await self._dry_run(resource, document, entry))
        await self._undo_log.begin(target, entry, self._revision)

    async def _dry_run(self, resource: Resource, document: Json, entry: UndoEntry) -> Json:
        """Returns what the server would store, so that a refusal comes before anything is saved."""
        changed = undo.carry_out(document, entry).document
        if not (patch := patching.difference(document, changed)):
            return document
        seen = document["metadata"]
        conditions = {"resourceVersion": seen["resourceVersion"]}
        raw = await self._client(entry.tracker).request(
            "PATCH",
            path_of(resource, *self._undo_log.ref.key),
            parameters={"dryRun": "All"},
            body={**patch, "metadata": {**patch.get("metadata", {}), **conditions}},
            content_type="application/merge-patch+json",
        )
        return decoding.document(raw)

    async def _finish(self, resource: Resource, document: Json, entry: UndoEntry) -> None:
        undo_log, meta = self._undo_log, decoding.meta_of(document)
        outcome = undo.carry_out(document, entry)
        if operations := patching.operations(document, outcome.document):
            same = {
                "op": "test",
                "path": "/metadata/resourceVersion",
                "value": meta.resource_version,
            }
            try:
                await self._client(entry.tracker).json_patch(resource, meta, [same, *operations])
            except ApiError as error:
                if not _is_refusal(error) or not undo.can_withdraw(
                    document, undo_log.entries, entry
                ):
                    raise
                await undo_log.replace(entry, undo.withdrawn(entry))
                if entry.tracker == self._name:
                    if undo.withdrawn(entry):
                        raise
                    self._refuse(entry.change, error)
                return
            detail = "restore" if entry.plan and entry.plan.restoring else "change"
            log_change(entry.tracker, "patched", undo_log.ref, meta.uid, detail)
        for heir in undo.heirs(entry, undo_log.entries):
            place = heir.tracker, heir.uid, heir.sequence
            (old,) = (e for e in undo_log.entries if (e.tracker, e.uid, e.sequence) == place)
            await undo_log.replace(old, heir)
        if outcome.left and not undo.finished(entry):
            self._on_not_restored(entry.tracker, resource, meta, outcome.left)
        await undo_log.replace(entry, undo.finished(entry))

    def _refuse(self, digest: str, error: PatchError | ApiError) -> None:
        if isinstance(error, PatchError):
            self._refused[digest] = HeldError(blocked(Reason.REJECTED, str(error), retry=True))
        elif _is_refusal(error):
            self._refused[digest] = HeldError(explain(error))
        else:
            raise error


def _is_refusal(error: ApiError) -> bool:
    """Whether the server has turned the request down, and would again."""
    return error.status in (400, 403, 413, 422)
