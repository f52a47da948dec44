"""Runs the product as its users do: the controller and the commands, each in its own process."""

import http.client
import json
import os
import signal
import subprocess
import sys
from contextlib import closing, contextmanager

from prometheus_client.parser import text_string_to_metric_families

from controller.sandbox.processes import Process, on_free_port
from tests.harness.forks import Forks
from tests.harness.kinds import ROOT
from tests.harness.objects import unique
from tests.harness.waiting import TIMEOUT

TEARDOWN = _MODULE = (sys.executable, "-m", "controller")
ENVIRONMENT = {"PYTHONPATH": str(ROOT), "NO_PROXY": "127.0.0.1", "COLUMNS": "200"}
# Importing aiohttp loads the system's certificate authorities, which is a fifth of a command's
# start. No server in a test has a certificate from one of them.
NO_SYSTEM_AUTHORITIES = {"SSL_CERT_FILE": os.devnull}
_forks = None  # The benchmarks and the soak use this module too, and start every process afresh.


@contextmanager
def forking():
    """Meanwhile, `run` and `Controller` start `teardown` as a fork wherever that is the same."""
    global _forks
    with closing(Forks({**os.environ, **ENVIRONMENT, **NO_SYSTEM_AUTHORITIES})) as _forks:
        yield
    _forks = None


def _can_fork(program, env):
    return _forks and tuple(program) == _MODULE and _forks.suits(env)


def _environment(plane, env):
    own = {"KUBECONFIG": os.devnull}
    if plane:
        own = {"KUBECONFIG": plane.kubeconfig, "KUBECACHEDIR": plane.directory / unique("cache")}
    env = {**os.environ, **ENVIRONMENT, **NO_SYSTEM_AUTHORITIES, **own, **(env or {})}
    return {name: str(value) for name, value in env.items() if value is not None}


def run(program, plane, *args, stdin="", env=None, timeout=TIMEOUT, fork=True):
    """Runs a command to its end, with KUBECONFIG set. None in `env` unsets a variable."""
    env, args = _environment(plane, env), [*map(str, args)]
    if fork and _can_fork(program, env):
        result = _forks.run(args, env, stdin, timeout)
    else:
        options = {"input": stdin, "env": env, "timeout": timeout}
        result = subprocess.run([*program, *args], capture_output=True, text=True, **options)
    assert "Traceback (most recent call last)" not in result.stderr, result.stderr
    return result


def output_of(*args, stdin=""):
    """What a `teardown` command prints that needs no cluster, and must succeed."""
    result = run(TEARDOWN, None, *args, stdin=stdin)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def start(plane, *args, stdin, output, env=None, fork=True):
    """Starts a `teardown` command on two descriptors, and does not wait for it."""
    env, args = _environment(plane, env), [*map(str, args)]
    if fork and _can_fork(TEARDOWN, env):
        return _forks.start(args, env, (stdin, output, output))
    return subprocess.Popen([*TEARDOWN, *args], env=env, stdin=stdin, stdout=output, stderr=output)


class Controller:
    """`teardown run`. It is a member of the plane's process group, so it cannot outlive it."""

    def __init__(self, plane, *flags, kubeconfig=None, env=None, program=None):
        self._plane, self._program = plane, program
        self._flags = ["--kubeconfig", kubeconfig or plane.kubeconfig, *map(str, flags)]
        self._env = {**ENVIRONMENT, **NO_SYSTEM_AUTHORITIES, **(env or {})}
        self._runs = []
        self._meant_to_run = False

    @property
    def pid(self):
        return self._runs[-1].popen.pid

    @property
    def logs(self):
        """The output of every run so far."""
        return "".join(process.log.read_text(errors="replace") for process in self._runs)

    def entries(self, **fields):
        lines = self.logs.splitlines(keepends=True)
        entries = [json.loads(line) for line in lines if line[0] == "{" and line[-1] == "\n"]
        return [entry for entry in entries if fields.items() <= entry.items()]

    def start(self, wait=True):
        """`wait` is True for /readyz, False for /healthz alone, or None not to wait at all."""
        assert not self._meant_to_run, "the controller is already running"

        def launch(port):
            self.address = f"127.0.0.1:{port}"
            flags = ["--metrics-bind-address", self.address, "--log-format", "json", *self._flags]
            process = self._spawn(["run", *map(str, flags)])
            self._runs.append(process)
            if wait is not None:
                process.wait_until(lambda: self.get("/readyz" if wait else "/healthz")[0] == 200)

        on_free_port(launch)
        self._meant_to_run = True
        return self

    def signal(self, number):
        self._runs[-1].popen.send_signal(number)

    def wait_exit(self):
        """Waits for an exit that the test expects, and returns its code."""
        self._meant_to_run = False
        return self._runs[-1].popen.wait(TIMEOUT)

    def stop(self):
        return self._end(signal.SIGTERM)

    def kill(self):
        return self._end(signal.SIGKILL)

    def restart(self):
        self.kill()
        return self.start()

    def get(self, path):
        """(status, text) from its HTTP endpoint; the status is None if nothing answers."""
        with closing(http.client.HTTPConnection(self.address, timeout=TIMEOUT)) as connection:
            try:
                connection.request("GET", path)
                response = connection.getresponse()
                return response.status, response.read().decode()
            except (OSError, http.client.HTTPException):
                return None, ""

    def metrics(self):
        """Every sample, each with .name, .labels and .value."""
        status, text = self.get("/metrics")
        assert status == 200, f"/metrics answered {status}"
        return [s for family in text_string_to_metric_families(text) for s in family.samples]

    def metric(self, name, /, **labels):
        """The sum of the series that have these labels."""
        samples = [s for s in self.metrics() if s.name == name]
        return sum(s.value for s in samples if labels.items() <= s.labels.items())

    def complaint(self):
        """What should fail the test, if anything."""
        if self._meant_to_run and (code := self._runs[-1].popen.poll()) is not None:
            return f"the controller died unasked, with status {code}"
        if "Traceback (most recent call last)" in self.logs or '"exception"' in self.logs:
            return "the controller logged a traceback"
        return None

    def close(self):
        for process in self._runs:
            process.kill()
            self._plane.group.processes.pop(process.name, None)

    def _spawn(self, args):
        name, group, program = unique("controller"), self._plane.group, self._program or TEARDOWN
        env = {key: str(value) for key, value in {**os.environ, **self._env}.items()}
        if not _can_fork(program, env):
            return group.spawn(name, [*program, *args], self._env)
        log = group.directory / f"{name}.log"
        with open(os.devnull) as nothing, log.open("wb") as output:
            streams = nothing.fileno(), output.fileno(), output.fileno()
            fork = _forks.start(
                args, env, streams, group.directory, os.getpgid(self._plane.pids["etcd"])
            )
        group.processes[name] = Process(name, fork, log)
        return group.processes[name]

    def _end(self, number):
        assert self._runs[-1].popen.poll() is None, "the controller had already exited"
        self.signal(number)
        return self.wait_exit()
