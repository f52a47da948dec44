"""Waits that cannot end, because Kubernetes keeps an object until another one has gone.

A claim is kept while a Pod mounts it, a volume while its claim exists, and an object that nothing
deletes directly is kept until its owners have gone.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import pairwise

from controller.api.record import Reason
from controller.kube.errors import KubeError
from controller.kube.item import Item
from controller.kube.objects import CLAIM, POD, VOLUME, GroupKind, ObjectRef
from controller.ops.plan.forecast.surroundings import Surroundings, planned
from controller.ops.plan.forecast.timeline import steps_before
from controller.ops.plan.model import Hold, Plan, PlannedObject, PolicyPlan
from controller.ops.why.explanation import CauseName
from controller.policy.outcome import listing

_KEPT_BY = {CLAIM: "is mounted by", VOLUME: "is bound to"}
_Users = dict[ObjectRef, list[Item]]
"""For each claim and volume, the objects whose existence keeps it."""


async def find(around: Surroundings) -> list[Hold]:
    users = await _users(around)
    holds = [
        hold
        for plan in around.removal.plans
        for policy in plan.policies
        if policy.mode != "Audit"
        for hold in await _CycleSearch(around, users, plan).in_policy(policy)
    ]
    return [*holds, *await _kept_by_what_stays(around, users)]


async def _users(around: Surroundings) -> _Users:
    awaited = [
        _ref(each)
        for plan in around.removal.plans
        for policy in plan.policies
        for step in policy.steps
        if step.waits_until_gone and not step.cluster
        for each in step.objects
    ]
    refs = [*awaited, *(item.ref for kind in _KEPT_BY for item in around.going[kind])]
    users: _Users = defaultdict(list)
    if any(ref.group_kind == VOLUME for ref in refs):
        await _add_users(around, users, CLAIM, {""}, VOLUME)
    claims = [*refs, *(claim.ref for ref in refs for claim in users.get(ref, ()))]
    if namespaces := {ref.namespace for ref in claims if ref.group_kind == CLAIM}:
        await _add_users(around, users, POD, namespaces, CLAIM)
    return users


async def _add_users(
    around: Surroundings, users: _Users, kind: GroupKind, namespaces: set[str], used: GroupKind
) -> None:
    for user, references in await around.referrers(kind, namespaces):
        for target in {each.target for each in references if each.target.group_kind == used}:
            if not user.meta.terminating:
                users[target].append(user)


async def _kept_by_what_stays(around: Surroundings, users: _Users) -> list[Hold]:
    holds = []
    for kind, cause in ((CLAIM, CauseName.CLAIM_IN_USE), (VOLUME, CauseName.VOLUME_BOUND)):
        for item in around.going[kind]:
            staying = [
                user
                for user in users.get(item.ref, ())
                if not any(map(around.timeline.goes, (user, *await around.reader.owners(user))))
            ]
            if staying:
                message = (
                    f"{item.ref} would stay terminating for as long as it {_KEPT_BY[kind]} "
                    f"{listing([user.ref for user in staying], len(staying))}, which this "
                    "deletion does not include"
                )
                holds.append(Hold(str(cause), message, [*map(planned, (item, *staying))]))
    return holds


class _CycleSearch:
    """Follows what a subject's policy waits for, to see whether that leads back to the subject."""

    def __init__(self, around: Surroundings, users: _Users, plan: Plan) -> None:
        self._around, self._users, self._plan = around, users, plan
        self._items = {item.meta.uid: item for item in around.removal.items}
        own = {each.uid for each in plan.deleted}
        self._deleted_otherwise = self._items.keys() - own
        self._deleted_otherwise -= {item.meta.uid for item in around.removal.along}
        """What the command, or the steps for another subject, delete directly."""

    async def in_policy(self, policy: PolicyPlan) -> list[Hold]:
        waits: list[tuple[str, Sequence[PlannedObject], set[str]]] = [
            (f"policy {policy.name} waits until it is no longer used by", hold.objects, set())
            for hold in policy.holds
            if hold.reason == Reason.IS_BEING_USED
        ]
        before = steps_before(policy)
        for step in policy.steps:
            if step.waits_until_gone and not step.cluster:
                later = {name for name, earlier in before.items() if step.name in earlier}
                opening = f"step {step.name} of policy {policy.name} waits for"
                waits.append((opening, step.objects, set(self._deleted_by_steps(policy, later))))
        holds = []
        for opening, awaited, deleted in waits:
            for item in await self._live(awaited):
                if path := await self._path(item, deleted):
                    holds.append(self._hold(opening, path))
                    break  # The step's other objects would only repeat the explanation.
        return holds

    async def _live(self, objects: Sequence[PlannedObject]) -> list[Item]:
        """An object that a step only waits for is not part of the removal, and has to be read."""
        items = [self._items[each.uid] for each in objects if each.uid in self._items]
        others = [_ref(each) for each in objects if each.uid not in self._items]
        wanted = [(r, ref.key) for ref in others if (r := self._around.resource(ref.group_kind))]
        with suppress(KubeError):  # The step's own plan reports what cannot be read.
            items += await self._around.catalog.find(wanted)
        return items

    def _deleted_by_steps(self, policy: PolicyPlan, excluded: set[str]) -> Iterator[str]:
        for each in self._plan.policies:
            for step in each.steps if each.mode != "Audit" else ():
                if step.deletes and not (each is policy and step.name in excluded):
                    yield from (planned.uid for planned in step.objects)

    async def _path(self, item: Item, deleted: set[str]) -> list[Item]:
        """From an awaited object to one that goes only after the subject. Empty if there is none.

        `deleted` has the UIDs of what steps delete without waiting for that object first.
        """
        for user in self._users.get(item.ref, ()):
            if path := await self._path(user, deleted):
                return [item, *path]
        subject = self._items.get(self._plan.subject.uid)
        if not subject or item.meta.terminating or item.meta.uid in deleted:
            return []
        chain = [item, *await self._around.reader.owners(item)]
        for position, owner in enumerate(chain):
            if owner.meta.uid == subject.meta.uid:
                return chain[: position + 1]
            goes_first = self._around.timeline.goes_before(owner, subject)
            if owner.meta.uid in deleted or (
                goes_first and owner.meta.uid in self._deleted_otherwise
            ):
                break
        return []

    def _hold(self, opening: str, path: list[Item]) -> Hold:
        links, subject = "", path[-1]
        for item, following in pairwise(path):
            is_user = any(u.meta.uid == following.meta.uid for u in self._users.get(item.ref, ()))
            link = _KEPT_BY[item.ref.group_kind] if is_user else "goes only after its owner"
            links += f", which {link} {following.ref}"
        message = (
            f"{subject.ref} would wait for itself: {opening} {path[0].ref}{links}; delete "
            f"{path[-2].ref} and others like it first, in an earlier step or by hand"
        )
        return Hold(str(Reason.DEPENDENCY_CYCLE), message, [*map(planned, path)])


def _ref(each: PlannedObject) -> ObjectRef:
    return ObjectRef(*GroupKind.of(each.api_version, each.kind), each.namespace, each.name)
