"""`teardown why`: why an object is still there, or everything that is stuck."""

from typing import TYPE_CHECKING

import click

from controller.cli.flags.connection import with_cluster
from controller.cli.flags.object_names import find_object
from controller.cli.flags.options import cluster_options, namespace_flag, optional_object_argument
from controller.cli.render.terminal import dump, failure, output_option

if TYPE_CHECKING:
    from controller.kube.cluster import Cluster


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
    if words and all_namespaces:
        raise click.UsageError("one object is in one namespace: use -n")
    scope = "" if all_namespaces else namespace or ""
    with_cluster(
        kubeconfig,
        context,
        lambda cluster: (
            _one(cluster, words, namespace, output) if words else _all(cluster, scope, output)
        ),
    )


async def _one(
    cluster: "Cluster", words: tuple[str, ...], namespace: str | None, output: str | None
) -> None:
    from controller.cli.render.why_tree import draw_why
    from controller.engine.reader import GraphReader
    from controller.ops.why.chain import with_earlier_lives
    from controller.ops.why.explainer import Explainer

    resource, key = await find_object(cluster, words, namespace)
    ref, reader = resource.ref(*key), GraphReader(cluster)
    explainer = Explainer(reader)
    living = await explainer.explain_named(ref)
    if not (explanation := await explainer.ask(lambda f: with_earlier_lives(f, ref, living))):
        raise failure(f"{ref} does not exist")
    if output:
        roots = [each.to_json(alone=True) for each in explanation.roots()]
        dump({"chain": explanation.to_json(), "roots": roots, "notes": explainer.notes()}, output)
    else:
        draw_why(explanation, explainer.notes(), resource)


async def _all(cluster: "Cluster", namespace: str, output: str | None) -> None:
    from controller.cli.render.why_tree import draw_stuck
    from controller.engine.reader import GraphReader
    from controller.ops.why.bypasses import bypasses_left
    from controller.ops.why.explainer import Explainer
    from controller.ops.why.stuck import find_stuck

    await cluster.discovery.refresh()
    reader = GraphReader(cluster)
    explainer = Explainer(reader, bulk=True)
    found = await find_stuck(explainer, namespace)
    notes = [*explainer.notes(), *map(str, await reader.ask(bypasses_left))]
    if output:
        dump(found.to_json() | {"notes": notes}, output)
    else:
        draw_stuck(found, notes)
