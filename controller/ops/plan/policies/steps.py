"""One policy's share of a plan: the previews of its steps, and what would hold them."""

import time
from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import partial
from typing import NamedTuple

from controller.api import names
from controller.api.record import Reason
from controller.engine import approvals, records
from controller.engine.actions import ACTIONS
from controller.engine.context import Context
from controller.engine.guests import Guests
from controller.engine.in_use.usage import live_use
from controller.engine.selecting.kept_dependents import holders_of_kept
from controller.engine.steps.preview import Preview, preview
from controller.engine.target import Target
from controller.graph.cascade import DeleteRequest, Propagation
from controller.graph.keep import keep_mark
from controller.kube import clock
from controller.kube.client import Client
from controller.kube.cluster import Cluster
from controller.kube.decoding import meta_of
from controller.kube.errors import ForbiddenError, KubeError
from controller.kube.item import Item
from controller.ops.plan.dependents import what_precedes
from controller.ops.plan.output import Hold, PlannedObject, PolicyPlan, StepPlan
from controller.ops.plan.policies import rights
from controller.ops.plan.policies.governing import MatchedPolicy
from controller.policy import expiry, stored_progress
from controller.policy.faults import PolicyError
from controller.policy.outcome import EXPECTED, Outcome, explain
from controller.policy.permissions import OneTeardown, needs
from controller.policy.policy import Policy
from controller.policy.steps import Step

_HOLDS_BEFORE_THE_FIRST_STEP = (
    Reason.DEFINITION_DELETED,
    Reason.DELAYED,
    Reason.TOO_MANY_DELETIONS,
    Reason.NAMESPACE_DELETED,
    Reason.ORPHANED,
)


class ClusterDeletions(NamedTuple):
    """A cluster in which steps delete, and what they delete there."""

    cluster: Cluster
    deleted: list[DeleteRequest]


class _PreviewContext(Context):
    reads_as_caller = False
    """Whether the steps are read as the user, who may not impersonate the policy's account."""
    controller: str | None = None

    def account(self) -> Cluster:
        return self.home if self.reads_as_caller else super().account()

    async def client_of_a_run(self, step: Step) -> Client | None:
        """The plan must not spare an object for a keep mark that only the user can see."""
        if step.cluster or (self.policy.account and not self.reads_as_caller):
            return await super().client_of_a_run(step)
        return None if self.reads_as_caller else await client_of(self.home, self.controller)


async def client_of(cluster: Cluster, user: str | None) -> Client | None:
    """For a user, or by default for the controller. None if we may not impersonate it."""
    if not (user := user or await rights.controller_user(cluster)):
        return cluster.client  # With none installed, one runs from a kubeconfig like ours.
    return cluster.as_user(user).client if await rights.may_impersonate(cluster, user) else None


class PolicyPlanner:
    def __init__(
        self, home: Cluster, guests: Guests, match: MatchedPolicy, deleted_too: Collection[str]
    ) -> None:
        self.plan = PolicyPlan(
            match.name,
            match.installed,
            guarded=names.finalizer(match.name) in match.subject.finalizers,
        )
        self.deletions: dict[str, ClusterDeletions] = {}
        self._home, self._match = home, match
        self._context = match.policy and _PreviewContext(
            home, guests, match.policy, match.resource, match.subject
        )
        if self._context:
            self._context.deleted_too = deleted_too

    def close(self) -> None:
        if self._context:
            self._context.close()

    async def fill_in(self, controller: str | None, *, under_way: bool) -> None:
        plan, context, fault = self.plan, self._context, self._match.fault
        if fault and (plan.guarded or not plan.installed):
            plan.holds.append(_hold(fault))
        elif fault:
            plan.notes.append(f"It cannot judge this object: {fault.message}")
        if not context:
            return
        policy, context.controller = context.policy, controller
        plan.mode, plan.trigger = policy.spec.mode, policy.spec.trigger
        if policy.spec.paused:
            plan.holds.append(Hold(Reason.PAUSED, f"policy {policy.name} is paused"))
        if fault:
            return
        plan.notes += _start_conditions(policy)
        if policy.expiry and not under_way:
            plan.notes.append(await self._describe_expiry(policy, policy.expiry.notice, controller))
        steps = policy.steps
        ended = await self._ended_steps(context) if under_way and plan.installed else {}
        await self._choose_identity(context)
        await self._check_use(context)
        previews = await preview(context, [each for each in steps if each.name not in ended])
        await self._describe(context, steps, {each.step.name: each for each in previews}, ended)
        active = [each.step for each in previews if not each.skipped]
        wanted = list(needs(policy, OneTeardown(context.own_scope, active, context.inventories)))
        for user, by_account in ((controller, False), (plan.service_account, True)):
            if user and not (by_account and context.reads_as_caller):
                own = [each for each in wanted if each.by_account == by_account]
                plan.missing_permissions += await rights.missing(self._home, user, own, plan.notes)

    async def _describe_expiry(self, policy: Policy, notice: float, controller: str | None) -> str:
        resource, subject = self._match.resource, self._match.subject
        if owner := expiry.controller_of(subject):
            return f"The object does not expire, because {owner} controls it."
        if mark := keep_mark(subject, resource.group_kind):
            return f"The object does not expire, because it is kept: {mark}."
        requests = [DeleteRequest(Item(resource, subject))]
        rights_of = partial(client_of, self._home, controller)
        try:
            holders = await holders_of_kept(
                self._home, policy.name, requests, rights_of, every_kind=True
            )
        except KubeError as error:
            return f"The object does not expire while its dependents cannot be read: {error}."
        if reason := holders.get(subject.uid):
            return f"The object does not expire, because {reason}."
        try:
            deadline = expiry.deadline(subject, policy.lifetime(resource, subject))
        except PolicyError as error:
            return f"The object does not expire: {error}."
        self.plan.expires_at = str(deadline)
        move = expiry.next_move(subject, deadline.at, notice)
        goes = move.at if move.deletes else max(deadline.at, time.time() + notice)
        late = f", and its notice lasts until {clock.stamp(goes)}" if goes > deadline.at + 1 else ""
        return f"The object {'would expire' if policy.audits else 'expires'} at {deadline}{late}."

    async def _ended_steps(self, context: Context) -> Mapping[str, str]:
        """Reads the record of a teardown under way, for the steps that will not run again."""
        policy = context.policy
        name = names.record_name(policy.name, context.subject.uid)
        try:
            document = await self._home.client.get(names.RECORDS, "", name)
        except ForbiddenError:
            self.plan.notes.append("You may not read its record, so some steps may have finished.")
            return {}
        if not document or not (stored := records.parse(document)):
            return {}
        given = approvals.given(meta_of(document))
        if approvals.names_no_step(given):
            given |= approvals.for_shown_steps(stored, policy)
        context.over_limit_approved = approvals.approved_steps(given, policy)
        if stored.status.reason in _HOLDS_BEFORE_THE_FIRST_STEP:
            self.plan.holds.append(Hold(stored.status.reason, stored.status.message))
        progress = stored_progress.restore(stored, policy)
        self.plan.pinned = progress.started is not None
        context.inventories = progress.inventories
        return {
            step.name: ended
            for step in policy.steps
            if (ended := progress.steps[step.name].ended) and not progress.is_confirmable(step)
        }

    async def _choose_identity(self, context: _PreviewContext) -> None:
        try:
            user = self.plan.service_account = context.account().client.user
        except PolicyError:
            return  # Each step reports it.
        if user and not await rights.may_impersonate(self._home, user):
            context.reads_as_caller = True
            self.plan.notes.append(
                f"You may not impersonate {user}, so this shows what you can see, "
                "and that account's permissions were not checked."
            )

    async def _check_use(self, context: Context) -> None:
        policy = context.policy
        if not policy.referrers:
            return
        try:
            use = await live_use(self._home, policy, context.resource, context.subject)
        except EXPECTED as error:
            self.plan.notes.append(f"What uses it is unknown: {explain(error).message}")
            return
        if not (outcome := use.hold()):
            return
        if policy.audits:
            self.plan.notes.append(f"Under mode: Enforce it would be held: {outcome.message}")
            return
        users = sorted({each.ref: each for each in use.users}.values(), key=lambda each: each.ref)
        hold = _hold(outcome, [PlannedObject.of(each.resource, each.meta) for each in users])
        if policy.denies and users:
            hold.message += "; a DELETE is refused until that ends"
        self.plan.holds.append(hold)

    async def _describe(
        self,
        context: Context,
        steps: Sequence[Step],
        previews: Mapping[str, Preview],
        ended: Mapping[str, str],
    ) -> None:
        deleted = {
            name: {each.meta.uid for each in found.plan.targets}
            for name, found in previews.items()
            if found.step.action.deletes
        }
        for step in steps:
            described = StepPlan(step.name, step.action.name, list(step.after), step.cluster or "")
            self.plan.steps.append(described)
            found = previews.get(step.name)
            if not found or found.skipped:
                skipped = found or ended[step.name] == "Skipped"
                described.state = "Skipped" if skipped else "Finished"
                continue
            earlier = {name: deleted[name] for name in sorted(step.ancestors) if name in deleted}
            _fill(described, found, earlier, context.policy)
            if step.action.deletes and found.plan.layers and not context.policy.audits:
                orphans = ACTIONS[step.action.name].orphans(step)
                propagation: Propagation = "Orphan" if orphans else "Background"
                in_cluster = ClusterDeletions(await context.cluster(step), [])
                self.deletions.setdefault(described.cluster, in_cluster).deleted.extend(
                    DeleteRequest(Item(each.resource, each.meta), propagation)
                    for each in found.plan.targets
                )


def _fill(plan: StepPlan, found: Preview, earlier: Mapping[str, set[str]], policy: Policy) -> None:
    action_plan, spec = found.plan, found.step.spec
    gone_by_then = set().union(*earlier.values())
    for layer in action_plan.layers:
        left = sorted((t for t in layer if t.meta.uid not in gone_by_then), key=lambda t: t.ref)
        if left:
            plan.layers.append([_planned(each, _remark(each, plan), plan) for each in left])
    plan.kept = [
        _planned(t, why, plan)
        for t, why in sorted(action_plan.kept, key=lambda k: k[0].ref)
        if t.meta.uid not in gone_by_then
    ]
    plan.waits_until_gone = ACTIONS[plan.action].waits_until_gone(found.step)
    if action_plan.hold:
        plan.hold = _hold(action_plan.hold)
    if action_plan.note:
        plan.notes.append(f"would {action_plan.note}")
    plan.notes += ACTIONS[plan.action].remarks(found.step)
    if already := sum(each.meta.uid in gone_by_then for each in action_plan.targets):
        plan.notes.append(f"also selects {already:,} that an earlier step deletes")
    plan.notes += [
        f"{kind} is not served, so it has no objects"
        for kind in dict.fromkeys(each.kind for each in found.unserved)
    ]
    if spec.timeout and not policy.audits:
        then = "moves on" if spec.on_timeout == "Continue" else "reports it and keeps waiting"
        plan.notes.append(f"after {spec.timeout} it {then}")


def _remark(target: Target, step: StepPlan) -> str:
    if target.meta.terminating or not step.deletes:
        return target.holder()
    return what_precedes(target.resource, target.meta)


def _planned(target: Target, note: str, step: StepPlan) -> PlannedObject:
    return PlannedObject.of(target.resource, target.meta, note, step.cluster)


def _hold(outcome: Outcome, objects: Sequence[PlannedObject] = ()) -> Hold:
    return Hold(str(outcome.reason), outcome.message, list(objects))


def _start_conditions(policy: Policy) -> Iterator[str]:
    if policy.delay and not policy.audits:
        yield f"No step starts until the subject has been held for {policy.spec.delay}."
    if (limit := policy.spec.limits.subjects) and not policy.audits:
        yield (
            f"No step starts if more than {limit.count:,} deletions are asked for within "
            f"{limit.per}."
        )
