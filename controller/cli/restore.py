"""`teardown restore`: list what can be restored, or create the objects of a deletion again."""

import sys
from contextlib import nullcontext, redirect_stdout
from typing import Any

import click

from controller.cli.flags.object_names import kinds_and_names
from controller.cli.flags.options import (
    cluster_options,
    dry_run_option,
    duration,
    namespace_option,
)
from controller.cli.flags.plan_options import full_option
from controller.cli.flags.snapshot_options import snapshot_namespace_option
from controller.cli.flags.typed_flags import is_typed, refuse_if_typed
from controller.cli.render.terminal import output_option, yes_option

_FOR_A_RESTORE = "--yes", "--dry-run", "--with-status", "--timeout", "--full"
_RESTORED_WHOLE = (
    "does not narrow --last or -f, which restore a whole snapshot into the namespaces that it came "
    "from; leave it out, or name the objects as KIND NAME"
)


@click.command("restore")
@click.argument("words", metavar="[KIND NAME... | KIND/NAME...]", nargs=-1)
@click.option("--uid", metavar="UID", help="Pick an earlier object of that name.")
@click.option("--recent", is_flag=True, help="Choose among the deletions of the last minutes.")
@click.option("--last", is_flag=True, help="Restore the newest snapshot of a command or policy.")
@click.option("-f", "--filename", "file", metavar="FILE", help="A snapshot file, or - for stdin.")
@click.option("--with-status", is_flag=True, help="Also write the status of custom resources.")
@dry_run_option
@full_option
@click.option(
    "--timeout",
    metavar="DURATION",
    default="2m",
    show_default=True,
    callback=duration,
    help="How long to wait for a Namespace to go, or a CRD or webhook to work. 0 sets no limit.",
)
@yes_option
@output_option
@snapshot_namespace_option
@namespace_option
@click.option("-A", "--all-namespaces", is_flag=True, help="List the deletions of every namespace.")
@cluster_options
def command(
    words: tuple[str, ...],
    uid: str | None,
    recent: bool,
    last: bool,
    file: str | None,
    **flags: Any,
) -> None:
    """Undo a deletion, whichever tool made it.

    KIND NAME brings back that object, what went because of it, and what it needs. It looks in the
    saved snapshots, and in the API server's history, which lasts 5 to 10 minutes. With no argument
    it lists both. Nothing is overwritten, so it is safe to run again.

    \b
    Examples:
      teardown restore namespace team-a
      teardown restore --recent -n team-a
      teardown restore --last --dry-run
    """
    chosen = sum((bool(words), recent, last, file is not None))
    if chosen > 1 or (not chosen and any(map(is_typed, _FOR_A_RESTORE))):
        raise click.UsageError(
            "choose what to restore, with KIND NAME, --recent, --last or -f FILE"
        )
    if last or file is not None:
        refuse_if_typed("--namespace", reason=_RESTORED_WHOLE)
    names = kinds_and_names(words) if words else []
    if words and not names:
        raise click.UsageError("name the objects as KIND NAME... or KIND/NAME...")
    if uid is not None and (len(names) != 1 or not uid):
        raise click.UsageError("--uid needs a UID, and exactly one KIND NAME")
    if file == "-" and not (flags["yes"] or flags["dry_run"]):
        raise click.UsageError("-f - needs --yes or --dry-run, since no answer can be read")
    if flags["all_namespaces"] and chosen and not recent:
        raise click.UsageError("--all-namespaces goes with --recent, or with no argument")

    from controller.cli.dialogues.restore import RestoreCommand
    from controller.ops.restore.sources import Snapshot

    run = RestoreCommand(**flags)
    if not chosen:
        run.list_sources()
        return
    # With -o, standard output is for the data alone.
    with redirect_stdout(sys.stderr) if run.output else nullcontext():
        snapshot: Snapshot | None
        if names:
            snapshot = run.find_named(names, uid or "")
        else:
            snapshot = run.choose_recent() if recent else run.read_saved(file)
        if snapshot:
            run.restore(snapshot)
    run.finish()
