"""Finds the YAML that ships with the program, in a wheel and in a checkout alike."""

from pathlib import Path

import controller


def manifests_dir() -> Path:
    package = Path(controller.__file__).parent
    packaged = package / "manifests"
    return packaged if packaged.is_dir() else package.parent / "manifests"
