"""The harness changes nothing of the machine. Unlike the other tests, these run outside of it."""

import json
import os
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest

from tests.harness import eventually
from tests.node import images, isolation
from tests.node.cluster import KUBECONFIG_VARIABLE

# It says where it is and which routes it has once a Pod runs, and ends when it reads a line.
SCRIPT = f"""
kubectl run idle --image={images.BUSYBOX} -- sleep 86400 >&2
kubectl wait --for=condition=Ready pod/idle --timeout=5m >&2
echo inside $(readlink /proc/self/ns/pid) $(ip -o route show table main | cut -d' ' -f1,3)
read line
exit 7
"""
WRITTEN_BY_A_NODE = (
    *("/etc/cni", "/etc/containerd", "/etc/containers", "/opt/containerd", "/run/containerd"),
    *("/run/netns", "/usr/bin/containerd", "/usr/libexec/kubernetes", "/var/lib/cni"),
    *("/var/lib/containerd", "/var/lib/containers", "/var/lib/kubelet", "/var/log/pods"),
)
SYSCTLS = (
    *isolation.KUBELET_SYSCTLS,
    *("kernel/hostname", "net/ipv4/ip_forward", "net/ipv4/conf/all/route_localnet"),
)


def machine():
    return {
        "sysctls": {name: Path("/proc/sys", name).read_text() for name in SYSCTLS},
        "mounts": Path("/proc/self/mountinfo").read_text(),
        "interfaces": sorted(os.listdir("/sys/class/net")),
        "files": [path for path in WRITTEN_BY_A_NODE if os.path.lexists(path)],
    }


def cgroups_of(process):
    prefix = f"{isolation.CGROUP_PREFIX}{process.pid}-"
    return [
        Path(parent, name)
        for parent, names, _ in os.walk(isolation.CGROUPS)
        for name in names
        if name.startswith(prefix)
    ]


def processes_in(namespace):
    found = []
    for link in Path("/proc").glob("[0-9]*/ns/pid"):
        with suppress(OSError):
            found += [link] * (os.readlink(link) == namespace)
    return found


@pytest.mark.timeout(900)
@pytest.mark.skipif(KUBECONFIG_VARIABLE in os.environ, reason="kind isolates its own cluster")
@pytest.mark.parametrize("end", ["exit", "SIGKILL"])
def test_a_cluster_has_no_route_out_and_leaves_nothing(end):
    before = machine()
    command = [sys.executable, "-m", "tests.node", "--small", "sh", "-ec", SCRIPT]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, cwd=isolation.REPOSITORY, **pipes) as process:
        try:
            line = next(line for line in process.stdout if line.startswith("inside "))
            _, namespace, *routes = line.split()
            assert routes == ["10.88.0.0/24", "cni0", "10.96.0.0/16", "cni0"]
            assert machine() == before
            assert processes_in(namespace)
            assert any((each / "kubepods").is_dir() for each in cgroups_of(process))

            if end == "exit":
                print(file=process.stdin, flush=True)
            else:
                process.kill()
            assert process.wait() == (7 if end == "exit" else -signal.SIGKILL)
            # The script's input is still open, so it has no cause of its own to end.
            eventually(lambda: not cgroups_of(process), "the cgroups to go")
            eventually(lambda: not processes_in(namespace), "the processes to end")
        finally:
            process.kill()
    assert machine() == before


@pytest.mark.parametrize(
    ("context", "host", "refusal"),
    [
        ("kind-tests", "127.0.0.1", ""),
        ("production", "127.0.0.1", "is not that of a kind cluster"),
        ("kind-tests", "localhost", "and not on 127.0.0.1"),
        (None, "127.0.0.1", "Cannot read the current context"),
    ],
)
def test_only_the_kubeconfig_of_a_kind_cluster_is_accepted(tmp_path, context, host, refusal):
    config = {
        "current-context": context,
        "contexts": [{"name": context or "other", "context": {"cluster": "a"}}],
        "clusters": [{"name": "a", "cluster": {"server": f"https://{host}:1"}}],
    }
    (tmp_path / "kubeconfig").write_text(json.dumps(config))
    result = subprocess.run(
        [sys.executable, "-m", "tests.node", "--check"],
        cwd=isolation.REPOSITORY,
        env={**os.environ, KUBECONFIG_VARIABLE: str(tmp_path / "kubeconfig")},
        capture_output=True,
        text=True,
    )
    assert result.returncode == bool(refusal), result.stderr
    assert refusal in result.stderr
