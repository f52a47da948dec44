"""A `patch` step as it is written and compiled: what to cache of an object, and what it should be.

A template's result is one key or one value. It never removes more than the policy spells out.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import takewhile
from typing import Annotated, Any

from controller.api import policy as api
from controller.api.schema import Model, Text, doc
from controller.kube.decoding import LAST_APPLIED
from controller.kube.objects import Json, Meta
from controller.policy.changes import patching, pointer
from controller.policy.changes.patching import FieldRemoval, PatchError
from controller.policy.changes.pointer import ABSENT, Path
from controller.policy.expressions.expression import Expression
from controller.policy.expressions.fields import Fields, Projection, projection
from controller.policy.expressions.template import JsonTemplate, Template
from controller.policy.faults import ExpressionError, PolicyError
from controller.policy.selection import optional_test

_VARIABLES = ("subject", "object")
_LAST_APPLIED = ("metadata", "annotations", LAST_APPLIED)
_UNUSABLE_PATH = (
    "the path cannot be used: it must name a field that may be changed, never a position in a "
    "list, and with `where` a list or a map"
)


@dataclass(frozen=True)
class _WithLastApplied(Projection):
    """Also keeps the one annotation that cached metadata leaves out."""

    def __call__(self, document: Json, _: Meta | None = None, /) -> Json:
        kept = super().__call__(document)
        if (value := pointer.resolve(document, _LAST_APPLIED)) is not ABSENT:
            kept["metadata"] = value
        return kept


class Remove(Model):
    path: Annotated[Text, doc("A JSON pointer; a template.")]
    where: Annotated[
        Text | None, doc("CEL on `item` and `key`: what to drop from the list or map at `path`.")
    ] = None


class PatchOptions(Model):
    objects: api.Objects
    merge: Annotated[
        dict[str, Any] | None,
        doc("A JSON merge patch. Its keys and strings are templates.", may_be_null=True),
    ] = None
    remove: Annotated[
        list[Remove], doc("Fields or items to remove.", may_be_null=True, max_length=64)
    ] = []


class PatchTemplate:
    def __init__(self, options: PatchOptions, field: str) -> None:
        """Raises `PolicyError`."""
        if not options.merge and not options.remove:
            raise PolicyError(field, "give merge or remove")
        self._options, self._field = options, field
        self._merge: JsonTemplate | None = None
        if options.merge:
            if refusal := patching.forbidden_in_merge(options.merge):
                raise PolicyError(f"{field}.merge", refusal)
            self._merge = JsonTemplate(options.merge, f"{field}.merge", _VARIABLES)
        self._removals = [
            _compile_removal(each, f"{field}.remove[{index}]")
            for index, each in enumerate(options.remove)
        ]

    def reads(self, variable: str) -> Fields:
        parts = (self._merge, *(part for pair in self._removals for part in pair))
        return frozenset().union(*(part.reads(variable) for part in parts if part))

    def projection(self, also: Fields) -> Projection | None:
        """What a cache must keep of an object to tell whether it needs the patch."""
        removed = (_plain_part(each.path) for each in self._options.remove)
        touched = frozenset((*_merged_paths(self._options.merge or {}), *removed))
        needed = projection([touched, also])
        if any(path == _LAST_APPLIED[: len(path)] for path in touched):
            return _WithLastApplied(needed.fields if needed else frozenset())
        return needed

    def result(self, variables: Mapping[str, Any], document: Json, about: object) -> Json:
        """`document` after the step. `about` names it in messages. Raises `PolicyError`."""
        variables = {**variables, "object": document}
        merge = None
        if self._merge:
            merge = self._merge.value(variables)
            _refuse_accidental_removal(self._options.merge, merge, f"{self._field}.merge", about)
            if refusal := patching.forbidden_in_merge(merge):
                raise PolicyError(f"{self._field}.merge", refusal)
        try:
            changed = patching.patched(document, merge, ())
        except PatchError as error:
            raise PolicyError(f"{self._field}.merge", str(error)) from None
        for template, where in self._removals:
            try:
                path = pointer.parse(template.text(variables, _segment))
                if refusal := patching.forbidden(path):
                    raise PatchError(refusal)
                changed = patching.patched(changed, None, [_removal(path, where, variables, about)])
            except ValueError as error:
                # A result may come from a Secret, so a path that holds one is not spelt out.
                cause = str(error) if template.literal else _UNUSABLE_PATH
                raise PolicyError(template.field, f"on {about}, {cause}") from None
        return changed


def _compile_removal(removal: Remove, field: str) -> tuple[Template, Expression | None]:
    path = Template(removal.path, f"{field}.path", _VARIABLES)
    # Of a template, only the part before the first result can be judged now.
    known = path.literal or removal.path.partition("${")[0] + "_"
    try:
        refusal = patching.forbidden(pointer.parse(known))
    except ValueError as error:
        refusal = str(error)
    if refusal:
        raise PolicyError(path.field, refusal)
    return path, optional_test(removal.where, f"{field}.where", (*_VARIABLES, "item", "key"))


def completed(document: Json, extract: Json | None) -> Json:
    """An object as expressions see it, with what its projection kept of the metadata put back."""
    if not extract or "metadata" not in extract:
        return document
    annotations = {**document["metadata"].get("annotations", {})}
    annotations[_LAST_APPLIED[-1]] = extract["metadata"]
    return {**document, "metadata": {**document["metadata"], "annotations": annotations}}


def _segment(text: str) -> str:
    return pointer.spell((text,))[1:]


def _removal(
    path: Path, where: Expression | None, variables: Mapping[str, Any], about: object
) -> FieldRemoval:
    if not where:
        return FieldRemoval(path)
    return FieldRemoval(
        path, lambda item, key: where.holds({**variables, "item": item, "key": key}, about)
    )


def _refuse_accidental_removal(source: Any, rendered: Any, field: str, about: object) -> None:
    if isinstance(source, str) and rendered is None:
        raise ExpressionError(
            field,
            f"it yields null on {about}, which would remove the field: "
            "write a plain null if that is meant, or leave the object out with `where`",
        )
    if isinstance(source, dict):
        if len(source) != len(rendered):
            raise ExpressionError(field, f"two of its keys come out the same on {about}")
        for (key, written), value in zip(source.items(), rendered.values(), strict=True):
            _refuse_accidental_removal(written, value, f"{field}.{key}", about)


def _merged_paths(merge: Any, path: Path = ()) -> Iterator[Path]:
    if not isinstance(merge, dict) or (path and not merge):
        yield tuple(takewhile(lambda key: "${" not in key, path))
        return
    for key, value in merge.items():
        yield from _merged_paths(value, (*path, key))


def _plain_part(path: str) -> Path:
    """The keys that precede the first template."""
    plain, template, _ = path.partition("${")
    return pointer.parse(plain.rpartition("/")[0] if template else plain)
