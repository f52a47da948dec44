"""Which waits end by themselves. `why`, `fix` and `delete` all ask this one table."""

from enum import IntEnum, auto

from controller.api.record import Reason
from controller.ops.why.explanation import CauseName


class Outlook(IntEnum):
    """How a wait ends if nobody steps in, from the most hopeful to the least."""

    ROUTINE = auto()
    """It is part of every such deletion, so the object is not stuck."""
    ENDS_BY_ITSELF = auto()
    UNKNOWN = auto()
    """Something that cannot be seen from here may be working on it."""
    OFTEN_BRIEF = auto()
    """A retry often ends it within moments. If it lasts, it needs a person."""
    NEEDS_A_PERSON = auto()


_OUTLOOKS: dict[str, Outlook] = {
    CauseName.GRACE_PERIOD: Outlook.ROUTINE,
    CauseName.CONTROL_PLANE: Outlook.ENDS_BY_ITSELF,
    CauseName.IN_LINE: Outlook.ENDS_BY_ITSELF,
    CauseName.TERMINATING: Outlook.ENDS_BY_ITSELF,
    Reason.DELAYED: Outlook.ENDS_BY_ITSELF,
    Reason.WAITING_FOR_OBJECTS: Outlook.ENDS_BY_ITSELF,
    CauseName.CONDITION: Outlook.UNKNOWN,
    CauseName.FINALIZER: Outlook.UNKNOWN,
    CauseName.GUEST_OBJECT: Outlook.UNKNOWN,
    CauseName.POD_NOT_STOPPING: Outlook.UNKNOWN,
    CauseName.POD_PENDING: Outlook.UNKNOWN,
    CauseName.UNKNOWN: Outlook.UNKNOWN,
    CauseName.POD_CANNOT_START: Outlook.OFTEN_BRIEF,
    Reason.CONTENDED: Outlook.OFTEN_BRIEF,
    Reason.IS_BEING_USED: Outlook.OFTEN_BRIEF,
    Reason.UNREACHABLE: Outlook.OFTEN_BRIEF,
}


def outlook(cause: str) -> Outlook:
    """`cause` is that of an explanation's root, or the reason in a record."""
    return _OUTLOOKS.get(cause, Outlook.NEEDS_A_PERSON)
