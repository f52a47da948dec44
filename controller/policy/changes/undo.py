"""The undo log of ResourceTracker `changes`: what to save, what to write, and how to take it back.

Each change has one `UndoEntry` in its tracker's status. The entries of all trackers on a target
form a stack. One leaves from anywhere in it: those above are taken back and made again without it,
and so inherit its originals. A value that someone else has changed stays, and is reported.

A step writes to several objects, so it is first saved whole as a `PlannedEdit`, in one write. From
then on it can be finished any number of times, by whoever finds it.

The engine's protocol
---------------------
Work on one target at a time. `entries` are those of all trackers on that target, and must reflect
every write made so far: a cache that lags will not do. Guard each status write by resourceVersion.
Put the finalizer on a tracker before its first entry, and take it off after its last is dropped.

1. Read the target. If it is gone, drop its entries; drop any whose `uid` is not the target's.
2. If `unfinished(target, entries)` gives an entry, whichever tracker's, go to 5 with it.
3. To apply a change that has no entry (see `UndoEntry.tracker` and `Change.digest`):
   `entry = plan_apply(...)`. Send the patch of 5 as a dry run, then `entry = as_stored(entry,
   answer)`. To restore an entry whose change or tracker is going: `entry = plan_restore(...)`.
   Apply a tracker's new changes before restoring its old ones, so that an edited value does not
   flap; but restore the old ones even if the new are refused, as they may be what is in the way.
4. Save the entry in its tracker's status.
5. `outcome = carry_out(target, entry)`. Unless `patching.operations(target, outcome.document)` is
   empty, send it as a JSON patch, as the entry's tracker's account, guarded by the target's uid and
   resourceVersion. After a conflict, or with no answer, go to 1. If the server refuses it (403,
   422) and `can_withdraw(...)`, put `withdrawn(entry)` in the entry's place (None drops it), so
   that other trackers do not wait for this one.
6. Save each of `heirs(entry, entries)` in its own tracker's status.
7. Report `outcome.left`. Put `finished(entry)` in the entry's place (None drops it). Go to 1.

A finished change is not made again when someone overwrites it: `overridden` says where they have.

What cannot be known: someone who writes the very value that a tracker wrote is taken for that
tracker. And if someone puts back the very value that 5 replaced, a replay of 5 replaces it again.
"""

import hashlib
from collections.abc import Sequence
from typing import Any, NamedTuple

import msgspec
from msgspec.structs import replace

from controller.api.tracker import NO_SECRETS
from controller.kube.objects import SECRET, GroupKind, Json
from controller.policy.changes import edits
from controller.policy.changes.edits import Edit, covers, field, from_text, to_text
from controller.policy.changes.patching import PatchError, copied, refuse_protected_changes, same
from controller.policy.changes.pointer import ABSENT, Path, spell
from controller.policy.changes.restack import take_out, unwind
from controller.policy.changes.three_way import carried_over, trimmed

MAX_ENTRY_BYTES = 256 * 1024
"""A tracker's status holds several entries, and etcd takes 1.5 MiB for an object."""


class Addition(NamedTuple):
    path: Path
    item: Any


class Change(NamedTuple):
    merge: Json | None = None
    add: Sequence[Addition] = ()

    @property
    def digest(self) -> str:
        """Tells this change from the tracker's others on the same target."""
        content = [self.merge or {}, [[spell(path), item] for path, item in self.add]]
        return hashlib.sha256(msgspec.json.encode(content, order="sorted")).hexdigest()[:16]


class Heir(msgspec.Struct, rename="camel", frozen=True):
    sequence: int
    edits: tuple[Edit, ...]


class PlannedEdit(msgspec.Struct, rename="camel", omit_defaults=True, frozen=True):
    before: str
    after: str
    """The parts of the target that change, as JSON text."""
    restoring: bool = False
    heirs: tuple[Heir, ...] = ()
    left: tuple[str, ...] = ()


class UndoEntry(msgspec.Struct, rename="camel", omit_defaults=True, frozen=True):
    """Stored in a tracker's status: fields may be added, with defaults, but never changed."""

    tracker: str
    change: str
    """The change's digest."""
    uid: str
    """The target's. Another object of the same name is never given these originals."""
    sequence: int
    """Its place in the stack; later changes are higher."""
    edits: tuple[Edit, ...] = ()
    plan: PlannedEdit | None = None


class UndoResult(NamedTuple):
    document: Json
    left: tuple[str, ...]
    """Pointers to what stays as it is because someone else has changed it."""


def unfinished(target: Json, entries: Sequence[UndoEntry]) -> UndoEntry | None:
    return next((entry for entry in _stack(target, entries) if entry.plan), None)


def plan_apply(
    target: Json, entries: Sequence[UndoEntry], tracker: str, change: Change
) -> UndoEntry:
    """The entry to save for a change; the saved one, if there is one. Raises `PatchError`."""
    if GroupKind.of(target.get("apiVersion", ""), target.get("kind", "")) == SECRET:
        raise PatchError(NO_SECRETS)
    stack, digest = _stack(target, entries), change.digest
    for entry in stack:
        if (entry.tracker, entry.change) == (tracker, digest):
            return entry
    _require_finished(stack)
    document = copied(target)
    made = [edits.make(document, edit) for edit in edits.edits_of_merge(change.merge or {})]
    for path, item in change.add:
        _require_list(document, path)
        made.append(edits.make(document, Edit("Add", tuple(path), to_text(item))))
    refuse_protected_changes(target, document)
    sequence = stack[-1].sequence + 1 if stack else 1
    entry = UndoEntry(tracker, digest, _uid(target), sequence, tuple(made), _plan(target, document))
    if len(msgspec.json.encode(entry)) > MAX_ENTRY_BYTES:
        raise PatchError(
            f"the change and its originals take more than {MAX_ENTRY_BYTES // 1024} KiB to save: "
            "change smaller fields"
        )
    return entry


def as_stored(entry: UndoEntry, answer: Json) -> UndoEntry:
    """Notes the server's defaults, from its answer to a dry run, to tell them from others' edits.

    Raises `PatchError` if the server drops or rewrites a value, which could not be found again.
    """
    document = copied(answer)
    noted = []
    for edit in reversed(entry.edits):
        if edit.action == "Set" or edit.added:
            wanted, found = from_text(edit.value), field(document, edit.path)
            candidates = found if edit.added and isinstance(found, list) else [found]
            stored = next((one for one in reversed(candidates) if covers(one, wanted)), wanted)
            edit = replace(edit, stored=None if same(stored, wanted) else to_text(stored))
        if edits.stands(document, edit):
            edits.take_back(document, edit)
        elif edit.action != "EnsureMap":
            raise PatchError(
                f"the server does not store {spell(edit.path)} as the change has it: check the "
                "field names, and spell each value as the server does"
            )
        edits.drop_containers(document, edit)
        if edit.created:
            rest = field(document, edit.outermost)
            if isinstance(rest, dict) and not same(rest, from_text(edit.replaced)):
                edit = replace(edit, defaults=to_text(rest))
                edits.drop_containers(document, edit)
        noted.append(edit)
    return replace(entry, edits=tuple(reversed(noted)))


def plan_restore(target: Json, entries: Sequence[UndoEntry], entry: UndoEntry) -> UndoEntry:
    """The entry, with the plan that takes it out of the stack."""
    if entry.plan and entry.plan.restoring:
        return entry
    if entry.uid != _uid(target):
        return replace(entry, plan=PlannedEdit("{}", "{}", restoring=True))
    stack = _stack(target, entries)
    _require_finished(stack)
    above = [other for other in stack if other.sequence > entry.sequence]
    later = [edit for other in above for edit in other.edits]
    document = copied(target)
    later, left = take_out(document, entry.edits, later)
    remade = iter(later)
    successors = [Heir(other.sequence, tuple(next(remade) for _ in other.edits)) for other in above]
    changed = [heir for heir, old in zip(successors, above, strict=True) if heir.edits != old.edits]
    plan = replace(_plan(target, document), restoring=True, heirs=tuple(changed), left=left)
    return replace(entry, plan=plan)


def carry_out(target: Json, entry: UndoEntry) -> UndoResult:
    """The target as the entry's plan leaves it, whether or not that has been written already."""
    plan = entry.plan
    if plan is None or entry.uid != _uid(target):
        return UndoResult(target, ())
    fields = [edit.path for edit in entry.edits if edit.action in ("Set", "Delete")]
    whole = () if plan.restoring else set(fields)
    document, conflicts = carried_over(from_text(plan.before), from_text(plan.after), target, whole)
    return UndoResult(document, tuple(sorted({*plan.left, *map(spell, conflicts)})))


def heirs(entry: UndoEntry, entries: Sequence[UndoEntry]) -> list[UndoEntry]:
    """The other entries that have yet to be saved with the originals they inherit."""
    inherited = {heir.sequence: heir.edits for heir in entry.plan.heirs} if entry.plan else {}
    return [
        replace(other, edits=inherited[other.sequence])
        for other in entries
        if other.uid == entry.uid and inherited.get(other.sequence, other.edits) != other.edits
    ]


def finished(entry: UndoEntry) -> UndoEntry | None:
    return None if entry.plan and entry.plan.restoring else replace(entry, plan=None)


def can_withdraw(target: Json, entries: Sequence[UndoEntry], entry: UndoEntry) -> bool:
    """Whether no trace of the plan has been written, to the target or to an heir."""
    if (plan := entry.plan) is None:
        return False
    # With the server's defaults in it, what was written no longer equals what was planned.
    defaulted = (edit for edit in entry.edits if edit.stored and edit.stored != edit.original)
    if not plan.restoring and any(edits.stands(target, edit) for edit in defaulted):
        return False
    reverted, _ = carried_over(from_text(plan.after), from_text(plan.before), target, ())
    return same(reverted, target) and len(heirs(entry, entries)) == len(plan.heirs)


def withdrawn(entry: UndoEntry) -> UndoEntry | None:
    """The entry as it was before its plan was saved."""
    return None if entry.plan and not entry.plan.restoring else replace(entry, plan=None)


def overridden(target: Json, entries: Sequence[UndoEntry], entry: UndoEntry) -> tuple[str, ...]:
    """Pointers to the entry's edits that someone other than a tracker has since changed."""
    document = copied(target)
    above = [other for other in _stack(target, entries) if other.sequence > entry.sequence]
    unwind(document, [edit for other in above for edit in other.edits])
    standing = unwind(document, entry.edits)
    fallen = (edit for index, edit in enumerate(entry.edits) if index not in standing)
    return tuple(sorted({spell(edit.path) for edit in fallen}))


def _uid(target: Json) -> str:
    return str(target["metadata"]["uid"])


def _stack(target: Json, entries: Sequence[UndoEntry]) -> list[UndoEntry]:
    uid = _uid(target)
    return sorted((entry for entry in entries if entry.uid == uid), key=lambda e: e.sequence)


def _plan(before: Json, after: Json) -> PlannedEdit:
    old, new = (msgspec.json.encode(part, order="sorted") for part in trimmed(before, after))
    return PlannedEdit(old.decode(), new.decode())


def _require_finished(stack: list[UndoEntry]) -> None:
    for entry in stack:
        if entry.plan:
            raise RuntimeError(f"the plan of tracker {entry.tracker} must be finished first")


def _require_list(document: Json, path: Path) -> None:
    if not path:
        raise PatchError("`add` needs the path of a list, as in /spec/routes")
    for depth in range(1, len(path) + 1):
        found = field(document, path[:depth])
        shape, name = (list, "list") if depth == len(path) else (dict, "map")
        if found is not ABSENT and found is not None and not isinstance(found, shape):
            raise PatchError(
                f"cannot add to {spell(path)}: {spell(path[:depth])} is not a {name}. The path "
                "must lead through maps to a list, since a position in a list can change"
            )
