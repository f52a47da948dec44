"""Reads a command line by the rules of kubectl's flag parser, where those differ from click's.

A switch may have a value, as in `--wait=false`. A short flag may have an equals sign, as in
`-n=shop`. A flag whose value is optional never takes the next word.
"""

from collections.abc import Iterator
from typing import Any

import click

TRUE = ("true", "True", "TRUE", "t", "T", "1")
FALSE = ("false", "False", "FALSE", "f", "F", "0")


class OptionalValue(click.Option):
    """A flag such as `--dry-run[=server]`. `meanings` has the value that each spelling yields."""

    def __init__(self, *names: Any, bare: str, meanings: dict[str, Any], **settings: Any) -> None:
        def meaning(_: click.Context, __: click.Parameter, text: str | None) -> Any:
            if text is not None and text not in meanings:
                words = (word for word in meanings if word not in (*TRUE, *FALSE))
                raise click.BadParameter(f"{text!r} is not one of {', '.join(words)}")
            return text and meanings[text]

        super().__init__(*names, callback=meaning, **settings)
        self.bare, self.meanings = bare, meanings


def for_click(context: click.Context, command: click.Command, words: list[str]) -> list[str]:
    """The same command line, spelt so that click reads it as kubectl would."""
    if context.resilient_parsing:
        return words
    options = {
        spelling: each
        for each in command.params
        if isinstance(each, click.Option)
        for spelling in (*each.opts, *each.secondary_opts)
    }
    rest, result = list(words), list[list[str]]()
    while rest and rest[0] != "--":
        if isinstance(command, click.Group) and not rest[0].startswith("-"):
            break
        word = rest.pop(0)
        flags = list(_flags_in(word, options))
        if not flags or any(flag not in options for flag, _ in flags):
            result.append([word])
            continue
        for flag, value in flags:
            option = options[flag]
            if value is None and rest:
                _refuse_detached_value(option, flag, rest[0])
            if option.is_flag:
                # The last one counts, and a switch that is off may have no spelling.
                result = [each for each in result if options.get(each[0]) is not option]
                result += ([each] for each in _switch(option, flag, value))
            elif value is None and isinstance(option, OptionalValue):
                result.append([flag, option.bare])
            elif value is None:
                result.append([flag, *rest[:1]])
                del rest[:1]
            else:
                result.append([flag, value])
    return [*(word for each in result for word in each), *rest]


def _flags_in(word: str, options: dict[str, click.Option]) -> Iterator[tuple[str, str | None]]:
    """Each flag in a word such as `--all=true` or `-Rf`, with the value that is attached to it."""
    if word.startswith("--"):
        flag, equals, value = word.partition("=")
        yield flag, value if equals else None
    elif word.startswith("-"):
        for position in range(1, len(word)):
            flag, tail = f"-{word[position]}", word[position + 1 :]
            if tail.startswith("=") and tail[1:]:
                yield flag, tail[1:]
                return
            if flag not in options or not options[flag].is_flag:
                yield flag, tail or None
                return
            yield flag, None


def _switch(option: click.Option, flag: str, value: str | None) -> list[str]:
    if value is None or value in TRUE:
        return [flag]
    if value not in FALSE:
        raise click.BadParameter(f"{value!r} is not true or false", param_hint=flag)
    return (option.secondary_opts if flag in option.opts else option.opts)[:1]


def _refuse_detached_value(option: click.Option, flag: str, word: str) -> None:
    """kubectl takes the `orphan` of `--cascade orphan` for a name, and deletes the dependents."""
    is_value = isinstance(option, OptionalValue) and word in option.meanings and word[1:]
    if is_value or (option.is_flag and word in ("true", "false")):
        raise click.UsageError(
            f"write {flag}={word}; or, if {word!r} is the name of an object, put it before {flag}"
        )
