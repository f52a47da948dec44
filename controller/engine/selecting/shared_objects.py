"""Finds which of a step's objects another subject of the policy still selects: `ifShared: Keep`.

Every `delete` step with that setting counts, if it runs in the same cluster.

A subject in another namespace counts only where its `serviceAccount`, if the policy has one, may
read. So a tenant cannot keep or hold an object merely by naming it.
"""

from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

from controller.engine.context import Context
from controller.engine.selecting import many_kinds
from controller.engine.selecting.other_subjects import OtherSubjects
from controller.engine.target import Target
from controller.graph.relations.containment import CONTAINER_KINDS
from controller.kube.access import Permission, denied
from controller.kube.client import Query
from controller.kube.concurrency import concurrently
from controller.kube.errors import ForbiddenError, NotFoundError
from controller.kube.lister import Interest
from controller.kube.objects import Json, Resource
from controller.kube.offloading import compute
from controller.policy.expressions.expression import Expression
from controller.policy.expressions.fields import projection
from controller.policy.faults import PolicyError
from controller.policy.outcome import HeldError, Outcome, explain
from controller.policy.selection import KindsSelection
from controller.policy.sharing import Area, OtherSubject, SubjectSearch
from controller.policy.steps import Step


class Sharer(NamedTuple):
    note: str
    will_delete: bool = False
    """Whether a teardown that is under way will delete the object."""


class _Candidates(NamedTuple):
    """The subjects for which one step could select an object."""

    others: OtherSubjects
    namespace: str
    """Empty for all of them."""


class SharedObjects:
    """An instance serves one step of one teardown."""

    __slots__ = ("_containers", "_context", "_ignored", "_judged", "_may_read", "_others", "_step")

    def __init__(self, step: Step, context: Context) -> None:
        self._step, self._context = step, context
        self._others: dict[Step, OtherSubjects] = {}
        """Referring to them keeps them alive, and so the mark that this subject has arrived."""
        self._judged: set[tuple[_Candidates, str]] = set()
        """The UID of each object that was known before these subjects were listed."""
        self._containers: dict[tuple[_Candidates, str], tuple[OtherSubject, str] | None] = {}
        """What listing the contents of each Namespace and CRD has shown, by its UID."""
        self._may_read: dict[tuple[str, Permission], bool] = {}
        self._ignored: Collection[str] = ()

    def expire(self) -> None:
        """The next question is answered from a new list of the subjects."""
        self._judged, self._containers, self._may_read = set(), {}, {}

    async def among(self, targets: Sequence[Target], *, preview: bool) -> dict[str, Sharer]:
        """Why each shared target is kept, by its UID. Holds if that cannot be told."""
        context, step = self._context, self._step
        self._others = {
            each: OtherSubjects.of(context, each)
            for each in context.policy.steps
            if each is step or (each.cluster == step.cluster and self._shares_through(each))
        }
        if preview:
            # Subjects that this step deletes will reach it themselves.
            self._ignored = {each.meta.uid for each in targets}
        else:
            self._others[step].mark_reached(context.subject.namespace, context.subject.uid)
        questions = [(each, found) for each in targets if (found := self._candidates(each))]
        if not questions:
            return {}
        await self._refresh({(each, t.meta.uid) for t, found in questions for each in found})
        sharers = await concurrently(lambda question: self._sharer(*question), questions)
        return {t.meta.uid: each for (t, _), each in zip(questions, sharers, strict=True) if each}

    def _shares_through(self, step: Step) -> bool:
        if self._context.subject_is_gone:
            return step.action.deletes
        return step.action.reads_other_subjects(step)

    def _candidates(self, target: Target) -> list[_Candidates]:
        asking = None if self._context.subject_is_gone else self._context.subject
        return [
            _Candidates(others, place)
            for others in (() if target.meta.terminating else self._others.values())
            if (place := others.possible.namespace(target.resource, target.meta, asking))
            is not None
        ]

    async def _refresh(self, needed: set[tuple[_Candidates, str]]) -> None:
        """An object that is newer than the last list may belong to a subject that is too."""
        stale: dict[OtherSubjects, set[str]] = {}
        for (others, namespace), _ in needed - self._judged:
            stale.setdefault(others, set()).add(namespace)
        if stale:
            cluster = await self._context.cluster(self._step)
            await concurrently(lambda others: others.refresh(cluster, stale[others]), list(stale))
            self._judged |= needed

    async def _sharer(self, target: Target, all_candidates: list[_Candidates]) -> Sharer | None:
        for candidates in all_candidates:
            if subject := await self._selecting(candidates, target):
                skips = f", which skips step {candidates.others.step.name}" if subject.skips else ""
                return Sharer(f"shared with {subject.ref}{skips}", subject.will_delete)
        for candidates in all_candidates if target.ref.group_kind in CONTAINER_KINDS else ():
            key = candidates, target.meta.uid
            known = self._containers.get(key)
            has_left = known and known[0].uid not in candidates.others.index
            if key not in self._containers or has_left:
                known = self._containers[key] = await self._selecting_contents(candidates, target)
            if known:
                return Sharer(f"deleting it would delete {known[1]}, which {known[0].ref} selects")
        return None

    async def _selecting_contents(
        self, candidates: _Candidates, target: Target
    ) -> tuple[OtherSubject, str] | None:
        """A subject that selects something in the Namespace or CRD, and what that is."""
        others = candidates.others
        for area, searches in others.index.inside(target.ref, await self._many_kinds(others.step)):
            searches = [each for each in searches if self._is_among(candidates, each.subject)]
            # Subjects tend to be deleted in the order of their names, so the last is asked first.
            for content in await self._contents(target, area, searches):
                if subject := await self._selecting(candidates, content):
                    return subject, str(content.ref)
        return None

    async def _many_kinds(self, step: Step) -> list[Resource]:
        """The resources that the step's selections with `kinds` mean now."""
        found = dict[Resource, None]()
        for each in step.selections:
            if isinstance(each, KindsSelection):
                cluster = await self._context.cluster(step)
                found |= dict.fromkeys(await many_kinds.served(cluster, each, step))
        return list(found)

    async def _selecting(self, candidates: _Candidates, target: Target) -> OtherSubject | None:
        """A subject that selects the target. A fault matters only if there is none."""
        read = Permission("get", target.resource, "", *target.meta.key)
        documents: dict[Expression, Json | None] = {}
        doubt = None
        for each in candidates.others.index.selecting(target.resource, target.meta):
            subject, search, fault, kinds = each
            if not self._is_among(candidates, subject):
                continue
            if not fault and search and (where := search.where):
                if where not in documents:
                    resource = target.resource if kinds else search.resource
                    documents[where] = await self._document(target, resource, where)
                if documents[where] is None:
                    return None  # It has gone.
                variables = {**subject.scope.variables, "object": documents[where]}
                try:
                    if not await compute(where.holds, variables, target.ref):
                        continue
                except PolicyError as error:
                    if subject.skips:
                        continue
                    fault = explain(error)
            if await self._counts(subject, read):
                if not fault:
                    return subject
                doubt = doubt or _doubt(subject, target, fault)
        if doubt:
            raise doubt
        return None

    async def _document(self, target: Target, resource: Resource, where: Expression) -> Json | None:
        """The target as `where` reads it. The selection that found it may have read less."""
        needed, known = projection([where.reads("object")]), target.projection
        if not needed or (known and resource == target.resource and needed.fields <= known.fields):
            return target.document()
        client = (await self._context.cluster(self._step)).client
        meta = await client.get_meta(resource, *target.meta.key, [needed])
        return Target.of(resource, meta, needed).document() if meta else None

    async def _contents(
        self, container: Target, area: Area, searches: Sequence[SubjectSearch]
    ) -> Iterable[Target]:
        """The objects in an area, unless no subject that counts looks there."""
        for subject, _, fault, _ in searches:
            if await self._counts(subject, Permission("get", area.resource, "", area.namespace)):
                if fault:
                    raise _doubt(subject, container, fault)
                break
        else:
            return ()
        wheres = {each.search.where for each in searches if each.search}
        fields = projection(where.reads("object") for where in wheres if where)
        cluster = await self._context.cluster(self._step)
        try:
            store = await cluster.lister.live(
                cluster.client, Query(*area), Interest(), fields, self._context.policy.name
            )
        except NotFoundError:
            return ()  # The kind is no longer served.
        return (Target.of(area.resource, meta, fields) for meta in reversed(list(store)))

    def _is_among(self, candidates: _Candidates, subject: OtherSubject) -> bool:
        context = self._context
        leaving = (context.subject.uid,), self._ignored, context.deleted_too
        # One that has come as far as this step does not keep the object for a later one. Otherwise
        # subjects that go together would all leave it to the last step that selects it.
        has_arrived = subject.will_delete and self._others[self._step].has_reached(subject.uid)
        return (
            candidates.namespace in ("", subject.ref.namespace)
            and not has_arrived
            and not any(subject.uid in uids for uids in leaving)
        )

    async def _counts(self, subject: OtherSubject, read: Permission) -> bool:
        context = self._context
        if self._step.cluster or subject.ref.namespace == context.subject.namespace:
            return True
        if subject.user is None:
            return False
        if subject.user in ("", context.account().client.user):
            return True
        if (key := (subject.user, read)) not in self._may_read:
            try:
                allowed = not await denied(context.home.client.as_user(subject.user), [read])
            except ForbiddenError:
                allowed = True  # We may not impersonate that account, so we cannot rule it out.
            self._may_read[key] = allowed
        return self._may_read[key]


def _doubt(subject: OtherSubject, target: Target, fault: Outcome) -> HeldError:
    message = (
        f"cannot tell whether {target.ref} is shared with {subject.ref}: {fault.message}; "
        f"correct {subject.ref}, or opt it out of the policy"
    )
    return HeldError(fault.but(message=message, retry=True))
