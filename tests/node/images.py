"""Builds the images that the node runs, as archives in the cache that are named by their inputs.

An archive is built only if it is missing. The builder keeps its layers too, so a change to the
source rebuilds only the top of the product's image.
"""

import fcntl
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path

from controller.sandbox import binaries
from tests.node import isolation, packages
from tests.node.isolation import REPOSITORY
from tests.node.packages import digest
from tests.production import tools

# A tag other than `latest` keeps the kubelet from pulling.
PRODUCT = "localhost/kube-teardown:test"
PAUSE = "localhost/pause:test"
BUSYBOX = "localhost/busybox:test"
NEIGHBOURS = "localhost/neighbours:test"  # Prometheus, and the operator of dask-kubernetes
SMALL = (PAUSE, BUSYBOX)
EVERY = (*SMALL, NEIGHBOURS, PRODUCT)

DOCKERFILE = Path(__file__).with_name("images.Dockerfile")
DASK_REQUIREMENTS = Path(__file__).with_name("dask-requirements.txt")
BASE_SCRIPT = REPOSITORY / "tests/production/base-image.sh"
AUTHORITIES = Path("/etc/ssl/certs/ca-certificates.crt")  # the script copies them into the base
ARCHIVES_KEPT = 3  # of each image, for those who switch between branches


def archives() -> dict[str, Path]:
    """Where each image is, or will be once it is built."""
    source = [
        part
        for name in ("controller", "manifests")
        for file in sorted((REPOSITORY / name).rglob("*"))
        if file.is_file() and "__pycache__" not in file.parts
        for part in (str(file.relative_to(REPOSITORY)), file)
    ]
    root = ("Dockerfile", ".dockerignore", "pyproject.toml", "uv.lock", "README.md")
    keys = {
        PAUSE: digest(DOCKERFILE),
        BUSYBOX: digest(DOCKERFILE),
        NEIGHBOURS: digest(_base(), DOCKERFILE, DASK_REQUIREMENTS, *tools.PACKAGES["prometheus"]),
        PRODUCT: digest(_base(), *(REPOSITORY / name for name in root), *source),
    }
    return {image: _cache() / f"{_name(image)}-{key}.tar" for image, key in keys.items()}


def with_buildah(names: Sequence[str]) -> list[Path]:
    """Builds on a base made from Debian's packages, so no image registry is needed."""
    wanted = {image: file for image, file in archives().items() if image in names}
    with (_cache() / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if missing := [f"{image}={file}" for image, file in wanted.items() if not file.exists()]:
            _prometheus()
            if isolation.run(packages.unpacked(), __name__, missing, network=True):
                raise SystemExit("Could not build the images.")
        for image, archive in wanted.items():
            archive.touch()
            by_use = sorted(_cache().glob(f"{_name(image)}-*.tar"), key=os.path.getmtime)
            for old in by_use[:-ARCHIVES_KEPT]:
                old.unlink()
    return list(wanted.values())


def with_docker(names: Sequence[str]) -> None:
    """Builds on the Dockerfiles' own base, and leaves the images with Docker."""
    for image in names:
        _build(image, lambda *arguments: _run("docker", "build", *arguments))


def _build(image: str, build: Callable[..., None]) -> None:
    print(f"Building {image}", flush=True)
    if image == PRODUCT:
        # A stage with a name is not pruned.
        build("--target=dependencies", "--tag=localhost/kube-teardown-dependencies", REPOSITORY)
        build(f"--tag={image}", REPOSITORY)
        return
    programs = packages.unpacked() / "usr/bin"
    with tempfile.TemporaryDirectory() as context:
        for file in (
            programs / "busybox",
            programs / "catatonit",
            _prometheus(),
            DASK_REQUIREMENTS,
        ):
            shutil.copy(file, context)
        build(f"--file={DOCKERFILE}", f"--target={_name(image)}", f"--tag={image}", context)


def _build_in_isolation(wanted: dict[str, str]) -> None:
    isolation.private_files(packages.unpacked())
    # overlayfs cannot write to another overlayfs, which is what a container's root usually is.
    file_system = subprocess.check_output(["stat", "-f", "--format=%T", _cache()], text=True)
    driver = "vfs" if "overlay" in file_system else "overlay"
    storage = Path("/run/storage.conf")
    storage.write_text(
        f'[storage]\ndriver = "{driver}"\ngraphroot = "{_cache()}/layers"\nrunroot = "/run/layers"'
    )
    os.environ.update(CONTAINERS_STORAGE_CONF=str(storage), BUILDAH_ISOLATION="chroot")
    _run("buildah", "rm", "--all")  # what an interrupted build left
    base = _base()
    inspected = subprocess.run(["buildah", "inspect", base], capture_output=True, check=False)
    if inspected.returncode and wanted.keys() - SMALL:
        print(f"Building {base}", flush=True)
        _run(BASE_SCRIPT, base)

    def build(*arguments: str | Path) -> None:
        _run("buildah", "build", "--layers", f"--build-arg=BASE={base}", *arguments)

    partial = _cache() / "partial"
    for image, archive in wanted.items():
        _build(image, build)
        partial.unlink(missing_ok=True)
        _run("buildah", "push", image, f"docker-archive:{partial}:{image}")
        if archives()[image] != Path(archive):
            raise SystemExit(f"The source of {image} changed during the build. Try again.")
        partial.rename(archive)
    _run("buildah", "rmi", "--prune")


def _run(*command: str | Path) -> None:
    """Shows the output only if the command fails."""
    result = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, check=False)
    if result.returncode:
        said = result.stdout.decode(errors="replace")
        raise SystemExit(f"{said}\nThis failed: {' '.join(map(str, command))}")


def _base() -> str:
    return f"localhost/base:{digest(BASE_SCRIPT, AUTHORITIES)}"


def _prometheus() -> Path:
    return binaries.tool(*tools.PACKAGES["prometheus"], "prometheus") / "prometheus"


def _name(image: str) -> str:
    return image.removeprefix("localhost/").removesuffix(":test")


def _cache() -> Path:
    directory = binaries.cache_directory() / "node-images"
    directory.mkdir(parents=True, exist_ok=True)
    return directory


if __name__ == "__main__":
    _build_in_isolation(dict(argument.split("=", 1) for argument in sys.argv[1:]))
