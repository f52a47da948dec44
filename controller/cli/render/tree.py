"""Lays out a tree, and sentences, as lines that fit the terminal. Text stays plain text."""

import re
import shutil
import sys
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from controller.cli.render.terminal import plain, styled

# A command in backticks stays on one line, so that it can be pasted.
_WORD = re.compile(r"(?:`[^`]*`|\S)+")


class Branch(NamedTuple):
    text: str
    colour: str | None = None
    aside: str = ""
    children: Sequence["Branch"] = ()


def terminal_width() -> int:
    """In a pipe nothing is wrapped, so that `grep` finds whole sentences."""
    return shutil.get_terminal_size().columns if sys.stdout.isatty() else sys.maxsize


def tree_lines(branches: Sequence[Branch], width: int, indent: str = "") -> Iterator[str]:
    # Laid out by hand: rich takes seconds for a tree of thousands.
    for position, branch in enumerate(branches, 1):
        fork, trunk = ("└── ", "    ") if position == len(branches) else ("├── ", "│   ")
        room = width - len(indent + fork)
        texts = wrapped(branch.text, room)
        asides = wrapped(f"({branch.aside})", room - 2) if branch.aside else []
        lines = [styled(each, fg=branch.colour) if branch.colour else each for each in texts]
        if len(asides) == 1 and len(f"{texts[-1]}  {asides[0]}") <= room:
            lines[-1] += styled(f"  {asides[0]}", dim=True)
        else:
            lines += (styled(f"  {each}", dim=True) for each in asides)
        yield indent + fork + lines[0]
        yield from (indent + trunk + each for each in lines[1:])
        yield from tree_lines(branch.children, width, indent + trunk)


def wrapped(text: str, width: int) -> list[str]:
    """Breaks only between words, and indents the lines after the first."""
    text = plain(text)
    if len(text) <= width:
        return [text]
    first, *words = _WORD.findall(text) or [""]
    lines = [first]
    for word in words:
        if len(lines[-1]) + 1 + len(word) <= width:
            lines[-1] += f" {word}"
        else:
            lines.append(f"  {word}")
    return lines
