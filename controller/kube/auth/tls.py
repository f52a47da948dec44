"""Builds TLS contexts from PEM text. A private key is never left on disk."""

import os
import ssl
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from controller.kube.errors import CredentialsError


class _TlsContext(ssl.SSLContext):
    server_name: str | None = None

    def wrap_bio(
        self,
        incoming: ssl.MemoryBIO,
        outgoing: ssl.MemoryBIO,
        server_side: bool = False,
        server_hostname: str | bytes | None = None,
        session: ssl.SSLSession | None = None,
    ) -> ssl.SSLObject:
        name = self.server_name or server_hostname
        return super().wrap_bio(incoming, outgoing, server_side, name, session)


class Trust(NamedTuple):
    """Which servers to trust: those that `authority` signed, or else the system's roots."""

    authority: bytes | None = None
    insecure: bool = False
    server_name: str | None = None
    """The name that the certificate must have, whichever host the connection is made to."""

    def context(self, key_pair: bytes | None = None) -> ssl.SSLContext:
        """A client context that presents `key_pair`, a certificate chain and its key."""
        # Not create_default_context: from Python 3.13 it is strict, and rejects many clusters' CAs.
        context = _TlsContext(ssl.PROTOCOL_TLS_CLIENT)
        context.server_name = self.server_name
        # Like Go, accept an intermediate certificate as the authority.
        context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
        if self.insecure:
            context.check_hostname = False
            context.verify_mode = ssl.CERT_NONE
        elif self.authority is None:
            context.load_default_certs()
        else:
            try:
                context.load_verify_locations(cadata=self.authority.decode("ascii", "ignore"))
            except (ssl.SSLError, ValueError):
                raise CredentialsError(
                    "the certificate authority is not a PEM certificate"
                ) from None
        if key_pair is not None:
            _present(context, key_pair)
        return context


def _present(context: ssl.SSLContext, key_pair: bytes) -> None:
    try:
        with _as_file(key_pair) as path:
            # With no password given, OpenSSL would stop to ask the terminal for one.
            context.load_cert_chain(path, password="")
    except ssl.SSLError:
        raise CredentialsError(
            "the client certificate and key are not a matching, unencrypted PEM pair"
        ) from None
    except OSError as error:
        raise CredentialsError(f"cannot load the client certificate: {error.strerror}") from None


@contextmanager
def _as_file(content: bytes) -> Iterator[str]:
    """The ssl module reads keys only from a path. On Linux, that path can be in memory."""
    if hasattr(os, "memfd_create") and os.path.isdir("/proc/self/fd"):
        with open(os.memfd_create("key-pair"), "wb") as memory:
            memory.write(content)
            memory.flush()
            yield f"/proc/self/fd/{memory.fileno()}"
    else:
        import tempfile

        with tempfile.NamedTemporaryFile() as private:
            private.write(content)
            private.flush()
            yield private.name
