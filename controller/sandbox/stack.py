"""A control plane with our CRDs and the rule for `onOrphan`, and the controller running on it."""

import http.client
import os
import subprocess
import sys
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from typing import Any, Self

from controller.engine.install_files import manifests_dir
from controller.sandbox.errors import SandboxError
from controller.sandbox.plane import ControlPlane
from controller.sandbox.processes import Process, on_free_port

PROBE_TIMEOUT = 5.0


class Sandbox:
    """A context manager. On entry the controller, unless declined, is ready."""

    def __init__(
        self,
        version: str | None = None,
        *,
        crds: Sequence[dict[str, Any]] = (),
        run_controller: bool = True,
        controller_flags: Sequence[str] = (),
    ) -> None:
        from controller.engine.crds import definitions

        self.plane = ControlPlane(version, crds=[*definitions(), *crds])
        self.controller: Process | None = None
        self.metrics_address: str | None = None
        self._run_controller = run_controller
        self._controller_flags = controller_flags

    def __enter__(self) -> Self:
        self.plane.start()
        try:
            self._install_orphan_rule()
            if self._run_controller:
                on_free_port(self._start_controller)
        except BaseException:
            self.plane.stop()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self.plane.stop()

    def _install_orphan_rule(self) -> None:
        plane = self.plane
        command: list[str | Path] = [
            *(plane.binaries.kubectl, "create", "--filename", manifests_dir() / "orphan.yaml"),
            *("--kubeconfig", plane.kubeconfig, "--cache-dir", plane.directory / "kubectl"),
            "--validate=false",
        ]
        environment = os.environ | {"NO_PROXY": "127.0.0.1"}
        done = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
        if done.returncode:
            raise SandboxError(f"the server refused the rule for onOrphan: {done.stderr.strip()}")

    def _start_controller(self, port: int) -> None:
        address = self.metrics_address = f"127.0.0.1:{port}"
        command = [
            *(sys.executable, "-m", "controller", "run"),
            *("--kubeconfig", str(self.plane.kubeconfig), "--metrics-bind-address", address),
            *self._controller_flags,
        ]
        self.controller = self.plane.group.spawn("controller", command, {"NO_PROXY": "127.0.0.1"})
        self.controller.wait_until(lambda: _ready(address))


def _ready(address: str) -> bool:
    with closing(http.client.HTTPConnection(address, timeout=PROBE_TIMEOUT)) as connection:
        try:
            connection.request("GET", "/readyz")
            return connection.getresponse().status == http.HTTPStatus.OK
        except (OSError, http.client.HTTPException):
            return False
