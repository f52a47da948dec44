"""Runs a module of ours in namespaces of its own, where it cannot change the machine.

`run` is the outside half. The first process of the new PID namespace dies with its caller, however
that ends, and the kernel then ends the other processes and drops the mounts and the network. Only
cgroups would outlast that, so a janitor removes them. The `private_` functions are the inside half.
"""

import os
import secrets
import subprocess
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from controller.sandbox import binaries

REPOSITORY = Path(__file__).parents[2]
CGROUPS = Path("/sys/fs/cgroup")
CGROUP_PREFIX = "teardown-node-"
# Each becomes an empty tmpfs, so no file outlives the namespace.
SCRATCH = ("/run", "/tmp", "/var/cache", "/var/lib", "/var/log", "/var/tmp")
# A cgroup competes for CPU as one process does, at 1024, and the cluster is about eight.
CPU_SHARES = 8 * 1024
# The kubelet insists on these values, which are global. It finds them in plain files instead.
KUBELET_SYSCTLS = {
    "vm/overcommit_memory": 1,
    "vm/panic_on_oom": 0,
    "kernel/panic": 10,
    "kernel/panic_on_oops": 1,
    "kernel/keys/root_maxkeys": 1_000_000,
    "kernel/keys/root_maxbytes": 25_000_000,
}
# `read` returns when the caller's end of the pipe closes. A frozen process cannot die, and a cgroup
# cannot be removed until its processes have.
JANITOR = """
read _
for _ in $(seq 600); do
    left=
    for cgroup; do
        [ -d "$cgroup" ] || continue
        find "$cgroup" -name freezer.state | while read -r file; do echo THAWED > "$file"; done
        find "$cgroup" -depth -type d -delete || left=yes
    done
    [ "$left" ] || exit 0
    sleep 0.2
done
exit 1
"""
JOIN = 'while [ "$1" != -- ]; do echo $$ > "$1/cgroup.procs" || exit; shift; done; shift; exec "$@"'


def obstacle() -> str | None:
    """Why this machine cannot run a node, if it cannot."""
    if sys.platform != "linux" or not Path("/etc/debian_version").exists():
        return "it does not run Debian or a derivative"
    if os.geteuid() != 0:
        return "this user is not root"
    if not (CGROUPS / "memory" / "cgroup.procs").exists():
        return "it has only cgroup v2"
    if not all(os.access(cgroup, os.W_OK) for cgroup in _current_cgroups()):
        return "its cgroups are read-only"
    trial = ["unshare", "--mount", "--net", "--pid", "--cgroup", "--fork", "--mount-proc", "true"]
    if subprocess.run(trial, capture_output=True, check=False).returncode:
        return "it does not let root make namespaces"
    return None


def run(packages: Path, module: str, arguments: Sequence[str], *, network: bool) -> int:
    """Returns the module's exit status. Without `network`, it has no interface but its loopback."""
    with _child_cgroups() as cgroups:
        command = [
            *("setpriv", "--pdeathsig=KILL", "sh", "-c", JOIN, "join", *map(str, cgroups), "--"),
            *("unshare", "--mount", "--pid", "--uts", "--ipc", "--cgroup"),
            *(() if network else ("--net",)),
            *("--kill-child", "--mount-proc", str(packages / "usr/bin/catatonit"), "--"),
            *(sys.executable, "-m", module, *arguments),
        ]
        return subprocess.run(command, cwd=REPOSITORY, check=False).returncode


def private_files(packages: Path) -> None:
    """Adds the packages to /usr and /etc, and makes the root file system read-only.

    The repository and the cache stay writable, even if they lie under a scratch directory.
    """
    if os.getppid() != 1:
        raise SystemExit("This module changes mounts, so start it with `python -m tests.node`.")
    cache = binaries.cache_directory()
    python = [Path(prefix).resolve() for prefix in (sys.prefix, sys.base_prefix)]
    needed = [REPOSITORY, cache, *(p for p in python if any(map(p.is_relative_to, SCRATCH)))]
    needed += [Path("/etc/hosts"), Path("/etc/resolv.conf")]  # often mounts, or links into /run
    kept = {path: os.open(path, os.O_PATH) for path in sorted(p.resolve() for p in needed)}
    _mount("-t", "overlay", "-o", f"lowerdir={packages}/usr:/usr", "overlay", "/usr")
    _mount("-t", "overlay", "-o", f"lowerdir=/etc:{packages}/etc", "overlay", "/etc")
    for directory in SCRATCH:
        _mount("-t", "tmpfs", "tmpfs", directory)
    for path, descriptor in kept.items():
        source = Path(f"/proc/{os.getpid()}/fd/{descriptor}")
        if not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            (path.mkdir if source.is_dir() else path.touch)()
        _mount("--no-canonicalize", "--bind", source, path)
        os.close(descriptor)
    _mount("-o", "remount,bind,ro", "/")
    os.chdir(REPOSITORY)  # onto the writable mount
    Path("/run/home").mkdir()
    os.environ.update(HOME="/run/home", TMPDIR="/tmp", XDG_CACHE_HOME=str(cache.parent))
    os.environ["PATH"] += ":/usr/sbin"


def private_kernel() -> None:
    """Shows a kubelet only our own cgroups, and none of the machine's settings to change."""
    hierarchies = [name for name, _ in _memberships() if name]
    subprocess.run(["umount", "--no-mtab", "--lazy", "/sys"], check=True)
    _mount("-t", "sysfs", "-o", "ro", "sysfs", "/sys")
    _mount("-t", "tmpfs", "tmpfs", CGROUPS)
    for name in hierarchies:
        directory = CGROUPS / name.removeprefix("name=")
        directory.mkdir()
        options = f"none,{name}" if name.startswith("name=") else name
        _mount("-t", "cgroup", "-o", options, "cgroup", directory)
    for name in ("kernel", "vm", "fs"):
        _mount("--bind", "-o", "ro", f"/proc/sys/{name}", f"/proc/sys/{name}")
    for name, value in KUBELET_SYSCTLS.items():
        file = Path("/run") / name.replace("/", ".")
        file.write_text(f"{value}\n")
        _mount("--bind", file, f"/proc/sys/{name}")
    _mount("--bind", "/dev/null", "/dev/kmsg")
    _mount("--make-rshared", "/")  # with the containers only: `unshare` cut the tie to the machine


def _mount(*arguments: str | Path) -> None:
    subprocess.run(["mount", "--no-mtab", *arguments], check=True)


def _memberships() -> list[tuple[str, str]]:
    """Each cgroup hierarchy, and our path in it. That of cgroup v2 has no name."""
    lines = Path("/proc/self/cgroup").read_text().splitlines()
    return [(name, path) for _, name, path in (line.split(":", 2) for line in lines)]


def _current_cgroups() -> list[Path]:
    return [
        CGROUPS / name.removeprefix("name=") / path.lstrip("/")
        for name, path in _memberships()
        if name
    ]


@contextmanager
def _child_cgroups() -> Iterator[list[Path]]:
    """Children of the cgroups that we are in, so that the limits of those still apply."""
    name = f"{CGROUP_PREFIX}{os.getpid()}-{secrets.token_hex(4)}"
    cgroups = [parent / name for parent in _current_cgroups()]
    with subprocess.Popen(
        ["sh", "-c", JANITOR, "janitor", *cgroups],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    ) as janitor:
        for cgroup in cgroups:
            cgroup.mkdir()
            for file in ("cpuset.cpus", "cpuset.mems"):  # empty at first, which admits no process
                if (cgroup / file).exists():
                    (cgroup / file).write_text((cgroup.parent / file).read_text())
            if (cgroup / "cpu.shares").exists():
                (cgroup / "cpu.shares").write_text(str(CPU_SHARES))
        yield cgroups
    if janitor.returncode:
        raise SystemExit(f"Could not remove the cgroups named {name} under {CGROUPS}.")
