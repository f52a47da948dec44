"""The order of a restore: the reverse of deletion, with each object after what it needs. No I/O."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

from controller.graph.builtin_references import references_in
from controller.graph.objects import ObjectGraph
from controller.graph.order import digraph
from controller.graph.order.implicit_order import Part, part_of
from controller.graph.order.ordering import CycleError, MalformedAnnotationError, order
from controller.graph.relations import mounts
from controller.kube.objects import (
    CLAIM,
    CRD,
    NAMESPACE,
    RBAC_GROUP,
    SECRET,
    SERVICE_ACCOUNT,
    STATEFUL_SET,
    GroupKind,
    ObjectRef,
)
from controller.kube.resources import API_SERVICES
from controller.ops.restore.model import Entry, graph_of

_LIMIT_RANGE, _QUOTA = GroupKind("", "LimitRange"), GroupKind("", "ResourceQuota")


def layers(planned: Sequence[Entry], by_ref: Mapping[ObjectRef, Entry]) -> list[list[Entry]]:
    """It also fills in each entry's `needs`."""
    saved = graph_of(by_ref.values(), CLAIM, STATEFUL_SET)
    for entry in planned:
        entry.needs += filter(None, _needs(entry, by_ref, saved))
    index = {entry: position for position, entry in enumerate(planned)}
    edges = [[index[need] for need in entry.needs if need in index] for entry in planned]
    ranks: list[tuple[float, ...]] = [(rank,) for rank in _ranks(planned)]
    for position in digraph.postorder(edges):
        latest = max((ranks[need] for need in edges[position]), default=())
        if latest >= ranks[position]:
            # Right after what it needs, and in the usual order among the others that wait for that.
            ranks[position] = (*latest, *ranks[position])
    by_rank: defaultdict[tuple[float, ...], list[Entry]] = defaultdict(list)
    for entry, rank in zip(planned, ranks, strict=True):
        by_rank[rank].append(entry)
    return [sorted(by_rank[rank], key=lambda each: each.ref) for rank in sorted(by_rank)]


def definition(entry: Entry, by_ref: Mapping[ObjectRef, Entry]) -> Entry | None:
    """The saved CRD or APIService that serves the entry's kind."""
    resource = entry.resource
    crd = by_ref.get(ObjectRef(*CRD, "", str(resource)))
    return crd or by_ref.get(API_SERVICES.ref("", f"{resource.version}.{resource.group}"))


def _ranks(entries: Sequence[Entry]) -> list[float]:
    """The lowest comes first."""
    ranks = [-depth for depth in _deletion_depths(entries)]
    by_entry = list(zip(entries, ranks, strict=True))
    workloads = (rank for each, rank in by_entry if part_of(each.resource) == Part.WORKLOAD)
    of_kind = {
        # It gives its defaults only to the Pods that are created after it.
        _LIMIT_RANGE: min(ranks, default=0) - 1,
        # It has to bound the Pods, but any sooner it could refuse objects that were older than it.
        _QUOTA: min(workloads, default=0) - 0.5,
    }
    return [of_kind.get(each.ref.group_kind, rank) for each, rank in by_entry]


def _deletion_depths(entries: Sequence[Entry]) -> list[int]:
    try:
        found = order(entries).layers
    except (CycleError, MalformedAnnotationError):
        return [part_of(each.resource) for each in entries]
    depths = {position: depth for depth, layer in enumerate(found) for position in layer}
    return [depths[position] for position in range(len(entries))]


def _needs(
    entry: Entry, by_ref: Mapping[ObjectRef, Entry], saved: ObjectGraph
) -> Iterator[Entry | None]:
    ref = entry.ref
    yield by_ref.get(ObjectRef(*NAMESPACE, "", ref.namespace))
    yield definition(entry, by_ref)
    yield from entry.owners.values()
    if ref.group == RBAC_GROUP:
        # Only an administrator may bind a role that does not exist.
        targets = (each.target for each in references_in(ref.group_kind, entry.document()))
        yield from (by_ref.get(each) for each in targets if each.group == RBAC_GROUP)
    elif ref.group_kind == SECRET:
        # Kubernetes deletes a token whose account does not exist.
        account = entry.meta.annotations.get("kubernetes.io/service-account.name", "")
        yield by_ref.get(ObjectRef(*SERVICE_ACCOUNT, ref.namespace, account))
    # A StatefulSet would make empty claims in place of the saved ones.
    yield from (by_ref[claim.ref] for claim in mounts.claims_made_for(saved, entry.item))
