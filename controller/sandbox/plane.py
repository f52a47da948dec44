"""A real etcd, kube-apiserver and kube-controller-manager on loopback.

Everything lives in one temporary directory: the user's own kubeconfig is neither read nor changed.
"""

import base64
import http.client
import json
import secrets
import ssl
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Self

from controller.sandbox import binaries, etcd
from controller.sandbox.errors import SandboxError
from controller.sandbox.processes import ProcessGroup, on_free_port

APISERVER = "kube-apiserver"
MANAGER = "kube-controller-manager"
CRDS = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"
FIRST_ACCOUNT = "/api/v1/namespaces/default/serviceaccounts/default"
REQUEST_TIMEOUT = 60.0
# Those that take part in deletion, or make what gets deleted. The rest only cost CPU.
CONTROLLERS = (
    "garbagecollector",
    "namespace",
    "clusterrole-aggregation",
    "serviceaccount",
    "serviceaccount-token",
    "pvc-protection",
    "pv-protection",
    "deployment",
    "replicaset",
    "statefulset",
    "job",
)
APISERVER_FLAGS = (
    f"--etcd-servers={etcd.URL}",
    "--authorization-mode=RBAC",
    "--token-auth-file=tokens.csv",
    "--service-account-issuer=https://kubernetes.default.svc",
    "--service-account-key-file=accounts.key",
    "--service-account-signing-key-file=accounts.key",
    "--allow-privileged",
    "--profiling=false",
)
# By minor version of Kubernetes: the API version that must be turned on. Later ones need none.
MUTATING_ADMISSION_VERSIONS = {32: "v1alpha1", 33: "v1alpha1", 34: "v1beta1", 35: "v1beta1"}
MANAGER_FLAGS = (
    "--kubeconfig=manager.kubeconfig",
    "--use-service-account-credentials",  # admission rules recognise the garbage collector by name
    "--service-account-private-key-file=accounts.key",
    "--leader-elect=false",
    "--secure-port=0",
    "--kube-api-qps=1000",
    "--kube-api-burst=2000",
)
# Go collects less often, trading memory for a cheaper start; the limit bounds the trade.
GO_TUNING = {"GOGC": "300", "GOMEMLIMIT": "2GiB"}
AUDIT_POLICY = {
    "apiVersion": "audit.k8s.io/v1",
    "kind": "Policy",
    "omitStages": ["RequestReceived"],
    "rules": [{"level": "None", "users": ["system:apiserver"]}, {"level": "Metadata"}],
}


class ControlPlane:
    """Use as a context manager, or call `start` and `stop`.

    The garbage collector looks for new kinds only every 30 s, so pass the CRDs that are known in
    advance as `crds`. With no `controllers`, no controller manager runs. `mutating_admission` turns
    MutatingAdmissionPolicy on in the versions of Kubernetes that ship with it turned off.
    """

    # These two suit a cluster in which no Pod runs. A subclass that adds a node replaces them.
    certificate_addresses: Sequence[str] = ("127.0.0.1",)
    cluster_flags: Sequence[str] = (
        "--bind-address=127.0.0.1",
        "--advertise-address=127.0.0.1",
        "--endpoint-reconciler-type=none",  # the reconciler refuses a loopback address
        # The server dials a webhook at its Service's address, which must not be another machine's.
        "--service-cluster-ip-range=127.96.0.0/16",
        "--disable-admission-plugins=ServiceAccount",  # a Pod need not wait for its account
    )

    def __init__(
        self,
        version: str | None = None,
        *,
        crds: Sequence[dict[str, Any]] = (),
        controllers: Sequence[str] = CONTROLLERS,
        etcd_flags: Sequence[str] = (),
        apiserver_flags: Sequence[str] = (),
        manager_flags: Sequence[str] = (),
        audit: bool = False,
        mutating_admission: bool = True,
        go_tuning: Mapping[str, str] = GO_TUNING,
    ) -> None:
        self._version = version
        self._crds = crds
        self._controllers = controllers
        self._apiserver_flags = list(apiserver_flags)
        self._etcd_flags = etcd_flags
        self._manager_flags = manager_flags
        self._audit = audit
        self._mutating_admission = mutating_admission
        self._go_tuning = go_tuning
        self.token = secrets.token_urlsafe()
        self.port = 0

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    @property
    def server(self) -> str:
        return f"https://127.0.0.1:{self.port}"

    @property
    def pids(self) -> dict[str, int]:
        return {name: process.popen.pid for name, process in self.group.processes.items()}

    def start(self) -> None:
        from controller.sandbox import pki  # slow to import

        self.binaries = binaries.locate(self._version)
        self.group = ProcessGroup()
        try:
            self.directory = self.group.directory
            self.kubeconfig = self.directory / "kubeconfig"
            self.ca_file = self.directory / "ca.crt"
            self.cert_file = self.directory / "server.crt"
            self.key_file = self.directory / "server.key"
            self.audit_log = self.directory / "audit.log"  # JSON lines; written with `audit` only
            pki.write_serving_certificate(
                self.ca_file, self.cert_file, self.key_file, self.certificate_addresses
            )
            pki.write_key(self.directory / "accounts.key")
            self._start_programs()
        except BaseException:
            self.stop()
            raise

    def stop(self) -> None:
        self.group.close()

    def check(self) -> None:
        """Raises, with the end of its log, if one of the programs has died."""
        for process in self.group.processes.values():
            process.check()

    def stop_apiserver(self) -> None:
        """Kills the server, as a crash would. Its data stays in etcd."""
        if process := self.group.processes.pop(APISERVER, None):
            process.kill()

    def start_apiserver(self) -> None:
        """Starts the server on the address it had, unless it is running."""
        if APISERVER not in self.group.processes:
            self._serve(self.port)

    def restart_apiserver(self) -> None:
        self.stop_apiserver()
        self.start_apiserver()

    def restart_manager(self) -> None:
        """After a restart of the server, the old one may not watch a kind again for a minute."""
        self.group.processes.pop(MANAGER).kill()
        self._request("DELETE", FIRST_ACCOUNT)
        self._start_manager()

    def compact_etcd(self) -> None:
        """Discards etcd's history. The server's own cache keeps some until it restarts."""
        etcd.compact(self.directory)

    def write_kubeconfig(self, path: Path, token: str, server: str | None = None) -> Path:
        """A self-contained kubeconfig for the bearer of `token`."""
        authority = base64.b64encode(self.ca_file.read_bytes()).decode()
        cluster = {"server": server or self.server, "certificate-authority-data": authority}
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": "sandbox",
            "contexts": [{"name": "sandbox", "context": {"cluster": "sandbox", "user": "sandbox"}}],
            "clusters": [{"name": "sandbox", "cluster": cluster}],
            "users": [{"name": "sandbox", "user": {"token": token}}],
        }
        path.touch(mode=0o600)
        path.write_text(json.dumps(config, indent=2))
        return path

    def _start_programs(self) -> None:
        manager_token = secrets.token_urlsafe()
        (self.directory / "tokens.csv").write_text(
            f"{self.token},admin,admin,system:masters\n{manager_token},system:{MANAGER},manager\n"
        )
        (self.directory / "audit.json").write_text(json.dumps(AUDIT_POLICY))
        etcd.start(self.group, self.binaries.etcd, self._etcd_flags)
        on_free_port(self._serve)
        self.write_kubeconfig(self.kubeconfig, self.token)
        self._install_crds()
        if self._controllers:
            self.write_kubeconfig(self.directory / "manager.kubeconfig", manager_token)
            self._start_manager()

    def _serve(self, port: int) -> None:
        self.port = port
        flags = [
            *self.cluster_flags,
            f"--secure-port={port}",
            f"--tls-cert-file={self.cert_file}",
            f"--tls-private-key-file={self.key_file}",
        ]
        if self._mutating_admission and (
            version := MUTATING_ADMISSION_VERSIONS.get(self.binaries.minor_version)
        ):
            flags += [
                "--feature-gates=MutatingAdmissionPolicy=true",
                f"--runtime-config=admissionregistration.k8s.io/{version}=true",
            ]
        if self._audit:
            flags += ["--audit-policy-file=audit.json", f"--audit-log-path={self.audit_log}"]
        command = [str(self.binaries.apiserver), *APISERVER_FLAGS, *flags, *self._apiserver_flags]
        process = self.group.spawn(APISERVER, command, self._go_tuning)
        process.wait_until(lambda: self._get("/readyz") and self._get("/api/v1/namespaces/default"))

    def _install_crds(self) -> None:
        for crd in self._crds:
            status, answer = self._request("POST", CRDS, crd)
            if status != http.HTTPStatus.CREATED:
                raise SandboxError(
                    f"the server refused the CRD {crd['metadata']['name']}: {answer}"
                )

        def served(spec: dict[str, Any]) -> bool:
            version = next(v["name"] for v in spec["versions"] if v["served"])
            discovered = self._get(f"/apis/{spec['group']}/{version}")
            return f'"{spec["names"]["plural"]}"' in discovered

        self.group.processes[APISERVER].wait_until(
            lambda: all(served(crd["spec"]) for crd in self._crds), "serve the CRDs"
        )

    def _start_manager(self) -> None:
        command = [
            str(self.binaries.controller_manager),
            *MANAGER_FLAGS,
            f"--controllers={','.join(self._controllers)}",
            f"--root-ca-file={self.ca_file}",
            *self._manager_flags,
        ]
        # Streamed lists need a newer etcd than conda-forge has; each attempt would log an error.
        env = {**self._go_tuning, "KUBE_FEATURE_WatchListClient": "false"}
        process = self.group.spawn(MANAGER, command, env)
        # It has no port to ask. This account appears once all of its controllers have started.
        if "serviceaccount" in self._controllers:
            process.wait_until(lambda: self._get(FIRST_ACCOUNT))

    def _get(self, path: str) -> str:
        """The body of a successful answer, or else an empty string."""
        try:
            status, answer = self._request("GET", path)
        except (OSError, http.client.HTTPException):
            return ""
        return answer if status == http.HTTPStatus.OK else ""

    def _request(self, method: str, path: str, body: object = None) -> tuple[int, str]:
        context = ssl.create_default_context(cafile=self.ca_file)
        connection = http.client.HTTPSConnection(
            "127.0.0.1", self.port, context=context, timeout=REQUEST_TIMEOUT
        )
        headers = {"Authorization": f"Bearer {self.token}", "Content-Type": "application/json"}
        try:
            connection.request(method, path, None if body is None else json.dumps(body), headers)
            response = connection.getresponse()
            return response.status, response.read().decode()
        finally:
            connection.close()
