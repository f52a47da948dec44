"""The role reconciler: lets a deleted ClusterRole go once no policy or tracker needs it.

policy/needed_by.py describes the finalizers. Every shard may remove them, since the only question
is whether the policy or tracker still exists, and the server answers that.
"""

import structlog

from controller.kube import editing
from controller.kube.client import Query
from controller.kube.cluster import Cluster
from controller.kube.errors import ApiError
from controller.kube.objects import Json, Meta
from controller.kube.resources import CLUSTER_ROLES
from controller.policy import needed_by
from controller.runtime.events import Recorder
from controller.runtime.queue import WorkQueue

log = structlog.get_logger()


class Roles:
    def __init__(self, home: Cluster, events: Recorder) -> None:
        self.queue = WorkQueue[str]("clusterrole")
        self._client, self._lister, self._events = home.client, home.lister, events
        query = Query(CLUSTER_ROLES, labels=needed_by.AGGREGATE)
        self._roles = home.view(query, on_state=self._queue_terminating)
        self._roles.subscribe(self._queue_terminating)
        for resource in needed_by.DOMAINS:
            owners = home.view(Query(resource), on_state=self._queue_terminating)
            owners.subscribe(self._owner_changed)

    def _owner_changed(self, _old: Meta | None, new: Meta | None) -> None:
        if not new:
            self._queue_terminating()

    def _queue_terminating(self, *_: object) -> None:
        for role in self._roles.store:
            if role.terminating:
                self.queue.add(role.name)

    async def reconcile(self, name: str) -> None:
        cached = self._roles.store.get(("", name))
        # A released role takes with it the right to patch it, so a second try would be refused.
        role = cached and self._lister.latest(cached)
        if not role or not role.terminating:
            return
        unneeded = []
        for finalizer in role.finalizers:
            if not (owner := needed_by.owner_of(finalizer)):
                continue
            resource, ref = owner
            if await self._client.get_meta(resource, "", ref.name):
                message = f"This role stays until {ref}, which needs it, has been deleted"
                self._events.emit(CLUSTER_ROLES, role, "StillNeeded", message)
            else:
                unneeded.append(finalizer)
        if unneeded:
            await self._remove(role, unneeded)

    async def _remove(self, role: Meta, finalizers: list[str]) -> None:
        def change(meta: Meta) -> Json | None:
            kept = [each for each in meta.finalizers if each not in finalizers]
            return {"metadata": {"finalizers": kept}} if kept != list(meta.finalizers) else None

        try:
            stored = await editing.edit(self._client, CLUSTER_ROLES, role, change)
        except ApiError as error:
            message = (
                f"Cannot remove the finalizer {finalizers[0]}: {error}. "
                "The role must grant `patch` on itself, under its own name"
            )
            self._events.emit(CLUSTER_ROLES, role, "ReleaseFailed", message, warning=True)
            raise
        self._lister.replaced(role, stored)
        log.info("role released", role=role.name, finalizers=finalizers)
