"""Runs etcd on a Unix socket in the private directory, where no other user can reach it."""

import http.client
import json
import socket
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from controller.sandbox.errors import SandboxError
from controller.sandbox.processes import ProcessGroup

# etcd wants host:port even for a socket, and makes a file of that name in its working directory.
SOCKET = "etcd:0"
URL = f"unix://{SOCKET}"
PEER_URL = "unix://etcd-peer:0"
REQUEST_TIMEOUT = 60.0


def start(group: ProcessGroup, program: Path, more_flags: Sequence[str]) -> None:
    flags = [
        "--data-dir=etcd-data",
        f"--listen-client-urls={URL}",
        f"--advertise-client-urls={URL}",
        f"--listen-peer-urls={PEER_URL}",
        f"--initial-advertise-peer-urls={PEER_URL}",
        f"--initial-cluster=default={PEER_URL}",
        "--unsafe-no-fsync",
    ]
    process = group.spawn("etcd", [program, *flags, *more_flags])
    process.wait_until((group.directory / SOCKET).exists)


def compact(directory: Path) -> None:
    """Discards every revision but the newest."""
    # The write makes a new revision: etcd refuses to compact the same one twice.
    written = call(directory, "put", {"key": "AA=="})
    call(directory, "compaction", {"revision": written["header"]["revision"], "physical": True})


def call(directory: Path, method: str, body: dict[str, Any]) -> Any:
    """Calls a method of etcd's key-value API, in which keys are in base64."""
    connection = http.client.HTTPConnection("localhost")
    with socket.socket(socket.AF_UNIX) as connection.sock:
        connection.sock.settimeout(REQUEST_TIMEOUT)
        connection.sock.connect(str(directory / SOCKET))
        connection.request("POST", f"/v3/kv/{method}", json.dumps(body))
        with connection.getresponse() as response:
            if response.status != http.HTTPStatus.OK:
                raise SandboxError(f"etcd refused a {method}: {response.read().decode()}")
            return json.load(response)
