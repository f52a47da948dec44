"""HTTP to one API server: connection pools, authentication, deadlines and retries.

Every failure leaves as a `KubeError`. Nothing waits without a deadline, and the number of
requests in flight is bounded.
"""

import asyncio
import os
import re
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import asynccontextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

import aiohttp
from multidict import CIMultiDict
from yarl import URL

from controller import __version__
from controller.kube.auth.credentials import Credentials
from controller.kube.errors import ApiError, NotLeaderError, ProxyFailedError, UnreachableError
from controller.kube.flow import FLOW
from controller.kube.slots import RequestClass, Slots
from controller.kube.status import error_from
from controller.kube.throttling import Throttling

USER_AGENT = f"kube-teardown/{__version__}"

_CONNECT_SECONDS = 10.0
# After this many 429s for one request, its caller's own backoff takes over.
_THROTTLED_TRIES = 4
_GROUP_VERSION = re.compile(r"/apis/([^/?]+)/([^/?]+)")
_RESOURCE_PATH = re.compile(
    r"/(?:api|apis/(?P<group>[^/?]+))/[^/?]+/"
    r"(?P<namespace>namespaces/[^/?]+/(?!(?:status|finalize)\b))?(?P<plural>[^/?]+)"
)
NETWORK_ERRORS = (aiohttp.ClientError, OSError, TimeoutError, ProxyFailedError)


@dataclass(frozen=True)
class Options:
    timeout: float = 35.0
    """For one request. Above a webhook's 30 s, so that the server gets to name a dead one."""
    watch_silence: float = 90.0
    """A watch that says nothing for this long is reopened. Bookmarks come every minute."""
    qps: float | None = None
    may_write: Callable[[], bool] | None = None
    """Called just before each write is sent."""
    on_response: Callable[[str, str, str], None] | None = None
    """Called with the status code, method and host of each request."""


class Transport:
    def __init__(self, credentials: Credentials, options: Options) -> None:
        self.credentials = credentials
        self.options = options
        self.host = URL(credentials.server).raw_authority.rpartition("@")[2]
        self.round_trip_seconds = options.timeout
        """The least time that a request has taken so far."""
        self._slots = Slots()
        self._writes_in_flight = 0
        self._next_turn = 0.0
        self._throttling = Throttling()
        socks_proxy = credentials.proxy if credentials.uses_socks else None
        self._http_proxy = URL(credentials.proxy) if credentials.proxy and not socks_proxy else None
        # Watches hold their connections for minutes, so they must not share a pool with requests.
        self._requests = new_session(
            aiohttp.ClientTimeout(options.timeout, _CONNECT_SECONDS), socks_proxy
        )
        self._watches = new_session(
            aiohttp.ClientTimeout(connect=_CONNECT_SECONDS, sock_read=options.watch_silence),
            socks_proxy,
        )

    async def close(self) -> None:
        await asyncio.gather(self._requests.close(), self._watches.close())

    async def request(
        self, method: str, path: str, headers: Mapping[str, str], body: bytes | None = None
    ) -> bytes:
        """The body of a successful response. `path` is already encoded, query included."""
        request = _classify(method, path, headers)
        exchange = partial(self._exchange, request, method, path, headers, body)
        signed_in_again = False
        throttled = 0
        self._writes_in_flight += request.writes
        try:
            while True:
                if self._throttling.refused:
                    await self._throttling.wait(request)
                try:
                    return await self._slots.run(request, exchange)
                except NETWORK_ERRORS as error:
                    raise self._unreachable(method, error) from None
                except ApiError as error:
                    if (
                        error.status == 401
                        and not signed_in_again
                        and self.credentials.invalidate()
                    ):
                        signed_in_again = True
                    elif error.status == 429 and throttled < _THROTTLED_TRIES:
                        throttled += 1
                    else:
                        raise
        finally:
            self._writes_in_flight -= request.writes

    def check_may_write(self) -> None:
        if self.options.may_write and not self.options.may_write():
            raise NotLeaderError("this process no longer holds the lease")

    def is_writing(self) -> bool:
        return self._writes_in_flight > 0

    @asynccontextmanager
    async def stream(
        self, path: str, headers: Mapping[str, str]
    ) -> AsyncIterator[aiohttp.StreamReader]:
        """The body of a watch, once the server has accepted it."""
        request = _classify("GET", path, headers)
        try:
            await self._wait_for_turn(request)
            async with asyncio.timeout(self.options.timeout):
                response = await self._open_watch(request, path, headers)
        except NETWORK_ERRORS as error:
            raise self._unreachable("GET", error) from None
        except ApiError as error:
            if error.status == 401:
                self.credentials.invalidate()
            raise
        try:
            yield response.content
        except NETWORK_ERRORS:
            pass  # A cut or silent stream is an ordinary end: the watch resumes where it was.
        finally:
            response.close()

    async def _exchange(
        self,
        request: RequestClass,
        method: str,
        path: str,
        headers: Mapping[str, str],
        body: bytes | None,
    ) -> bytes:
        # A 429 may have arrived while this request was waiting for its slot.
        if self._throttling.refused or self.options.qps:
            await self._wait_for_turn(request)
        signed = await self._signed(request, headers)
        if request.writes:
            self.check_may_write()
        began = time.monotonic()
        async with await self._send(self._requests, method, path, signed, body) as response:
            answer = await response.read()
        self.round_trip_seconds = min(self.round_trip_seconds, time.monotonic() - began)
        self._check(request, path, response, answer)
        return answer

    async def _wait_for_turn(self, request: RequestClass) -> None:
        await self._throttling.wait(request)
        if qps := self.options.qps:
            now = time.monotonic()
            turn = max(self._next_turn, now)
            self._next_turn = turn + 1 / qps
            if turn > now:
                await asyncio.sleep(turn - now)

    async def _open_watch(
        self, request: RequestClass, path: str, headers: Mapping[str, str]
    ) -> aiohttp.ClientResponse:
        response = await self._send(
            self._watches, "GET", path, await self._signed(request, headers)
        )
        body = b""
        if response.status >= 300:
            async with response:
                body = await response.read()
        self._check(request, path, response, body)
        return response

    def _send(
        self,
        session: aiohttp.ClientSession,
        method: str,
        path: str,
        headers: Mapping[str, str],
        body: bytes | None = None,
    ) -> Awaitable[aiohttp.ClientResponse]:
        """If the connection is lost, aiohttp sends a GET, PUT or DELETE once more. Our DELETEs
        are conditional, and a second PUT conflicts or writes the same, so that does no harm."""
        credentials = self.credentials
        return session.request(
            method,
            URL(credentials.server + path, encoded=True),
            headers=headers,
            data=body,
            ssl=credentials.ssl or True,
            server_hostname=credentials.server_hostname,
            proxy=self._http_proxy,
            allow_redirects=False,
        )

    async def _signed(self, request: RequestClass, headers: Mapping[str, str]) -> CIMultiDict[str]:
        merged = CIMultiDict(await self.credentials.headers())
        if request.user:
            # The kubeconfig's own groups would lend their rights to the impersonated account.
            merged = CIMultiDict((k, v) for k, v in merged.items() if "Impersonate-" not in k)
        merged.update(headers)
        return merged

    def _check(
        self, request: RequestClass, path: str, response: aiohttp.ClientResponse, body: bytes
    ) -> None:
        """Counts the answer, and raises the server's error if it is one."""
        if self.options.on_response:
            self.options.on_response(str(response.status), response.method, self.host)
        error = (
            _error_for(response, body, path, request.resource) if response.status >= 300 else None
        )
        if error and error.status == 429:
            self._throttling.note_refusal(request, error)
        else:
            self._throttling.note_other_answer(request)
        if error:
            raise error

    def _unreachable(self, method: str, error: Exception) -> UnreachableError:
        if self.options.on_response:
            self.options.on_response("<error>", method, self.host)
        return UnreachableError(f"cannot reach the API server at {self.host}: {cause_of(error)}")


def _classify(method: str, path: str, headers: Mapping[str, str]) -> RequestClass:
    resource = ""
    if parts := _RESOURCE_PATH.match(path):
        group, _, plural = parts.groups()
        resource = f"{plural}.{group}" if group else plural
    return RequestClass(FLOW.get(), headers.get("Impersonate-User", ""), resource, method != "GET")


def _error_for(response: aiohttp.ClientResponse, body: bytes, path: str, resource: str) -> ApiError:
    """The server's error. Where that does not name what has failed, the message adds it."""
    parts = _RESOURCE_PATH.match(path)
    error = error_from(
        body,
        code=response.status,
        secret="secrets" in path.partition("?")[0].split("/"),
        retry_after=response.headers.get("Retry-After"),
        in_namespace=bool(parts and parts["namespace"]),
    )
    if error.status == 503 and not error.reason and (named := _GROUP_VERSION.match(path)):
        # The aggregator answers for a dead APIService in plain text.
        service = f"{named[2]}.{named[1]}"
        error.args = (f"{error}; check that APIService {service} is available",)
        error.because("APIServiceDown", service)
    elif error.is_caused_by("WatchCacheNotReady"):
        error.args = (
            f"the API server cannot serve {resource} yet ({error}); if this lasts, check the "
            "conversion webhook of that kind",
        )
    return error


def new_session(timeout: aiohttp.ClientTimeout, socks_proxy: str | None) -> aiohttp.ClientSession:
    connector: aiohttp.TCPConnector
    if socks_proxy:
        from controller.kube.socks import SocksConnector  # Most commands need not import it.

        connector = SocksConnector(socks_proxy)
    else:
        connector = aiohttp.TCPConnector(limit=0)
    return aiohttp.ClientSession(
        connector=connector,
        timeout=timeout,
        # Compressing a list costs the server more than sending it.
        headers={"User-Agent": USER_AGENT, "Accept-Encoding": "identity"},
        cookie_jar=aiohttp.DummyCookieJar(),
    )


def cause_of(error: Any) -> str:
    """Why a request failed. aiohttp's messages quote the URL, whose selector may hold anything."""
    if isinstance(error, ProxyFailedError):
        return str(error)
    if isinstance(error, TimeoutError):
        return "the server did not answer in time"
    if isinstance(error, aiohttp.ClientConnectorCertificateError):
        detail = getattr(error.certificate_error, "verify_message", "")
        return f"its certificate is not trusted ({detail})"
    if isinstance(error, aiohttp.ClientSSLError):
        return "the TLS handshake failed"
    if isinstance(error, aiohttp.ClientConnectorDNSError):
        return "its name does not resolve"
    if isinstance(error, aiohttp.ClientHttpProxyError):
        return f"the proxy answered {error.status}"
    if isinstance(error, OSError) and error.errno and error.errno > 0:
        return os.strerror(error.errno).lower()
    return "the connection was lost"
