"""kubectl's global flags, before or after the subcommand. Each works, or is refused with a reason.

The command's function does not receive them: `given` returns them.
"""

import os
from collections.abc import Callable
from typing import Any, TypeVar

import click

F = TypeVar("F", bound=Callable[..., Any])

# The key in `click.Context.meta`, which a subcommand shares with the main command.
_GIVEN = "teardown.kubectl_flags"
# What kubectl itself waits for when it is told to wait for ever.
_A_WEEK = 7 * 24 * 3600.0
_NO_LOG = "the command writes no log; `teardown plan --full` shows what it would do"
_NO_PROFILE = "it profiles Go programs; leave it out"
_REFUSED_WITH_VALUE = {
    ("--cache-dir",): "set KUBECACHEDIR instead",
    ("--kuberc",): "the command takes no defaults from a file; pass the flags themselves",
    ("-v", "--v"): _NO_LOG,
    ("--vmodule",): _NO_LOG,
    ("--log-flush-frequency",): _NO_LOG,
    ("--profile",): _NO_PROFILE,
    ("--profile-output",): _NO_PROFILE,
}
_REFUSED_SWITCHES = {
    "--match-server-version": "the command is not tied to a version of Kubernetes; leave it out",
    "--warnings-as-errors": "the server's warnings are not shown; --strict fails on a plan's own",
}


def given() -> dict[str, Any]:
    """The fields of `Overrides` that have been set, and `request_timeout`."""
    flags: dict[str, Any] = click.get_current_context().meta.get(_GIVEN, {})
    return flags


def refused_option(*spellings: str, reason: str, is_flag: bool = False) -> Callable[[F], F]:
    def refuse(_: click.Context, __: click.Parameter, value: Any) -> None:
        if value:
            raise click.UsageError(f"{spellings[0]} is not supported: {reason}")

    return click.option(
        *spellings, is_flag=is_flag, callback=refuse, expose_value=False, hidden=True
    )


def _remember(context: click.Context, flag: click.Parameter, value: Any) -> None:
    flags = context.meta.setdefault(_GIVEN, {})
    if value:
        flags[flag.name] = value
    elif context.get_parameter_source(flag.name or "") == click.core.ParameterSource.COMMANDLINE:
        flags.pop(flag.name, None)  # It takes back what was given before the subcommand.


def _refuse_compression(_: click.Context, __: click.Parameter, is_disabled: bool) -> None:
    if not is_disabled:
        raise click.UsageError(
            "--disable-compression=false is not supported: no answer is ever compressed"
        )


def _remember_path(context: click.Context, flag: click.Parameter, path: str | None) -> None:
    _remember(context, flag, path and os.path.abspath(path))


def _remember_timeout(context: click.Context, flag: click.Parameter, text: str | None) -> None:
    if text:
        from controller.api.schema import seconds

        try:
            _remember(context, flag, seconds(f"{text}s" if text.isdecimal() else text) or _A_WEEK)
        except ValueError as error:
            raise click.BadParameter(str(error)) from None


def _option(*spellings: str, **settings: Any) -> Callable[[F], F]:
    defaults: dict[str, Any] = {
        "callback": _remember,
        "expose_value": False,
        "hidden": "help" not in settings,
    }
    return click.option(*spellings, **defaults | settings)


_OPTIONS: tuple[Callable[[Any], Any], ...] = (
    _option("--token", metavar="TOKEN", help="This and kubectl's other connection flags work."),
    _option("-s", "--server"),
    _option("--cluster"),
    _option("--user"),
    _option("--username"),
    _option("--password"),
    _option("--tls-server-name"),
    _option("--insecure-skip-tls-verify/--no-insecure-skip-tls-verify"),
    _option("--certificate-authority", callback=_remember_path),
    _option("--client-certificate", callback=_remember_path),
    _option("--client-key", callback=_remember_path),
    _option("--request-timeout", callback=_remember_timeout),
    _option("--disable-compression/--compression", default=True, callback=_refuse_compression),
    *(refused_option(*flags, reason=why) for flags, why in _REFUSED_WITH_VALUE.items()),
    *(refused_option(flag, reason=why, is_flag=True) for flag, why in _REFUSED_SWITCHES.items()),
)


def global_options(function: F) -> F:
    for option in _OPTIONS:
        function = option(function)
    return function
