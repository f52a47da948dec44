"""`-f` and `-k`: the files, directories, patterns, URLs and kustomizations that kubectl reads."""

import errno
import glob
import os
import re
import sys
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

import click

from controller.cli.render.terminal import failure

F = TypeVar("F", bound=Callable[..., Any])
_SUFFIXES = (".yaml", ".yml", ".json")
# macOS and Emacs leave these beside the real files. They hold no object, and kubectl fails on them.
_LITTER = ("._", ".#")
_STDIN = "<stdin>"
_URL = ("http://", "https://")


def _split(_: click.Context, __: click.Parameter, values: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(
        name for each in values for name in ([each] if os.path.exists(each) else each.split(","))
    )


def file_options(*, required: bool) -> Callable[[F], F]:
    files = click.option(
        "-f",
        "--filename",
        "files",
        type=click.Path(allow_dash=True, readable=False),
        multiple=True,
        required=required,
        callback=_split,
        help="A YAML or JSON file, a directory, a URL, or - for standard input. Repeatable.",
    )
    recursive = click.option("-R", "--recursive", is_flag=True, help="Read subdirectories too.")
    return lambda function: files(recursive(function))


def read(arguments: Sequence[str], *, recursive: bool) -> Iterator[tuple[str, bytes | OSError]]:
    """Each file's name, with its content or else the reason why it cannot be read."""
    from controller.policy.files.documents import MAX_BYTES

    names: dict[str, None] = {}
    for argument in arguments:
        try:
            names |= dict.fromkeys(_files(argument, recursive))
        except OSError as error:
            yield error.filename or argument, error
    for name in names:
        try:
            if name == "-":
                yield _STDIN, sys.stdin.buffer.read(MAX_BYTES + 1)
            elif name.startswith(_URL):
                yield described([name]), _download(name, MAX_BYTES + 1)
            else:
                with open(name, "rb") as file:
                    yield name, file.read(MAX_BYTES + 1)
        except OSError as error:
            yield described([name]), error


def described(arguments: Sequence[str]) -> str:
    """Of a URL, it leaves out the password and the query, which may be a token."""
    return ", ".join(
        _STDIN if each == "-" else re.sub(r"^([\w:]+://)(?:[^/?]*@)?([^?]*).*", r"\1\2", each)
        for each in arguments
    )


def kustomized(directory: str) -> bytes:
    """What the user's own kubectl makes of it, since that is what `kubectl apply -k` applied."""
    import shutil
    import subprocess

    program = ["kubectl", "kustomize"] if shutil.which("kubectl") else ["kustomize", "build"]
    try:
        result = subprocess.run(
            [*program, "--", directory], stdin=subprocess.DEVNULL, capture_output=True
        )
    except OSError as error:
        raise failure(f"-k needs kubectl or kustomize on the PATH: {error.strerror}") from None
    if result.returncode:
        cause = result.stderr.decode(errors="replace").strip()
        raise failure(f"`{' '.join(program)}` has failed: {cause}")
    return result.stdout


def _files(argument: str, recursive: bool) -> Iterator[str]:
    if argument == "-" or argument.startswith(_URL):
        yield argument
        return
    for path in _matching(argument):
        yield from _in_directory(path, recursive) if os.path.isdir(path) else [path]


def _matching(pattern: str) -> list[str]:
    if os.path.exists(pattern):
        return [pattern]
    # Go negates a class of characters with ^, and Python with an exclamation mark.
    translated = re.sub(r"\[[!^]", lambda start: "[!" if start[0] == "[^" else "[^", pattern)
    return sorted(glob.glob(translated, include_hidden=True)) or [pattern]


def _in_directory(directory: str, recursive: bool) -> Iterator[str]:
    """Like kubectl, it reads hidden files, minds a suffix's case, and enters no symbolic link."""
    for entry in sorted(os.scandir(directory), key=lambda entry: entry.name):
        if entry.is_dir(follow_symlinks=False):
            yield from _in_directory(entry.path, recursive) if recursive else ()
        elif entry.name.endswith(_SUFFIXES) and not entry.name.startswith(_LITTER):
            yield os.path.normpath(entry.path) if directory == "." else entry.path


def _download(url: str, limit: int) -> bytes:
    """It sends none of the cluster's credentials."""
    import asyncio

    import aiohttp

    from controller.kube.auth.proxies import proxy_from_environment
    from controller.kube.errors import CredentialsError
    from controller.kube.transport import NETWORK_ERRORS, cause_of

    async def get() -> bytes:
        async with aiohttp.request("GET", url, proxy=proxy_from_environment(url)) as response:
            if response.status != 200:
                raise OSError(errno.EIO, f"the server answered {response.status}")
            content = bytearray()
            while chunk := await response.content.read(limit - len(content)):
                content += chunk
            return bytes(content)

    try:
        return asyncio.run(get())
    except CredentialsError as error:
        raise OSError(errno.EIO, str(error)) from None
    except ValueError:
        raise OSError(errno.EIO, "this is not a valid URL") from None
    except NETWORK_ERRORS as error:
        raise error if type(error) is OSError else OSError(errno.EIO, cause_of(error)) from None
