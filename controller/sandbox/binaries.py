"""Finds the control plane's programs, fetching them from conda-forge on first use.

A cache entry counts only once it is marked complete, and is written under a lock, so concurrent
and interrupted fetches are safe.
"""

import asyncio
import fcntl
import os
import re
import shutil
import subprocess
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, partial
from multiprocessing.pool import ThreadPool
from pathlib import Path

from controller.sandbox.errors import SandboxError, missing_extra

DEFAULT_VERSION = "1.34.3"
VERSION_VARIABLE = "TEARDOWN_KUBERNETES_VERSION"
ASSETS_VARIABLE = "KUBEBUILDER_ASSETS"  # the name that controller-runtime's envtest uses
PROGRAMS = ("etcd", "kube-apiserver", "kube-controller-manager", "kubectl")


@dataclass(frozen=True)
class Binaries:
    etcd: Path
    apiserver: Path
    controller_manager: Path
    kubectl: Path

    @cached_property
    def minor_version(self) -> int:
        """The API server's, such as 34. It is 0 if the program does not say."""
        with suppress(OSError):  # Starting the server reports that better.
            said = subprocess.run([self.apiserver, "--version"], capture_output=True, check=False)
            if found := re.search(rb"v1\.(\d+)", said.stdout):
                return int(found[1])
        return 0


def locate(version: str | None = None) -> Binaries:
    """The programs in $KUBEBUILDER_ASSETS if that is set, or else those of `version`."""
    if assets := os.environ.get(ASSETS_VARIABLE):
        directory = Path(assets).absolute()
        if missing := _missing(directory, PROGRAMS):
            raise SandboxError(
                f"{ASSETS_VARIABLE} is {assets}, which has no executable {', '.join(missing)}: "
                "add what is missing, or unset it to have the programs fetched"
            )
    else:
        directory = _kubernetes(version or os.environ.get(VERSION_VARIABLE) or DEFAULT_VERSION)
    return Binaries(*(directory / name for name in PROGRAMS))


def cache_directory() -> Path:
    default = "~/Library/Caches" if sys.platform == "darwin" else "~/.cache"
    root = Path(os.environ.get("XDG_CACHE_HOME") or default)
    return root.expanduser().absolute() / "kube-teardown"


def tool(package: str, version: str, *programs: str) -> Path:
    """The directory that holds these programs of one conda-forge package."""
    fetch = partial(_install, f"{package} {version}", [f"{package}=={version}"], "")
    return cached(f"{package}-{version}", programs, fetch)


def _missing(directory: Path, programs: Sequence[str]) -> list[str]:
    return [name for name in programs if not os.access(directory / name, os.X_OK)]


def _kubernetes(version: str) -> Path:
    if not re.fullmatch(r"v?[0-9]+\.[0-9]+\.[0-9]+", version):
        raise SandboxError(
            f"{version!r} is not a Kubernetes version: write it in full, like {DEFAULT_VERSION}"
        )
    version = version.removeprefix("v")
    return cached(f"kubernetes-{version}", PROGRAMS, partial(_fetch, version))


def _fetch(version: str, prefix: Path) -> None:
    specs = [f"kubernetes-server=={version}", f"kubernetes-client=={version}", "etcd"]
    advice = (
        f"Check the version and the network, or set {ASSETS_VARIABLE} to a directory "
        f"with {', '.join(PROGRAMS)}"
    )
    _install(f"Kubernetes {version}", specs, advice, prefix)


def cached(name: str, programs: Sequence[str], fetch: Callable[[Path], None]) -> Path:
    prefix = cache_directory() / name
    marker = prefix / ".complete"

    def complete() -> bool:
        return marker.exists() and not _missing(prefix / "bin", programs)

    if complete():
        return prefix / "bin"
    try:
        prefix.parent.mkdir(parents=True, exist_ok=True)
        with (prefix.parent / f"{prefix.name}.lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not complete():
                shutil.rmtree(prefix, ignore_errors=True)
                fetch(prefix)
                marker.touch()
    except OSError as error:
        raise SandboxError(
            f"cannot write to the cache {prefix.parent}: {error.strerror}; "
            "set XDG_CACHE_HOME to a directory that you can write to"
        ) from error
    return prefix / "bin"


def _install(what: str, specs: list[str], advice: str, prefix: Path) -> None:
    try:
        import rattler
    except ImportError as error:
        raise missing_extra("py-rattler") from error

    async def download() -> None:
        host = rattler.VirtualPackage.detect()
        records = await rattler.solve(["conda-forge"], specs, virtual_packages=host)
        await rattler.install(records, prefix, show_progress=sys.stderr.isatty())

    print(f"Fetching {what} from conda-forge into {prefix}", file=sys.stderr)
    try:
        # The caller's thread may already run an event loop. Unlike an executor, this pool does not
        # make Ctrl-C wait for the download.
        with ThreadPool(1) as pool:
            pool.apply(asyncio.run, [download()])
    except Exception as error:  # rattler's errors share no base class
        raise SandboxError(
            f"cannot fetch {what} from conda-forge: {' '.join(str(error).split())} {advice}"
        ) from error
