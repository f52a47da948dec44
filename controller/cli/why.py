"""`teardown why`: why an object is still there, or everything that is stuck."""

from typing import TYPE_CHECKING

import click

from controller.cli.support.connection import find_object, with_cluster
from controller.cli.support.options import cluster_options, namespace_flag, optional_object_argument
from controller.cli.support.terminal import dump, failure, output_option

if TYPE_CHECKING:
    from controller.ops.why.reader import ClusterReader


@click.command("why")
@optional_object_argument
@namespace_flag("Default: the context's; with no object, every namespace.")
@click.option("-A", "--all-namespaces", is_flag=True, help="The default with no object.")
@output_option
@cluster_options
def command(
    words: tuple[str, ...],
    namespace: str | None,
    all_namespaces: bool,
    output: str | None,
    kubeconfig: str | None,
    context: str | None,
) -> None:
    """Explain why an object is still there.

    Follows the chain to its root, and ends with the next thing to do. It works on any object,
    needs no policy and no controller, and changes nothing. With no object it lists all that is
    stuck in the cluster, or in the namespace given, oldest first and grouped by cause.

    \b
    Examples:
      teardown why namespace team-a
      teardown why pvc/data -n team-a -o json
      teardown why
    """
    from controller.ops.why.reader import ClusterReader

    if words and all_namespaces:
        raise click.UsageError("one object is in one namespace: use -n")
    scope = "" if all_namespaces else namespace or ""
    with_cluster(
        kubeconfig,
        context,
        lambda cluster: (
            _one(ClusterReader(cluster), words, namespace, output)
            if words
            else _all(ClusterReader(cluster, bulk=True, namespace=scope), scope, output)
        ),
    )


async def _one(
    reader: "ClusterReader", words: tuple[str, ...], namespace: str | None, output: str | None
) -> None:
    from controller.cli.support.why_tree import draw_why
    from controller.ops.why.chain import explain_name

    resource, key = await find_object(reader.cluster, words, namespace)
    if not (explanation := await explain_name(reader, resource, key)):
        raise failure(f"{resource.ref(*key)} does not exist")
    if output:
        roots = [each.to_json(alone=True) for each in explanation.roots()]
        dump({"chain": explanation.to_json(), "roots": roots, "notes": reader.notes()}, output)
    else:
        draw_why(explanation, reader.notes(), resource)


async def _all(reader: "ClusterReader", namespace: str, output: str | None) -> None:
    from controller.cli.support.why_tree import draw_stuck
    from controller.ops.why.stuck import find_stuck

    found = await find_stuck(reader, namespace)
    if output:
        dump(found.to_json() | {"notes": reader.notes()}, output)
    else:
        draw_stuck(found, reader.notes())
