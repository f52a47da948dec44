"""Draws explanations. Each ends with the next thing to do."""

from collections.abc import Iterator, Sequence

import click

from controller.cli.render.terminal import say, styled
from controller.kube.objects import Resource
from controller.ops.phrases import age, command
from controller.ops.why.explanation import CauseName, Explanation
from controller.ops.why.stuck import Stuck, StuckObjects

# Past these a screen stops being read. `-o json` has everything.
_ADVICE_SHOWN = 3
_SHOWN_PER_CAUSE = 20


def draw_why(
    explanation: Explanation, notes: Sequence[str], resource: Resource | None = None
) -> None:
    draw_chain(explanation, notes)
    draw_next_steps(explanation, resource)


def draw_chain(explanation: Explanation, notes: Sequence[str]) -> None:
    say(explanation.message, bold=True)
    for line in _branches(explanation.because, "", set()):
        click.echo(line)
    click.echo()
    _draw_notes(notes)


def draw_next_steps(explanation: Explanation, resource: Resource | None) -> None:
    """With the `resource` of the explained object, a long list ends with its `fix` command."""
    roots = explanation.roots()
    for position, root in enumerate(roots[:_ADVICE_SHOWN]):
        _draw_advice(root, "Then" if position else "Next")
    if not (more := len(roots[_ADVICE_SHOWN:])):
        return
    line = f"Then: ask again, for {more:,} more"
    if resource and explanation.about:
        fix = command("teardown fix", resource, explanation.about.key, "--dry-run")
        line += f"; {fix} shows how to deal with them all at once"
    say(line)


def draw_stuck(stuck: StuckObjects, notes: Sequence[str]) -> None:
    for cause, members in stuck.groups.items():
        say(f"{cause} ({len(members):,})", bold=True)
        shown = members[:_SHOWN_PER_CAUSE]
        width = max(len(str(each.item.ref)) for each in shown)
        for each in shown:
            waited = age(each.since) if each.since else "-"
            say(f"  {waited:>4}  {each.item.ref!s:<{width}}  {_summary(each)}")
        if more := len(members) - len(shown):
            say(f"        and {more:,} more")
        if shown[0].root.advice:
            _draw_advice(shown[0].root, "  Next" + (", for the oldest" if shown[1:] else ""))
        click.echo()
    if not stuck.groups:
        partial = notes or stuck.outages
        say("Nothing is stuck among what could be read." if partial else "Nothing is stuck.")
        say("`teardown scan` lists what earlier deletions have left behind.", err=True)
    _draw_notes(notes)
    for outage in stuck.outages:
        say(f"Warning: {outage.message}", fg="yellow")
        _draw_advice(outage, "  Next")


def _summary(stuck: Stuck) -> str:
    """A finalizer further down the chain must not be taken for the object's own."""
    root = stuck.root
    is_anothers = root.cause == CauseName.FINALIZER and root.about != stuck.item.ref
    return f"Waiting for {root.about}: {root.message}" if is_anothers else root.message


def _branches(explanations: Sequence[Explanation], indent: str, said: set[str]) -> Iterator[str]:
    """`said` collects the evidence, which many objects share, so that each line appears once."""
    if more := len(explanations[_SHOWN_PER_CAUSE:]):
        rest = Explanation(CauseName.MORE, f"and {more:,} more")
        explanations = [*explanations[:_SHOWN_PER_CAUSE], rest]
    for position, explanation in enumerate(explanations, 1):
        fork, trunk = ("└── ", "    ") if position == len(explanations) else ("├── ", "│   ")
        colour = {"fg": "red"} if explanation.next else {}
        yield indent + fork + styled(explanation.message, **colour)
        for line in explanation.evidence:
            if line not in said:
                said.add(line)
                yield indent + trunk + styled(line, dim=True)
        yield from _branches(explanation.because, indent + trunk, said)


def _draw_notes(notes: Sequence[str]) -> None:
    for each in notes:
        say(f"Note: {each}", fg="yellow")


def _draw_advice(root: Explanation, label: str) -> None:
    click.echo(f"{styled(f'{label}:', bold=True)} {styled(root.advice)}")
