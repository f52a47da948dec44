"""`teardown sandbox`: a throw-away cluster that runs until it is interrupted."""

import shlex
import signal
import time
from typing import TYPE_CHECKING

import click

from controller.cli.flags.options import kubernetes_version_option
from controller.cli.render.streams import require_output

if TYPE_CHECKING:
    from controller.sandbox import Sandbox

HEALTH_INTERVAL = 1.0  # seconds between looks at whether one of the programs has died


@click.command("sandbox")
@kubernetes_version_option
@click.option("--no-controller", is_flag=True, help="Install the CRDs, but run no controller.")
def command(kubernetes_version: str | None, no_controller: bool) -> None:
    """Run a throw-away cluster to try policies on.

    Starts a real control plane on loopback, with the CRDs and the controller. Your own kubeconfig
    is neither read nor changed. Ctrl-C stops it and removes its data.

    \b
    Example:
      teardown sandbox
      # then, in another terminal, the export line that it prints, and:
      kubectl apply -f my-policy.yaml
    """
    from controller.sandbox import Sandbox, SandboxError

    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.default_int_handler)
    try:
        click.echo("Starting the sandbox...", err=True)
        with Sandbox(kubernetes_version, run_controller=not no_controller) as sandbox:
            _announce(sandbox)
            require_output("The sandbox is stopped.", needs_reader=False)
            while True:
                sandbox.plane.check()
                time.sleep(HEALTH_INTERVAL)
    except SandboxError as error:
        raise click.ClickException(str(error)) from error
    except KeyboardInterrupt:
        click.echo("\nThe sandbox is stopped, and its data removed.", err=True)


def _announce(sandbox: "Sandbox") -> None:
    click.echo("The sandbox is ready. In another terminal:\n")
    click.echo(f"  export KUBECONFIG={shlex.quote(str(sandbox.plane.kubeconfig))}\n")
    click.echo(f"kubectl:         {sandbox.plane.binaries.kubectl}")
    if sandbox.controller:
        click.echo(f"controller log:  {sandbox.controller.log}")
        click.echo(f"metrics:         http://{sandbox.metrics_address}/metrics")
    click.echo("\nPress Ctrl-C to stop it.")
