"""When a subject expires. All that this rests on is in the subject's annotations, so a restart
loses nothing:

    expires-at      the deadline. A value later than the policy's own is an extension
    expires-after   the lifetime that the controller last wrote a deadline for
    expiry-notice   the subject's UID, the deadline that it was warned of, and when
"""

import math
from contextlib import suppress
from datetime import datetime
from typing import NamedTuple

from controller.api import names
from controller.api import policy as api
from controller.api.schema import seconds
from controller.graph.relations import ownership
from controller.kube import clock
from controller.kube.objects import Json, Meta
from controller.policy.expressions.expression import Expression
from controller.policy.expressions.fields import Fields
from controller.policy.expressions.template import Template
from controller.policy.faults import PolicyError

_FIELD = "spec.expire.after"
# A century keeps every deadline within the years that a timestamp can spell.
_LONGEST_SECONDS = 100 * 365 * 24 * 3600
_MAX_DURATION_LENGTH = 32
_LAST_MOMENT = datetime.fromisoformat("9999-12-31T23:59:59Z").timestamp()


class Expiry:
    """A policy's `expire`, compiled."""

    def __init__(self, spec: api.Expire, when: Expression | None) -> None:
        self.after = Template(spec.after, _FIELD, check=_check_duration)
        self.notice = seconds(spec.notice)
        self.lifetime_fields = self.after.reads("subject")
        self.opt_in_fields: Fields = when.reads("subject") if when else frozenset()
        """The fields, beside the labels, that decide whether the policy governs a subject."""
        if {(), ("metadata",)} & (self.lifetime_fields | self.opt_in_fields):
            raise PolicyError(
                "spec.expire",
                "admission must know which fields make a subject expire, so expire.after and "
                "subject.when cannot read the whole of `subject` or of `subject.metadata`",
            )


class Deadline(NamedTuple):
    at: float
    annotations: dict[str, str]
    """What has yet to be written on the subject, for it to show this deadline."""

    def __str__(self) -> str:
        return clock.stamp(self.at)


def controller_of(subject: Meta) -> str | None:
    """The owner that manages the subject, and would only create it again."""
    owner = ownership.controller_of(subject)
    return f"{owner.kind} {owner.name}" if owner else None


def deadline(subject: Meta, lifetime: str) -> Deadline:
    """Raises `PolicyError` if the subject's annotation cannot be read."""
    own = _after_creation(subject, lifetime)
    if names.EXPIRES_AT in subject.annotations and not _shows_our_deadline(subject):
        if (extended := shown_deadline(subject)) is None:
            cause = "the annotation is not a time such as 2030-01-31T18:00:00Z"
            raise PolicyError(names.EXPIRES_AT, cause)
        if extended > own:
            return Deadline(extended, {})
    wanted = {names.EXPIRES_AT: clock.stamp(own), names.EXPIRES_AFTER: lifetime}
    return Deadline(own, {k: v for k, v in wanted.items() if subject.annotations.get(k) != v})


def shown_deadline(subject: Meta) -> float | None:
    """None if the annotation is missing, or is not a time with a zone."""
    with suppress(KeyError, ValueError, OverflowError):
        shown = datetime.fromisoformat(subject.annotations[names.EXPIRES_AT])
        if shown.tzinfo and shown.timestamp() <= _LAST_MOMENT:
            return math.ceil(shown.timestamp())
    return None


def notice_annotation(subject: Meta, at: float, now: float) -> Json:
    """What records that the subject has been warned, just now, of the deadline `at`."""
    return {
        names.EXPIRY_NOTICE: f"{subject.uid} {clock.stamp(at)} {clock.stamp(now, precise=True)}"
    }


class NextMove(NamedTuple):
    at: float
    deletes: bool
    """False if the subject has yet to be warned."""


def next_move(subject: Meta, at: float, notice: float, not_before: float = 0.0) -> NextMove:
    """`at` is the deadline. A notice dated earlier than `not_before` does not count."""
    with suppress(KeyError, ValueError, OverflowError):
        uid, warned_of, when = subject.annotations[names.EXPIRY_NOTICE].split()
        warned = clock.moment(when) or 0.0
        if (uid, warned_of) == (subject.uid, clock.stamp(at)) and warned >= not_before:
            return NextMove(max(at, warned + notice), deletes=True)
    # Our clock may be behind the server's, and a notice that cannot count would be repeated.
    return NextMove(max(at - notice, not_before), deletes=False)


def own_annotations(subject: Meta) -> list[str]:
    """Those that the controller has written. An extension is the user's own."""
    ours = [key for key in (names.EXPIRES_AFTER, names.EXPIRY_NOTICE) if key in subject.annotations]
    return [*ours, names.EXPIRES_AT] if ours and _shows_our_deadline(subject) else ours


def _shows_our_deadline(subject: Meta) -> bool:
    lifetime = subject.annotations.get(names.EXPIRES_AFTER, "")
    if _check_duration(lifetime):
        return False
    return shown_deadline(subject) == _after_creation(subject, lifetime)


def _after_creation(subject: Meta, lifetime: str) -> float:
    created = clock.moment(subject.creation_timestamp)
    if created is None:
        raise PolicyError(_FIELD, "the object has no creationTimestamp to count from")
    return math.ceil(created + seconds(lifetime))


def _check_duration(text: str) -> str | None:
    with suppress(ValueError):
        if len(text) <= _MAX_DURATION_LENGTH and seconds(text) <= _LONGEST_SECONDS:
            return None
    return "give a duration of at most a century, such as 90m, or 168h for a week"
