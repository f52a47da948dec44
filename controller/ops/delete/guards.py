"""No object is deleted before each policy that matches it has put its finalizer on."""

import asyncio
import time
from collections.abc import Sequence

from controller.api import names
from controller.kube import editing
from controller.kube.cluster import Cluster
from controller.kube.concurrency import concurrently
from controller.kube.item import Item
from controller.ops.plan.output import Plan
from controller.ops.plan.policies.governing import Policies, governance
from controller.policy.outcome import refusal

# A controller guards within milliseconds. This outlasts a change of leader.
_GUARD_SECONDS = 30.0
_BETWEEN_READS = 0.2

Governing = dict[str, bool]
"""The policies that govern an object, and whether each is `BeforeDelete`."""


class Guards:
    def __init__(self, cluster: Cluster, policies: Policies, patience: float | None) -> None:
        self.policies = policies
        self.governing: dict[str, Governing] = {}
        """By UID, for the objects that have been waited for and that a policy governs."""
        self._cluster, self._patience = cluster, patience or _GUARD_SECONDS

    async def wait_for_all(self, items: Sequence[Item]) -> list[Item]:
        """The objects as they are once they are guarded."""
        candidates = [item for item in items if self.policies.candidates(item)]
        guarded = {each.meta.uid: each for each in await concurrently(self.wait_for, candidates)}
        return [guarded.get(item.meta.uid, item) for item in items]

    async def wait_for(self, item: Item) -> Item:
        deadline = time.monotonic() + self._patience
        while True:
            governing = self.governing[item.meta.uid] = await self._judge(item)
            missing = [n for n in governing if names.finalizer(n) not in item.meta.finalizers]
            if not missing or item.meta.terminating:
                return item
            if time.monotonic() >= deadline:
                raise refusal(
                    f"policy {missing[0]} matches {item.ref} but has not guarded it after "
                    f"{self._patience:g}s; see that the controller is running, and "
                    f"`kubectl get teardownpolicy {missing[0]}`"
                )
            await asyncio.sleep(_BETWEEN_READS)
            if not (meta := await editing.same(self._cluster.client, item.resource, item.meta)):
                return item
            item = item._replace(meta=meta)

    def check_as_planned(self, item: Item, plan: Plan | None) -> None:
        now = self.governing.get(item.meta.uid, {})
        planned = {
            each.name: each.trigger == "BeforeDelete" and each.mode != "Audit"
            for each in (plan.policies if plan else ())
            if each.guarded or each.name in now
        }
        if now != planned and not (item.meta.terminating or (plan and plan.under_way)):
            raise refusal(f"the policies of {item.ref} have changed since the plan; try again")

    async def _judge(self, item: Item) -> Governing:
        """A policy that guards the object and cannot judge it counts as a match."""
        governing = {}
        for each in (await governance(self._cluster, self.policies, item)).matches:
            if not each.fault or names.finalizer(each.name) in item.meta.finalizers:
                governing[each.name] = bool(each.policy and each.policy.before_delete)
            elif not item.meta.terminating and self._is_candidate(each.name, item):
                raise refusal(
                    f"policy {each.name} cannot tell whether it governs {item.ref}: "
                    f"{each.fault.message}"
                )
        return governing

    def _is_candidate(self, name: str, item: Item) -> bool:
        stored = self.policies.by_name[name].stored
        is_deleted = stored and stored.terminating
        return not is_deleted and any(name == each.name for each in self.policies.candidates(item))
