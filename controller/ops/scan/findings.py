"""What a scan reports. `scan -o json` prints these names, so none is ever changed."""

from dataclasses import dataclass
from enum import StrEnum
from typing import NamedTuple

import msgspec

from controller.kube.item import Item
from controller.kube.objects import Json
from controller.ops.phrases import command_line
from controller.ops.plan.output import PlannedObject


class Cause(StrEnum):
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
    cause: Cause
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
        named = msgspec.to_builtins(PlannedObject.of(self.item.resource, self.item.meta))
        return {
            "object": {
                key: named[key] for key in ("apiVersion", "kind", "namespace", "name", "uid")
            },
            "cause": self.cause.value,
            "confidence": self.confidence,
            "evidence": self.evidence,
            "next": self.next,
        }


class Report(NamedTuple):
    leaks: list[Leak]
    notes: list[str]
    """What could not be read or checked."""

    def to_json(self) -> Json:
        return {"findings": [leak.to_json() for leak in self.leaks], "notes": self.notes}
