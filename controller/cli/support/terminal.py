"""Output. Text from a cluster or a file is shown, and never interpreted by the terminal."""

import json
import sys
from typing import TYPE_CHECKING, Any

import click

if TYPE_CHECKING:
    from rich.console import Console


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


def dump(value: Any, output: str) -> None:
    """Prints plain data as `json` or `yaml`. Both escape whatever is not ASCII."""
    if output == "json":
        click.echo(json.dumps(value, indent=2))
    else:
        import yaml

        click.echo(yaml.safe_dump(value, sort_keys=False), nl=False)


def failure(cause: object) -> click.ClickException:
    return click.ClickException(plain(cause))
