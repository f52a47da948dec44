"""Every change to a custom object, read from etcd itself, so that no API server can lose one.

It follows the whole keyspace, where revisions are consecutive: a gap is an error, never a guess.
"""

import base64
import http.client
import json
import queue
import socket
import threading
from contextlib import closing, suppress
from typing import NamedTuple

from tests.harness.waiting import TIMEOUT

EVERY_KEY = {"key": "AA==", "range_end": "AA=="}
CUSTOM = (b"/registry/example.com/", b"/registry/teardown.dev/")  # these are stored as JSON


class Change(NamedTuple):
    revision: int
    old: dict | None
    new: dict | None


class History:
    def __init__(self, etcd_socket):
        self._socket = str(etcd_socket)
        self.first = self.revision = self._newest()
        self._lines = queue.SimpleQueue()
        self._connection = self._connect(timeout=None)
        self._stream = self._connection.sock
        request = {**EVERY_KEY, "start_revision": self.revision + 1, "prev_kv": True}
        self._connection.request("POST", "/v3/watch", json.dumps({"create_request": request}))
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()

    def close(self):
        with suppress(OSError):
            self._stream.shutdown(socket.SHUT_RDWR)
        self._reader.join()
        self._connection.close()

    def arrived(self):
        """The changes that have come since the last call."""
        while not self._lines.empty():
            yield from self._parse(self._lines.get())

    def until_now(self):
        """The same, up to the newest revision that etcd has."""
        newest = self._newest()
        while self.revision < newest:
            yield from self._parse(self._lines.get(timeout=TIMEOUT))

    def _parse(self, line):
        result = json.loads(line).get("result")
        assert result, f"the watch of etcd failed: {line}"
        assert not result.get("canceled"), f"etcd ended the watch: {line}"
        for event in result.get("events", ()):
            revision = int(event["kv"]["mod_revision"])
            assert revision - self.revision in (0, 1), f"a gap from {self.revision} to {revision}"
            self.revision = revision
            if base64.b64decode(event["kv"]["key"]).startswith(CUSTOM):
                yield Change(revision, _value(event.get("prev_kv", {})), _value(event["kv"]))

    def _read(self):
        with suppress(OSError, http.client.HTTPException), self._connection.getresponse() as lines:
            for line in lines:
                self._lines.put(line)
        self._lines.put('{"error": "the connection was closed"}')

    def _newest(self):
        with closing(self._connect(TIMEOUT)) as connection:
            connection.request("POST", "/v3/kv/range", json.dumps({"key": "AA=="}))
            return int(json.load(connection.getresponse())["header"]["revision"])

    def _connect(self, timeout):
        connection = http.client.HTTPConnection("localhost")
        connection.sock = socket.socket(socket.AF_UNIX)
        connection.sock.settimeout(timeout)
        connection.sock.connect(self._socket)
        return connection


def _value(pair):
    return json.loads(base64.b64decode(pair["value"])) if "value" in pair else None
