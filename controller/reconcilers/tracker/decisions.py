"""Decides what a tracker should do about one object. Nothing here writes."""

from collections.abc import Iterable, Sequence
from enum import Enum

from controller.api import names
from controller.engine.deleter import Deleter, Result
from controller.engine.target import Target
from controller.graph.cascade import DeleteRequest
from controller.graph.objects import ObjectGraph
from controller.graph.relations.containment import CONTAINER_KINDS
from controller.graph.relations.ownership import references
from controller.graph.spare import keeps_its_holders, spare_holders, why_kept
from controller.kube.client import Client
from controller.kube.item import Item
from controller.kube.objects import CRD, ObjectRef, OwnerReference
from controller.policy import ownership
from controller.reconcilers.tracker.candidates import CandidateFinder, Candidates
from controller.reconcilers.tracker.state import Revision, TrackerState, is_orphaning, tracker_body

_TRACKER_CRD = ObjectRef(*CRD, "", str(names.TRACKERS))
_DELETED = (Result.DELETED, Result.ALREADY_GONE, Result.TERMINATING)


class TrackerDecision(Enum):
    """The value is the verb for messages."""

    ADOPT = "adopt"
    DISOWN = "disown"
    UNMARK = "remove its annotation from"
    DELETE = "delete"
    WAIT = "wait for"


class Decider:
    """An instance is valid for one reading of the candidates."""

    def __init__(
        self,
        client: Client,
        state: TrackerState,
        revision: Revision,
        finder: CandidateFinder,
        candidates: Candidates,
        deleter: Deleter,
    ) -> None:
        self._deleter = deleter
        self._client, self._state, self._revision = client, state, revision
        self._finder, self._candidates = finder, candidates
        self._kept = _holders_of_kept(list(candidates.objects.values()))
        """Those kept for another reason than their own mark, which a later read may not show."""
        self._leaving_trackers: dict[str, bool] = {}

    def spare(self, uids: Iterable[str]) -> None:
        self._kept.update(uids)

    def keeps(self, target: Target) -> bool:
        return (
            target.meta.uid in self._kept
            or bool(why_kept(target))
            # Neither of these could go before the tracker does.
            or target.meta.uid == self._revision.uid
            or target.ref == _TRACKER_CRD
        )

    async def decide(self, target: Target) -> TrackerDecision | None:
        """Raises `ExpressionError` if a `where` fails; the object is then left as it is."""
        meta, uid = target.meta, self._revision.uid
        owned, adopted = ownership.is_owned(meta, uid), ownership.is_adopted(meta, uid)
        if self._state.orphaning or self.keeps(target):
            return TrackerDecision.DISOWN if owned or adopted else None
        if adopted and not await self._finder.selects(target):
            return TrackerDecision.DISOWN
        # A kind that could not be read may have a kept object inside this Namespace or CRD.
        may_contain_kept = (
            bool(self._candidates.problems) and target.ref.group_kind in CONTAINER_KINDS
        )
        if not self._revision.terminating:
            wanted = not (
                owned or may_contain_kept or meta.terminating
            ) and await self._finder.selects(target)
            return TrackerDecision.ADOPT if wanted else None
        if not owned:
            return TrackerDecision.DISOWN if adopted else None
        for owner in references(meta, lambda each: each.uid != uid):
            if not await self._is_leaving(owner):
                # Leave our reference to the garbage collector. If it removed the other owner's
                # while we removed ours, the object would have no owner and would never go.
                return TrackerDecision.UNMARK if adopted else None
        return (
            TrackerDecision.DELETE
            if self._deleter.is_due(meta) and not may_contain_kept
            else TrackerDecision.WAIT
        )

    async def _is_leaving(self, owner: OwnerReference) -> bool:
        """Whether another owner is gone or going. Without this, two trackers that are deleted
        together would each leave their shared objects to the other."""
        if (
            self._deleter.result(owner.uid) in _DELETED
            and owner.uid not in self._candidates.objects
        ):
            return True
        if owner.uid not in self._leaving_trackers and ownership.is_tracker(owner):
            other = await self._client.get_meta(names.TRACKERS, "", owner.name, (tracker_body,))
            self._leaving_trackers[owner.uid] = (
                not other
                or other.uid != owner.uid
                or (other.terminating and not is_orphaning(other))
            )
        return self._leaving_trackers.get(owner.uid, False)


def _holders_of_kept(targets: Sequence[Target]) -> set[str]:
    kept = [Item(each.resource, each.meta) for each in targets if keeps_its_holders(each)]
    if not kept:
        return set()
    items = [Item(each.resource, each.meta) for each in targets]
    # A kept object loses its references to trackers, so they do not count as owners that stay.
    graph = ObjectGraph.of(items, [names.TRACKERS])
    spared = spare_holders(graph, map(DeleteRequest, items), kept)
    return spared.keys() - {each.meta.uid for each in kept}
