"""The flags of `kubectl delete` that say how to delete. None of them stands for `--allow`."""

import functools
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from controller.cli.flags.kubectl_syntax import FALSE, TRUE, OptionalValue
from controller.cli.flags.targets import Targets
from controller.cli.render.terminal import failure

_PROPAGATIONS = (
    {"background": "Background", "foreground": "Foreground", "orphan": "Orphan"}
    | dict.fromkeys(TRUE, "Background")
    | dict.fromkeys(FALSE, "Orphan")
)
_DRY_RUNS = (
    {"none": None, "client": "client", "server": "server"}
    | dict.fromkeys(TRUE, "client")
    | dict.fromkeys(FALSE)
)

dry_run_option = click.option(
    "--dry-run",
    cls=OptionalValue,
    bare="client",
    meanings=_DRY_RUNS,
    metavar="[=client|server]",
    help="Show the plan, and change nothing. With server, try every DELETE as a dry run.",
)
_REQUEST_OPTIONS = (
    click.option(
        "--cascade",
        cls=OptionalValue,
        bare="background",
        meanings=_PROPAGATIONS,
        metavar="[=background|foreground|orphan]",
        help="What becomes of dependents. With orphan, they stay.",
    ),
    click.option(
        "--grace-period",
        type=int,
        default=-1,
        metavar="SECONDS",
        help="How long a Pod of the target has to stop. Default: its own setting.",
    ),
    click.option("--now", is_flag=True, help="The same as --grace-period=1."),
    click.option("--force", is_flag=True, help="Remove a Pod without waiting for it to stop."),
)


def request_options(command: Callable[..., None]) -> Callable[..., None]:
    """Adds the flags that change each DELETE, and sets them on `targets`."""

    @functools.wraps(command)
    def with_requests(
        targets: Targets, cascade: Any, grace_period: int, now: bool, force: bool, **flags: Any
    ) -> None:
        targets.propagation = cascade
        targets.grace_seconds = _grace_seconds(grace_period, now=now, force=force)
        if not targets.release:  # Helm reads no kuberc.
            _refuse_unseen_defaults()
        command(targets=targets, **flags)

    decorated: Callable[..., None] = with_requests
    for option in reversed(_REQUEST_OPTIONS):
        decorated = option(decorated)
    return decorated


def _grace_seconds(period: int, *, now: bool, force: bool) -> int | None:
    if now and period != -1:
        raise click.UsageError("give --now or --grace-period, not both")
    if force and (now or period > 0):
        raise click.UsageError("--force leaves no grace period; leave out one of the flags")
    if force:
        return 0
    return 1 if now or period == 0 else period if period > 0 else None


def _refuse_unseen_defaults() -> None:
    """A kuberc may make a plain `kubectl delete` orphan, or delete in another namespace."""
    named = os.environ.get("KUBERC") or os.path.expanduser("~/.kube/kuberc")
    if named == "off" or os.environ.get("KUBECTL_KUBERC") == "false" or not os.path.isfile(named):
        return
    import yaml

    try:
        defaults = {
            f"--{option['name']}"
            for document in filter(None, yaml.safe_load_all(Path(named).read_bytes()))
            # The field was called `overrides` in v1alpha1, and its options `flags`.
            for entry in document.get("defaults") or document.get("overrides") or ()
            if entry["command"] == "delete"
            for option in entry.get("options") or entry.get("flags") or ()
        }
    except (OSError, yaml.YAMLError, AttributeError, LookupError, TypeError):
        raise failure(f"cannot read the kuberc {named}; repair it, or set KUBERC=off") from None
    context = click.get_current_context()
    for each in context.command.params:
        source = context.get_parameter_source(each.name or "")
        if source != click.core.ParameterSource.DEFAULT:
            defaults -= set(each.opts)
    if unseen := sorted(defaults - {"--interactive"}):
        raise click.UsageError(
            f"{named} gives `kubectl delete` a default for {', '.join(unseen)}, which this command "
            "does not apply; pass that yourself, or set KUBERC=off"
        )
