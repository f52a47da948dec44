"""Serves /metrics, /healthz and /readyz from the event loop, so a stuck loop fails its probe."""

import os
import socket
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager

import structlog
from aiohttp import web
from prometheus_client import generate_latest

from controller.runtime.metrics import REGISTRY

OFF = "0"
TEXT_FORMAT = "text/plain; version=0.0.4; charset=utf-8"
CLOSE_SECONDS = 0.5
"""A scraper that lingers must not hold up a stop."""

log = structlog.get_logger()


class EndpointError(Exception):
    """The address is malformed, or cannot be listened on."""


@asynccontextmanager
async def serve(address: str, ready: Callable[[], str | None]) -> AsyncIterator[int | None]:
    """Yields the port, or None when off. `ready` returns None, or else why not."""
    if address == OFF:
        yield None
        return

    async def metrics(_: web.Request) -> web.Response:
        return web.Response(body=generate_latest(REGISTRY), headers={"Content-Type": TEXT_FORMAT})

    async def healthz(_: web.Request) -> web.Response:
        return web.Response(text="ok")

    async def readyz(_: web.Request) -> web.Response:
        why_not = ready()
        return web.Response(text=why_not or "ok", status=200 if why_not is None else 503)

    app = web.Application()
    app.add_routes(web.get(f"/{page.__name__}", page) for page in (metrics, healthz, readyz))
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=CLOSE_SECONDS)
    with _listen(address) as listener:
        await runner.setup()
        try:
            host, port = listener.getsockname()[:2]
            await web.SockSite(runner, listener).start()
            log.info("serving metrics and probes", host=host, port=port)
            yield port
        finally:
            await runner.cleanup()


def _listen(address: str) -> socket.socket:
    host, colon, port = address.rpartition(":")
    bracketed = host.startswith("[") and host.endswith("]")
    numeric = port.isascii() and port.isdigit() and len(port) <= 5 and int(port) <= 65535
    if not colon or not numeric or (":" in host and not bracketed):
        raise EndpointError(
            f"{address!r} is not an address to listen on; "
            "write it like :8080, 127.0.0.1:8080 or [::1]:8080, or 0 for none"
        )
    everywhere = not host and socket.has_dualstack_ipv6()
    family = socket.AF_INET6 if bracketed or everywhere else socket.AF_INET
    try:
        place = socket.getaddrinfo(
            host.strip("[]") or None, int(port), family, socket.SOCK_STREAM, 0, socket.AI_PASSIVE
        )[0][4]
        return socket.create_server(place, family=family, dualstack_ipv6=everywhere)
    except (socket.gaierror, UnicodeError):
        cause = "there is no such host"
    except OSError as error:
        cause = os.strerror(error.errno or 0).lower()
    raise EndpointError(f"cannot listen on {address!r}: {cause}; choose another, or 0 for none")
