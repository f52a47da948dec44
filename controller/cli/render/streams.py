"""Keeps a full disk, a closed stream or a reader that has left from stopping a command halfway.

A write that fails is dropped and remembered. The command asks about it where stopping is safe.
"""

import io
import os
import sys
from typing import Any

import click


class _Output(io.FileIO):
    error: OSError | None = None

    def write(self, data: Any, /) -> int:
        try:
            if not self.error:
                return super().write(data)
        except OSError as error:
            self.error = error
        return len(data)


_outputs: dict[str, _Output] = {}


def guard_streams() -> None:
    # A socket would otherwise get the number of a closed stream, and libuv aborts on closing that.
    while (descriptor := os.open(os.devnull, os.O_RDONLY)) <= 2:
        pass
    os.close(descriptor)
    for descriptor, name in enumerate(("stdout", "stderr"), 1):
        stream = getattr(sys, name)
        if stream is getattr(sys, f"__{name}__") and not os.isatty(descriptor):
            _outputs[name] = _Output(descriptor, "w", closefd=False)
            encoding = stream.encoding if stream else "utf-8"
            buffer = io.BufferedWriter(_outputs[name])
            text = io.TextIOWrapper(buffer, encoding, "backslashreplace", line_buffering=True)
            setattr(sys, name, text)


def require_output(consequence: str, *, needs_reader: bool = True) -> None:
    """Raises if any standard output has been lost.

    Without `needs_reader`, it is no failure that a reader such as `head` has seen enough.
    """
    output = _outputs.get("stdout")
    error = output.error if output else None
    if error and (needs_reader or not isinstance(error, BrokenPipeError)):
        raise click.ClickException(
            f"cannot write to standard output: {error.strerror}. {consequence}"
        )
