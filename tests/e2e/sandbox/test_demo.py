"""`teardown demo`, on a control plane of its own."""

import os
import re
import signal
import subprocess
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest

from tests.harness import eventually
from tests.harness.kinds import ROOT
from tests.harness.processes import TEARDOWN

pytestmark = pytest.mark.server


def programs_in(directory):
    """The command lines, by process, of what runs in a directory. Empty where there is no /proc."""
    found = {}
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            if os.readlink(process / "cwd").startswith(directory):
                found[int(process.name)] = (process / "cmdline").read_text()
    return found


@contextmanager
def demo(*args):
    """However it ends, it must leave nothing, and must not have read the user's kubeconfig."""
    with TemporaryDirectory() as scratch:
        env = {**os.environ, "TMPDIR": scratch, "KUBECONFIG": f"{scratch}/absent"}
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        with subprocess.Popen([*TEARDOWN, "demo", *args], cwd=ROOT, env=env, **pipes) as process:
            try:
                yield process, scratch
            finally:
                process.kill()
        eventually(lambda: not programs_in(scratch), "its programs to end")
        assert os.listdir(scratch) == []


def read_until(process, text):
    assert any(text in line for line in process.stdout), f"it ended before printing {text!r}"


def steady(text):
    """The lines, without times and generated names."""
    return re.sub(r" *\d+\.\ds|(?<=backup-operator)(-[a-z0-9]+)+", "", text).splitlines()


def test_it_shows_a_plan_a_hold_and_a_teardown_in_order():
    with demo() as (process, _):
        output = process.communicate()[0]

    assert process.returncode == 0, output
    assert re.findall(r"^  gone +(.*)", output, re.MULTILINE)[:3] == [
        "Order retail/order-1042",
        "Database data/corner-stock",
        "Database data/corner-sales",
    ]
    first = output.partition("kind: TeardownPolicy")[0]
    assert first.index("staging/orders is gone") < first.index("staging/backup-operator is gone")
    assert "Namespace staging is gone." in first
    assert "gone        Shop retail/corner" in output
    assert "keep Database data/corner-ledger" in output
    _, used, waiting = output.split("$ teardown why")
    assert "order-1042" in used.partition("\n6. ")[0]
    assert "example.com/final-backup" in waiting
    assert "backup-operator" in waiting
    readme = re.search(r"(?s)```console\n(.*?)```", (ROOT / "README.md").read_text())[1]
    assert set(steady(readme)) - set(steady(first)) == {"  …"}


def test_ctrl_c_stops_it_and_leaves_nothing():
    with demo("--pause", "60") as (process, _):
        read_until(process, "$ teardown delete")
        process.send_signal(signal.SIGINT)
        output = process.communicate()[0]

    assert process.returncode == 130
    assert "Interrupted" in output
    assert "Traceback" not in output


@pytest.mark.skipif(not Path("/proc").is_dir(), reason="it finds the controller through /proc")
def test_it_fails_if_the_teardown_does_not_happen():
    with demo() as (process, scratch):
        read_until(process, "kind: TeardownPolicy")
        (controller,) = (p for p, line in programs_in(scratch).items() if "\0run\0" in line)
        os.kill(controller, signal.SIGKILL)
        output = process.communicate()[0]

    assert process.returncode == 1
    assert "controller exited" in output
