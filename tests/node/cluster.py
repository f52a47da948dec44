"""A running cluster, known by its kubeconfig alone, in the form that `tests.harness.Api` takes."""

import base64
import subprocess
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import yaml

from controller.sandbox import SandboxError, binaries

KUBECONFIG_VARIABLE = "TEARDOWN_NODE_KUBECONFIG"
ADMINISTRATOR = "node-tests"
OWN_CONTEXT, KIND_PREFIX = "sandbox", "kind-"


class Cluster:
    def __init__(self, kubeconfig: Path, directory: Path) -> None:
        context, cluster = _current(kubeconfig)
        if context != OWN_CONTEXT:
            kind_name(kubeconfig)
        self.kubeconfig = kubeconfig.absolute()
        self.directory = directory
        self.binaries = binaries.locate()
        self.port = urlsplit(cluster["server"]).port
        self.ca_file = directory / "ca.crt"
        self.ca_file.write_bytes(base64.b64decode(cluster["certificate-authority-data"]))
        self.token = self._administrator_token()

    def _administrator_token(self) -> str:
        """kind's kubeconfig has a client certificate, and the harness's client takes a token."""
        account = f"--serviceaccount=kube-system:{ADMINISTRATOR}"
        for words in (
            ["serviceaccount", ADMINISTRATOR],
            ["clusterrolebinding", ADMINISTRATOR, "--clusterrole=cluster-admin", account],
        ):
            manifest = self._kubectl("create", *words, "--dry-run=client", "--output=json")
            self._kubectl("apply", "--server-side", "--filename=-", stdin=manifest)
        return self._kubectl("create", "token", ADMINISTRATOR, "--duration=6h").strip()

    def _kubectl(self, *words: str, stdin: str = "") -> str:
        flags = f"--kubeconfig={self.kubeconfig}", "--namespace=kube-system"
        command = [str(self.binaries.kubectl), *flags, *words]
        return subprocess.check_output(command, input=stdin, text=True)


def kind_name(kubeconfig: Path) -> str:
    """The name of the kind cluster. Any other is refused, since the tests sweep all namespaces."""
    context, _ = _current(kubeconfig)
    if not context.startswith(KIND_PREFIX):
        raise SandboxError(f"The context {context} of {kubeconfig} is not that of a kind cluster.")
    return context.removeprefix(KIND_PREFIX)


def _current(kubeconfig: Path) -> tuple[str, dict[str, Any]]:
    try:
        config = yaml.safe_load(kubeconfig.read_text())
        name = config["current-context"]
        context = {entry["name"]: entry["context"] for entry in config["contexts"]}[name]
        clusters = {entry["name"]: entry["cluster"] for entry in config["clusters"]}
        cluster = clusters[context["cluster"]]
        host = urlsplit(cluster["server"]).hostname
    except (OSError, yaml.YAMLError, LookupError, TypeError) as error:
        raise SandboxError(f"Cannot read the current context of {kubeconfig}: {error}") from error
    if host != "127.0.0.1":
        raise SandboxError(f"The server of {kubeconfig} is on {host}, and not on 127.0.0.1.")
    return name, cluster
