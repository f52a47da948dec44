"""Sends a plan's DELETEs. What is deleted is what was planned, in a state that has been saved.

A DELETE is conditional on a resourceVersion that was read before the object was saved. After a
conflict it is repeated at once if only the status differs, and otherwise after another save.
"""

import hashlib
from collections.abc import Awaitable, Callable, Sequence

import msgspec

from controller.api import names
from controller.engine.batch import WriteFailure, first_failure
from controller.engine.deleter import Deleter, Result
from controller.engine.target import Target
from controller.graph.relations.ownership import owner_uids
from controller.kube.cluster import Cluster
from controller.kube.errors import ConflictError
from controller.kube.item import Item
from controller.kube.objects import Json, Meta
from controller.ops.delete.guards import Guards
from controller.ops.delete.recheck import Recheck, outdated
from controller.ops.delete.remaining import Remaining
from controller.ops.delete.snapshot import SnapshotUpdater
from controller.ops.plan.targets.object_set import ObjectSet
from controller.policy.outcome import HeldError

# How often an object that keeps changing is saved and tried, before the command gives up.
_ROUNDS = 20
_CHANGED_BY_ANY_WRITE = ("resourceVersion", "generation", "managedFields")


def _digest_without_status(document: Json, _: Meta, /) -> bytes:
    metadata = document["metadata"] | dict.fromkeys(_CHANGED_BY_ANY_WRITE)
    content = document | {"metadata": metadata, "status": None}
    return hashlib.sha256(msgspec.json.encode(content, order="sorted")).digest()


class _DigestedTarget(Target):
    """One read after a conflict gives both the new resourceVersion and what has changed."""

    async def reread(self, cluster: Cluster) -> Target | None:
        meta = await cluster.lister.reread(
            cluster.client, self.resource, self.meta, _digest_without_status
        )
        return self._replace(meta=meta) if meta else None


class Sender:
    def __init__(
        self,
        cluster: Cluster,
        guards: Guards,
        recheck: Recheck,
        remaining: Remaining,
        snapshot: SnapshotUpdater,
        target: ObjectSet,
    ) -> None:
        self._cluster, self._guards, self._recheck = cluster, guards, recheck
        self._remaining, self._snapshot = remaining, snapshot
        self._plain = Deleter()
        # Foreground would have the collector delete what a subject owns ahead of the steps.
        self._of_subjects = Deleter(propagation="Background")
        self._members = {item.meta.uid for item in target.members}
        grace, orphans = target.grace_seconds, target.propagation == "Orphan"
        self._of_members = Deleter(propagation=target.propagation, grace_seconds=grace)
        self._of_member_subjects = Deleter(
            propagation="Orphan" if orphans else "Background", grace_seconds=grace
        )
        if not target.propagation and grace is None:
            self._members.clear()  # Then a layer is sent in as few batches as possible.

    def result(self, item: Item) -> Result | None:
        return self._deleter_for(item).result(item.meta.uid)

    async def delete(self, items: Sequence[Item]) -> None:
        """Raises `HeldError` unless the deletion of each has been asked for, or it is in use."""

        async def check(_: Target, current: Target) -> bool:
            await self._recheck.check_object(Item(current.resource, current.meta))
            return True

        def must_request(target: Target) -> bool:
            return any(self._guards.governing.get(target.meta.uid, {}).values())

        for deleter in (self._of_member_subjects, self._of_subjects, self._of_members, self._plain):
            due = [i for i in items if self._deleter_for(i) is deleter and deleter.is_due(i.meta)]
            failures = await self._save_and_send(deleter, due, check, must_request)
            for item in due:
                if deleter.is_gone(item.meta.uid):
                    self._remaining.mark_gone(item.meta.uid)
            if outcome := first_failure("delete", failures):
                raise HeldError(outcome)
            await self._check_spared([item for item in due if not self.result(item)])

    async def delete_ownerless(self, items: Sequence[Item]) -> None:
        """One that has new owners, or that the user may not delete, is left to the collector."""

        async def has_same_owners(planned: Target, current: Target) -> bool:
            return owner_uids(current.meta) == owner_uids(planned.meta)

        await self._save_and_send(self._of_subjects, items, has_same_owners, lambda _: False)

    async def _save_and_send(
        self,
        deleter: Deleter,
        items: Sequence[Item],
        is_wanted: Callable[[Target, Target], Awaitable[bool]],
        must_request: Callable[[Target], bool],
    ) -> list[WriteFailure]:
        changed: list[Target] = []

        async def still_wanted(saved: Target, current: Target) -> bool:
            if not await is_wanted(saved, current):
                return False
            digests = {each.meta.extract(_digest_without_status) for each in (saved, current)}
            if len(digests) > 1:
                changed.append(current)
            return len(digests) == 1

        targets = [_DigestedTarget.of(item.resource, item.meta) for item in items]
        for _ in range(_ROUNDS):
            if not targets:
                break
            await self._snapshot.save(Item(each.resource, each.meta) for each in targets)
            failures = await deleter.delete(
                self._cluster,
                targets,
                still_wanted=still_wanted,
                on_change=self._note_result,
                must_request=must_request,
            )
            if lasting := [each for each in failures if not isinstance(each.error, ConflictError)]:
                return lasting
            targets = [*changed, *(each.target for each in failures)]
            changed.clear()
        contended = ConflictError(409, "Conflict", "something else keeps changing it")
        return [WriteFailure(target, contended) for target in targets]

    def _deleter_for(self, item: Item) -> Deleter:
        is_subject = names.policies_on(item.meta)
        of_subjects, plain = self._of_subjects, self._plain
        if item.meta.uid in self._members:
            of_subjects, plain = self._of_member_subjects, self._of_members
        return of_subjects if is_subject or of_subjects.result(item.meta.uid) else plain

    def _note_result(self, target: Target, result: Result) -> None:
        if result == Result.DELETED:
            self._remaining.mark_gone(target.meta.uid)

    async def _check_spared(self, items: Sequence[Item]) -> None:
        """The deleter sent no DELETE for these, as they were terminating or had another mark."""
        await self._remaining.update(items, live=True)
        for item in self._remaining.among(items):
            if not item.meta.terminating:
                await self._recheck.check_object(item)
                raise outdated(f"{item.ref} has changed since the plan")
