"""Progress: a line for each piece of news, and on a terminal a live summary beneath them."""

import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from controller.cli.render.terminal import console, plain, say
from controller.ops.delete.progress import Display


@contextmanager
def progress_display() -> Iterator[Display]:
    if not sys.stdout.isatty():
        yield _lines_alone
        return
    from rich.live import Live
    from rich.text import Text

    with Live(console=console(), transient=True, auto_refresh=False) as live:

        def display(news: Sequence[str], summary: Sequence[str]) -> None:
            for each in news:
                live.console.print(plain(each))
            live.update(Text("\n".join(map(plain, summary))), refresh=True)

        yield display


def _lines_alone(news: Sequence[str], summary: Sequence[str]) -> None:
    for each in news:
        say(each)
