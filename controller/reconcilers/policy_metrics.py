"""What one policy has done since this process started."""

from collections import Counter

from controller.api.record import Reason
from controller.policy.outcome import Outcome
from controller.runtime.metrics import Durations

# From a quick teardown to one that waits for a cloud for hours.
_BUCKETS = (0.1, 0.5, 1, 2, 5, 10, 30, 60, 300, 900, 3600, 21600)
_OUTCOMES: dict[str, str] = {
    Reason.COMPLETED: "completed",
    Reason.TIMED_OUT: "timed_out",
    Reason.AUDITED: "audited",
    Reason.CALLED_OFF: "called_off",
    Reason.ABANDONED: "abandoned",
}


class PolicyMetrics:
    def __init__(self) -> None:
        # Series start at zero, or `increase` would miss the first of each.
        self.outcomes = dict.fromkeys(_OUTCOMES.values(), 0)
        self.deleted: Counter[str] = Counter()
        self.left_behind = self.missed = self.missed_with_record = 0
        self.durations = Durations(_BUCKETS)

    def ended(self, ending: Outcome, seconds: float | None) -> None:
        self.outcomes[_OUTCOMES[ending.reason]] += 1
        self.left_behind += ending.remaining
        if seconds is not None:
            self.durations.observe(seconds)
