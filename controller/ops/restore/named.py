"""`restore KIND NAME`: finds the latest deletion of each object, in whichever source has it."""

from collections.abc import Sequence

from controller.api import names
from controller.engine.history.grouping import PastDeletion
from controller.engine.history.timeline import DeletedObject
from controller.engine.snapshots.format import Saved, SnapshotError, names_of
from controller.engine.snapshots.in_secrets import StoredSnapshot
from controller.engine.snapshots.in_trash import TrashedDeletion
from controller.graph.relations.containment import CONTAINER_KINDS
from controller.kube import decoding
from controller.kube.cluster import Cluster
from controller.kube.errors import ForbiddenError
from controller.kube.objects import CRD, NAMESPACE, GroupKind, Resource
from controller.ops.phrases import command, count
from controller.ops.restore.given_up import without, without_separate_deletions
from controller.ops.restore.part import part_for
from controller.ops.restore.planner import find_live
from controller.ops.restore.recent import (
    HOW_SOON,
    WHAT_WOULD_HAVE_HELPED,
    RecentDeletions,
    still_unseen,
)
from controller.ops.restore.sources import SAME_DELETION_SECONDS, Snapshot, Sources, Wanted
from controller.policy.outcome import listing


async def find_named(cluster: Cluster, sources: Sources, wanted: Sequence[Wanted]) -> Snapshot:
    """Raises `SnapshotError` unless it finds every one. It adds to the notes of `sources`."""
    await cluster.discovery.refresh()
    kinds = {each: _served(cluster, each) for each in wanted}
    scopes = {_namespace_to_read(*each) for each in kinds.items()}

    def opens(container: DeletedObject) -> bool:
        name = container.saved.meta.name
        is_named = any(name in (each.name, each.namespace) for each in wanted)
        return is_named or any(_defines(container, each) for each in wanted)

    scope = "" if len(scopes) > 1 else scopes.pop()
    are_namespaces = all(each and each.group_kind == NAMESPACE for each in kinds.values())
    only_contents = bool(scope) and are_namespaces
    recent = await RecentDeletions.read(cluster, scope, opens, only_contents=only_contents)
    finder = _Finder(cluster, sources, recent, await sources.holding(wanted))
    found = Snapshot([])
    for each in wanted:
        found.merge(await finder.find(each, kinds[each]))
    await finder.name_the_rest(found)
    return found


class _Finder:
    def __init__(
        self, cluster: Cluster, sources: Sources, recent: RecentDeletions, saved: list[Snapshot]
    ) -> None:
        self._cluster, self._sources, self._recent, self._saved = cluster, sources, recent, saved
        self._in_history = {each: recent.snapshot(each) for each in recent.deletions}
        self._used: dict[PastDeletion, Snapshot] = {}
        self._wholes: list[Snapshot] = []

    async def find(self, wanted: Wanted, resource: Resource | None) -> Snapshot:
        lives = self._lives(wanted)
        chosen = next((each for each in lives if wanted.uid in ("", each.meta.uid)), None)
        if others := [each for each in lives if each is not chosen]:
            uids = (f"{e.meta.uid} (created {e.meta.creation_timestamp})" for e in others)
            self._sources.notes.append(
                f"--uid picks another {others[0].ref} that was deleted: {', '.join(uids)}."
            )
        if not chosen:
            # Its objects can be read once the CRD is back.
            crds = (e for e in self._recent.history.absent_definitions() if _defines(e, wanted))
            if not (crd := next(crds, None)):
                raise await self._not_found(wanted, resource)
            chosen = crd.saved
        whole = await without_separate_deletions(
            self._cluster, await self._deletion_of(chosen), self._sources.notes, chosen.meta.uid
        )
        self._wholes.append(whole)
        part = part_for(whole, chosen, list(self._cluster.discovery))
        if any(each.deleted_uid for each in whole.sources):
            part.reread = [wanted._replace(uid=chosen.meta.uid) if chosen in lives else wanted]
        return part

    def _lives(self, wanted: Wanted) -> list[Saved]:
        """One copy of each deleted object of that name, the latest first."""
        snapshots = (*self._saved, *self._in_history.values())
        lives = {saved.meta.uid: saved for each in snapshots for saved in each.find(wanted)}

        def created(saved: Saved) -> tuple[str, int, str]:
            version = saved.meta.resource_version
            return saved.meta.creation_timestamp or "", len(version), version

        return sorted(lives.values(), key=created, reverse=True)

    async def _deletion_of(self, named: Saved) -> Snapshot:
        """All that is known of it. A command's or a policy's snapshot is better than the history,
        which cannot tell what their layers and steps had to do with each other."""

        def has_it(snapshot: Snapshot) -> bool:
            return bool(_copies_of(named, snapshot))

        deletion = next((each for each, found in self._in_history.items() if has_it(found)), None)
        holders = list(filter(has_it, self._saved))
        trashed = [each for each in holders if isinstance(each.sources[0].place, TrashedDeletion)]
        times = [each.sources[0].deleted_at for each in holders]
        times.append(self._recent.began(deletion) if deletion else None)
        since = min(filter(None, times), default=0) - SAME_DELETION_SECONDS
        copies = [*holders, *([self._in_history[deletion]] if deletion else ())]
        if any(names.is_requested(e.meta) for c in copies for e in _copies_of(named, c)):
            since = 0  # Its DELETE came only after the policy's steps, which may take days.
        planned = [
            each
            for each in holders
            if not each.sources[0].deleted_uid and (each.sources[0].saved_at or 0) >= since
        ]
        # A command that stopped short of the object knows less of its deletion than any record.
        is_recorded = deletion or any(each.sources[0].deleted_uid for each in holders)
        stopped = [each for each in planned if is_recorded and named.meta.uid in each.unreached]
        planned = [each for each in planned if all(each is not other for other in stopped)]
        complete = [await self._sources.whole(each) for each in planned]
        # One that found the object terminating has only what was left by then.
        is_enough = any(_saw_the_start(each, named) for each in complete)
        whole = Snapshot([])
        if deletion and not is_enough:
            if deletion not in self._used:
                self._used[deletion] = await self._recent.save(deletion, self._sources)
            whole.merge(self._used[deletion])
        if not is_enough:
            # The history may have lost the object that the deletion began with.
            root = deletion and deletion.root.saved.meta.uid
            for each in holders:
                uid = each.sources[0].deleted_uid
                if uid not in ("", root) or each in trashed:
                    whole.merge(each)
                    whole.unseen[uid] = still_unseen(whole.unseen[uid], each.unseen[uid])
        for each in complete:
            whole.merge(each)
        for each in stopped:
            begun = await self._sources.whole(each)
            whole.merge(without(begun, begun.unreached))
        whole.note_late_start()
        for source in (each.sources[0] for each in holders):
            if not source.deleted_uid and source not in whole.sources:
                self._sources.notes.append(
                    f"An earlier attempt to delete {named.ref} has a snapshot of its own, which is "
                    f"left out, with whatever only that attempt deleted: {source.origin}."
                )
        return whole

    async def name_the_rest(self, found: Snapshot) -> None:
        notes, uids = self._sources.notes, {each.meta.uid for each in found.objects.values()}
        rest = {e.meta.uid: e.ref for w in self._wholes for e in w.objects.values()}
        if refs := sorted(ref for uid, ref in rest.items() if uid not in uids):
            notes.append(
                f"The same deletion took {count(len(refs), 'object')} that you have not asked for: "
                f"{listing(refs)}. Name them too, or restore the whole file with -f."
            )
        if not self._used:
            # A later deletion of the same name may be in a gap.
            saved_at = min((each.saved_at or 0 for each in found.sources), default=0)
            notes += (str(each) for each in self._sources.trash_gaps if each.until > saved_at)
            return
        others = [each for each in self._recent.deletions if each.root.saved.meta.uid not in rest]
        if titles := [each.title for each in await self._recent.not_back(others)]:
            notes.append(
                f"Deleted separately, and not restored: {listing(titles)}. "
                "`teardown restore --recent -A` lists such deletions."
            )
        notes += [self._recent.reach, *(() if any(found.unseen.values()) else self._recent.notes)]

    async def _not_found(self, wanted: Wanted, resource: Resource | None) -> SnapshotError:
        recent, notes = self._recent, self._sources.notes
        key = wanted.namespace if not resource or resource.namespaced else "", wanted.name
        gap = recent.history.gaps.get(resource) if resource else None
        said = [f"No snapshot has {wanted}{f' in namespace {key[0]}' if key[0] else ''}"]
        if isinstance(gap and gap.error, ForbiddenError):
            again = command("teardown restore", wanted.kind, key)
            said[0] += ", and you may not read the server's history of it."
            said.append(f"An administrator has to run {again}, {HOW_SOON}.")
        elif gap and gap.error:
            said[0] += f", and the server's history of it cannot be read: {gap.cause}."
        elif not resource:
            said[0] += ", and the server has no such kind."
            said += [
                recent.reach,
                "No deleted CRD in it defines that kind.",
                WHAT_WOULD_HAVE_HELPED,
            ]
        elif not wanted.uid and await self._is_intact(resource, key):
            return SnapshotError(
                " ".join([f"{said[0]}, which exists and is not being deleted.", *notes])
            )
        elif error := recent.history.unwatched.get(resource):
            said[0] += ", and no deletion of it was found in the server's history."
            said += [
                f"A short-lived object can be missed, because the watch failed: {error}.",
                recent.reach,
                WHAT_WOULD_HAVE_HELPED,
            ]
        else:
            said[0] += ", and no deletion of it is in the server's history."
            said += [recent.reach, WHAT_WOULD_HAVE_HELPED]
        return SnapshotError(" ".join([*said, *map(str, self._sources.trash_gaps), *notes]))

    async def _is_intact(self, resource: Resource, key: tuple[str, str]) -> bool:
        live = await find_live(self._cluster, [resource.ref(*key)])
        return any(not each.terminating for each in live.values())


def _copies_of(saved: Saved, snapshot: Snapshot) -> list[Saved]:
    return [each for each in snapshot.objects.values() if each.meta.uid == saved.meta.uid]


def _saw_the_start(snapshot: Snapshot, named: Saved) -> bool:
    """Whether the snapshot was saved before anything went with the object.

    A policy saves its subject once that is terminating, which is early enough for all but a
    Namespace or CRD. Those do not wait for the policy before they delete their objects.
    """
    if not all(each.meta.terminating for each in _copies_of(named, snapshot)):
        return True
    has_policy = any(isinstance(each.place, StoredSnapshot) for each in snapshot.sources)
    return has_policy and named.ref.group_kind not in CONTAINER_KINDS


def _served(cluster: Cluster, wanted: Wanted) -> Resource | None:
    words = names_of(cluster.discovery)
    return next(
        (r for r in cluster.discovery if wanted.is_of(r.group_kind, words[str(r.group_kind)])), None
    )


def _namespace_to_read(wanted: Wanted, resource: Resource | None) -> str:
    """What is cluster-scoped may have owned objects in any namespace."""
    if resource and resource.group_kind == NAMESPACE:
        return wanted.name
    return wanted.namespace if not resource or resource.namespaced else ""


def _defines(crd: DeletedObject, wanted: Wanted) -> bool:
    if crd.resource.group_kind != CRD:
        return False
    spec = decoding.document(crd.saved.raw)["spec"]
    kind = spec["names"]["kind"]
    words = [spec["names"]["plural"], kind.lower(), *spec["names"].get("shortNames", ())]
    return wanted.is_of(GroupKind(spec["group"], kind), words)
