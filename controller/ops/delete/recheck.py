"""Checks again what a plan rests on: keep marks and locks, the policies, a Helm release's revision.

Each check raises `HeldError` if the plan is outdated, and changes nothing.
"""

from contextlib import suppress

from controller.api import names
from controller.graph.keep import keep_mark
from controller.kube.client import Query
from controller.kube.cluster import Cluster
from controller.kube.concurrency import together
from controller.kube.editing import same
from controller.kube.errors import ForbiddenError, NotFoundError
from controller.kube.item import Item
from controller.kube.objects import Meta
from controller.ops.delete.guards import Guards
from controller.ops.delete.remaining import Remaining
from controller.ops.plan.deletion_plan import DeletionPlan
from controller.ops.plan.policies.governing import Policies
from controller.policy.outcome import HeldError, refusal


def outdated(change: str) -> HeldError:
    return refusal(f"{change}; run the command again to see the new plan")


class Recheck:
    def __init__(
        self, cluster: Cluster, plan: DeletionPlan, guards: Guards, remaining: Remaining
    ) -> None:
        self._cluster, self._plan, self._guards, self._remaining = cluster, plan, guards, remaining
        self._planned = {item.meta.uid: item.meta for item in plan.items}
        self._members = {item.meta.uid for item in plan.members}

    async def check_all(self) -> None:
        """Reads every object that remains, the policies and the release, all at the same time."""
        remaining = self._remaining
        await together(self._read_objects, self._read_policies, self.check_release)
        for uid, item in remaining.present.items():
            if item.meta.terminating:
                continue
            if error := remaining.hidden.get(uid):
                raise refusal(f"cannot check {item.ref} again: {error}")
            self.check_marks_and_membership(item)
            self._check_policies(item)

    async def check_release(self) -> None:
        target = self._plan.target
        if not target.records:
            return
        from controller.ops.helm import storage

        if new := await storage.changed_since(self._cluster.client, target.records):
            raise outdated(f"{target.title} has changed since the plan (revision {new.revision})")

    async def check_object(self, item: Item) -> None:
        """For an object whose DELETE is about to be sent on this resourceVersion."""
        planned = self._planned.get(item.meta.uid)
        if not planned or planned.resource_version != item.meta.resource_version:
            self.check_marks_and_membership(item)
            await self._check_fields(item)
            guarded = await self._guards.wait_for(item)
            self._guards.check_as_planned(guarded, self._plan.plans.get(item.meta.uid))

    def check_marks_and_membership(self, item: Item) -> None:
        """A mark counts unless the plan has shown it, so any on a new object does."""
        if item.meta.terminating:
            return
        planned, mark = self._planned.get(item.meta.uid), keep_mark(item.meta, item.ref.group_kind)
        if mark and not (planned and keep_mark(planned, item.ref.group_kind) == mark):
            raise outdated(f"{item.ref} has changed since the plan ({mark})")
        if item.meta.uid in self._members and not self._plan.target.still_member(item.meta):
            raise outdated(
                f"{item.ref} has changed since the plan (it no longer belongs to the target)"
            )

    async def _check_fields(self, item: Item) -> None:
        if (fields := self._plan.target.fields) and item.meta.uid in self._members:
            client, meta = self._cluster.client, item.meta
            query = Query(item.resource, meta.namespace, name=meta.name, fields=fields)
            if not (await client.list_meta(query))[0] and await same(client, item.resource, meta):
                raise outdated(f"{item.ref} has changed since the plan (it fails {fields})")

    def _check_policies(self, item: Item) -> None:
        then, now = self._plan.previews.policies, self._guards.policies
        if now is then:
            return
        for name in sorted({each.name for each in (*then.candidates(item), *now.candidates(item))}):
            old, new = _stored(then, name), _stored(now, name)
            is_deleted_by_plan = old and old.uid in self._planned
            if _revision(old) != _revision(new) and not is_deleted_by_plan:
                raise outdated(f"policy {name}, for {item.ref}, has changed since the plan")

    async def _read_objects(self) -> None:
        await self._remaining.update(list(self._remaining.present.values()), live=True)

    async def _read_policies(self) -> None:
        """Compiling them is slow, so their metadata says whether that is needed."""
        known, cluster = self._guards.policies, self._cluster
        if not (known.complete and cluster.discovery.lookup(names.POLICIES.group_kind)):
            return
        installed: list[Meta] = []
        # The plan itself may have deleted their CRD, or the role that let the user list them.
        with suppress(NotFoundError, ForbiddenError):
            installed, _ = await cluster.client.list_meta(Query(names.POLICIES))
        if {*map(_revision, installed)} != {_revision(p.stored) for p in known.by_name.values()}:
            self._guards.policies = (
                await Policies.read(cluster) if installed else Policies({}, complete=True)
            )


def _stored(policies: Policies, name: str) -> Meta | None:
    return policies.by_name[name].stored if name in policies.by_name else None


def _revision(policy: Meta | None) -> tuple[str, int] | None:
    """The generation counts edits of the spec, and the start of the policy's deletion."""
    return (policy.uid, policy.generation) if policy else None
