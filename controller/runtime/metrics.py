"""The metrics that any controller has, under the names that existing dashboards query.

Hot paths only add to plain numbers; series are built from those when Prometheus asks.
"""

import asyncio
from bisect import bisect_left
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from itertools import accumulate
from time import perf_counter
from typing import Any
from weakref import WeakValueDictionary

import prometheus_client
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily
from prometheus_client.metrics_core import Metric
from prometheus_client.registry import Collector
from prometheus_client.utils import floatToGoString

QUEUE_BUCKETS = (1e-5, 1e-4, 0.001, 0.01, 0.1, 1, 10, 100, 1000)
RECONCILE_BUCKETS = (0.001, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60)
MOST_HOSTS = 20
"""Other clusters come and go without end. Past this many, they share the host label `other`."""

prometheus_client.disable_created_metrics()  # type: ignore[no-untyped-call]
REGISTRY = prometheus_client.CollectorRegistry()
prometheus_client.ProcessCollector(registry=REGISTRY)
LEADER = prometheus_client.Gauge(
    "leader_election_master_status",
    "1 while this process holds the lease, else 0.",
    ["name"],
    registry=REGISTRY,
)


class Durations:
    """A histogram with no lock: everything runs on one event loop."""

    def __init__(self, bounds: Sequence[float]) -> None:
        self._bounds = [*bounds, float("inf")]
        self._counts = [0] * len(self._bounds)
        self.total = 0.0

    def observe(self, seconds: float) -> None:
        self._counts[bisect_left(self._bounds, seconds)] += 1
        self.total += seconds

    def buckets(self) -> list[tuple[str, int]]:
        spell: Callable[[float], str] = floatToGoString
        return list(zip(map(spell, self._bounds), accumulate(self._counts), strict=True))


class QueueMetrics:
    """Reported for as long as its queue exists."""

    def __init__(self, name: str, depth: Callable[[], int], started: Collection[float]) -> None:
        self.adds = self.retries = 0
        self.waited, self.worked = Durations(QUEUE_BUCKETS), Durations(QUEUE_BUCKETS)
        self.depth = depth
        self._started = started
        _queues[name] = self

    def running(self) -> list[float]:
        now = perf_counter()
        return [now - since for since in self._started]


class ReconcileMetrics:
    """Reported for as long as its workers run."""

    def __init__(self, name: str, workers: int) -> None:
        self.results = dict.fromkeys(("success", "error", "requeue", "requeue_after"), 0)
        self.active = self.panics = 0
        self.workers = workers
        self.took = Durations(RECONCILE_BUCKETS)
        _controllers[name] = self


_queues: WeakValueDictionary[str, QueueMetrics] = WeakValueDictionary()
_controllers: WeakValueDictionary[str, ReconcileMetrics] = WeakValueDictionary()
_requests: Counter[tuple[str, str, str]] = Counter()
_hosts: set[str] = set()


def observe_request(code: str, method: str, host: str) -> None:
    if host not in _hosts:
        if len(_hosts) < MOST_HOSTS:
            _hosts.add(host)
        else:
            host = "other"
    _requests[code, method, host] += 1


_QUEUE_SERIES: dict[str, tuple[str, Callable[[QueueMetrics], Any]]] = {
    "depth": ("Keys waiting for a worker.", lambda q: q.depth()),
    "adds_total": ("Keys queued.", lambda q: q.adds),
    "retries_total": ("Retries asked for.", lambda q: q.retries),
    "queue_duration_seconds": ("How long keys waited for a worker.", lambda q: q.waited),
    "work_duration_seconds": ("How long keys were worked on.", lambda q: q.worked),
    "unfinished_work_seconds": ("Time spent on keys still in hand.", lambda q: sum(q.running())),
    "longest_running_processor_seconds": (
        "The longest time spent on a key still in hand.",
        lambda q: max(q.running(), default=0),
    ),
}
_CONTROLLER_SERIES: dict[str, tuple[str, Callable[[ReconcileMetrics], Any]]] = {
    "reconcile_errors_total": ("Reconciles that failed.", lambda c: c.results["error"]),
    "reconcile_panics_total": ("Reconciles that failed through a bug.", lambda c: c.panics),
    "reconcile_time_seconds": ("How long reconciles took.", lambda c: c.took),
    "active_workers": ("Workers that are reconciling.", lambda c: c.active),
    "max_concurrent_reconciles": ("Workers in all.", lambda c: c.workers),
}


def _family(name: str, meaning: str, labels: list[str], rows: dict[Any, Any]) -> Metric:
    """The name says whether it is a counter, and the values whether it is a histogram."""
    if any(isinstance(value, Durations) for value in rows.values()):
        histogram = HistogramMetricFamily(name, meaning, labels=labels)
        for row, value in rows.items():
            histogram.add_metric(row, value.buckets(), value.total)
        return histogram
    kind = CounterMetricFamily if name.endswith("_total") else GaugeMetricFamily
    family = kind(name, meaning, labels=labels)
    for row, value in rows.items():
        family.add_metric(row, value)
    return family


class _Runtime(Collector):
    def collect(self) -> Iterator[Metric]:
        if queues := dict(_queues):
            for series, (meaning, of_queue) in _QUEUE_SERIES.items():
                rows: dict[Any, Any] = {(name, name): of_queue(q) for name, q in queues.items()}
                yield _family(f"workqueue_{series}", meaning, ["name", "controller"], rows)
        if controllers := dict(_controllers):
            for series, (meaning, of_controller) in _CONTROLLER_SERIES.items():
                rows = {(name,): of_controller(c) for name, c in controllers.items()}
                yield _family(f"controller_runtime_{series}", meaning, ["controller"], rows)
            yield _family(
                "controller_runtime_reconcile_total",
                "Reconciles, by result.",
                ["controller", "result"],
                {(name, r): n for name, c in controllers.items() for r, n in c.results.items()},
            )
        yield _family(
            "rest_client_requests_total",
            "Requests to API servers.",
            ["code", "method", "host"],
            _requests,
        )
        yield _family("teardown_tasks", "Live asyncio tasks.", [], {(): _count_tasks()})


def _count_tasks() -> int:
    try:
        return len(asyncio.all_tasks())
    except RuntimeError:  # collected outside the event loop
        return 0


REGISTRY.register(_Runtime())
