"""An upper bound on the time that the library takes to evaluate an expression on data of some size.

The bound only decides where an expression is evaluated, never what it yields. It may therefore be
far too high, and is infinite for any function that is not listed here. Time also bounds memory,
because the library fills less than a byte in a nanosecond. `python -m bench expressions` checks
these prices.
"""

import math
import re
from collections.abc import Callable
from dataclasses import dataclass

from controller.policy.changes.pointer import Path
from controller.policy.expressions.brackets import Token, is_operator
from controller.policy.expressions.library import MAX_ITERATIONS

# In nanoseconds.
_TOKEN, _CALL, _TIME_ZONE = 200, 1_000, 200_000
_VALUE, _BYTE = 100, 5
_CONVERSION = 5
"""Converting between Python and the library costs this many times as much as reading."""
_COPIED_ITEM = 40
_REGEX_STATE, _REGEX_STATE_AND_BYTE = 500, 10

_LOOPS = ("all", "exists", "exists_one", "map", "filter")
_ACCESSORS = ("has", "dyn", "of", "ofNonZeroValue", "none", "or", "orValue", "value", "hasValue")
_SEARCHES = ("contains", "indexOf", "lastIndexOf", "split", "replace")
_LINEAR = re.compile(
    "size|type|bool|int|uint|double|string|bytes|duration|timestamp|startsWith|endsWith|charAt"
    "|lowerAscii|upperAscii|trim|substring|reverse|slice|flatten|first|last|unwrap|unwrapOpt"
)
# A Unicode class has hundreds of states, and an escape by number could spell anything.
_UNPRICED_IN_REGEX = re.compile(r"\\[pPxXuU0-9]|[^\x00-\x7f]")
_REPETITION = re.compile(r"(\d+),?\}")


@dataclass(frozen=True, slots=True)
class Size:
    """How many items and bytes a value holds, at any depth. Inside a loop it is the sum over all
    iterations, which is what keeps one pass over a list linear."""

    values: float = 0
    bytes: float = 0

    def __add__(self, other: "Size") -> "Size":
        return Size(self.values + other.values, self.bytes + other.bytes)

    def __mul__(self, times: float) -> "Size":
        return Size(self.values * times, self.bytes * times)

    @property
    def reading(self) -> float:
        return _VALUE * self.values + _BYTE * self.bytes


_Scope = dict[str, Size]


def estimate(tokens: list[Token], data: Size, size_of: Callable[[Path], Size]) -> float:
    """In nanoseconds. `size_of` takes a variable and the fields that are selected from it."""
    walk = _Walk(size_of)
    result = walk.size(tokens, 1, {})
    cost = walk.cost + _CONVERSION * (data + result).reading
    return math.inf if math.isnan(cost) else cost


class _Walk:
    def __init__(self, size_of: Callable[[Path], Size]) -> None:
        self.cost, self._size_of = 0.0, size_of

    def size(self, tokens: list[Token], runs: float, scope: _Scope) -> Size:
        """The size of the result of tokens that are evaluated `runs` times. Adds up their cost."""
        self.cost += _TOKEN * len(tokens) * runs
        # `term` is what the operators since the last `&&`, `||`, `?` or `:` have read.
        result = term = operand = Size()
        operators, name = 0, ""
        for at, token in enumerate([*tokens, Token(":", 0, 0)]):
            if token.text == "(" and name:
                operand = self._call(name, operand, token.parts, runs, scope)
            elif token.parts:
                operand += self._sum(token.parts, runs, scope)
                if token.text != "(":
                    operand += Size(runs * sum(map(bool, token.parts)))
            elif token.is_literal:
                operand += _literal(token) * runs
            elif token.is_name and not _is_field(tokens, at):
                # A shadowed variable is counted too, since a leading dot reaches it.
                outer = self._size_of(_path_at(tokens, at)) * runs
                operand = scope.get(token.text, Size()) + outer
            elif is_operator(token):
                term, operand = term + operand, Size()
                if token.text in "&|?:":
                    self.cost += operators * term.reading
                    result, term, operators = result + term, Size(), 0
                else:
                    operators += 1
            name = token.text if token.is_name else ""
        return result

    def _sum(self, parts: list[list[Token]], runs: float, scope: _Scope) -> Size:
        return sum((self.size(part, runs, scope) for part in parts), Size())

    def _call(
        self, name: str, receiver: Size, parts: list[list[Token]], runs: float, scope: _Scope
    ) -> Size:
        if name in _LOOPS:
            return self._loop(name, receiver, parts, scope)
        if name in ("bind", "optMap", "optFlatMap"):
            bound = receiver + self._sum(parts[1:-1], runs, scope)
            return self.size(parts[-1], runs, _with(scope, parts[0], bound))
        arguments = self._sum(parts, runs, scope)
        both = receiver + arguments
        if name in _ACCESSORS:
            return both
        self.cost += _CALL * runs + both.reading
        are_literals = all(token.is_literal for part in parts for token in part)
        longest_argument = arguments.bytes / runs if are_literals else arguments.bytes
        if name in _SEARCHES:
            self.cost += receiver.bytes * longest_argument
        if name == "split":
            result = both + Size(receiver.bytes + runs)
        elif name == "replace":
            result = both + Size(0, (receiver.bytes + runs) * longest_argument)
        elif name == "join":
            result = Size(0, receiver.bytes + receiver.values * longest_argument)
        elif name == "format":  # `%.999f` writes up to 1,300 digits, and a double up to 330.
            result = Size(0, 220 * receiver.bytes + 2 * arguments.bytes + 330 * arguments.values)
        elif name in ("sort", "distinct"):
            self.cost += both.values * both.reading
            result = both
        elif name == "matches":
            self.cost += _regex_cost(parts[-1], both.bytes, runs)
            result = Size()
        elif name in _SEARCHES or name.startswith("get"):
            self.cost += _TIME_ZONE * runs if name.startswith("get") and parts[0] else 0
            result = Size()
        elif _LINEAR.fullmatch(name):
            result = Size() if name == "size" else both + Size(0, 32 * runs)
        else:
            self.cost = math.inf
            result = both
        self.cost += result.reading
        return result

    def _loop(self, name: str, items: Size, parts: list[list[Token]], scope: _Scope) -> Size:
        iterations = min(max(items.values, 1), MAX_ITERATIONS)
        inside = {variable: size * iterations for variable, size in scope.items()}
        body = self._sum(parts[1:], iterations, _with(inside, parts[0], items))
        self.cost += _CALL * iterations
        if name not in ("map", "filter"):
            return Size()
        # The library copies the result so far for each item that it adds.
        self.cost += _COPIED_ITEM * iterations * iterations / 2
        return items if name == "filter" else body + Size(iterations)


def _with(scope: _Scope, declaration: list[Token], size: Size) -> _Scope:
    while declaration[0].parts:
        declaration = declaration[0].parts[0]
    return scope | {declaration[-1].text: size}


def _is_field(tokens: list[Token], at: int) -> bool:
    return at > 1 and tokens[at - 1].text == "." and not is_operator(tokens[at - 2])


def _path_at(tokens: list[Token], at: int) -> Path:
    """A name, and the fields that are selected from it with dots."""
    path = [tokens[at].text]
    while at + 2 < len(tokens) and tokens[at + 1].text == "." and tokens[at + 2].is_name:
        at += 2
        if at + 1 == len(tokens) or tokens[at + 1].text != "(":
            path.append(tokens[at].text)
    return tuple(path)


def _literal(token: Token) -> Size:
    return Size(0, len(token.text) * (1 if token.text.isascii() else 4))


def _regex_cost(pattern: list[Token], text_bytes: float, runs: float) -> float:
    """The library compiles the pattern at each call, and writes counted repetitions out."""
    if len(pattern) != 1 or not pattern[0].is_string or _UNPRICED_IN_REGEX.search(pattern[0].text):
        return math.inf
    counts = [max(float(count), 1) for count in _REPETITION.findall(pattern[0].text)]
    # RE2 refuses repetitions that multiply to more than 1,000.
    states = len(pattern[0].text) * min(math.prod(counts), 1_000)
    return states * (runs * (_REGEX_STATE + states) + _REGEX_STATE_AND_BYTE * text_bytes)
