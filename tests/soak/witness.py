"""Judges each change in etcd's history against the model, in the state just before that change.

It shares no code with the controller and trusts nothing that the controller says. A change is
the controller's unless the test announced it beforehand.
"""

from collections import Counter
from typing import NamedTuple

from tests.harness.objects import OURS, describe, finalizers
from tests.soak.model import API_VERSION, SUBJECT, depends_on, key, terminating, uid, uses

TOUCHED = "nothing unselected is touched"
ORDER = "nothing goes out of order"
EARLY = "nothing is released early"
LEFT = "nothing is left"
STUCK = "every subject goes"

EDITION = "soak.example.com/edition"
"""An annotation that the test changes with each edit of its own."""


class Breach(NamedTuple):
    promise: str
    revision: int
    detail: str


class Teardown:
    """What one policy still owes one terminating subject."""

    def __init__(self, policy, subject, objects):
        self.policy, self.subject_key = policy, key(subject)
        self.selects = {step: step.bind(subject, objects) for step in policy.steps}
        self.remaining = {step: {} for step in policy.steps}
        self.finished = set()
        for obj in objects.values():
            self._place(key(obj), obj)
        self._advance()

    def note(self, where, obj):
        self._place(where, obj)
        self._advance()

    def objection(self, obj):
        """Why the object may not be deleted yet, "" if it may, or None if it never may."""
        for step, remaining in self.remaining.items():
            if step.action == "delete" and key(obj) in remaining:
                if unfinished := set(self.policy.before(step)) - self.finished:
                    return f"step {step.name} must wait for {sorted(unfinished)}"
                needing = [describe(each) for each in remaining.values() if depends_on(each, obj)]
                return f"{needing} depend on it" if needing else ""
        return None

    def owed(self):
        """A step that waits stays finished; one that deletes must be empty at the release."""
        for step, remaining in self.remaining.items():
            if step.action == "delete" or step.name not in self.finished:
                yield from ((step, obj) for obj in remaining.values())

    def _place(self, where, obj):
        for step, selects in self.selects.items():
            if obj and selects(obj) and step.waits_for(obj):
                self.remaining[step][where] = obj
            else:
                self.remaining[step].pop(where, None)

    def _advance(self):
        for step, remaining in self.remaining.items():
            if not remaining and self.finished.issuperset(self.policy.before(step)):
                self.finished.add(step.name)


class Witness:
    def __init__(self, history, policies):
        self.history = history
        self.policies = list(policies)
        """Those in force. Empty it before deleting them."""
        self.announced = set()
        """The test's own removals: (UID, None) for a deletion, or (UID, finalizer)."""
        self.objects, self.product = {}, {}
        """The example kinds, and the product's own, as they now are."""
        self.teardowns = {}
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

    def conclude(self):
        """The verdict, when the test has nothing more to do and the controller has had its time."""
        self.look(catch_up=True)
        for obj in self.objects.values():
            if obj["kind"] == SUBJECT and terminating(obj):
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

    def _take(self, revision, old, new):
        self._revision, either = revision, new or old
        is_example = either["apiVersion"] == API_VERSION
        if is_example and old:
            self._judge(old, new)
        known = self.objects if is_example else self.product
        if new:
            known[key(new)] = new
        else:
            known.pop(key(old), None)
        if is_example and either["kind"] == SUBJECT:
            self._follow_subject(uid(either), new)
        elif is_example:
            for teardown in self.teardowns.values():
                teardown.note(key(either), new)

    def _follow_subject(self, its_uid, subject):
        held_by = finalizers(subject) if subject and terminating(subject) else ()
        for policy in self.policies:
            if policy.finalizer not in held_by or not policy.governs(subject):
                self.teardowns.pop((its_uid, policy.finalizer), None)
            elif (its_uid, policy.finalizer) not in self.teardowns:
                self.teardowns[its_uid, policy.finalizer] = Teardown(policy, subject, self.objects)

    def _judge(self, old, new):
        self.counts["changes judged"] += 1
        begins_to_go = not terminating(old) and (not new or terminating(new))
        if begins_to_go and (uid(old), None) not in self.announced:
            self._judge_deletion(old)
        for finalizer in set(finalizers(old)) - set(finalizers(new) if new else ()):
            if (uid(old), finalizer) not in self.announced:
                self._judge_release(old, finalizer)
        if new and _edition(old) == _edition(new) and _content(old) != _content(new):
            self._breach(TOUCHED, old, f"was changed to {_content(new)}")

    def _judge_deletion(self, obj):
        self.counts["objects deleted by the controller"] += 1
        objections = [
            objection or self._use_of(teardown.subject_key)
            for teardown in self.teardowns.values()
            if (objection := teardown.objection(obj)) is not None
        ]
        if not objections:
            self._breach(TOUCHED, obj, f"was deleted, with {_content(obj)}")
        elif all(objections):
            self._breach(ORDER, obj, f"was deleted, but {objections[0]}")

    def _judge_release(self, subject, finalizer):
        if not finalizer.startswith(OURS):
            self._breach(TOUCHED, subject, f"lost another party's finalizer, {finalizer}")
        elif teardown := self.teardowns.get((uid(subject), finalizer)):
            self.counts["teardowns completed"] += 1
            if use := self._use_of(key(subject)):
                self._breach(EARLY, subject, f"lost {finalizer}, but {use}")
            for step, obj in teardown.owed():
                leaked = step.action == "delete" and not terminating(obj)
                detail = f"lost {finalizer}, but step {step.name} still has {describe(obj)}"
                self._breach(LEFT if leaked else EARLY, subject, detail)
        elif any(p.finalizer == finalizer and p.governs(subject) for p in self.policies):
            self._breach(EARLY, subject, f"lost {finalizer} before its deletion was asked for")
        else:
            self.counts["releases after an opt-out or a policy's deletion"] += 1

    def _use_of(self, subject_key):
        subject = self.objects[subject_key]
        minded = (p for p in self.policies if (uid(subject), p.finalizer) in self.teardowns)
        if not any(policy.minds_use for policy in minded):
            return ""
        users = [describe(obj) for obj in self.objects.values() if uses(obj, subject)]
        return f"{users} still use {describe(subject)}" if users else ""

    def _breach(self, promise, obj, detail):
        self.breaches.append(Breach(promise, self._revision, f"{describe(obj)} {detail}"))


def _edition(obj):
    return obj["metadata"].get("annotations", {}).get(EDITION)


def _content(obj):
    """All that the controller has no business changing here."""
    content = {name: obj["metadata"].get(name) for name in ("labels", "annotations")}
    if obj["kind"] != SUBJECT:
        content["our finalizers"] = [each for each in finalizers(obj) if OURS in each]
    return content | {"spec": obj.get("spec"), "status": obj.get("status")}
