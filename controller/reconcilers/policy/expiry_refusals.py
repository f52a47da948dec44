"""What admission refuses for a policy with `expire`.

To make an object expire, or expire sooner, is to delete it. So whoever may not delete the object
may do neither. They may still extend its life, or take it out of the policy.
"""

from controller.api import names
from controller.engine.admission import Refusal, label_test, literal, may_delete
from controller.graph.keep import mark_patterns
from controller.graph.locks import HOLDS_PROTECTED, PROTECTED
from controller.kube.objects import Resource
from controller.policy.expiry import Expiry
from controller.policy.selector import Selector

_TIME = literal(r"^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d+)?(Z|[-+]\d\d:\d\d)$")
_DURATION = literal(r"^(\d{1,6}(\.\d+)?(ms|s|m|h))+$")
_ANNOTATIONS = ("metadata", "annotations")


def expiry_refusals(
    name: str, expiry: Expiry, selector: Selector, resource: Resource
) -> list[Refusal]:
    """`name` and `selector` are the policy's."""

    def refusal(operation: str, condition: str, change: str) -> Refusal:
        return Refusal(
            f"request.operation == '{operation}' && ({condition}) && !{may_delete(resource)}",
            literal(f"only someone who may delete this {resource.kind} can {change}"),
        )

    def is_reserved(path: tuple[str, ...]) -> bool:
        # The status belongs to the object's own operator, which must be able to go on writing it.
        return path[0] != "status" or "status" not in resource.subresources

    expires, expired_before = (_may_expire(selector, side) for side in ("object", "oldObject"))
    opts_in = [f"!({expired_before})", f"({_is_kept('oldObject')}) && !({_is_kept('object')})"]
    opts_in += [_changes(path) for path in sorted(filter(is_reserved, expiry.opt_in_fields))]
    shortens = [_moves_deadline_forward(), _sets(names.EXPIRES_AFTER)]
    shortens += [_may_shorten(path) for path in sorted(filter(is_reserved, expiry.lifetime_fields))]
    new_notice = _annotation("object", names.EXPIRY_NOTICE)
    opt_in = f"make this change, since policy {name} would then delete the object when it expires"
    refusals = [
        refusal("UPDATE", f"{expires} && ({' || '.join(opts_in)})", opt_in),
        refusal(
            "UPDATE",
            f"{expires} && ({' || '.join(shortens)})",
            f"shorten its life under policy {name}; to extend it, set {names.EXPIRES_AT} to a "
            "later time, written like 2030-01-31T18:00:00Z",
        ),
        refusal(
            "UPDATE",
            f"{_sets(names.EXPIRY_NOTICE)} && {new_notice}.value().contains(object.metadata.uid)",
            f"set {names.EXPIRY_NOTICE}",
        ),
    ]
    # If the policy asks for no label, there is no opting in, and every creation would be refused.
    if any(term.operator in ("In", "Exists") for term in selector.requirements):
        refusals.append(refusal("CREATE", expires, opt_in))
    return refusals


def _may_expire(selector: Selector, side: str) -> str:
    """This leaves out `subject.when`, which the server may evaluate differently."""
    owners = f"{side}.metadata.?ownerReferences.orValue([])"
    return " && ".join(
        (
            *(label_test(requirement, side) for requirement in selector.requirements),
            f"!{owners}.exists(owner, owner.?controller.orValue(false))",
            f"!{_annotation(side, names.MOVING)}.hasValue()",
            f"!has({side}.metadata.deletionTimestamp)",
        )
    )


def _is_kept(side: str) -> str:
    tests = [
        f"string({_field(side, ('metadata', place, key))}.orValue('')).matches({literal(pattern)})"
        for key, pattern in mark_patterns().items()
        for place in ("annotations", "labels")
    ]
    locks = (_field(side, ("metadata", "labels", key)) for key in (PROTECTED, HOLDS_PROTECTED))
    return " || ".join((*tests, *(f"{lock}.orValue('') == 'true'" for lock in locks)))


def _moves_deadline_forward() -> str:
    """A client that replaces the whole object drops the controller's own deadline. That is
    harmless, since the controller writes the same one again."""
    new, old = (_annotation(side, names.EXPIRES_AT) for side in ("object", "oldObject"))
    new_time, old_time = (_as("timestamp", f"{value}.value()") for value in (new, old))
    created = _as("timestamp", "oldObject.metadata.creationTimestamp")
    lifetime = _as("duration", f"{_annotation('oldObject', names.EXPIRES_AFTER)}.orValue('0s')")
    was_extended = f"{old_time} >= {created} + {lifetime} + duration('1s')"
    is_later = f"{new}.value().matches({_TIME}) && (!{old}.hasValue() || {new_time} >= {old_time})"
    return f"{new} != {old} && ({new}.hasValue() ? !({is_later}) : {was_extended})"


def _may_shorten(path: tuple[str, ...]) -> str:
    """Whether the field changes in any way but from one duration to a longer one."""
    new, old = (f"{_field(side, path)}.orValue('')" for side in ("object", "oldObject"))
    are_durations = f"[{new}, {old}].all(v, type(v) == string && v.matches({_DURATION}))"
    is_longer = f"{_as('duration', new)} >= {_as('duration', old)}"
    return f"{_changes(path)} && !({are_durations} && {is_longer})"


def _as(cel_type: str, value: str) -> str:
    """The server finds no overload for the conversion unless the value is known to be a string."""
    return f"{cel_type}(string({value}))"


def _sets(annotation: str) -> str:
    return (
        f"{_annotation('object', annotation)}.hasValue() && {_changes((*_ANNOTATIONS, annotation))}"
    )


def _changes(path: tuple[str, ...]) -> str:
    return f"{_field('object', path)} != {_field('oldObject', path)}"


def _annotation(side: str, key: str) -> str:
    return _field(side, (*_ANNOTATIONS, key))


def _field(side: str, path: tuple[str, ...]) -> str:
    """CEL for the field as an optional value."""
    return f"dyn({side})" + "".join(f"[?{literal(key)}]" for key in path)
