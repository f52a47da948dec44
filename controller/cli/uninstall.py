"""`teardown uninstall`: leaves the cluster as if we had never been there, and deletes no more."""

import click

from controller.cli.flags.connection import with_cluster
from controller.cli.flags.options import cluster_options, dry_run_option
from controller.cli.render.terminal import INTERRUPTED, confirm, failure, say, warn, yes_option


@click.command("uninstall")
@dry_run_option
@click.option(
    "--ignore-unreadable",
    is_flag=True,
    help="Go on though a kind that may have our finalizers cannot be listed.",
)
@yes_option
@cluster_options
def command(
    dry_run: bool, ignore_unreadable: bool, yes: bool, kubeconfig: str | None, context: str | None
) -> None:
    """Remove kube-teardown from the cluster.

    Removes every finalizer, label, annotation and admission rule of ours, orphans what trackers
    own, and then deletes the policies, the CRDs and the controller. Nothing is torn down. It works
    whether or not the controller is running, and can be run again after an interruption.

    \b
    Examples:
      teardown uninstall --dry-run
      teardown uninstall --context staging --yes
    """
    from controller.ops.uninstall.footprint import Footprint
    from controller.ops.uninstall.removal import Removal

    footprint = with_cluster(kubeconfig, context, Footprint.read)
    for warning in footprint.warnings():
        warn(warning)
    if not (lines := footprint.describe()):
        partial = " among what could be read" if footprint.unread else ""
        say(f"There is nothing to uninstall{partial}.")
        return
    say(f"Uninstalling from {footprint.host} will:", bold=True)
    for line in lines:
        say(f"  {line}")
    if (doubt := footprint.doubt()) and not ignore_unreadable:
        raise failure(
            f"{doubt}, so nothing was changed; make it readable, or pass --ignore-unreadable"
        )
    if dry_run:
        return
    confirm("Uninstall?", yes=yes)
    try:
        left = with_cluster(
            kubeconfig, context, lambda c: Removal(c, footprint, say, ignore_unreadable).run()
        )
    except KeyboardInterrupt:
        say("Interrupted. Nothing is torn down meanwhile; run it again to finish.", err=True)
        raise click.exceptions.Exit(INTERRUPTED) from None
    except click.ClickException as error:
        raise failure(f"{error.message}; run `teardown uninstall` again to finish") from None
    for each in left:
        say(f"Left: {each}", fg="yellow")
    say("kube-teardown is uninstalled.", bold=True)
