"""What a scan reports. `scan -o json` prints these names, so none is ever changed."""

from collections.abc import Collection
from dataclasses import dataclass, field
from enum import StrEnum
from typing import NamedTuple

from controller.kube.item import Item
from controller.kube.objects import Json
from controller.ops.phrases import command_line


class FindingCause(StrEnum):
    """An object with several causes is listed under the first that is proven, or else the first."""

    SUBJECT_GONE = "SubjectGone"
    RELEASE_GONE = "ReleaseGone"
    SERVICE_MISSING = "ServiceMissing"
    ACCOUNT_MISSING = "AccountMissing"
    VOLUME_RELEASED = "VolumeReleased"
    NO_OPERATOR = "NoOperator"
    UNUSED = "Unused"


@dataclass
class Leak:
    item: Item
    cause: FindingCause
    evidence: list[str]
    proven: bool = False
    """Only if it rests on what the server said, and not on having seen no use of the object."""
    is_needed: bool = False
    """Something that stays may depend on the object, so the next step is only to look."""

    @property
    def confidence(self) -> str:
        return "Proven" if self.proven else "Likely"

    @property
    def next(self) -> str:
        verb = "why" if self.item.meta.terminating else "plan" if self.is_needed else "delete"
        return command_line(f"teardown {verb}", self.item.resource, self.item.meta.key)

    def doubt(self, reason: str) -> None:
        self.proven = False
        self.evidence.append(reason)

    def to_json(self) -> Json:
        resource, meta = self.item.resource, self.item.meta
        return {
            "object": {
                "apiVersion": resource.api_version,
                "kind": resource.kind,
                "namespace": meta.namespace,
                "name": meta.name,
                "uid": meta.uid,
            },
            "cause": self.cause.value,
            "confidence": self.confidence,
            "evidence": self.evidence,
            "next": self.next,
        }


@dataclass
class CheckResult:
    leaks: list[Leak] = field(default_factory=list)
    managed: set[str] = field(default_factory=set)
    """The UIDs of the objects that an existing subject or an installed release accounts for."""
    notes: list[str] = field(default_factory=list)

    def __add__(self, other: "CheckResult") -> "CheckResult":
        return CheckResult(
            self.leaks + other.leaks, self.managed | other.managed, self.notes + other.notes
        )


class ScanReport(NamedTuple):
    leaks: list[Leak]
    notes: list[str]
    """What could not be read or checked."""

    def only(self, causes: Collection[str], *, proven: bool) -> "ScanReport":
        """Without `causes`, any cause will do."""
        leaks = (leak for leak in self.leaks if not causes or leak.cause in causes)
        return ScanReport([leak for leak in leaks if leak.proven or not proven], self.notes)

    def to_json(self) -> Json:
        return {"findings": [leak.to_json() for leak in self.leaks], "notes": self.notes}
