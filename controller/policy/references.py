"""`inUseBy`: which subjects a referrer names. A cache keeps this in place of the referrer."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import ClassVar

from controller.kube.objects import Json, Key, Meta, ObjectRef, Resource
from controller.policy.expressions.expression import Expression, type_name
from controller.policy.faults import ExpressionError

UNKNOWN: Key = ("", "")
"""What a referrer is indexed under if an expression fails on it: it might name any subject."""

Found = tuple[Key, ...] | str | None
"""The subjects that a referrer names, or else the reason why they are unknown."""


@dataclass(frozen=True)
class References:
    """An extractor for one kind of referrer, however many entries of `inUseBy` name that kind."""

    referrer: Resource
    sources: tuple[tuple[str, str], ...]
    subjects_are_namespaced: bool
    expressions: Sequence[Expression] = field(compare=False)
    recall: Callable[[Meta], Meta | None] | None = field(default=None, compare=False)

    stands_alone: ClassVar[bool] = True
    """Its users read no label or annotation, so a cache need not keep those for them."""

    @classmethod
    def of(
        cls, referrer: Resource, expressions: Sequence[Expression], subjects: Resource
    ) -> "References":
        sources = tuple((each.field, each.source) for each in expressions)
        return cls(referrer, sources, subjects.namespaced, expressions)

    def recalling(self, recall: Callable[[Meta], Meta | None]) -> "References":
        """An equal extractor that evaluates nothing for a referrer whose twin `recall` finds."""
        return replace(self, recall=recall)

    def __call__(self, document: Json, meta: Meta, /) -> Found:
        if self.recall and (twin := self.recall(meta)):
            return self.found(twin)
        # List items of built-in kinds come without these.
        whole = document | {"apiVersion": self.referrer.api_version, "kind": self.referrer.kind}
        about = self.referrer.ref(*meta.key)
        try:
            keys = {key for each in self.expressions for key in self._keys(each, whole, about)}
        except ExpressionError as error:
            return str(error)
        return tuple(keys) or None

    def found(self, meta: Meta) -> Found:
        found: Found = meta.extract(self)
        return found

    def index(self, meta: Meta, /) -> tuple[Key, ...]:
        found = self.found(meta) or ()
        return (UNKNOWN,) if isinstance(found, str) else found

    def _keys(self, expression: Expression, whole: Json, about: ObjectRef) -> Iterator[Key]:
        result = expression.evaluate({"object": whole}, about)
        for text in result if isinstance(result, list) else [result]:
            if not isinstance(text, str):
                raise expression.fault(f"it yields {type_name(text)} on {about}, not a name")
            namespace, _, name = text.rpartition("/")
            if not name:
                continue
            if not self.subjects_are_namespaced:
                yield "", name
            elif namespace or about.namespace:
                yield namespace or about.namespace, name
            else:
                raise expression.fault(
                    f"it yields a bare name on {about}, which has no namespace: "
                    "yield namespace/name"
                )
