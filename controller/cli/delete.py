"""`teardown delete`: plan, confirm, delete, and show the progress."""

from typing import Any

import click

from controller.cli.flags.deletion_flags import dry_run_option, request_options
from controller.cli.flags.kubectl_flags import refused_option
from controller.cli.flags.options import cluster_options, duration
from controller.cli.flags.plan_options import (
    allow_option,
    full_option,
    keep_volumes_option,
    order_option,
    strict_option,
)
from controller.cli.flags.snapshot_options import snapshot_options
from controller.cli.flags.targets import Targets, target_options
from controller.cli.render.terminal import yes_option


def _annotations(_: click.Context, __: click.Parameter, pairs: tuple[str, ...]) -> dict[str, str]:
    for pair in pairs:
        if "=" not in pair[1:]:
            raise click.BadParameter(f"{pair!r} is not KEY=VALUE")
    return dict(pair.split("=", 1) for pair in pairs)


@click.command("delete")
@target_options
@request_options
@click.option("--wait/--no-wait", default=True, help="Wait for the last layer too. Default: yes.")
@click.option("-i", "--interactive/--no-interactive", default=None, hidden=True)
@refused_option("--raw", reason="a path says nothing of what would go; name the kind and object")
@yes_option
@allow_option
@dry_run_option
@strict_option
@order_option
@click.option(
    "--annotate",
    "annotations",
    metavar="KEY=VALUE",
    multiple=True,
    callback=_annotations,
    help="Set this first, to opt in to a policy. It is taken back if nothing is deleted.",
)
@click.option(
    "--timeout",
    metavar="DURATION",
    callback=duration,
    help="Wait this long, whatever holds it. The default, 0, sets no time limit: the command "
    "stops when all is gone, or when a person is needed.",
)
@snapshot_options
@keep_volumes_option
@full_option
@click.option(
    "-o",
    "--output",
    type=click.Choice(["json", "yaml", "name"]),
    help="Print data, or the names as kubectl does, instead of text.",
)
@cluster_options
def command(targets: Targets, interactive: bool | None, **flags: Any) -> None:
    """Plan, confirm, delete in a safe order, and show the progress.

    It needs nothing installed. If it is interrupted, run it again. Where policies are installed,
    it deletes nothing until each one that matches has put its finalizer on. The exit status is 3
    if an object is still held when the command stops, and 4 if --yes meets a harm that --allow
    does not name: lost data, an object that breaks, or the objects of others.

    \b
    Examples:
      teardown delete namespace team-a
      teardown delete namespace team-a --yes --keep-volumes
      teardown delete --helm shop -n team-a --with-crds
      teardown delete -f operator.yaml --strict --yes
      teardown delete deploy,svc -l app=shop -n team-a
      teardown delete -k overlays/preview --ignore-not-found --wait=false --yes
      teardown scan --proven -o json | teardown delete -f -
      teardown delete shop/a --annotate example.com/clean=true --yes --timeout 10m
    """
    from controller.cli.dialogues.delete import DeleteCommand

    if flags["dry_run"] and flags["annotations"]:
        raise click.UsageError("--annotate changes the object, so it cannot be part of --dry-run")
    if interactive and flags["yes"]:
        raise click.UsageError("give --interactive or --yes, not both")
    if interactive is False and not (flags["yes"] or flags["dry_run"]):
        raise click.UsageError("--interactive=false does not answer the question; pass --yes")
    targets.check()
    DeleteCommand(targets, **flags).run()
