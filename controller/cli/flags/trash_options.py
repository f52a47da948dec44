"""The flags that turn the trash on, which `run` acts on and `manifests` passes along."""

import re
from collections.abc import Callable
from typing import TypeVar

import click

F = TypeVar("F", bound=Callable[..., None])

DEFAULT_SIZE = "256Mi"
_UNITS = {"": 1, "k": 10**3, "M": 10**6, "G": 10**9, "Ki": 1 << 10, "Mi": 1 << 20, "Gi": 1 << 30}
_SMALLEST = 16 << 10


def trash_options(function: F) -> F:
    options = (
        click.option(
            "--trash",
            metavar="TTL",
            help="Save every deletion in the cluster for this long, such as 72h.",
        ),
        click.option(
            "--trash-size",
            metavar="SIZE",
            help=f"The most that the trash may take in etcd. Default: {DEFAULT_SIZE}.",
        ),
        click.option(
            "--trash-volumes",
            is_flag=True,
            help="Keep the data of a volume for that long after its claim is deleted.",
        ),
    )
    for option in reversed(options):
        function = option(function)
    return function


def parse_trash(ttl: str | None, size: str | None, volumes: bool) -> tuple[float, int] | None:
    """The TTL in seconds and the size in bytes, or None if the trash is off."""
    from controller.api.schema import seconds

    if ttl is None:
        if size is not None or volumes:
            raise click.UsageError("--trash-size and --trash-volumes need --trash TTL")
        return None
    try:
        duration = seconds(ttl)
    except ValueError as error:
        raise click.BadParameter(str(error), param_hint="--trash") from None
    if duration < 1:
        raise click.BadParameter("it must be at least 1s", param_hint="--trash")
    found = re.fullmatch(r"([0-9]{1,15})([kMG]|[KMG]i)?", DEFAULT_SIZE if size is None else size)
    limit = int(found[1]) * _UNITS[found[2] or ""] if found else 0
    if limit < _SMALLEST:
        cause = f"{size!r} is not a size of at least 16Ki, such as 256Mi or 1Gi"
        raise click.BadParameter(cause, param_hint="--trash-size")
    return duration, limit
