"""What one step selects for each subject of its policy that has not reached that step.

All teardowns at that step share one instance, and so one live list of the subjects. A subject is
evaluated again only if it has changed since the previous list.
"""

import asyncio
import time
from collections import OrderedDict
from collections.abc import Collection, Hashable
from contextlib import suppress
from typing import NamedTuple
from weakref import WeakValueDictionary

from controller.engine import records
from controller.engine.context import Context
from controller.engine.selecting.other_searches import SearchBuilder, guest_of
from controller.kube.client import FEW_NAMESPACES
from controller.kube.cluster import Cluster
from controller.kube.errors import ForbiddenError
from controller.kube.informer import LINGER_SECONDS
from controller.kube.objects import Meta
from controller.kube.offloading import compute
from controller.kube.sharing import SharedReads
from controller.policy import stored_progress
from controller.policy.matching import is_triggered
from controller.policy.outcome import EXPECTED, HeldError, explain
from controller.policy.possible_sharers import PossibleSharers
from controller.policy.sharing import SharingIndex
from controller.policy.steps import Step

# By then, a subject that has reached the step is gone, or its record says how far it has come.
_REMEMBER_ARRIVAL_SECONDS = 600.0


class _Arrival(NamedTuple):
    namespace: str
    time: float


class _ListRequest(NamedTuple):
    cluster: Cluster
    namespaces: Collection[str]


class OtherSubjects:
    def __init__(self, context: Context, step: Step) -> None:
        self.step, self.index = step, SharingIndex()
        self.possible = PossibleSharers(step, context.resource)
        self._client, self._policy = context.home.client, context.policy
        self._builder = SearchBuilder(context, step)
        self._reads: SharedReads[_ListRequest, Exception | None] = SharedReads(context.home.spawn)
        # An edit of the policy does not undo an arrival, and a quick teardown has no record.
        key = context.home, context.policy.name, step.name, guest_of(context, step)
        self._reached = _ARRIVALS.setdefault(key, OrderedDict())
        self._has_read_records = self._is_reading = False
        self._versions: dict[str, dict[str, Hashable]] = {}
        """By namespace and UID, the versions of what each subject's evaluation was based on."""

    @classmethod
    def of(cls, context: Context, step: Step) -> "OtherSubjects":
        """The instance lasts while some teardown refers to it, and for a while after a list."""
        key = step, context.home, context.resource, guest_of(context, step)
        if not (shared := _INSTANCES.get(key)):
            shared = _INSTANCES[key] = cls(context, step)
        return shared

    def has_reached(self, uid: str) -> bool:
        return uid in self._reached

    def mark_reached(self, namespace: str, uid: str) -> None:
        """Each teardown calls this before it looks at the others. So of several that arrive
        together, at least one finds that no other is left, and deletes what they shared."""
        if uid in self._reached:
            return
        now = time.monotonic()
        self._reached[uid] = _Arrival(namespace, now)
        self._forget(namespace, uid)
        oldest = now - _REMEMBER_ARRIVAL_SECONDS
        while not self._is_reading and next(iter(self._reached.values())).time < oldest:
            self._reached.popitem(last=False)
            self._has_read_records = False

    async def refresh(self, cluster: Cluster, namespaces: Collection[str]) -> None:
        """Updates `index` for the subjects of these namespaces, from a list that begins after this
        call. An empty name stands for all of them. The step runs in `cluster`."""
        try:
            request = _ListRequest(cluster, namespaces)
            if failure := await self._reads.ask(None, request, self._read):
                raise failure
        except EXPECTED as error:
            outcome = explain(error)
            message = f"cannot tell what the policy's other subjects select: {outcome.message}"
            raise HeldError(outcome.but(message=message, retry=True)) from None

    async def _read(self, requests: list[_ListRequest]) -> Exception | None:
        """A failure belongs to the teardowns that asked, and must not end the shared task."""
        namespaces = {namespace for each in requests for namespace in each.namespaces}
        if "" in namespaces or len(namespaces) > FEW_NAMESPACES:
            namespaces = {""}
        self._is_reading = True
        try:
            for namespace in namespaces:
                await self._update(requests[-1].cluster, namespace)
        except Exception as error:
            return error
        finally:
            self._is_reading = False
        # The timer keeps the index alive, so that the next teardown need not build it again.
        asyncio.get_running_loop().call_later(LINGER_SECONDS, lambda: self)
        return None

    async def _update(self, cluster: Cluster, namespace: str) -> None:
        """Others read the index meanwhile, so a subject is never missing from it for a moment."""
        reached_before = [u for u, at in self._reached.items() if namespace in ("", at.namespace)]
        subjects = await self._builder.list_subjects(cluster, namespace)
        listed = {meta.uid for meta in subjects}
        ending = {meta.uid for meta in subjects if is_triggered(self._policy.before_delete, meta)}
        for uid in reached_before:
            if uid not in ending:  # It is gone, or its request is withdrawn.
                self._reached.pop(uid, None)
        if not self._has_read_records and ending - self._reached.keys():
            await self._read_records(listed, ending)
        for meta in subjects:
            if self.step.when or meta.uid not in self._reached:
                await self._evaluate(meta, cluster)
        for place in [namespace] if namespace else list(self._versions):
            for uid in self._versions.get(place, {}).keys() - listed:
                self._forget(place, uid)

    async def _evaluate(self, subject: Meta, cluster: Cluster) -> None:
        version = await compute(self._builder.version, subject)
        if self._versions.get(subject.namespace, {}).get(subject.uid) == version:
            return
        searches = await self._builder.searches(subject, cluster)
        if subject.uid in self._reached:
            searches = [each for each in searches if each.subject.skips]
        may_pass = any(each.fault and each.fault.retry for each in searches)
        versions = self._versions.setdefault(subject.namespace, {})
        versions[subject.uid] = None if may_pass else version
        # A subject that skips the step holds nobody with a selection that cannot be evaluated.
        self.index.put(subject.uid, [s for s in searches if not (s.fault and s.subject.skips)])

    async def _read_records(self, listed: Collection[str], ending: Collection[str]) -> None:
        """Finds which subjects reached the step earlier, or under another process."""
        with suppress(ForbiddenError):  # A user who runs `plan` may not be allowed to.
            for _, record in await records.list_records(self._client, policy=self._policy.name):
                subject = record.spec.subject
                # A record is Done just before its subject is released.
                is_open = record.status.phase != "Done" and subject.uid not in listed
                if is_open or subject.uid in ending:
                    own = stored_progress.restore(record, self._policy).steps[self.step.name]
                    if own.ended or own.started is not None:
                        self.mark_reached(subject.namespace, subject.uid)
        self._has_read_records = True

    def _forget(self, namespace: str, uid: str) -> None:
        if versions := self._versions.get(namespace):
            versions.pop(uid, None)
            if not versions:
                del self._versions[namespace]
            self.index.put(uid, ())


_ARRIVALS = WeakValueDictionary[Hashable, OrderedDict[str, _Arrival]]()
_INSTANCES = WeakValueDictionary[Hashable, OtherSubjects]()
