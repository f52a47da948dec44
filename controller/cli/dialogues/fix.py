"""What `teardown fix` shows and asks."""

from collections.abc import Collection, Sequence

import click

from controller.cli.render.plan_tree import draw_harms
from controller.cli.render.terminal import STRICT, confirm, say
from controller.ops.fix.choices import Choices
from controller.ops.phrases import count
from controller.ops.plan.harms import how_to_allow, not_allowed
from controller.ops.plan.output import Harm
from controller.ops.snapshots import Saver
from controller.ops.why.remedies import DropFinalizer, PatchObject, Remedy


class TerminalDialogue:
    def __init__(self, saver: Saver, allowed: Collection[str], *, yes: bool) -> None:
        self.may_ask = not yes
        self.reported = 0
        self.dropped: set[str] = set()
        """The finalizers that it has tried to drop."""
        self._saver, self._allowed = saver, allowed

    def confirm(self, remedies: Sequence[Remedy], harms: Sequence[Harm]) -> None:
        self._show("To do, least destructive first, until the wait ends:", remedies, harms)
        if not self.may_ask and (missing := not_allowed(harms, self._allowed)):
            unchanged = "" if self.reported else " Nothing was changed."
            say(f"Error: {how_to_allow(missing)}{unchanged}", err=True)
            raise click.exceptions.Exit(STRICT)
        confirm("Go ahead?", yes=not self.may_ask)

    def decide(self, remedies: Sequence[Remedy], harms: Sequence[Harm]) -> bool:
        self._show("This needs your own decision:", remedies, harms)
        try:
            confirm("Do this?", yes=False)
        except click.ClickException:
            return False
        return True

    def report(self, remedy: Remedy, error: Exception | None) -> None:
        self.reported += 1
        if isinstance(remedy, DropFinalizer):
            self.dropped.add(remedy.finalizer)
        if error:
            say(f"Failed to {remedy.summary}: {error}", fg="red")
        else:
            say(f"Done: {remedy.summary}")

    def say(self, text: str) -> None:
        say(text)

    def waiting(self) -> None:
        say("Waiting for Kubernetes or a controller to act. It is safe to interrupt this.")

    def _show(self, heading: str, remedies: Sequence[Remedy], harms: Sequence[Harm]) -> None:
        _draw_remedies(heading, remedies)
        if any(isinstance(remedy, PatchObject) and remedy.undo for remedy in remedies):
            say("The command takes that back when it ends, unless the deletion has yet to begin.")
        for line in self._saver.prepare([remedy.target for remedy in remedies], keeps_volumes=True):
            say(line)
        draw_harms(harms, self._allowed)


def draw_dry_run(choices: Choices, named: Collection[str]) -> None:
    _draw_remedies("Would do, least destructive first, until the wait ends:", choices.routine)
    dropped = {remedy.finalizer for remedy in choices.routine if isinstance(remedy, DropFinalizer)}
    draw_left_undone(choices, set(named) - dropped)
    say("This was a dry run, so nothing was changed.")


def draw_left_undone(choices: Choices, unused_names: Collection[str]) -> None:
    heading = "These need your own answer, so run the command without --yes and --dry-run:"
    _draw_remedies(heading, choices.disruptive)
    for finalizer in dict.fromkeys(drop.finalizer for drop in choices.unnamed):
        drops = [drop for drop in choices.unnamed if drop.finalizer == finalizer]
        held = count(len(drops), "object")
        say(f"To drop a finalizer from {held}, pass --finalizer {finalizer}", bold=True)
        say(f"  {drops[0].consequence}", fg="yellow")
    for finalizer in sorted(unused_names):
        say(
            f"Note: --finalizer {finalizer} has no effect: no terminating object in this chain has "
            "it, or something else has to be dealt with first",
            fg="yellow",
        )


def _draw_remedies(heading: str, remedies: Sequence[Remedy]) -> None:
    if remedies:
        say(heading, bold=True)
    for remedy, following in zip(remedies, [*remedies[1:], None], strict=False):
        say(f"  {remedy.summary}")
        if remedy.consequence and not (following and following.consequence == remedy.consequence):
            say(f"    {remedy.consequence}", fg="yellow")
