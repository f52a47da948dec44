"""Plans the deletion of a set of objects. It reads and sends dry runs, and stores nothing.

A draft says which objects to ask the server about, and the answers may change the draft, as when a
policy's steps delete more. Once they no longer do, the forecast and the checks complete it.
"""

from functools import partial

from controller.engine.reader import GraphReader
from controller.graph.objects import ObjectGraph
from controller.kube.concurrency import together
from controller.ops.plan.checks import admission, kubectl_flags, outages, refusals
from controller.ops.plan.checks.caller import Caller
from controller.ops.plan.deletion_plan import DeletionPlan, PlanOptions
from controller.ops.plan.draft import ServerAnswers, draft
from controller.ops.plan.forecast import forecast, not_put_in_order
from controller.ops.plan.forecast.holds import breaks_not_held
from controller.ops.plan.policies.governing import Policies
from controller.ops.plan.policies.subjects import Subjects
from controller.ops.plan.targets.object_set import ObjectSet
from controller.policy.ownership import FINALIZER

__all__ = ["PlanOptions", "plan_deletion"]


async def plan_deletion(
    reader: GraphReader, target: ObjectSet, options: PlanOptions, policies: Policies
) -> DeletionPlan:
    """Raises `KubeError`."""
    cluster = reader.cluster
    for item in (*target.members, *target.last):
        reader.graph.add(item)
    drafter = _Drafter(reader, target, options, policies)

    def first_questions(graph: ObjectGraph) -> None:
        if forecast(graph, drafter.draft(graph)).items:
            outages.ask_early(graph)

    # Both only fill caches, so that later questions need no round trip of their own.
    await together(
        partial(reader.read_ahead, first_questions),
        partial(drafter.caller.may_not_delete, refusals.needing_a_review(target.members)),
    )
    plan = await drafter.settle()
    holds = await outages.find(reader, plan)
    refused = await admission.refused_deletes(cluster, plan, holds)
    if refused.left_to_namespace:
        drafter.answers.left_to_container.update(i.meta.uid for i in refused.left_to_namespace)
        plan = await drafter.settle()

    subjects, direct = drafter.subjects, {item.meta.uid: item for item in plan.deleted_directly}
    kubectl_flags.add_to_plan(plan)
    plan.refusals += refusals.by_locks(plan.deleted_directly, plan.along)
    # The preview of a policy that is not installed should need nothing but read access.
    tried = [item for item in direct.values() if not plan.previews.has_policy_from_file(item)]
    plan.refusals += await refusals.by_dry_run(cluster, tried)
    own = [item for item in (*plan.members, *target.last) if item.meta.uid in direct]
    plan.refusals += await refusals.by_rights(drafter.caller, own)
    plan.refusals += subjects.resolve_in_use_holds(plan.uids, direct)
    plan.warnings += subjects.warnings
    plan.notes += subjects.closing_notes()
    if drafter.forbidden_kinds:
        plan.notes.append(not_put_in_order("you may not delete", sorted(drafter.forbidden_kinds)))

    plan = await reader.ask(partial(forecast, drafted=plan))
    plan.breaks = await reader.ask(partial(breaks_not_held, plan=plan))
    plan.holds += holds
    admission.add_to_plan(refused, plan)
    return plan


class _Drafter:
    def __init__(
        self, reader: GraphReader, target: ObjectSet, options: PlanOptions, policies: Policies
    ) -> None:
        self.caller = Caller(reader.cluster)
        self.subjects = Subjects(
            reader.cluster, policies, options.controller_user, options.dependents
        )
        self.answers = ServerAnswers(self.subjects.previews)
        self.draft = partial(draft, target=target, options=options, answers=self.answers)
        self.forbidden_kinds: set[str] = set()
        self._reader = reader
        self._has_asked_about_contents = False
        self._asked_trackers: set[str] = set()

    async def settle(self) -> DeletionPlan:
        while True:
            plan = await self._reader.ask(self.draft)
            # The policies of the members come first, since a governed Namespace is not emptied.
            if await self.subjects.add(plan.members, even_ungoverned=plan.target.single):
                continue
            if await self._ask_about_trackers(plan):
                continue
            changes = [await self.subjects.add(plan.items), await self._ask_about_contents(plan)]
            if not any(changes):
                return plan

    async def _ask_about_trackers(self, plan: DeletionPlan) -> bool:
        """Returns whether the answers change the draft."""
        spared, going = self.answers.spared_by_trackers, plan.cascade.going
        before = len(spared)
        # The draft may have kept a member only for the sake of what that would itself spare.
        for item in (*plan.target.members, *plan.items) if plan.options.dependents else ():
            uid = item.meta.uid
            if FINALIZER not in item.meta.finalizers or uid in self._asked_trackers:
                continue
            self._asked_trackers.add(uid)
            propagation = going[uid].propagation if uid in going else plan.target.propagation
            if propagation in (None, "Background"):
                from controller.ops.plan.trackers import spared_by

                for kept in await spared_by(self._reader, item, plan.options.controller_user):
                    spared[uid, kept.item.meta.uid] = kept
        return len(spared) > before

    async def _ask_about_contents(self, plan: DeletionPlan) -> bool:
        """Returns whether the answers change the draft."""
        if self._has_asked_about_contents:
            return False
        self._has_asked_about_contents = True
        answers, direct = self.answers, {item.meta.uid for item in plan.deleted_directly}
        forbidden = await self.caller.may_not_delete(
            [item for item in plan.contents if item.meta.uid in direct]
        )
        self.forbidden_kinds = {str(item.resource) for item in forbidden}
        answers.left_to_container |= {item.meta.uid for item in forbidden}
        answers.left_to_container |= await self.caller.own_access(plan.contents)
        await self.subjects.add(plan.contents)
        answers.left_to_container |= self.subjects.hold_for_namespaces(plan.contents, plan.members)
        if len(direct) > 1:
            answers.own_access = await self.caller.own_access(plan.members)
        return bool(answers.own_access or answers.left_to_container & direct)
