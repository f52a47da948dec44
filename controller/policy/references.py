"""`inUseBy`: which subjects a referrer names. A cache keeps this in place of the referrer."""

from dataclasses import dataclass, field

from controller.kube.objects import Json, Key, Meta, Resource
from controller.policy.expression import Expression, type_name
from controller.policy.faults import ExpressionError

UNKNOWN: Key = ("", "")
"""What a referrer is indexed under if its expression fails: it might name any subject."""


@dataclass(frozen=True)
class References:
    """An extractor. It yields the subjects' keys, or else the reason why they are unknown."""

    referrer: Resource
    source: str
    subjects_are_namespaced: bool
    expression: Expression = field(compare=False)

    def __call__(self, document: Json, meta: Meta, /) -> tuple[Key, ...] | str | None:
        # List items of built-in kinds come without these.
        whole = document | {"apiVersion": self.referrer.api_version, "kind": self.referrer.kind}
        about = self.referrer.ref(*meta.key)
        try:
            result = self.expression.evaluate({"object": whole}, about)
            texts = result if isinstance(result, list) else [result]
            return tuple({self._key(text, meta) for text in texts if text != ""}) or None
        except ExpressionError as error:
            return error.cause

    def index(self, meta: Meta, /) -> tuple[Key, ...]:
        found = meta.extract(self) or ()
        return (UNKNOWN,) if isinstance(found, str) else found

    def _key(self, text: object, meta: Meta) -> Key:
        about = self.referrer.ref(*meta.key)
        if not isinstance(text, str):
            raise self.expression.fault(f"it yields {type_name(text)} on {about}, not a name")
        if not self.subjects_are_namespaced:
            return "", text
        namespace, slash, name = text.partition("/")
        namespace, name = (namespace, name) if slash else ("", text)
        if not (namespace or meta.namespace):
            raise self.expression.fault(
                f"it yields a bare name on {about}, which has no namespace: yield namespace/name"
            )
        return namespace or meta.namespace, name
