"""Saves a subject, what its steps delete and what goes along, for a policy that has `snapshot`."""

import asyncio
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager

import structlog

from controller.api import names
from controller.engine.context import Context
from controller.engine.snapshots import collect
from controller.engine.snapshots.format import ClusterIdentity, SnapshotError
from controller.engine.snapshots.in_secrets import Batch, is_snapshot
from controller.engine.target import Target
from controller.graph.cascade import DeleteRequest
from controller.kube.cluster import Cluster
from controller.kube.errors import KubeError
from controller.kube.item import Item
from controller.policy import ownership
from controller.policy.outcome import listing
from controller.policy.steps import Step
from controller.reconcilers.services import Services
from controller.reconcilers.subject.publisher import Publisher

log = structlog.get_logger()


class SubjectSnapshot:
    """It remembers only in memory what it has saved. After a restart, it saves that again.

    Its methods raise `SnapshotError`.
    """

    def __init__(self, context: Context, publisher: Publisher, services: Services) -> None:
        self._context, self._publisher = context, publisher
        self._namespace, self._along = services.snapshot_namespace, services.along
        self._home: ClusterIdentity | None = None
        self._record_uid = ""
        self._saved: dict[str, str] = {}
        """By UID, the resourceVersion that was saved."""
        self._repeats: list[Batch] = []
        """The batches in which every object had been saved before."""
        self._noted_unread = ""
        self._lock = asyncio.Lock()

    async def save(
        self, step: Step | None = None, due: Sequence[Target] = (), later: Sequence[Target] = ()
    ) -> None:
        """Saves the subject, the objects that are `due` to be deleted now, and the `later` ones.

        Those may be collected along with the first. One that has changed is saved again before
        each DELETE.
        """
        async with self._saving():
            saved = self._saved
            stale = [
                *filter(self._has_changed, due),
                *(t for t in later if t.meta.uid not in saved),
            ]
            if step and stale:
                await self._save(await self._context.cluster(step), stale, step.cluster or "")
            saved |= {t.meta.uid: _version(t) for t in stale}

    async def save_along(self, step: Step, requests: Sequence[DeleteRequest]) -> None:
        """Not in a guest cluster, to which `restore` brings nothing back."""
        if not step.cluster:
            async with self._saving():
                await self._save_along(requests)

    @asynccontextmanager
    async def _saving(self) -> AsyncIterator[None]:
        try:
            async with self._lock:
                await self._save_subject()
                yield
        except (KubeError, SnapshotError) as error:
            raise SnapshotError(
                f"cannot save the snapshot of {self._context.ref} in namespace {self._namespace}, "
                f"so nothing more is deleted: {error}"
            ) from None

    async def _save_subject(self) -> None:
        """A record that has been deleted and written afresh has taken its Secrets with it."""
        context = self._context
        record = self._publisher.file.meta or await self._publisher.save()
        if record.uid != self._record_uid:
            self._saved, self._repeats, self._noted_unread = {}, [], ""
            if not context.subject_is_gone:
                await self._save_along([DeleteRequest(Item(context.resource, context.subject))])
            await self._save(context.home, [Target.of(context.resource, context.subject)])
            self._record_uid = record.uid

    async def _save_along(self, requests: Sequence[DeleteRequest]) -> None:
        context, policy = self._context, self._context.policy
        if not policy.snapshot or policy.snapshot.only_selected:
            return
        items, kinds = await self._along.find(context.account(), policy.name, requests)
        # A step may have saved a terminating object as it was before its finalizers began.
        found = (Target.of(each.resource, each.meta) for each in items if not each.meta.terminating)
        stale = [t for t in found if t.meta.uid != context.subject.uid and self._has_changed(t)]
        if unread := listing(kinds):
            detail = f"the serviceAccount may not read {unread} outside its namespaces"
            why = {"subject": str(context.ref), "policy": policy.name, "detail": detail}
            log.warning("snapshot may be incomplete", **why)
        is_news = unread != self._noted_unread
        await self._save(context.account(), stale, unread=unread if is_news else "")
        self._noted_unread = unread
        self._saved |= {t.meta.uid: _version(t) for t in stale}

    def _has_changed(self, target: Target) -> bool:
        """What becomes of a saved object once its deletion has begun is not worth restoring."""
        saved = self._saved.get(target.meta.uid)
        return saved is None or (saved != _version(target) and not names.is_ending(target.meta))

    async def _save(
        self, source: Cluster, targets: Sequence[Target], guest: str = "", unread: str = ""
    ) -> None:
        # If a policy governs every Secret, a snapshot of a snapshot would keep it for ever.
        targets = [each for each in targets if not is_snapshot(each)]
        if not (targets or unread):
            return
        context, client = self._context, self._context.home.client
        self._home = self._home or await collect.identify(client)
        record = self._publisher.file.meta or await self._publisher.save()
        batch = Batch(
            client,
            self._namespace,
            context.policy.name,
            Target.of(context.resource, context.subject),
            ownership.reference_to(names.RECORDS, record),
            unread,
        )
        await batch.save(self._home, source.client, targets, guest)
        await self._discard_outdated_by(batch)
        if not unread and all(each.meta.uid in self._saved for each in targets):
            self._repeats.append(batch)

    async def _discard_outdated_by(self, latest: Batch) -> None:
        """An object that keeps changing while it cannot be deleted must not pile up Secrets."""
        for batch in list(self._repeats):
            batch.intact -= latest.intact
            if not batch.intact:
                self._repeats.remove(batch)
                await batch.discard("a later save has the same objects")


def _version(target: Target) -> str:
    return target.meta.resource_version
