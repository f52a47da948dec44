"""Sorts a stream of deleted objects into deletions, in bounded memory. It does no I/O.

Each kind has a watch of its own, so an object may be seen before the one that it went with. It
therefore waits a moment. Afterwards little more than its name is remembered, for what follows it.
"""

import time
from collections import Counter, OrderedDict, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice
from typing import NamedTuple

import msgspec

from controller.engine.history.grouping import PastDeletion, separate_deletions
from controller.engine.history.timeline import DeletedObject
from controller.engine.snapshots.in_trash import PartOutcome
from controller.graph.objects import FinalizerRule
from controller.graph.relations import containment, ownership
from controller.graph.relations.deleted_with import HOLDER_KINDS
from controller.kube.errors import KubeError
from controller.kube.objects import NAMESPACE, VOLUME, Meta, Resource

SETTLING_SECONDS = 1.0
"""How far one watch may be behind another."""
# The garbage collector deletes 20 objects a second, and each one renews the memory of its owner.
_REMEMBERED_SECONDS = 300.0
_MOST_REMEMBERED, _MOST_WIDE_CAUSES = 10_000, 2_000
# Decoded for grouping, an object takes several times its size.
_MOST_PENDING_BYTES, _OBJECT_OVERHEAD = 4 << 20, 1024
# A kind may always add this much, so that a flood of another does not keep its causes out.
_BYTES_OF_EACH_KIND = 32 << 10


@dataclass(eq=False, slots=True)
class DeletionRoot:
    """What a deletion began with, and what has become of the deletion in the trash."""

    deleted: DeletedObject
    title: str
    entries: list[int] = field(default_factory=list)
    """The entries that this process has saved a part of it in."""
    has_entry: bool = False
    """Whether one has been made, though it may have yet to be saved."""
    was_saved_earlier: bool = False
    is_marked_as_partial: bool = False
    may_lack: frozenset[Resource] = frozenset()
    """The kinds of the dependents of which it is unknown whether they went before their owner."""

    @property
    def is_stored(self) -> bool:
        return bool(self.entries) or self.was_saved_earlier

    @property
    def namespace(self) -> str:
        ref = self.deleted.saved.ref
        return ref.name if ref.group_kind == NAMESPACE else ref.namespace


class DeletionPart(NamedTuple):
    root: DeletionRoot
    objects: list[DeletedObject]
    outcome: PartOutcome = ""


class _Waiting(NamedTuple):
    deleted: DeletedObject
    since: float
    is_saved: bool


@dataclass(slots=True)
class _Remembered:
    deleted: DeletedObject
    root: DeletionRoot | None
    """None for routine churn."""
    used_at: float


class PendingDeletions:
    def __init__(self, finalizer_rules: Sequence[FinalizerRule]) -> None:
        self._rules = finalizer_rules
        self._deleting_finalizers = {name for rule in finalizer_rules for name in rule.finalizers}
        self._waiting: dict[str, _Waiting] = {}
        self._bytes: Counter[Resource] = Counter()
        self._endings: dict[str, tuple[Resource, int, float]] = {}
        """The Namespaces and CRDs that have gone, each with a version before that, and a time."""
        self._undated_dependents: defaultdict[str, set[Resource]] = defaultdict(set)
        """By the UID of their owner, until that one has been taken."""
        self._owners: OrderedDict[str, _Remembered] = OrderedDict()
        self._wide_causes: OrderedDict[str, _Remembered] = OrderedDict()
        """Those that take what does not name them. A flood of others cannot push them out."""

    @property
    def is_full(self) -> bool:
        return self._bytes.total() >= _MOST_PENDING_BYTES

    def has_room_for(self, resource: Resource) -> bool:
        return self._bytes[resource] < _BYTES_OF_EACH_KIND or not self.is_full

    @property
    def waiting_since(self) -> float | None:
        first = next((each.since for each in self._waiting.values()), None)
        times = (first, *(since for *_, since in self._endings.values()))
        return min((each for each in times if each is not None), default=None)

    def unsaved(self) -> Iterator[tuple[Resource, int]]:
        """The versions from which a restart would have to read these kinds again."""
        for deleted, _, is_saved in self._waiting.values():
            if not is_saved:
                yield deleted.resource, deleted.intact_at
        yield from (each[:2] for each in self._endings.values())

    def note_gone(self, container: DeletedObject, now: float | None = None) -> None:
        """A restore has to know that nothing more went with a Namespace or CRD."""
        version = container.gone_at - 1 if container.gone_at else container.intact_at
        now = time.monotonic() if now is None else now
        self._endings[container.saved.meta.uid] = container.resource, version, now

    def known(self, uid: str) -> DeletedObject | None:
        found = self._waiting.get(uid) or self._remembered(uid)
        return found.deleted if found else None

    def containers(self) -> list[DeletedObject]:
        """The Namespaces and CRDs that are going, or went lately."""
        waiting = (each.deleted for each in self._waiting.values())
        known = (*waiting, *(each.deleted for each in self._wide_causes.values()))
        return [each for each in known if each.resource.group_kind in containment.CONTAINER_KINDS]

    def add(self, deleted: DeletedObject, now: float, *, is_saved: bool = False) -> None:
        """With `is_saved`, it only explains what went after it."""
        if known := self.known(uid := deleted.saved.meta.uid):
            known.gone_at = known.gone_at or deleted.gone_at
            if remembered := self._remembered(uid):
                remembered.used_at = now
            elif deleted.intact_at < known.intact_at:
                # A list has found it as it was before the first event that a watch has.
                self._bytes[known.resource] += len(deleted.saved.raw) - len(known.saved.raw)
                known.saved, known.is_late = deleted.saved, deleted.is_late
                known.intact_at, known.is_undated = deleted.intact_at, deleted.is_undated
        else:
            self._waiting[uid] = _Waiting(deleted, now, is_saved)
            self._bytes[deleted.resource] += len(deleted.saved.raw) + _OBJECT_OVERHEAD

    def note_intact(self, meta: Meta) -> None:
        """An uninstall that was rolled back takes nothing more."""
        found = self._wide_causes.get(meta.uid)
        if found and int(meta.resource_version) > found.deleted.intact_at:
            del self._wide_causes[meta.uid]

    def take(
        self, now: float, resources: Sequence[Resource], read_until: float
    ) -> list[DeletionPart]:
        """What has waited long enough, without routine churn, the earliest deletion first.

        `read_until` is the time up to which every kind's deletions have been added.
        """
        settled = read_until - SETTLING_SECONDS
        latest = now if self.is_full else settled
        due = {uid: each for uid, each in self._waiting.items() if each.since <= latest}
        waiting = [each.deleted for each in self._waiting.values()]
        deletions = self._separate([*self._causes(waiting), *waiting], resources)
        parts: dict[DeletionRoot, list[DeletedObject]] = {}
        for deletion in reversed(deletions):
            uid, root = deletion.root.saved.meta.uid, None
            members = [due.pop(u) for e in deletion.objects if (u := e.saved.meta.uid) in due]
            if cause := self._remembered(uid):
                root = cause.root
            elif self._waiting[uid].since > latest:
                continue  # They wait with their root, whose own cause may be yet to come.
            else:
                outline, is_saved = (
                    self._outline(self._waiting[uid].deleted),
                    self._waiting[uid].is_saved,
                )
                root = DeletionRoot(outline, deletion.title, was_saved_earlier=is_saved)
            for each in members:
                self._remember(each.deleted, root, now)
                if each.deleted is deletion.root and each.deleted.is_undated:
                    for owner in ownership.owner_uids(each.deleted.saved.meta):
                        self._undated_dependents[owner].add(each.deleted.resource)
                if root and not each.is_saved:
                    parts.setdefault(root, []).append(each.deleted)
        for each in due.values():
            self._remember(each.deleted, None, now)
        for root in self._roots_with_undated_dependents():
            parts.setdefault(root, [])
        found = {root: DeletionPart(root, objects) for root, objects in parts.items()}
        for uid, (*_, since) in list(self._endings.items()):
            if since <= settled and uid not in self._waiting:
                del self._endings[uid]
                cause = self._remembered(uid)
                if cause and (root := cause.root) and root.deleted is cause.deleted:
                    found[root] = DeletionPart(root, parts.get(root, []), "Ended")
        self._bytes = +self._bytes  # Without the kinds that have none.
        self._forget(now)
        return list(found.values())

    def _roots_with_undated_dependents(self) -> Iterator[DeletionRoot]:
        """Such a dependent is a deletion of its own, and its owner's restore has to say so."""
        for uid in self._undated_dependents.keys() - self._waiting.keys():
            kinds, owner = self._undated_dependents.pop(uid), self._remembered(uid)
            if owner and owner.root and not kinds <= owner.root.may_lack:
                owner.root.may_lack |= kinds
                yield owner.root

    def _separate(
        self, deleted: list[DeletedObject], resources: Sequence[Resource]
    ) -> list[PastDeletion]:
        try:
            return separate_deletions(deleted, resources, self._rules)
        except KubeError:
            # One object that is nested too deeply to decode must not stop the controller.
            bare = [replace(each, saved=each.saved._replace(raw=b"{}")) for each in deleted]
            return separate_deletions(bare, resources, self._rules)

    def _remembered(self, uid: str) -> _Remembered | None:
        return self._owners.get(uid) or self._wide_causes.get(uid)

    def _causes(self, waiting: Sequence[DeletedObject]) -> list[DeletedObject]:
        """Grouping decodes all that it is given, so it gets only what may have taken these."""
        owners, namespaces = set(), {""}
        for each in waiting:
            owners |= ownership.owner_uids(each.saved.meta)
            namespaces.add(each.saved.meta.namespace)
        # A volume goes with a claim, whose namespace it is not in.
        has_volumes = any(each.resource.group_kind == VOLUME for each in waiting)
        found = [each.deleted for each in self._wide_causes.values()]
        for uid, cause in self._owners.items():
            ref = cause.deleted.saved.ref
            is_near = has_volumes or ref.namespace in namespaces
            if uid in owners or (is_near and ref.group_kind in HOLDER_KINDS):
                found.append(cause.deleted)
        return found

    def _remember(self, deleted: DeletedObject, root: DeletionRoot | None, now: float) -> None:
        uid = deleted.saved.meta.uid
        del self._waiting[uid]
        self._bytes[deleted.resource] -= len(deleted.saved.raw) + _OBJECT_OVERHEAD
        is_root = root and root.deleted.saved.meta.uid == uid
        outline = root.deleted if root and is_root else self._outline(deleted)
        is_wide = deleted.uninstalls or containment.is_container(deleted.item)
        causes = self._wide_causes if is_wide or self._finalizer_deletes(deleted) else self._owners
        causes[uid] = _Remembered(outline, root, now)
        for owner in ownership.owner_uids(deleted.saved.meta) & self._owners.keys():
            self._owners[owner].used_at = now
            self._owners.move_to_end(owner)

    def _finalizer_deletes(self, deleted: DeletedObject) -> bool:
        return not self._deleting_finalizers.isdisjoint(deleted.saved.meta.finalizers)

    def _outline(self, deleted: DeletedObject) -> DeletedObject:
        """What a tool's finalizer deletes is written in its object, so that one stays whole."""
        if self._finalizer_deletes(deleted):
            return deleted
        saved = deleted.saved
        meta = Meta(saved.meta.name, saved.meta.namespace, saved.meta.uid)
        meta.finalizers = saved.meta.finalizers
        raw = msgspec.json.encode({"metadata": {"name": meta.name}})
        return replace(deleted, saved=saved._replace(meta=meta, raw=raw))

    def _forget(self, now: float) -> None:
        limits = (self._owners, _MOST_REMEMBERED), (self._wide_causes, _MOST_WIDE_CAUSES)
        for causes, most in limits:
            old = (u for u, each in causes.items() if each.used_at < now - _REMEMBERED_SECONDS)
            for uid in [uid for uid in old if not _is_under_way(causes[uid].deleted)]:
                del causes[uid]
            for uid in list(islice(causes, max(len(causes) - most, 0))):
                del causes[uid]


def _is_under_way(deleted: DeletedObject) -> bool:
    return deleted.gone_at is None and bool(deleted.deleted_at or deleted.uninstalls)
