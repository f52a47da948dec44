"""Teardown, the record of one subject under one policy. The CRD is generated from these types."""

from enum import StrEnum
from typing import Annotated, Any, Literal

from controller.api.schema import Report, doc
from controller.kube.errors import Cause
from controller.kube.objects import GroupKind, ObjectRef

LISTED_OBJECTS = 20
"""How many of a step's objects the record names."""


class Reason(StrEnum):
    IS_BEING_USED = "IsBeingUsed"
    WAITING_FOR_OBJECTS = "WaitingForObjects"
    WAITING_FOR_POLICIES = "WaitingForPolicies"
    FORBIDDEN = "Forbidden"
    UNREACHABLE = "Unreachable"
    REJECTED = "Rejected"
    UNKNOWN_KIND = "UnknownKind"
    INVALID_EXPRESSION = "InvalidExpression"
    INVALID_STEPS = "InvalidSteps"
    INVALID_ANNOTATION = "InvalidAnnotation"
    INVENTORY_MISSING = "InventoryMissing"
    DEPENDENCY_CYCLE = "DependencyCycle"
    JOB_FAILED = "JobFailed"
    SNAPSHOT_FAILED = "SnapshotFailed"
    HTTP_FAILED = "HTTPFailed"
    TIMED_OUT = "TimedOut"
    LIMIT_EXCEEDED = "LimitExceeded"
    DEFINITION_DELETED = "DefinitionDeleted"
    DELAYED = "Delayed"
    TOO_MANY_DELETIONS = "TooManyDeletions"
    NAMESPACE_DELETED = "NamespaceDeleted"
    ORPHANED = "Orphaned"
    NEVER_GUARDED = "NeverGuarded"
    CONTENDED = "Contended"
    PAUSED = "Paused"
    INTERNAL_ERROR = "InternalError"
    COMPLETED = "Completed"
    AUDITED = "Audited"
    CALLED_OFF = "CalledOff"
    ABANDONED = "Abandoned"


StepState = Literal["Pending", "Running", "Blocked", "Done", "Skipped", "TimedOut", "Audited"]
Phase = Literal["Running", "Blocked", "Done"]


class SubjectRef(Report, frozen=True):
    api_version: Annotated[str, doc("The subject's group and version.")]
    kind: Annotated[str, doc("The subject's kind.")]
    name: Annotated[str, doc("The subject's name.")]
    uid: Annotated[str, doc("The subject's UID.")]
    namespace: Annotated[str, doc("The subject's namespace, if it has one.")] = ""
    deleted_at: Annotated[str, doc("If it was never guarded: when it was seen to go.")] = ""

    @property
    def ref(self) -> ObjectRef:
        return ObjectRef(*GroupKind.of(self.api_version, self.kind), self.namespace, self.name)


class LastState(Report, frozen=True):
    object: Annotated[dict[str, Any], doc("Its metadata and `fields`, but no Secret's value.")]
    fields: Annotated[list[list[str]], doc("The paths that were kept, if they were set.")] = []


class ListedObject(Report, frozen=True):
    api_version: Annotated[str, doc("The object's group and version.")]
    kind: Annotated[str, doc("The object's kind.")]
    name: Annotated[str, doc("The object's name.")]
    namespace: Annotated[str, doc("The object's namespace, if it has one.")] = ""
    note: Annotated[str, doc("What holds it, or why it is kept.")] = ""

    @property
    def ref(self) -> ObjectRef:
        return ObjectRef(*GroupKind.of(self.api_version, self.kind), self.namespace, self.name)

    def __str__(self) -> str:
        return str(self.ref)


class StepStatus(Report, frozen=True):
    name: Annotated[str, doc("The step's name.")]
    state: Annotated[StepState, doc("How far the step is.")]
    remaining: Annotated[int, doc("How many objects it still waits for, or left behind.")]
    reason: Annotated[str, doc("Why it is not finished, in one word.")] = ""
    message: Annotated[str, doc("The same in a sentence.")] = ""
    objects: Annotated[list[ListedObject], doc("The first 20 that remain.")] = []
    kept: Annotated[int, doc("How many objects it spared.")] = 0
    kept_objects: Annotated[list[ListedObject], doc("The first 20 that it spared.")] = []
    started_at: Annotated[str, doc("When the step began, plus any time spent on hold.")] = ""
    cause: Annotated[Cause | None, doc("The webhook, APIService or the like behind that.")] = None
    digest: Annotated[str, doc("A digest of the step and its cluster, as they were run.")] = ""
    action_digest: Annotated[str, doc("A digest of only its action and its cluster.")] = ""
    touched: Annotated[bool, doc("Whether it has, or may have, changed any object.")] = False


class KubeconfigRef(Report, frozen=True):
    namespace: Annotated[str, doc("The Secret's namespace.")]
    name: Annotated[str, doc("The Secret's name.")]
    key: Annotated[str, doc("The key that holds the kubeconfig.")]
    user: Annotated[str, doc("Whom to read the Secret as, if not the controller.")] = ""


class FreezeRef(Report, frozen=True):
    name: Annotated[str, doc("The name of the admission policy and its binding.")]
    guest: Annotated[KubeconfigRef | None, doc("The other cluster that it is in, if any.")] = None
    step: Annotated[str, doc("The step that made it.")] = ""
    superseded: Annotated[bool, doc("Whether that step has since been changed or removed.")] = False


class JobRef(Report, frozen=True):
    namespace: Annotated[str, doc("The Job's namespace.")]
    name: Annotated[str, doc("The Job's name.")]
    step: Annotated[str, doc("The step that made it.")]
    guest: Annotated[KubeconfigRef | None, doc("The other cluster that it is in, if any.")] = None
    superseded: Annotated[bool, doc("Whether that step has since been changed or removed.")] = False


class SnapshotRef(Report, frozen=True):
    namespace: Annotated[str, doc("The namespace of its Secrets.")]
    ttl: Annotated[str, doc("How long it is kept after the teardown has ended.")]


class RecordSpec(Report, frozen=True):
    policy: Annotated[str, doc("The policy's name.")]
    subject: Annotated[SubjectRef, doc("The object being torn down.")]
    policy_generation: Annotated[int, doc("The generation that the steps come from.")] = 0
    steps: Annotated[list[dict[str, Any]], doc("The steps that the teardown follows now.")] = []
    inventories: Annotated[
        dict[str, str],
        doc("Pinned inventories, by a digest of their definition: base64 of XZ-compressed JSON."),
    ] = {}
    snapshot: Annotated[SnapshotRef | None, doc("The snapshot that this record owns.")] = None
    last_state: Annotated[
        LastState | None, doc("What the steps read of a subject that was never guarded.")
    ] = None


class RecordStatus(Report, frozen=True):
    phase: Annotated[Phase, doc("Running, Blocked (on something that may need you) or Done.")]
    reason: Annotated[str, doc("What it waits for, or how it ended, in one word.")]
    message: Annotated[str, doc("The same in a sentence.")] = ""
    steps: Annotated[list[StepStatus], doc("The progress of each step.")] = []
    referrers: Annotated[list[ListedObject], doc("The first 20 objects that use the subject.")] = []
    freezes: Annotated[list[FreezeRef], doc("Freezes that have yet to be lifted.")] = []
    started_at: Annotated[str, doc("When work began, plus any time spent on hold.")] = ""
    suspended_at: Annotated[str, doc("When the clocks stopped, if they are stopped.")] = ""
    finished_at: Annotated[str, doc("When it ended. The record expires some time after.")] = ""
    receipts: Annotated[
        dict[str, str], doc("What a step must remember of its freeze or Job, by step.")
    ] = {}
    jobs: Annotated[list[JobRef], doc("Jobs that may still be running.")] = []
    cause: Annotated[Cause | None, doc("The webhook, policy or the like behind `reason`.")] = None
    held_since: Annotated[str, doc("When the policy's `delay` began to count.")] = ""
    awaits_approval: Annotated[
        list[str], doc("The reasons that must be approved before the first step starts.")
    ] = []


class Record(Report, frozen=True):
    spec: RecordSpec
    status: RecordStatus

    @property
    def has_progress(self) -> bool:
        """A teardown that was called off or abandoned starts again from nothing."""
        return self.status.reason not in (Reason.CALLED_OFF, Reason.ABANDONED)
