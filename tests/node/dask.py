"""The chart of dask-kubernetes, whose operator is in the image `images.NEIGHBOURS`."""

import subprocess
from pathlib import Path

from controller.sandbox import binaries
from tests.production.dask_operator import REQUIREMENT, UV


def chart() -> Path:
    """It comes inside the operator's Python package."""

    def fetch(prefix: Path) -> None:
        command = [UV, "pip", "install", "--quiet", "--no-deps", f"--target={prefix}", REQUIREMENT]
        subprocess.run(command, check=True)

    prefix = binaries.cached(REQUIREMENT.replace("==", "-"), [], fetch).parent
    (file,) = prefix.glob("dask_kubernetes/**/Chart.yaml")
    return file.parent
