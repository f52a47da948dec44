"""Makes snapshots of the deletions in the server's history, and saves them before that runs out."""

import tempfile
import time
from collections import defaultdict
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import msgspec

from controller.engine.history.grouping import PastDeletion, is_routine, separate_deletions
from controller.engine.history.reader import EVERY_KIND, WITHOUT_CRD, History, read_history, time_of
from controller.engine.history.timeline import DeletedObject
from controller.engine.snapshots.collect import holds_secret_values
from controller.engine.snapshots.format import Header, SnapshotError, names_of
from controller.graph.relations import containment
from controller.kube import clock
from controller.kube.access import Permission, denied
from controller.kube.cluster import Cluster
from controller.kube.concurrency import concurrently
from controller.kube.errors import ForbiddenError
from controller.kube.objects import NAMESPACE, VOLUME
from controller.kube.resources import SECRETS
from controller.ops.phrases import age, command_line
from controller.ops.restore.planner import find_live
from controller.ops.restore.sources import Snapshot, Source, Sources
from controller.ops.snapshots import files, merging
from controller.ops.snapshots.encryption import SnapshotKey
from controller.policy.known_finalizers import known_finalizers
from controller.policy.outcome import listing

WHAT_WOULD_HAVE_HELPED = (
    "The controller's trash (`teardown manifests --trash 72h`), `teardown delete`, or a policy "
    "with `snapshot` keeps a copy that outlasts the history."
)
HOW_SOON = "within 5 minutes of the deletion, which is as long as the history is sure to last"
_DATED = 30
"""How many deletions get a time, if they have none. Each takes a request."""


@dataclass
class RecentDeletions:
    cluster: Cluster
    namespace: str
    """Empty for all of them."""
    history: History
    deletions: list[PastDeletion]
    """The latest first."""
    absent: list[PastDeletion] = field(default_factory=list)
    """Those that are not back. `find_absent` fills it."""
    _key: SnapshotKey = field(default_factory=SnapshotKey)

    @classmethod
    async def read(
        cls,
        cluster: Cluster,
        namespace: str,
        opens: Callable[[DeletedObject], bool] = lambda _: True,
        *,
        only_contents: bool = False,
    ) -> "RecentDeletions":
        """The arguments are those of `read_history`."""
        history = await read_history(cluster, namespace, opens, only_contents=only_contents)
        rules = known_finalizers()
        pruning = {name for rule in rules if rule.is_gitops for name in rule.finalizers}
        reaches_further = namespace and any(
            each.uninstalls or not pruning.isdisjoint(each.saved.meta.finalizers)
            for each in history.deleted.values()
        )
        # A release, or a GitOps tool's object, may have had objects in any namespace.
        if reaches_further and not await denied(cluster.client, [Permission("list", SECRETS)]):
            wider = await read_history(cluster, "", lambda e: _is_in(e, namespace) and opens(e))
            wider.deleted |= history.deleted
            history = wider
        deletions = separate_deletions(history.deleted.values(), history.resources, rules)
        deletions = [
            each
            for each in deletions
            if not each.root.saved.ref.namespace or any(_is_in(o, namespace) for o in each.objects)
        ]
        return cls(cluster, namespace, history, deletions)

    async def find_absent(self) -> None:
        """With a namespace, only those count that took something from it."""
        here = [d for d in self.deletions if any(_is_in(o, self.namespace) for o in d.objects)]
        self.absent = await self.not_back(here)

        async def date(root: DeletedObject) -> None:
            root.deleted_at = root.deleted_at or await time_of(self.cluster.client, root.intact_at)

        await concurrently(date, [each.root for each in self.absent[:_DATED]])

    async def not_back(self, deletions: list[PastDeletion]) -> list[PastDeletion]:
        def awaited(deletion: PastDeletion) -> list[DeletedObject]:
            """A volume that went with its claim never returns."""
            others = (e for e in deletion.objects if e.resource.group_kind != VOLUME)
            return [deletion.root, *(each for each in others if not is_routine(each))]

        refs = {each: {o.saved.ref for o in awaited(each)} for each in deletions}
        live = await find_live(self.cluster, {ref for each in refs.values() for ref in each})
        back = {ref for ref, meta in live.items() if not meta.terminating}
        return [each for each in deletions if not refs[each] <= back]

    @property
    def is_forbidden(self) -> bool:
        gaps = self.history.gaps
        return all(isinstance(gaps[k].error, ForbiddenError) for k in gaps if k.namespaced)

    @property
    def reach(self) -> str:
        """A sentence."""
        if self.is_forbidden:
            where = f"namespace {self.namespace}" if self.namespace else "all namespaces"
            return f"You may not read the server's history of {where}."
        if since := self.history.since:
            return f"The server's history reaches back {age(since)}."
        return "The server's history usually reaches back 5 to 10 minutes, and has no time here."

    @property
    def notes(self) -> list[str]:
        """What cannot be seen at all."""
        history = self.history
        causes = {
            str(kind): gap.cause
            for kind, gap in history.gaps.items()
            if gap.error and (kind.namespaced or not self.namespace)
        }
        causes |= history.unanswered()
        for crd in history.absent_definitions():
            causes[crd.saved.meta.name] = WITHOUT_CRD
        return [f"The history may lack {each}." for each in by_cause(causes)]

    def began(self, deletion: PastDeletion) -> float | None:
        """Its time, or one shortly before. None if it is older than most of the history.

        The watch cache of a quiet kind can have a deletion of days ago.
        """
        root, history = deletion.root, self.history
        if root.deleted_at or root.intact_at < history.reach:
            return root.deleted_at
        return history.since or time.time()

    def snapshot(self, deletion: PastDeletion) -> Snapshot:
        root, saved = deletion.root, [each.saved for each in deletion.objects]
        snapshot = Snapshot([source_of(deletion)], names_of(e.resource for e in deletion.objects))
        snapshot.add(saved)
        snapshot.went_with[root.saved.meta.uid] = {each.meta.uid for each in saved}
        # A chart may have a Namespace or a CRD, and a Namespace may own one.
        holders = (e for e in deletion.objects if e is root or containment.is_container(e.item))
        unseen = {k: cause for each in holders for k, cause in self.history.unseen(each).items()}
        snapshot.unseen[root.saved.meta.uid] = unseen
        return snapshot

    async def save(self, deletion: PastDeletion, sources: Sources) -> Snapshot:
        """The deletion, with what an earlier run has saved of it. A failure to save is a note,
        since it must not keep anybody from restoring."""
        snapshot, uid = self.snapshot(deletion), deletion.root.saved.meta.uid
        saved = (each for each in await sources.all() if each.deleted_uid == uid)
        path = None
        if source := next((each for each in saved if isinstance(each.place, Path)), None):
            with suppress(SnapshotError):
                earlier = await sources.read(source)
                snapshot.merge(earlier)
                snapshot.sources.remove(source)
                snapshot.unseen[uid] = still_unseen(snapshot.unseen[uid], earlier.unseen[uid])
                path = source.place if isinstance(source.place, Path) else None
        header = msgspec.structs.replace(
            Header.now(sources.cluster, deletion.title, ()),
            kinds=snapshot.kinds,
            deleted_uid=uid,
            deleted_at=clock.stamp(self.began(deletion)),
            unseen=snapshot.unseen[uid],
        )
        try:
            path = self._write(header, deletion, path)
        except (OSError, SnapshotError) as error:
            cause = error.strerror if isinstance(error, OSError) else error
            sources.notes.append(f"No copy of {deletion.title} could be saved: {cause}.")
        else:
            snapshot.copies.append(path)
        return snapshot

    def _write(self, header: Header, deletion: PastDeletion, earlier: Path | None) -> Path:
        path = earlier or files.new_path(header.target)
        path.parent.mkdir(0o700, parents=True, exist_ok=True)
        with tempfile.TemporaryFile(dir=path.parent) as spool:
            fresh = merging.FreshCopies(spool)
            for saved in (each.saved for each in deletion.objects):
                fresh.add(self._key.encrypt(saved) if holds_secret_values(saved) else saved.raw)
            with files.locked(path.parent):
                merging.write(path, header, fresh, earlier, ())
        files.remove_expired()
        return path


def source_of(deletion: PastDeletion) -> Source:
    return Source(deletion.root.deleted_at, deletion.title, None, deletion.root.saved.meta.uid)


def restore_command(deleted: DeletedObject) -> str:
    return command_line("teardown restore", deleted.resource, deleted.saved.meta.key)


def by_cause(causes: Mapping[str, str]) -> list[str]:
    """Such as "pods, secrets (you may not list them)"."""
    kinds = defaultdict(list)
    for kind, cause in sorted(causes.items()):
        kinds[cause].append(kind)
    return [f"{listing(each)} ({cause})" for cause, each in kinds.items()]


def _is_in(deleted: DeletedObject, namespace: str) -> bool:
    ref = deleted.saved.ref
    return namespace in ("", ref.name if ref.group_kind == NAMESPACE else ref.namespace)


def still_unseen(now: dict[str, str], earlier: dict[str, str]) -> dict[str, str]:
    """A kind is known if either of two reads has seen it."""
    if EVERY_KIND in now:
        return earlier
    return {kind: cause for kind, cause in now.items() if {kind, EVERY_KIND} & earlier.keys()}
