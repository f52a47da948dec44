"""Where a cluster is and how to sign in to it, kept fresh.

However many requests ask or are refused, one refresh runs at a time, and refreshes that do not
help grow further apart.
"""

import asyncio
import math
import os
from collections.abc import Awaitable, Callable, Mapping, Sequence
from pathlib import Path
from time import monotonic
from typing import NamedTuple

from multidict import CIMultiDict, CIMultiDictProxy

from controller.kube.auth.proxies import is_loopback, is_socks, proxy_from_environment
from controller.kube.auth.tls import Trust
from controller.kube.errors import CredentialsError
from controller.kube.retry import Backoff

SERVICE_ACCOUNT_DIR = "/var/run/secrets/kubernetes.io/serviceaccount"
REREAD_SECONDS = 60.0
"""The kubelet replaces a token at least two minutes before it expires."""
FIRST_PAUSE, LONGEST_PAUSE = 1.0, 30.0
"""Between refreshes that fail, or whose result the server refuses."""


class Grant(NamedTuple):
    """What proves who we are, and for how many seconds to use it before asking again."""

    authorization: str | None = None
    key_pair: bytes | None = None
    lifetime: float = math.inf

    def __repr__(self) -> str:
        return "Grant(...)"


Refresh = Callable[[], Awaitable[Grant]]


class _Pause:
    """A pause that doubles while failures continue, and is reset after a time without any."""

    def __init__(self) -> None:
        self.until = -math.inf
        self._failures = 0

    def begin(self) -> None:
        now = monotonic()
        lasting = now < self.until + LONGEST_PAUSE
        self._failures = self._failures + 1 if lasting else 1
        self.until = now + Backoff(FIRST_PAUSE, LONGEST_PAUSE).pause(self._failures)


class Credentials:
    def __init__(
        self,
        server: str,
        *,
        namespace: str = "default",
        trust: Trust | None = None,
        server_hostname: str | None = None,
        proxy: str | None = None,
        grant: Grant | None = None,
        refresh: Refresh | None = None,
        impersonation: Sequence[tuple[str, str]] = (),
    ) -> None:
        """`grant` serves for its lifetime. After that, or without one, `refresh` is asked."""
        self.server = server.rstrip("/")
        self.namespace = namespace
        self.server_hostname = server_hostname
        self.proxy = proxy or proxy_from_environment(self.server)
        self.uses_socks = bool(self.proxy and is_socks(self.proxy))
        trust = trust or Trust()
        if self.uses_socks:
            # aiohttp-socks ignores a request's server_hostname, so the TLS context carries it.
            trust = trust._replace(server_name=server_hostname)
        self._trust = trust if server.startswith("https:") else None
        self._refresh = refresh
        self._impersonation = impersonation
        self._grant = grant or Grant()
        self._headers = self._headers_for(self._grant)
        self.ssl = self._trust.context(self._grant.key_pair) if self._trust else None
        self._fresh_until = -math.inf if refresh and not grant else self._expiry(self._grant)
        self._refreshing = asyncio.Lock()
        self._changed = False
        self._failure = ""
        self._after_failure = _Pause()
        self._after_refusal = _Pause()

    async def headers(self) -> Mapping[str, str]:
        """The headers for a request. A name can repeat, so copy them with `CIMultiDict`.

        Read `ssl` after this returns: a refresh can bring a new client certificate.
        """
        if self._refresh and monotonic() >= self._fresh_until:
            async with self._refreshing:
                if monotonic() >= self._fresh_until:
                    await self._renew(self._refresh)
        return self._headers

    def leave_event_loop(self) -> None:
        """Call it before using these credentials in another event loop."""
        self._refreshing = asyncio.Lock()

    def invalidate(self) -> bool:
        """Notes a 401, and says whether one more try could carry something new."""
        if self._refresh is None:
            return False
        if monotonic() >= self._fresh_until:
            return True
        if monotonic() < self._after_refusal.until:
            # The refused request may have left before the latest refresh.
            return self._changed
        self._after_refusal.begin()
        self._fresh_until = -math.inf
        return True

    async def _renew(self, refresh: Refresh) -> None:
        if monotonic() < self._after_failure.until:
            raise CredentialsError(self._failure)
        try:
            grant = await refresh()
            headers = self._headers_for(grant)
            if self._trust and grant.key_pair != self._grant.key_pair:
                self.ssl = self._trust.context(grant.key_pair)
        except CredentialsError as error:
            self._failure = str(error)
            self._after_failure.begin()
            raise
        self._changed = grant[:2] != self._grant[:2]
        self._grant, self._headers, self._fresh_until = grant, headers, self._expiry(grant)

    @staticmethod
    def _expiry(grant: Grant) -> float:
        return monotonic() + max(grant.lifetime, FIRST_PAUSE)

    def _headers_for(self, grant: Grant) -> Mapping[str, str]:
        headers = CIMultiDict(self._impersonation)
        # Like kubectl, keep tokens off the network when there is no TLS.
        if grant.authorization and (self._trust or is_loopback(self.server)):
            headers["Authorization"] = grant.authorization
        for name, value in headers.items():
            if not value.isprintable():
                raise CredentialsError(f"the value for {name} holds a control character")
        return CIMultiDictProxy(headers)


class RereadFiles:
    """Credentials that are read again every minute, since something else may rotate them."""

    def __init__(self, read: Callable[[], Grant]) -> None:
        self._read = read
        self.latest = read()._replace(lifetime=REREAD_SECONDS)

    async def __call__(self) -> Grant:
        try:
            grant = self._read()._replace(lifetime=REREAD_SECONDS)
            if grant.key_pair != self.latest.key_pair:
                Trust(insecure=True).context(grant.key_pair)  # raises if only one file is new
        except CredentialsError:
            # The files are probably being rotated. What was read before usually still works.
            return self.latest._replace(lifetime=FIRST_PAUSE)
        self.latest = grant
        return grant


def read_file(path: str | Path, what: str) -> bytes:
    try:
        content = Path(path).read_bytes().strip()
    except (OSError, ValueError) as error:
        cause = getattr(error, "strerror", None) or "not a usable path"
        raise CredentialsError(f"cannot read the {what} {str(path)!r}: {cause}") from None
    if not content:
        raise CredentialsError(f"the {what} {str(path)!r} is empty")
    return content


def bearer(token: str | bytes) -> str:
    text = token if isinstance(token, str) else token.decode(errors="replace")
    return f"Bearer {text.strip()}"


def in_pod() -> bool:
    return bool(os.environ.get("KUBERNETES_SERVICE_HOST"))


def _account_directory() -> Path:
    return Path(os.environ.get("TEARDOWN_SERVICE_ACCOUNT_DIR") or SERVICE_ACCOUNT_DIR)


def default_namespace() -> str:
    """For when no context names one. In a Pod, kubectl takes the Pod's, whatever the cluster."""
    directory = _account_directory()
    if not (in_pod() and os.path.isfile(directory / "token")):
        return "default"
    if namespace := os.environ.get("POD_NAMESPACE"):
        return namespace
    try:
        return read_file(directory / "namespace", "namespace").decode(errors="replace")
    except CredentialsError:
        return "default"


def in_cluster(impersonation: Sequence[tuple[str, str]] = (), token: str = "") -> Credentials:
    """The service account of the Pod that this process runs in, or `token` in its place."""
    if not in_pod():
        raise CredentialsError("not running in a Pod: KUBERNETES_SERVICE_HOST is not set")
    host = os.environ["KUBERNETES_SERVICE_HOST"].strip("[]")
    port = os.environ.get("KUBERNETES_SERVICE_PORT") or "443"
    directory = _account_directory()
    files = RereadFiles(
        lambda: Grant(bearer(token or read_file(directory / "token", "service account token")))
    )
    return Credentials(
        f"https://[{host}]:{port}" if ":" in host else f"https://{host}:{port}",
        namespace=default_namespace(),
        trust=Trust(read_file(directory / "ca.crt", "certificate authority")),
        grant=files.latest,
        refresh=files,
        impersonation=impersonation,
    )
