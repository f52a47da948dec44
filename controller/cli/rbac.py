"""`teardown rbac`: the least ClusterRole that a policy needs."""

import re
from typing import TYPE_CHECKING

import click

from controller.cli.flags import input_files, kubectl_flags, policy_files
from controller.cli.flags.connection import with_cluster
from controller.cli.flags.impersonation import impersonation
from controller.cli.flags.namespaces import namespace_name
from controller.cli.flags.options import cluster_options
from controller.cli.flags.snapshot_options import snapshot_namespace_option
from controller.cli.render.terminal import dump, failure, plain

if TYPE_CHECKING:
    from controller.kube.cluster import Cluster
    from controller.kube.objects import GroupKind

_KIND = re.compile(r"([A-Z][A-Za-z0-9]*)(?:\.([a-z0-9][-a-z0-9.]*))?")


@click.command("rbac")
@input_files.file_options(required=True)
@click.option(
    "--inventory-kind",
    "inventory_kinds",
    metavar="KIND[.GROUP]",
    multiple=True,
    help="A kind that inventories hold, such as Deployment.apps. Repeatable.",
)
@click.option(
    "--service-account",
    "for_account",
    is_flag=True,
    help="Print the role of the policy's serviceAccount instead of the controller's.",
)
@click.option("--discover", is_flag=True, help="Ask the cluster for plurals instead of guessing.")
@snapshot_namespace_option
@click.option(
    "--controller-namespace",
    metavar="NAMESPACE",
    default="kube-teardown",
    show_default=True,
    callback=namespace_name,
    help="Where the controller's account is, for the binding that `snapshot` needs.",
)
@click.option(
    "-o", "--output", type=click.Choice(["yaml", "json"]), default="yaml", show_default=True
)
@cluster_options
def command(
    files: tuple[str, ...],
    recursive: bool,
    inventory_kinds: tuple[str, ...],
    for_account: bool,
    discover: bool,
    snapshot_namespace: str,
    controller_namespace: str,
    output: str,
    kubeconfig: str | None,
    context: str | None,
) -> None:
    """Print the least ClusterRole that each policy needs.

    Its label adds it to the controller's role, so it needs no binding. No cluster is needed.
    A policy with `snapshot` also gets a Role and a RoleBinding in the snapshots' namespace.
    What the policy alone cannot tell is said on standard error.

    \b
    Examples:
      teardown rbac -f policy.yaml | kubectl apply -f -
      teardown rbac -f policy.yaml --discover --inventory-kind Deployment.apps
      teardown rbac -f policy.yaml --service-account
    """
    import yaml

    from controller.policy.policy import Policy
    from controller.policy.roles import roles_for, snapshot_role

    kinds = [_kind(each) for each in inventory_kinds]
    contents = policy_files.read_valid(files, recursive=recursive)
    plurals = contents.plurals
    if discover or kubeconfig or context or kubectl_flags.given() or any(impersonation()):
        plurals |= with_cluster(kubeconfig, context, _plurals)
    owners = [each.value for each in contents.entries]
    roles, notes = roles_for(owners, plurals, kinds, for_account=for_account)
    for owner in owners:
        if isinstance(owner, Policy) and not for_account:
            roles += snapshot_role(owner, snapshot_namespace, controller_namespace)
    if not roles:
        raise failure("nothing here has a serviceAccount; leave out --service-account")
    if output == "json":
        listed = {"apiVersion": "v1", "kind": "List", "items": roles}
        dump(listed if roles[1:] else roles[0], output)
    else:
        click.echo(yaml.safe_dump_all(roles, sort_keys=False, default_flow_style=None), nl=False)
    for note in notes:
        click.echo(plain(f"# {note}"), err=True)


def _kind(word: str) -> "GroupKind":
    from controller.kube.objects import GroupKind

    if not (parts := _KIND.fullmatch(word)):
        cause = f"{word!r} is not a kind: write it like ConfigMap or Deployment.apps"
        raise click.BadParameter(cause, param_hint="--inventory-kind")
    return GroupKind(parts[2] or "", parts[1])


async def _plurals(cluster: "Cluster") -> "dict[GroupKind, str]":
    await cluster.discovery.refresh()
    return {each.group_kind: each.plural for each in cluster.discovery}
