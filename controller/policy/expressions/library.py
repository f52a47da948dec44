"""The calls into the CEL library, which is the only evaluator. Nothing here limits their cost."""

from functools import cache
from typing import TYPE_CHECKING, Any

import msgspec

if TYPE_CHECKING:
    from cel_expr_python import cel

MAX_ITERATIONS = 10_000
"""The library's own budget for all the loops of one evaluation."""
MAX_RESULT_BYTES = 8 << 20
"""Several times the largest object. Anything larger was multiplied, not read."""
KEYS = "keys__"
"""A function that lists a map's keys. Only `slicing` uses it."""

OUT_OF_ITERATIONS = "Iteration budget"
NOT_JSON = "The result is not JSON"
TOO_LARGE = "The result is too large"


class EvaluationError(Exception):
    """The message may quote the data, so it must be reworded before anyone sees it."""


@cache
def environment(variables: tuple[str, ...], *, with_keys: bool = False) -> "cel.Env":
    from cel_expr_python import cel
    from cel_expr_python.ext import ext_bindings, ext_lists, ext_optional, ext_strings

    keys = cel.Overload(KEYS, cel.Type.LIST, [cel.Type.MAP], impl=list)
    return cel.NewEnv(
        variables=dict.fromkeys(variables, cel.Type.DYN),
        extensions=[
            ext_strings.ExtStrings(),
            ext_optional.ExtOptional(),
            ext_lists.ExtLists(),
            ext_bindings.ExtBindings(),
        ],
        functions=[cel.FunctionDecl(KEYS, [keys])] if with_keys else [],
    )


def run(program: "cel.Expression", data: dict[str, Any], builds_maps: bool) -> Any:
    try:
        result = program.eval(data=data)
        del data  # The worker has little memory, and needs it for the result.
        # Converting a map that holds an optional crashes the process, unless it is done in steps.
        in_steps = builds_maps and "optional." in str(result)
        value = _in_steps(result) if in_steps else result.plain_value()
    except (RuntimeError, SystemError, ValueError, TypeError) as error:
        if isinstance(error.__cause__, MemoryError) or str(error).startswith("Could not allocate"):
            raise MemoryError from None
        raise EvaluationError(str(error)) from None
    if isinstance(value, str) and result.type() == _error_type():
        raise EvaluationError(value)
    return value


@cache
def _error_type() -> "cel.Type":
    from cel_expr_python import cel

    return cel.Type.ERROR


def encode(value: Any) -> bytes:
    try:
        encoded = msgspec.json.encode(value)
    except (TypeError, ValueError, RecursionError):
        raise EvaluationError(NOT_JSON) from None
    if len(encoded) > MAX_RESULT_BYTES:
        raise EvaluationError(TOO_LARGE)
    return encoded


def _in_steps(result: "cel.Value") -> Any:
    value = result.value()
    if isinstance(value, dict):
        return {key: _in_steps(item) for key, item in value.items()}
    return [_in_steps(item) for item in value] if isinstance(value, list) else value


def decode(encoded: bytes) -> Any:
    """Reads NUL as U+FFFD. The library cuts a string short at a NUL, which would turn one name
    into another."""
    if b"\\u0000" in encoded:
        # An escaped backslash before "u0000" is not a NUL, so backslashes are respelt first.
        encoded = encoded.replace(b"\\\\", b"\\u005c").replace(b"\\u0000", b"\\ufffd")
    return msgspec.json.decode(encoded)
