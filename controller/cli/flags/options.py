"""The flags and arguments that several commands take, spelt as kubectl spells them."""

import os
from collections.abc import Callable
from typing import Any, TypeVar

import click

from controller.cli.flags.impersonation import impersonation_options
from controller.cli.flags.kubectl_flags import global_options
from controller.cli.flags.namespaces import namespace_name

F = TypeVar("F", bound=Callable[..., Any])


def _complete(context: click.Context, parameter: click.Parameter, incomplete: str) -> list[str]:
    from controller.cli.flags.suggestions import suggest

    return suggest(context, parameter, incomplete)


def _namespace(context: click.Context, flag: click.Parameter, name: str | None) -> str | None:
    """As for kubectl, an empty namespace means the context's."""
    return name and namespace_name(context, flag, name)


def refuse_empty_namespace(namespace: str | None) -> None:
    """For --all, where an unset shell variable must not mean every namespace."""
    if namespace == "":
        cause = "it is empty; with --all, name a namespace or leave the flag out"
        raise click.BadParameter(cause, param_hint="--namespace")


def duration(_: click.Context, __: click.Parameter, text: str | None) -> float | None:
    """An option's callback that yields seconds. Zero means no time limit, and yields None."""
    if text in (None, "0"):
        return None
    from controller.api.schema import seconds

    try:
        return seconds(str(text)) or None
    except ValueError as error:
        raise click.BadParameter(str(error)) from None


def _kubernetes_version(_: click.Context, __: click.Parameter, version: str | None) -> str | None:
    if version and os.environ.get("KUBEBUILDER_ASSETS"):
        raise click.BadParameter("KUBEBUILDER_ASSETS already names the programs; unset it")
    return version


def namespace_flag(meaning: str) -> Callable[[F], F]:
    return click.option(
        "-n",
        "--namespace",
        metavar="NAMESPACE",
        callback=_namespace,
        shell_complete=_complete,
        help=meaning,
    )


namespace_option = namespace_flag("Default: the context's.")
held_namespace_option = namespace_flag("Default: the context's; with --all, every namespace.")
kubernetes_version_option = click.option(
    "--kubernetes-version",
    metavar="X.Y.Z",
    callback=_kubernetes_version,
    help="The version to run. Default: $TEARDOWN_KUBERNETES_VERSION, or a recent one.",
)
dry_run_option = click.option(
    "--dry-run", is_flag=True, help="Show what would be done, and change nothing."
)
object_argument = click.argument("words", metavar="KIND NAME", nargs=-1, shell_complete=_complete)
optional_object_argument = click.argument(
    "words", metavar="[KIND NAME]", nargs=-1, shell_complete=_complete
)
target_argument = click.argument(
    "words", metavar="[KIND [NAME...] | KIND/NAME...]", nargs=-1, shell_complete=_complete
)


def cluster_options(function: F) -> F:
    function = impersonation_options(global_options(function))
    function = click.option("--context", metavar="NAME", help="Default: the current one.")(function)
    return click.option(
        "--kubeconfig",
        metavar="FILE",
        type=click.Path(readable=False),
        help="Default: $KUBECONFIG, then ~/.kube/config.",
    )(function)
