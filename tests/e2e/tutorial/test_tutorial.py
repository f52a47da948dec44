"""The tutorial works as it is written, in a sandbox of its own."""

import re
import shlex
from contextlib import chdir
from functools import partial

import pytest

from controller.sandbox import Sandbox
from tests.harness import eventually
from tests.harness.kinds import ROOT
from tests.harness.processes import TEARDOWN, run

pytestmark = pytest.mark.server

TEXT = (ROOT / "docs" / "tutorial.md").read_text()


def blocks(language):
    return re.findall(rf"^```{language}\n(.*?)^```", TEXT, re.M | re.S)


def as_pattern(shown):
    """An ellipsis stands for any text. In a pipe, the answer to a question is not echoed."""
    parts = shown.rstrip().replace("[y/N] y", "[y/N] ").split("…")
    return re.compile(".*".join(map(re.escape, parts)), re.S)


def prints_what_is_shown(command, shown):
    result = command(stdin="y\n" if "[y/N] y" in shown else "")
    # This line appears only if the machine is slow.
    output = re.sub(
        r"Waiting for Kubernetes or a controller.*\n", "", result.stdout + result.stderr
    )
    assert as_pattern(shown).search(output), output
    assert (result.returncode != 0) == ("error" in shown.lower()), output
    return True


def test_every_command_prints_what_the_tutorial_shows(tmp_path):
    (policy,) = blocks("yaml")
    (tmp_path / "tenant.yaml").write_text(policy)
    steps = re.findall(r"^\$ (.*)\n((?:(?!\$ ).*\n)*)", "".join(blocks("console")), re.M)
    assert len(steps) == TEXT.count("\n$ ")

    with Sandbox() as sandbox, chdir(tmp_path):
        programs = {"teardown": TEARDOWN, "kubectl": [sandbox.plane.binaries.kubectl]}
        for line, shown in steps:
            name, *words = shlex.split(line)
            env = {"XDG_STATE_HOME": tmp_path}
            command = partial(run, programs[name], sandbox.plane, *words, env=env)
            check = partial(prints_what_is_shown, command, shown)
            # On a busy machine, the Namespace may not yet be down to its last object.
            assert eventually(check, line) if words[0] == "why" else check()
