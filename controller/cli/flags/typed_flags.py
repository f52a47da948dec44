"""Which flags are on the command line, so that none of them is ignored in silence."""

import click
from click.core import ParameterSource


def is_typed(flag: str, context: click.Context | None = None) -> bool:
    """Whether the user has written a flag, before or after the subcommand, with any value."""
    context = context or click.get_current_context()
    return any(
        flag in each.opts
        and context.get_parameter_source(each.name or "") == ParameterSource.COMMANDLINE
        for each in context.command.params
    ) or bool(context.parent and is_typed(flag, context.parent))


def refuse_if_typed(*flags: str, reason: str) -> None:
    """`reason` completes a sentence that starts with the flag."""
    for flag in filter(is_typed, flags):
        raise click.UsageError(f"{flag} {reason}")
