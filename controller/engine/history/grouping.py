"""Sorts deleted objects into separate deletions. It does no I/O.

An object joins another's deletion only if a relation says that it goes with that one, and its own
deletion began afterwards. To be deleted at about the same time is not enough.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from controller.api import names
from controller.engine.admission import MANAGED
from controller.engine.history.timeline import DeletedObject
from controller.graph.cascade import DeleteRequest, Moment, cascade
from controller.graph.edges import Edge, Relation
from controller.graph.kinds import has_finished
from controller.graph.objects import FinalizerRule, ObjectGraph, whole_object
from controller.graph.order.emptying import is_generated
from controller.graph.relations import containment, helm, ownership
from controller.kube import clock, decoding
from controller.kube.objects import (
    CONFIG_MAP,
    ENDPOINTS,
    IP_ADDRESS,
    JOB,
    POD,
    RBAC_GROUP,
    SECRET,
    SERVICE_ACCOUNT,
    SIGNING_REQUEST,
    VOLUME_ATTACHMENT,
    GroupKind,
    Json,
    ObjectRef,
    Resource,
)
from controller.kube.resources import ADMISSION_POLICIES

# Kubernetes and our controller make and remove these as part of their work.
_BOOKKEEPING = frozenset(
    {
        SIGNING_REQUEST,
        IP_ADDRESS,
        GroupKind("storage.k8s.io", "CSIStorageCapacity"),
        VOLUME_ATTACHMENT,
        names.RECORDS.group_kind,
    }
)
# Helm replaces a hook at each upgrade. But a Namespace, a claim or a Secret may be a hook only so
# that it is created first, and may then come to hold data.
_USUAL_HOOKS = frozenset({JOB, POD, CONFIG_MAP, SERVICE_ACCOUNT})
_REGISTERED_FOR_A_CRD = "kube-aggregator.kubernetes.io/automanaged"
_CLOCK_SKEW = 1.0  # Between two API servers, whose timestamps have whole seconds.


@dataclass(eq=False)
class PastDeletion:
    root: DeletedObject
    """What somebody deleted. For `helm uninstall`, the release's newest record."""
    objects: list[DeletedObject] = field(default_factory=list)
    """The root, and all that went because of it."""

    @property
    def title(self) -> str:
        return str(self.root.uninstalls or self.root.saved.ref)


def separate_deletions(
    deleted: Iterable[DeletedObject],
    resources: Sequence[Resource] = (),
    finalizer_rules: Sequence[FinalizerRule] = (),
) -> list[PastDeletion]:
    """The latest comes first. Routine churn is left out, unless it is part of a deletion."""
    ordered = sorted(deleted, key=_moment)
    causes = dict(_causes(ordered, resources, finalizer_rules))
    uninstalls: dict[helm.ReleaseName | None, DeletedObject] = {}
    for each in ordered:
        kind, meta = each.resource.group_kind, each.saved.meta
        record = uninstalls.get(helm.release_stored_in(kind, meta) or helm.release_of(meta))
        if each.uninstalls:
            uninstalls[each.uninstalls] = each
        elif record and _began_during(each, record) and not helm.is_kept(meta):
            causes.setdefault(each, record)
    deletions = {each: PastDeletion(each) for each in ordered if each not in causes}
    for each in ordered:
        root = each
        while root in causes:
            root = causes[root]
        deletions[root].objects.append(each)
    return [each for each in reversed(deletions.values()) if not is_routine(each.root)]


def is_routine(deleted: DeletedObject) -> bool:
    """Whether such an object comes and goes without anybody having made a mistake."""
    kind, meta = deleted.resource.group_kind, deleted.saved.meta
    return (
        kind in _BOOKKEEPING
        or _REGISTERED_FOR_A_CRD in meta.labels
        or (kind == SECRET and names.TRASH_LABEL in meta.labels)
        or (kind.group == ADMISSION_POLICIES.group and MANAGED.items() <= meta.labels.items())
        or ownership.is_made_by_controller(kind, meta)
        # Their controller may create them once more just after their Service has gone.
        or (kind == ENDPOINTS and is_generated(deleted.resource, meta))
        or (helm.is_hook(meta) and (kind in _USUAL_HOOKS or kind.group == RBAC_GROUP))
        or (helm.is_superseded(kind, meta) and not deleted.uninstalls)
        or (kind in (POD, JOB) and has_finished(kind, decoding.document(deleted.saved.raw)))
    )


def _moment(deleted: DeletedObject) -> Moment:
    """What was only listed in a container has that one's version, and comes after it."""
    return deleted.intact_at, not containment.is_container(deleted.item)


def _causes(
    ordered: Sequence[DeletedObject],
    resources: Sequence[Resource],
    finalizer_rules: Sequence[FinalizerRule],
) -> Iterator[tuple[DeletedObject, DeletedObject]]:
    """Each object that went along with another, and that other.

    A graph has one object of each name, so a new one is begun whenever a name comes again.
    """
    by_uid = {each.saved.meta.uid: each for each in ordered}

    def is_cut(edge: Edge) -> bool:
        taken, cause = by_uid[edge.dependent.meta.uid], by_uid.get(edge.dependency.meta.uid)
        if not cause:
            return True  # The owner went earlier than any of these objects.
        if edge.relation == Relation.CONTAINED_IN or edge.finalizer:
            return not _began_during(taken, cause)
        return not _began_after(taken, cause)

    graph, latest = ObjectGraph.of((), resources, finalizer_rules), {}
    for period in _periods(ordered):
        for each in period:
            graph.add(each.item, {whole_object: _without_bulk(each)})
            latest[each.saved.ref] = each
        requests = (DeleteRequest(each.item, moment=_moment(each)) for each in latest.values())
        going = cascade(graph, requests, is_cut=is_cut).going
        for each in period:
            if edge := going[each.saved.meta.uid].cause:
                yield each, by_uid[edge.dependency.meta.uid]


def _without_bulk(deleted: DeletedObject) -> Json:
    """Decoded, the parts that no relation reads would take most of the trash's memory."""
    document = decoding.document(deleted.saved.raw)
    document.get("metadata", {}).pop("managedFields", None)
    if deleted.resource.group_kind in (CONFIG_MAP, SECRET):
        document.pop("data", None)
    return document


def _periods(ordered: Sequence[DeletedObject]) -> Iterator[list[DeletedObject]]:
    period: dict[ObjectRef, DeletedObject] = {}
    for each in ordered:
        earlier = period.get(each.saved.ref)
        # A StatefulSet's Pods come again under one name, and only the last needs a cause.
        if earlier and not is_routine(earlier):
            yield list(period.values())
            period = {}
        period[each.saved.ref] = each
    yield list(period.values())


def _began_after(taken: DeletedObject, cause: DeletedObject) -> bool:
    if taken.deleted_at and cause.deleted_at and taken.deleted_at < cause.deleted_at - _CLOCK_SKEW:
        return False  # It was terminating before the history begins.
    return taken.intact_at >= cause.intact_at and not cause.is_undated


def _began_during(taken: DeletedObject, cause: DeletedObject) -> bool:
    if cause.gone_at is not None:
        return _began_after(taken, cause) and taken.intact_at < cause.gone_at
    created_at = clock.moment(taken.saved.meta.creation_timestamp) or 0
    is_of_a_successor = cause.deleted_at and created_at > cause.deleted_at + _CLOCK_SKEW
    return _began_after(taken, cause) and not is_of_a_successor
