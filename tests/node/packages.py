"""Unpacks a container runtime and an image builder from the distribution's packages.

Nothing is installed: apt keeps its lists and downloads in a directory of ours.
"""

import hashlib
import subprocess
import tempfile
from pathlib import Path

from controller.sandbox import binaries

PACKAGES = (
    "buildah",
    "busybox-static",
    "catatonit",
    "conntrack",
    "containerd",
    "containernetworking-plugins",
    "iproute2",
    "iptables",
    "mmdebstrap",
    "runc",
)
# The machine's hooks would update its own caches.
APT_CONFIGURATION = """
#clear APT::Update::Pre-Invoke;
#clear APT::Update::Post-Invoke;
#clear APT::Update::Post-Invoke-Success;
Dir::State::lists "{work}/lists";
Dir::Cache "{work}";
Debug::NoLocking "true";
Acquire::Retries "3";
APT::Sandbox::User "root";
"""


def digest(*parts: str | Path) -> str:
    """A short name for these texts and the contents of these files."""
    total = hashlib.sha256()
    for part in parts:
        content = part.read_bytes() if isinstance(part, Path) else part.encode()
        total.update(hashlib.sha256(content).digest())
    return total.hexdigest()[:12]


def unpacked() -> Path:
    """A directory with the files of the packages, and of those dependencies that we lack."""
    name = f"node-packages-{digest(*PACKAGES, Path('/etc/os-release'))}"
    return binaries.cached(name, ["containerd", "buildah"], _unpack).parent


def _unpack(root: Path) -> None:
    print(f"Fetching {', '.join(PACKAGES)} into {root}", flush=True)
    for name in ("bin", "sbin", "lib"):
        (root / "usr" / name).mkdir(parents=True)
        (root / name).symlink_to(f"usr/{name}")
    with tempfile.TemporaryDirectory(dir=root) as directory:
        work = Path(directory)
        for name in ("lists", "archives"):
            (work / name / "partial").mkdir(parents=True)
        (work / "apt.conf").write_text(APT_CONFIGURATION.format(work=work))
        apt = ["apt-get", "-qq", f"--config-file={work}/apt.conf"]
        subprocess.run([*apt, "update"], check=False)  # one dead source need not stop the download
        flags = ["--download-only", "--reinstall", "--no-install-recommends"]
        subprocess.run([*apt, "install", *flags, *PACKAGES], check=True)
        for package in work.glob("archives/*.deb"):
            files = subprocess.check_output(["dpkg-deb", "--fsys-tarfile", package])
            extract = ["tar", "--extract", "--keep-directory-symlink", f"--directory={root}"]
            subprocess.run(extract, input=files, check=True)
