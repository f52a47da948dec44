"""What the steps of a subject that was never guarded must spare.

No finalizer kept its name taken, so an object that its steps select may be a successor's.
"""

from collections.abc import Sequence

from controller.engine.context import Context
from controller.engine.history.exact_lists import objects_at
from controller.engine.selecting.shared_objects import SharedObjects, Sharer
from controller.engine.target import Target
from controller.kube.client import Query
from controller.kube.concurrency import concurrently
from controller.kube.errors import ApiError
from controller.kube.objects import is_later_version
from controller.policy import last_state
from controller.policy.steps import Step

_YOUNGER = "it was created after the subject was deleted"
_IN_DOUBT = "it may have been created after the subject was deleted"
# The server does not keep versions of this kind, or no longer has that one.
_NO_HISTORY = (400, 410)


class YoungerObjects:
    """Finds the objects that were created after the subject's deletion.

    Timestamps are whole seconds, and the deletion has none of its own. Where they cannot tell, the
    server is asked whether the object existed at the deletion's resourceVersion.
    """

    def __init__(self, step: Step, context: Context) -> None:
        assert context.last_state
        self._step, self._context = step, context
        self._not_before = last_state.not_deleted_before(context.last_state)
        self._notes: dict[str, str] = {}
        """By UID, why an object is spared. Empty for one that is older than the deletion."""

    async def among(self, targets: Sequence[Target]) -> dict[str, str]:
        """Why each such target is spared, by its UID."""
        unjudged = [each for each in targets if each.meta.uid not in self._notes]
        notes = await concurrently(self._judge, unjudged)
        self._notes |= {each.meta.uid: note for each, note in zip(unjudged, notes, strict=True)}
        return {each.meta.uid: note for each in targets if (note := self._notes[each.meta.uid])}

    async def _judge(self, target: Target) -> str:
        subject, meta = self._context.subject, target.meta
        if not meta.creation_timestamp:
            return _IN_DOUBT
        if meta.creation_timestamp < self._not_before:
            return ""
        if meta.creation_timestamp > (subject.deletion_timestamp or ""):
            return _YOUNGER
        if self._step.cluster:
            return _IN_DOUBT  # Another cluster's versions say nothing about this one's.
        if is_later_version(subject.resource_version, meta.resource_version):
            return ""
        query = Query(target.resource, meta.namespace, name=meta.name)
        client, version = self._context.account().client, subject.resource_version
        try:
            then = [each.uid async for each, _ in objects_at(client, query, version)]
        except ApiError as error:
            if error.status not in _NO_HISTORY:
                raise
            return _IN_DOUBT
        return "" if meta.uid in then else _YOUNGER


class SharedOrYoungerObjects(SharedObjects):
    """What a `delete` step spares, whatever its `ifShared` says."""

    def __init__(self, step: Step, context: Context) -> None:
        super().__init__(step, context)
        self._younger = YoungerObjects(step, context)

    async def among(self, targets: Sequence[Target], *, preview: bool) -> dict[str, Sharer]:
        # One that is terminating cannot be saved, and later steps must still wait for it.
        younger = await self._younger.among([t for t in targets if not t.meta.terminating])
        older = [each for each in targets if each.meta.uid not in younger]
        shared = await super().among(older, preview=preview)
        return shared | {uid: Sharer(note) for uid, note in younger.items()}
