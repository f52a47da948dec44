"""An explanation is a tree of causes. The root causes are those that come with advice."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from enum import StrEnum

from controller.kube.objects import Json, ObjectRef
from controller.ops.why.remedies import Remedy

Sentence = tuple[str | Remedy, ...]
"""Text with remedies in it. Each is printed as its command, so `fix` does what `why` says."""
Advice = str | Sentence


class CauseName(StrEnum):
    """What `why` finds by itself. A record's reason is a cause too."""

    TERMINATING = "Terminating"
    REQUESTED = "Requested"
    GONE = "Gone"
    NOT_DELETED = "NotDeleted"
    DELETE_REFUSED = "DeleteRefused"
    UPDATE_REFUSED = "UpdateRefused"
    NAMESPACE_MISSING = "NamespaceMissing"
    PROTECTED = "Protected"
    BEFORE_DELETE = "BeforeDelete"
    POLICY_MISSING = "PolicyMissing"
    POLICY_SUBJECTS = "PolicySubjects"
    TRACKER = "TrackerHeld"
    CONTROLLER_NOT_RUNNING = "ControllerNotRunning"
    IN_LINE = "InLine"
    FINALIZER = "ForeignFinalizer"
    DEPENDENTS = "ForegroundDependents"
    NEVER_COLLECTED = "DependentNeverCollected"
    CLAIM_IN_USE = "ClaimInUse"
    VOLUME_BOUND = "VolumeBound"
    VOLUME_ATTACHED = "VolumeAttached"
    NAMESPACE_CONTENTS = "NamespaceContents"
    CRD_OBJECTS = "CustomResourcesRemain"
    CONTROL_PLANE = "ControlPlane"
    GRACE_PERIOD = "GracePeriod"
    POD_NOT_STOPPING = "PodNotStopping"
    POD_PENDING = "PodPending"
    POD_CANNOT_START = "PodCannotStart"
    CONDITION = "WaitingForCondition"
    NODE = "NodeNotAnswering"
    API_SERVICE = "DeadAPIService"
    ADMISSION_WEBHOOK = "DeadAdmissionWebhook"
    CONVERSION_WEBHOOK = "DeadConversionWebhook"
    CYCLE = "Cycle"
    GUEST_OBJECT = "InGuestCluster"
    MORE = "More"
    UNKNOWN = "Unknown"


@dataclass
class Explanation:
    cause: str
    message: str
    next: Advice = ""
    """The next thing to do, if this is a root cause."""
    because: list["Explanation"] = field(default_factory=list)
    about: ObjectRef | None = None
    evidence: list[str] = field(default_factory=list)
    """What was seen or checked, in sentences."""

    @property
    def advice(self) -> str:
        if isinstance(self.next, str):
            return self.next
        return "".join(part if isinstance(part, str) else f"`{part.command}`" for part in self.next)

    @property
    def remedies(self) -> list[Remedy]:
        """Alternatives: any one of them may be enough."""
        return [part for part in self.next if isinstance(part, Remedy)]

    def roots(self) -> list["Explanation"]:
        """In the order in which to deal with them. The same advice is given once."""
        unique: dict[str, Explanation] = {}
        for explanation in self._walk():
            if explanation.next:
                unique.setdefault(explanation.advice, explanation)
        return list(unique.values())

    def to_json(self, *, alone: bool = False) -> Json:
        fields = {
            "cause": str(self.cause),
            "message": self.message,
            "object": self.about._asdict() if self.about else None,
            "evidence": self.evidence,
            "next": self.advice,
            "because": [] if alone else [each.to_json() for each in self.because],
        }
        return {key: value for key, value in fields.items() if value}

    def _walk(self) -> Iterator["Explanation"]:
        for each in self.because:
            yield from each._walk()
        yield self
