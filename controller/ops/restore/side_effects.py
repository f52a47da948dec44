"""Finds in the server's history what else went while an unknown finalizer was at work.

The server does not say who deleted an object, so somebody may have meant to. That is why each such
deletion gets a file of its own, and undoing the command brings none of them back.
"""

import shlex
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass

from controller.engine.history import exact_lists
from controller.engine.history.grouping import PastDeletion, separate_deletions
from controller.engine.history.reader import History, read_history, time_of
from controller.engine.snapshots import collect
from controller.engine.snapshots.format import SnapshotError, parse_object
from controller.kube import clock
from controller.kube.client import Query
from controller.kube.cluster import Cluster
from controller.kube.errors import ForbiddenError, KubeError
from controller.kube.item import Item
from controller.ops.restore.recent import RecentDeletions, by_cause
from controller.ops.restore.sources import Sources
from controller.ops.snapshots import Saver
from controller.ops.snapshots.saver import SecretValues
from controller.policy.known_finalizers import known_finalizers
from controller.policy.outcome import listing

Report = Callable[[str], None]
_LINES = 20
"""How many deletions get a line of their own."""
# A DELETE is stamped before it is stored, and Leases are renewed only every few seconds.
_MARGIN_SECONDS = 60.0


@dataclass
class SideEffects:
    cluster: Cluster
    holders: Sequence[Item]
    """The objects of the plan that have an unknown finalizer."""
    saver: Saver
    """The command's own, whose settings apply to these files too."""
    _since: int | None = None

    async def note_start(self) -> None:
        """Call it before the first DELETE."""
        query = Query(self.holders[0].resource, self.holders[0].meta.namespace)
        with suppress(KubeError):
            self._since = await exact_lists.latest_version(self.cluster.client, query)

    async def save_and_report(self, known: Collection[str], report: Report) -> None:
        """`known` are the UIDs of what the command has accounted for. A failure is reported."""
        try:
            await self._look(known, report)
        except (KubeError, SnapshotError) as error:
            report(f"Warning: cannot look for what else a finalizer has deleted: {error}.")

    async def _look(self, known: Collection[str], report: Report) -> None:
        history = await self._read()
        # An earlier run, or somebody else, may have begun the deletion.
        seen = [each for item in self.holders if (each := history.deleted.get(item.meta.uid))]
        starts = [each.intact_at for each in seen]
        if not (since := min(filter(None, [*starts, self._since]), default=0)):
            raise SnapshotError("the server's history does not say when the deletion began")
        # The history may begin with an update of an object that was terminating long before.
        began = min((each.deleted_at or 0 for each in seen), default=0) - _MARGIN_SECONDS
        others = (each for uid, each in history.deleted.items() if uid not in known)
        deletions = [
            each
            for each in separate_deletions(others, history.resources, known_finalizers())
            if each.root.intact_at >= since
            and not each.root.is_late
            and (each.root.deleted_at or began) >= began
        ]
        if deletions:
            report(
                "These also went while a finalizer was at work, and are not in this command's "
                "snapshot. The server does not say who deleted them."
            )
            await self._save(history, deletions[::-1], report)
        causes = {str(kind): gap.cause for kind, gap in history.gaps.items() if gap.hides(since)}
        causes |= dict.fromkeys(history.silent_groups, "their API server is not answering")
        if causes:
            unseen = "; ".join(by_cause(causes))
            report(f"Note: The command cannot see whether a finalizer has also deleted {unseen}.")

    async def _read(self) -> History:
        """Of a kind that the user may not list everywhere, the holders' namespaces are read."""
        after = await self._version_before_any_began()
        history = await read_history(self.cluster, opens=lambda _: False, after=after)
        if any(isinstance(gap.error, ForbiddenError) for gap in history.gaps.values()):
            for namespace in sorted({item.meta.namespace for item in self.holders} - {""}):
                narrower = await read_history(self.cluster, namespace, lambda _: False, after=after)
                history.deleted = narrower.deleted | history.deleted
        return history

    async def _version_before_any_began(self) -> int:
        """Earlier deletions do not matter, and finding them can take thousands of lists."""
        version, step = self._since or 0, 64
        times = (clock.deletion_began(item.meta) for item in self.holders)
        if began := min(filter(None, times), default=None):
            while version > 0 and (moment := await time_of(self.cluster.client, version)):
                if moment < began - _MARGIN_SECONDS:
                    return version
                version, step = version - step, step * 2
            return 0
        return version

    async def _save(self, history: History, deletions: list[PastDeletion], report: Report) -> None:
        if self.saver.secrets == SecretValues.LEFT_OUT:
            for each in (each for deletion in deletions for each in deletion.objects):
                if collect.holds_secret_values(saved := each.saved):
                    raw = collect.without_values(saved.api_version, saved.ref.kind, saved.meta)
                    each.saved = parse_object(raw)
        recent = RecentDeletions(self.cluster, "", history, deletions)
        # Only the files matter, among which an earlier run may have saved the same deletion.
        sources = Sources(self.cluster.client, "kube-teardown")
        await sources.all()
        sources.notes.clear()
        for number, deletion in enumerate(deletions):
            copies = (await recent.save(deletion, sources)).copies if self.saver.enabled else []
            if number < _LINES:
                undo = (f"; `teardown restore -f {shlex.quote(str(p))}` undoes it" for p in copies)
                report(f"  {deletion.title}{''.join(undo)}")
        if rest := [each.title for each in deletions[_LINES:]]:
            report(f"  {listing(rest)}; `teardown restore` lists them")
        for note in sources.notes:
            report(f"Warning: {note}")
