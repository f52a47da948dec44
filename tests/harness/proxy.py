"""A TLS proxy in front of a real API server, which logs requests and injects faults.

It runs on its own thread and forwards to its plane alone, with the caller's own credentials.
"""

import asyncio
import json
import ssl
import threading
from contextlib import suppress

import aiohttp
from aiohttp import web
from yarl import URL

from tests.harness.faults import Faults, Request, Rule, status_body
from tests.harness.objects import unique
from tests.harness.waiting import TIMEOUT, eventually

HOP_HEADERS = {"host", "connection", "content-length", "transfer-encoding", "accept-encoding"}
RULE_POLL = 0.01
MAX_BODY = 2**26  # above the server's own limit, so that the server is the one to refuse


class Outage(Rule):
    """A fault of whole connections. Its end takes effect before `remove` returns."""

    def __init__(self, action, restore):
        super().__init__(action)
        self._restore = restore

    def remove(self):
        if not self.removed.is_set():
            super().remove()
            self._restore()

    release = remove


class Proxy(Faults):
    def __init__(self, plane):
        super().__init__()
        self.plane = plane
        self.errors = []  # raised by the test's callbacks
        self._watches = []
        self._swallowed = []
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()
        self._run(self._start())
        self.server = f"https://127.0.0.1:{self.port}"
        self.kubeconfig = self.kubeconfig_for(plane.token)

    def kubeconfig_for(self, token):
        path = self.plane.directory / unique("proxy")
        return self.plane.write_kubeconfig(path, token, self.server)

    def cut_watches(self, path=""):
        """Drops the matching watches, once one is open. Returns how many there were."""
        return self._interrupt(path, "cut")

    def silence_watches(self, path=""):
        """The matching watches stay open but never deliver again. New ones work."""
        return self._interrupt(path, "silence")

    def expire_watches(self, path=""):
        """Ends the matching watches with a 410 ERROR event, losing any paused events."""
        return self._interrupt(path, "expire")

    def interrupt_watches(self, path, how):
        """Like the three above ("cut", "silence" or "expire"), but returns 0 if none is open."""

        async def tell():
            told = [
                order for r, order in self._watches if r.matches(path=path) and not order.done()
            ]
            for order in told:
                order.set_result(how)
            return len(told)

        return self._run(tell())

    def watching(self, path=""):
        return [request for request, _ in list(self._watches) if request.matches(path=path)]

    def refuse(self):
        """Drops every connection and refuses new ones."""
        return self._outage("refuse")

    def blackhole(self):
        """Drops every connection; new ones are accepted and never answered."""
        return self._outage("blackhole")

    def close(self):
        self._run(self._stop())
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    def _run(self, coroutine):
        return asyncio.run_coroutine_threadsafe(coroutine, self._loop).result(TIMEOUT)

    def _outage(self, mode):
        self._run(self._listen(mode))
        self.rules = [*self.rules, Outage(mode, lambda: self._run(self._listen("serve")))]
        return self.rules[-1]

    def _interrupt(self, path, how):
        return eventually(lambda: self.interrupt_watches(path, how), f"an open watch on {path!r}")

    async def _start(self):
        self._tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        self._tls.load_cert_chain(self.plane.cert_file, self.plane.key_file)
        trust = ssl.create_default_context(cafile=self.plane.ca_file)
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(ssl=trust, limit=0),
            timeout=aiohttp.ClientTimeout(),
            skip_auto_headers=["Accept-Encoding", "Content-Type"],
        )
        self._web = web.Server(self._handle, access_log=None, handler_cancellation=True)
        self._listener = await self._loop.create_server(self._web, "127.0.0.1", 0, ssl=self._tls)
        self.port = self._listener.sockets[0].getsockname()[1]

    async def _listen(self, mode):
        self._listener.close()
        for transport in [c.transport for c in self._web.connections] + self._swallowed:
            if transport:
                transport.abort()
        self._swallowed = []
        if mode == "serve":
            self._listener = await self._loop.create_server(
                self._web, "127.0.0.1", self.port, ssl=self._tls
            )
        elif mode == "blackhole":
            self._listener = await self._loop.create_server(
                lambda: _Swallow(self._swallowed), "127.0.0.1", self.port
            )

    async def _stop(self):
        await self._listen("refuse")
        tasks = asyncio.all_tasks() - {asyncio.current_task()}
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
        await self._session.close()

    async def _handle(self, incoming):
        body = await incoming.clone(client_max_size=MAX_BODY).read()
        headers = incoming.headers.copy()
        request = Request(incoming.method, incoming.path, dict(incoming.query), body, headers)
        self.requests.append(request)

        async def answer():
            with suppress(aiohttp.ClientError, OSError):
                return await self._answer(incoming, request)
            return None

        # A write that has left its sender still reaches the server when the sender dies.
        response = await (answer() if request.method == "GET" else asyncio.shield(answer()))
        if response is not None:
            return response
        if incoming.transport:
            incoming.transport.abort()
        return web.Response()

    async def _answer(self, incoming, request):
        """The response, or None to drop the connection."""
        for rule in self._taking(request, "fail", "hang", "hold", "call", "delay"):
            if rule.action == "fail":
                status, headers = rule.argument
                request.status = status["code"]
                return web.json_response(status, status=request.status, headers=headers)
            await self._stall(rule, request)
            if rule.action == "hang":
                return None
        async with self._session.request(
            request.method,
            URL(self.plane.server + incoming.raw_path, encoded=True),
            data=request.body or None,
            headers=_end_to_end(request.headers),
            allow_redirects=False,
        ) as upstream:
            request.status = upstream.status
            if next(self._taking(request, "lose"), None):
                return None
            head = {"status": upstream.status, "headers": _end_to_end(upstream.headers)}
            if request.watch and upstream.ok:
                return await self._stream(incoming, request, upstream, web.StreamResponse(**head))
            body = await upstream.read()
            for rule in self._taking(request, "rewrite"):
                body = json.dumps(rule.argument(json.loads(body))).encode()
            return web.Response(body=body, **head)

    async def _stall(self, rule, request):
        if rule.action == "delay":
            await asyncio.sleep(rule.argument)
        elif rule.action == "call":
            try:
                await asyncio.to_thread(rule.argument, request)
            except Exception as error:
                self.errors.append(error)
        else:
            await _removal(rule)

    async def _stream(self, incoming, request, upstream, response):
        await response.prepare(incoming)
        events, order = asyncio.Queue(), self._loop.create_future()
        reading = asyncio.create_task(self._read(upstream, events))
        writing = asyncio.create_task(self._write(request, events, response))
        order.add_done_callback(lambda _: writing.cancel())
        self._watches.append((request, order))
        try:
            await asyncio.wait([writing])
        finally:
            self._watches = [watch for watch in self._watches if watch[1] is not order]
            reading.cancel()
            writing.cancel()
        if not order.done():
            return response if writing.result() else None
        if order.result() == "silence":
            await asyncio.Event().wait()
        if order.result() == "cut":
            return None
        expired = {"type": "ERROR", "object": status_body(410, "too old resource version")}
        await response.write(json.dumps(expired).encode() + b"\n")
        return response

    async def _read(self, upstream, events):
        """Queues whole lines, and at last whether the stream ended cleanly."""
        pending = b""
        try:
            async for chunk in upstream.content.iter_any():
                *lines, pending = (pending + chunk).split(b"\n")
                for line in lines:
                    events.put_nowait((self._loop.time(), line + b"\n"))
        except aiohttp.ClientError:
            events.put_nowait((self._loop.time(), False))
        else:
            events.put_nowait((self._loop.time(), True))

    async def _write(self, request, events, response):
        while True:
            arrived, line = await events.get()
            for rule in self._taking(request, "pause events", "delay events"):
                if rule.action == "pause events":
                    await _removal(rule)
                else:
                    await asyncio.sleep(arrived + rule.argument - self._loop.time())
            if isinstance(line, bool):
                return line
            await response.write(line)


class _Swallow(asyncio.Protocol):
    def __init__(self, transports):
        self._transports = transports

    def connection_made(self, transport):
        self._transports.append(transport)


async def _removal(rule):
    while not rule.removed.is_set():  # noqa: ASYNC110 - the event belongs to the test's thread
        await asyncio.sleep(RULE_POLL)


def _end_to_end(headers):
    return [(name, value) for name, value in headers.items() if name.lower() not in HOP_HEADERS]
