"""`--trash-volumes`: the data of a volume outlives its claim by the trash's TTL."""

import time
from collections.abc import Callable

from controller.engine.change_log import log_change
from controller.engine.trash_volumes import VolumeState, next_change, volume_state
from controller.kube.client import Query
from controller.kube.cluster import Cluster
from controller.kube.errors import ConflictError, NoSuchObjectError
from controller.kube.resources import VOLUMES
from controller.runtime.queue import WorkQueue
from controller.runtime.workers import run_workers

_WORKERS = 4


class TrashVolumes:
    def __init__(self, home: Cluster, ttl: float, is_uninstalling: Callable[[], bool]) -> None:
        self._client, self._ttl, self._is_uninstalling = home.client, ttl, is_uninstalling
        self._queue = WorkQueue[str]("trash-volume")
        self._view = home.view(Query(VOLUMES), volume_state, self._queue_all)
        self._view.subscribe(lambda _, new: self._queue.add(new.name) if new else None)

    async def run(self) -> None:
        self._queue_all()
        await run_workers(self._queue, self._reconcile, _WORKERS)

    def _queue_all(self) -> None:
        for each in self._view.store:
            self._queue.add(each.name)

    async def _reconcile(self, name: str) -> float | None:
        meta = self._view.store.get(("", name))
        state: VolumeState | None = meta.extract(volume_state) if meta else None
        if not (meta and state) or self._is_uninstalling():
            return None
        expired_before = time.time() - self._ttl
        if change := next_change(meta, state, expired_before):
            try:
                await self._client.merge_patch(VOLUMES, meta, change[0])
            except (ConflictError, NoSuchObjectError):
                return None  # The event of that change queues it again.
            log_change("patched", VOLUMES, meta, detail=change[1])
        elif state.released_at and state.released_at > expired_before:
            return state.released_at - expired_before
        return None
