"""Checks a flag that names a namespace, before the name reaches a URL or a manifest."""

import re

import click

_NAME = re.compile(r"[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?")


def namespace_name(_context: click.Context, _flag: click.Parameter, name: str | None) -> str | None:
    if name is not None and not _NAME.fullmatch(name):
        raise click.BadParameter(f"{name!r} is not a namespace: use at most 63 of a-z, 0-9 and -")
    return name
