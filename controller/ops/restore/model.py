"""What a restore does about each object of a snapshot."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from enum import StrEnum

from controller.engine.snapshots.format import Saved
from controller.graph.objects import ObjectGraph, whole_object
from controller.kube import decoding
from controller.kube.item import Item
from controller.kube.objects import GroupKind, Json, Meta, ObjectRef, Resource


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
    kept_volume: tuple[Resource, str] | None = None
    """For those too: the volume or content that gets its own policy back once it is bound."""
    loses_volume: bool = False
    status: Json | None = None
    """For a custom resource: the saved status, if that is to be written."""
    is_malformed: bool = False
    is_lost: bool = False
    """Whether it, or a part of it, does not come back. A note says which."""

    @property
    def meta(self) -> Meta:
        return self.saved.meta

    @property
    def item(self) -> Item:
        return Item(self.resource, self.meta)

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
        self.state, self.notes, self.is_lost = state, [why] if why else [], False
        self.kept_volume = self.status = None

    def lose(self, what: str) -> None:
        self.notes.append(what)
        self.is_lost = True

    def skip_as_lost(self, why: str) -> None:
        self.settle(State.SKIPPED)
        self.lose(why)

    def __str__(self) -> str:
        return f"{self.ref}: {'; '.join(self.notes)}" if self.notes else str(self.ref)


@dataclass
class RestorePlan:
    entries: list[Entry]
    layers: list[list[Entry]]
    """What is to be created. Each layer is done before the next is begun."""

    def having(self, state: State) -> list[Entry]:
        return sorted((each for each in self.entries if each.state == state), key=lambda e: e.ref)

    @property
    def unfinished(self) -> list[Entry]:
        """Those that are back already, but without their status or their volume's own policy."""
        return [each for each in self.having(State.EXISTS) if each.status or each.kept_volume]

    @property
    def lost(self) -> list[Entry]:
        return sorted((each for each in self.entries if each.is_lost), key=lambda e: e.ref)


def graph_of(entries: Iterable[Entry], *kinds: GroupKind) -> ObjectGraph:
    """The saved objects of these kinds."""
    graph = ObjectGraph.of(())
    for each in entries:
        if each.ref.group_kind in kinds and not each.is_malformed:
            graph.add(each.item, {whole_object: each.document()})
    return graph
