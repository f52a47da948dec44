"""Finds which of a `delete` step's objects must stay, by the rule of `graph/spare.py`.

The graph has what the policy's steps select in that cluster, from the caches that those steps use.
It is built only if something there is kept. Only then is anything else read: the single objects
that stand between a kept one and what could take it along.
"""

from collections.abc import Iterable, Sequence
from functools import cache

from controller.engine.context import Context
from controller.engine.reader import GraphReader
from controller.engine.selecting.finder import Finder
from controller.engine.target import Target
from controller.graph.cascade import DeleteRequest, Propagation
from controller.graph.objects import ObjectGraph, Read
from controller.graph.relations import deleted_with, ownership
from controller.graph.relations.containment import CONTAINER_KINDS
from controller.graph.spare import holders, keeps_its_holders, spare_holders, why_kept
from controller.kube.errors import ForbiddenError, KubeError, UnknownKindError
from controller.kube.item import Item
from controller.kube.objects import GroupKind
from controller.policy.faults import PolicyError
from controller.policy.known_finalizers import known_finalizers
from controller.policy.outcome import HeldError
from controller.policy.progress import Progress
from controller.policy.steps import Step

_Selected = dict[Step, Sequence[Target]]


class KeptObjects:
    """An instance serves one step of one teardown."""

    __slots__ = ("_context", "_finders", "_step")

    def __init__(self, step: Step, context: Context) -> None:
        self._step, self._context = step, context
        self._finders: dict[Step, Finder | None] = {}
        """For the other steps. None for one that is skipped."""

    async def among(
        self, targets: Sequence[Target], found: Sequence[Target], progress: Progress | None
    ) -> dict[str, str]:
        """Why each kept target is, by its UID. `found` is all that the step's selections yield.

        A preview has no `progress`, and no caches.
        """
        own = {each.meta.uid: why for each in targets if (why := why_kept(each))}
        if len(own) == len(targets):
            return own
        # Usually the step found nothing but its targets, and those have just been looked at.
        unjudged = found if own or len(found) > len(targets) else ()
        has_work = not all(each.meta.terminating or each.meta.uid in own for each in targets)
        steps = self._context.policy.steps if has_work else ()
        others = [each for each in steps if self._may_matter(each, progress)]
        marked = [each for each in unjudged if keeps_its_holders(each)]
        for step in others:
            marked += await self._find(step, progress, only_kept=True)
        if not marked:
            return own
        selected: _Selected = {self._step: targets}
        for step in others:
            selected[step] = await self._find(step, progress, only_kept=False)
        return await self._holders(marked, selected, found, other_owners_stay=False) | own

    async def holders_of(
        self, staying: Sequence[Target], targets: Sequence[Target], found: Sequence[Target]
    ) -> dict[str, str]:
        """The targets that would take along an object which the step leaves for its own reasons.

        A shared object may have an owner from each of its subjects, and is to go with the last.
        """
        return await self._holders(staying, {self._step: targets}, found, other_owners_stay=True)

    def close(self) -> None:
        while self._finders:
            if finder := self._finders.popitem()[1]:
                finder.close()

    def _may_matter(self, step: Step, progress: Progress | None) -> bool:
        if step is self._step or step.cluster != self._step.cluster:
            return False
        if not step.action.deletes:
            return step.action.edits and bool(step.selections)
        own = progress.steps[step.name] if progress else None
        if not (own and own.ended and own.outcome):
            return True
        # With `kinds`, a step may have left a marked object to its owner without counting it.
        return bool(own.outcome.kept or own.outcome.remaining) or any(
            each.spec.kinds for each in step.selections
        )

    async def _find(
        self, step: Step, progress: Progress | None, *, only_kept: bool
    ) -> list[Target]:
        """A step that names no objects, or that may be given up, does not hold this one."""
        context = self._context
        try:
            if step not in self._finders:
                skips = await context.skips(step)
                self._finders[step] = None if skips else Finder(step, context, lambda *_: None)
            if not (finder := self._finders[step]):
                return []
            return await finder.find(
                live=not progress, only=keeps_its_holders if only_kept else None
            )
        except (HeldError, PolicyError, UnknownKindError):
            return []
        except KubeError:
            if progress and step.spec.on_timeout == "Hold":
                raise
            return []

    async def _holders(
        self,
        kept: Sequence[Target],
        selected: _Selected,
        found: Sequence[Target],
        *,
        other_owners_stay: bool,
    ) -> dict[str, str]:
        seen = [*kept, *found, *(each for targets in selected.values() for each in targets)]
        if _taking_kinds().isdisjoint(each.ref.group_kind for each in seen):
            kept = [each for each in kept if ownership.owner_uids(each.meta)]
        if not kept:
            return {}
        context, items = self._context, [Item(each.resource, each.meta) for each in kept]
        reader = GraphReader(await context.cluster(self._step))
        graph = reader.graph = _SelectedGraph(reader.graph, seen)
        if not self._step.cluster:
            graph.note_done(Read(context.resource, *context.subject.key))  # As good as gone.
        # Containers matter only if they are selected, and other subjects are not followed.
        graph.readable = graph.resources.keys() - {*CONTAINER_KINDS, context.resource.group_kind}
        await reader.ask(lambda graph: [holders(graph, each) for each in items])
        graph.readable = set()
        for error in graph.unread.values():
            if not isinstance(error, ForbiddenError):  # No role is expected to allow these reads.
                raise error
        requests = [
            request
            for step, targets in reversed(selected.items())
            if step.action.deletes
            for request in requests_of(step, targets)
        ]
        return spare_holders(graph, requests, items, other_owners_stay=other_owners_stay)


def requests_of(step: Step, targets: Iterable[Target]) -> list[DeleteRequest]:
    propagation: Propagation = step.options.propagation or "Background"
    return [DeleteRequest(Item(each.resource, each.meta), propagation) for each in targets]


class _SelectedGraph(ObjectGraph):
    """It never asks for a list, so what it has not been given is unknown rather than absent."""

    def __init__(self, empty: ObjectGraph, targets: Iterable[Target]) -> None:
        super().__init__(empty.resources.values(), empty.finalizer_rules, empty.silent_groups)
        self.readable: set[GroupKind] = set()
        """The kinds of which it may ask for single objects."""
        for each in targets:
            self.add(Item(each.resource, each.meta))
            self.note_done(Read(self.resources[each.ref.group_kind], *each.meta.key))

    def lacks(self, read: Read) -> bool:
        return bool(read.name) and read.resource.group_kind in self.readable and super().lacks(read)


@cache
def _taking_kinds() -> frozenset[GroupKind]:
    """The kinds whose objects can take along one that they do not own."""
    by_finalizer = (rule.kind for rule in known_finalizers() if rule.has_objects)
    return frozenset({*CONTAINER_KINDS, *deleted_with.HOLDER_KINDS, *by_finalizer})
