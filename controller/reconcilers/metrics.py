"""The `teardown_*` metrics. No label holds an object's name, and a policy's series go with it."""

import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator

from prometheus_client.metrics_core import (
    CounterMetricFamily,
    GaugeMetricFamily,
    HistogramMetricFamily,
    Metric,
)
from prometheus_client.registry import Collector

from controller.reconcilers.registry import Registry


class TeardownCollector(Collector):
    def __init__(
        self,
        registry: Registry,
        held: Callable[[], Iterable[tuple[str, str, float]]],
        failing: Callable[[], Iterable[tuple[str, bool]]],
    ) -> None:
        """`held` yields each held subject's policy, reason and start. `failing` yields each
        watch's resource and whether it is failing."""
        self._registry, self._held, self._failing = registry, held, failing

    def collect(self) -> Iterator[Metric]:
        yield from self._of_policies()
        oldest: dict[tuple[str, str], float] = {}
        for policy, reason, began in self._held():
            oldest[policy, reason] = min(began, oldest.get((policy, reason), began))
        held = _gauge(
            "oldest_held_seconds", "The longest that a subject has been held.", "policy", "reason"
        )
        for labels, began in oldest.items():
            held.add_metric(labels, max(time.time() - began, 0))
        failing: Counter[str] = Counter()
        for resource, is_failing in self._failing():
            failing[resource] += is_failing
        watches = _gauge("watches_failing", "Caches that cannot follow the server.", "resource")
        for resource, count in failing.items():
            watches.add_metric([resource], count)
        yield from (held, watches)

    def _of_policies(self) -> Iterator[Metric]:
        ready = _gauge("policy_ready", "1 if the policy is in force.", "policy")
        subjects = _gauge(
            "subjects", "Subjects that are guarded, held or unguarded.", "policy", "state"
        )
        completed = _counter("completed", "Teardowns that have ended.", "policy", "outcome")
        deleted = _counter("objects_deleted", "Objects that steps have deleted.", "policy", "kind")
        left = _counter("objects_left_behind", "Objects known to outlast their teardown.", "policy")
        tripped = _gauge("breaker_tripped", "1 if `limits.subjects` holds teardowns.", "policy")
        missed = _counter("missed", "Subjects seen to go without the finalizer.", "policy")
        recorded = _counter("missed_recorded", "Missed subjects that got a record.", "policy")
        durations = HistogramMetricFamily(
            "teardown_duration_seconds", "From a deletion to its release.", labels=["policy"]
        )
        for entry in self._registry.ours():
            name, metrics, counts = entry.name, entry.metrics, entry.counts()
            ready.add_metric([name], entry.was_ready)
            breaker = entry.status.breaker
            tripped.add_metric([name], bool(breaker and breaker.tripped))
            for state in ("guarded", "held", "unguarded"):
                subjects.add_metric([name, state], getattr(counts, state))
            for outcome, count in metrics.outcomes.items():
                completed.add_metric([name, outcome], count)
            for kind, count in metrics.deleted.items():
                deleted.add_metric([name, kind], count)
            left.add_metric([name], metrics.left_behind)
            missed.add_metric([name], metrics.missed)
            recorded.add_metric([name], metrics.missed_with_record)
            durations.add_metric([name], metrics.durations.buckets(), metrics.durations.total)
        yield from (ready, subjects, completed, deleted, left, missed, recorded, tripped, durations)


def _gauge(name: str, meaning: str, *labels: str) -> GaugeMetricFamily:
    return GaugeMetricFamily(f"teardown_{name}", meaning, labels=labels)


def _counter(name: str, meaning: str, *labels: str) -> CounterMetricFamily:
    return CounterMetricFamily(f"teardown_{name}", meaning, labels=labels)
