"""What Kubernetes' own kinds refer to by name: a Pod to its Secrets, a claim to its class.

Label selectors, annotations that add-ons read, and ownerReferences are not references in this
sense. Reading an object takes time in proportion to its size, and never raises: a field that is
missing or has the wrong type refers to nothing.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any, NamedTuple

from controller.graph.kinds import DEFAULT_ACCOUNT, is_builtin
from controller.kube.objects import (
    ADMISSION_GROUP,
    API_SERVICE,
    CLAIM,
    CLUSTER_ROLE,
    CLUSTER_ROLE_BINDING,
    CONFIG_MAP,
    CRD,
    CRON_JOB,
    DAEMON_SET,
    DEPLOYMENT,
    ENDPOINTS,
    INGRESS,
    JOB,
    NODE,
    POD,
    PRIORITY_CLASS,
    REPLICA_SET,
    REPLICATION_CONTROLLER,
    ROLE,
    ROLE_BINDING,
    SECRET,
    SERVICE,
    SERVICE_ACCOUNT,
    STATEFUL_SET,
    STORAGE_CLASS,
    VOLUME,
    VOLUME_ATTACHMENT,
    VOLUME_SNAPSHOT,
    GroupKind,
    Json,
    ObjectRef,
    is_path_segment,
)

MAX_STATEFUL_SET_CLAIMS = 1_000
"""`replicas` may be two billion. Claims past this many are known only from their Pods."""


_ATTRIBUTES_CLASS = GroupKind("storage.k8s.io", "VolumeAttributesClass")
_CSI_DRIVER = GroupKind("storage.k8s.io", "CSIDriver")
_RUNTIME_CLASS = GroupKind("node.k8s.io", "RuntimeClass")
_INGRESS_CLASS = GroupKind("networking.k8s.io", "IngressClass")
_DEVICE_CLASS = GroupKind("resource.k8s.io", "DeviceClass")
_RESOURCE_CLAIM = GroupKind("resource.k8s.io", "ResourceClaim")
_RESOURCE_CLAIM_TEMPLATE = GroupKind("resource.k8s.io", "ResourceClaimTemplate")
_TRUST_BUNDLE = GroupKind("certificates.k8s.io", "ClusterTrustBundle")
_PRIORITY_LEVEL = GroupKind("flowcontrol.apiserver.k8s.io", "PriorityLevelConfiguration")
_VALIDATING_POLICY = GroupKind(ADMISSION_GROUP, "ValidatingAdmissionPolicy")
_MUTATING_POLICY = GroupKind(ADMISSION_GROUP, "MutatingAdmissionPolicy")
_GMSA_SPEC = GroupKind("windows.k8s.io", "GMSACredentialSpec")

_CLUSTER_SCOPED = frozenset(
    {
        *(NODE, VOLUME, CLUSTER_ROLE, STORAGE_CLASS, _ATTRIBUTES_CLASS, _CSI_DRIVER),
        *(PRIORITY_CLASS, _RUNTIME_CLASS, _INGRESS_CLASS, _DEVICE_CLASS, _TRUST_BUNDLE),
        *(_PRIORITY_LEVEL, _VALIDATING_POLICY, _MUTATING_POLICY, _GMSA_SPEC),
    }
)


class Reference(NamedTuple):
    target: ObjectRef
    """The object that is named. It need not exist."""
    how: str
    """What the referrer uses it as, such as "volume" or "image pull secret"."""
    optional: bool
    """The referrer works without it: the field says `optional: true`, or Kubernetes makes the
    object again or does not need it."""


def references_in(
    kind: GroupKind, document: Json, *, to: GroupKind | None = None
) -> list[Reference]:
    """What an object of `kind` refers to, without repeats. `to` keeps one kind of target.

    A name that no object can have, such as one with a slash, is left out.
    """
    found = (
        Reference(target, field.how, field.optional or holder.get("optional") is True)
        for field in _TABLE.get(kind, ())
        if to is None or field.can_name(to)
        for holder in _maps_at(document, field.path)
        for target in field.targets(holder, document)
        if is_path_segment(target.name) and to in (None, target.group_kind)
    )
    return list(dict.fromkeys(found))


def referrer_kinds(target: GroupKind | None = None) -> list[GroupKind]:
    """The built-in kinds that can refer to `target`, or to anything."""
    return [
        kind
        for kind, fields in _TABLE.items()
        if target is None or any(field.can_name(target) for field in fields)
    ]


def field_names(kind: GroupKind) -> frozenset[str]:
    """The name of every field on the way to one of the kind's references."""
    return frozenset(name for field in _TABLE.get(kind, ()) for name in (*field.path, field.key))


@dataclass(frozen=True)
class _Field:
    """One row of the table."""

    path: tuple[str, ...]
    """Leads to the maps that hold the reference, through any lists on the way."""
    key: str
    how: str
    kinds: tuple[GroupKind, ...]
    targets: Callable[[Json, Json], Iterable[ObjectRef]]
    """Takes one of those maps, and the whole referrer."""
    optional: bool = False
    custom_kinds: bool = False
    """It can also name any kind that is not built in."""

    def can_name(self, kind: GroupKind) -> bool:
        return kind in self.kinds or (self.custom_kinds and not is_builtin(kind.group))


def _maps_at(document: Any, path: tuple[str, ...]) -> list[Json]:
    maps = [document] if isinstance(document, dict) else []
    for name in path:
        if not (values := [value for parent in maps if (value := parent.get(name))]):
            return []
        maps = [
            item
            for value in values
            for item in (value if isinstance(value, list) else (value,))
            if item and isinstance(item, dict)
        ]
    return maps


def _at(value: Any, *path: str) -> Any:
    for name in path:
        value = value.get(name) if isinstance(value, dict) else None
    return value


def _text(value: Any, *path: str) -> str:
    found = _at(value, *path)
    return found if isinstance(found, str) else ""


def _object(kind: GroupKind, name: str, referrer: Json, namespace: str = "") -> list[ObjectRef]:
    """Without a namespace, a name is looked up beside the referrer, or beside a volume's claim."""
    if not name:
        return []
    if kind in _CLUSTER_SCOPED:
        return [ObjectRef(*kind, "", name)]
    namespace = (
        namespace
        or _text(referrer, "metadata", "namespace")
        or _text(referrer, "spec", "claimRef", "namespace")
    )
    return [ObjectRef(*kind, namespace, name)]


def _path(dotted: str) -> tuple[str, ...]:
    return tuple(dotted.split(".")) if dotted else ()


def _name(
    dotted: str, kind: GroupKind, how: str, *, namespace: str = "", optional: bool = False
) -> _Field:
    """A field that holds a name. `namespace` is the field beside it that holds the namespace."""
    path, _, key = dotted.rpartition(".")

    def targets(holder: Json, referrer: Json) -> list[ObjectRef]:
        place = _text(holder, namespace) if namespace else ""
        return _object(kind, _text(holder, key), referrer, place)

    return _Field(_path(path), key, how, (kind,), targets, optional)


def _typed(
    dotted: str, how: str, *kinds: GroupKind, optional: bool = False, custom_kinds: bool = True
) -> _Field:
    """A map that gives the target's kind as well as its name."""

    def targets(holder: Json, referrer: Json) -> list[ObjectRef]:
        group = _text(holder, "apiGroup") or _text(holder, "apiVersion").rpartition("/")[0]
        kind = GroupKind(group, _text(holder, "kind"))
        if not kind.kind or not field.can_name(kind):
            return []
        return _object(kind, _text(holder, "name"), referrer, _text(holder, "namespace"))

    field = _Field(_path(dotted), "name", how, kinds, targets, optional, custom_kinds)
    return field


def _under(dotted: str, fields: Iterable[_Field]) -> list[_Field]:
    return [replace(field, path=_path(dotted) + field.path) for field in fields]


def _account(pod_spec: Json, referrer: Json) -> list[ObjectRef]:
    name = _text(pod_spec, "serviceAccountName") or _text(pod_spec, "serviceAccount")
    return _object(SERVICE_ACCOUNT, name or DEFAULT_ACCOUNT, referrer)


def _ephemeral_claim(volume: Json, pod: Json) -> list[ObjectRef]:
    name = f"{_text(pod, 'metadata', 'name')}-{_text(volume, 'name')}"
    return _object(CLAIM, name, pod) if volume.get("ephemeral") else []


def _stateful_set_claims(spec: Json, stateful_set: Json) -> Iterator[ObjectRef]:
    def number(default: int, *path: str) -> int:
        return found if isinstance(found := _at(spec, *path), int) else default

    first, owner = number(0, "ordinals", "start"), _text(stateful_set, "metadata", "name")
    names = (
        f"{prefix}-{owner}-{ordinal}"
        for template in _maps_at(spec, ("volumeClaimTemplates", "metadata"))
        if (prefix := _text(template, "name"))
        for ordinal in range(first, first + number(1, "replicas"))
    )
    for name in islice(names, MAX_STATEFUL_SET_CLAIMS):
        yield from _object(CLAIM, name, stateful_set)


def _class_annotation() -> _Field:
    """The older spelling of `storageClassName`, which Kubernetes still honours."""
    key = "volume.beta.kubernetes.io/storage-class"

    def targets(metadata: Json, referrer: Json) -> list[ObjectRef]:
        return _object(STORAGE_CLASS, _text(metadata, "annotations", key), referrer)

    return _Field(("metadata",), "name", "storage class", (STORAGE_CLASS,), targets)


def _provisioner_secrets(parameters: Json, storage_class: Json) -> Iterator[ObjectRef]:
    """Pairs such as `csi.storage.k8s.io/provisioner-secret-name` and `…-secret-namespace`, or
    `adminSecretName` and `adminSecretNamespace`. One with `${pvc.name}` names no one Secret."""
    for key in parameters:
        if str(key).lower().endswith(("secret-name", "secretname")):
            name, namespace = _text(parameters, key), _text(parameters, f"{key}space")
            if namespace and "${" not in name + namespace:
                yield from _object(SECRET, name, storage_class, namespace)


_CREDENTIALS = "volume credentials"
_SOURCES_WITH_SECRET_REF = (
    "cephfs",
    "cinder",
    "flexVolume",
    "iscsi",
    "rbd",
    "scaleIO",
    "storageos",
)
_CSI_CALLS = ("controllerPublish", "controllerExpand", "nodeStage", "nodePublish", "nodeExpand")
_GMSA = _name("securityContext.windowsOptions.gmsaCredentialSpecName", _GMSA_SPEC, "credentials")

_CLAIM_FIELDS = [
    _class_annotation(),
    _name("spec.volumeName", VOLUME, "bound volume"),
    _name("spec.storageClassName", STORAGE_CLASS, "storage class"),
    _name("spec.volumeAttributesClassName", _ATTRIBUTES_CLASS, "volume attributes class"),
    # The source is read once, when the volume is made.
    _typed(
        "spec.dataSource", "data source", CLAIM, VOLUME_SNAPSHOT, optional=True, custom_kinds=False
    ),
]
_CLAIM_TEMPLATE_FIELDS = [
    *_CLAIM_FIELDS,
    _typed(
        "spec.dataSourceRef",
        "data source",
        CLAIM,
        VOLUME_SNAPSHOT,
        optional=True,
        custom_kinds=False,
    ),
]
_CONTAINER_FIELDS = [
    _name("env.valueFrom.secretKeyRef.name", SECRET, "environment variable"),
    _name("env.valueFrom.configMapKeyRef.name", CONFIG_MAP, "environment variable"),
    _name("envFrom.secretRef.name", SECRET, "environment"),
    _name("envFrom.configMapRef.name", CONFIG_MAP, "environment"),
    _GMSA,
]
_VOLUME_FIELDS = [
    _name("secret.secretName", SECRET, "volume"),
    _name("configMap.name", CONFIG_MAP, "volume"),
    _name("persistentVolumeClaim.claimName", CLAIM, "volume"),
    _name("projected.sources.secret.name", SECRET, "projected volume"),
    _name("projected.sources.configMap.name", CONFIG_MAP, "projected volume"),
    _name("projected.sources.clusterTrustBundle.name", _TRUST_BUNDLE, "projected volume"),
    _name("csi.driver", _CSI_DRIVER, "volume driver"),
    _name("csi.nodePublishSecretRef.name", SECRET, _CREDENTIALS),
    _name("azureFile.secretName", SECRET, _CREDENTIALS),
    *(_name(f"{each}.secretRef.name", SECRET, _CREDENTIALS) for each in _SOURCES_WITH_SECRET_REF),
    _name("glusterfs.endpoints", ENDPOINTS, "volume servers"),
    *_under("ephemeral.volumeClaimTemplate", _CLAIM_TEMPLATE_FIELDS),
]
_POD_SPEC_FIELDS = [
    *_under("containers", _CONTAINER_FIELDS),
    *_under("initContainers", _CONTAINER_FIELDS),
    *_under("ephemeralContainers", _CONTAINER_FIELDS),
    *_under("volumes", _VOLUME_FIELDS),
    _name("imagePullSecrets.name", SECRET, "image pull secret"),
    _Field((), "serviceAccountName", "service account", (SERVICE_ACCOUNT,), _account),
    _name("priorityClassName", PRIORITY_CLASS, "priority class"),
    _name("runtimeClassName", _RUNTIME_CLASS, "runtime class"),
    _name("nodeName", NODE, "node"),
    _name("resourceClaims.resourceClaimName", _RESOURCE_CLAIM, "resource claim"),
    _name("resourceClaims.resourceClaimTemplateName", _RESOURCE_CLAIM_TEMPLATE, "resource claim"),
    _GMSA,
]
_WORKLOAD_FIELDS = _under("spec.template.spec", _POD_SPEC_FIELDS)
_BINDING_FIELDS = [
    _typed("subjects", "subject", SERVICE_ACCOUNT, optional=True, custom_kinds=False),
]
_WEBHOOK_FIELDS = [
    _name("webhooks.clientConfig.service.name", SERVICE, "webhook", namespace="namespace")
]
_DEVICE_FIELDS = [
    _name(f"devices.requests.{request}deviceClassName", _DEVICE_CLASS, "device class")
    for request in ("", "exactly.", "firstAvailable.")
]

_TABLE: dict[GroupKind, list[_Field]] = {
    POD: [
        *_under("spec", _POD_SPEC_FIELDS),
        _Field(("spec", "volumes"), "name", "ephemeral volume", (CLAIM,), _ephemeral_claim),
        _name("status.resourceClaimStatuses.resourceClaimName", _RESOURCE_CLAIM, "resource claim"),
    ],
    GroupKind("", "PodTemplate"): _under("template.spec", _POD_SPEC_FIELDS),
    REPLICATION_CONTROLLER: _WORKLOAD_FIELDS,
    DEPLOYMENT: _WORKLOAD_FIELDS,
    REPLICA_SET: _WORKLOAD_FIELDS,
    DAEMON_SET: _WORKLOAD_FIELDS,
    STATEFUL_SET: [
        *_WORKLOAD_FIELDS,
        *_under("spec.volumeClaimTemplates", _CLAIM_TEMPLATE_FIELDS),
        _Field(("spec",), "volumeClaimTemplates", "volume", (CLAIM,), _stateful_set_claims),
        _name("spec.serviceName", SERVICE, "governing service"),
    ],
    JOB: _WORKLOAD_FIELDS,
    CRON_JOB: _under("spec.jobTemplate", _WORKLOAD_FIELDS),
    SERVICE_ACCOUNT: [
        _name("imagePullSecrets.name", SECRET, "image pull secret"),
        _name("secrets.name", SECRET, "mountable secret", optional=True),
    ],
    INGRESS: [
        _name("spec.tls.secretName", SECRET, "TLS certificate"),
        _name("spec.ingressClassName", _INGRESS_CLASS, "ingress class"),
        _name("spec.defaultBackend.service.name", SERVICE, "backend"),
        _name("spec.rules.http.paths.backend.service.name", SERVICE, "backend"),
        _typed("spec.defaultBackend.resource", "backend"),
        _typed("spec.rules.http.paths.backend.resource", "backend"),
    ],
    _INGRESS_CLASS: [_typed("spec.parameters", "parameters", CONFIG_MAP, SECRET)],
    ROLE_BINDING: [
        _typed("roleRef", "role", ROLE, CLUSTER_ROLE, custom_kinds=False),
        *_BINDING_FIELDS,
    ],
    CLUSTER_ROLE_BINDING: [
        _name("roleRef.name", CLUSTER_ROLE, "role"),
        *_BINDING_FIELDS,
    ],
    CLAIM: [*_CLAIM_FIELDS, _typed("spec.dataSourceRef", "data source", CLAIM, optional=True)],
    # `claimRef` is left out: it is the claim that needs the volume.
    VOLUME: [
        _class_annotation(),
        _name("spec.storageClassName", STORAGE_CLASS, "storage class"),
        _name("spec.volumeAttributesClassName", _ATTRIBUTES_CLASS, "volume attributes class"),
        _name("spec.csi.driver", _CSI_DRIVER, "volume driver", optional=True),
        *(
            _name(f"spec.{source}.name", SECRET, _CREDENTIALS, namespace="namespace")
            for source in (
                *(f"csi.{call}SecretRef" for call in _CSI_CALLS),
                *(f"{each}.secretRef" for each in _SOURCES_WITH_SECRET_REF),
            )
        ),
        _name("spec.azureFile.secretName", SECRET, _CREDENTIALS, namespace="secretNamespace"),
        _name(
            "spec.glusterfs.endpoints", ENDPOINTS, "volume servers", namespace="endpointsNamespace"
        ),
    ],
    STORAGE_CLASS: [
        _name("provisioner", _CSI_DRIVER, "provisioner", optional=True),
        _Field(("parameters",), "parameters", _CREDENTIALS, (SECRET,), _provisioner_secrets),
    ],
    _ATTRIBUTES_CLASS: [_name("driverName", _CSI_DRIVER, "volume driver", optional=True)],
    VOLUME_ATTACHMENT: [
        _name("spec.source.persistentVolumeName", VOLUME, "attached volume"),
        _name("spec.nodeName", NODE, "node"),
        _name("spec.attacher", _CSI_DRIVER, "attacher", optional=True),
    ],
    _RESOURCE_CLAIM: _under("spec", _DEVICE_FIELDS),
    _RESOURCE_CLAIM_TEMPLATE: _under("spec.spec", _DEVICE_FIELDS),
    GroupKind("autoscaling", "HorizontalPodAutoscaler"): [
        _typed(
            "spec.scaleTargetRef",
            "scale target",
            *(DEPLOYMENT, REPLICA_SET, STATEFUL_SET, REPLICATION_CONTROLLER),
        ),
        _typed(
            "spec.metrics.object.describedObject",
            "metric source",
            *(SERVICE, DEPLOYMENT, STATEFUL_SET, POD, INGRESS),
        ),
    ],
    GroupKind(ADMISSION_GROUP, "MutatingWebhookConfiguration"): _WEBHOOK_FIELDS,
    GroupKind(ADMISSION_GROUP, "ValidatingWebhookConfiguration"): _WEBHOOK_FIELDS,
    GroupKind(ADMISSION_GROUP, "ValidatingAdmissionPolicyBinding"): [
        _name("spec.policyName", _VALIDATING_POLICY, "policy")
    ],
    GroupKind(ADMISSION_GROUP, "MutatingAdmissionPolicyBinding"): [
        _name("spec.policyName", _MUTATING_POLICY, "policy")
    ],
    API_SERVICE: [_name("spec.service.name", SERVICE, "API server", namespace="namespace")],
    CRD: [
        _name(
            "spec.conversion.webhook.clientConfig.service.name",
            SERVICE,
            "conversion webhook",
            namespace="namespace",
        )
    ],
    GroupKind("flowcontrol.apiserver.k8s.io", "FlowSchema"): [
        _name("spec.priorityLevelConfiguration.name", _PRIORITY_LEVEL, "priority level")
    ],
}
