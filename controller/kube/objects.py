"""Typed values for kinds and objects, small enough to cache by the hundred thousand."""

from collections import Counter
from collections.abc import Hashable, Iterable, Mapping
from functools import cached_property
from types import MappingProxyType
from typing import Any, NamedTuple, Protocol

import msgspec

Json = dict[str, Any]
Key = tuple[str, str]
"""Namespace and name. The namespace is empty at cluster scope."""

_NOTHING: Mapping[str, str] = MappingProxyType({})

AMBIGUOUS_KINDS: set[str] = set()
"""The names that two kinds of one cluster have, as far as this process has seen. Every message
that names an object needs them, so they are kept here, and are not passed down to each."""


def note_served(kinds: Iterable["GroupKind"]) -> None:
    """Discovery calls this with all the kinds of a cluster."""
    counts = Counter(each.kind for each in kinds)
    AMBIGUOUS_KINDS.update(name for name, number in counts.items() if number > 1)


class GroupKind(NamedTuple):
    group: str
    kind: str

    @classmethod
    def of(cls, api_version: str, kind: str) -> "GroupKind":
        return cls(api_version.rpartition("/")[0], kind)

    @property
    def display_name(self) -> str:
        """Such as `Pod`, or `Gateway.networking.istio.io` if another kind has that name too."""
        return str(self) if self.kind in AMBIGUOUS_KINDS else self.kind

    def __str__(self) -> str:
        return f"{self.kind}.{self.group}" if self.group else self.kind


ADMISSION_GROUP = "admissionregistration.k8s.io"
RBAC_GROUP = "rbac.authorization.k8s.io"

NAMESPACE = GroupKind("", "Namespace")
POD = GroupKind("", "Pod")
SECRET = GroupKind("", "Secret")
CLAIM = GroupKind("", "PersistentVolumeClaim")
VOLUME = GroupKind("", "PersistentVolume")
CONFIG_MAP = GroupKind("", "ConfigMap")
ENDPOINTS = GroupKind("", "Endpoints")
NODE = GroupKind("", "Node")
SERVICE = GroupKind("", "Service")
SERVICE_ACCOUNT = GroupKind("", "ServiceAccount")
REPLICATION_CONTROLLER = GroupKind("", "ReplicationController")
DAEMON_SET = GroupKind("apps", "DaemonSet")
DEPLOYMENT = GroupKind("apps", "Deployment")
REPLICA_SET = GroupKind("apps", "ReplicaSet")
STATEFUL_SET = GroupKind("apps", "StatefulSet")
CONTROLLER_REVISION = GroupKind("apps", "ControllerRevision")
JOB = GroupKind("batch", "Job")
CRON_JOB = GroupKind("batch", "CronJob")
CRD = GroupKind("apiextensions.k8s.io", "CustomResourceDefinition")
API_SERVICE = GroupKind("apiregistration.k8s.io", "APIService")
SIGNING_REQUEST = GroupKind("certificates.k8s.io", "CertificateSigningRequest")
ENDPOINT_SLICE = GroupKind("discovery.k8s.io", "EndpointSlice")
INGRESS = GroupKind("networking.k8s.io", "Ingress")
IP_ADDRESS = GroupKind("networking.k8s.io", "IPAddress")
PRIORITY_CLASS = GroupKind("scheduling.k8s.io", "PriorityClass")
ROLE = GroupKind(RBAC_GROUP, "Role")
ROLE_BINDING = GroupKind(RBAC_GROUP, "RoleBinding")
CLUSTER_ROLE = GroupKind(RBAC_GROUP, "ClusterRole")
CLUSTER_ROLE_BINDING = GroupKind(RBAC_GROUP, "ClusterRoleBinding")
STORAGE_CLASS = GroupKind("storage.k8s.io", "StorageClass")
VOLUME_ATTACHMENT = GroupKind("storage.k8s.io", "VolumeAttachment")
VOLUME_SNAPSHOT = GroupKind("snapshot.storage.k8s.io", "VolumeSnapshot")


class ObjectRef(NamedTuple):
    """Names an object, whatever its version and whichever incarnation it is."""

    group: str
    kind: str
    namespace: str
    name: str

    @property
    def group_kind(self) -> GroupKind:
        return GroupKind(self.group, self.kind)

    @property
    def key(self) -> Key:
        return self.namespace, self.name

    def is_named_by(self, text: str) -> bool:
        """Whether `text` is its `str`, with or without the group."""
        return text in (self._with_kind(self.kind), self._with_kind(str(self.group_kind)))

    def __str__(self) -> str:
        return self._with_kind(self.group_kind.display_name)

    def _with_kind(self, kind: str) -> str:
        return f"{kind} {self.namespace}/{self.name}" if self.namespace else f"{kind} {self.name}"


class Resource(msgspec.Struct, frozen=True, cache_hash=True, dict=True):
    """One served version of a kind, as discovery describes it."""

    group: str
    version: str
    kind: str
    plural: str
    namespaced: bool
    verbs: frozenset[str] = frozenset()
    subresources: frozenset[str] = frozenset()
    singular: str = ""
    short_names: tuple[str, ...] = ()
    categories: tuple[str, ...] = ()
    other_versions: tuple[str, ...] = ()
    """In which the kind is served too."""

    @property
    def api_version(self) -> str:
        return f"{self.group}/{self.version}" if self.group else self.version

    @cached_property
    def group_kind(self) -> GroupKind:
        return GroupKind(self.group, self.kind)

    @property
    def watchable(self) -> bool:
        """True also for a resource that did not come from discovery, whose verbs are unknown."""
        return not self.verbs or "watch" in self.verbs

    @property
    def can_linger(self) -> bool:
        """Whether a deletion has to reckon with it. Events are many, and nothing waits for one."""
        is_event = self.kind == "Event" and self.group in ("", "events.k8s.io")
        return not is_event and (not self.verbs or {"list", "delete"} <= self.verbs)

    def ref(self, namespace: str, name: str) -> ObjectRef:
        return ObjectRef(self.group, self.kind, namespace, name)

    def __str__(self) -> str:
        """The name that kubectl and RBAC use, which is also the name of a kind's CRD."""
        return f"{self.plural}.{self.group}" if self.group else self.plural


class OwnerReference(msgspec.Struct, rename="camel", omit_defaults=True, frozen=True, gc=False):
    api_version: str = ""
    kind: str = ""
    name: str = ""
    uid: str = ""
    controller: bool | None = None
    block_owner_deletion: bool | None = None


class Meta(msgspec.Struct, rename="camel", omit_defaults=True, gc=False):
    """An object's metadata, without managedFields. Treat it as read-only: caches share it."""

    name: str = ""
    namespace: str = ""
    uid: str = ""
    resource_version: str = ""
    generation: int = 0
    generate_name: str = ""
    creation_timestamp: str | None = None
    deletion_timestamp: str | None = None
    deletion_grace_period_seconds: int | None = None
    raw_labels: dict[str, str] | None = msgspec.field(default=None, name="labels")
    raw_annotations: dict[str, str] | None = msgspec.field(default=None, name="annotations")
    finalizers: tuple[str, ...] = ()
    owner_references: tuple[OwnerReference, ...] = ()
    extracts: dict[Any, Any] | None = None
    """What each `Extractor` kept of the rest of the object. Never sent by the server."""

    @property
    def key(self) -> Key:
        return self.namespace, self.name

    @property
    def labels(self) -> Mapping[str, str]:
        return self.raw_labels or _NOTHING

    @property
    def annotations(self) -> Mapping[str, str]:
        return self.raw_annotations or _NOTHING

    @property
    def terminating(self) -> bool:
        return self.deletion_timestamp is not None

    def extract(self, extractor: "Extractor | None") -> Any:
        return self.extracts.get(extractor) if self.extracts else None

    def to_json(self) -> Json:
        """The metadata as the server spells it."""
        plain = msgspec.structs.replace(self, extracts=None) if self.extracts else self
        metadata: Json = msgspec.to_builtins(plain)
        for name in ("finalizers", "ownerReferences"):
            if name in metadata:
                metadata[name] = list(metadata[name])
        return metadata


class Extractor(Hashable, Protocol):
    """Reduces a whole object to the part that is worth caching. Equal ones share the work."""

    def __call__(self, document: Json, meta: Meta, /) -> Any: ...


def is_path_segment(text: str) -> bool:
    """The least that the server asks of any object's name."""
    return text not in ("", ".", "..") and "/" not in text and "%" not in text


def is_later_version(version: str, other: str) -> bool:
    """Compares two resourceVersions as etcd's revisions. False if either is something else."""
    return version.isdecimal() and other.isdecimal() and int(version) > int(other)
