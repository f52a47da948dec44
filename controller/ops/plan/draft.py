"""What a deletion removes, and in which order. It is a pure function of the graph, and of what the
server has answered so far."""

import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from controller.api.record import Reason
from controller.graph.cascade import Cascade, DeleteRequest, Going, cascade
from controller.graph.keep import UNDELETABLE, keep_mark
from controller.graph.objects import ObjectGraph
from controller.graph.order.emptying import deleted_directly
from controller.graph.order.layers import corrected_layers
from controller.graph.order.ordering import CycleError, MalformedAnnotationError, order
from controller.graph.relations import containment, ownership
from controller.graph.spare import why_kept
from controller.kube.item import Item
from controller.kube.objects import NAMESPACE, ObjectRef
from controller.ops.plan import others
from controller.ops.plan.deletion_plan import OTHERS, DeletionPlan, PlanOptions
from controller.ops.plan.keep import spared_members
from controller.ops.plan.output import Hold
from controller.ops.plan.policies.previews import PolicyPreviews, steps_before
from controller.ops.plan.targets.object_set import Kept, ObjectSet

# The moment of a request is the command's layer, the depth of a step, and that step's layer.
_AFTER_THE_STEPS = sys.maxsize


@dataclass
class ServerAnswers:
    """What no object shows. For an administrator of a cluster without policies, it stays empty."""

    previews: PolicyPreviews = field(default_factory=PolicyPreviews)
    own_access: set[str] = field(default_factory=set)
    """The UIDs of the members that give the caller their rights. These go last."""
    left_to_container: set[str] = field(default_factory=set)
    """The UIDs of the contents that only the DELETE of their Namespace or CRD is to take."""
    spared_by_trackers: dict[tuple[str, str], Kept] = field(default_factory=dict)
    """By the UIDs of the tracker and of the object."""


def draft(
    graph: ObjectGraph, target: ObjectSet, options: PlanOptions, answers: ServerAnswers
) -> DeletionPlan:
    previews, refusals = answers.previews, list(target.refusals)
    options = options._replace(disowned=frozenset(answers.spared_by_trackers))
    brought = others.in_brought_containers(graph, target, _kept_by_marks(graph, target, options))
    kept = [] if OTHERS in options.allowed else list(others.containers_to_keep(graph, brought))
    members = _without(target.members, [each.item for each in kept])
    kept[:0] = target.kept
    if not target.named:
        kept += spared_members(
            graph, target.requests(members), kept, options, target.despite_resource_policy
        )
        members = _without(members, [each.item for each in kept[len(target.kept) :]])

    emptied = [item for item in members if options.ordered and _can_be_emptied(item, previews)]
    inside = {i.meta.uid: i for each in emptied for i in containment.contents(graph, each)}
    contents = _without(list(inside.values()), [*members, *target.last])
    closing = _closing_layers(target, members)
    items = [*members, *_put_in_order(contents, members, answers)]
    # The one object that the user has named is deleted even if a step selects it too.
    named = members[0].meta.uid if target.single else ""
    items = [i for i in items if i.meta.uid not in previews.by_steps or i.meta.uid == named]
    items = _without(items, [item for layer in closing for item in layer])
    layers = _by_kind(items, refusals)

    def follow(layers: Sequence[Sequence[Item]]) -> Cascade:
        requests = list(_requests(target, [*layers, *closing], previews))
        if not options.dependents:
            return _RequestsOnly(graph, requests)
        return cascade(graph, requests, target.absent, options.cuts)

    deletion = follow(layers)
    if (corrected := corrected_layers(graph, layers, deletion, answers.own_access)) != layers:
        layers, deletion = corrected, follow(corrected)

    if kept and options.dependents:
        reason = "it goes only with another object, which is kept"
        kept += (Kept(item, why_kept(item) or reason) for item in target.going_along)
    listed = {each.item.meta.uid for each in kept}
    kept += {
        uid: each
        for (tracker, uid), each in answers.spared_by_trackers.items()
        if tracker in deletion.going and uid not in listed
    }.values()
    of_others = others.going_with_containers(brought, deletion)
    of_others += others.by_gitops_finalizers(graph, target, deletion, options)
    return DeletionPlan(
        target,
        options,
        previews,
        members,
        [each for each in kept if each.item.meta.uid not in deletion.going],
        emptied,
        contents,
        [*layers, *closing],
        len(layers),
        deletion,
        of_others,
        refusals,
        warnings=list(target.warnings),
        notes=list(target.notes),
    )


def _kept_by_marks(graph: ObjectGraph, target: ObjectSet, options: PlanOptions) -> set[str]:
    """The UIDs of the members that stay, whatever becomes of a file's Namespaces and CRDs."""
    if target.named or not others.brought_containers(target, target.members):
        return set()
    requests = target.requests(i for i in target.members if not containment.is_container(i))
    spared = spared_members(graph, requests, target.kept, options, target.despite_resource_policy)
    return {each.item.meta.uid for each in spared}


def _without(items: Sequence[Item], excluded: Sequence[Item]) -> list[Item]:
    uids = {item.meta.uid for item in excluded}
    return [item for item in items if item.meta.uid not in uids]


def _can_be_emptied(item: Item, previews: PolicyPreviews) -> bool:
    return containment.is_container(item) and not (
        item.meta.terminating or item.ref in UNDELETABLE or previews.governs(item)
    )


def _put_in_order(contents: list[Item], members: list[Item], answers: ServerAnswers) -> list[Item]:
    """The contents that the command deletes itself. The rest goes along."""
    going = {i.meta.uid for i in (*members, *contents) if not containment.is_container(i)}
    # The members are passed too, since one may take some of the contents along.
    direct = deleted_directly([*members, *contents], going) if contents else []
    return [
        item
        for item in _without(direct, members)
        if item.meta.uid not in answers.left_to_container
        # A marked object goes in any case. It is put in order only if it could otherwise hang.
        and (item.meta.finalizers or not keep_mark(item.meta, item.resource.group_kind))
    ]


def _closing_layers(target: ObjectSet, members: list[Item]) -> list[list[Item]]:
    """A Namespace that holds the last objects is deleted in their place, and takes them along."""
    places = {ObjectRef(*NAMESPACE, "", item.meta.namespace) for item in target.last}
    namespaces = [item for item in members if item.ref in places] if places else []
    taken = {item.meta.name for item in namespaces}
    layers = [[item] for item in target.last if item.meta.namespace not in taken]
    return [*layers, namespaces] if namespaces else layers


def _by_kind(items: list[Item], refusals: list[Hold]) -> list[list[Item]]:
    """The order of a `delete` step."""
    try:
        numbered = order(items).layers if items[1:] else [[0]] * len(items)
    except (CycleError, MalformedAnnotationError) as error:
        cycle = isinstance(error, CycleError)
        reason = Reason.DEPENDENCY_CYCLE if cycle else Reason.INVALID_ANNOTATION
        refusals.append(Hold(str(reason), str(error)))
        return [items]
    return [sorted((items[n] for n in layer), key=lambda item: item.ref) for layer in numbered]


def _requests(
    target: ObjectSet, layers: Sequence[Sequence[Item]], previews: PolicyPreviews
) -> Iterator[DeleteRequest]:
    numbers = {item.meta.uid: number for number, layer in enumerate(layers) for item in layer}
    for number, layer in enumerate(layers):
        yield from target.requests(layer, (number, _AFTER_THE_STEPS))
    moments = {
        planned.uid: (len(before[step.name]), position)
        for plan in previews.plans.values()
        for policy in plan.policies
        for before in [steps_before(policy)]
        for step in policy.steps
        if step.deletes and not step.cluster
        for position, layer in enumerate(step.layers)
        for planned in layer
    }
    for uid, request in previews.by_steps.items():
        if uid not in numbers:
            # A subject is previewed before the objects of its steps, which may be subjects too.
            numbers[uid] = numbers.get(previews.subject_of[uid], 0)
            yield request._replace(moment=(numbers[uid], *moments.get(uid, ())))


class _RequestsOnly(Cascade):
    """For `--no-dependents`. It lists nothing, but can tell whether a given object would go."""

    def __init__(self, graph: ObjectGraph, requests: Sequence[DeleteRequest]) -> None:
        super().__init__(requests)
        self.going = {each.item.meta.uid: Going(*each, None) for each in requests}
        self._graph = graph
        self._containers = {item.ref for item in self.items if containment.is_container(item)}

    def goes(self, item: Item) -> bool:
        if super().goes(item) or self._containers.intersection(containment.container_refs(item)):
            return True
        owners = (self.going.get(o.meta.uid) for o in ownership.owner_chain(self._graph, item))
        return any(owner and owner.propagation != "Orphan" for owner in owners)
