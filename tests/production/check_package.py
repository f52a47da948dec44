"""`make package-test`: an install that has no checkout beside it runs the demo."""

import os
import sys

import pytest

from tests.harness.kinds import ROOT
from tests.production.tools import output

UV = ROOT / ".tools" / "bin" / "uv"


def wheel(directory):
    """By way of the source distribution, so that it is checked too."""
    output(UV, "build", "--python", sys.executable, "--out-dir", directory / "dist", ROOT)
    (built,) = (directory / "dist").glob("*.whl")
    return built.as_uri()


def git_url(_):
    return f"git+{ROOT.as_uri()}"


@pytest.mark.timeout(900)  # it downloads every dependency, at its newest version
@pytest.mark.parametrize("source", [wheel, git_url])
def test_an_install_outside_the_checkout_runs_the_demo(source, tmp_path):
    env = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}

    def run(*command):
        return output(*command, cwd=tmp_path, env=env, input="")

    programs = tmp_path / "venv" / "bin"
    run(UV, "venv", "--python", sys.executable, programs.parent)
    requirement = f"kube-teardown[sandbox] @ {source(tmp_path)}"
    run(UV, "pip", "install", "--python", programs / "python", requirement)
    where = "from controller.engine.install_files import manifests_dir; print(manifests_dir())"
    assert run(programs / "python", "-c", where).startswith(str(tmp_path))
    assert "kind: Deployment" in run(programs / "kubectl-teardown", "manifests")
    assert "is still there" in run(programs / "teardown", "demo")
