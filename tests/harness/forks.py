"""Starts `teardown` by forking a Python that has already imported it.

Imports are most of what a short command costs. A fork is still a process of its own, with its own
arguments, environment, directory, streams, signals and exit status.
"""

import itertools
import json
import os
import select
import signal
import socket
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

SERVER = Path(__file__).with_name("fork_server.py")
# Python or a library reads these variables while it starts, so a fork would ignore a change.
READ_AT_START = ("PYTHON", "SSL_", "LANG", "LC_", "TZ")


class Forks:
    """Two fork servers that take turns.

    The forks of one server share its hash seed. With two, nothing can come to depend on the order
    of a set being the same in the next command, or in the controller after a restart.
    """

    def __init__(self, env):
        self._env = env
        self._servers = {}
        self._turns = itertools.cycle(range(2))
        self._lock = threading.Lock()

    def suits(self, env):
        return _read_at_start(env) == _read_at_start(self._env)

    def start(self, arguments, env, streams, cwd=None, process_group=None):
        """`streams` are three descriptors, which the caller still has to close."""
        ours, theirs = socket.socketpair()
        with theirs, self._lock:
            if (turn := next(self._turns)) not in self._servers:
                self._servers[turn] = self._start_server()
            server, requests = self._servers[turn]
            socket.send_fds(requests, [b"."], [theirs.fileno(), *streams])
        request = {
            "arguments": arguments,
            "env": env,
            "cwd": str(cwd or Path.cwd()),
            "process_group": process_group or os.getpgrp(),
        }
        try:
            ours.sendall(f"{json.dumps(request)}\n".encode())
            return Fork(arguments, ours)
        except (OSError, ValueError) as error:
            server.kill()
            complaint = server.communicate()[1].decode()
            raise AssertionError(f"the fork server failed:\n{complaint}") from error

    def run(self, arguments, env, stdin, timeout):
        """Like `subprocess.run`, with pipes for all three streams."""
        (child_in, to_in), (from_out, child_out), (from_err, child_err) = (os.pipe() for _ in "012")
        with ThreadPoolExecutor(3) as pool:
            pool.submit(_write, to_in, stdin)
            output, errors = pool.submit(_read, from_out), pool.submit(_read, from_err)
            try:
                process = self.start(arguments, env, (child_in, child_out, child_err))
            finally:
                for descriptor in (child_in, child_out, child_err):
                    os.close(descriptor)
            try:
                code = process.wait(timeout)
            finally:
                process.kill()
        return subprocess.CompletedProcess(arguments, code, output.result(), errors.result())

    def close(self):
        for server, requests in self._servers.values():
            requests.close()
            server.kill()
            server.__exit__(None, None, None)

    def _start_server(self):
        ours, theirs = socket.socketpair()
        with theirs:
            # A fork keeps the server's `sys.stdin` and the like, which must not expect to seek.
            pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
            command = [sys.executable, "-P", SERVER, str(theirs.fileno())]
            server = subprocess.Popen(command, env=self._env, pass_fds=[theirs.fileno()], **pipes)
        return server, ours


class Fork:
    """What the harness needs of `subprocess.Popen`, for a process that is not our child."""

    def __init__(self, args, connection):
        self.args, self.returncode = args, None
        with connection:
            self._reports = connection.makefile("rb", buffering=0)
        self._lock = threading.Lock()
        self.pid = int(self._reports.readline())

    def poll(self):
        return self._status(0)

    def wait(self, timeout=None):
        if self._status(timeout) is None:
            raise subprocess.TimeoutExpired(self.args, timeout)
        return self.returncode

    def send_signal(self, number):
        if self.poll() is None:
            with suppress(ProcessLookupError):
                os.kill(self.pid, number)

    def kill(self):
        self.send_signal(signal.SIGKILL)

    def _status(self, timeout):
        if self.returncode is None and select.select([self._reports], [], [], timeout)[0]:
            with self._lock:
                if self.returncode is None:
                    self.returncode = int(self._reports.readline())
        return self.returncode


def _write(descriptor, text):
    with suppress(BrokenPipeError), open(descriptor, "w") as pipe:
        pipe.write(text or "")


def _read(descriptor):
    with open(descriptor) as pipe:
        return pipe.read()


def _read_at_start(env):
    return {name: value for name, value in env.items() if name.startswith(READ_AT_START)}
