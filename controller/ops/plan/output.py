"""A plan as data. `plan -o json` prints exactly these types, so a field is never renamed."""

from typing import TYPE_CHECKING, Literal

import msgspec

from controller.graph.edges import Confidence
from controller.kube.item import Item
from controller.kube.objects import GroupKind, Meta, ObjectRef, Resource

if TYPE_CHECKING:
    from controller.engine.actions.base import Action

OTHER_FINALIZER = "Finalizer"
"""The reason of the hold that another party's finalizer is, even if its operator is running."""


class _Part(msgspec.Struct, rename="camel"):
    pass


class PlannedObject(_Part):
    api_version: str
    kind: str
    namespace: str
    name: str
    uid: str
    cluster: str = ""
    """A key of the policy's `clusters`. Empty for the home cluster."""
    note: str = ""
    generated: bool = False
    """Whether no person made it, as with a ReplicaSet. Set only for an object that goes along."""

    @classmethod
    def of(
        cls, resource: Resource, meta: Meta, note: str = "", cluster: str = ""
    ) -> "PlannedObject":
        return cls(resource.api_version, resource.kind, *meta.key, meta.uid, cluster, note)

    @property
    def ref(self) -> ObjectRef:
        return ObjectRef(*GroupKind.of(self.api_version, self.kind), self.namespace, self.name)

    def __str__(self) -> str:
        return str(self.ref)


def planned(item: Item, note: str = "") -> PlannedObject:
    return PlannedObject.of(item.resource, item.meta, note)


class Hold(_Part):
    """Something that would keep the subject from going."""

    reason: str
    message: str
    objects: list[PlannedObject] = []


class Break(_Part):
    """An object that stays, and needs one that goes."""

    object: PlannedObject
    needs: PlannedObject
    how: str
    confidence: Confidence = "Proven"
    """Only a proven break is a harm."""


class Harm(_Part):
    """Something that `--yes` does not accept unless `--allow` names it."""

    harm: str
    object: PlannedObject
    message: str


class PlannedHook(_Part):
    """An object that is created and waited for, before or after the deletion."""

    event: str
    """Such as pre-delete or post-delete."""
    object: PlannedObject
    """Its UID is empty, as it does not exist yet. Its note says how it runs and is cleaned up."""
    after_layer: int = 0
    """How many of the plan's layers are gone before it runs."""


class MissingPermission(_Part):
    user: str
    verbs: list[str]
    resource: str
    namespace: str = ""
    name: str = ""

    def __str__(self) -> str:
        named = f" {self.name}" if self.name else ""
        place = f" in {self.namespace}" if self.namespace else ""
        return f"{self.user} may not {', '.join(self.verbs)} {self.resource}{named}{place}"


class StepPlan(_Part):
    name: str
    action: str
    after: list[str]
    cluster: str = ""
    state: Literal["Planned", "Skipped", "Finished"] = "Planned"
    layers: list[list[PlannedObject]] = []
    """Each is gone before the next is touched."""
    kept: list[PlannedObject] = []
    hold: Hold | None = None
    notes: list[str] = []
    waits_until_gone: bool = False

    @property
    def deletes(self) -> bool:
        return self._action.deletes

    @property
    def verb(self) -> str:
        """What the step does to each of its objects. Empty if it is not one that has objects."""
        return self._action.verb

    @property
    def _action(self) -> "type[Action]":
        from controller.engine.actions import ACTIONS

        return ACTIONS[self.action]

    @property
    def objects(self) -> list[PlannedObject]:
        return [each for layer in self.layers for each in layer]


class PolicyPlan(_Part):
    name: str
    installed: bool
    """False for one that comes from a file."""
    guarded: bool
    """Whether the subject has its finalizer. Without that, no step would run."""
    mode: str = "Enforce"
    trigger: str = "OnDelete"
    service_account: str = ""
    pinned: bool = False
    """Whether the steps and inventories are those of a teardown that is under way."""
    steps: list[StepPlan] = []
    holds: list[Hold] = []
    missing_permissions: list[MissingPermission] = []
    notes: list[str] = []
    expires_at: str = ""
    """The subject's deadline under this policy's `expire`, if it has one."""


class Plan(_Part):
    subject: PlannedObject
    under_way: bool
    policies: list[PolicyPlan] = []
    holds: list[Hold] = []
    """Those that belong to no policy."""
    goes_along: list[PlannedObject] = []
    """What Kubernetes itself deletes as a result."""
    warnings: list[str] = []
    """Ways in which the deletion would do more, or less, than the policies say."""
    notes: list[str] = []
    layers: list[list[PlannedObject]] = []
    """What the command itself deletes. Each layer is gone before the next is touched."""
    breaks: list[Break] = []
    harms: list[Harm] = []
    kept: list[PlannedObject] = []

    @property
    def all_holds(self) -> list[Hold]:
        of_steps = [s.hold for p in self._enforced for s in p.steps if s.hold]
        return [*(hold for each in self.policies for hold in each.holds), *of_steps, *self.holds]

    @property
    def deleted(self) -> list[PlannedObject]:
        """What the steps themselves delete, each object once."""
        steps = (s for p in self._enforced for s in p.steps if s.deletes)
        return list({(o.cluster, o.uid): o for s in steps for o in s.objects}.values())

    @property
    def _enforced(self) -> list[PolicyPlan]:
        return [each for each in self.policies if each.mode != "Audit"]


class SetPlan(_Part):
    """The plan for any target other than one named object."""

    target: str
    plans: list[Plan] = []
    """One for each member of the target, and for each other object that a policy governs."""
    layers: list[list[PlannedObject]] = []
    """What the command itself deletes. Each layer is gone before the next is touched."""
    breaks: list[Break] = []
    harms: list[Harm] = []
    kept: list[PlannedObject] = []
    hooks: list[PlannedHook] = []
    holds: list[Hold] = []
    goes_along: list[PlannedObject] = []
    warnings: list[str] = []
    notes: list[str] = []


class DeleteReport(_Part):
    """What `delete -o json` prints. The note of an object that is kept or left says why."""

    deleted: list[PlannedObject] = []
    kept: list[PlannedObject] = []
    left: list[PlannedObject] = []
