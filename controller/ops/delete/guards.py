"""No object is deleted before each policy that matches it has put its finalizer on."""

import asyncio
import time
from collections.abc import Sequence

from controller.api import names
from controller.kube import editing
from controller.kube.cluster import Cluster
from controller.kube.concurrency import concurrently
from controller.kube.item import Item
from controller.ops.plan.governing import Policies
from controller.ops.plan.model import Plan
from controller.policy.faults import PolicyError
from controller.policy.matching import match
from controller.policy.outcome import refusal
from controller.policy.policy import Policy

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
        for name, kind, policy, stored, error in self.policies.candidates(item):
            if kind != item.resource.group_kind or (stored and stored.terminating):
                continue
            try:
                matches = bool(policy and await self._matches(policy, item))
            except PolicyError as fault:
                matches, error = False, fault
            is_guarded = names.finalizer(name) in item.meta.finalizers
            if error and not (is_guarded or item.meta.terminating):
                raise refusal(f"policy {name} cannot tell whether it governs {item.ref}: {error}")
            if matches or (error and is_guarded):
                governing[name] = bool(policy and policy.before_delete)
        return governing

    async def _matches(self, policy: Policy, item: Item) -> bool:
        """`when` reads the version that the policy names."""
        resource, meta = self._cluster.discovery.lookup(*policy.subject) or item.resource, item.meta
        if policy.when and policy.body:
            whole = await self._cluster.client.get_meta(resource, *meta.key, (policy.body,))
            if not whole:
                return names.finalizer(policy.name) in meta.finalizers
            meta = whole
        found = match(policy, resource, meta)
        if found.fault:
            raise PolicyError("spec.subject.when", found.fault.message.partition(": ")[2])
        return bool(found.governs)
