"""`teardown protect`: makes the API server refuse a deletion, or lists what is protected."""

from contextlib import suppress
from typing import TYPE_CHECKING, Any

import click

from controller.cli.flags.connection import with_cluster
from controller.cli.flags.options import cluster_options, dry_run_option
from controller.cli.flags.targets import Targets, target_options
from controller.cli.flags.typed_flags import refuse_if_typed
from controller.cli.render.terminal import dump, failure, output_option, say, warn
from controller.engine.install_files import manifests_dir

if TYPE_CHECKING:
    from controller.kube.cluster import Cluster
    from controller.ops.protect.survey import Survey


def _reason(_: click.Context, __: click.Parameter, text: str | None) -> str | None:
    if text is None:
        return None
    from controller.graph.locks import MAX_REASON

    if len(text) > MAX_REASON or not text.isprintable():
        raise click.BadParameter(f"it must be one line of at most {MAX_REASON} characters")
    return " ".join(text.split())


@click.command("protect")
@target_options
@click.option("--reason", metavar="TEXT", callback=_reason, help="Shown with each refusal.")
@dry_run_option
@output_option
@cluster_options
def command(
    targets: Targets,
    reason: str | None,
    dry_run: bool,
    output: str | None,
    kubeconfig: str | None,
    context: str | None,
) -> None:
    """Refuse the deletion of objects, or list those that are protected.

    The deletion of each object's Namespace, CRD and owners, and of a volume's claim, is refused
    too. It needs no controller: it installs one admission rule, and returns when that is in force.

    \b
    Examples:
      teardown protect pvc data -n shop --reason "the only copy of the orders"
      teardown protect pvc -l tier=database -A --dry-run
      teardown protect
    """
    import yaml

    from controller.api.names import PROTECT_RULE
    from controller.engine.reader import GraphReader
    from controller.graph.order.emptying import is_generated
    from controller.kube.errors import ForbiddenError
    from controller.ops.protect import locking, survey
    from controller.ops.protect.rule import is_installed
    from controller.policy.outcome import listing

    rule: list[Any] = list(yaml.safe_load_all((manifests_dir() / "protect.yaml").read_text()))
    if targets.is_empty and reason is None:
        targets.helm.check(None, ())
        refuse_if_typed("--recursive", "--ignore-not-found", reason="needs a target")
        namespace = "" if targets.all_namespaces else targets.namespace or ""
        found = with_cluster(kubeconfig, context, lambda c: survey.survey(c, rule, namespace))
        return dump(found.to_json(), output) if output else _draw(found)
    if output:
        raise click.UsageError("--output is for the list, which takes no target")
    targets.check()

    async def protect(cluster: "Cluster") -> None:
        target = await targets.resolve(await GraphReader.open(cluster))
        # --all leaves out what would go along with an owner, but that can be deleted by itself.
        chosen = {item.meta.uid for item in target.members}
        items = [
            item
            for item in targets.matched
            if item.meta.uid in chosen or not is_generated(item.resource, item.meta)
        ]
        items += (each.item for each in target.kept)
        if not items and targets.ignore_not_found:
            return say("There is no such object, so nothing was protected.")
        if not items:
            raise failure("there is no such object, so nothing was protected")
        for line in () if target.named else (*target.warnings, *target.notes):
            warn(line)
        if dry_run:
            with suppress(ForbiddenError):  # Someone who may not read the rule cannot install it.
                if not await is_installed(cluster.client, rule):
                    say(f"ValidatingAdmissionPolicy {PROTECT_RULE} would be installed.")
            for holder in await locking.holders_of(cluster, items):
                say(f"{holder.ref} would be locked, because it would hold a protected object.")
        else:
            for holder in await locking.protect(cluster, rule, items, reason, say):
                say(f"{holder.ref} cannot be deleted while it holds a protected object.")
        for item in items:
            say(f"{item.ref} {'would be' if dry_run else 'is'} protected.", bold=True)
        if target.named and not targets.ignore_not_found and (absent := sorted(target.absent)):
            raise failure(f"not found, and so not protected: {listing(absent)}")
        return targets.fail_if_absent(target.absent)

    return with_cluster(kubeconfig, context, protect)


def _draw(found: "Survey") -> None:
    from controller.ops.phrases import command as pasteable

    for warning in found.warnings:
        warn(warning)
    if not found.objects:
        say("Nothing is protected.")
    for each in found.objects:
        item, reason = each.item, f" ({each.reason})" if each.reason else ""
        if each.exposures:
            say(f"{item.ref} is exposed{reason}: {'; '.join(each.exposures)}", fg="yellow")
            say(f"  Next: run {pasteable('teardown protect', item.resource, item.meta.key)}")
        else:
            say(f"{item.ref} is protected{reason}")
