"""Reads policies from the files of `-f`. One that cannot be read is a finding like any."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import click

from controller.cli.flags import input_files
from controller.cli.render.terminal import failure, plain

if TYPE_CHECKING:
    from controller.policy.files.reading import Contents


def read(arguments: Sequence[str], *, recursive: bool) -> "Contents":
    from controller.engine.actions import ACTIONS
    from controller.policy.files.reading import Contents, Finding

    contents = Contents(ACTIONS)
    for name, content in input_files.read(arguments, recursive=recursive):
        if isinstance(content, OSError):
            contents.findings.append(Finding(name, 0, "", f"cannot read it: {content.strerror}"))
        else:
            contents.add(name, content)
    contents.warn_of_near_misses()
    contents.check_fields()
    if not contents.entries and not contents.errors:
        message = "there is no TeardownPolicy or ResourceTracker here"
        contents.findings.append(Finding(input_files.described(arguments), 0, "", message))
    return contents


def read_valid(arguments: Sequence[str], *, recursive: bool) -> "Contents":
    """Prints the findings, and ends the command if any is an error."""
    contents = read(arguments, recursive=recursive)
    report(contents)
    return contents


def report(contents: "Contents") -> None:
    errors = contents.errors
    if len(contents.findings) == len(errors) == 1:
        raise failure(errors[0])
    for finding in contents.findings:
        click.echo(plain(finding), err=True)
    if errors:
        raise failure(f"found {len(errors):,} {'fault' if len(errors) == 1 else 'faults'}")
