"""What could not be read. It may use any object, so while there is any, nothing is proven."""

from collections.abc import Iterable, Sequence

from controller.graph.objects import ObjectGraph
from controller.kube.errors import ForbiddenError
from controller.kube.resources import API_SERVICES
from controller.ops.scan.findings import FindingCause, Leak
from controller.policy.outcome import listing


class UnreadKinds:
    def __init__(self, graphs: Sequence[ObjectGraph], leaks: Iterable[Leak]) -> None:
        """Nothing is left to be read behind an APIService whose Service is gone."""
        dead = {
            leak.item.meta.name
            for leak in leaks
            if leak.cause == FindingCause.SERVICE_MISSING
            and leak.item.resource.group_kind == API_SERVICES.group_kind
        }
        self._failures = {
            resource: error
            for graph in graphs
            for resource, error in graph.unread.items()
            if f"{resource.version}.{resource.group}" not in dead
        }
        silent = set(graphs[0].silent_groups)
        if dead:
            others = {each.meta.name for each in graphs[0].objects(API_SERVICES.group_kind)} - dead
            silent -= {*map(_group_of, dead)} - {*map(_group_of, others)}
        self._silent_groups = sorted(silent)
        self._names = sorted({*map(str, self._failures), *silent})

    def cast_doubt_on(self, leak: Leak) -> None:
        if leak.proven and self._names:
            kinds = listing(self._names)
            leak.doubt(f"Its users may be among what could not be read: {kinds}.")

    def notes(self) -> list[str]:
        denied = sorted(
            {str(r) for r, e in self._failures.items() if isinstance(e, ForbiddenError)}
        )
        notes = [f"You may not list all {listing(denied)}."] if denied else []
        notes += sorted(
            f"Cannot list {resource}: {error}"
            for resource, error in self._failures.items()
            if not isinstance(error, ForbiddenError)
        )
        notes += (f"The APIService of {group} is not answering." for group in self._silent_groups)
        if notes:
            notes.append("What could not be read may use any object, so no finding is Proven.")
        return notes


def _group_of(api_service: str) -> str:
    return api_service.partition(".")[2]
