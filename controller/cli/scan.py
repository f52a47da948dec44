"""`teardown scan`: what has leaked in a cluster or a namespace."""

from itertools import groupby
from typing import TYPE_CHECKING

import click

from controller.cli.flags.connection import with_cluster
from controller.cli.flags.options import cluster_options, namespace_flag
from controller.cli.render.terminal import STRICT, dump, output_option, say

if TYPE_CHECKING:
    from controller.ops.scan.findings import ScanReport

_HEADINGS = {
    "SubjectGone": "Dependents of a subject that is gone",
    "ReleaseGone": "Objects of a Helm release that is gone",
    "ServiceMissing": "Webhooks and APIServices with no Service",
    "AccountMissing": "Bindings to missing accounts",
    "VolumeReleased": "Released volumes",
    "NoOperator": "Custom resources with no operator",
    "Unused": "ConfigMaps, Secrets and claims that nothing refers to",
}


def _parse_causes(context: click.Context, flag: click.Parameter, given: tuple[str]) -> set[str]:
    choice = click.Choice(list(_HEADINGS))
    by_lower_case = {cause.lower(): cause for cause in _HEADINGS}
    words = (word.strip() for value in given for word in value.split(","))
    return {
        by_lower_case.get(word.lower()) or choice.convert(word, flag, context) for word in words
    }


@click.command("scan")
@namespace_flag("Only the objects of this namespace.")
@click.option("-A", "--all-namespaces", is_flag=True, help="The whole cluster. The default.")
@click.option(
    "--cause",
    "causes",
    multiple=True,
    metavar="CAUSE",
    callback=_parse_causes,
    help=f"Only findings with this cause; repeatable, or with commas: {', '.join(_HEADINGS)}.",
)
@click.option("--proven", is_flag=True, help="Only the findings that are Proven.")
@click.option("--strict", is_flag=True, help="Exit with 4 if there is any finding.")
@output_option
@cluster_options
def command(
    namespace: str | None,
    all_namespaces: bool,
    causes: set[str],
    proven: bool,
    strict: bool,
    output: str | None,
    kubeconfig: str | None,
    context: str | None,
) -> None:
    """List what has leaked, and change nothing.

    It looks at the whole cluster, or with -n at the objects of one namespace. Each finding has its
    evidence and a command to run next. One that rests on having seen no use is only Likely.

    \b
    Examples:
      teardown scan
      teardown scan -n team-a -o json
      teardown scan --proven --strict
      teardown scan --cause ReleaseGone,AccountMissing
    """
    from controller.ops.scan import scan

    scope = "" if all_namespaces else namespace or ""
    whole = with_cluster(kubeconfig, context, lambda cluster: scan(cluster, scope))
    report = whole.only(causes, proven=proven)
    if output:
        dump(report.to_json(), output)
    else:
        _draw(report, hidden=len(whole.leaks) - len(report.leaks))
    if strict and report.leaks:
        raise click.exceptions.Exit(STRICT)


def _draw(report: "ScanReport", hidden: int) -> None:
    for cause, group in groupby(report.leaks, lambda leak: leak.cause):
        leaks = list(group)
        say(f"{_HEADINGS[cause]} ({len(leaks):,})", bold=True)
        for leak in leaks:
            say(f"  {leak.confidence}  {leak.item.ref}", fg="red" if leak.proven else "yellow")
            for line in leak.evidence:
                say(f"          {line}", dim=True)
            say(f"          Next: {leak.next}")
        click.echo()
    for note in report.notes:
        say(f"Note: {note}", fg="yellow")
    if report.leaks:
        proven = sum(leak.proven for leak in report.leaks)
        say(f"Leaked: {proven:,} proven, {len(report.leaks) - proven:,} likely.")
    elif not hidden:
        say(f"No leak was found{' in what could be checked' if report.notes else ''}.")
    if hidden:
        say(f"Findings that do not match --cause or --proven: {hidden:,}.")
