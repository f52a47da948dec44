"""The sandbox's control plane, with a scheduler, a kubelet, containerd and kube-proxy.

It changes mounts, interfaces and firewall rules, so it runs only through `isolation.run`. Its one
bridge leads to the Pods and nowhere else. That is why the kubelet's API can do without a password.
"""

import json
import os
import resource
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

from controller.sandbox import ControlPlane
from tests.node import images, isolation, packages
from tests.node.cluster import KUBECONFIG_VARIABLE

NODE = "node"
ADDRESS, POD_RANGE = "10.88.0.1", "10.88.0.0/24"
API_SERVICE_ADDRESS, SERVICE_RANGE = "10.96.0.1", "10.96.0.0/16"

NETWORK = f"""
link set lo up
link add cni0 type bridge
address add {ADDRESS}/24 dev cni0
link set cni0 up
route add {SERVICE_RANGE} dev cni0
"""
CNI = {
    "cniVersion": "0.4.0",
    "name": "pods",
    "plugins": [
        {
            "type": "bridge",
            "bridge": "cni0",
            "isDefaultGateway": True,
            "hairpinMode": True,
            "ipam": {"type": "host-local", "subnet": POD_RANGE},
        }
    ],
}
# Root may lack CAP_SYS_RESOURCE, so no program lowers an OOM score or raises a limit.
CONTAINERD = f"""
version = 2
[plugins."io.containerd.internal.v1.opt"]
path = "/var/lib/containerd-opt"
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "{images.PAUSE}"
restrict_oom_score_adj = true
disable_apparmor = true
cni = {{bin_dir = "/usr/lib/cni", conf_dir = "/run/cni-conf"}}
"""
KUBELET = {
    "apiVersion": "kubelet.config.k8s.io/v1beta1",
    "kind": "KubeletConfiguration",
    "address": ADDRESS,
    "authentication": {"anonymous": {"enabled": True}, "webhook": {"enabled": False}},
    "authorization": {"mode": "AlwaysAllow"},
    "cgroupDriver": "cgroupfs",
    "containerRuntimeEndpoint": "unix:///run/containerd/containerd.sock",
    "failSwapOn": False,
    "oomScoreAdj": 0,
    "maxOpenFiles": resource.getrlimit(resource.RLIMIT_NOFILE)[1],
    "resolvConf": "",
    "clusterDNS": [ADDRESS],  # It refuses at once. With none, every Pod would get a warning.
    "volumePluginDir": "/var/lib/volume-plugins",
    # An evicted Pod would fail a test, and a collected image could not be pulled again.
    "evictionHard": {"memory.available": "1Mi"},
    "imageGCHighThresholdPercent": 100,
    "imageGCLowThresholdPercent": 99,
}
# The controller manager makes each volume under /tmp, and removes it when it is reclaimed.
STORAGE_CLASS = {
    "apiVersion": "storage.k8s.io/v1",
    "kind": "StorageClass",
    "metadata": {
        "name": "standard",
        "annotations": {"storageclass.kubernetes.io/is-default-class": "true"},
    },
    "provisioner": "kubernetes.io/host-path",
}


class OneNodeCluster(ControlPlane):
    certificate_addresses = ("127.0.0.1", API_SERVICE_ADDRESS)
    cluster_flags = (
        f"--advertise-address={ADDRESS}",
        f"--service-cluster-ip-range={SERVICE_RANGE}",
        "--kubelet-preferred-address-types=InternalIP",
    )

    def __init__(self) -> None:
        super().__init__(
            controllers=("*", "serviceaccount"),
            manager_flags=(
                "--enable-hostpath-provisioner",
                "--flex-volume-plugin-dir=/var/lib/volume-plugins",
                "--node-monitor-grace-period=10m",  # a busy machine is not a lost node
            ),
            mutating_admission=False,  # as in kind
        )

    def start_node(self, archives: Sequence[str]) -> None:
        """Returns once a Pod can be scheduled, and reach the API server."""
        programs, kubeconfig = self.binaries.apiserver.parent, f"--kubeconfig={self.kubeconfig}"
        self._start_containerd(archives)
        flags = [kubeconfig, "--leader-elect=false", "--secure-port=0"]
        self.group.spawn("kube-scheduler", [programs / "kube-scheduler", *flags])
        (self.directory / "kubelet.json").write_text(json.dumps(KUBELET))
        flags = [kubeconfig, "--config=kubelet.json", f"--node-ip={ADDRESS}"]
        kubelet = self.group.spawn("kubelet", [programs / "kubelet", *flags])
        kubelet.wait_until(self._node_is_ready)
        flags = [
            kubeconfig,
            "--masquerade-all",  # so that replies need no bridge netfilter, a global module
            "--conntrack-max-per-core=0",  # the limit is global
            "--oom-score-adj=0",
        ]
        proxy = self.group.spawn("kube-proxy", [programs / "kube-proxy", *flags])
        proxy.wait_until(lambda: b"KUBE-SEP" in subprocess.check_output(["iptables-save"]))
        status, answer = self._request(
            "POST", "/apis/storage.k8s.io/v1/storageclasses", STORAGE_CLASS
        )
        assert status == 201, answer

    def _start_containerd(self, archives: Sequence[str]) -> None:
        Path("/run/cni-conf").mkdir()
        Path("/run/cni-conf/pods.conflist").write_text(json.dumps(CNI))
        (self.directory / "containerd.toml").write_text(CONTAINERD)
        containerd = self.group.spawn("containerd", ["containerd", "--config=containerd.toml"])
        containerd.wait_until(Path("/run/containerd/containerd.sock").exists)
        for archive in archives:
            command = ["ctr", "--connect-timeout=2m", "-n", "k8s.io", "images", "import", archive]
            subprocess.run(command, stdout=subprocess.DEVNULL, check=True)

    def _node_is_ready(self) -> bool:
        node = json.loads(self._get(f"/api/v1/nodes/{NODE}") or "{}")
        conditions = {c["type"]: c["status"] for c in node.get("status", {}).get("conditions", [])}
        return conditions.get("Ready") == "True" and not node["spec"].get("taints")


def _private_network() -> None:
    subprocess.run(["ip", "-batch", "-"], input=NETWORK, text=True, check=True)
    Path("/proc/sys/kernel/hostname").write_text(NODE)
    # The package's install script would have made these links.
    Path("/run/bin").mkdir()
    for name in ("iptables", "ip6tables"):
        for suffix in ("", "-save", "-restore"):
            Path(f"/run/bin/{name}{suffix}").symlink_to("/usr/sbin/xtables-nft-multi")
    os.environ["PATH"] = f"/run/bin:{os.environ['PATH']}"
    os.environ["NO_PROXY"] = "*"


def _main(archives: Sequence[str], command: Sequence[str]) -> int:
    isolation.private_files(packages.unpacked())
    _private_network()
    isolation.private_kernel()
    with OneNodeCluster() as cluster:
        cluster.start_node(archives)
        os.environ["KUBECONFIG"] = os.environ[KUBECONFIG_VARIABLE] = str(cluster.kubeconfig)
        os.environ["PATH"] += f":{cluster.binaries.kubectl.parent}"
        status = subprocess.run(command, check=False).returncode
        cluster.check()
    return status


if __name__ == "__main__":
    split = sys.argv.index("--")
    sys.exit(_main(sys.argv[1:split], sys.argv[split + 1 :]))
