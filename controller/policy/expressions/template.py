"""Strings that hold `${…}`. A result is data: it is checked, and never read as syntax."""

import re
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any

import msgspec

from controller.policy.expressions.expression import Expression, type_name
from controller.policy.expressions.fields import STRING, Fields
from controller.policy.expressions.formats import Check
from controller.policy.faults import ExpressionError, PolicyError

SUBJECT = ("subject",)
_OPENER = re.compile(r"\$\$\{|\$\{")
_BRACE_OR_STRING = re.compile(rf"{STRING}|\w+|[{{}}]", re.DOTALL)
# Deeper than any Kubernetes object, and well within Python's stack.
_MAX_DEPTH = 64
# The API server refuses any larger request, so a larger result could never be used.
_MAX_BYTES = 3 << 20
_TOO_LARGE = f"the template's result is over the limit of {_MAX_BYTES >> 20} MiB"


class Template:
    def __init__(
        self,
        source: str,
        field: str,
        variables: tuple[str, ...] = SUBJECT,
        check: Check | None = None,
        *,
        cheap_only: bool = False,
    ) -> None:
        """With a `check`, the template names something, so no part of it may come out empty."""
        self.field, self._check = field, check
        compile_part = partial(Expression, field=field, variables=variables, cheap_only=cheap_only)
        self._parts = [part for part in _split(source, field, compile_part) if part != ""]
        self._expressions = [part for part in self._parts if isinstance(part, Expression)]
        self.literal = None if self._expressions else "".join(map(str, self._parts))
        """The text, if it is the same for every subject."""
        if check and self.literal is not None and (fault := check(self.literal)):
            raise PolicyError(field, fault)

    def reads(self, variable: str) -> Fields:
        return frozenset().union(*(each.reads(variable) for each in self._expressions))

    def outline(self, placeholder: str) -> str:
        """The literal text, with `placeholder` in place of each `${…}`."""
        return "".join(part if isinstance(part, str) else placeholder for part in self._parts)

    def around_one_expression(self) -> tuple[str, str, str] | None:
        """The text before the `${…}`, its source, and the text after it, if there is only one."""
        if len(self._expressions) != 1:
            return None
        at = self._parts.index(self._expressions[0])
        before, after = ("".join(map(str, p)) for p in (self._parts[:at], self._parts[at + 1 :]))
        return before, self._expressions[0].source, after

    def text(self, variables: Mapping[str, Any], escape: Callable[[str], str] | None = None) -> str:
        """`escape` is applied to each result, which then also may not be empty."""
        if self.literal is not None:
            return self.literal
        pieces, length = [], 0
        for part in self._parts:
            if isinstance(part, str):
                pieces.append(part)
                continue
            piece = _as_text(part, part.evaluate(variables))
            if (length := length + len(piece)) > _MAX_BYTES:
                raise part.fault(_TOO_LARGE)
            if not piece and (self._check or escape):
                raise part.fault(f"${{{part.source}}} yields an empty string")
            pieces.append(escape(piece) if escape else piece)
        text = "".join(pieces)
        if self._check and (fault := self._check(text)):
            raise ExpressionError(self.field, f"the result is unusable: {fault}")
        return text

    def value(self, variables: Mapping[str, Any]) -> Any:
        """Like `text`, but a template that is one whole `${…}` keeps its result's type."""
        if len(self._parts) == 1 and self._expressions:
            return self._expressions[0].evaluate(variables)
        return self.text(variables)


class JsonTemplate:
    """A JSON value whose keys and strings are templates."""

    def __init__(self, value: Any, field: str, variables: tuple[str, ...] = SUBJECT) -> None:
        self._variables = variables
        self._templates: list[Template] = []
        self._tree = self._compile(value, field, 0)

    def reads(self, variable: str) -> Fields:
        return frozenset().union(*(each.reads(variable) for each in self._templates))

    def value(self, variables: Mapping[str, Any]) -> Any:
        length = 0

        def render(node: Any) -> Any:
            if isinstance(node, list):
                return [render(item) for item in node]
            if isinstance(node, dict):
                return {
                    counted(key, key.text(variables, str)): render(item)
                    for key, item in node.items()
                }
            return counted(node, node.value(variables)) if isinstance(node, Template) else node

        def counted(template: Template, value: Any) -> Any:
            nonlocal length
            length += len(value if isinstance(value, str) else msgspec.json.encode(value))
            if length > _MAX_BYTES:
                raise ExpressionError(template.field, _TOO_LARGE)
            return value

        return render(self._tree)

    def _compile(self, value: Any, field: str, depth: int) -> Any:
        if depth > _MAX_DEPTH:
            raise PolicyError(field, f"the value is nested deeper than the limit of {_MAX_DEPTH}")
        if isinstance(value, str):
            self._templates.append(Template(value, field, self._variables))
            return self._templates[-1]
        if isinstance(value, list):
            return [self._compile(v, f"{field}[{i}]", depth + 1) for i, v in enumerate(value)]
        if isinstance(value, dict):
            return {
                self._compile(k, f"{field}.{k}", depth): self._compile(v, f"{field}.{k}", depth + 1)
                for k, v in value.items()
            }
        return value


def _as_text(expression: Expression, value: Any) -> str:
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, str | int):
        return str(value)
    raise expression.fault(f"${{{expression.source}}} yields {type_name(value)}, not text")


def _split(
    source: str, field: str, compile_part: Callable[[str], Expression]
) -> Iterator[str | Expression]:
    at = 0
    while opener := _OPENER.search(source, at):
        yield source[at : opener.start()]
        at = opener.end()
        if opener.group() == "$${":
            yield "${"
            continue
        depth = 1
        for token in _BRACE_OR_STRING.finditer(source, at):
            depth += {"{": 1, "}": -1}.get(token.group(), 0)
            if not depth:
                yield compile_part(source[at : token.start()])
                at = token.end()
                break
        else:
            raise ExpressionError(field, "a ${ is never closed; write $${ for a literal one")
    yield source[at:]
