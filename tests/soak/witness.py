"""Judges each change in etcd's history against the model, in the state just before that change.

It shares no code with the controller and trusts nothing that the controller says. A change is
the controller's unless the test announced it beforehand.

An edit of a policy takes a moment to reach the controller. Until the test says that it has, the
witness accepts what either version allows, and from then on only what the new one does.
"""

import itertools
import time
from collections import Counter, defaultdict

from tests.harness.objects import OURS, describe, finalizers
from tests.soak.model import (
    API_VERSION,
    APPROVED,
    BREAKER_COUNT,
    DENY_ORPHAN,
    EXPIRY_MARKS,
    FINISHED,
    NOTICE_SECONDS,
    SUBJECT,
    annotation,
    depends_on,
    is_disputed,
    is_kept,
    is_requested,
    key,
    team_of,
    terminating,
    uid,
    uses,
)
from tests.soak.promises import EARLY, FLOOD, LEFT, ORDER, STUCK, TOUCHED, Breach
from tests.soak.teardown import Teardown

EDITION = "soak.example.com/edition"
"""An annotation that the test changes with each edit of its own."""
SET = "soak.example.com/set"
"""A label on objects that `teardown delete` is asked to delete together, with no policy."""
LATE = "soak.example.com/late"
"""A label on a referrer that came after the steps began. It need stop only the release."""


class Witness:
    def __init__(self, history, policies):
        self.history = history
        self.policies = list(policies)
        """Those in force. Empty it before deleting them."""
        self.announced = set()
        """The test's own removals: (UID, None) for a deletion, or (UID, finalizer)."""
        self.asked_at = {}
        """When the test asked for each deletion, by UID."""
        self.objects, self.product = {}, {}
        """The example kinds, and the product's own, as they now are."""
        self.teardowns = {}
        self._never_held = {}
        """The subjects that went at once, each with its policies, by UID. A record may follow."""
        self.narrowed, self.maybe_narrowed, self.paused = set(), set(), set()
        """The names of the policies that are surely narrowed, may be, and are surely paused."""
        self._left_by_timeouts = set()
        """A DELETE that was sent just before a timeout may land just after the release."""
        self.sets = set()
        """The sets that a command has been asked to delete."""
        self.owed_snapshots, self.owed_files, self.owed_notices = [], [], []
        """Each deletion, as (object, revision), that must have been preceded by a policy's
        snapshot, a command's snapshot, or an Event. `evidence` checks them after the round."""
        self._unapproved = defaultdict(dict)
        """For each policy with a breaker, the subjects that were deleted since it was last lifted,
        by UID, and whether their teardowns have ended without an approval."""
        self.breaches = []
        self.counts = Counter()
        self._revision = 0

    def look(self, *, catch_up=False):
        """Judges what has happened since the last look, and returns the breaches so far."""
        for change in self.history.until_now() if catch_up else self.history.arrived():
            self._take(*change)
        return self.breaches

    def now(self, obj):
        """The same object, by UID, as last seen; None once it is gone."""
        live = self.objects.get(key(obj))
        return live if live and uid(live) == uid(obj) else None

    def expect_edit(self, policy):
        """Call it before narrowing the policy, or widening it again."""
        self.look(catch_up=True)
        self.narrowed.discard(policy.name)
        self.maybe_narrowed.add(policy.name)
        for teardown in self.teardowns.values():
            if teardown.policy == policy:
                teardown.note_edit()

    def job_succeeds(self, job, policy_name, subject_uid, step_name):
        """Call it before the controller can know."""
        self.counts["Jobs run"] += 1
        self._called(describe(job), policy_name, subject_uid, step_name, succeeds=True)

    def request_arrives(self, policy_name, step_name, subject_uid, *, succeeds):
        """Call it before answering."""
        self.counts["HTTP requests answered" if succeeds else "HTTP requests failed"] += 1
        what = f"the request of step {step_name} for {subject_uid}"
        self._called(what, policy_name, subject_uid, step_name, succeeds=succeeds)
        if self._recorded_steps(policy_name, subject_uid).get(step_name) == "Done":
            self._breach(TOUCHED, what, "was sent again after its success had been recorded")

    def set_is_reported_gone(self, name):
        self.look(catch_up=True)
        self.counts["sets deleted by the command"] += 1
        for obj in self.members(name):
            self._breach(LEFT, obj, "is still there, although `teardown delete` has succeeded")

    def conclude(self):
        """The verdict, when the test has nothing more to do and the controller has had its time."""
        self.look(catch_up=True)
        for obj in self.objects.values():
            if obj["kind"] == SUBJECT and (terminating(obj) or is_requested(obj)):
                self._breach(STUCK, obj, f"is still held by {finalizers(obj)}")
            elif not self.policies and any(OURS in each for each in finalizers(obj)):
                self._breach(LEFT, obj, f"still has {finalizers(obj)}")
        for obj in self.unfinished():
            self._breach(LEFT, obj, f"is not finished: {obj.get('status')}")
        return self.breaches

    def unfinished(self):
        """Once the policies are deleted: any that linger, and records that never ended."""
        lingering = () if self.policies else self.product.values()
        return [obj for obj in lingering if obj.get("status", {}).get("phase") != "Done"]

    def _called(self, what, policy_name, subject_uid, step_name, *, succeeds):
        self.look(catch_up=True)
        if subject_uid not in self.asked_at:
            self._breach(TOUCHED, what, "is for a subject that nobody has deleted")
        if teardown := self.teardowns.get((subject_uid, OURS + policy_name)):
            (step,) = (each for each in teardown.policy.steps if each.name == step_name)
            if why := teardown.too_early_for(step):
                self._breach(ORDER, what, f"came, but {why}")
            if succeeds:
                teardown.note_success(step_name)

    def _record(self, policy_name, subject_uid):
        return self.product.get(("Teardown", "", f"{policy_name}.{subject_uid}"), {})

    def _recorded_steps(self, policy_name, subject_uid):
        steps = self._record(policy_name, subject_uid).get("status", {}).get("steps", ())
        return {each["name"]: each["state"] for each in steps}

    def members(self, set_name):
        return [o for o in self.objects.values() if _set_of(o) == set_name and not is_kept(o)]

    def _take(self, revision, old, new):
        self._revision, either = revision, new or old
        is_example = either["apiVersion"] == API_VERSION
        if is_example and old:
            self._judge(old, new)
        if either["kind"] == "TeardownPolicy" and old and new and _is_lifted(old, new):
            self.counts["breakers lifted"] += 1
            self._unapproved[key(new)[2]].clear()
        known = self.objects if is_example else self.product
        if new:
            known[key(new)] = new
        else:
            known.pop(key(old), None)
        if is_example and either["kind"] == SUBJECT:
            self._follow_subject(uid(either), new)
            if not new and not terminating(old):
                self._never_held[uid(old)] = old, [p for p in self.policies if p.governs(old)]
        elif new and new["kind"] == "Teardown" and "deletedAt" in new["spec"]["subject"]:
            self._follow_never_guarded(old, new)
        elif is_example:
            for teardown in self.teardowns.values():
                teardown.note(key(either), new)

    def _follow_subject(self, its_uid, subject):
        for policy in self.policies:
            which = its_uid, policy.finalizer
            if not (subject and _guards(policy, subject) and policy.is_due(subject)):
                self.teardowns.pop(which, None)
            elif which not in self.teardowns:
                self._begin(policy, subject)

    def _follow_never_guarded(self, old, record):
        """For such a subject, the record takes the place of the finalizer."""
        its_uid, status = record["spec"]["subject"]["uid"], record["status"]
        subject, policies = self._never_held.get(its_uid, (None, ()))
        if not (policy := next((p for p in policies if p.name == record["spec"]["policy"]), None)):
            self._breach(TOUCHED, record, "is for a subject that was held, or is not governed")
        elif not old:
            self.counts["subjects torn down although never guarded"] += 1
            self._begin(policy, subject)
        elif status["phase"] == "Done" and (
            teardown := self.teardowns.pop((its_uid, policy.finalizer), None)
        ):
            self._judge_ending(subject, teardown, f"had its record ended as {status['reason']}")

    def _begin(self, policy, subject):
        began, narrowed = self.asked_at[uid(subject)], policy.name in self.maybe_narrowed
        teardown = Teardown(policy, subject, self.objects, began, narrowed=narrowed)
        if narrowed and policy.name not in self.narrowed:
            teardown.note_edit()
        self.teardowns[uid(subject), policy.finalizer] = teardown
        if policy.has_breaker:
            self._unapproved[policy.name][uid(subject)] = False

    def _judge(self, old, new):
        self.counts["changes judged"] += 1
        begins_to_go = not terminating(old) and (not new or terminating(new))
        if begins_to_go and (uid(old), None) not in self.announced:
            if old["kind"] == SUBJECT and is_requested(old):
                self._judge_requested_deletion(old)
            elif old["kind"] == SUBJECT and "ttl" in old["spec"]:
                self._judge_expiry(old)
            elif _set_of(old) in self.sets:
                self._judge_member(old)
            else:
                self._judge_deletion(old)
        for finalizer in set(finalizers(old)) - set(finalizers(new) if new else ()):
            # A DELETE that has found no finalizer ignores one that is added just then.
            if (uid(old), finalizer) not in self.announced and (new or terminating(old)):
                self._judge_release(old, finalizer)
        if (
            new
            and annotation(old, EDITION) == annotation(new, EDITION)
            and _content(old) != _content(new)
        ):
            self._breach(TOUCHED, old, f"was changed to {_content(new)}")

    def _judge_deletion(self, obj):
        self.counts["objects deleted by the controller"] += 1
        objections = {
            teardown: objection or self._hold_on(teardown.subject_key, late_users=False)
            for teardown in self.teardowns.values()
            if (objection := teardown.objection(obj)) is not None
            and not (is_disputed(obj) and teardown.policy.name in self.narrowed)
        }
        if uid(obj) in self._left_by_timeouts:
            return
        if team_of(obj):
            self._judge_shared_deletion(obj)
        if not objections:
            self._breach(TOUCHED, obj, f"was deleted, with {_content(obj)}")
        elif all(objections.values()):
            self._breach(ORDER, obj, f"was deleted, but {next(iter(objections.values()))}")
        elif all(teardown.policy.saves for teardown in objections):
            self.owed_snapshots.append((obj, self._revision))

    def _judge_shared_deletion(self, obj):
        self.counts["shared objects deleted"] += 1
        subjects = [each for each in self.objects.values() if each["kind"] == SUBJECT]
        for policy, subject in itertools.product(self.policies, subjects):
            for step in policy.steps if _guards(policy, subject) else ():
                if step.shares(subject, obj):
                    teardown = self.teardowns.get((uid(subject), policy.finalizer))
                    if not teardown or step.is_skipped(subject):
                        self._breach(TOUCHED, obj, f"was deleted, but {describe(subject)} has it")
                    elif why := teardown.too_early_for(step):
                        self._breach(ORDER, obj, f"was deleted, but for {describe(subject)} {why}")

    def _judge_shared_leftovers(self, subject, teardown, what):
        """One may stay for a subject that is still guarded, or for one that skips the step."""
        for step, remaining in teardown.remaining.items():
            for obj in filter(team_of, remaining.values()):
                self.counts["times that a shared object was spared"] += 1
                if not any(
                    step.is_skipped(other)
                    or ((live := self.now(other)) and _guards(teardown.policy, live))
                    for other in teardown.others
                    if step.shares(other, obj)
                ):
                    self._breach(LEFT, subject, f"{what}, but nobody else has {describe(obj)}")

    def _judge_expiry(self, subject):
        self.counts["subjects that expired"] += 1
        self.owed_notices.append((subject, self._revision))
        expiring = [p.name for p in self.policies if p.expires and _guards(p, subject)]
        if not set(expiring) - self.paused:
            self._breach(TOUCHED, subject, "was deleted, but no policy in force expires it")
        if time.time() < self.asked_at[uid(subject)] + NOTICE_SECONDS:
            self._breach(EARLY, subject, "was deleted before its notice was over")

    def _judge_member(self, obj):
        self.counts["objects deleted by the command"] += 1
        self.owed_files.append((obj, self._revision))
        if is_kept(obj):
            self._breach(TOUCHED, obj, "was deleted, with a keep mark")
        if needing := [describe(o) for o in self.members(_set_of(obj)) if depends_on(o, obj)]:
            self._breach(ORDER, obj, f"was deleted, but {needing} depend on it")

    def _judge_release(self, subject, finalizer):
        if not finalizer.startswith(OURS):
            self._breach(TOUCHED, subject, f"lost another party's finalizer, {finalizer}")
        elif teardown := self.teardowns.get((uid(subject), finalizer)):
            self._judge_ending(subject, teardown, f"lost {finalizer}")
        elif policy := next((p for p in self.policies if p.finalizer == finalizer), None):
            if policy.governs(subject) and not (policy.before_delete and terminating(subject)):
                self._breach(EARLY, subject, f"lost {finalizer} before its deletion was asked for")
            elif not policy.governs(subject):
                self.counts["releases after an opt-out"] += 1

    def _judge_requested_deletion(self, subject):
        self.counts["requested subjects deleted"] += 1
        for policy in self.policies:
            if teardown := self.teardowns.get((uid(subject), policy.finalizer)):
                self._judge_ending(subject, teardown, f"was deleted for {policy.name}")

    def _judge_ending(self, subject, teardown, what):
        policy, owed = teardown.policy, list(teardown.owed())
        self.counts["teardowns completed"] += 1
        if hold := self._hold_on(key(subject), late_users=policy.minds_use or policy.before_delete):
            self._breach(EARLY, subject, f"{what}, but {hold}")
        if policy.saves:
            self.owed_snapshots.append((subject, self._revision))
        if policy.has_breaker:
            self._judge_flood(subject, policy)
        if policy.times_out and teardown.is_late and (owed or teardown.calls):
            self.counts["teardowns that timed out"] += 1
            if "TimedOut" not in self._recorded_steps(policy.name, uid(subject)).values():
                self._breach(LEFT, subject, f"{what} unfinished, and its record does not say so")
            selected = (obj for each in teardown.remaining.values() for obj in each.values())
            self._left_by_timeouts.update(map(uid, selected))
            return
        if teardown.calls:
            self._breach(EARLY, subject, f"{what}, but steps {teardown.calls} have not succeeded")
        self._judge_shared_leftovers(subject, teardown, what)
        for step, obj in owed:
            leaked = step.action == "delete" and not terminating(obj)
            detail = f"{what}, but step {step.name} still has {describe(obj)}"
            self._breach(LEFT if leaked else EARLY, subject, detail)

    def _judge_flood(self, subject, policy):
        """One namespace may use up the limit, and all the others may use it up once more."""
        since_lifted = self._unapproved[policy.name]
        if "TooManyDeletions" in annotation(self._record(policy.name, uid(subject)), APPROVED):
            self.counts["teardowns approved past a breaker"] += 1
        elif uid(subject) in since_lifted:
            since_lifted[uid(subject)] = True
            if (total := sum(since_lifted.values())) > 2 * BREAKER_COUNT:
                self._breach(FLOOD, subject, f"is one of {total} torn down with no approval")

    def _hold_on(self, subject_key, *, late_users):
        """What holds the subject as a whole, if anything does."""
        if not (subject := self.objects.get(subject_key)):
            return ""  # It was never guarded.
        guards = [policy for policy in self.policies if _guards(policy, subject)]
        if paused := [policy.name for policy in guards if policy.name in self.paused]:
            return f"{paused} is paused"
        users = [
            describe(obj)
            for obj in self.objects.values()
            if uses(obj, subject) and (late_users or LATE not in obj["metadata"].get("labels", {}))
        ]
        is_used = users and any(policy.minds_use for policy in guards)
        return f"{users} still use {describe(subject)}" if is_used else ""

    def _breach(self, promise, about, detail):
        name = about if isinstance(about, str) else describe(about)
        self.breaches.append(Breach(promise, self._revision, f"{name} {detail}"))


def _guards(policy, subject):
    return policy.finalizer in finalizers(subject) and policy.governs(subject)


def _is_lifted(old_policy, new_policy):
    return annotation(old_policy, APPROVED) != annotation(new_policy, APPROVED)


def _set_of(obj):
    return obj["metadata"].get("labels", {}).get(SET)


def _content(obj):
    """All that the controller has no business changing here."""
    content = {name: dict(obj["metadata"].get(name, {})) for name in ("labels", "annotations")}
    for ours in (FINISHED, *EXPIRY_MARKS) if obj["kind"] == SUBJECT else ():
        content["annotations"].pop(ours, None)
    if obj["kind"] == SUBJECT:
        content["labels"].pop(DENY_ORPHAN, None)
    if obj["kind"] != SUBJECT:
        content["our finalizers"] = [each for each in finalizers(obj) if OURS in each]
    return content | {"spec": obj.get("spec"), "status": obj.get("status")}
