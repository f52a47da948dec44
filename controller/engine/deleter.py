"""Deletes objects, for `delete` steps, trackers and commands alike.

Each DELETE is conditional on the UID and resourceVersion that the caller judged. An object that
has changed since then is read again, and is deleted only if the caller still wants that.
"""

import time
from collections.abc import Awaitable, Callable, Iterable, Sequence
from enum import Enum
from functools import partial

from controller.api import names
from controller.engine.batch import WriteFailure, write_each
from controller.engine.change_log import Change
from controller.engine.target import Target
from controller.graph.keep import keep_mark
from controller.graph.kinds import default_propagation
from controller.kube.cluster import Cluster
from controller.kube.errors import ApiError, NoSuchObjectError
from controller.kube.objects import Meta
from controller.kube.retry import Backoff, retry_on_conflict
from controller.policy.outcome import Outcome

# The policy that refused a DELETE may be edited or removed, and no event on the object shows that.
_RESEND_BACKOFF = Backoff(5.0, 60.0)


class Result(Enum):
    """What came of the attempt to delete an object. The value is a note for people."""

    DELETED = "deleted"
    ALREADY_GONE = "already gone"
    TERMINATING = "deletion accepted"
    REQUESTED = "its own teardown has been requested"
    """A `BeforeDelete` policy governs it, and the controller deletes it after the steps."""
    IN_USE = "in use, so its deletion is refused"
    """A `Deny` policy refused the DELETE."""

    @property
    def change(self) -> Change:
        """What the write behind this result did to the object. A request is an annotation."""
        return "patched" if self == Result.REQUESTED else "deleted"


class Deleter:
    """Remembers the answer for each object, so one instance should serve a whole deletion."""

    def __init__(
        self,
        *,
        propagation: str | None = None,
        grace_seconds: int | None = None,
        failures_per_kind: int = 1,
    ) -> None:
        """The default propagation is Foreground for built-in workloads, otherwise Background."""
        self._propagation, self._grace_seconds = propagation, grace_seconds
        self._failures_per_kind = failures_per_kind
        self._answers: dict[str, tuple[str, Result]] = {}
        """By UID: the resourceVersion that was answered for, and the answer."""
        self._resend_at: float | None = None
        self._resends = 0

    async def delete(
        self,
        cluster: Cluster,
        targets: Sequence[Target],
        *,
        still_wanted: Callable[[Target, Target], Awaitable[bool]],
        on_change: Callable[[Target, Result], None],
        may_override_use: Callable[[Target], bool] = lambda _: False,
        must_request: Callable[[Target], bool] = lambda _: False,
    ) -> list[WriteFailure]:
        """Sends the DELETEs, several at a time. It does not wait for the objects to go.

        `still_wanted(planned, current)` is asked right before each DELETE. The two are the same
        value unless the object has changed. `on_change` is told of each write that the server
        accepted. `may_override_use` says whether to request the teardown of an object that a
        `Deny` policy finds in use, which makes that policy admit the DELETE. `must_request` says
        that a `BeforeDelete` policy is known to govern the object, so that no DELETE is tried.
        """

        async def attempt(planned: Target, current: Target) -> None:
            if current is not planned and (
                self._is_leaving(current.meta)
                or keep_mark(current.meta, current.ref.group_kind)
                != keep_mark(planned.meta, planned.ref.group_kind)
            ):
                return
            if not await still_wanted(planned, current):
                return
            if must_request(current):
                result = Result.REQUESTED
                self._remember(current.meta, result)
            else:
                result = await self._send(cluster, current, on_change)
            if result == Result.REQUESTED and not names.is_requested(current.meta):
                await self._request_teardown(cluster, current, on_change)
            elif result == Result.IN_USE and may_override_use(current):
                requested = await self._request_teardown(cluster, current, on_change)
                await self._send(cluster, requested, on_change)

        async def reread(target: Target) -> Target | None:
            if not (fresh := await target.reread(cluster)):
                self._remember(target.meta, Result.ALREADY_GONE)
            return fresh

        async def delete_one(planned: Target) -> None:
            await retry_on_conflict(planned.ref, planned, partial(attempt, planned), reread)

        return await write_each(delete_one, targets, self._failures_per_kind)

    def result(self, uid: str) -> Result | None:
        """The latest answer for the object. None if it was not tried, was spared, or failed."""
        answer = self._answers.get(uid)
        return answer[1] if answer else None

    def is_gone(self, uid: str) -> bool:
        return self.result(uid) in (Result.DELETED, Result.ALREADY_GONE)

    def is_due(self, meta: Meta) -> bool:
        """Whether a DELETE of the object in this state could achieve anything new."""
        version, result = self._answers.get(meta.uid, (None, None))
        if self._is_leaving(meta) or result == Result.TERMINATING:
            return False
        return version != meta.resource_version

    def note(self, target: Target) -> str:
        """Why the object is still there."""
        result = self.result(target.meta.uid)
        return target.holder() or (result.value if result else "not deleted yet")

    def schedule_resend(self, outcome: Outcome, awaited: Iterable[Target]) -> Outcome:
        """`outcome`, with a time to come back if any of `awaited` has only been requested."""
        if not any(names.is_requested(t.meta) and not t.meta.terminating for t in awaited):
            return outcome
        now = time.monotonic()
        self._resend_at = self._resend_at or now + _RESEND_BACKOFF.pause(self._resends + 1)
        left = max(self._resend_at - now, 0)
        return outcome.but(again_in=min(left, outcome.again_in or left))

    def expire_requests(self) -> None:
        """Once the time from `schedule_resend` has come, makes requested objects due again."""
        if self._resend_at is not None and time.monotonic() >= self._resend_at:
            self._resend_at, self._resends = None, self._resends + 1
            self._answers = {
                uid: answer
                for uid, answer in self._answers.items()
                if answer[1] != Result.REQUESTED
            }

    def _is_leaving(self, meta: Meta) -> bool:
        """A terminating object is deleted again only to cut its grace period short."""
        grace = self._grace_seconds
        return meta.terminating and (
            grace is None or grace >= (meta.deletion_grace_period_seconds or 0)
        )

    async def _send(
        self, cluster: Cluster, target: Target, on_change: Callable[[Target, Result], None]
    ) -> Result:
        meta, kind = target.meta, target.resource.group_kind
        try:
            with cluster.lister.writing(meta, target.cache):
                gone = await cluster.client.delete(
                    target.resource,
                    meta,
                    propagation=self._propagation or default_propagation(kind),
                    grace_seconds=self._grace_seconds,
                    missing_ok=False,
                )
        except NoSuchObjectError:
            result = Result.ALREADY_GONE
        except ApiError as error:
            if names.refused_by(names.BEFORE_DELETE_RULE, error):
                result = Result.REQUESTED
                if not names.is_requested(meta):
                    return result  # It is remembered once the request has been written.
            elif names.refused_by(names.IN_USE_RULE, error):
                result = Result.REQUESTED if names.is_requested(meta) else Result.IN_USE
            else:
                raise
        else:
            result = Result.DELETED if gone else Result.TERMINATING
            on_change(target, result)
            if gone:
                cluster.lister.replaced(meta, None)
        self._remember(meta, result)
        return result

    async def _request_teardown(
        self, cluster: Cluster, target: Target, on_change: Callable[[Target, Result], None]
    ) -> Target:
        self._answers.pop(target.meta.uid, None)
        patch = {"metadata": {"annotations": {names.REQUESTED: target.meta.uid}}}
        requested = await target.patch(cluster, patch)
        self._remember(requested.meta, Result.REQUESTED)
        on_change(requested, Result.REQUESTED)
        return requested

    def _remember(self, meta: Meta, result: Result) -> None:
        self._answers[meta.uid] = meta.resource_version, result
