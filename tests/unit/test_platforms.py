"""pip should refuse a Python at once, and not fail later on a dependency that has no wheel."""

import re
import tomllib

from tests.harness.kinds import ROOT


def test_each_declared_python_and_platform_has_a_wheel_of_the_cel_library():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    locked = tomllib.loads((ROOT / "uv.lock").read_text())["package"]
    (wheels,) = (each["wheels"] for each in locked if each["name"] == "cel-expr-python")
    files = "\n".join(each["url"] for each in wheels)
    first, after_last = re.fullmatch(r">=3\.(\d+),<3\.(\d+)", project["requires-python"]).groups()

    for minor in range(int(first), int(after_last)):
        for platform in (
            "manylinux.*x86_64",
            "manylinux.*aarch64",
            "macosx.*arm64",
            "macosx.*x86_64",
        ):
            assert re.search(f"-cp3{minor}-.*{platform}", files), (minor, platform)
