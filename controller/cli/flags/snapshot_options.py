"""The flags of a command that saves a snapshot before it deletes."""

from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import Any

import click

from controller.cli.flags.namespaces import namespace_name

snapshot_namespace_option = click.option(
    "--snapshot-namespace",
    metavar="NAMESPACE",
    default="kube-teardown",
    show_default=True,
    callback=namespace_name,
    help="Where the controller keeps the trash and the snapshots of policies, as Secrets.",
)


def snapshot_options(function: Callable[..., None]) -> Callable[..., None]:
    """Gives the command one argument for all of these flags: `saver`, a `Saver`."""

    @click.option(
        "--snapshot",
        metavar="FILE",
        help="Save the snapshot here. Default: under $XDG_STATE_HOME/kube-teardown/.",
    )
    @click.option("--no-snapshot", is_flag=True, help="Save no snapshot, so there is no undo.")
    @click.option(
        "--snapshot-secrets/--no-snapshot-secrets",
        default=None,
        help="Save the values of Secrets in the clear, or not at all. Default: encrypted.",
    )
    @wraps(function)
    def command(
        snapshot: str | None, no_snapshot: bool, snapshot_secrets: bool | None, **others: Any
    ) -> None:
        from controller.ops.snapshots.saver import Saver, SecretValues

        if no_snapshot and (snapshot is not None or snapshot_secrets):
            raise click.UsageError("--no-snapshot contradicts --snapshot and --snapshot-secrets")
        if snapshot in ("", "-"):
            raise click.BadParameter("give the name of a file", param_hint="--snapshot")
        file = Path(snapshot) if snapshot else None
        secrets = {
            None: SecretValues.ENCRYPTED,
            True: SecretValues.IN_THE_CLEAR,
            False: SecretValues.LEFT_OUT,
        }[snapshot_secrets]
        function(saver=Saver(file, not no_snapshot, secrets), **others)

    return command
