"""`teardown sandbox` gives a working cluster, and however it ends, it leaves nothing behind."""

import os
import re
import signal
import subprocess
from pathlib import Path
from types import SimpleNamespace

import pytest

from controller.sandbox import binaries
from tests.harness import eventually
from tests.harness.processes import ENVIRONMENT, TEARDOWN
from tests.harness.waiting import TIMEOUT

pytestmark = pytest.mark.server

USERS_KUBECONFIG = "not: [even, valid"  # whatever read it would fail


def process_table():
    listing = subprocess.check_output(["ps", "-A", "-o", "pid=,ppid=,stat="], text=True)
    rows = map(str.split, listing.splitlines())
    return {int(pid): int(parent) for pid, parent, state in rows if not state.startswith("Z")}


@pytest.fixture
def sandbox(tmp_path):
    home, temporary, output = tmp_path / "home", tmp_path / "tmp", tmp_path / "output"
    config = home / ".kube" / "config"
    config.parent.mkdir(parents=True)
    config.write_text(USERS_KUBECONFIG)
    temporary.mkdir()
    env = {"HOME": home, "TMPDIR": temporary, "KUBECONFIG": config}
    env[binaries.ASSETS_VARIABLE] = binaries.locate().etcd.parent
    started = []

    def start(*flags):
        with output.open("w") as log:
            process = subprocess.Popen(
                [*TEARDOWN, "sandbox", *flags],
                env={**os.environ, **ENVIRONMENT, **env},
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        started.append(process)
        return process

    def children():
        return {pid for pid, parent in process_table().items() if parent == started[0].pid}

    def assert_nothing_left(pids):
        eventually(lambda: not pids & process_table().keys() and not list(temporary.iterdir()))
        assert set(home.rglob("*")) == {config.parent, config}
        assert config.read_text() == USERS_KUBECONFIG

    yield SimpleNamespace(
        start=start, children=children, output=output.read_text, left=assert_nothing_left
    )
    for process in started:
        process.kill()
        process.wait()


def test_ctrl_c_ends_a_working_sandbox_and_leaves_nothing(sandbox, tmp_path):
    process = sandbox.start()
    eventually(lambda: "Ctrl-C" in sandbox.output() or process.poll() is not None, timeout=240)
    assert process.poll() is None, sandbox.output()
    kubeconfig = re.search(r"export KUBECONFIG=(\S+)", sandbox.output())[1]
    kubectl = re.search(r"kubectl: +(\S+)", sandbox.output())[1]
    flags = ["--kubeconfig", kubeconfig, "--cache-dir", tmp_path / "cache"]
    crds = subprocess.check_output([kubectl, *flags, "get", "crds"], text=True)
    assert "teardownpolicies.teardown.dev" in crds
    rules = subprocess.check_output([kubectl, *flags, "get", "validatingadmissionpolicybindings"])
    assert b"kube-teardown-orphan" in rules
    assert Path(re.search(r"controller log: +(\S+)", sandbox.output())[1]).exists()
    pids = sandbox.children()

    os.killpg(process.pid, signal.SIGINT)

    assert process.wait(TIMEOUT) == 0
    sandbox.left(pids)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_a_signal_during_the_start_leaves_nothing(sandbox, number):
    process = sandbox.start("--no-controller")
    # The group's leader, the janitor, etcd and the API server.
    pids = eventually(lambda: len(found := sandbox.children()) >= 4 and found)

    os.killpg(process.pid, number)

    assert process.wait(TIMEOUT) == (-number if number == signal.SIGKILL else 0)
    sandbox.left(pids)
    assert "Traceback" not in sandbox.output()
