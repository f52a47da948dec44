"""What one policy owes one subject whose deletion has been asked for, as the witness sees it."""

import time

from tests.harness.objects import describe
from tests.soak.model import DELAY_SECONDS, TIMEOUT_SECONDS, depends_on, is_disputed, key, team_of


class Teardown:
    def __init__(self, policy, subject, objects, began, *, narrowed):
        """No clock of the controller's can have started before `began`."""
        self.policy, self.subject_key, self._began = policy, key(subject), began
        self.selects = {step: step.bind(subject, objects) for step in policy.steps}
        self.remaining = {step: {} for step in policy.steps}
        self.calls = {
            step.name
            for step in policy.steps
            if step.action in ("job", "http") and not step.is_skipped(subject)
        }
        """The steps whose Job or HTTP request has yet to succeed."""
        self.finished = set()
        self.others = [o for o in objects.values() if key(o) != key(subject) and policy.governs(o)]
        """The policy's other subjects, as they were when this teardown began."""
        self._narrowed = narrowed
        """Whether the narrow form may have been in force. Disputed objects are then not owed."""
        self._edited = False
        for obj in objects.values():
            self._place(key(obj), obj)
        self._advance()

    @property
    def is_late(self):
        return time.time() >= self._began + TIMEOUT_SECONDS

    def note(self, where, obj):
        self._place(where, obj)
        self._advance()

    def note_edit(self):
        self._narrowed = self._edited = True
        self._advance()

    def note_success(self, step_name):
        self.calls.discard(step_name)
        self._advance()

    def too_early_for(self, step):
        if self.policy.has_breaker and time.time() < self._began + DELAY_SECONDS:
            return "the delay is not over"
        self._advance()
        unfinished = set(self.policy.before(step)) - self.finished
        return f"step {step.name} must wait for {sorted(unfinished)}" if unfinished else ""

    def objection(self, obj):
        """Why the object may not be deleted yet, "" if it may, or None if it never may."""
        for step, remaining in self.remaining.items():
            if step.action == "delete" and key(obj) in remaining:
                needing = [describe(each) for each in remaining.values() if depends_on(each, obj)]
                return self.too_early_for(step) or (f"{needing} depend on it" if needing else "")
        return None

    def owed(self):
        """A step that waits stays finished. One that deletes must be empty at the release, unless
        it was edited after it had finished."""
        self._advance()
        for step in self.policy.steps:
            is_checked_again = step.action == "delete" and not (self._edited and step.can_narrow)
            if is_checked_again or step.name not in self.finished:
                yield from ((step, obj) for obj in self._awaited(step))

    def _awaited(self, step):
        """Whether a team's objects are owed depends on the other members: see the witness."""
        own = (each for each in self.remaining[step].values() if not team_of(each))
        return [each for each in own if not (self._narrowed and is_disputed(each))]

    def _place(self, where, obj):
        for step, selects in self.selects.items():
            if obj and selects(obj) and step.waits_for(obj):
                self.remaining[step][where] = obj
            else:
                self.remaining[step].pop(where, None)

    def _advance(self):
        for step in self.policy.steps:
            done = not self._awaited(step) and step.name not in self.calls
            if (done or (step.times_out and self.is_late)) and self.finished.issuperset(
                self.policy.before(step)
            ):
                self.finished.add(step.name)
