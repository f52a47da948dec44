"""JSON pointers (RFC 6901): reading them, writing them, and following them into a document."""

import re
from collections.abc import Sequence
from enum import Enum
from typing import Any

Path = tuple[str, ...]

_BAD_ESCAPE = re.compile(r"~(?![01])")
_INDEX = re.compile(r"0|[1-9][0-9]{0,8}")


class _Absent(Enum):
    ABSENT = "absent"


ABSENT = _Absent.ABSENT
"""What is found where a document has nothing. Not the same as null."""


def parse(text: str) -> Path:
    if not text:
        return ()
    if not text.startswith("/"):
        raise ValueError("a JSON pointer starts with '/', as in /spec/routes")
    if _BAD_ESCAPE.search(text):
        raise ValueError("in a JSON pointer, write '~0' for a '~' and '~1' for a '/' in a key")
    return tuple(token.replace("~1", "/").replace("~0", "~") for token in text[1:].split("/"))


def spell(path: Sequence[str]) -> str:
    return "".join("/" + token.replace("~", "~0").replace("/", "~1") for token in path)


def resolve(value: Any, path: Sequence[str]) -> Any:
    """The value at `path`, or `ABSENT`."""
    for token in path:
        if isinstance(value, dict):
            value = value.get(token, ABSENT)
        elif isinstance(value, list) and _INDEX.fullmatch(token) and int(token) < len(value):
            value = value[int(token)]
        else:
            return ABSENT
    return value
