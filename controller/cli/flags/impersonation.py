"""kubectl's --as and the flags that go with it, accepted before or after the subcommand."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeVar

import click

if TYPE_CHECKING:
    from controller.kube.auth.kubeconfig import Impersonation

F = TypeVar("F", bound=Callable[..., Any])

# The key in `click.Context.meta`, which a subcommand shares with the main command.
_IMPERSONATION = "teardown.impersonation"


def _remember(context: click.Context, flag: click.Parameter, value: Any) -> None:
    """Groups before and after the subcommand add up. Of the other flags, the last one counts."""
    given = context.meta.setdefault(_IMPERSONATION, {})
    if value:
        given[flag.name] = given.get(flag.name, ()) + value if flag.multiple else value


def impersonation_options(function: F) -> F:
    """The command's function does not receive these flags: `impersonation` returns them."""
    for flag, name, metavar, text in (
        ("--as-user-extra", "as_user_extra", "KEY=VALUE", "An extra field. Can be repeated."),
        ("--as-uid", "as_uid", "UID", "The UID to impersonate."),
        ("--as-group", "as_groups", "GROUP", "A group to impersonate. Can be repeated."),
        ("--as", "as_user", "USER", "The user or service account to impersonate."),
    ):
        function = click.option(
            flag,
            name,
            metavar=metavar,
            multiple=name in ("as_groups", "as_user_extra"),
            hidden=name == "as_user_extra",
            expose_value=False,
            callback=_remember,
            help=text,
        )(function)
    return function


def impersonation() -> "Impersonation":
    """Whom the running command should impersonate."""
    from controller.kube.auth.kubeconfig import Impersonation

    given = dict(click.get_current_context().meta.get(_IMPERSONATION, {}))
    extra: dict[str, tuple[str, ...]] = {}
    for pair in given.pop("as_user_extra", ()):
        key, equals, value = pair.partition("=")
        if not equals:
            raise click.BadParameter(f"{pair!r} is not KEY=VALUE", param_hint="--as-user-extra")
        extra[key] = (*extra.get(key, ()), value)
    return Impersonation(**given, as_user_extra=extra)
