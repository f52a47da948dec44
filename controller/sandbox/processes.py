"""Runs programs in a private temporary directory, and guarantees that neither outlives us.

A janitor process waits for the end of a pipe that only we hold. However we end, SIGKILL included,
the pipe closes, and the janitor kills the programs and removes the directory.
"""

import os
import random
import socket
import subprocess
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from controller.sandbox.errors import SandboxError

START_TIMEOUT = 120.0  # seconds; a start takes a few, but many more on a loaded machine
POLL_INTERVAL = 0.05
TAIL_LINES = 15
PORTS = range(20000, 32000)  # below the ephemeral range: no outgoing connection takes one
PORT_ATTEMPTS = 5
# The second removal catches a file that a dying program was still creating.
JANITOR = 'read _; kill -s KILL -- "-$1"; rm -rf "$2" || { sleep 1; rm -rf "$2"; }'


class PortTakenError(SandboxError):
    """Another program bound the port between our choosing it and using it."""


class Process:
    def __init__(self, name: str, popen: subprocess.Popen[bytes], log: Path) -> None:
        self.name = name
        self.popen = popen
        self.log = log

    def check(self) -> None:
        """Raises if the program has ended."""
        if (code := self.popen.poll()) is not None:
            tail = self._tail()
            error = PortTakenError if "address already in use" in tail.lower() else SandboxError
            raise error(f"{self.name} exited with status {code}. Its log ends:\n{tail}")

    def wait_until(self, ready: Callable[[], object], what: str = "become ready") -> None:
        deadline = time.monotonic() + START_TIMEOUT
        while not ready():
            self.check()
            if time.monotonic() > deadline:
                raise SandboxError(
                    f"{self.name} did not {what} in {START_TIMEOUT:.0f} s. "
                    f"Its log ends:\n{self._tail()}"
                )
            time.sleep(POLL_INTERVAL)

    def kill(self) -> None:
        self.popen.kill()
        self.popen.wait()

    def _tail(self) -> str:
        return "\n".join(self.log.read_text(errors="replace").splitlines()[-TAIL_LINES:])


class ProcessGroup:
    """Programs that end together. The terminal's Ctrl-C reaches us, and not them."""

    def __init__(self) -> None:
        self.directory = Path(tempfile.mkdtemp(prefix="teardown-sandbox-"))
        self.processes: dict[str, Process] = {}
        # An idle leader keeps the group's id ours while its members come and go.
        self._leader = subprocess.Popen(["cat"], stdin=subprocess.PIPE, process_group=0)
        self._janitor = subprocess.Popen(
            ["sh", "-c", JANITOR, "janitor", str(self._leader.pid), self.directory],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )

    def spawn(
        self, name: str, command: Sequence[str | Path], env: Mapping[str, str] | None = None
    ) -> Process:
        """Starts a program with a fresh log. `env` is added to our own environment."""
        log = self.directory / f"{name}.log"
        # etcd reads ETCD_* as flags, and refuses to start when one repeats a flag of ours.
        inherited = {k: v for k, v in os.environ.items() if not k.startswith("ETCD_")}
        try:
            with log.open("wb") as output:
                popen = subprocess.Popen(
                    command,
                    cwd=self.directory,
                    env={**inherited, **(env or {})},
                    stdin=subprocess.DEVNULL,
                    stdout=output,
                    stderr=output,
                    process_group=self._leader.pid,
                )
        except OSError as error:
            raise SandboxError(f"cannot run {command[0]}: {error.strerror}") from error
        self.processes[name] = Process(name, popen, log)
        return self.processes[name]

    def close(self) -> None:
        for process in reversed(self.processes.values()):
            process.kill()
        self.processes.clear()
        for helper in (self._janitor, self._leader):
            if helper.returncode is None:
                helper.communicate()


def free_port() -> int:
    for port in random.SystemRandom().sample(PORTS, 100):
        with socket.socket() as probe:
            try:
                probe.bind(("127.0.0.1", port))
            except OSError:
                continue
            return port
    raise SandboxError(f"cannot bind any loopback port from {PORTS.start} to {PORTS.stop}")


def on_free_port(start: Callable[[int], None]) -> None:
    """Calls `start` with a free port, and with another if it loses the race for that one."""
    for attempts_left in reversed(range(PORT_ATTEMPTS)):
        try:
            return start(free_port())
        except PortTakenError:
            if not attempts_left:
                raise
    return None
