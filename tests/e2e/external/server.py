"""An HTTP server on loopback that answers as a test tells it to, and remembers each request."""

import ssl
import threading
import time
from contextlib import suppress
from email.message import Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple

from controller.sandbox.pki import write_serving_certificate

HANG, GIGABYTE = "hang", "gigabyte"


class Seen(NamedTuple):
    method: str
    path: str
    headers: Message
    body: bytes
    at: float


class Server(ThreadingHTTPServer):
    def __init__(self, tls_directory=None):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.answers = [204]
        """Each is a status, (status, headers), HANG or GIGABYTE. The last one is repeated."""
        self.seen, self.bytes_sent, self.closing = [], 0, threading.Event()
        self.url = f"http{'s' if tls_directory else ''}://127.0.0.1:{self.server_port}"
        if tls_directory:
            authority, *pair = (tls_directory / name for name in ("ca", "certificate", "key"))
            write_serving_certificate(authority, *pair)
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(*pair)
            self.socket = context.wrap_socket(self.socket, server_side=True)
            self.authority = authority.read_bytes()
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def __exit__(self, *_):
        self.closing.set()
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    def answer(self):
        server = self.server
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        answer = server.answers.pop(0) if server.answers[1:] else server.answers[0]
        server.seen.append(Seen(self.command, self.path, self.headers, body, time.monotonic()))
        if answer == HANG:
            server.closing.wait()
            return
        # Like a careless API, it quotes the request's credentials in its answer.
        chunks = [str(self.headers).encode()]
        if answer == GIGABYTE:
            answer, chunks = 200, [bytes(1 << 20)] * 1024
        status, headers = answer if isinstance(answer, tuple) else (answer, {})
        self.send_response(status, self.headers.get("Authorization"))
        for name, value in headers.items():
            self.send_header(name, value)
        with suppress(OSError):
            self.end_headers()
            for chunk in chunks if status != 204 else ():
                server.bytes_sent += self.wfile.write(chunk)

    do_DELETE = do_POST = do_GET = answer

    def log_message(self, *_):
        pass
