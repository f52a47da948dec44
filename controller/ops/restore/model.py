"""What a restore does about each object of a snapshot."""

from dataclasses import dataclass, field
from enum import StrEnum

from controller.engine.snapshots.format import Saved
from controller.kube import decoding
from controller.kube.objects import Json, Meta, ObjectRef, Resource


class State(StrEnum):
    """The values are the keys of `restore -o json`."""

    PLANNED = "planned"
    CREATED = "created"
    EXISTS = "existing"
    LEFT = "leftToControllers"
    SKIPPED = "skipped"
    FAILED = "failed"


@dataclass(eq=False)
class Entry:
    saved: Saved
    resource: Resource
    state: State = State.PLANNED
    notes: list[str] = field(default_factory=list)
    """Why it is not created, or how it differs from the saved object."""
    live_uid: str = ""
    """The UID of the object that has its name now."""
    needs: list["Entry"] = field(default_factory=list, repr=False)
    """Those without which it cannot be created, or would be created wrongly."""
    owners: dict[str, "Entry | None"] = field(default_factory=dict, repr=False)
    """By saved UID, the owners that it keeps. None stands for one that was never deleted."""
    frees: Meta | None = None
    """For a claim or a VolumeSnapshot: the retained volume or content that names its old UID."""
    loses_volume: bool = False

    @property
    def meta(self) -> Meta:
        return self.saved.meta

    @property
    def ref(self) -> ObjectRef:
        return self.saved.ref

    def document(self) -> Json:
        """A new copy of the object as it was saved."""
        return decoding.document(self.saved.raw)

    def spec(self) -> Json:
        spec = self.document().get("spec")
        return spec if isinstance(spec, dict) else {}

    def settle(self, state: State, why: str = "") -> None:
        self.state, self.notes = state, [why] if why else []

    def __str__(self) -> str:
        return f"{self.ref}: {'; '.join(self.notes)}" if self.notes else str(self.ref)


@dataclass
class RestorePlan:
    entries: list[Entry]
    layers: list[list[Entry]]
    """What is to be created. Each layer is done before the next is begun."""

    def having(self, state: State) -> list[Entry]:
        return sorted((each for each in self.entries if each.state == state), key=lambda e: e.ref)
