"""Reads YAML or JSON as kubectl would, and remembers the line of every field.

PyYAML does the reading. This module adds limits on size, depth and aliases, and helpful errors.
"""

import json
import math
import re
from collections.abc import Iterator
from typing import Any, ClassVar, NamedTuple

import yaml
from yaml.composer import Composer

MAX_BYTES = 8 << 20
"""Room for a policy that is bundled with an operator's CRDs."""
MAX_VALUES = 500_000
"""In one file, counting an alias as all that it stands for."""
MAX_DEPTH = 100

_TOO_DEEP = f"the file is nested deeper than the limit of {MAX_DEPTH}"
_TOO_MANY = f"the file has more than the limit of {MAX_VALUES:,} values, with aliases expanded"
_TAG = "tag:yaml.org,2002:"
_JSON_ESCAPE = re.compile(r"\\\\|\\ud[89ab][0-9a-f]{2}\\ud[c-f][0-9a-f]{2}", re.IGNORECASE)
_BEFORE_JSON = re.compile(r"\s*(?=[{\[]|/[/*](?!:))")


class UnreadableError(Exception):
    def __init__(self, line: int, cause: str) -> None:
        super().__init__(cause)
        self.line = line


class YamlNode(NamedTuple):
    """A value, and where it is in the file."""

    value: Any
    source: yaml.Node
    line: int
    """For a field, this is the line of its key."""

    def data(self) -> Any:
        """A copy of the value, in which aliases share nothing."""
        return json.loads(json.dumps(self.value))

    def parts(self) -> "dict[str, YamlNode]":
        """The fields of a map, as `.name`, or the items of a list, as `[0]`."""
        found = []
        if isinstance(self.value, dict):
            found = [(f".{k.value}", self.value[k.value], v, k) for k, v in self.source.value]
        elif isinstance(self.value, list):
            found = [(f"[{i}]", self.value[i], v, v) for i, v in enumerate(self.source.value)]
        return {path: YamlNode(value, source, _line(start)) for path, value, source, start in found}

    def line_of(self, path: str) -> int:
        """The line of a field such as `spec.steps[0].name`, or of the nearest one around it."""
        parts = self.parts()
        path = path if path[:1] in ("", ".", "[") else f".{path}"
        # A key may itself hold dots, so the longest that fits is the one that is meant.
        fitting = [p for p in parts if path.startswith(p) and path[len(p) :][:1] in ("", ".", "[")]
        part = max(fitting, key=len, default=None)
        return parts[part].line_of(path[len(part) :]) if part else self.line


class Duplicate(NamedTuple):
    line: int
    field: str
    first_line: int


class Parsed(NamedTuple):
    documents: list[YamlNode]
    duplicates: list[Duplicate]


def parse(content: bytes) -> Parsed:
    """Raises `UnreadableError`."""
    if len(content) > MAX_BYTES:
        raise UnreadableError(0, f"the file is larger than the limit of {MAX_BYTES >> 20} MiB")
    text = _decode(content)
    array = _as_json_array(text)
    try:
        return _Loader(array or text).read(is_array=bool(array))
    except yaml.MarkedYAMLError as error:
        raise _syntax_error(error, text) from None
    except yaml.reader.ReaderError as error:
        character = chr(error.character)
        line = _line_at(text, text.find(character))
        raise UnreadableError(line, f"YAML cannot hold the character {character!r}") from None


def objects(node: YamlNode) -> Iterator[YamlNode]:
    """The objects in a document: the document itself, or the items of a List or a JSON array."""
    match node.value:
        case list():
            for item in node.parts().values():
                yield from objects(item)
        case {"kind": str(kind), "items": list() | None} if kind.endswith("List"):
            yield from objects(node.parts()[".items"])
        case value if value is not None:
            yield node


class _Loader(Composer, yaml.CSafeLoader):
    """libyaml parses. PyYAML's Python composer builds the nodes, so that they can be counted."""

    # With no constructor for its tag, a scalar stays text, as a date does for Kubernetes.
    yaml_constructors: ClassVar[dict[Any, Any]] = {}
    bool_values: ClassVar[dict[str, bool]] = yaml.SafeLoader.bool_values | {"y": True, "n": False}

    def __init__(self, text: str) -> None:
        yaml.CSafeLoader.__init__(self, text)
        Composer.__init__(self)
        self._parsed, self._composed, self._expanded = Parsed([], []), 0, 0

    def read(self, *, is_array: bool) -> Parsed:
        try:
            while self.check_node() and (root := self.get_node()):
                for source in root.value if is_array else [root]:
                    self._check(source, "", 0)
                    value = self.construct_document(source)
                    self._parsed.documents.append(YamlNode(value, source, _line(source)))
        except RecursionError:
            raise UnreadableError(_line(self.peek_event()), _TOO_DEEP) from None
        return self._parsed

    def compose_node(self, parent: Any, index: Any) -> Any:
        event: Any = self.peek_event()
        self._composed += 1
        if self._composed > MAX_VALUES:
            raise UnreadableError(_line(event), _TOO_MANY)
        if not isinstance(event, yaml.AliasEvent):
            self.anchors.pop(event.anchor, None)  # YAML lets a later anchor reuse a name.
        if isinstance(event, yaml.CollectionStartEvent):
            event.tag = None  # kubectl ignores the tag of a list or a map.
        return super().compose_node(parent, index)

    def _check(self, node: yaml.Node, path: str, depth: int) -> None:
        """Applies the limits with aliases expanded, makes keys text, and notes repeated ones."""
        self._expanded += 1
        if self._expanded > MAX_VALUES or depth > MAX_DEPTH:
            raise UnreadableError(_line(node), _TOO_DEEP if depth > MAX_DEPTH else _TOO_MANY)
        if isinstance(node, yaml.SequenceNode):
            for index, item in enumerate(node.value):
                self._check(item, f"{path}[{index}]", depth + 1)
        elif isinstance(node, yaml.MappingNode):
            node.value = [(self._as_text(key), value) for key, value in node.value]
            lines: dict[str, int] = {}
            for key, value in node.value:
                inner = f"{path}.{key.value}" if path else key.value
                if key.value in lines:
                    self._parsed.duplicates.append(Duplicate(_line(key), inner, lines[key.value]))
                lines.setdefault(key.value, _line(key))
                self._check(value, inner, depth + 1)

    def _as_text(self, key: yaml.Node) -> yaml.Node:
        if not isinstance(key, yaml.ScalarNode):
            cause = "a key must be text; is this a template that has yet to be rendered?"
            raise UnreadableError(_line(key), cause)
        if isinstance(name := self.construct_object(key), str):
            return key
        return yaml.ScalarNode(f"{_TAG}str", json.dumps(name), key.start_mark)

    def construct_json_scalar(self, node: yaml.ScalarNode) -> Any:
        """What JSON cannot hold, such as `.inf`, stays text. So does 12:30, as for Kubernetes."""
        try:
            value = yaml.SafeLoader.yaml_constructors[node.tag](self, node)
            if ":" in node.value or not math.isfinite(value or 0):
                return node.value
        except (ValueError, LookupError, OverflowError):
            return node.value
        is_whole = isinstance(value, float) and value.is_integer() and abs(value) < 2**63
        return int(value) if is_whole else value


for _name in ("null", "bool", "int", "float"):
    _Loader.add_constructor(_TAG + _name, _Loader.construct_json_scalar)
# kubectl's YAML library also knows these spellings, and PyYAML does not.
for _name, _spelling in (
    ("bool", "[yYnN]"),
    ("int", "[-+]?0o[0-7_]+"),
    ("float", r"[-+]?(\.[0-9]+|[0-9][0-9_]*(\.[0-9_]*)?)([eE][-+]?[0-9]+)?"),
):
    _Loader.add_implicit_resolver(_TAG + _name, re.compile(f"{_spelling}$"), None)


def _decode(content: bytes) -> str:
    encoding = json.detect_encoding(content)  # By the byte order mark, or by where zeros fall.
    try:
        text = content.decode(encoding)
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise UnreadableError(line, "this is not UTF-8 or UTF-16; save it as UTF-8") from None
    # Files that were joined with `cat` each bring their own mark.
    return re.sub(r"\r\n?", "\n", text).lstrip("\ufeff").replace("\n\ufeff", "\n")


def _as_json_array(text: str) -> str | None:
    """JSON values follow one another with no `---`. In an array, each stays on its own lines."""
    items, end, decoder = [], 0, json.JSONDecoder()
    while space := _BEFORE_JSON.match(text, end):
        try:
            end = decoder.raw_decode(text, space.end())[1]
        except (ValueError, RecursionError) as error:
            # YAML would read a comment as part of a key or a value.
            if isinstance(error, json.JSONDecodeError) and text.startswith(("//", "/*"), error.pos):
                cause = "JSON cannot hold a comment; remove it, or write the file as YAML"
                raise UnreadableError(error.lineno, cause) from None
            return None
        items.append("\n" * space[0].count("\n") + text[space.end() : end])
    array = _JSON_ESCAPE.sub(_join_surrogates, f"[{','.join(items)}]")
    return None if text[end:].strip() else array


def _join_surrogates(escape: re.Match[str]) -> str:
    """JSON escapes an emoji as a pair of surrogates, which libyaml refuses."""
    return escape[0] if escape[0] == "\\\\" else str(json.loads(f'"{escape[0]}"'))


def _line(part: Any) -> int:
    return int(part.start_mark.line) + 1


def _line_at(text: str, index: int) -> int:
    return text.count("\n", 0, index) + 1


def _syntax_error(error: yaml.MarkedYAMLError, text: str) -> UnreadableError:
    line = error.problem_mark.line + 1 if error.problem_mark else 0
    if "nesting depth" in str(error.problem):  # The scanner reads ahead, and has its own limit.
        return UnreadableError(line, _TOO_DEEP)
    cause = f"this is not YAML or JSON: {error.problem}"
    culprit = "".join(text.split("\n")[line - 1 : line])
    if "\t" in culprit[: len(culprit) - len(culprit.lstrip())]:
        cause += "; indent with spaces, not tabs"
    elif culprit.startswith("```"):
        cause += "; remove the Markdown fence"
    elif (space := text.find("\xa0")) >= 0:
        cause += f"; line {_line_at(text, space)} has a no-break space, so type its spaces again"
    elif "${" in culprit or "mapping values" in cause:
        cause += "; put quotes around a value that holds `: `, or `${…}` inside { } or [ ]"
    elif error.context_mark and (start := error.context_mark.line + 1) != line:
        cause += f" {error.context} that starts on line {start}"
    return UnreadableError(line, cause)
