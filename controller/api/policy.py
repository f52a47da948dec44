"""TeardownPolicy as users write it. The CRD is generated from these types."""

from collections.abc import Iterable, Mapping
from typing import Annotated, Any, Literal, cast

import msgspec

from controller.api.schema import ApiVersion, Duration, Kind, Model, Name, Report, Text, Value, doc

DEFAULT_OBJECT_LIMIT = 10_000
MAX_STEPS = 64
MAX_SELECTIONS = 64
MAX_SPEC_BYTES = 128 << 10
"""A record pins the steps beside an inventory, and both must fit in one object."""


class LabelRequirement(Model):
    key: Annotated[Text, doc("The label's key.")]
    operator: Annotated[
        Literal["In", "NotIn", "Exists", "DoesNotExist"], doc("How the key relates to `values`.")
    ]
    values: Annotated[
        list[Value], doc("Values, for In and NotIn.", may_be_null=True, max_length=64)
    ] = []


class LabelSelector(Model):
    match_labels: Annotated[
        dict[str, Value], doc("Labels that must all be present.", max_length=32)
    ] = {}
    match_expressions: Annotated[
        list[LabelRequirement], doc("Requirements that must all hold.", max_length=32)
    ] = []


class InventorySource(Model):
    api_version: Annotated[ApiVersion, doc("The group and version of the object.")]
    kind: Annotated[Kind, doc("The kind of the object.")]
    name: Annotated[Text | None, doc("A template. Default: the subject's name.")] = None
    namespace: Annotated[Text | None, doc("A template. Default: the subject's.")] = None
    optional: Annotated[
        bool, doc("Whether a missing object is an empty inventory.", may_be_null=True)
    ] = False


class Inventory(Model):
    entries: Annotated[
        Text,
        doc("CEL on `object`, yielding a list of {group or apiVersion, kind, namespace, name}."),
    ]
    source: Annotated[
        InventorySource | None,
        doc("The object in the home cluster that holds the list. Default: the subject."),
    ] = msgspec.field(default=None, name="from")
    entry: Annotated[
        Text | None, doc("CEL that converts each `item` of the list into an entry.")
    ] = None


class Selection(Model):
    api_version: Annotated[
        ApiVersion | None, doc("The objects' group and version.", may_be_null=True)
    ] = None
    kind: Annotated[Kind | None, doc("The objects' kind.", may_be_null=True)] = None
    kinds: Annotated[
        Literal["All", "Custom"] | None,
        doc("For `delete`, instead of a kind: All kinds in one namespace, or the Custom ones."),
    ] = None
    namespace: Annotated[
        Text | None, doc("A template. Default: the subject's own; for a Namespace, itself.")
    ] = None
    all_namespaces: Annotated[bool, doc("Look in every namespace.", may_be_null=True)] = False
    name: Annotated[Text | None, doc("Select the object of this name; a template.")] = None
    label_selector: Annotated[
        LabelSelector | None, doc("Select by labels. Keys and values are templates.")
    ] = None
    where: Annotated[Text | None, doc("CEL that must be true of each `object`.")] = None
    all: Annotated[bool, doc("Says that every object of the kind is meant.", may_be_null=True)] = (
        False
    )
    inventory: Annotated[
        Inventory | None,
        doc("Select the objects that a list names, instead of a kind.", may_be_null=True),
    ] = None


_KIND_OR_INVENTORY = (
    "has(self.inventory) || has(self.kinds) ? !has(self.kind) && !has(self.apiVersion)"
    " : has(self.kind) && has(self.apiVersion)",
    "give apiVersion and kind, or else inventory",
)
NARROWS_NOTHING = "this selection narrows nothing: give name, labelSelector or where, or all: true"
_NARROWS = (
    "has(self.inventory) || has(self.name) || has(self.where) || has(self.all) && self.all"
    " || has(self.labelSelector) && ("
    "has(self.labelSelector.matchLabels) && size(self.labelSelector.matchLabels) > 0"
    " || has(self.labelSelector.matchExpressions)"
    " && size(self.labelSelector.matchExpressions) > 0)",
    NARROWS_NOTHING,
)
_ONE_SCOPE = (
    "!(has(self.__namespace__) && has(self.allNamespaces) && self.allNamespaces)",
    "give namespace or allNamespaces, not both",
)
NarrowSelection = Annotated[
    Selection, doc("A set of objects.", _KIND_OR_INVENTORY, _NARROWS, _ONE_SCOPE)
]
AnySelection = Annotated[Selection, doc("A kind, and where.", _KIND_OR_INVENTORY, _ONE_SCOPE)]
"""A selection that need not narrow its kind."""
Objects = Annotated[
    list[NarrowSelection],
    doc("The objects that the step acts on.", min_length=1, max_length=MAX_SELECTIONS),
]


class StepSpec(Model):
    """What every step has. `with_actions` adds one field for each action."""

    name: Annotated[Name, doc("Unique within the policy.")]
    when: Annotated[Text | None, doc("CEL on `subject`. False skips the step.")] = None
    after: Annotated[
        Annotated[list[Name], msgspec.Meta(max_length=MAX_STEPS)] | None,
        doc("The steps that must finish first. Default: the one above. [] for none."),
    ] = None
    cluster: Annotated[Name | None, doc("A key of `clusters`. Default: the home cluster.")] = None
    timeout: Annotated[
        Duration | None, doc("How long the step may take, such as 10m.", may_be_null=True)
    ] = None
    on_timeout: Annotated[
        Literal["Hold", "Continue"],
        doc("Hold (default) keeps waiting; Continue moves on.", may_be_null=True),
    ] = "Hold"


class Subject(Model):
    api_version: Annotated[ApiVersion, doc("The subjects' group and version.")]
    kind: Annotated[Kind, doc("The subjects' kind.")]
    label_selector: Annotated[LabelSelector | None, doc("Govern only these.")] = None
    when: Annotated[Text | None, doc("CEL that must be true of `subject`.")] = None


class ReferrerSpec(Model):
    api_version: Annotated[ApiVersion, doc("The referrers' group and version.")]
    kind: Annotated[Kind, doc("The referrers' kind.")]
    references: Annotated[
        Text | None,
        doc(
            "CEL on `object`, yielding `name` or `namespace/name`, or a list of them. For a "
            "built-in kind it may be left out, and every field that Kubernetes defines counts."
        ),
    ] = None


class SecretKey(Model):
    name: Annotated[Text, doc("The Secret's name; a template.")]
    namespace: Annotated[Text | None, doc("A template. Default: the subject's own.")] = None
    key: Annotated[Text, doc("The key that holds it; a template. Default: kubeconfig.")] = (
        "kubeconfig"
    )


class GuestSpec(Model):
    kubeconfig_secret: Annotated[SecretKey, doc("A kubeconfig with inline credentials.")]


class ServiceAccount(Model):
    name: Annotated[Text, doc("The account's name; a template.")]
    namespace: Annotated[Text | None, doc("A template. Default: the subject's own.")] = None


class SubjectLimit(Model):
    count: Annotated[int, doc("The most deletions that may be asked for.", ge=0, le=10_000)]
    per: Annotated[Duration, doc("Within this time, such as 10m.")]


class Limits(Model):
    objects: Annotated[
        int, doc("A step that selects more holds before it touches any. Default 10000.", ge=0)
    ] = DEFAULT_OBJECT_LIMIT
    subjects: Annotated[
        SubjectLimit | None,
        doc("A circuit breaker: past it, teardowns that have not started hold until approved."),
    ] = None


class SnapshotSpec(Model):
    ttl: Annotated[Duration, doc("How long it is kept after the teardown. Default 168h.")] = "168h"
    only_selected: Annotated[
        bool,
        doc("Do not save what goes along. The policy then needs no right to read every kind."),
    ] = False


class Expire(Model):
    after: Annotated[
        Text, doc("How long after its creation: a duration such as 24h, or a template for one.")
    ]
    notice: Annotated[
        Duration, doc("How long before the deletion an Event warns of it. Default 1h.")
    ] = "1h"


class PolicySpec(Model):
    subject: Annotated[Subject, doc("Whose deletion this policy governs.")]
    in_use_by: Annotated[
        list[ReferrerSpec],
        doc("No step starts while one of these refers to the subject.", max_length=32),
    ] = []
    while_in_use: Annotated[
        Literal["Hold", "Deny"], doc("Hold (default) accepts a DELETE and waits; Deny refuses it.")
    ] = "Hold"
    trigger: Annotated[
        Literal["OnDelete", "BeforeDelete"],
        doc(
            "OnDelete (default), or BeforeDelete: a plain DELETE is refused, and the annotation "
            "teardown.dev/requested runs the steps and then deletes the subject."
        ),
    ] = "OnDelete"
    guard_at: Annotated[
        Literal["Controller", "Admission"],
        doc(
            "Controller (default), or Admission: where the server has MutatingAdmissionPolicy, it "
            "adds the finalizer as the object is created."
        ),
    ] = "Controller"
    expire: Annotated[
        Expire | None, doc("Delete each subject when it reaches an age.", may_be_null=True)
    ] = None
    on_orphan: Annotated[
        Literal["Run", "Deny"] | None,
        doc("Deny (default, with steps) refuses `--cascade=orphan`; Run runs the steps even so."),
    ] = None
    steps: list[StepSpec] = []
    delay: Annotated[
        Duration | None, doc("No step starts until the subject has been held this long.")
    ] = None
    on_namespace_deleted: Annotated[
        Literal["Run", "Hold"],
        doc("Run (default), or Hold: a subject that goes with its Namespace awaits approval."),
    ] = "Run"
    timeout: Annotated[
        Duration | None, doc("How long the whole teardown may take.", may_be_null=True)
    ] = None
    on_timeout: Annotated[
        Literal["Hold", "Release"],
        doc(
            "Hold (default) keeps working; Release lets go and records what is left.",
            may_be_null=True,
        ),
    ] = "Hold"
    clusters: Annotated[
        dict[str, GuestSpec],
        doc("Other clusters, for a step's `cluster`.", may_be_null=True, max_length=16),
    ] = {}
    service_account: Annotated[
        ServiceAccount | None, doc("Steps in the home cluster read and write as this account.")
    ] = None
    mode: Annotated[
        Literal["Enforce", "Audit"],
        doc("Enforce (default), or Audit: record what would be done, and release."),
    ] = "Enforce"
    paused: Annotated[bool, doc("Hold every subject and do nothing.")] = False
    limits: Annotated[Limits, doc("Bounds on how much may be deleted.")] = msgspec.field(
        default_factory=Limits
    )
    snapshot: Annotated[
        SnapshotSpec | None,
        doc("Save the subject, what steps delete and what goes along, for `teardown restore`."),
    ] = None
    status_condition: Annotated[
        Annotated[
            str,
            msgspec.Meta(pattern=r"^[A-Za-z0-9]([-A-Za-z0-9_./]*[A-Za-z0-9])?$", max_length=316),
        ]
        | None,
        doc(
            "A condition type to keep on the subject's own status while it is held.",
            may_be_null=True,
        ),
    ] = None


def one_action(names: Iterable[str]) -> str:
    return f"a step needs exactly one of {', '.join(names)}"


def with_actions(actions: Mapping[str, Any]) -> type[PolicySpec]:
    """The whole type of a policy's spec, given the type of each action by its field's name."""
    only_one = " + ".join(f"(has(self.{name}) ? 1 : 0)" for name in actions) + " == 1"
    fields = [(name, schema, None) for name, schema in actions.items()]
    step: Any = msgspec.defstruct("Step", fields, bases=(StepSpec,))
    steps = Annotated[
        list[
            Annotated[
                step,
                doc("One action, and its place in the order.", (only_one, one_action(actions))),
            ]
        ],
        doc(
            "What to do, each step after the one above it unless it says otherwise.",
            ("self.all(a, self.exists_one(b, b.name == a.name))", "two steps have the same name"),
            may_be_null=True,
            max_length=MAX_STEPS,
        ),
    ]
    spec: Any = msgspec.defstruct("PolicySpec", [("steps", steps, [])], bases=(PolicySpec,))
    return cast(type[PolicySpec], spec)


class Condition(Report, frozen=True):
    type: Annotated[str, doc("What the condition is about.")]
    status: Annotated[Literal["True", "False", "Unknown"], doc("Whether it holds.")]
    reason: Annotated[str, doc("The cause, in one word.")]
    message: Annotated[str, doc("The cause, in a sentence.")] = ""
    last_transition_time: Annotated[str, doc("When `status` last changed.")] = ""
    observed_generation: Annotated[int, doc("The generation that this describes.")] = 0


class SubjectCounts(Report, frozen=True):
    guarded: Annotated[int, doc("Subjects that have the finalizer and are not being deleted.")]
    held: Annotated[int, doc("Subjects whose deletion is waiting for this policy.")]
    unguarded: Annotated[int, doc("Objects that could not be judged or given the finalizer.")]


class ClaimedKind(Report, frozen=True):
    api_version: Annotated[str, doc("The kind's group and version.")]
    kind: Annotated[str, doc("The kind.")]


class Trip(Report, frozen=True):
    since: Annotated[str, doc("When the circuit breaker tripped.")]
    namespace: Annotated[str, doc("The one namespace that it holds. Default: all of them.")] = ""


class BreakerStatus(Report, frozen=True):
    tripped: Annotated[list[Trip], doc("Where teardowns hold until they are approved.")] = []
    recent: Annotated[list[str], doc("Recent deletions: Unix time/end of the UID/namespace.")] = []


class PolicyStatus(Report, frozen=True):
    observed_generation: Annotated[int, doc("The generation that this describes.")] = 0
    conditions: Annotated[list[Condition], doc("Ready: whether the policy is in force.")] = []
    subjects: Annotated[SubjectCounts | None, doc("How many subjects it has.")] = None
    kinds: Annotated[
        list[ClaimedKind], doc("The kinds whose objects may carry this policy's finalizer.")
    ] = []
    breaker: Annotated[BreakerStatus | None, doc("The state of `limits.subjects`.")] = None
    guarded_at: Annotated[
        str, doc("Admission or Controller: who adds the finalizer. The Ready message says why.")
    ] = ""
