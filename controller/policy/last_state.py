"""What is kept of a subject that went before it was guarded, so that its steps can still run."""

import msgspec

from controller.api.record import LastState
from controller.kube import clock
from controller.kube.decoding import meta_of
from controller.kube.objects import Json, Meta, Resource, is_later_version
from controller.policy.expressions.fields import Fields, Projection, projection, visible
from controller.policy.policy import Policy

_METADATA = (
    *("name", "namespace", "generateName", "uid", "resourceVersion", "generation"),
    *("creationTimestamp", "deletionTimestamp", "deletionGracePeriodSeconds"),
    *("labels", "finalizers", "ownerReferences"),
)
_ALWAYS_KEPT: Fields = frozenset(
    {("apiVersion",), ("kind",), *(("metadata", m) for m in _METADATA)}
)
# A record also holds the steps and the pinned inventories, and etcd refuses one above 1.5 MiB.
_MAX_STORED_BYTES = 128 << 10


def fields_read(policy: Policy) -> Fields:
    """What the policy reads of a subject, including the inventories that the subject holds."""
    lists = (each for step in policy.steps for each in step.inventories if not each.source)
    return policy.subject_fields.union(*(each.source_fields for each in lists))


def needs_whole_object(policy: Policy) -> bool:
    return projection([fields_read(policy)]) is not None


def capture(policy: Policy, resource: Resource, document: Json) -> LastState:
    return _narrowed(visible(resource, meta_of(document), document), fields_read(policy))


def for_record(state: LastState, *, is_secret: bool) -> LastState:
    """Leaves out whatever could be a Secret's value, or would not fit."""
    if is_secret:
        fields = frozenset(path for path in map(tuple, state.fields) if _is_public(path))
        state = _narrowed(state.object, fields)
    fits = len(msgspec.json.encode(state)) <= _MAX_STORED_BYTES
    return state if fits else _narrowed(state.object, frozenset())


def lacking(state: LastState, policy: Policy, only: Fields | None = None) -> list[str]:
    """The fields that the policy reads and the state has not kept. They must not pass for unset."""
    kept = set(_ALWAYS_KEPT)
    if state.object["apiVersion"] == policy.spec.subject.api_version:
        kept.update(map(tuple, state.fields))
    return sorted(
        ".".join(("subject", *path))
        for path in (fields_read(policy) if only is None else only)
        if not any(path[: len(each)] == each for each in kept)
    )


def as_held(state: LastState, deleted_at: str, policy: Policy | None, ours: list[str]) -> Meta:
    """The subject as the controller would have cached it, had these finalizers held it."""
    meta = meta_of(state.object)
    meta.deletion_timestamp, meta.deletion_grace_period_seconds = deleted_at, None
    meta.finalizers = tuple(dict.fromkeys((*meta.finalizers, *ours)))
    if policy and policy.body:
        meta.extracts = {policy.body: policy.body(state.object, meta)}
    return meta


def not_deleted_before(state: LastState) -> str:
    """By the server's clock. An object that is removed at once gets no deletionTimestamp."""
    meta = meta_of(state.object)
    return clock.stamp(clock.deletion_began(meta)) or meta.creation_timestamp or ""


def is_reinstalled(crd: Meta, subject: Meta) -> bool:
    """Whether the CRD is younger than the subject, and so not the one that served it."""
    if crd.creation_timestamp == subject.creation_timestamp:  # They are whole seconds.
        return is_later_version(crd.resource_version, subject.resource_version)
    return (crd.creation_timestamp or "") > (subject.creation_timestamp or "")


def _narrowed(document: Json, fields: Fields) -> LastState:
    kept = Projection(fields | _ALWAYS_KEPT).of(document)
    return LastState(kept, sorted(map(list, fields - _ALWAYS_KEPT)))


def _is_public(path: tuple[str, ...]) -> bool:
    """Annotations are kept only by name, since some tools copy the whole Secret into one."""
    is_named_annotation = path[:2] == ("metadata", "annotations") and len(path) > 2
    return is_named_annotation or path in (("type",), ("immutable",))
