"""Runs a kubeconfig's credential plugin. It cannot hang us, and its output is never quoted."""

import asyncio
import base64
import contextlib
import math
import os
import signal
import time
from datetime import datetime
from pathlib import Path

import msgspec

from controller.kube.auth.credentials import Grant, bearer
from controller.kube.auth.kubeconfig_format import ClusterSection, Exec
from controller.kube.errors import CredentialsError
from controller.kube.objects import Json

TIMEOUT_SECONDS = 30.0
ATTENDED_TIMEOUT_SECONDS = 300.0
"""At a terminal, the plugin may be waiting for someone to sign in with a browser."""
EXPIRY_MARGIN_SECONDS = 5.0
"""So that a token does not expire on its way to the server."""
_DYING_SECONDS = 1.0
LONGEST_QUOTE = 300
CLUSTER_EXTENSION = "client.authentication.k8s.io/exec"


class _CredentialStatus(msgspec.Struct, rename="camel"):
    token: str | None = None
    client_certificate_data: str | None = None
    client_key_data: str | None = None
    expiration_timestamp: datetime | None = None


class _ExecCredential(msgspec.Struct):
    status: _CredentialStatus


class ExecPlugin:
    def __init__(
        self, spec: Exec, base: Path, cluster: ClusterSection, authority: bytes | None
    ) -> None:
        self._spec = spec
        self._command = str(base / spec.command) if os.sep in spec.command else spec.command
        self._cluster = _describe(cluster, authority) if spec.provide_cluster_info else None

    async def __call__(self) -> Grant:
        try:
            status = msgspec.json.decode(await self._run(), type=_ExecCredential).status
        except (msgspec.DecodeError, UnicodeError):
            raise self._error("did not print an ExecCredential with a status") from None
        certificate, key = status.client_certificate_data, status.client_key_data
        if bool(certificate) != bool(key) or not (status.token or key):
            raise self._error("gave neither a token nor a certificate with its key")
        lifetime = math.inf
        if status.expiration_timestamp:
            lifetime = status.expiration_timestamp.timestamp() - time.time()
        return Grant(
            bearer(status.token) if status.token else None,
            f"{certificate}\n{key}".encode() if key else None,
            lifetime - EXPIRY_MARGIN_SECONDS,
        )

    async def _run(self) -> bytes:
        interactive = self._spec.interactive_mode != "Never" and os.isatty(0)
        if self._spec.interactive_mode == "Always" and not interactive:
            raise self._error("needs a terminal (interactiveMode: Always)")
        attended = interactive or os.isatty(2)
        timeout = ATTENDED_TIMEOUT_SECONDS if attended else TIMEOUT_SECONDS
        try:
            process = await asyncio.create_subprocess_exec(
                self._command,
                *self._spec.args,
                env=self._environment(interactive),
                stdin=None if interactive else asyncio.subprocess.DEVNULL,
                stdout=asyncio.subprocess.PIPE,
                stderr=None if attended else asyncio.subprocess.PIPE,
                start_new_session=not attended,
            )
        except (OSError, ValueError) as error:
            cause = getattr(error, "strerror", None) or "its settings are not usable"
            hint = _one_line(self._spec.install_hint) or "install it, or correct the kubeconfig"
            raise self._error(f"cannot be started: {cause}; {hint}") from None
        try:
            async with asyncio.timeout(timeout):
                output, complaint = await process.communicate()
        except (TimeoutError, asyncio.CancelledError) as error:
            with contextlib.suppress(ProcessLookupError, PermissionError):
                (os.kill if attended else os.killpg)(process.pid, signal.SIGKILL)
            with contextlib.suppress(TimeoutError):  # A child of its own may keep the pipes open.
                await asyncio.wait_for(process.wait(), _DYING_SECONDS)
            if isinstance(error, TimeoutError):
                raise self._error(f"did not finish within {timeout:g} s") from None
            raise
        if process.returncode:
            said = _one_line((complaint or b"").decode(errors="replace"))
            raise self._error(
                f"exited with status {process.returncode}{': ' if said else ''}{said}"
            )
        return output

    def _environment(self, interactive: bool) -> dict[str, str]:
        spec: Json = {"interactive": interactive}
        if self._cluster:
            spec["cluster"] = self._cluster
        request = {"apiVersion": self._spec.api_version, "kind": "ExecCredential", "spec": spec}
        return {
            **os.environ,
            **{variable.name: variable.value for variable in self._spec.env},
            "KUBERNETES_EXEC_INFO": msgspec.json.encode(request).decode(),
        }

    def _error(self, what: str) -> CredentialsError:
        return CredentialsError(f"the credential plugin {self._spec.command!r} {what}")


def _describe(cluster: ClusterSection, authority: bytes | None) -> Json:
    settings = (item.extension for item in cluster.extensions if item.name == CLUSTER_EXTENSION)
    described = {
        "server": cluster.server,
        "tls-server-name": cluster.tls_server_name,
        "insecure-skip-tls-verify": cluster.insecure_skip_tls_verify,
        "certificate-authority-data": base64.b64encode(authority or b"").decode(),
        "proxy-url": cluster.proxy_url,
        "config": next(settings, None),
    }
    return {name: value for name, value in described.items() if value}


def _one_line(text: str) -> str:
    words = "".join(char if char.isprintable() else " " for char in text).split()
    return " ".join(words)[-LONGEST_QUOTE:]
