"""The outside programs that these tests run, fetched on first use where conda-forge has them."""

import os
import shutil
import subprocess

import pytest

from controller.sandbox import SandboxError, binaries

PACKAGES = {"helm": ("kubernetes-helm", "3.15.1"), "prometheus": ("prometheus", "2.34.0")}


def program(name):
    """Falls back on PATH. A missing program skips the test, but in CI fails it."""
    cause = "conda-forge does not have it"
    if name in PACKAGES:
        try:
            return binaries.tool(*PACKAGES[name], name) / name
        except SandboxError as error:
            cause = str(error)
    if found := shutil.which(name):
        return found
    give_up = pytest.fail if os.environ.get("CI") else pytest.skip
    return give_up(f"{name} is not on PATH, and {cause}: install it to run this test")


def output(*command, **options):
    """Runs a command that must succeed."""
    result = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout
