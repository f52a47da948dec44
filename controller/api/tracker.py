"""ResourceTracker as users write it and the controller reports on it. The CRD comes from this."""

from typing import Annotated, Any

from controller.api import policy as api
from controller.api.record import ListedObject
from controller.api.schema import ApiVersion, Kind, Model, Report, Text, doc
from controller.kube.errors import Cause
from controller.kube.objects import GroupKind, ObjectRef

MAX_CHANGES = 64
NO_SECRETS = "a Secret cannot be a target: the tracker's status would show its original values"
NO_INVENTORY = "a tracker adopts by apiVersion and kind, not from an inventory"
NO_EDIT = "give merge or add"


class TargetSpec(Model):
    api_version: Annotated[ApiVersion, doc("The object's group and version.")]
    kind: Annotated[Kind, doc("The object's kind.")]
    name: Annotated[Text, doc("The object's name.")]
    namespace: Annotated[Text | None, doc("The object's namespace, if it has one.")] = None


class AdditionSpec(Model):
    path: Annotated[Text, doc("A JSON pointer to a list, which is created if it is missing.")]
    item: Annotated[Any, doc("What to append, unless the list has it already.")]


class ChangeSpec(Model):
    target: Annotated[
        TargetSpec,
        doc(
            "The object to change.",
            ("self.apiVersion != 'v1' || self.kind != 'Secret'", NO_SECRETS),
        ),
    ]
    merge: Annotated[dict[str, Any] | None, doc("A JSON merge patch.", may_be_null=True)] = None
    add: Annotated[
        list[AdditionSpec], doc("Items to add to lists.", may_be_null=True, max_length=64)
    ] = []


class TrackerAccount(Model):
    name: Annotated[Text, doc("The account's name.")]
    namespace: Annotated[Text, doc("The account's namespace.")]


class TrackerSpec(Model):
    adopt: Annotated[
        list[api.NarrowSelection],
        doc(
            "Present and future matches get an ownerReference to the tracker. A tracker has no "
            "subject, so there is no default namespace.",
            ("self.all(each, !has(each.inventory))", NO_INVENTORY),
            may_be_null=True,
            max_length=api.MAX_SELECTIONS,
        ),
    ] = []
    changes: Annotated[
        list[ChangeSpec],
        doc(
            "Edits of shared objects, undone when they leave this list or the tracker is deleted.",
            may_be_null=True,
            max_length=MAX_CHANGES,
        ),
    ] = []
    service_account: Annotated[
        TrackerAccount | None, doc("Objects are read and written as this account.")
    ] = None


class Place(Report, frozen=True):
    api_version: Annotated[str, doc("The kind's group and version.")]
    kind: Annotated[str, doc("The kind.")]
    namespace: Annotated[str, doc("The namespace. Absent for all of them.")] = ""


class TargetRef(Report, frozen=True):
    api_version: Annotated[str, doc("The group and version that the change was made in.")]
    kind: Annotated[str, doc("The object's kind.")]
    name: Annotated[str, doc("The object's name.")]
    namespace: Annotated[str, doc("The object's namespace, if it has one.")] = ""

    @property
    def ref(self) -> ObjectRef:
        return ObjectRef(*GroupKind.of(self.api_version, self.kind), self.namespace, self.name)


class SavedChange(Report, frozen=True):
    target: Annotated[TargetRef, doc("The object that is changed.")]
    entry: Annotated[dict[str, Any], doc("The edits, and the values that they replaced.")]


class TrackerStatus(Report, frozen=True):
    observed_generation: Annotated[int, doc("The generation that this describes.")] = 0
    conditions: Annotated[
        list[api.Condition], doc("Ready: whether all is adopted and applied, or what it waits for.")
    ] = []
    owned: Annotated[int, doc("How many objects of `kinds` have a reference to it.")] = 0
    objects: Annotated[
        list[ListedObject], doc("The first 20 objects that its deletion waits for.")
    ] = []
    kinds: Annotated[list[Place], doc("Where objects may have a reference to it.")] = []
    orphaning: Annotated[bool, doc("Whether it was deleted with --cascade=orphan.")] = False
    changes: Annotated[list[SavedChange], doc("The undo log.")] = []
    cause: Annotated[Cause | None, doc("The webhook or the like that keeps it from Ready.")] = None
