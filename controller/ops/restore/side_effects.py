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
from controller.engine.history.reader import History, read_history
from controller.engine.snapshots import collect
from controller.engine.snapshots.format import SnapshotError, parse_object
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
        seen = (history.deleted.get(item.meta.uid) for item in self.holders)
        starts = [each.intact_at for each in seen if each]
        if not (since := min(filter(None, [*starts, self._since]), default=0)):
            raise SnapshotError("the server's history does not say when the deletion began")
        others = (each for uid, each in history.deleted.items() if uid not in known)
        deletions = [
            each
            for each in separate_deletions(others, history.resources, known_finalizers())
            if each.root.intact_at >= since and not each.root.is_late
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
        history = await read_history(self.cluster, opens=lambda _: False)
        if any(isinstance(gap.error, ForbiddenError) for gap in history.gaps.values()):
            for namespace in sorted({item.meta.namespace for item in self.holders} - {""}):
                narrower = await read_history(self.cluster, namespace, lambda _: False)
                history.deleted = narrower.deleted | history.deleted
        return history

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
