"""The CustomResourceDefinitions, generated from the API types so that they cannot drift."""

from controller.api import names
from controller.api.openapi import schema_of, strict_root
from controller.api.policy import PolicySpec, PolicyStatus
from controller.api.record import RecordSpec, RecordStatus
from controller.api.schema import RULES
from controller.api.tracker import TrackerSpec, TrackerStatus
from controller.kube.objects import Json, Resource

_READY = '.status.conditions[?(@.type=="Ready")]'
_AGE = {"name": "Age", "type": "date", "jsonPath": ".metadata.creationTimestamp"}
# The controller runs a policy's steps for whatever `lastState` describes. An approval needs the
# right to patch records, which must not be enough to describe somebody else's object.
_LAST_STATE_IS_IMMUTABLE = {
    "rule": (
        "!has(self.lastState) || (has(oldSelf.lastState) && self.lastState == oldSelf.lastState"
        " && self.policy == oldSelf.policy && self.subject.kind == oldSelf.subject.kind"
        " && self.subject.name == oldSelf.subject.name && self.subject.uid == oldSelf.subject.uid"
        " && self.subject.deletedAt == oldSelf.subject.deletedAt)"
    ),
    "message": "the policy, subject and lastState of a never-guarded subject cannot be changed",
}


def definitions(policy_spec: type[PolicySpec]) -> list[Json]:
    """`policy_spec` is the type of a policy's spec with its actions filled in."""
    return [_policies(policy_spec), _records(), _trackers()]


def _policies(spec: type[PolicySpec]) -> Json:
    root = _root(
        "What must happen, and in what order, when an object is deleted.", spec, PolicyStatus
    )
    root["properties"]["metadata"] = {
        "type": "object",
        # The name becomes the second half of a finalizer and of a label's key.
        "properties": {"name": {"type": "string", "maxLength": 63}},
    }
    columns = [
        _column("Subject", ".spec.subject.kind"),
        _column("Ready", f"{_READY}.status"),
        _column("Reason", f"{_READY}.reason"),
        _column("Guarded", ".status.subjects.guarded", "integer"),
        _column("Held", ".status.subjects.held", "integer"),
        _AGE,
        _column("Message", f"{_READY}.message") | {"priority": 1},
    ]
    root = strict_root(root)
    return _definition(names.POLICIES, "tdp", root, columns, subresources={"status": {}})


def _records() -> Json:
    """A record has no status subresource, so that one write stores its spec and its progress."""
    root = _root(
        "The progress of one object's teardown under one policy. The controller writes it.",
        RecordSpec,
        RecordStatus,
    )
    root["properties"]["spec"][RULES] = [_LAST_STATE_IS_IMMUTABLE]
    columns = [
        _column("Kind", ".spec.subject.kind"),
        _column("Namespace", ".spec.subject.namespace"),
        _column("Subject", ".spec.subject.name"),
        _column("Phase", ".status.phase"),
        _column("Reason", ".status.reason"),
        _AGE,
        _column("Message", ".status.message") | {"priority": 1},
    ]
    return _definition(names.RECORDS, "td", root, columns)


def _trackers() -> Json:
    root = _root(
        "An owner for objects in any namespace, and an undo log for changes to shared objects.",
        TrackerSpec,
        TrackerStatus,
    )
    del root["required"]  # With no spec, it owns what an installer gives it.
    columns = [
        _column("Ready", f"{_READY}.status"),
        _column("Reason", f"{_READY}.reason"),
        _column("Owned", ".status.owned", "integer"),
        _AGE,
        _column("Message", f"{_READY}.message") | {"priority": 1},
    ]
    root = strict_root(root)
    return _definition(names.TRACKERS, "rt", root, columns, subresources={"status": {}})


def _column(name: str, path: str, of_type: str = "string") -> Json:
    return {"name": name, "type": of_type, "jsonPath": path}


def _root(description: str, spec: type, status: type) -> Json:
    return {
        "type": "object",
        "description": description,
        "required": ["spec"],
        "properties": {
            "spec": schema_of(spec) | {"description": "What is asked for."},
            "status": schema_of(status) | {"description": "What the controller has observed."},
        },
    }


def _definition(
    resource: Resource, short_name: str, root: Json, columns: list[Json], **version: Json
) -> Json:
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": str(resource), "labels": {"app.kubernetes.io/name": "kube-teardown"}},
        "spec": {
            "group": resource.group,
            "scope": "Cluster",
            "names": {
                "kind": resource.kind,
                "plural": resource.plural,
                "singular": resource.kind.lower(),
                "shortNames": [short_name],
            },
            "versions": [
                {
                    "name": resource.version,
                    "served": True,
                    "storage": True,
                    **version,
                    "additionalPrinterColumns": [dict(column) for column in columns],
                    "schema": {"openAPIV3Schema": root},
                }
            ],
        },
    }
