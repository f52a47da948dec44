"""What a teardown's record says it waits for. That is checked against the cluster, because the
controller that wrote it may have stopped since."""

from dataclasses import dataclass
from typing import cast

from controller.api import names
from controller.api.record import ListedObject, Reason, Record, RecordStatus, StepStatus
from controller.engine.actions.base import Action
from controller.graph.kinds import runs_pods
from controller.graph.relations.pod_trouble import pod_trouble
from controller.kube.item import Item
from controller.kube.objects import POD
from controller.kube.resources import JOBS
from controller.kube.status import cause_in
from controller.ops.why import advice, dry_runs, outages, pods, protection, refusals, remedies
from controller.ops.why.explanation import Advice, CauseName, Explanation, Sentence
from controller.ops.why.facts import Facts, Follow
from controller.ops.why.removal import remove
from controller.policy.policy import Policy
from controller.policy.selection import KindSelection
from controller.policy.steps import Step

_ADMISSION = ("WebhookFailed", "WebhookDenied", "AdmissionPolicyDenied")
_SHOWN = 8


@dataclass
class RecordedWait:
    facts: Facts
    subject: Item
    record: Record
    follow: Follow

    @property
    def policy(self) -> str:
        return self.record.spec.policy

    def explain(self) -> list[Explanation]:
        """Empty if all that the record waits for is over."""
        status = self.record.status
        explanation = Explanation(status.reason, f"Policy {self.policy}: {status.message}")
        if status.phase == "Done":
            return []
        if status.reason == Reason.WAITING_FOR_POLICIES:
            return [explanation]
        if status.reason == Reason.PAUSED:
            return self._paused(explanation)
        if status.referrers:
            return self._in_use(explanation)
        steps = [s for s in status.steps if s.state in ("Running", "Blocked") and s.reason]
        if steps and status.reason in {step.reason for step in steps} | {Reason.TIMED_OUT}:
            found = [each for step in steps if (each := self._step(step))]
            if status.reason != Reason.TIMED_OUT:
                return found
            explanation.because = found
        explanation.because += self._outages(status)
        explanation.next = "" if explanation.because else self._advice(status.reason)
        return [explanation]

    def _advice(self, reason: str) -> Advice:
        return advice.for_reason(reason, self.policy, self.subject)

    def _compiled(self, name: str) -> Policy | None:
        policy = protection.policy_named(self.facts, name)
        return policy if isinstance(policy, Policy) else None

    def _paused(self, explanation: Explanation) -> list[Explanation]:
        """One paused policy holds every teardown of the subject."""
        if self.facts.is_unreadable(names.POLICIES.ref("", self.policy)):
            explanation.next = "ask whoever owns the paused policy to resume it"
            return [explanation]
        cause = self.record.status.cause
        named = cause and cause.name_if("PolicyPaused")
        for name in [named] if named else names.policies_on(self.subject.meta):
            explanation.because += protection.paused(self.facts, name)
        return [explanation] if explanation.because else []

    def _in_use(self, explanation: Explanation) -> list[Explanation]:
        """Use under any of a subject's policies holds them all, and shows in each record."""
        facts, status, is_certain = self.facts, self.record.status, True
        for name in names.policies_on(self.subject.meta):
            policy = self._compiled(name)
            using = protection.users(facts, policy, self.subject) if policy else None
            if using:
                return [explanation]  # The users are followed under that policy's finalizer.
            is_certain = is_certain and using is not None
        if is_certain:
            return []
        listed, unseen = facts.still_there(status.referrers)
        if listed:
            users = protection.Users(listed, len(listed))
            return [protection.in_use(facts, self.policy, users, self.follow, "is waiting")]
        explanation.next = self._advice(status.reason)
        return [explanation] if unseen else []

    def _step(self, status: StepStatus) -> Explanation | None:
        policy = self._compiled(self.policy)
        step = next((s for s in policy.steps if s.name == status.name), None) if policy else None
        stored = next((s for s in self.record.spec.steps if s.get("name") == status.name), {})
        message = f"Policy {self.policy}, step {status.name}: {status.message}"
        explanation = Explanation(status.reason, message)
        is_waiting = status.reason in (Reason.WAITING_FOR_OBJECTS, Reason.TIMED_OUT)
        if cluster := stored.get("cluster"):
            if is_waiting or status.reason == Reason.JOB_FAILED:
                explanation.because = [_in_guest(listed, cluster) for listed in status.objects]
        elif status.objects and (is_waiting or status.reason == Reason.JOB_FAILED):
            targets, unseen = self.facts.still_there(status.objects)
            if not targets and not unseen and status.remaining <= len(status.objects):
                return None
            if is_waiting and "job" in stored and targets and not targets[0].meta.terminating:
                explanation.because = [pods.running(self.facts, targets[0], self._way_out())]
            elif is_waiting:
                explanation.because = self._targets(status, step, targets)
            elif targets:
                explanation.next = _run_again(targets[0])
        else:
            refusal = self._refusal_now(status, step)
            explanation.because = refusal or self._outages(status, step)
        if not explanation.roots():
            explanation.next = self._advice(status.reason)
        return explanation

    def _targets(
        self, status: StepStatus, step: Step | None, targets: list[Item]
    ) -> list[Explanation]:
        action = cast("type[Action]", step.action) if step else None
        release = remedies.release(self.subject, names.finalizer(self.policy))
        otherwise = f"; {advice.edit_policy(self.policy)}; or, to skip the rest, run ", release

        def situation(target: Item) -> tuple[str, str]:
            return action.advice(step, target.ref) if action and step else ("", "")

        def advise(target: Item) -> Advice:
            waits, verb = situation(target)
            if verb == "delete":
                return f"{waits}; ", *remove(self.facts, target, otherwise)
            return self._advice(status.reason)

        # Where a step deletes in order, the objects that are not going yet only their turn.
        leaving = [t for t in targets if names.is_ending(t.meta) and not situation(t)[0]]
        staying = [t for t in targets if not names.is_ending(t.meta)]
        waits, verb = situation(staying[0]) if staying else ("", "")
        if leaving or verb or not waits:
            return self.follow(leaving or targets, advise)
        # Whatever makes a condition true may be at work, so nobody needs to delete the objects.
        return self.follow([t for t in targets if names.is_ending(t.meta)], advise) + [
            self._unmet(target, situation(target)[0]) for target in staying[:_SHOWN]
        ]

    def _unmet(self, target: Item, waits: str) -> Explanation:
        kind, message = target.ref.group_kind, f"{target.ref} does not meet the condition yet"
        if runs_pods(kind) and (trouble := pod_trouble(self.facts.graph, target)):
            if kind in (POD, JOBS.group_kind):
                return pods.running(self.facts, target, self._way_out())
            message += f"; {trouble}"
        return Explanation(
            CauseName.CONDITION, message, (waits, *self._way_out()), about=target.ref
        )

    def _way_out(self) -> Sentence:
        release = remedies.release(self.subject, names.finalizer(self.policy))
        return "; to stop waiting, run ", release

    def _refusal_now(self, status: StepStatus, step: Step | None) -> list[Explanation]:
        """If admission has stopped the step's DELETE, a dry run shows whether it still would."""
        cause = status.cause or cause_in(status.message)
        if not (cause and cause.type in _ADMISSION and step and "delete" in step.action.verbs):
            return []
        targets, _ = self.facts.still_there(status.objects)
        for target in (each for each in targets if not each.meta.terminating):
            if found := dry_runs.obstacles(self.facts, target, "DELETE", is_awaited=True):
                return found
        return []

    def _outages(
        self, status: RecordStatus | StepStatus, step: Step | None = None
    ) -> list[Explanation]:
        # Earlier releases stored no cause, but they quote the server, which names a dead webhook.
        if cause := status.cause or cause_in(status.message):
            return refusals.outage_behind(self.facts, cause)
        if status.reason != Reason.UNREACHABLE or not (policy := self._compiled(self.policy)):
            return []
        kinds = [referrer.kind for referrer in policy.referrers]
        if step:
            kinds = [each.kind for each in step.selections if isinstance(each, KindSelection)]
        groups = sorted({each.kind.group for each in kinds})
        return [dead for group in groups for dead in outages.api_services(self.facts, group)]


def _run_again(job: Item) -> Advice:
    logs = f"`kubectl logs job/{job.meta.name} -n {job.meta.namespace}`"
    return (
        f"read {logs} and remove the cause; to run the Job again, delete it: ",
        remedies.delete(job, consequence="Its log is lost, and the step runs the Job again."),
    )


def _in_guest(listed: ListedObject, cluster: str) -> Explanation:
    where = f" -n {listed.namespace}" if listed.namespace else ""
    return Explanation(
        CauseName.GUEST_OBJECT,
        f"{listed} in cluster {cluster}" + (f": {listed.note}" if listed.note else ""),
        f"with the kubeconfig of cluster {cluster}, ask `teardown why` about "
        f"{listed.ref.group_kind} {listed.name}{where}",
    )
