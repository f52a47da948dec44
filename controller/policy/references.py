"""`inUseBy`: which subjects a referrer names. A cache keeps this in place of the referrer."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import ClassVar, NamedTuple

import msgspec

from controller.api import policy as api
from controller.graph.builtin_references import field_names, references_in, referrer_kinds
from controller.kube.objects import GroupKind, Json, Key, Meta, ObjectRef, Resource
from controller.policy.expressions.expression import Expression, type_name
from controller.policy.expressions.fields import Projection, fields_named, text_literals, tokens_of
from controller.policy.faults import ExpressionError, PolicyError
from controller.policy.selection import KindRef

_OWN_NAMESPACE_PREFIX = re.compile(r"""object\.metadata\.namespace\s*\+\s*('/'|"/")""")
_BEFORE_A_SLASH = re.compile(rb"(?<![a-z0-9-])([a-z0-9-]{1,63})/")
_MAX_NAMESPACES = 100
"""A failed referrer that mentions more namespaces than this is taken to mention them all."""


def wildcards_for(namespace: str) -> set[Key]:
    """The keys under which failed referrers are indexed, if they might name a subject here.

    A key with no name stands for every subject in its namespace, or in all if it has none.
    """
    return {(namespace, ""), ("", "")}


def is_wildcard(key: Key) -> bool:
    return not key[1]


class ReferrerFailure(NamedTuple):
    """An expression failed on a referrer, so what the referrer names is unknown."""

    message: str
    could_name: tuple[Key, ...]


Found = tuple[Key, ...] | ReferrerFailure | None


@dataclass(frozen=True)
class Referrer:
    """One entry of `inUseBy`."""

    kind: KindRef
    field: str
    references: Expression | None
    """None if the table of built-in references says what this kind uses."""
    yields_bare_names: bool = False
    """The expression reads only fields that Kubernetes defines as names, so a slash in a result
    is part of a name, whatever a tenant hoped it would mean."""
    adds_namespaces: bool = False
    """The expression has a slash of its own, so it may yield a name in any namespace."""

    @classmethod
    def of(cls, spec: api.ReferrerSpec, index: int, subject: GroupKind) -> "Referrer":
        kind, path = KindRef.of(spec.api_version, spec.kind), f"spec.inUseBy[{index}].references"
        if spec.references is None:
            if kind.kind not in referrer_kinds(subject):
                raise PolicyError(path, _why_it_is_required(kind.kind, subject))
            return cls(kind, path, None)
        expression = Expression(spec.references, path, ("object",))
        tokens = tokens_of(_OWN_NAMESPACE_PREFIX.sub("''", spec.references))
        # A backslash may spell a slash.
        adds_namespaces = any("/" in text or "\\" in text for text in text_literals(tokens))
        named = fields_named(tokens_of(spec.references))
        bare = not adds_namespaces and bool(named) and named <= field_names(kind.kind)
        return cls(kind, path, expression, bare, adds_namespaces)


def _why_it_is_required(referrer: GroupKind, subject: GroupKind) -> str:
    cause = (
        f"this field is required, as Kubernetes defines no reference from {referrer} to {subject}"
    )
    if known := ", ".join(sorted(kind.kind for kind in referrer_kinds(subject))):
        return f"{cause}; it may be left out only for {known}"
    return cause


@dataclass(frozen=True)
class References:
    """An extractor for one kind of referrer, however many entries of `inUseBy` name that kind."""

    referrer: Resource
    subjects: Resource
    sources: tuple[tuple[str, str] | None, ...]
    """Each entry's field and expression. They decide whether two extractors are equal."""
    entries: Sequence[Referrer] = field(compare=False)
    cached_copy: Callable[[Meta], Meta | None] | None = field(default=None, compare=False)

    stands_alone: ClassVar[bool] = True
    """Callers read no label or annotation, so a cache need not keep those for them."""

    @classmethod
    def of(
        cls, referrer: Resource, entries: Sequence[Referrer], subjects: Resource
    ) -> "References":
        sources = tuple(
            (entry.field, entry.references.source) if entry.references else None
            for entry in entries
        )
        return cls(referrer, subjects, sources, entries)

    def reusing(self, cached_copy: Callable[[Meta], Meta | None]) -> "References":
        """An equal extractor that takes its answer from a cached copy, where there is one."""
        return replace(self, cached_copy=cached_copy)

    def __call__(self, document: Json, meta: Meta, /) -> Found:
        if self.cached_copy and (copy := self.cached_copy(meta)):
            return self.found(copy)
        # List items of built-in kinds come without these.
        whole = document | {"apiVersion": self.referrer.api_version, "kind": self.referrer.kind}
        about = self.referrer.ref(*meta.key)
        keys: set[Key] = set()
        message = ""
        for entry in self.entries:
            if not entry.references:
                keys.update(self._builtin_keys(whole))
                continue
            try:
                keys.update(self._keys(entry, entry.references, whole, about))
            except ExpressionError as error:
                message = message or str(error)
                keys.update(self._wildcards(entry, entry.references, whole, about))
        return ReferrerFailure(message, tuple(keys)) if message else tuple(keys) or None

    def found(self, meta: Meta) -> Found:
        found: Found = meta.extract(self)
        return found

    def failure(self, meta: Meta) -> str:
        found = self.found(meta)
        return found.message if isinstance(found, ReferrerFailure) else ""

    def index(self, meta: Meta, /) -> tuple[Key, ...]:
        found = self.found(meta) or ()
        return found.could_name if isinstance(found, ReferrerFailure) else found

    def _builtin_keys(self, whole: Json) -> Iterator[Key]:
        kind, subjects = self.referrer.group_kind, self.subjects
        for target, _how, _optional in references_in(kind, whole, to=subjects.group_kind):
            yield target.namespace if subjects.namespaced else "", target.name

    def _keys(
        self, entry: Referrer, expression: Expression, whole: Json, about: ObjectRef
    ) -> Iterator[Key]:
        result = expression.evaluate({"object": whole}, about)
        for text in result if isinstance(result, list) else [result]:
            if not isinstance(text, str):
                raise expression.fault(
                    f"the expression yields {type_name(text)} on {about}, not a name"
                )
            namespace, slash, name = text.rpartition("/")
            if not name or (slash and entry.yields_bare_names):
                continue
            if not self.subjects.namespaced:
                yield "", name
            elif namespace or about.namespace:
                yield namespace or about.namespace, name
            else:
                raise expression.fault(
                    f"the expression yields a bare name on {about}, which has no namespace: "
                    "yield namespace/name"
                )

    def _wildcards(
        self, entry: Referrer, expression: Expression, whole: Json, about: ObjectRef
    ) -> list[Key]:
        """The namespaces in which an expression could have named a subject, had it not failed.

        To leave the referrer's namespace a result needs a slash, which must come from the
        expression or from the fields that it reads.
        """
        anywhere = [("", "")]
        if entry.adds_namespaces or not (about.namespace and self.subjects.namespaced):
            return anywhere
        namespaces = {about.namespace}
        if not entry.yields_bare_names:
            read = msgspec.json.encode(Projection(expression.reads("object")).of(whole))
            namespaces.update(each.decode() for each in set(_BEFORE_A_SLASH.findall(read)))
        if len(namespaces) > _MAX_NAMESPACES:
            return anywhere
        return [(namespace, "") for namespace in namespaces]
