"""Where snapshot files are kept, and how one is written so that a kill never leaves half of it."""

import fcntl
import io
import os
import re
import secrets
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from fnmatch import fnmatchcase
from pathlib import Path
from typing import IO

from controller.engine.snapshots.format import MAX_BYTES, Header, Saved, SnapshotError, decode

KEPT_DAYS = 30

_SUFFIX, _UNFINISHED = ".json.gz", ".unfinished"
_OUR_NAMES = "[0-9]" * 8 + "T" + "[0-9]" * 6 + f"Z-*{_SUFFIX}"
_DAY = 86_400


def default_directory() -> Path:
    return _our_directory("XDG_STATE_HOME", "~/.local/state")


def key_file() -> Path:
    """It is apart from the snapshots, so that a copy of their directory reveals no Secret."""
    return _our_directory("XDG_CONFIG_HOME", "~/.config") / "snapshot.key"


def _our_directory(variable: str, default: str) -> Path:
    chosen = Path(os.environ.get(variable, ""))
    # The XDG specification says to ignore a relative path.
    return (chosen if chosen.is_absolute() else Path(os.path.expanduser(default))) / "kube-teardown"


def new_path(target: str) -> Path:
    moment = time.strftime("%Y%m%dT%H%M%SZ", time.gmtime())
    return default_directory() / f"{moment}-{_in_name(target)}-{secrets.token_hex(2)}{_SUFFIX}"


def _in_name(target: str) -> str:
    return "-".join(re.findall(r"[a-z0-9]+", target.lower()))[:80]


def headers(target: str = "") -> Iterator[tuple[Path, Header | SnapshotError]]:
    """Each snapshot in the default directory. A month's deletions may have left thousands, so
    with `target` it does not open those that `new_path` has named for another."""
    words = _in_name(target)
    for path in default_directory().glob(f"*{_SUFFIX}"):
        if words not in path.name and fnmatchcase(path.name, _OUR_NAMES):
            continue
        try:
            with reading(path) as (header, _):
                yield path, header
        except SnapshotError as error:
            yield path, error


def remove_expired() -> None:
    """It also removes what an interrupted save has left, but no file that a person has named."""
    for pattern, days in ((_OUR_NAMES, KEPT_DAYS), (f".*{_UNFINISHED}", 1)):
        for path in default_directory().glob(pattern):
            with suppress(OSError):
                if path.stat().st_mtime < time.time() - days * _DAY:
                    path.unlink()


@contextmanager
def reading(path: Path) -> Iterator[tuple[Header, Iterator[Saved]]]:
    try:
        stream: io.BufferedIOBase = path.open("rb")
        if not stream.seekable():  # A pipe. It stays off the disk, since it may hold Secrets.
            with stream as pipe:
                stream = io.BytesIO(pipe.read(MAX_BYTES))
    except OSError as error:
        raise SnapshotError(f"cannot read {path}: {error.strerror}") from None
    with stream:
        yield decode(stream, str(path))


def check_writable(directory: Path) -> None:
    """Raises `OSError`."""
    with tempfile.TemporaryFile(dir=directory, buffering=0) as probe:
        probe.write(b"\0")


@contextmanager
def locked(directory: Path) -> Iterator[None]:
    """Keeps other commands from writing there. The lock ends with a killed process."""
    descriptor = os.open(directory, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        os.close(descriptor)


@contextmanager
def writing(path: Path) -> Iterator[IO[bytes]]:
    """The file gets its name only once it is whole and on the disk. Raises `OSError`."""
    descriptor, unfinished = tempfile.mkstemp(_UNFINISHED, ".", path.parent)  # Its mode is 0600.
    try:
        with open(descriptor, "wb") as stream:
            yield stream
            stream.flush()
            os.fsync(descriptor)
        os.replace(unfinished, path)
    finally:
        Path(unfinished).unlink(missing_ok=True)
    with suppress(OSError):  # Not every file system can sync a directory.
        directory = os.open(path.parent, os.O_RDONLY)
        try:
            os.fsync(directory)
        finally:
            os.close(directory)
