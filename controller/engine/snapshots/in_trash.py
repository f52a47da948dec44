"""The trash as it is stored: Secrets in the namespace of the snapshots.

An entry is one snapshot file, cut into as many Secrets as it needs. It has what one namespace lost
within a few seconds, which may be many small deletions, or one part of a long one. An annotation
says which objects belong to which deletion, so the trash is listed without reading any of them.
"""

import base64
import io
import re
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

import msgspec

from controller.api import names
from controller.engine.snapshots import format as snapshot
from controller.engine.snapshots.format import Header, Saved, SnapshotError
from controller.engine.snapshots.in_secrets import KEY, PART_BYTES
from controller.kube import clock
from controller.kube.client import Client, Query
from controller.kube.objects import Json, Meta
from controller.kube.resources import SECRETS

_TYPE = "teardown.dev/trash"
_INDEX, _PARTS = "teardown.dev/trash-index", "teardown.dev/trash-parts"
_NAME = re.compile(r"trash-([0-9]+)-([0-9]+)-([0-9]+)(?:-(.+))?")
# What a Secret is taken to cost besides its content. It also bounds how many there can be.
_SECRET_OVERHEAD = 4 << 10
CHECKPOINT = "trash-checkpoint"
"""The Secret that says, for each kind, up to which version its deletions have been saved."""

PartOutcome = Literal["", "Ended", "Refused"]
"""Whether the Namespace or CRD has gone with this part, or the trash had no room for a part."""

GapCause = Literal["missed", "reset", "behind", "evicted", "refused", "rejected"]
_GAP_SENTENCES: dict[GapCause, str] = {
    "missed": "of {}, because the server's history had run out when the controller read it",
    "reset": "of {}, because its checkpoint was deleted or damaged",
    "behind": "of {}, because the controller has not recorded them",
    "evicted": "in {}, because later ones there have taken their room",
    "refused": "in {}, because it had no room",
    "rejected": "in {}, because the server rejected its Secrets",
}
ANY_KIND = "any kind"
COVERAGE = "teardown.dev/trash-coverage"
HISTORY_SECONDS = 300.0
"""For this long, the server's history has what the trash has yet to save."""
_NAMED_IN_A_GAP = 3
# A cascade that has taken nothing for this long is taken to be over. What the controller finds
# when it catches up, it has saved within the second time.
_CASCADE_PAUSE_SECONDS, _SAVING_SECONDS = 10.0, 60.0


class TrashGap(msgspec.Struct):
    """A time of which the trash may lack deletions."""

    cause: GapCause
    since: float
    until: float
    what: list[str]
    """Kinds, if they were not read. Otherwise, whose share the entries were of."""

    def __str__(self) -> str:
        what = ", ".join(self.what[:_NAMED_IN_A_GAP])
        what += " and others" if self.what[_NAMED_IN_A_GAP:] else ""
        times = f"from {clock.stamp(self.since)} to {clock.stamp(self.until)}"
        return f"The trash may lack deletions {times} {_GAP_SENTENCES[self.cause].format(what)}."

    def absorb(self, other: "TrashGap") -> None:
        self.since, self.until = min(self.since, other.since), max(self.until, other.until)
        self.what = list(dict.fromkeys(self.what + other.what))[: _NAMED_IN_A_GAP + 1]


class Coverage(msgspec.Struct):
    """An annotation of the checkpoint, which the controller writes at least once a minute."""

    written_at: float
    gaps: list[TrashGap]

    @classmethod
    def of(cls, checkpoint: Meta) -> "Coverage | None":
        with suppress(msgspec.DecodeError):
            return msgspec.json.decode(checkpoint.annotations.get(COVERAGE, ""), type=cls)
        return None


class IndexRow(msgspec.Struct, array_like=True, frozen=True):
    """The next `count` objects of an entry are of this deletion."""

    uid: str
    """Of the object with which the deletion began."""
    target: str
    count: int
    namespaces: list[str]
    """Those of its objects other than the target. An empty one stands for any."""
    outcome: PartOutcome


class PartName(NamedTuple):
    """All that the bound needs is in a Secret's name, so the controller keeps nothing else."""

    entry: int
    """When the entry was saved, in nanoseconds."""
    number: int
    size: int
    namespace: str
    """Whose share it counts against. Empty for cluster scope."""

    @classmethod
    def parse(cls, name: str) -> "PartName | None":
        found = _NAME.fullmatch(name)
        return cls(int(found[1]), int(found[2]), int(found[3]), found[4] or "") if found else None

    def __str__(self) -> str:
        return f"trash-{self.entry}-{self.number}-{self.size}-{self.namespace}".rstrip("-")


def secrets_of(
    entry: int, namespace: str, header: Header, rows: Sequence[IndexRow], objects: Sequence[Saved]
) -> dict[PartName, Json]:
    """The Secrets that store one entry. They have no namespace yet."""
    encoder, index = snapshot.Encoder(header), msgspec.json.encode(rows)
    content = b"".join([*(encoder.add(each.raw) for each in objects), encoder.finish()])
    parts = [content[at : at + PART_BYTES] for at in range(0, len(content), PART_BYTES)]
    secrets = {}
    for number, part in enumerate(parts, 1):
        annotations = {_INDEX: index.decode(), _PARTS: str(len(parts))} if number == 1 else {}
        size = _SECRET_OVERHEAD + len(part) + (len(index) if annotations else 0)
        name = PartName(entry, number, size, namespace)
        secret = secret_with(str(name), part)
        secret["immutable"] = True
        secret["metadata"]["annotations"] = annotations
        secrets[name] = secret
    return secrets


def secret_with(name: str, content: bytes) -> Json:
    metadata = {"name": name, "labels": {names.TRASH_LABEL: "true"}}
    return {"metadata": metadata, "type": _TYPE, "data": {KEY: base64.b64encode(content).decode()}}


def content_of(secret: Json) -> bytes:
    return base64.b64decode((secret.get("data") or {}).get(KEY, ""))


def query(namespace: str) -> Query:
    return Query(SECRETS, namespace, names.TRASH_LABEL)


@dataclass
class _StoredEntry:
    saved_at: float
    secrets: list[Meta]
    _content: tuple[Header, list[Saved]] | None = None

    async def read(self, client: Client, name: str) -> tuple[Header, list[Saved]]:
        if not self._content:
            content = io.BytesIO()
            for part in self.secrets:
                if not (secret := await client.get(SECRETS, *part.key)):
                    raise SnapshotError(f"cannot use {name}, because it has just left the trash")
                content.write(content_of(secret))
            content.seek(0)
            header, objects = snapshot.decode(content, name)
            self._content = header, list(objects)
        return self._content


@dataclass(eq=False)
class TrashedDeletion:
    """One deletion, in all the entries that have a part of it, the oldest first."""

    uid: str
    target: str
    parts: list[tuple[_StoredEntry, int, IndexRow]] = field(default_factory=list)
    """Each with the position of its first object."""

    @property
    def saved_at(self) -> float:
        return self.parts[0][0].saved_at

    @property
    def outcomes(self) -> set[PartOutcome]:
        return {row.outcome for *_, row in self.parts}

    def may_reach_into(self, gap: TrashGap) -> bool:
        """Whether it was under way at either end of a time in which some kinds were not read."""
        first, last = gap.since - _CASCADE_PAUSE_SECONDS, gap.until + _SAVING_SECONDS
        is_of_kinds = gap.cause in ("missed", "reset", "behind")
        return is_of_kinds and any(first <= entry.saved_at <= last for entry, *_ in self.parts)

    def concerns(self, namespace: str) -> bool:
        is_its_target = self.target == f"Namespace {namespace}" or f" {namespace}/" in self.target
        return is_its_target or any(namespace in row.namespaces for *_, row in self.parts)

    def may_have_more_in(self, namespace: str) -> bool:
        """Whether anything besides its target may be in that namespace, or at cluster scope."""
        return any(each in ("", namespace) for *_, row in self.parts for each in row.namespaces)

    async def read(self, client: Client) -> list[tuple[Header, list[Saved]]]:
        """Raises `SnapshotError` or `KubeError`."""
        found = []
        for entry, first, row in self.parts:
            header, objects = await entry.read(client, f"the trash's copy of {self.target}")
            found.append((header, objects[first : first + row.count]))
        return found


class TrashContents(NamedTuple):
    deletions: list[TrashedDeletion]
    gaps: list[TrashGap]


async def trashed(client: Client, namespace: str, notes: list[str]) -> TrashContents:
    """It reads only metadata. Raises `KubeError`."""
    deletions: dict[str, TrashedDeletion] = {}
    secrets, _ = await client.list_meta(query(namespace))
    for entry in _entries(secrets):
        annotations, rows, first = entry.secrets[0].annotations, None, 0
        if annotations.get(_PARTS) == str(len(entry.secrets)):
            with suppress(msgspec.DecodeError):
                rows = msgspec.json.decode(annotations.get(_INDEX, ""), type=list[IndexRow])
        if not rows:
            ref = SECRETS.ref(*entry.secrets[0].key)
            notes.append(f"{ref} is ignored, because its entry of the trash is not whole.")
        for row in rows or ():
            deletion = deletions.setdefault(row.uid, TrashedDeletion(row.uid, row.target))
            deletion.parts.append((entry, first, row))
            first += row.count
    stored = [each for each in deletions.values() if any(row.count for *_, row in each.parts)]
    return TrashContents(stored, _gaps(secrets))


def _gaps(secrets: Sequence[Meta]) -> list[TrashGap]:
    coverage = next((Coverage.of(each) for each in secrets if each.name == CHECKPOINT), None)
    if not coverage:
        return []
    if coverage.written_at < (now := time.time()) - HISTORY_SECONDS:
        return [*coverage.gaps, TrashGap("behind", coverage.written_at, now, [ANY_KIND])]
    return coverage.gaps


def _entries(secrets: Sequence[Meta]) -> Iterator[_StoredEntry]:
    by_entry: defaultdict[int, dict[int, Meta]] = defaultdict(dict)
    for meta in secrets:
        if name := PartName.parse(meta.name):
            by_entry[name.entry][name.number] = meta
    for entry, parts in sorted(by_entry.items()):
        yield _StoredEntry(entry / 1e9, [parts[number] for number in sorted(parts)])
