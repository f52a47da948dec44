"""The order of a restore: the reverse of deletion, with each object after what it needs. No I/O."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

from controller.graph.order import digraph
from controller.graph.order.implicit_order import part_of
from controller.graph.order.ordering import CycleError, MalformedAnnotationError, order
from controller.kube.objects import CLAIM, CRD, NAMESPACE, SECRET, GroupKind, ObjectRef
from controller.kube.resources import API_SERVICES
from controller.ops.restore.exclusions import ACCOUNT
from controller.ops.restore.model import Entry

_RBAC = "rbac.authorization.k8s.io"
_LIMIT_RANGE = GroupKind("", "LimitRange")
_STATEFUL_SET = GroupKind("apps", "StatefulSet")


def layers(planned: Sequence[Entry], by_ref: Mapping[ObjectRef, Entry]) -> list[list[Entry]]:
    """It also fills in each entry's `needs`."""
    claims = [each for each in by_ref.values() if each.ref.group_kind == CLAIM]
    for entry in planned:
        entry.needs += filter(None, _needs(entry, by_ref, claims))
    index = {entry: position for position, entry in enumerate(planned)}
    edges = [[index[need] for need in entry.needs if need in index] for entry in planned]
    depths = _deletion_depths(planned)
    earliest = max(depths, default=0) + 1
    ranks: list[tuple[int, ...]] = [
        # A LimitRange gives its defaults only to the Pods that are created after it.
        (-earliest if entry.ref.group_kind == _LIMIT_RANGE else -depth,)
        for entry, depth in zip(planned, depths, strict=True)
    ]
    for position in digraph.postorder(edges):
        latest = max((ranks[need] for need in edges[position]), default=())
        if latest >= ranks[position]:
            # Right after what it needs, and in the usual order among the others that wait for that.
            ranks[position] = (*latest, *ranks[position])
    by_rank: defaultdict[tuple[int, ...], list[Entry]] = defaultdict(list)
    for entry, rank in zip(planned, ranks, strict=True):
        by_rank[rank].append(entry)
    return [sorted(by_rank[rank], key=lambda each: each.ref) for rank in sorted(by_rank)]


def definition(entry: Entry, by_ref: Mapping[ObjectRef, Entry]) -> Entry | None:
    """The saved CRD or APIService that serves the entry's kind."""
    resource = entry.resource
    crd = by_ref.get(ObjectRef(*CRD, "", str(resource)))
    return crd or by_ref.get(API_SERVICES.ref("", f"{resource.version}.{resource.group}"))


def _deletion_depths(entries: Sequence[Entry]) -> list[int]:
    try:
        found = order(entries).layers
    except (CycleError, MalformedAnnotationError):
        return [part_of(each.resource) for each in entries]
    depths = {position: depth for depth, layer in enumerate(found) for position in layer}
    return [depths[position] for position in range(len(entries))]


def _needs(
    entry: Entry, by_ref: Mapping[ObjectRef, Entry], claims: Sequence[Entry]
) -> Iterator[Entry | None]:
    ref = entry.ref
    yield by_ref.get(ObjectRef(*NAMESPACE, "", ref.namespace))
    yield definition(entry, by_ref)
    yield from entry.owners.values()
    if ref.group == _RBAC and (role := entry.document().get("roleRef")):
        # Only an administrator may bind a role that does not exist.
        namespace = ref.namespace if role["kind"] == "Role" else ""
        yield by_ref.get(ObjectRef(_RBAC, role["kind"], namespace, role["name"]))
    elif ref.group_kind == SECRET:
        # Kubernetes deletes a token whose account does not exist.
        account = entry.meta.annotations.get("kubernetes.io/service-account.name", "")
        yield by_ref.get(ObjectRef(*ACCOUNT, ref.namespace, account))
    elif ref.group_kind == _STATEFUL_SET:
        # It would make empty claims in place of the saved ones.
        for claim in claims:
            prefix = claim.ref.name.rpartition("-")[0]
            if claim.ref.namespace == ref.namespace and prefix.endswith(f"-{ref.name}"):
                yield claim
