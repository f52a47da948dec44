"""`teardown release`: the way out. It drops our finalizer, and says what that leaves behind."""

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
    from controller.ops.release import FinalizerRelease


@click.command("release")
@object_argument
@click.option("--policy", metavar="NAME", help="Only this policy's finalizer. Default: all ours.")
@click.option(
    "--delete", is_flag=True, help="Skip the rest of a BeforeDelete teardown, and delete it."
)
@click.option("--all", "every", is_flag=True, help="Every held subject of KIND. -n narrows it.")
@dry_run_option
@yes_option
@held_namespace_option
@cluster_options
def command(
    words: tuple[str, ...],
    policy: str | None,
    delete: bool,
    every: bool,
    dry_run: bool,
    yes: bool,
    namespace: str | None,
    kubeconfig: str | None,
    context: str | None,
) -> None:
    """Drop our finalizer from a subject.

    The steps that remain are not run: it says what they leave behind, and asks first. Another
    party's finalizer is never touched. A BeforeDelete request is withdrawn and the subject stays,
    unless you pass --delete. For a subject that went before it was guarded, it ends the teardown
    that its record holds.

    \b
    Examples:
      teardown release shop a -n team-a
      teardown release namespace team-a --delete
      teardown release --all shops --yes
    """
    from controller.kube.concurrency import concurrently
    from controller.ops import release

    if every and (len(words) != 1 or "/" in words[0] or delete):
        raise click.UsageError("--all takes one KIND, with no name and no --delete")
    if every:
        refuse_empty_namespace(namespace)
    if policy == "":  # An unset shell variable must not mean every policy.
        raise click.BadParameter("the name is empty", param_hint="--policy")

    async def prepare(cluster: "Cluster") -> "list[FinalizerRelease]":
        if every:
            resource = await find_kind(cluster, words[0])
            return await release.prepare_all(cluster, resource, namespace or "", policy)
        resource, key = await find_object(cluster, words, namespace)
        return await release.prepare_name(cluster, resource, key, policy, delete=delete)

    releases = with_cluster(kubeconfig, context, prepare)
    if not releases:
        say("No subject of that kind is held by our finalizer.")
        return
    for each in releases:
        say(f"Releasing {each.ref} from {', '.join(each.finalizers)}:", bold=True)
        for consequence in each.consequences:
            say(f"  {consequence}")
    if dry_run:
        return
    confirm(f"Release {'it' if len(releases) == 1 else f'these {len(releases):,}'}?", yes=yes)

    async def carry_out(cluster: "Cluster") -> None:
        async def one(each: "FinalizerRelease") -> None:
            await release.carry_out(cluster.client, each)
            say(f"{each.ref} is released.")

        await concurrently(one, releases)

    with_cluster(kubeconfig, context, carry_out)
