"""Output. Text from a cluster or a file is shown, and never interpreted by the terminal."""

import json
import os
import sys
from contextlib import suppress
from typing import TYPE_CHECKING, Any

import click

from controller.cli.render.streams import require_output

if TYPE_CHECKING:
    from rich.console import Console

HELD = 3
"""The exit status when a deletion has been asked for and has not ended."""
STRICT = 4
"""The exit status when --strict finds a problem, or --yes meets a harm."""
INTERRUPTED = 130
_STOPPED = "The command has stopped before its next change."

output_option = click.option(
    "-o", "--output", type=click.Choice(["json", "yaml"]), help="Print data instead of text."
)
yes_option = click.option("-y", "--yes", is_flag=True, help="Do not ask for confirmation.")


def plain(text: object) -> str:
    """One line, with control characters and other invisible ones spelt out."""
    spelt = str(text).replace("\n", " ")
    if spelt.isprintable():
        return spelt
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in spelt)


def console() -> "Console":
    """It reads no markup in strings, honours NO_COLOR, and does not wrap lines in a pipe."""
    from rich.console import Console

    width = None if sys.stdout.isatty() else 10_000
    return Console(markup=False, highlight=False, emoji=False, width=width)


def styled(text: object, **style: Any) -> str:
    """`plain`, in a style that `click.echo` drops in a pipe."""
    wanted = style and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"
    return click.style(plain(text), **style) if wanted else plain(text)


def say(text: object, *, err: bool = False, **style: Any) -> None:
    click.echo(styled(text, **style), err=err)


def warn(text: object) -> None:
    say(f"Warning: {text}", fg="yellow", err=True)


def answer_on_terminal() -> None:
    """Lets `confirm` read from the terminal, for when standard input has carried a file."""
    if sys.stdout.isatty():
        with suppress(OSError):
            sys.stdin = open("/dev/tty")  # noqa: SIM115 (it stays open until the command ends)


def ask(question: str) -> str:
    """The line that is answered, which is empty at the end of the input."""
    click.echo(f"{plain(question)} ", nl=False)
    require_output(_STOPPED)
    answer = sys.stdin.readline() if sys.stdin else ""
    if not (answer.endswith("\n") and sys.stdin.isatty()):
        click.echo()
    return answer


def is_yes(answer: str) -> bool:
    return answer.strip().lower() in ("y", "yes")


def confirm(question: str, *, yes: bool) -> None:
    """Returns only on a clear yes. The end of the input is a no, and so is a plan that could
    not be shown."""
    if yes:
        require_output(_STOPPED, needs_reader=False)
    elif not is_yes(answer := ask(f"{question} [y/N]")):
        raise failure("not confirmed" + ("" if answer else "; with no terminal, pass --yes"))


def dump(value: Any, output: str) -> None:
    """Prints plain data as `json` or `yaml`. Both escape whatever is not ASCII."""
    if output == "json":
        import msgspec

        # `json` indents ten times as slowly, and in several times the memory.
        text = json.dumps(value)
        with suppress(msgspec.DecodeError):  # It refuses half of a surrogate pair.
            text = msgspec.json.format(text, indent=2)
        click.echo(text)
    else:
        import yaml

        click.echo(yaml.safe_dump(value, sort_keys=False), nl=False)


def failure(cause: object) -> click.ClickException:
    return click.ClickException(plain(cause))
