"""`teardown plan`: what deleting some objects would do."""

from typing import TYPE_CHECKING

import click

from controller.cli.flags import policy_files
from controller.cli.flags.connection import with_cluster
from controller.cli.flags.deletion_flags import request_options
from controller.cli.flags.options import cluster_options
from controller.cli.flags.plan_options import (
    allow_option,
    full_option,
    keep_volumes_option,
    order_option,
    strict_option,
)
from controller.cli.flags.targets import Targets, target_options
from controller.cli.render.terminal import STRICT, dump

if TYPE_CHECKING:
    from controller.kube.cluster import Cluster
    from controller.ops.plan.deletion_plan import DeletionPlan


@click.command("plan")
@target_options
@request_options
@click.option(
    "-o", "--output", type=click.Choice(["json", "yaml", "mermaid"]), help="Default: a tree."
)
@full_option
@strict_option
@allow_option
@keep_volumes_option
@order_option
@click.option(
    "--controller-user",
    metavar="USER",
    help="Whose permissions to check. Default: the installed controller's service account.",
)
@click.option(
    "--dependents/--no-dependents",
    default=True,
    help="Find what Kubernetes deletes along with it, by listing every kind. Default: yes.",
)
@cluster_options
def command(
    targets: Targets,
    output: str | None,
    full: bool,
    strict: bool,
    allowed: frozenset[str],
    keep_volumes: bool,
    ordered: bool,
    controller_user: str | None,
    dependents: bool,
    kubeconfig: str | None,
    context: str | None,
) -> None:
    """Show what a deletion would remove, break or hang on. Changes nothing.

    It needs nothing installed. By itself, -f names manifests to delete. Beside a kind, -f names
    policies to preview, and each stands in for an installed one of the same name.

    \b
    Examples:
      teardown plan namespace team-a
      teardown plan --helm shop -n team-a
      teardown plan -f operator.yaml --strict
      teardown plan deploy,svc -l app=shop -o json
      teardown plan shop/corner -f policy.yaml
    """
    import msgspec

    from controller.cli.render.plan_mermaid import mermaid
    from controller.cli.render.plan_tree import draw_harms, draw_plan
    from controller.engine.reader import GraphReader
    from controller.ops.plan.documents import document_of, is_clear
    from controller.ops.plan.planning import PlanOptions, plan_deletion
    from controller.ops.plan.policies.governing import Policies

    files = targets.take_policy_files()
    extra = policy_files.read_valid(files, recursive=targets.recursive).policies if files else []
    targets.check()

    async def work(cluster: "Cluster") -> "DeletionPlan":
        reader = await GraphReader.open(cluster)
        options = PlanOptions(ordered, dependents, controller_user, keep_volumes, allowed)
        target = await targets.resolve(reader)
        return await plan_deletion(reader, target, options, await Policies.read(cluster, extra))

    plan = with_cluster(kubeconfig, context, work)
    document = document_of(plan)
    if output == "mermaid":
        click.echo(mermaid(document))
    elif output:
        dump(msgspec.to_builtins(document), output)
    else:
        draw_plan(document, full=full)
        draw_harms(document.harms, allowed, full=full)
    if strict and not is_clear(document, allowed):
        raise click.exceptions.Exit(STRICT)
    targets.fail_if_absent(plan.target.absent)
