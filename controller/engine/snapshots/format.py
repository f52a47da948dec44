"""A snapshot is a gzipped JSON List that kubectl can read, with a `snapshot` field beside `items`.

It is written with its header on the first line and one object on each line after that, so that it
can be written and read one object at a time. A copy that a person has unpacked or reformatted is
read too, up to a lower limit. No error quotes any of it, because it may hold a Secret's values.
"""

import gzip
import time
import zlib
from collections.abc import Iterable, Iterator
from io import BufferedIOBase
from typing import NamedTuple

import msgspec

from controller.api.record import Reason
from controller.api.schema import Report
from controller.kube import clock
from controller.kube.objects import (
    GroupKind,
    Meta,
    ObjectRef,
    OwnerReference,
    Resource,
    is_path_segment,
)
from controller.policy.outcome import HeldError, blocked

VERSION = 1
MAX_BYTES = 1 << 30
"""Of all the objects, uncompressed. `restore` holds them in memory."""
WITHOUT_VALUES = "teardown.dev/saved-without-values"
"""An annotation on a saved Secret or Helm record of which only the name and labels are readable.

An encrypted one has it too, so that a reader that cannot decrypt creates no empty Secret.
"""
ENCRYPTED = "teardown.dev/encrypted"
"""The field of a saved object, beside `metadata`, that holds its `Ciphertext`."""
OF_CLUSTER = "teardown.dev/saved-from-cluster"
"""An annotation on an object that was saved from one of a policy's `clusters`: that one's key."""

# Of one line, or of a whole snapshot that is not laid out in lines. etcd stores 1.5 MiB an object.
_MAX_PIECE = 64 << 20
_OPENING, _CLOSING = b',"items":[\n', b"]}\n"
_GZIP_MAGIC, _GZIP_FORMAT = b"\x1f\x8b", 16 + zlib.MAX_WBITS
_FASTEST = 1  # Manifests repeat themselves so much that higher levels gain little.


class SnapshotError(HeldError):
    """A snapshot cannot be saved, or cannot be used."""

    def __init__(self, message: str) -> None:
        super().__init__(blocked(Reason.SNAPSHOT_FAILED, message, retry=True))


class ClusterIdentity(Report, frozen=True):
    server: str
    uid: str = ""
    """The UID of the Namespace kube-system, if the caller may read that."""

    def is_same(self, other: "ClusterIdentity") -> bool:
        return self.uid == other.uid if self.uid and other.uid else self.server == other.server


class Header(Report, frozen=True):
    version: int
    cluster: ClusterIdentity
    saved_at: str
    target: str
    """What was being deleted, such as "Helm release team-a/shop"."""
    kinds: dict[str, list[str]] = {}
    """For each `Kind.group`, its plural and then its other names, which outlive its CRD."""
    deleted_uid: str = ""
    """In a snapshot of anyone's deletion, made afterwards: the object with which that began."""
    deleted_at: str = ""
    """In such a snapshot: when the deletion began, or shortly before, if that is known."""
    unseen: dict[str, str] = {}
    """The kinds of which the snapshot may lack objects, each with the cause."""
    pending: list[str] = []
    """The UIDs of the objects whose layer no run of `delete` has reached."""
    dropped: list[str] = []
    """The UIDs of those that, besides, were missing from the plan of a later run."""

    @classmethod
    def now(cls, cluster: ClusterIdentity, target: str, kinds: Iterable[Resource]) -> "Header":
        return cls(
            VERSION, cluster, clock.stamp(time.time(), precise=True), target, names_of(kinds)
        )


def names_of(kinds: Iterable[Resource]) -> dict[str, list[str]]:
    return {
        str(each.group_kind): [each.plural, each.kind.lower(), *each.short_names]
        for each in set(kinds)
    }


class Ciphertext(msgspec.Struct, frozen=True):
    """A whole Secret or Helm record, which `ops/snapshots/encryption` has encrypted."""

    salt: bytes
    token: str


class Saved(NamedTuple):
    """One object of a snapshot."""

    api_version: str
    ref: ObjectRef
    meta: Meta
    raw: bytes
    encrypted: Ciphertext | None = None

    @property
    def lacks_values(self) -> bool:
        return WITHOUT_VALUES in self.meta.annotations and not self.encrypted

    def with_owners(self, references: Iterable[OwnerReference]) -> "Saved":
        document = msgspec.json.decode(self.raw)
        document["metadata"]["ownerReferences"] = list(references)
        return parse_object(msgspec.json.encode(document))

    def __repr__(self) -> str:
        return f"Saved({self.ref})"


class _SavedHead(msgspec.Struct, rename="camel"):
    api_version: str
    kind: str
    metadata: Meta
    encrypted: Ciphertext | None = msgspec.field(default=None, name=ENCRYPTED)


class _Version(msgspec.Struct):
    version: int


class _List(msgspec.Struct):
    snapshot: msgspec.Raw
    items: list[msgspec.Raw]


class Encoder:
    """Each method returns the next bytes of the snapshot, which may be none."""

    def __init__(self, header: Header) -> None:
        self._compressor = zlib.compressobj(_FASTEST, wbits=_GZIP_FORMAT)
        head = {"apiVersion": "v1", "kind": "List", "metadata": {}, "snapshot": header}
        self._before = msgspec.json.encode(head)[:-1] + _OPENING
        self._size = 0

    def add(self, raw: bytes) -> bytes:
        """`raw` is one object as JSON, in which a line break can only be spacing."""
        self._size += len(raw)
        if self._size > MAX_BYTES:
            raise SnapshotError(f"the objects exceed a snapshot's limit of {MAX_BYTES >> 20} MiB")
        before, self._before = self._before, b",\n"
        return self._compressor.compress(before + raw.replace(b"\n", b""))

    def finish(self) -> bytes:
        before = b"\n" if self._size else self._before
        return self._compressor.compress(before + _CLOSING) + self._compressor.flush()


def decode(stream: BufferedIOBase, name: str) -> tuple[Header, Iterator[Saved]]:
    """Raises `SnapshotError`, and so does the iterator. Only its end proves the snapshot whole."""
    parts = _checked(_parts(stream), name)
    header = next(parts)
    assert isinstance(header, Header)
    return header, (each for each in parts if isinstance(each, Saved))


def _checked(parts: Iterator[Header | Saved], name: str) -> Iterator[Header | Saved]:
    try:
        yield from parts
    except SnapshotError as error:
        raise SnapshotError(f"cannot use {name}, because {error}") from None
    except (OSError, EOFError, zlib.error, ValueError, msgspec.DecodeError, RecursionError):
        raise SnapshotError(
            f"cannot use {name}, because it is damaged or is not a snapshot that teardown saved"
        ) from None


def _parts(stream: BufferedIOBase) -> Iterator[Header | Saved]:
    is_packed = stream.read(len(_GZIP_MAGIC)) == _GZIP_MAGIC
    stream.seek(0)
    text = gzip.GzipFile(fileobj=stream) if is_packed else stream
    first = text.readline(_MAX_PIECE + 1)
    in_lines = first.endswith(_OPENING)
    whole = first + (_CLOSING if in_lines else text.read(_MAX_PIECE + 1 - len(first)))
    if len(whole) > _MAX_PIECE:
        raise SnapshotError(f"it exceeds the limit of {_MAX_PIECE >> 20} MiB for an edited one")
    listed = msgspec.json.decode(whole.removeprefix(b"\xef\xbb\xbf"), type=_List)
    if (version := msgspec.json.decode(listed.snapshot, type=_Version).version) != VERSION:
        raise SnapshotError(f"its format is version {version}, which needs a newer teardown")
    header = msgspec.json.decode(listed.snapshot, type=Header)
    for stamp in (header.saved_at, header.deleted_at):
        clock.moment(stamp)  # It raises ValueError for anything but a time.
    yield header
    yield from map(parse_object, _lines(text) if in_lines else map(bytes, listed.items))


def _lines(text: BufferedIOBase) -> Iterator[bytes]:
    size = 0
    while (line := text.readline(_MAX_PIECE)) != _CLOSING:
        raw = line.rstrip(b",\n")
        size += len(raw)
        if size > MAX_BYTES or len(line) == _MAX_PIECE:
            raise SnapshotError(
                f"it exceeds the limit of {MAX_BYTES >> 20} MiB in all, or of "
                f"{_MAX_PIECE >> 20} MiB for one object"
            )
        yield raw
    if text.read(1):  # This read also makes gzip verify its checksum.
        raise ValueError("something follows the List")


def parse_object(raw: bytes) -> Saved:
    found = msgspec.json.decode(raw, type=_SavedHead)
    meta = found.metadata
    if not (meta.uid and is_path_segment(meta.name) and is_path_segment(meta.namespace or "-")):
        raise ValueError("an object has no UID or no usable name")
    ref = ObjectRef(*GroupKind.of(found.api_version, found.kind), *meta.key)
    return Saved(found.api_version, ref, meta, raw, found.encrypted)
