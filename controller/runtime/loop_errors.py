"""Passes on every error that the event loop reports, but for one false alarm of uvloop's.

When a request is cancelled just as its TLS handshake ends, uvloop closes the socket, writes to it
once more, and calls that fatal. Nobody was going to use the connection.
"""

import asyncio
from typing import Any


def report(loop: asyncio.AbstractEventLoop, context: dict[str, Any]) -> None:
    in_tls = context.get("message") == "Fatal error on SSL protocol"
    if not (in_tls and str(context.get("exception")).endswith("the handler is closed")):
        loop.default_exception_handler(context)
