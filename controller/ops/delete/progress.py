"""Turns what happens during a deletion into lines of news, and a summary of where it stands."""

import time
from collections import Counter
from collections.abc import Callable, Sequence

from controller.graph.order.emptying import is_generated
from controller.kube.item import Item
from controller.ops.plan.deletion_plan import DeletionPlan

Display = Callable[[Sequence[str], Sequence[str]], None]
"""Told the news, and the present state of the work."""

# A group with more objects than this is reported by its count: when it is gone, and before that at
# each quarter, if that has taken long enough for a person to wonder.
_NAMED = 10
_QUARTERS, _SLOW_SECONDS = 4, 5.0
_REDRAW_SECONDS = 0.1
_SUMMARY_LINES = 10
_DEPENDENTS, _GENERATED = "dependents", "generated objects"


class DeletionProgress:
    def __init__(self, plan: DeletionPlan, display: Display, *, full: bool) -> None:
        """With `full`, every object is named however many there are."""
        self.began = self.last_news = time.monotonic()
        self.waiting_for = ""
        self._display, self._full = display, full
        self._groups = _groups(plan)
        self._totals, self._gone = Counter(self._groups.values()), Counter[str]()
        self._lines: list[str] = []
        self._drawn_at = self._reported_at = self.began

    def say(self, line: str) -> None:
        self._add(line)
        self.draw(now=True)

    def note_gone(self, item: Item) -> None:
        self.last_news = time.monotonic()
        if not (group := self._groups.get(item.meta.uid)):
            return
        self._gone[group] += 1
        gone, total = self._gone[group], self._totals[group]
        is_new_quarter = gone * _QUARTERS // total > (gone - 1) * _QUARTERS // total
        is_slow = self.last_news - self._reported_at >= _SLOW_SECONDS
        if self._full or (total <= _NAMED and group != _GENERATED):
            self._add(f"{group}: {item.ref} is gone")
        elif gone == total or (is_new_quarter and is_slow):
            self._add(self._count(group))
        self.draw(now=gone == total)

    def draw(self, *, now: bool = False) -> None:
        moment = time.monotonic()
        if not now and moment - self._drawn_at < _REDRAW_SECONDS:
            return
        groups = list(self._totals)
        first_open = next((i for i, g in enumerate(groups) if self._gone[g] < self._totals[g]), 0)
        start = max(min(first_open, len(groups) - _SUMMARY_LINES), 0)
        summary = [self._count(group) for group in groups[start : start + _SUMMARY_LINES]]
        self._display(self._lines, [*summary, self.waiting_for] if self.waiting_for else summary)
        self._lines, self._drawn_at = [], moment

    def _add(self, line: str) -> None:
        self._reported_at = time.monotonic()
        self._lines.append(f"{self._reported_at - self.began:5.1f}s  {line}")

    def _count(self, group: str) -> str:
        return f"{group}: {self._gone[group]:,} of {self._totals[group]:,} gone"


def _groups(plan: DeletionPlan) -> dict[str, str]:
    """The heading that each object is reported under. A single named object has none."""
    groups = {
        planned.uid: f"step {step.name}"
        for each in plan.plans.values()
        for policy in each.policies
        for step in policy.steps
        for planned in step.objects
        if step.deletes and planned.uid in plan.subject_of
    }
    for number, layer in enumerate(plan.layers, 1):
        groups |= {item.meta.uid: f"layer {number}" for item in layer}
    if plan.target.single:
        groups.pop(plan.members[0].meta.uid)
    for item in (edge.dependent for edge in plan.along):
        groups[item.meta.uid] = (
            _GENERATED if is_generated(item.resource, item.meta) else _DEPENDENTS
        )
    return groups
