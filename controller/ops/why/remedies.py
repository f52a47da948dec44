"""The changes that can end a wait, as data. `why` prints their commands, and `fix` makes them."""

import json
from enum import IntEnum
from typing import Literal, NamedTuple

import msgspec

from controller.api import names
from controller.kube.editing import dropping_finalizers
from controller.kube.item import Item
from controller.kube.objects import GroupKind, Json
from controller.ops.phrases import command_line


class Impact(IntEnum):
    """How much a remedy can destroy. `fix` takes the lowest first."""

    HARMLESS = 0
    REMOVES_BROKEN = 1
    """It removes something that has already stopped working."""
    DISRUPTIVE = 2
    """It stops or deletes what may be working, bypasses a check, or resumes what was stopped."""
    DROPS_FINALIZER = 3


class Attempt(NamedTuple):
    """Equal for the same change to objects of one name, so that a successor is not a new case."""

    kind: GroupKind
    summary: str


class Remedy(msgspec.Struct, frozen=True):
    target: Item
    impact: Impact
    summary: str
    """What it does, such as `delete Pod team-a/reader`."""
    consequence: str = ""

    @property
    def command(self) -> str:
        """A shell command that makes the same change."""
        raise NotImplementedError

    @property
    def key(self) -> tuple[str, str]:
        """Equal for the same change to the same object, whenever it was worked out."""
        return self.target.meta.uid, self.summary

    @property
    def attempt(self) -> Attempt:
        return Attempt(self.target.resource.group_kind, self.summary)

    def _run(self, program: str, *flags: str) -> str:
        return command_line(program, self.target.resource, self.target.meta.key, *flags)


class PatchObject(Remedy, frozen=True, kw_only=True):
    body: Json | list[Json]
    type: Literal["json", "merge", "strategic"] = "merge"
    undo: "PatchObject | None" = None
    """For a change that reaches other objects too: what takes it back once the wait is over."""

    @property
    def command(self) -> str:
        return self._run("kubectl patch", f"--type={self.type}", "-p", _compact(self.body))


class Scale(Remedy, frozen=True, kw_only=True):
    replicas: int

    @property
    def command(self) -> str:
        return self._run("kubectl scale", f"--replicas={self.replicas}")


class DeleteObject(Remedy, frozen=True, kw_only=True):
    force: bool = False
    """Whether to skip the wait for a Pod's node."""
    steps_first: bool = False
    """Whether a `BeforeDelete` policy refuses a plain DELETE."""

    @property
    def command(self) -> str:
        program = "teardown delete" if self.steps_first else "kubectl delete"
        return self._run(program, *["--force"] * self.force)


class CreateNamespace(Remedy, frozen=True):
    @property
    def command(self) -> str:
        return f"kubectl create namespace {self.target.meta.name}"


class Approve(Remedy, frozen=True, kw_only=True):
    reason: str

    @property
    def command(self) -> str:
        return self._run("teardown approve", "--reason", self.reason)


class DropFinalizer(Remedy, frozen=True, kw_only=True):
    finalizer: str

    @property
    def command(self) -> str:
        operations = dropping_finalizers(self.target.meta, [self.finalizer])
        return self._run("kubectl patch", "--type=json", "-p", _compact(operations))


class FinalizeNamespace(DropFinalizer, frozen=True, kw_only=True):
    """Drops an entry of a Namespace's `spec.finalizers`."""

    @property
    def command(self) -> str:
        # kubectl reaches /finalize only through `replace --raw`, which needs the whole object.
        return self._run("teardown fix", "--finalizer", self.finalizer)


class DropOwnFinalizer(DropFinalizer, frozen=True, kw_only=True):
    """Drops a finalizer of our own."""

    @property
    def command(self) -> str:
        policy = names.policy_of(self.finalizer)
        return self._run("teardown release", *(("--policy", policy) if policy else ()))


def delete(item: Item, impact: Impact = Impact.DISRUPTIVE, consequence: str = "") -> DeleteObject:
    return DeleteObject(item, impact, f"delete {item.ref}", consequence)


def start(workload: Item) -> Scale:
    # It may have been stopped on purpose, for example to halt a deletion that was a mistake.
    consequence = "It resumes all of its work, including every other deletion that it handles."
    summary = f"scale {workload.ref} from 0 to 1"
    return Scale(workload, Impact.DISRUPTIVE, summary, consequence, replicas=1)


def drop(
    item: Item, finalizer: str, consequence: str, how: type[DropFinalizer] = DropFinalizer
) -> DropFinalizer:
    summary = f"drop finalizer {finalizer} from {item.ref}"
    return how(item, Impact.DROPS_FINALIZER, summary, consequence, finalizer=finalizer)


def release(item: Item, finalizer: str) -> DropFinalizer:
    consequence = "The rest of the teardown is skipped, so what it would have removed stays."
    return drop(item, finalizer, consequence, DropOwnFinalizer)


def _compact(value: object) -> str:
    return json.dumps(value, separators=(",", ":"))
