"""`teardown demo`: plays a teardown on a throw-away cluster."""

import os
import signal

import click

from controller.cli.flags.options import kubernetes_version_option
from controller.cli.render.terminal import INTERRUPTED


@click.command("demo")
@kubernetes_version_option
@click.option(
    "--pause",
    type=click.FloatRange(0, 600),
    metavar="SECONDS",
    help="Time to read each part. Default: 3 on a terminal, otherwise none.",
)
def command(kubernetes_version: str | None, pause: float | None) -> None:
    """Watch a teardown happen on a throw-away cluster.

    Starts a real control plane on loopback, deletes a namespace with no policy and then a Shop
    under one, and removes everything again. Your own kubeconfig is neither read nor changed.

    \b
    Examples:
      teardown demo
      teardown demo --pause 0
    """
    from controller.cli.demo import scene, story
    from controller.cli.flags.connection import with_cluster
    from controller.sandbox import Sandbox, SandboxError

    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.default_int_handler)
    os.environ["NO_PROXY"] = os.environ["no_proxy"] = ",".join(
        filter(None, (os.environ.get("NO_PROXY"), os.environ.get("no_proxy"), "127.0.0.1"))
    )
    try:
        click.echo("Starting etcd, an API server and the controller on loopback...", err=True)
        flags = ["--leader-elect"]  # `why` knows a running controller by its Lease.
        with Sandbox(kubernetes_version, crds=scene.DEFINITIONS, controller_flags=flags) as sandbox:
            with_cluster(
                str(sandbox.plane.kubeconfig),
                None,
                lambda cluster: story.Story(sandbox, cluster, pause).play(),
            )
    except SandboxError as error:
        raise click.ClickException(str(error)) from None
    except KeyboardInterrupt:
        click.echo("\nInterrupted. The cluster is stopped, and its data removed.", err=True)
        raise SystemExit(INTERRUPTED) from None
    click.echo("\nThe cluster is stopped, and its data removed.")
    click.echo("To try a policy of your own on one, run `teardown sandbox`.")
