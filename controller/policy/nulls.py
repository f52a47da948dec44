"""Nulls in a spec: which fields refuse one, and how to recover those that kubectl dropped.

A null is what an unset template value leaves behind, and without its `where` a step selects more.
The CRDs refuse such a null, but client-side `kubectl apply` removes it before it sends the object.
It survives only in the copy of the file that kubectl keeps in an annotation. So does a null in a
merge patch, where it means that a field is to be removed.
"""

from functools import cache
from typing import Any

import msgspec
import msgspec.inspect as types

from controller.api.schema import MAY_BE_NULL
from controller.kube.decoding import LAST_APPLIED
from controller.kube.objects import Json

type_info = cache(types.type_info)


def may_be_null(field: types.Type) -> bool:
    return isinstance(field, types.Metadata) and MAY_BE_NULL in (field.extra_json_schema or ())


def unwrap(expected: types.Type) -> types.Type:
    """A type without its description, and without the `None` that makes it optional."""
    if isinstance(expected, types.Metadata):
        return unwrap(expected.type)
    if isinstance(expected, types.UnionType):
        return unwrap(
            next(member for member in expected.types if not isinstance(member, types.NoneType))
        )
    return expected


def spec_as_written(document: Json, model: type) -> Any:
    """An object's spec, with the nulls put back that kubectl dropped, if they are not harmless.

    A field that has since been given a value, by a patch for example, keeps that value.
    """
    spec = document.get("spec")
    try:
        applied = msgspec.json.decode(document["metadata"]["annotations"][LAST_APPLIED])["spec"]
    except (KeyError, TypeError, ValueError, RecursionError):
        return spec  # The object did not come from `kubectl apply`.
    return _restore(spec, applied, type_info(model))


def _restore(stored: Any, applied: Any, expected: types.Type) -> Any:
    match unwrap(expected), applied, stored:
        case types.ListType(item_type=item), list(), list():
            restored = [_restore(*pair, item) for pair in zip(stored, applied, strict=False)]
            return restored + stored[len(restored) :]
        case types.StructType(fields=fields), dict(), dict() | None:
            return _restore_keys(
                stored, applied, {field.encode_name: field.type for field in fields}
            )
        case types.DictType(value_type=value), dict(), dict() | None:
            # A map of `Any` is free-form, such as a merge patch or a Job's spec.
            if not isinstance(value, types.AnyType):
                return _restore_keys(stored, applied, dict.fromkeys(applied, value))
    return stored


def _restore_keys(stored: Json | None, applied: Json, known: dict[str, types.Type]) -> Json | None:
    """`stored` is None if kubectl dropped the whole map, as it does when it held only nulls."""
    restored = dict(stored or {})
    for key, value in applied.items():
        # A misspelt field that is blank never reached the server, which would have refused it.
        if value is None and not (key in known and may_be_null(known[key])):
            restored.setdefault(key, None)
        elif key == "merge" and key in known and isinstance(unwrap(known[key]), types.DictType):
            if patch := _restore_removals(restored.get(key), value):
                restored[key] = patch
        elif key in known and (inner := _restore(restored.get(key), value, known[key])) is not None:
            restored[key] = inner
    return restored or stored


def _restore_removals(stored: Any, applied: Any) -> Any:
    if not (isinstance(applied, dict) and isinstance(stored, dict | None)):
        return stored
    restored = dict(stored or {})
    for key, value in applied.items():
        if value is None:
            restored.setdefault(key, None)
        elif inner := _restore_removals(restored.get(key), value):
            restored[key] = inner
    return restored or stored
