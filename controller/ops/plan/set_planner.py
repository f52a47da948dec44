"""Plans the deletion of a set of objects. It reads and sends dry runs, and stores nothing."""

from collections.abc import Collection
from typing import NamedTuple

from controller.api.record import Reason
from controller.graph.keep import UNDELETABLE, keep_mark
from controller.graph.locks import why_locked
from controller.graph.order.emptying import deleted_directly, with_owners
from controller.graph.order.ordering import CycleError, MalformedAnnotationError
from controller.kube.item import Item
from controller.kube.objects import NAMESPACE, ObjectRef
from controller.ops.plan import admission, others, refusals
from controller.ops.plan.along import (
    Along,
    Deleted,
    containers_of,
    contents_of,
    goes_along,
    is_container,
)
from controller.ops.plan.caller import Caller
from controller.ops.plan.catalog import Catalog
from controller.ops.plan.deletion_plan import DeletionPlan
from controller.ops.plan.forecast import foresee
from controller.ops.plan.governing import Policies
from controller.ops.plan.harms import OTHERS
from controller.ops.plan.keep_marks import spared_members
from controller.ops.plan.layering import layers_of
from controller.ops.plan.model import Hold
from controller.ops.plan.object_set import ObjectSet
from controller.ops.plan.operator_order import before_their_operators
from controller.ops.plan.removal import Removal
from controller.ops.plan.subjects import Subjects
from controller.policy.outcome import listing

_ORPHAN = "orphan"


class PlanOptions(NamedTuple):
    ordered: bool = True
    """Whether a Namespace or CRD is emptied before it is deleted."""
    dependents: bool = True
    """Whether to find what goes along."""
    controller_user: str | None = None
    keeps_volumes: bool = False
    allowed: frozenset[str] = frozenset()
    """The harms that `--allow` names."""


async def plan_deletion(
    catalog: Catalog, target: ObjectSet, options: PlanOptions, policies: Policies
) -> DeletionPlan:
    """Discovery must have been read. Raises `KubeError`."""
    plan = await _SetPlanner(catalog, target, options, policies).plan()
    refused = await admission.refused_deletes(catalog.cluster, plan)
    if left := {item.meta.uid for item in refused.left_to_namespace}:
        plan = await _SetPlanner(catalog, target, options, policies, left).plan()
    admission.add_to_plan(refused, plan)
    return plan


class _SetPlanner:
    def __init__(
        self,
        catalog: Catalog,
        target: ObjectSet,
        options: PlanOptions,
        policies: Policies,
        refused_contents: Collection[str] = (),
    ) -> None:
        """`refused_contents` has the UIDs of those that only their Namespace can take along."""
        self._refused_contents = refused_contents
        self._catalog, self._target, self._options = catalog, target, options
        self._caller = Caller(catalog.cluster)
        self._subjects = Subjects(
            catalog.cluster, policies, options.controller_user, options.dependents
        )
        self._refusals = list(target.refusals)
        self._warnings, self._notes = list(target.warnings), list(target.notes)

    async def plan(self) -> DeletionPlan:
        target, subjects = self._target, self._subjects
        if self._options.dependents and any(i.ref.group_kind == NAMESPACE for i in target.members):
            # What a Namespace owns may be anywhere, so every kind has to be listed cluster-wide.
            # If that comes first, the same lists also give the Namespace's contents.
            await self._catalog.everything((), cluster_wide=True)
        unlisted = await others.unlisted_contents(self._catalog, target)
        if OTHERS not in self._options.allowed:
            kept = await others.containers_to_keep(self._catalog, target, unlisted)
            target.kept += kept
            refs = {each.item.ref for each in kept}
            target.members = [item for item in target.members if item.ref not in refs]
        spared = await spared_members(self._catalog, target)
        staying = {each.item.meta.uid for each in spared}
        members = [item for item in target.members if item.meta.uid not in staying]
        await subjects.add(members, even_ungoverned=target.single)
        emptied = [item for item in members if self._is_emptied(item)]
        contents = await self._choose_contents(emptied, members)
        layers, closing = await self._layers(members, contents)
        direct = {item.meta.uid: item for layer in layers for item in layer}
        along = await self._along(list(direct.values()))
        layers[:closing] = first = await before_their_operators(
            self._catalog.cluster, layers[:closing], along
        )
        removal = Removal(
            self._catalog,
            layers,
            [Item(d.resource, d.meta) for u, d in subjects.by_steps.items() if u not in direct],
            [each.item for each in along.dependents],
            list(subjects.plans.values()),
            {uid for uid, each in subjects.by_steps.items() if each.orphans},
            self._options.keeps_volumes,
        )
        self._refusals += refusals.by_locks(list(direct.values()), removal.along)
        # The preview of a policy that is not installed should need nothing but read access.
        tried = [item for item in direct.values() if not subjects.is_preview(item)]
        self._refusals += await refusals.by_dry_run(self._catalog.cluster, tried)
        own = [item for item in (*members, *target.last) if item.meta.uid in direct]
        self._refusals += await refusals.by_rights(self._caller, own)
        self._refusals += subjects.resolve_in_use_holds(removal.uids, direct)
        self._warnings += _warnings(members, contents, removal)
        forecast = await foresee(removal)
        self._refusals += forecast.refusals
        return DeletionPlan(
            target,
            removal,
            members,
            len(first),
            emptied,
            along,
            subjects.plans,
            {uid: subject for uid, subject in subjects.subject_of.items() if uid not in direct},
            [each for each in (*target.kept, *spared) if each.item.meta.uid not in removal.uids],
            self._refusals,
            self._warnings,
            [*self._notes, *subjects.closing_notes()],
            subjects.policies,
            forecast,
            unlisted,
            self._options.allowed,
        )

    def _is_emptied(self, item: Item) -> bool:
        return (
            self._options.ordered
            and is_container(item)
            and not (item.meta.terminating or item.ref in UNDELETABLE)
            and not self._subjects.governs(item)
        )

    async def _choose_contents(self, emptied: list[Item], members: list[Item]) -> list[Item]:
        """The contents that the command deletes itself. The rest goes along."""
        contents, unread = await contents_of(self._catalog, emptied)
        listed = {item.meta.uid for item in (*members, *self._target.last)}
        contents = [item for item in contents if item.meta.uid not in listed]
        going = {item.meta.uid for item in (*members, *contents) if not is_container(item)}
        # A marked object goes in any case. It is put in order only if it could otherwise hang.
        chosen = [
            item
            for item in deleted_directly(contents, going)
            if item.meta.finalizers or not keep_mark(item.meta, item.ref.group_kind)
        ]
        forbidden = await self._caller.may_not_delete(chosen)
        left_out = {item.meta.uid for item in forbidden} | await self._caller.own_access(contents)
        left_out.update(self._refused_contents)
        await self._subjects.add(contents)
        left_out |= self._left_to_namespace(contents, {item.ref for item in members})
        for problem, kinds in (
            ("could not be listed", unread),
            ("you may not delete", sorted({str(item.resource) for item in forbidden})),
        ):
            if kinds:
                self._notes.append(
                    f"Kinds that {problem} are not put in order, and go with their Namespace or "
                    f"CRD: {listing(kinds, len(kinds))}."
                )
        return [item for item in chosen if item.meta.uid not in left_out]

    def _left_to_namespace(self, contents: list[Item], going: set[ObjectRef]) -> set[str]:
        """The UIDs of the subjects of `onNamespaceDeleted: Hold`, and of all that owns them."""
        held = []
        for item in contents:
            for policy in self._subjects.held_by_namespace(item.meta.uid):
                if containers_of(item)[0] in going:
                    message = "its Namespace is deleted, so the steps wait for `teardown approve`"
                    policy.holds.append(Hold(Reason.NAMESPACE_DELETED, message))
                    held.append(item.meta.uid)
        return with_owners(held, contents)

    async def _layers(
        self, members: list[Item], contents: list[Item]
    ) -> tuple[list[list[Item]], int]:
        """The layers, and the index of the first that follows the target's `after` hooks."""
        target, by_steps = self._target, self._subjects.by_steps
        # A Namespace that holds the last objects is deleted in their place, and takes them along.
        holders = {containers_of(item)[0] for item in target.last}
        final = [item for item in members if item.ref in holders] if holders else []
        taken = {item.ref for item in final}
        closing = [[item] for item in target.last if containers_of(item)[0] not in taken]
        elsewhere = {item.meta.uid for item in final}
        elsewhere |= by_steps.keys() - {i.meta.uid for i in members if target.single}
        items = [item for item in (*members, *contents) if item.meta.uid not in elsewhere]
        try:
            layers = layers_of(items, await self._caller.own_access(members) if items[1:] else ())
        except (CycleError, MalformedAnnotationError) as error:
            cycle = isinstance(error, CycleError)
            reason = Reason.DEPENDENCY_CYCLE if cycle else Reason.INVALID_ANNOTATION
            self._refusals.append(Hold(str(reason), str(error)))
            layers = [items]
        return [*layers, *closing, *([final] if final else [])], len(layers)

    async def _along(self, direct: list[Item]) -> Along:
        """What goes along may have policies of its own, whose steps delete still more."""
        subjects = self._subjects
        own = [
            # Our DELETE names its propagation, which overrides the finalizer on a live object.
            Deleted(
                item.resource, item.meta, item.meta.terminating and _ORPHAN in item.meta.finalizers
            )
            for item in direct
        ]
        while True:
            by_steps = list(subjects.by_steps.values())
            deleted = {each.meta.uid: each for each in (*own, *by_steps)}
            along = Along([], [])
            if self._options.dependents:
                along = await goes_along(self._catalog, list(deleted.values()), self._target.absent)
            dependents = [each for each in along.dependents if each.item.meta.uid not in deleted]
            await subjects.add(
                [*(Item(d.resource, d.meta) for d in by_steps), *(d.item for d in dependents)]
            )
            if len(subjects.by_steps) == len(by_steps):
                return Along(dependents, along.unread)


def _warnings(members: list[Item], contents: list[Item], removal: Removal) -> list[str]:
    warnings = [
        f"{item.ref} is marked to be kept ({mark}), but is deleted because you named {what}."
        for items, what in ((members, "it"), (contents, "its Namespace or CRD"))
        for item in items
        if (mark := keep_mark(item.meta, item.ref.group_kind)) and not why_locked(item.meta)
    ]
    owned = [
        f"{item.ref} (of {owner.kind} {owner.name})"
        for item in members
        for owner in item.meta.owner_references
        if owner.controller and owner.uid not in removal.uids
    ]
    if owned:
        warnings.append(
            f"An owner that stays may create these again: {listing(owned, len(owned))}."
        )
    return warnings
