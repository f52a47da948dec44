"""Encrypts the Secrets in a snapshot file, so that the file alone reveals no value.

Each is encrypted by itself, so a missing key loses nothing else. It follows the recipe "Using
passwords with Fernet" of `cryptography`, so a key may be any text.
"""

import base64
import os
import secrets
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from controller.engine.snapshots import collect
from controller.engine.snapshots.format import Ciphertext, Saved, SnapshotError, parse_object
from controller.graph.relations import ownership
from controller.ops.snapshots import files

if TYPE_CHECKING:
    from cryptography.fernet import Fernet

KEY_VARIABLE = "TEARDOWN_SNAPSHOT_KEY"

# They are part of the file format. A derivation takes 16 MiB, and about 50 ms.
_SCRYPT_COST = {"n": 1 << 14, "r": 8, "p": 1}


class SnapshotKey:
    """The key in the environment, or else the one in the user's configuration directory."""

    def __init__(self) -> None:
        self._from_environment = os.fsencode(os.environ.get(KEY_VARIABLE, "")).strip()
        self._file = files.key_file()
        self._salt = secrets.token_bytes(16)
        self._by_salt: dict[bytes, Fernet] = {}

    def __str__(self) -> str:
        return f"the key in {f'${KEY_VARIABLE}' if self._from_environment else self._file}"

    def make_if_absent(self) -> None:
        """Raises `SnapshotError` unless there then is a key that can be used."""
        if not self._from_environment:
            try:
                _make_key_file(self._file)
            except OSError as error:
                raise SnapshotError(f"cannot make {self} ({error.strerror})") from None
        self._fernet(self._salt)

    def encrypt(self, saved: Saved) -> bytes:
        """The object as it goes into the file. Raises `SnapshotError`."""
        if self._salt not in self._by_salt:
            self.make_if_absent()
        token = self._fernet(self._salt).encrypt(saved.raw).decode()
        return collect.without_values(
            saved.api_version, saved.ref.kind, saved.meta, Ciphertext(self._salt, token)
        )

    def decrypt(self, saved: Saved) -> Saved:
        """Raises `SnapshotError`, whose message is a clause about the object."""
        from cryptography.fernet import InvalidToken

        assert saved.encrypted
        try:
            raw = self._fernet(saved.encrypted.salt).decrypt(saved.encrypted.token.encode())
        except SnapshotError as error:
            cause = str(error)
        except InvalidToken:
            cause = f"{self} is the wrong one, or the snapshot was edited"
        else:
            # Otherwise whoever can edit the file could have a Secret created where they read it.
            if (whole := parse_object(raw)).ref != saved.ref:
                raise SnapshotError(f"it was encrypted as {whole.ref}, and cannot be renamed")
            # A later save may have put back an owner that the deletion had taken off.
            lacks_owners = ownership.owner_uids(whole.meta) < ownership.owner_uids(saved.meta)
            return whole.with_owners(ownership.references(saved.meta)) if lacks_owners else whole
        raise SnapshotError(
            f"it is encrypted, and {cause}; set ${KEY_VARIABLE} to the key that it was saved with"
        )

    @cached_property
    def _text(self) -> bytes:
        try:
            text = self._from_environment or self._file.read_bytes().strip()
        except OSError as error:
            raise SnapshotError(f"{self} cannot be read ({error.strerror})") from None
        if not text:
            raise SnapshotError(f"{self} is empty")
        return text

    def _fernet(self, salt: bytes) -> "Fernet":
        from cryptography.fernet import Fernet
        from cryptography.hazmat.primitives.kdf.scrypt import Scrypt

        if salt not in self._by_salt:
            derived = Scrypt(salt, length=32, **_SCRYPT_COST).derive(self._text)
            self._by_salt[salt] = Fernet(base64.urlsafe_b64encode(derived))
        return self._by_salt[salt]


def _make_key_file(path: Path) -> None:
    """A key is never replaced, not even by a command that starts at the same moment."""
    if os.path.lexists(path):
        return
    path.parent.mkdir(0o700, parents=True, exist_ok=True)
    with files.locked(path.parent):
        if not os.path.lexists(path):
            with files.writing(path) as stream:
                stream.write(f"{secrets.token_urlsafe(32)}\n".encode())
