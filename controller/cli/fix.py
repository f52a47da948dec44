"""`teardown fix`: does what `why` advises, after showing it."""

from typing import TYPE_CHECKING

import click

from controller.cli.flags.connection import with_cluster
from controller.cli.flags.object_names import find_object
from controller.cli.flags.options import (
    cluster_options,
    dry_run_option,
    duration,
    namespace_option,
    object_argument,
)
from controller.cli.flags.plan_options import allow_option, keep_volumes_option
from controller.cli.flags.snapshot_options import snapshot_options
from controller.cli.render.terminal import HELD, failure, say, warn, yes_option

if TYPE_CHECKING:
    from controller.kube.cluster import Cluster
    from controller.ops.fix.repair import Repair
    from controller.ops.snapshots import Saver
    from controller.ops.why.explanation import Explanation


@click.command("fix")
@object_argument
@click.option(
    "--finalizer",
    "finalizers",
    metavar="NAME",
    multiple=True,
    help="Drop this finalizer from the terminating objects in the chain. Repeatable.",
)
@dry_run_option
@click.option(
    "--timeout",
    metavar="DURATION",
    default="1m",
    show_default=True,
    callback=duration,
    help="How long to wait, after the last change, for Kubernetes or a controller to finish. "
    "0 sets no time limit.",
)
@yes_option
@allow_option
@keep_volumes_option
@snapshot_options
@namespace_option
@cluster_options
def command(
    words: tuple[str, ...],
    finalizers: tuple[str, ...],
    dry_run: bool,
    timeout: float | None,
    yes: bool,
    allowed: frozenset[str],
    keep_volumes: bool,
    saver: "Saver",
    namespace: str | None,
    kubeconfig: str | None,
    context: str | None,
) -> None:
    """Repair what keeps an object from being deleted.

    Shows what `why` advises, asks, and saves a snapshot. It then applies the least destructive
    remedy, and looks again after each. A finalizer is dropped only if --finalizer names it. With
    --yes, nothing that may be working is stopped or deleted, and no webhook is bypassed: that
    takes your own answer. A harm also needs --allow, or else the exit status is 4.

    \b
    Examples:
      teardown fix namespace team-a --dry-run
      teardown fix namespace team-a --finalizer example.com/backup
      teardown fix pvc/data -n team-a
    """
    from controller.ops.fix.repair import Repair

    async def fix(cluster: "Cluster") -> bool:
        resource, key = await find_object(cluster, words, namespace)
        repair = Repair(cluster, resource, key, finalizers, saver, keep_volumes)
        try:
            return await _run(repair, timeout, allowed, yes=yes, dry_run=dry_run)
        finally:
            if repair.snapshot:
                say(f"The objects were saved, as they were before, in {repair.snapshot}")

    if not with_cluster(kubeconfig, context, fix):
        raise click.exceptions.Exit(HELD)


async def _run(
    repair: "Repair", timeout: float | None, allowed: frozenset[str], *, yes: bool, dry_run: bool
) -> bool:
    """Returns false if the object is still held."""
    from controller.cli.dialogues.fix import TerminalDialogue, draw_dry_run, draw_left_undone
    from controller.cli.render.plan_tree import draw_harms
    from controller.cli.render.why_tree import draw_chain, draw_next_steps
    from controller.ops.fix.repair import is_unobstructed

    ref = repair.resource.ref(*repair.key)
    first = await repair.look()
    for bypass in await repair.find_bypasses():
        warn(str(bypass))
    if first:
        draw_chain(first, repair.notes)
    elif not repair.to_take_back:
        raise failure(f"{ref} does not exist")
    for undo in repair.to_take_back:
        say(f"Left to do from an earlier run: {undo.summary}")
    if dry_run and not first:
        return True
    if dry_run and first:
        choices = repair.choices(first)
        draw_harms((await repair.consequences(choices.routine)).harms, allowed)
        draw_dry_run(choices, repair.finalizers)
        return True
    dialogue = TerminalDialogue(repair.saver, allowed, yes=yes)
    last: Explanation | None = None
    try:
        last = await repair.run(first, dialogue, timeout)
    finally:
        # The DELETE that a bypass has made way for is still to come.
        if not (last and is_unobstructed(last)):
            await repair.take_back(dialogue)
        for undo in repair.to_take_back:
            warn(f"once {ref} is gone, run this command again to {undo.summary}.")
    if not last:
        if repair.to_take_back:
            raise failure(f"{ref} is gone, but a change could not be taken back")
        say(f"{ref} is gone.", bold=True)
        return True
    if is_unobstructed(last):
        say(f"Nothing to fix: {ref} is not being deleted, and no obstacle was found.", bold=True)
        return True
    if dialogue.reported:
        say("")
        draw_chain(last, repair.notes)
    choices = repair.choices(last)
    draw_left_undone(choices, set(repair.finalizers) - dialogue.dropped)
    draw_next_steps(last, repair.resource)
    # A write that fails while a bypass awaits an answer has the cause that was just shown.
    for attempt, error in () if choices.disruptive else repair.failed.items():
        raise failure(f"cannot {attempt.summary}: {error}")
    return False
