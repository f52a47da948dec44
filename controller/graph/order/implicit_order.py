"""The order that kinds and namespaces imply, where no annotation says otherwise.

An object waits only for groups of objects with an earlier `Part`, so these rules alone can never
make a cycle. Waiting for a group rather than for each member keeps the graph linear in size.
"""

from enum import IntEnum

from controller.graph.kinds import WORKLOADS, is_builtin
from controller.kube.objects import CRD, NAMESPACE, POD, GroupKind, ObjectRef, Resource


class Part(IntEnum):
    """The part that a kind plays in an installation."""

    CUSTOM = 0
    DEFINITION = 1
    HOOK = 2
    WORKLOAD = 3
    SERVICE = 4
    MOUNTED = 5
    CLAIM = 6
    GRANT = 7
    VOLUME = 8
    CLASS = 9
    OTHER = 10
    NAMESPACE = 11


Group = tuple[Part | str, str]
"""A set of objects: a part and a namespace (empty for all), or everything in a namespace."""
_IN_NAMESPACE = "namespace"


def _kinds(part: Part, group: str, *kinds: str) -> dict[GroupKind, Part]:
    return {GroupKind(group, kind): part for kind in kinds}


_PARTS = {
    CRD: Part.DEFINITION,
    NAMESPACE: Part.NAMESPACE,
    **dict.fromkeys([POD, *WORKLOADS], Part.WORKLOAD),
    **_kinds(Part.HOOK, "admissionregistration.k8s.io", "MutatingWebhookConfiguration"),
    **_kinds(Part.HOOK, "admissionregistration.k8s.io", "ValidatingWebhookConfiguration"),
    **_kinds(Part.HOOK, "apiregistration.k8s.io", "APIService"),
    **_kinds(Part.SERVICE, "", "Service", "Endpoints"),
    **_kinds(Part.SERVICE, "discovery.k8s.io", "EndpointSlice"),
    **_kinds(Part.MOUNTED, "", "ConfigMap", "Secret", "ServiceAccount"),
    **_kinds(Part.MOUNTED, "coordination.k8s.io", "Lease"),
    **_kinds(Part.MOUNTED, "networking.k8s.io", "NetworkPolicy"),
    **_kinds(Part.MOUNTED, "resource.k8s.io", "ResourceClaim", "ResourceClaimTemplate"),
    **_kinds(Part.CLAIM, "", "PersistentVolumeClaim"),
    **_kinds(Part.GRANT, "rbac.authorization.k8s.io", "Role", "RoleBinding"),
    **_kinds(Part.GRANT, "rbac.authorization.k8s.io", "ClusterRole", "ClusterRoleBinding"),
    **_kinds(Part.VOLUME, "", "PersistentVolume"),
    **_kinds(Part.CLASS, "storage.k8s.io", "StorageClass", "CSIDriver", "VolumeAttributesClass"),
    **_kinds(Part.CLASS, "scheduling.k8s.io", "PriorityClass"),
    **_kinds(Part.CLASS, "node.k8s.io", "RuntimeClass"),
}

# Any workload may be the operator of any custom resource, so all that an operator needs waits for
# them, whatever the namespace.
_AFTER_ALL: dict[Part, tuple[Part, ...]] = {
    # A custom resource may own objects of another custom kind, and its operator may read them.
    Part.DEFINITION: (Part.CUSTOM,),
    # Deleting a CRD deletes custom resources that are not in the set, and they need it too.
    Part.HOOK: (Part.CUSTOM, Part.DEFINITION),
    # A webhook with nothing behind it refuses writes, deletions among them.
    Part.WORKLOAD: (Part.CUSTOM, Part.DEFINITION, Part.HOOK),
    Part.SERVICE: (Part.CUSTOM, Part.DEFINITION, Part.HOOK),
    Part.MOUNTED: (Part.CUSTOM,),
    Part.CLAIM: (Part.CUSTOM,),
    # A RoleBinding can name an account of any namespace.
    Part.GRANT: (Part.CUSTOM, Part.WORKLOAD),
    Part.VOLUME: (Part.CUSTOM, Part.WORKLOAD, Part.CLAIM),
    Part.CLASS: (Part.CUSTOM, Part.WORKLOAD, Part.CLAIM, Part.VOLUME),
    # An APIService with nothing behind it stops every Namespace from finishing.
    Part.NAMESPACE: (Part.CUSTOM, Part.HOOK),
}


def part_of(resource: Resource) -> Part:
    if not is_builtin(resource.group):
        return Part.CUSTOM
    return _PARTS.get(resource.group_kind, Part.OTHER)


def groups_of(part: Part, ref: ObjectRef) -> list[Group]:
    """The groups that an object belongs to."""
    groups: list[Group] = [(part, "")]
    if ref.namespace:
        groups.append((_IN_NAMESPACE, ref.namespace))
        if part is Part.WORKLOAD:
            groups.append((part, ref.namespace))
    return groups


def groups_before(part: Part, ref: ObjectRef) -> list[Group]:
    """The groups that should be gone before an object is deleted."""
    groups: list[Group] = [(earlier, "") for earlier in _AFTER_ALL.get(part, ())]
    if part is Part.NAMESPACE:
        groups.append((_IN_NAMESPACE, ref.name))
    elif part in (Part.SERVICE, Part.MOUNTED, Part.CLAIM):
        # A Pod may call a Service while it shuts down, as in a preStop hook.
        groups.append((Part.WORKLOAD, ref.namespace))
    return groups
