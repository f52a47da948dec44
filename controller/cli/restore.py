"""`teardown restore`: list the snapshots, or create the objects of one again."""

import sys
from contextlib import nullcontext, redirect_stdout
from pathlib import Path
from typing import TYPE_CHECKING

import click

from controller.cli.support.connection import kind_and_name, with_cluster
from controller.cli.support.options import (
    cluster_options,
    dry_run_option,
    duration,
    namespace_option,
)
from controller.cli.support.plan_options import full_option
from controller.cli.support.snapshot_options import snapshot_namespace_option
from controller.cli.support.terminal import confirm, dump, failure, output_option, say, yes_option

if TYPE_CHECKING:
    from controller.kube.cluster import Cluster
    from controller.ops.restore.model import RestorePlan


@click.command("restore")
@click.argument("words", metavar="[KIND NAME]", nargs=-1)
@click.option("--last", is_flag=True, help="Restore the newest snapshot of this cluster.")
@click.option("-f", "--filename", "file", metavar="FILE", help="Restore this snapshot file.")
@dry_run_option
@full_option
@click.option(
    "--timeout",
    metavar="DURATION",
    default="2m",
    show_default=True,
    callback=duration,
    help="How long to wait for a CRD or a webhook to start working. 0 sets no time limit.",
)
@yes_option
@output_option
@snapshot_namespace_option
@namespace_option
@cluster_options
def command(
    words: tuple[str, ...],
    last: bool,
    file: str | None,
    dry_run: bool,
    full: bool,
    timeout: float | None,
    yes: bool,
    output: str | None,
    snapshot_namespace: str,
    namespace: str | None,
    kubeconfig: str | None,
    context: str | None,
) -> None:
    """Undo a deletion: create the objects of a snapshot again.

    With no argument it lists the snapshots. KIND NAME picks the newest one that has that object,
    and restores all of it. Nothing is overwritten, so it is safe to run again.

    \b
    Examples:
      teardown restore
      teardown restore --last
      teardown restore namespace team-a --dry-run
    """
    chosen = sum((bool(words), last, file is not None))
    if chosen > 1 or (not chosen and (yes or dry_run)):
        raise click.UsageError("choose one snapshot, with KIND NAME, --last or -f FILE")

    from controller.cli.support import restore_report
    from controller.ops.phrases import count
    from controller.ops.restore.creator import Creator
    from controller.ops.restore.model import State
    from controller.ops.restore.planner import plan_restore
    from controller.ops.restore.sources import Sources

    async def show_all(cluster: "Cluster") -> None:
        sources = Sources(cluster.client, snapshot_namespace)
        restore_report.draw_sources(await sources.all(), sources.notes, output)

    async def prepare(cluster: "Cluster") -> "RestorePlan":
        sources = Sources(cluster.client, snapshot_namespace)
        if words:
            kind, name = kind_and_name(words)
            place = namespace or cluster.client.transport.credentials.namespace
            snapshot = await sources.holding(kind, place, name)
        else:
            snapshot = await (sources.last() if last else sources.from_file(Path(file or "")))
        plan = await plan_restore(cluster, snapshot)
        for line in restore_report.plan_lines(snapshot.source, plan, sources.notes, full=full):
            say(line)
        return plan

    if not chosen:
        with_cluster(kubeconfig, context, show_all)
        return
    # With -o, standard output is for the data alone.
    with redirect_stdout(sys.stderr) if output else nullcontext():
        plan = with_cluster(kubeconfig, context, prepare)
        if not dry_run:
            if planned := plan.having(State.PLANNED):
                confirm(f"Create {count(len(planned), 'object')}?", yes=yes)
            with_cluster(kubeconfig, context, lambda c: Creator(c.client, timeout, say).run(plan))
            for line in restore_report.result_lines(plan, full=full):
                say(line)
    if output:
        dump(restore_report.as_data(plan), output)
    if not dry_run and (failed := plan.having(State.FAILED)):
        raise failure(
            f"{count(len(failed), 'object')} could not be created ({failed[0]}"
            f"{', and others' if failed[1:] else ''}). Remove the cause, and run the same "
            "command again"
        )
