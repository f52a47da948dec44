"""`teardown approve`: lets a subject past a hold that waits for a person."""

from typing import TYPE_CHECKING

import click

from controller.cli.flags.connection import with_cluster
from controller.cli.flags.object_names import find_kind, find_object
from controller.cli.flags.options import (
    cluster_options,
    dry_run_option,
    held_namespace_option,
    object_argument,
    refuse_empty_namespace,
)
from controller.cli.render.terminal import confirm, say, yes_option

if TYPE_CHECKING:
    from controller.kube.cluster import Cluster
    from controller.ops.approve import Pending, TrippedBreaker


@click.command("approve")
@object_argument
@click.option(
    "--all", "every", is_flag=True, help="Every subject held by --reason. A KIND or -n narrows it."
)
@click.option(
    "--reason",
    type=click.Choice(
        [
            "DefinitionDeleted",
            "NamespaceDeleted",
            "Orphaned",
            "TooManyDeletions",
            "LimitExceeded",
            "NeverGuarded",
        ]
    ),
    help="Approve only this reason. Default with --all: DefinitionDeleted.",
)
@dry_run_option
@yes_option
@held_namespace_option
@cluster_options
def command(
    words: tuple[str, ...],
    every: bool,
    reason: str | None,
    dry_run: bool,
    yes: bool,
    namespace: str | None,
    kubeconfig: str | None,
    context: str | None,
) -> None:
    """Let a teardown that waits for a person go on.

    Approves a teardown that holds with LimitExceeded, DefinitionDeleted, NamespaceDeleted,
    Orphaned, TooManyDeletions or NeverGuarded. The approval is for that subject and that reason
    alone, but `--all --reason TooManyDeletions` also lifts the circuit breaker. With --all, it
    lists the subjects and asks first.

    \b
    Examples:
      teardown approve shop a -n team-a
      teardown approve --all shops
      teardown approve --all --reason TooManyDeletions
    """
    from controller.ops import approve as approval
    from controller.ops.phrases import count

    if every and (words[1:] or any("/" in each for each in words)):
        raise click.UsageError("--all takes at most a KIND, and no name")
    if every and reason == "LimitExceeded":
        raise click.UsageError("LimitExceeded is about what one subject selects: name the subject")
    asks = every and not yes
    if every:
        refuse_empty_namespace(namespace)
        reason = reason or "DefinitionDeleted"

    async def find(cluster: "Cluster") -> "tuple[list[Pending], list[TrippedBreaker]]":
        client = cluster.client
        if not every:
            resource, key = await find_object(cluster, words, namespace)
            return await approval.of_name(client, resource, key, reason), []
        kind = (await find_kind(cluster, words[0])).group_kind if words else None
        breakers = []
        if reason == "TooManyDeletions":
            breakers = await approval.tripped_breakers(client, kind, namespace)
        return await approval.of_all(client, kind, namespace, breakers), breakers

    found, breakers = with_cluster(kubeconfig, context, find)
    pending = [each for each in found if reason in (None, each.reason)]
    if not pending:
        say(f"No subject is held by {reason}.")
        for other in sorted({each.reason for each in found} - {"LimitExceeded"}):
            say(f"Some are held by {other}; to approve those, pass --reason {other}.")
    if not (pending or breakers):
        return
    if dry_run or asks:
        for each in pending:
            say(f"{each.subject}: would approve {each.reason} under policy {each.policy}")
        for breaker in breakers:
            say(f"The circuit breaker of policy {breaker.policy.name} would be lifted.")
    if dry_run:
        return
    if asks:
        question = f"Approve {count(len(pending), 'teardown')}?"
        confirm(question if pending else "Lift the circuit breaker?", yes=yes)

    def report(each: "Pending") -> None:
        say(f"{each.subject}: approved {each.reason} under policy {each.policy}")

    async def carry_out(cluster: "Cluster") -> None:
        await approval.approve(cluster.client, pending, report)
        for breaker in breakers:
            await approval.lift(cluster.client, breaker)
            say(f"The circuit breaker of policy {breaker.policy.name} is lifted.")

    with_cluster(kubeconfig, context, carry_out)
